//! Opens a state file, checks it before anything is written, and words SQLite's errors for a person.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use npmtail_ports::{PortError, PortResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::migration::{FORMAT, migrate};
use crate::{Access, beside};

/// These are the letters "npmt".
const APPLICATION_ID: i64 = 0x6e70_6d74;
/// Above this, a check of every page would hold up each start. SQLite still checks the pages that it reads.
const MAX_BYTES_CHECKED: u64 = 128 << 20;
/// The write-ahead log is moved into the file at 8,000 pages, which is half of this, and is cut back to this size.
pub(crate) const USUAL_WAL_BYTES: u64 = 64 << 20;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Also returns the file's format. Only an owner upgrades a file, so a visitor never locks out an earlier release.
pub(crate) fn open(path: &Path, access: Access) -> PortResult<(Connection, i64)> {
    let failed = |error: rusqlite::Error| failure(path, &error);
    let had_wal = has_wal(path);
    let is_worth_checking = is_worth_checking(path);
    let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    // Until the pages have been checked, nothing says that the write-ahead log belongs to this file.
    checkpoint_on_close(&connection, !had_wal).map_err(failed)?;
    let format = format_of(&connection, path)?;
    // With a write-ahead log, a power cut can lose the last commits but never their order, so it only repeats work.
    let settings = "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000;
                    PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864;";
    if access == Access::Owner && is_worth_checking {
        check_pages(&connection, path)?;
    }
    connection.execute_batch(settings).map_err(failed)?;
    let migrates = access == Access::Owner || format == 0;
    if migrates {
        switch_to_wal(&connection).map_err(failed)?;
        migrate(&mut connection, path)?;
        checkpoint_on_close(&connection, true).map_err(failed)?;
    }
    connection.set_prepared_statement_cache_capacity(64);
    Ok((connection, if migrates { FORMAT } else { format }))
}

/// When two processes switch a new file at once, SQLite turns one away without waiting for its busy timeout.
fn switch_to_wal(connection: &Connection) -> rusqlite::Result<()> {
    let began = Instant::now();
    loop {
        match connection.execute_batch("PRAGMA journal_mode = WAL") {
            Err(error) if is_busy(&error) && began.elapsed() < BUSY_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(10));
            }
            switched => return switched,
        }
    }
}

pub(crate) fn open_to_read(path: &Path) -> PortResult<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// Moves the write-ahead log into the file, and cuts it to nothing unless someone still uses it.
pub(crate) fn empty_wal(path: &Path) -> PortResult<()> {
    let failed = |error: rusqlite::Error| failure(path, &error);
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(Duration::from_millis(50)).map_err(failed)?;
    // The first step does the copying beside the writer, so that the second keeps the writer out only briefly.
    for step in ["PRAGMA wal_checkpoint(PASSIVE)", "PRAGMA wal_checkpoint(TRUNCATE)"] {
        connection.query_row(step, [], |_| Ok(())).map_err(failed)?;
    }
    Ok(())
}

pub(crate) fn open_to_copy(path: &Path) -> PortResult<Connection> {
    refuse_stray_wal(path)?;
    let had_wal = has_wal(path);
    // A connection that may write removes the empty write-ahead log that opening makes.
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    checkpoint_on_close(&connection, !had_wal).map_err(|error| failure(path, &error))?;
    match format_of(&connection, path)? {
        0 => Err(refusal(path, "is empty", "Name another file")),
        _ => Ok(connection),
    }
}

fn connect(path: &Path, flags: OpenFlags) -> PortResult<Connection> {
    let failed = |error: rusqlite::Error| failure(path, &error);
    // Without SQLITE_OPEN_URI, so that a path is only ever a path.
    let connection =
        Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX).map_err(failed)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
    // Otherwise SQLite plans some statements anew for each value that is bound to them.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(failed)?;
    Ok(connection)
}

