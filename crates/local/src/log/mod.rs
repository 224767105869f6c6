//! The event log, in the state file.

pub(crate) mod consumer_notes;
mod cursors;
mod new_row;
mod packing;
mod readers;
mod remote_consumers;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use npmtail_log::{Append, EventLog, LogError, LogStatus, OwnLog, Page, Query, Snapshot, read_page};
use npmtail_model::event::Delivery;
use npmtail_model::time::Timestamp;
use npmtail_ports::{Clock, Handover, PortResult, Sink};
use npmtail_runtime::SystemClock;
use tokio::sync::watch;

pub use cursors::SqliteCursorStore;
pub(crate) use cursors::save_cursor;
pub(crate) use new_row::{Content, NewRow, id_bytes};
pub(crate) use tables::{Tables, signed};

use crate::Access;
use crate::database::{Database, JobResult};
use readers::Readers;

/// Appending marks a version as known in the same transaction.
#[derive(Clone)]
pub struct SqliteLog {
    database: Database,
    readers: Arc<Readers>,
    servers_readers: Arc<Readers>,
    appended: watch::Sender<u64>,
    poll_interval: Duration,
    exists: bool,
    syncs: bool,
}

impl SqliteLog {
    pub(crate) fn new(database: Database, access: Access, exists: bool) -> Self {
        // The owner is woken by its own appends.
        let poll_interval = Duration::from_millis(if access == Access::Owner { 1000 } else { 50 });
        let readers = Arc::new(Readers::new(database.path.clone()));
        let servers_readers = Arc::new(Readers::new(database.path.clone()).bounding_the_wal());
        let appended = watch::Sender::new(0);
        Self { database, readers, servers_readers, appended, poll_interval, exists, syncs: true }
    }

    /// It is false in a state of format 1 that no owner has opened since.
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// Reads without syncing the log first. That is safe for a consumer whose cursor is in this file, since a power
    /// cut undoes the cursor along with the events.
    pub fn unsynced(&self) -> Self {
        Self { syncs: false, ..self.clone() }
    }

    /// Reads through other connections, so that the server's clients never hold up the follower's own consumers.
    pub fn for_server(&self) -> Self {
        Self { readers: self.servers_readers.clone(), ..self.clone() }
    }

    /// As [`npmtail_log::count_published`].
    pub async fn count_published(&self, times: Vec<Timestamp>) -> PortResult<Vec<u64>> {
        self.readers.read(move |tables| npmtail_log::count_published(tables, &times)).await?
    }

    pub async fn append_at(&self, deliveries: &[Delivery], now: Timestamp) -> PortResult<Vec<u64>> {
        if deliveries.is_empty() {
            return Ok(Vec::new());
        }
        let rows = deliveries.iter().map(NewRow::of).collect();
        let offsets = self.write(move |tables| tables.append(rows, now)).await?;
        self.appended.send_modify(|newest| *newest = offsets.iter().copied().fold(*newest, u64::max));
        Ok(offsets)
    }

    /// Reads any of the state's tables, without taking the follower's turn.
    pub(crate) async fn read_beside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> JobResult<T> + Send + 'static,
    ) -> PortResult<T> {
        self.readers.read(|tables| work(tables.sql).map_err(|error| error.about(tables.path))).await?
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tables) -> JobResult<T> + Send + 'static,
    ) -> PortResult<T> {
        let path = self.database.path.clone();
        self.database.write(move |sql| work(&Tables { sql, path: &path })).await
    }

    pub(crate) async fn close(&self) {
        self.servers_readers.close().await;
        self.readers.close().await;
    }
}

#[async_trait]
impl OwnLog for SqliteLog {
    async fn status(&self) -> PortResult<LogStatus> {
        if !self.exists {
            return Ok(LogStatus::default());
        }
        self.readers.read(|tables| tables.status()).await?
    }

    async fn prune(&self, before: Timestamp) -> PortResult<()> {
        while self.write(move |tables| tables.prune(before)).await? > 0 {}
        Ok(())
    }
}

#[async_trait]
impl Append for SqliteLog {
    async fn append(&self, deliveries: &[Delivery]) -> PortResult<Vec<u64>> {
        self.append_at(deliveries, SystemClock.now()).await
    }
}

#[async_trait]
impl Sink for SqliteLog {
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover {
        Handover::whole(deliveries.len(), self.append(deliveries).await.map(drop))
    }

    fn marks_versions(&self) -> bool {
        true
    }
}

#[async_trait]
impl EventLog for SqliteLog {
    async fn read(&self, query: &Query) -> Result<Page, LogError> {
        if !self.exists {
            return Ok(Page { log: String::new(), events: Vec::new(), next: 0, more: false });
        }
        let query = query.clone();
        let readers = self.readers.clone();
        let syncs = self.syncs;
        let read = move |tables: &Tables| -> Result<Page, LogError> {
            let page = read_page(tables, &query)?;
            if syncs {
                readers.make_durable(tables.bounds()?.newest)?;
            }
            Ok(page)
        };
        self.readers.read(read).await?
    }

    async fn wait_beyond(&self, offset: u64) {
        let mut appended = self.appended.subscribe();
        let _ = tokio::time::timeout(self.poll_interval, appended.wait_for(|newest| *newest > offset)).await;
    }
}
