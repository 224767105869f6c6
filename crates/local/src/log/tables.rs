//! The log's rows. An append writes at the end of one table, and to its indexes.

use std::path::Path;

use npmtail_log::{Bounds, Key, LogStatus, Row, Snapshot, Span};
use npmtail_model::time::Timestamp;
use npmtail_ports::{PortError, PortResult};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, OptionalExtension};

use super::new_row::{Content, NewRow, short_hash};
use super::packing::unpack;
use crate::database::JobResult;
use crate::migration::FIRST_FORMAT_WITH_INDEXES;
use crate::schema;

/// Keeps one step of pruning from holding up the follower.
const MAX_PRUNED_PER_STEP: i64 = 500;

pub(crate) fn signed(offset: u64) -> i64 {
    offset.try_into().unwrap_or(i64::MAX)
}

fn unsigned(row: &rusqlite::Row, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::unsigned_abs)
}

/// The log's tables, for use inside one transaction.
pub(crate) struct Tables<'a> {
    pub sql: &'a Connection,
    pub path: &'a Path,
}

impl Tables<'_> {
    fn failure(&self, error: &rusqlite::Error) -> PortError {
        schema::failure(self.path, error)
    }

    fn attempt<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> PortResult<T> {
        work(self.sql).map_err(|error| self.failure(&error))
    }

    /// The time and the running total of bytes, as of the last event ever logged.
    fn end(&self) -> rusqlite::Result<(i64, i64)> {
        let select = "SELECT coalesce(at, pruned_at, 0), coalesce(total_bytes, pruned_bytes) FROM log
                      LEFT JOIN events ON position = (SELECT max(position) FROM events)";
        self.sql.prepare_cached(select)?.query_row([], |row| row.try_into())
    }

    /// Returns each event's offset. An id that the log holds keeps its offset, unless the event is a redelivery.
    pub(crate) fn append(&self, rows: Vec<NewRow>, now: Timestamp) -> JobResult<Vec<u64>> {
        let (last_at, mut total_bytes) = self.end()?;
        let at = now.millis().max(last_at);
        let mut next = self.bounds()?.next_offset();
        let mut offsets = Vec::new();
        let mut insert =
            self.sql.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        let mut mark = self.sql.prepare_cached("INSERT OR IGNORE INTO known_versions VALUES (?, ?)")?;
        let mut list_name = self.sql.prepare_cached("INSERT OR IGNORE INTO event_names VALUES (?)")?;
        let mut listed = None;
        for NewRow { name, id, kind, signals, repeat, published, json_bytes, content } in rows {
            // A version becomes known no later than it is logged, so one that was unknown needs no search.
            let was_unknown = match published {
                Some(version) => mark.execute((&name, version))? == 1,
                None => false,
            };
            if !repeat
                && !was_unknown
                && let Some(earlier) = self.last_offset_of(&name, &id)?
            {
                offsets.push(earlier);
                continue;
            }
            if listed.as_ref() != Some(&name) {
                list_name.execute([&name])?;
            }
            total_bytes += signed(json_bytes as u64);
            let Content { publisher, trusted, packed } = content;
            let position = signed(next);
            insert.execute((
                position,
                at,
                total_bytes,
                &name,
                id,
                kind,
                signals,
                repeat,
                publisher,
                trusted,
                packed,
            ))?;
            listed = Some(name);
            offsets.push(next);
            next += 1;
        }
        Ok(offsets)
    }

    fn last_offset_of(&self, name: &str, id: &[u8]) -> rusqlite::Result<Option<u64>> {
        let select = "SELECT position FROM events INDEXED BY events_by_name
                      WHERE name = ?1 AND substr(id, 1, 2) = substr(?2, 1, 2) AND id = ?2 ORDER BY position DESC";
        self.sql.prepare_cached(select)?.query_row((name, id), |row| unsigned(row, 0)).optional()
    }

    /// `row` has the columns that [`Snapshot::scan`] selects. Only a visitor of format 2 meets plain text.
    fn json_of(&self, row: &rusqlite::Row) -> PortResult<String> {
        let json = match (row.get_ref(2), row.get_ref(6), row.get_ref(7)) {
            (Ok(ValueRef::Text(name)), Ok(ValueRef::Blob(id)), Ok(ValueRef::Blob(block))) => {
                str::from_utf8(name).ok().and_then(|name| unpack(block, id, name))
            }
            _ => row.get(7).ok(),
        };
        json.ok_or_else(|| schema::damaged(self.path, "an event in its log cannot be read"))
    }

    /// Takes one step of pruning, and returns how many events it deleted.
    pub(super) fn prune(&self, before: Timestamp) -> JobResult<usize> {
        let note =
            "UPDATE log SET (pruned, pruned_at, pruned_bytes) = (last.position, last.at, last.total_bytes)
            FROM (SELECT max(position) AS position, at, total_bytes FROM
                (SELECT position, at, total_bytes FROM events WHERE position <= ? ORDER BY position LIMIT ?)
            ) AS last WHERE last.position IS NOT NULL";
        self.sql
            .prepare_cached(note)?
            .execute((signed(npmtail_log::prunable(self, before)?), MAX_PRUNED_PER_STEP))?;
        let delete = "DELETE FROM events WHERE position <= (SELECT pruned FROM log)";
        Ok(self.sql.prepare_cached(delete)?.execute([])?)
    }

    pub(super) fn status(&self) -> PortResult<LogStatus> {
        let bytes = self.attempt(|sql| {
            Ok(self.end()?.1
                - sql.query_row("SELECT pruned_bytes FROM log", [], |row| row.get::<_, i64>(0))?)
        })?;
        npmtail_log::status(self, bytes.unsigned_abs())
    }

    /// Gives a restored log a new identity, so that only the consumers that were restored with it can carry on.
    pub(crate) fn renew(&self, replaced: Option<&Bounds>, now: Timestamp) -> PortResult<()> {
        let (from, to) = self.bounds()?.jump_past(replaced, now);
        self.attempt(|sql| {
            sql.execute("INSERT INTO log_jumps VALUES (?, ?)", (signed(from), signed(to)))?;
            sql.execute(
                "INSERT OR REPLACE INTO notes SELECT 'former-log:' || id, ? FROM log",
                [signed(from)],
            )?;
            let id: String = sql.query_row("SELECT lower(hex(randomblob(8)))", [], |row| row.get(0))?;
            sql.execute("UPDATE consumers SET log = ? WHERE log = (SELECT id FROM log)", [&id])?;
            sql.execute("UPDATE log SET id = ?", [&id]).map(drop)
        })
    }
}