/// A new file has format 0.
fn format_of(connection: &Connection, path: &Path) -> PortResult<i64> {
    // One statement is one snapshot, even while another process creates the tables.
    let select = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                  FROM pragma_application_id, pragma_user_version";
    let (application, format, tables): (i64, i64, i64) =
        connection.query_row(select, [], |row| row.try_into()).map_err(|error| failure(path, &error))?;
    let bytes = path.metadata().map_or(0, |metadata| metadata.len());
    // SQLite reads a file of one byte as an empty database.
    let is_new = application == 0 && format == 0 && bytes != 1 && tables == 0;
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
    Ok(format)
}

/// Sets whether closing the connection moves the write-ahead log into the file.
pub(crate) fn checkpoint_on_close(connection: &Connection, is_enabled: bool) -> rusqlite::Result<()> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !is_enabled).map(drop)
}

fn has_wal(path: &Path) -> bool {
    beside(path, "-wal").metadata().is_ok_and(|metadata| metadata.len() > 0)
}

/// A small file is always checked. A large file is checked if it changed after its write-ahead log, which is what
/// happens when a copy is put over it.
fn is_worth_checking(path: &Path) -> bool {
    let (Ok(file), wal) = (path.metadata(), beside(path, "-wal").metadata()) else { return false };
    let changed = |metadata: &Metadata| (metadata.ctime(), metadata.ctime_nsec());
    file.len() <= MAX_BYTES_CHECKED || wal.is_ok_and(|wal| wal.len() > 0 && changed(&file) > changed(&wal))
}

/// A backup is a state file whose header says that it is not in WAL mode. Every state in use is in that mode.
pub(crate) fn is_backup(path: &Path) -> bool {
    let mut header = [0; 72];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header[18] == 1
        && header[68..] == APPLICATION_ID.to_be_bytes()[4..]
}

/// SQLite would lay the pages of the last state over the backup's.
pub(crate) fn refuse_stray_wal(path: &Path) -> PortResult<()> {
    if has_wal(path) && is_backup(path) {
        let problem = "is a backup that was copied beside another state's -wal file";
        return Err(refusal(path, problem, "Put the backup in place with `npmtail restore FILE`"));
    }
    Ok(())
}

pub(crate) fn check_pages(connection: &Connection, path: &Path) -> PortResult<()> {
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
    let remedy = "Restore a backup with `npmtail restore FILE`, or move it away and start a new state with --since at an earlier position";
    refusal(path, &format!("is damaged or is not npmtail's ({how})"), remedy)
}

pub(crate) fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

fn is_busy(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked))
}

/// Only damage is called damage, because its remedy throws away all that happened since the last backup.
pub(crate) fn failure(path: &Path, error: &rusqlite::Error) -> PortError {
    let cannot = |remedy: &str| {
        PortError::Fatal(format!("cannot use the state file {}: {error}. {remedy}", path.display()))
    };
    match error.sqlite_error_code() {
        _ if is_damage(error) => damaged(path, &error.to_string()),
        _ if is_busy(error) => {
            PortError::Transient(format!("another program keeps the state file {} locked", path.display()))
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            cannot("The disk is full or failing. Free some space and start again; nothing is lost")
        }
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            cannot("Check that it is a file, and that it and its folder can be written")
        }
        _ => cannot("Start again. If this comes back, check that no other program changes the file"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_is_no_damage_does_not_ask_for_a_restore() {
        let error = Connection::open_in_memory().unwrap().execute_batch("SELECT * FROM absent").unwrap_err();
        let message = failure(Path::new("state"), &error).to_string();
        assert!(message.contains("no such table") && !message.contains("damaged"), "{message}");
    }

    #[test]
    fn a_large_file_is_checked_only_if_it_changed_after_its_write_ahead_log() {
        let folder = tempfile::tempdir().unwrap();
        let (path, wal) = (folder.path().join("state"), folder.path().join("state-wal"));
        let copy = || File::create(&path).unwrap().set_len(MAX_BYTES_CHECKED + 1).unwrap();
        copy();
        std::fs::write(&wal, "frames").unwrap();
        assert!(!is_worth_checking(&path));
        // File times are coarse.
        std::thread::sleep(Duration::from_millis(50));
        copy();
        assert!(is_worth_checking(&path));
    }
}
