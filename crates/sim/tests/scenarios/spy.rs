//! Sits between the core and the fakes, writes the timeline, and adds the faults that the fakes lack.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use npmtail_model::event::{Body, Delivery, EventKind};
use npmtail_model::names::rev_number;
use npmtail_model::packument::Packument;
use npmtail_model::time::Timestamp;
use npmtail_pipeline::request::Request;
use npmtail_ports::locked;
use npmtail_ports::*;
use npmtail_sim::FakeNpm;
use npmtail_sim::fakes::*;

#[derive(Default)]
pub struct Quirks {
    /// The next readings of the head, in place of the true ones.
    pub heads: VecDeque<u64>,
    /// The feed answers every `since` with its first page.
    pub feed_repeats: bool,
    /// After `true_pages` more pages, this many come from a server that is behind, and are empty.
    pub empty_pages: usize,
    pub true_pages: usize,
    /// No row of the feed has a usable `seq`.
    pub loses_seqs: bool,
    pub page_delay: Duration,
    /// The `since` of each page that was asked for.
    pub pages: Vec<u64>,
    pub panics_on: Option<&'static str>,
    /// The request queue refuses this package's messages.
    pub refuses: Option<&'static str>,
    pub sink_delay: Duration,
    /// The sink takes one more call's events and then never answers.
    pub sink_hangs: bool,
    pub watch_list_changed: Option<Timestamp>,
}

pub struct Spy {
    pub clock: Arc<VirtualClock>,
    pub npm: FakeNpm,
    pub queue: MemoryQueue,
    pub sink: MemorySink,
    pub watch_list: MemoryWatchList,
    pub quirks: Mutex<Quirks>,
    pub timeline: Mutex<Vec<String>>,
}

impl Spy {
    fn note(&self, line: String) {
        let seconds = self.clock.monotonic().as_secs();
        let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
        locked(&self.timeline).push(format!("{hours:02}:{minutes:02}:{:02} {line}", seconds % 60));
    }
}

#[async_trait]
impl Feed for Spy {
    async fn head(&self) -> Result<u64, NpmError> {
        let odd = locked(&self.quirks).heads.pop_front();
        self.npm.head().await.map(|head| odd.unwrap_or(head))
    }

    async fn changes(&self, since: u64, limit: usize) -> Result<Page, NpmError> {
        let (delay, repeats) = {
            let mut quirks = locked(&self.quirks);
            quirks.pages.push(since);
            if quirks.true_pages > 0 {
                quirks.true_pages -= 1;
            } else if quirks.empty_pages > 0 {
                quirks.empty_pages -= 1;
                return Ok(Page::default());
            }
            (quirks.page_delay, quirks.feed_repeats)
        };
        self.clock.sleep(delay).await;
        let mut page = self.npm.changes(if repeats { 0 } else { since }, limit).await?;
        if locked(&self.quirks).loses_seqs {
            page.unnumbered.extend(page.entries.drain(..).map(|entry| Entry { seq: since, ..entry }));
        }
        Ok(page)
    }
}

#[async_trait]
impl Registry for Spy {
    async fn packument(&self, name: &str, query: &Query) -> Result<Reply, NpmError> {
        if locked(&self.quirks).panics_on == Some(name) {
            std::panic::resume_unwind(Box::new("a bug"));
        }
        let reply = self.npm.packument(name, query).await;
        let answer = match reply.as_ref().map(|reply| reply.packument.as_ref()) {
            Ok(Some(Packument { outline, .. })) => match outline.rev.as_deref().and_then(rev_number) {
                Some(rev) => format!("rev {rev}"),
                None if outline.unpublished.is_some() => "unpublished".into(),
                None => "no rev".into(),
            },
            Ok(None) => "not modified".into(),
            Err(error) => error.to_string(),
        };
        self.note(format!(
            "check {name}: {answer}{}",
            if query.bypass_cache { ", past the cache" } else { "" }
        ));
        reply
    }
}

#[async_trait]
impl Tarballs for Spy {
    async fn open(&self, url: &str) -> Result<Download, NpmError> {
        let download = self.npm.open(url).await;
        let answer = download.as_ref().map_or_else(ToString::to_string, |_| "ok".into());
        let (url, how) = url.split_once('?').map_or((url, ""), |(url, _)| (url, ", past the cache"));
        self.note(format!("fetch {}: {answer}{how}", url.rsplit('/').next().unwrap()));
        download
    }
}

#[async_trait]
impl Sink for Spy {
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover {
        let delay = locked(&self.quirks).sink_delay;
        self.clock.sleep(delay).await;
        let handover = self.sink.deliver(deliveries).await;
        for (Delivery { event, .. }, _) in
            deliveries.iter().zip(&handover.accepted).filter(|(_, taken)| **taken)
        {
            let version = event.version.as_ref().map(|version| format!("@{version}")).unwrap_or_default();
            let kind = if event.kind() == EventKind::VersionPublished {
                String::new()
            } else {
                format!(" {}", event.kind())
            };
            let reason = match &event.body {
                Body::TarballFailed { reason, .. } => format!(" ({reason})"),
                _ => String::new(),
            };
            self.note(format!("emit  {}{version}{kind}{reason}", event.name));
        }
        if std::mem::take(&mut locked(&self.quirks).sink_hangs) {
            std::future::pending().await
        }
        handover
    }
}

#[async_trait]
impl Queue for Spy {
    async fn send(&self, messages: &[Outgoing]) -> PortResult<Vec<bool>> {
        let mut accepted = Vec::new();
        for message in messages {
            accepted.push(locked(&self.quirks).refuses != Some(&message.package));
            if accepted.last() == Some(&true) {
                let Request { name, expected_rev, origin, .. } = Request::parse(&message.body).unwrap();
                self.note(format!("{:5} {name} rev {expected_rev}", format!("{origin:?}").to_lowercase()));
                self.queue.send(std::slice::from_ref(message)).await?;
            }
        }
        Ok(accepted)
    }

    async fn send_after(&self, messages: &[Outgoing], delay: Duration) -> PortResult<Vec<bool>> {
        self.queue.send_after(messages, delay).await
    }

    async fn receive(&self, max: usize, wait: Duration) -> PortResult<Vec<Message>> {
        self.queue.receive(max, wait).await
    }

    async fn receive_except(&self, max: usize, packages: &[String]) -> PortResult<Vec<Message>> {
        self.queue.receive_except(max, packages).await
    }

    async fn delete(&self, handles: &[String]) -> PortResult<()> {
        self.queue.delete(handles).await
    }

    async fn defer(&self, waits: &[(String, Duration)]) -> PortResult<()> {
        self.queue.defer(waits).await
    }

    async fn depth(&self) -> PortResult<Depth> {
        self.queue.depth().await
    }

    async fn depth_of(&self, package: &str) -> PortResult<Option<Depth>> {
        self.queue.depth_of(package).await
    }

    async fn requeue_dead(&self) -> PortResult<u64> {
        self.queue.requeue_dead().await
    }
}

impl WatchList for Spy {
    fn names(&self) -> Arc<BTreeSet<String>> {
        self.watch_list.names()
    }

    fn changed(&self) -> Option<Timestamp> {
        locked(&self.quirks).watch_list_changed
    }
}

/// The middle of every range, so that waits have no jitter. The low bits differ, for leases' holders.
impl Random for Spy {
    fn next_u64(&self) -> u64 {
        (1 << 63) + locked(&self.timeline).len() as u64 % 1024
    }
}