/// The end of a query for a span's rows, with a parameter for each of its two edges.
fn within(span: Span) -> &'static str {
    if span.is_backwards {
        "position > ? AND position <= ? ORDER BY position DESC"
    } else {
        "position > ? AND position <= ? ORDER BY position"
    }
}

fn read_row<'a>(
    row: &'a rusqlite::Row,
    json: &'a dyn Fn() -> PortResult<String>,
) -> rusqlite::Result<Row<'a>> {
    let text = |column: usize| -> rusqlite::Result<&'a str> { Ok(row.get_ref(column)?.as_str()?) };
    Ok(Row {
        offset: unsigned(row, 0)?,
        at: Timestamp::from_millis(row.get(1)?),
        name: text(2)?,
        kind: text(3)?,
        signals: text(4)?,
        repeat: row.get(5)?,
        json,
    })
}

impl Snapshot for Tables<'_> {
    fn bounds(&self) -> PortResult<Bounds> {
        self.attempt(|sql| {
            let mut jumps = sql.prepare_cached("SELECT ended, resumed FROM log_jumps ORDER BY resumed")?;
            let jumps = jumps.query_map([], |row| Ok((unsigned(row, 0)?, unsigned(row, 1)?)))?;
            let jumps = jumps.collect::<Result<_, _>>()?;
            let select =
                "SELECT substr(key, 12), value FROM notes WHERE key > 'former-log:' AND key < 'former-log;'";
            let mut former = sql.prepare_cached(select)?;
            let former = former.query_map([], |row| Ok((row.get(0)?, unsigned(row, 1)?)))?;
            let former = former.collect::<Result<_, _>>()?;
            let select = "SELECT id, (SELECT min(position) FROM events),
                          coalesce((SELECT max(position) FROM events), pruned), pruned, pruned_at FROM log";
            sql.prepare_cached(select)?.query_row([], |row| {
                let (pruned, pruned_at) = (unsigned(row, 3)?, row.get::<_, Option<i64>>(4)?);
                Ok(Bounds {
                    log: row.get(0)?,
                    oldest: row.get::<_, Option<i64>>(1)?.map(i64::unsigned_abs),
                    newest: unsigned(row, 2)?,
                    pruned: pruned_at.map(|at| (pruned, Timestamp::from_millis(at))),
                    jumps,
                    former,
                })
            })
        })
    }

    fn scan(&self, span: Span, visit: &mut dyn FnMut(Row<'_>) -> PortResult<bool>) -> PortResult<()> {
        let failed = |error| self.failure(&error);
        let columns = "position, at, name, kind, signals, repeat, id, json";
        let select = format!("SELECT {columns} FROM events WHERE {}", within(span));
        let mut select = self.sql.prepare_cached(&select).map_err(failed)?;
        let mut rows = select.query([signed(span.after), signed(span.until)]).map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)?
            && visit(read_row(row, &|| self.json_of(row)).map_err(failed)?)?
        {}
        Ok(())
    }

    fn is_indexed(&self) -> PortResult<bool> {
        let format: i64 =
            self.attempt(|sql| sql.pragma_query_value(None, "user_version", |row| row.get(0)))?;
        Ok(format >= FIRST_FORMAT_WITH_INDEXES)
    }

    fn offsets_of(&self, key: &Key, span: Span, limit: usize) -> PortResult<Vec<u64>> {
        // SQLite uses a partial index only for a query that repeats the index's condition.
        let text = |text: &str| Value::from(text.to_owned());
        let (index, condition, value) = match key {
            Key::Name(name) => ("events_by_name", "name = ?", text(name)),
            Key::Scope(scope) => {
                let condition = "instr(name, '/') > 0 AND substr(name, 1, instr(name, '/')) = ?";
                ("events_by_scope", condition, text(scope))
            }
            Key::Publisher(name) => ("events_by_publisher", "publisher = ?", short_hash(name).into()),
            Key::Trusted(id) => {
                let condition = "trusted IS NOT NULL AND trusted = coalesce(?, trusted)";
                ("trusted_events", condition, id.as_deref().map(short_hash).into())
            }
            Key::Kind(kind) => {
                ("events_by_kind", "kind <> 'version.published' AND kind = ?", text(kind.name()))
            }
            Key::Signal(signal) => (
                "events_with_signals",
                "signals <> '-' AND (signals = '' OR instr(signals, ?) > 0)",
                text(signal),
            ),
        };
        let select = format!(
            "SELECT position FROM events INDEXED BY {index} WHERE {condition} AND {} LIMIT ?",
            within(span)
        );
        let values = (value, signed(span.after), signed(span.until), signed(limit as u64));
        self.attempt(|sql| sql.prepare_cached(&select)?.query_map(values, |row| unsigned(row, 0))?.collect())
    }

    fn names_matching(&self, glob: &str, limit: usize) -> PortResult<Vec<String>> {
        let start = glob.split(['*', '?']).next().unwrap_or_default();
        let select = "SELECT name FROM event_names WHERE name >= ? AND name <= ? AND name GLOB ? LIMIT ?";
        // A bracket opens a set of characters in SQLite's globs, and is a plain character in ours.
        let values = (start, format!("{start}{}", char::MAX), glob.replace('[', "[[]"), signed(limit as u64));
        self.attempt(|sql| sql.prepare_cached(select)?.query_map(values, |row| row.get(0))?.collect())
    }

    fn consumers(&self) -> PortResult<Vec<(String, u64)>> {
        self.attempt(|sql| {
            let select =
                "SELECT name, position FROM consumers WHERE log = (SELECT id FROM log) ORDER BY name";
            sql.prepare_cached(select)?.query_map([], |row| Ok((row.get(0)?, unsigned(row, 1)?)))?.collect()
        })
    }
}
