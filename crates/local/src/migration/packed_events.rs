//! The log of format 3: its events are packed, and its indexes find rare ones without a scan.

use npmtail_model::filters::PublishedBy;
use rusqlite::Connection;

use crate::log::Content;

/// `publisher` and `trusted` are short hashes of the account and of the trusted publisher's id.
const NEW_TABLE: &str = "
    ALTER TABLE events RENAME TO old_events;
    CREATE TABLE events (
        position INTEGER PRIMARY KEY, at INTEGER NOT NULL, total_bytes INTEGER NOT NULL, name TEXT NOT NULL,
        id BLOB NOT NULL, kind TEXT NOT NULL, signals TEXT NOT NULL, repeat INTEGER NOT NULL,
        publisher INTEGER, trusted INTEGER, json BLOB NOT NULL
    );
";

/// Format 2 left `signals` empty both where there were none and where they were unknown. That would put all of its
/// rows into the index of signals.
const COPY_ROW: &str = "
    INSERT INTO events
    SELECT position, at, total_bytes, name, id, kind,
        CASE WHEN signals <> '' OR NOT json_valid(json) THEN signals
             WHEN kind NOT IN ('version.published', 'tarball.failed') OR json -> '$.signals' = '[]' THEN '-'
             ELSE '' END,
        repeat, ?2, ?3, ?4
    FROM old_events WHERE position = ?1
";

/// Two bytes of an id are enough to tell one package's events apart.
const INDEXES: &str = "
    DROP TABLE old_events;
    CREATE INDEX events_by_name ON events (name, substr(id, 1, 2));
    CREATE INDEX events_by_scope ON events (substr(name, 1, instr(name, '/'))) WHERE instr(name, '/') > 0;
    CREATE INDEX events_by_kind ON events (kind) WHERE kind <> 'version.published';
    CREATE INDEX events_with_signals ON events (position, signals) WHERE signals <> '-';
    CREATE INDEX events_by_publisher ON events (publisher) WHERE publisher IS NOT NULL;
    CREATE INDEX trusted_events ON events (position, trusted) WHERE trusted IS NOT NULL;
    CREATE TABLE event_names (name TEXT PRIMARY KEY) WITHOUT ROWID;
    INSERT INTO event_names SELECT DISTINCT name FROM events;
";

pub(super) fn rewrite_log(sql: &Connection) -> rusqlite::Result<()> {
    sql.execute_batch(NEW_TABLE)?;
    copy_rows(sql)?;
    sql.execute_batch(INDEXES)
}

fn copy_rows(sql: &Connection) -> rusqlite::Result<()> {
    let mut copy = sql.prepare(COPY_ROW)?;
    let mut select = sql.prepare("SELECT position, id, name, json FROM old_events ORDER BY position")?;
    for row in select.query_map([], |row| row.try_into())? {
        let (position, id, name, json): (i64, Vec<u8>, String, String) = row?;
        let Content { publisher, trusted, packed } =
            Content::new(&json, &id, &name, &PublishedBy::of_json(&json));
        copy.execute((position, publisher, trusted, packed))?;
    }
    Ok(())
}
