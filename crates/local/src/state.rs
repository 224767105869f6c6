//! The state file: opening it, its lock, and the notes that only the command line keeps.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use npmtail_core::ports::{PortError, PortResult};
use npmtail_core::time::Timestamp;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, ToSql};

use crate::database::Database;
use crate::{io_failure, queue, schema};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Creates the file if need be, and keeps every other owner out. The lock stands for all leases.
    Owner,
    /// Needs the file to exist, and is safe beside its owner.
    Visitor,
}

/// It is also the follower's store, the known versions and the records.
pub struct State {
    pub(crate) database: Database,
    _lock: Option<File>,
}

impl State {
    pub fn open(path: &Path, access: Access) -> PortResult<Self> {
        let path = std::path::absolute(path).map_err(|error| io_failure("find", path, &error))?;
        if access == Access::Visitor && !path.exists() {
            let remedy = "Give --state the path that the follower uses, or run `npmtail follow` first";
            return Err(PortError::Fatal(format!("there is no state file at {}. {remedy}", path.display())));
        }
        let lock = (access == Access::Owner).then(|| take_lock(&path)).transpose()?;
        let connection = schema::open(&path)?;
        if access == Access::Owner {
            schema::check_pages(&connection, &path)?;
            queue::void_receives(&connection).map_err(|error| schema::failure(&path, &error))?;
        }
        Ok(Self { database: Database::new(connection, &path), _lock: lock })
    }

    pub async fn close(&self) {
        self.database.close().await;
    }

    /// The follower's options, so that other commands need not be given them again.
    pub async fn options(&self) -> PortResult<Option<String>> {
        self.database.read(|sql| Ok(note(sql, "options")?)).await
    }

    pub async fn keep_options(&self, options: String) -> PortResult<()> {
        self.database.write(move |sql| Ok(set_note(sql, "options", &options)?)).await
    }

    /// In the UTC month of `now`.
    pub async fn npm_requests(&self, now: Timestamp) -> PortResult<u64> {
        let count: Option<i64> = self.database.read(move |sql| Ok(note(sql, &requests_key(now))?)).await?;
        Ok(count.unwrap_or_default().unsigned_abs())
    }

    pub async fn add_npm_requests(&self, now: Timestamp, count: u64) -> PortResult<()> {
        let add = "INSERT INTO notes VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2";
        self.database
            .write(move |sql| Ok(sql.execute(add, (requests_key(now), count.cast_signed())).map(drop)?))
            .await
    }
}

fn requests_key(now: Timestamp) -> String {
    format!("requests:{:.7}", now.to_string())
}

pub(crate) fn note<T: FromSql>(sql: &Connection, key: &str) -> rusqlite::Result<Option<T>> {
    sql.prepare_cached("SELECT value FROM notes WHERE key = ?")?.query_row([key], |row| row.get(0)).optional()
}

pub(crate) fn set_note(sql: &Connection, key: &str, value: &dyn ToSql) -> rusqlite::Result<()> {
    sql.prepare_cached("INSERT OR REPLACE INTO notes VALUES (?, ?)")?.execute((key, value)).map(drop)
}

/// On a file of its own, because closing any handle of the state file would drop SQLite's locks on it.
fn take_lock(state: &Path) -> PortResult<File> {
    let mut path = state.canonicalize().unwrap_or_else(|_| state.to_owned()).into_os_string();
    path.push(".lock");
    let path = PathBuf::from(path);
    let failed = |error: std::io::Error| io_failure("lock the state file", state, &error);
    let mut file = File::options().create(true).append(true).open(&path).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(error)) => return Err(failed(error)),
        Err(TryLockError::WouldBlock) => {
            let holder = std::fs::read_to_string(&path).ok().and_then(|text| text.trim().parse::<u32>().ok());
            let holder = holder.map(|process| format!(" (process {process})")).unwrap_or_default();
            let state = state.display();
            return Err(PortError::Fatal(format!(
                "another follower{holder} is already running on the state file {state}. Stop it, or give --state another path"
            )));
        }
    }
    file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id())).map_err(failed)?;
    Ok(file)
}
