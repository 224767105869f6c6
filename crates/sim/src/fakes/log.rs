//! The event log and its consumers' cursors, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use npmtail_log::{
    Append, Bounds, Cursor, CursorStore, EventLog, Key, LogError, LogStatus, OwnLog, Page, Query, Row,
    Snapshot, Span, prunable, read_page,
};
use npmtail_model::event::{Delivery, Event};
use npmtail_model::filters::{PublishedBy, Scope};
use npmtail_model::time::Timestamp;
use npmtail_ports::locked;
use npmtail_ports::{Clock, Handover, PortResult, Sink};
use tokio::sync::watch;

struct Stored {
    at: Timestamp,
    event: Event,
    repeat: bool,
    signals: String,
    json: String,
}

#[derive(Default)]
struct Rows {
    events: BTreeMap<u64, Stored>,
    pruned: Option<(u64, Timestamp)>,
    consumers: BTreeMap<String, u64>,
}

impl Rows {
    fn within(&self, span: Span) -> Box<dyn Iterator<Item = (&u64, &Stored)> + '_> {
        let rows = self.events.range((Bound::Excluded(span.after), Bound::Included(span.until)));
        if span.is_backwards { Box::new(rows.rev()) } else { Box::new(rows) }
    }

    fn last(&self) -> (u64, Timestamp) {
        let last = self.events.last_key_value().map(|(offset, stored)| (*offset, stored.at));
        last.or(self.pruned).unwrap_or_default()
    }
}

pub struct MemoryLog {
    rows: Mutex<Rows>,
    newest: watch::Sender<u64>,
    clock: Arc<dyn Clock>,
}

impl MemoryLog {
    pub const ID: &str = "memory";

    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { rows: Mutex::default(), newest: watch::Sender::new(0), clock }
    }

    pub fn set_place(&self, consumer: &str, offset: u64) {
        locked(&self.rows).consumers.insert(consumer.to_owned(), offset);
    }

    /// Returns how many events went.
    pub fn prune_counting(&self, before: Timestamp) -> PortResult<usize> {
        let mut rows = locked(&self.rows);
        let first_kept = prunable(&*rows, before)? + 1;
        let kept = rows.events.split_off(&first_kept);
        rows.pruned = Some(rows.last()).filter(|(offset, _)| *offset > 0);
        Ok(std::mem::replace(&mut rows.events, kept).len())
    }
}

impl Snapshot for Rows {
    fn bounds(&self) -> PortResult<Bounds> {
        let (oldest, newest) = (self.events.keys().next().copied(), self.last().0);
        Ok(Bounds { log: MemoryLog::ID.into(), oldest, newest, pruned: self.pruned, ..Bounds::default() })
    }

    fn scan(&self, span: Span, visit: &mut dyn FnMut(Row<'_>) -> PortResult<bool>) -> PortResult<()> {
        for (&offset, Stored { at, event, repeat, signals, json }) in self.within(span) {
            let (name, kind) = (&event.name, event.kind().name());
            if !visit(Row {
                offset,
                at: *at,
                name,
                kind,
                signals,
                repeat: *repeat,
                json: &|| Ok(json.clone()),
            })? {
                break;
            }
        }
        Ok(())
    }

    fn is_indexed(&self) -> PortResult<bool> {
        Ok(true)
    }

    fn offsets_of(&self, key: &Key, span: Span, limit: usize) -> PortResult<Vec<u64>> {
        let found = self.within(span).filter(|(_, stored)| match key {
            Key::Name(name) => stored.event.name == *name,
            Key::Scope(scope) => stored.event.name.starts_with(scope),
            Key::Publisher(name) => PublishedBy::of_event(&stored.event).account.as_ref() == Some(name),
            Key::Trusted(_) => PublishedBy::of_event(&stored.event).trusted_id.is_some(),
            Key::Kind(kind) => stored.event.kind() == *kind,
            Key::Signal(signal) => stored.signals.is_empty() || stored.signals.contains(signal),
        });
        Ok(found.map(|(offset, _)| *offset).take(limit).collect())
    }

    fn names_matching(&self, glob: &str, limit: usize) -> PortResult<Vec<String>> {
        let scope = Scope { globs: vec![glob.to_owned()], ..Scope::default() };
        let names = BTreeSet::from_iter(self.events.values().map(|stored| &stored.event.name));
        Ok(names.into_iter().filter(|name| scope.floor_of(name).is_some()).take(limit).cloned().collect())
    }

    fn consumers(&self) -> PortResult<Vec<(String, u64)>> {
        Ok(self.consumers.clone().into_iter().collect())
    }
}

#[async_trait]
impl Append for MemoryLog {
    async fn append(&self, deliveries: &[Delivery]) -> PortResult<Vec<u64>> {
        let mut rows = locked(&self.rows);
        let append = |Delivery { event, repeat, .. }: &Delivery| {
            let is_same = |(_, stored): &(&u64, &Stored)| stored.event.id == event.id;
            let earlier = if *repeat { None } else { rows.events.iter().rfind(is_same) };
            earlier.map(|(offset, _)| *offset).unwrap_or_else(|| {
                let ((last, at), event) = (rows.last(), Event { offset: None, ..event.clone() });
                let signals = npmtail_log::signals_column(&event);
                let json = event.to_json();
                let at = at.max(self.clock.now());
                rows.events.insert(last + 1, Stored { at, event, repeat: *repeat, signals, json });
                self.newest.send_replace(last + 1);
                last + 1
            })
        };
        Ok(deliveries.iter().map(append).collect())
    }
}

#[async_trait]
impl EventLog for MemoryLog {
    async fn read(&self, query: &Query) -> Result<Page, LogError> {
        read_page(&*locked(&self.rows), query)
    }

    async fn wait_beyond(&self, offset: u64) {
        let _ = self.newest.subscribe().wait_for(|newest| *newest > offset).await;
    }
}

#[async_trait]
impl OwnLog for MemoryLog {
    async fn status(&self) -> PortResult<LogStatus> {
        npmtail_log::status(&*locked(&self.rows), 0)
    }

    async fn prune(&self, before: Timestamp) -> PortResult<()> {
        self.prune_counting(before).map(drop)
    }
}

#[async_trait]
impl Sink for MemoryLog {
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover {
        Handover::whole(deliveries.len(), self.append(deliveries).await.map(drop))
    }
}

pub struct MemoryCursorStore {
    pub log: Arc<MemoryLog>,
    pub consumer: &'static str,
}

#[async_trait]
impl CursorStore for MemoryCursorStore {
    async fn load(&self) -> PortResult<Option<Cursor>> {
        let offset = locked(&self.log.rows).consumers.get(self.consumer).copied();
        Ok(offset.map(|offset| Cursor { log: MemoryLog::ID.into(), offset }))
    }

    async fn save(&self, cursor: &Cursor) -> PortResult<()> {
        self.log.set_place(self.consumer, cursor.offset);
        Ok(())
    }

    async fn forget(&self) -> PortResult<()> {
        locked(&self.log.rows).consumers.remove(self.consumer);
        Ok(())
    }
}
