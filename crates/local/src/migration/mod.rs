//! The state file's layout, as the steps that lead to it. This is the only place that upgrades a file.
//!
//! A step that has been released is never changed. Until format 3 is released, a new table goes into [`FORMAT_3`].
//! Only an owner upgrades a file, so a visitor checks `State::format` before it uses such a table.

mod outbox_posts;
mod packed_events;

use std::path::Path;

use npmtail_ports::PortResult;
use rusqlite::{Connection, TransactionBehavior};

use crate::database::JobResult;
use crate::log::Tables;
use outbox_posts::OutboxPosts;

/// The format that this release writes.
pub(crate) const FORMAT: i64 = 3;
/// From this format on, a state has an event log, and keeps its watched names in a table of their own.
pub(crate) const FIRST_FORMAT_WITH_LOG: i64 = 2;
pub(crate) const FIRST_FORMAT_WITH_LOCKS: i64 = 3;
/// From this format on, the log is packed, and has indexes by scope, kind, signal and publisher, and a table of its names.
pub(crate) const FIRST_FORMAT_WITH_INDEXES: i64 = 3;

const FORMAT_1: &str = "
    PRAGMA application_id = 0x6e706d74;
    CREATE TABLE follower (only INTEGER PRIMARY KEY CHECK (only = 1), place TEXT NOT NULL, tag INTEGER NOT NULL);
    CREATE TABLE receipts (seq INTEGER, hash INTEGER, PRIMARY KEY (seq, hash)) WITHOUT ROWID;
    CREATE TABLE known_versions (name TEXT, version TEXT, PRIMARY KEY (name, version)) WITHOUT ROWID;
    CREATE TABLE records (key TEXT PRIMARY KEY, body TEXT NOT NULL, generation INTEGER NOT NULL, flagged INTEGER NOT NULL);
    CREATE INDEX flagged_records ON records (key) WHERE flagged;
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, channel INTEGER NOT NULL, background INTEGER NOT NULL,
        dead INTEGER NOT NULL DEFAULT 0, visible_at INTEGER NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0,
        receives INTEGER NOT NULL DEFAULT 0, first_received INTEGER, package TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX messages_in_order ON messages (channel, dead, background, visible_at);
    CREATE INDEX messages_by_package ON messages (package);
    CREATE TABLE written_events (id BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE notes (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
";

/// `position` is the offset, which is a keyword of SQL's. `total_bytes` runs on from the first event ever logged.
const FORMAT_2: &str = "
    CREATE TABLE log (
        id TEXT NOT NULL, pruned INTEGER NOT NULL DEFAULT 0, pruned_at INTEGER, pruned_bytes INTEGER NOT NULL DEFAULT 0
    );
    INSERT INTO log (id) VALUES (lower(hex(randomblob(8))));
    CREATE TABLE log_jumps (ended INTEGER NOT NULL, resumed INTEGER PRIMARY KEY);
    CREATE TABLE events (
        position INTEGER PRIMARY KEY, at INTEGER NOT NULL, total_bytes INTEGER NOT NULL, name TEXT NOT NULL,
        id BLOB NOT NULL, kind TEXT NOT NULL, signals TEXT NOT NULL, repeat INTEGER NOT NULL,
        withheld INTEGER NOT NULL, json TEXT NOT NULL
    );
    CREATE INDEX events_by_name ON events (name, id);
    CREATE TABLE consumers (name TEXT PRIMARY KEY, log TEXT NOT NULL, position INTEGER NOT NULL) WITHOUT ROWID;
    INSERT INTO consumers SELECT 'follow', id, 0 FROM log;
    CREATE TABLE written (consumer TEXT, id BLOB, position INTEGER, PRIMARY KEY (consumer, id, position)) WITHOUT ROWID;
    INSERT INTO written SELECT 'follow', id, 0 FROM written_events;
    DROP TABLE written_events;
    CREATE TABLE watched (only INTEGER PRIMARY KEY CHECK (only = 1), names TEXT NOT NULL);
";

/// `follow --webhook` has become a consumer of the log, and the output no longer waits for it.
///
/// Format 2 kept a row in `written` for every line that followed a post. Those rows go, unless the line may still be
/// offered to the file: because it lies beyond the cursor, because a restore lost it, or because its event is in the
/// outbox. Rows without a position do not say, so they stay.
const FORMAT_3: &str = "
    DELETE FROM written WHERE consumer = 'follow'
        AND position BETWEEN 1 AND (SELECT position FROM consumers WHERE name = 'follow')
        AND NOT EXISTS (SELECT 1 FROM log_jumps WHERE written.position > ended AND written.position <= resumed)
        AND NOT EXISTS (SELECT 1 FROM records WHERE key = 'outbox:' || lower(hex(written.id)));
    UPDATE records SET body = json_remove(body, '$.data.failing.webhook', '$.data.succeeded.webhook')
        WHERE key = 'health:outbox' AND json_valid(body);
    UPDATE records SET body = json_remove(body, '$.data.failing.held')
        WHERE key = 'health:outbox' AND json_valid(body) AND body ->> '$.data.failing.held.detail' = '--webhook';
    CREATE TABLE lock_files (id INTEGER PRIMARY KEY, file TEXT NOT NULL UNIQUE, history TEXT NOT NULL);
    CREATE TABLE lock_periods (
        name TEXT, file INTEGER, began INTEGER, ended INTEGER, pins TEXT NOT NULL, PRIMARY KEY (name, file, began)
    ) WITHOUT ROWID;
    CREATE INDEX open_lock_periods ON lock_periods (file, name) WHERE ended IS NULL;
    CREATE TABLE new_locks (id INTEGER PRIMARY KEY, body TEXT NOT NULL UNIQUE);
";

/// Brings the file to [`FORMAT`] in one transaction, so a failure or a kill leaves it as it was.
pub(crate) fn migrate(connection: &mut Connection, path: &Path) -> PortResult<()> {
    run_steps(connection, path).map_err(|error| error.about(path))
}

fn run_steps(connection: &mut Connection, path: &Path) -> JobResult<()> {
    // The format is read under the write lock, since two processes can find the same new file.
    let sql = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let format: i64 = sql.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format < 1 {
        sql.execute_batch(FORMAT_1)?;
    }
    if format < 2 {
        sql.execute_batch(FORMAT_2)?;
    }
    if format < 3 {
        let posts = OutboxPosts::read(&sql)?;
        sql.execute_batch(FORMAT_3)?;
        packed_events::rewrite_log(&sql)?;
        posts.move_out(&Tables { sql: &sql, path })?;
    }
    if format < FORMAT {
        sql.pragma_update(None, "user_version", FORMAT)?;
    }
    Ok(sql.commit()?)
}
