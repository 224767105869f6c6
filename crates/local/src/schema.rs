//! The state file's layout, and the checks that come before anything is written to one.

use std::path::Path;
use std::time::Duration;

use npmtail_core::ports::{PortError, PortResult};
use rusqlite::{Connection, ErrorCode, OpenFlags};

/// "npmt"
const APPLICATION_ID: i64 = 0x6e70_6d74;
const FORMAT: i64 = 1;
/// Above this, a check of every page would hold up each start. SQLite still checks the pages that it reads.
const MOST_BYTES_CHECKED: u64 = 128 << 20;

const TABLES: &str = "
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

pub(crate) fn open(path: &Path) -> PortResult<Connection> {
    let failed = |error: rusqlite::Error| failure(path, &error);
    // Without SQLITE_OPEN_URI, so that a path is only ever a path.
    let flags =
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags).map_err(failed)?;
    connection.busy_timeout(Duration::from_secs(30)).map_err(failed)?;
    let number = |sql: &str| connection.query_row(sql, [], |row| row.get::<_, i64>(0)).map_err(failed);
    let (application, format) = (number("PRAGMA application_id")?, number("PRAGMA user_version")?);
    let bytes = path.metadata().map_or(0, |metadata| metadata.len());
    // SQLite reads a file of one byte as an empty database.
    let is_new =
        application == 0 && format == 0 && bytes != 1 && number("SELECT count(*) FROM sqlite_schema")? == 0;
    if !is_new && application != APPLICATION_ID {
        return Err(refusal(path, "is not npmtail's state", "Give --state another path"));
    }
    if format > FORMAT {
        let problem =
            format!("has format {format}, from a newer npmtail than this one, which reads format {FORMAT}");
        return Err(refusal(path, &problem, "Upgrade npmtail"));
    }
    if !is_new && format < 1 {
        return Err(damaged(path, "it names no format"));
    }
    // With a write-ahead log, a power cut can lose the last commits but never their order, so it only repeats work.
    let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000;
                    PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864;";
    connection.execute_batch(settings).map_err(failed)?;
    if is_new {
        let mark = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};");
        connection.execute_batch(&format!("BEGIN IMMEDIATE; {TABLES} {mark} COMMIT;")).map_err(failed)?;
    }
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

pub(crate) fn check_pages(connection: &Connection, path: &Path) -> PortResult<()> {
    if path.metadata().is_ok_and(|metadata| metadata.len() > MOST_BYTES_CHECKED) {
        return Ok(());
    }
    match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Ok(verdict) if verdict == "ok" => Ok(()),
        Ok(verdict) => Err(damaged(path, verdict.lines().last().unwrap_or_default())),
        Err(error) => Err(failure(path, &error)),
    }
}

fn refusal(path: &Path, problem: &str, remedy: &str) -> PortError {
    PortError::Fatal(format!("the state file {} {problem}. It was left as it is. {remedy}", path.display()))
}

pub(crate) fn damaged(path: &Path, how: &str) -> PortError {
    let remedy =
        "Restore a backup, or move it away and start a new state with --since at an earlier position";
    refusal(path, &format!("is damaged or is not npmtail's ({how})"), remedy)
}

pub(crate) fn failure(path: &Path, error: &rusqlite::Error) -> PortError {
    let cannot = |remedy: &str| {
        PortError::Fatal(format!("cannot use the state file {}: {error}. {remedy}", path.display()))
    };
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            PortError::Transient(format!("another program keeps the state file {} locked", path.display()))
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            cannot("The disk is full or failing. Free some space and start again; nothing is lost")
        }
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            cannot("Check that it is a file, and that it and its folder can be written")
        }
        _ => damaged(path, &error.to_string()),
    }
}
