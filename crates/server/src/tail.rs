//! The log as the server's clients share it. Its live end is read once for all of them, and a client that is behind
//! that end waits its turn at the log.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use npmtail_log::{EventLog, LogError, Logged, Page, Query, Start};
use tokio::sync::{Mutex, Notify, OwnedSemaphorePermit, Semaphore, broadcast};

use crate::connections::Connection;
use crate::error::ApiError;
use crate::memory::{Allowance, Budget};
use crate::public;

/// Events that arrive within this interval share one read of the log, and one write to each reader.
const BATCH_EVERY: Duration = Duration::from_millis(75);
const BATCHES_KEPT: usize = 16;
/// The most bytes in a batch, and in one step of a stream.
pub(crate) const STEP_BYTES: usize = 1 << 20;
/// Filters that cost more than this queue apart from the others.
const CHEAP_FILTER: usize = 10;

/// All events with an offset above `after`, up to `next`.
pub(crate) struct Batch {
    pub after: u64,
    pub events: Vec<Logged>,
    pub bytes: usize,
    pub next: u64,
}

/// `None` sends each reader to the log, to meet the error that the tail met.
pub(crate) type Batches = broadcast::Receiver<Option<Arc<Batch>>>;

/// One of the limited places for readers.
pub(crate) struct Place {
    _permit: OwnedSemaphorePermit,
    _connection: Option<Arc<()>>,
}

pub(crate) struct Tail {
    pub log: Arc<dyn EventLog>,
    pub budget: Budget,
    is_public: bool,
    batches: broadcast::Sender<Option<Arc<Batch>>>,
    subscribed: Notify,
    places: Arc<Semaphore>,
    max_readers: usize,
    cheap_reads: Mutex<()>,
    costly_reads: Mutex<()>,
}

impl Tail {
    pub fn new(log: Arc<dyn EventLog>, is_public: bool, max_readers: usize) -> Arc<Self> {
        Arc::new(Self {
            log,
            budget: Budget::new(),
            is_public,
            batches: broadcast::Sender::new(BATCHES_KEPT),
            subscribed: Notify::new(),
            places: Arc::new(Semaphore::new(max_readers)),
            max_readers,
            cheap_reads: Mutex::default(),
            costly_reads: Mutex::default(),
        })
    }

    pub fn admit(&self, connection: &Connection) -> Result<Place, ApiError> {
        let permit = self.places.clone().try_acquire_owned().map_err(|_| {
            let message = format!("the server already has its limit of {} readers", self.max_readers);
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })?;
        Ok(Place { _permit: permit, _connection: connection.keep() })
    }

    pub fn subscribe(&self) -> Batches {
        let batches = self.batches.subscribe();
        self.subscribed.notify_one();
        batches
    }

    /// Every event that leaves the server passes here.
    async fn read(&self, query: &Query) -> Result<Page, LogError> {
        let mut page = self.log.read(query).await?;
        if self.is_public {
            page.events = page.events.into_iter().filter_map(public::event).collect();
        }
        Ok(page)
    }

    /// Reads a page for one client. The page is shorter than `max_bytes` if memory is short.
    pub async fn read_in_turn(&self, query: &Query) -> Result<(Page, Allowance), LogError> {
        let queue = if query.filter.cost() <= CHEAP_FILTER { &self.cheap_reads } else { &self.costly_reads };
        let _turn = queue.lock().await;
        let allowance = self.budget.allow(query.max_bytes);
        let page = self.read(&Query { max_bytes: allowance.bytes(), ..query.clone() }).await?;
        let allowance = allowance.cut_to(bytes_of(&page.events));
        Ok((page, allowance))
    }

    /// Never ends. With no reader it reads nothing.
    pub async fn run(self: Arc<Self>) {
        let mut end = None;
        loop {
            while self.batches.receiver_count() == 0 {
                end = None;
                self.subscribed.notified().await;
            }
            let start = end.map_or(Start::Newest, Start::After);
            let query = Query { start, max_bytes: STEP_BYTES, ..Query::default() };
            let Ok(Page { events, next, more, .. }) = self.read(&query).await else {
                end = None;
                let _ = self.batches.send(None);
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            };
            // The first batch is empty, and tells a reader whether it has missed something.
            if end != Some(next) {
                let batch = Batch { after: end.unwrap_or(next), bytes: bytes_of(&events), events, next };
                let _ = self.batches.send(Some(Arc::new(batch)));
            }
            end = Some(next);
            if !more {
                tokio::join!(self.log.wait_beyond(next), tokio::time::sleep(BATCH_EVERY));
            }
        }
    }
}

fn bytes_of(events: &[Logged]) -> usize {
    events.iter().map(|event| event.json.len()).sum()
}
