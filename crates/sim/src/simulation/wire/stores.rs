//! Our stores and sinks as a process sees them.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use bytes::Bytes;
use npmtail_model::event::{Delivery, Event, EventKind};
use npmtail_model::filters::Policy;
use npmtail_model::time::Timestamp;
use npmtail_pipeline::Stage;
use npmtail_pipeline::follower::{FeedCursor, FollowerState};
use npmtail_pipeline::follower::{FollowerStore, Saved};
use npmtail_ports::*;

use super::{Port, Wire};
use crate::simulation::ledger::{Check, Ledger, Scope};
use crate::simulation::plan::LEASE;
use crate::simulation::tally::Count;

impl Wire {
    /// An adapter that retries a write whose reply was lost finds that the write has lost to itself.
    fn loses_to_itself<T>(&self, result: &PortResult<T>) -> bool {
        result.as_ref().is_err_and(|error| error.to_string().contains("lost"))
            && self.world.state().rng.bool()
    }

    /// Which of a batch a port takes.
    pub(super) fn accept(&self, count: usize, package: Option<&str>) -> Vec<bool> {
        let state = &mut *self.world.state();
        if !state.strikes(self.world.plan.per_call.partial) {
            return vec![true; count];
        }
        state.ledger.count(Count::PartlyAccepted);
        state.ledger.hinder(self.scope(package), LEASE);
        (0..count).map(|_| state.rng.bool()).collect()
    }

    pub(super) fn note_handover(&self, ledger: &mut Ledger, event: &Event, is_lost: bool) {
        let version = event.version.as_deref().filter(|_| event.kind() == EventKind::VersionPublished);
        let is_known = version.is_some_and(|version| self.world.known.contains(&event.name, version));
        ledger.check_admitted(event);
        ledger.handed_over(event, self.process.id, is_lost, is_known);
    }

    pub(super) fn note_delivery(&self, event: &Event, is_lost: bool) {
        let ledger = &mut self.world.state().ledger;
        if event.kind() == EventKind::VersionLocked {
            return ledger.lock_announced(event);
        }
        if event.kind() == EventKind::VersionPublished && self.world.inspects(&event.name) {
            ledger.check_inspection_was_queued(event);
        }
        if !self.world.plan.goes_through_outbox(event) {
            self.note_handover(ledger, event, is_lost);
        } else if event.kind() == EventKind::VersionInspected {
            self.check_inspection(ledger, event);
        } else {
            let version = event.version.as_deref().unwrap_or_default();
            let staged = event.staging.as_ref().and_then(|staged| self.world.staging.file(&staged.staged));
            match staged.map(Bytes::from) == self.world.npm.tarball_bytes(&event.name, version) {
                true => ledger.count(Count::Staged),
                false => {
                    ledger.fail(Check::Invented, format!("{}@{version} lacks its true tarball", event.name))
                }
            }
        }
        ledger.delivered(event, self.process.id, is_lost);
    }
}

#[async_trait]
impl FollowerStore for Wire {
    async fn load(&self) -> PortResult<Option<(FollowerState, String)>> {
        self.world.state().ledger.follower_began_a_run();
        self.call(Port::Store, "loads the state", None, |_| self.world.store.load()).await
    }

    async fn load_cursor(&self) -> PortResult<Option<FeedCursor>> {
        self.call(Port::Store, "loads the cursor", None, |_| self.world.store.load_cursor()).await
    }

    async fn save(&self, state: &FollowerState, tag: Option<&str>) -> PortResult<Saved> {
        let saved =
            self.call(Port::Store, "saves the state", None, |_| self.world.store.save(state, tag)).await;
        let saved = if self.loses_to_itself(&saved) { Ok(Saved::Conflict) } else { saved };
        if saved == Ok(Saved::Conflict) {
            // A rival or an earlier lost reply has left it with an old tag, so its run is over.
            self.world.state().ledger.hinder(Scope::Follower, self.world.plan.follower.poll_interval);
        }
        saved
    }
}

#[async_trait]
impl KnownVersions for Wire {
    async fn list(&self, name: &str) -> PortResult<BTreeSet<String>> {
        let poison = {
            let mut state = self.world.state();
            let poison = state.faults.packages[name].poison.at(state.ledger.now).copied();
            if let Some(panics) = poison {
                state.ledger.count(if panics { Count::Panic } else { Count::PortFailure });
                state.ledger.hinder(Scope::Package(name), LEASE);
            }
            poison
        };
        match poison {
            // Unlike `panic!`, this prints nothing.
            Some(true) => resume_unwind(Box::new("poison")),
            Some(false) => Err(PortError::Transient("poison".into())),
            None => {
                let list = |_| {
                    self.world.state().ledger.listed_known_versions(name);
                    self.world.known.list(name)
                };
                self.call(Port::Known, "lists", Some(name), list).await
            }
        }
    }

    async fn mark(&self, versions: &[(String, String)]) -> PortResult<()> {
        let name = &versions[0].0;
        let mark = |is_lost| {
            let landing =
                if is_lost { self.world.state().rng.usize(..=versions.len()) } else { versions.len() };
            self.world.known.mark(&versions[..landing])
        };
        let marked = self.call(Port::Known, "marks", Some(name), mark).await;
        marked.inspect_err(|_| self.world.state().ledger.failed_to_record(name, self.process.id, true))
    }
}

fn package_of(key: &str) -> Option<&str> {
    key.strip_prefix("package:")
}

impl Wire {
    fn note_failed_record(&self, key: &str) {
        if let Some(name) = package_of(key) {
            self.world.state().ledger.failed_to_record(name, self.process.id, false);
        } else if key.starts_with("health:") {
            self.process.has_lost_a_note.store(true, Relaxed);
            self.world.state().ledger.lost_a_note();
        }
    }
}

#[async_trait]
impl Records for Wire {
    async fn get(&self, key: &str) -> PortResult<Option<Stored>> {
        let stored =
            self.call(Port::Records, "reads a record", package_of(key), |_| self.world.records.get(key));
        stored.await.inspect_err(|_| self.note_failed_record(key))
    }

    async fn get_many(&self, keys: &[String]) -> PortResult<Vec<Option<Stored>>> {
        self.call(Port::Records, "reads records", None, |_| self.world.records.get_many(keys)).await
    }

    async fn put(&self, put: Put<'_>) -> PortResult<bool> {
        let write = |_| async {
            let won = self.world.records.put(put).await?;
            let ledger = &mut self.world.state().ledger;
            ledger.trace(format_args!("{} won: {won} {}", put.key, put.body));
            if won {
                ledger.flagged(put.key, put.flagged);
                ledger.note_stored_pause(put.key, put.body, self.world.clock.now());
            }
            Ok(won)
        };
        let won = self.call(Port::Records, "writes a record", package_of(put.key), write).await;
        if self.loses_to_itself(&won) {
            Ok(false)
        } else {
            won.inspect_err(|_| self.note_failed_record(put.key))
        }
    }

    async fn delete(&self, key: &str) -> PortResult<()> {
        let delete = |_| {
            self.world.state().ledger.record_deleted(key);
            self.world.records.delete(key)
        };
        let deleted = self.call(Port::Records, "deletes a record", None, delete).await;
        if deleted.is_err() && matches!(self.stage, Stage::Stager | Stage::Inspector) {
            self.world.state().ledger.failed_to_delete(self.process.id);
        }
        deleted
    }

    async fn flagged(&self) -> PortResult<Vec<String>> {
        self.call(Port::Records, "lists give-ups", None, |_| self.world.records.flagged()).await
    }
}

#[async_trait]
impl Sink for Wire {
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover {
        let package = deliveries.first().map(|delivery| delivery.event.name.as_str());
        let take = |is_lost| async move {
            if self.world.plan.is_local() {
                return self.append(deliveries, is_lost).await;
            }
            let accepted = self.accept(deliveries.len(), package);
            let taken = deliveries.iter().zip(&accepted).filter(|(_, accepted)| **accepted);
            taken.for_each(|(delivery, _)| self.note_delivery(&delivery.event, is_lost));
            Ok(accepted)
        };
        match self.call(Port::Sink, "writes events", package, take).await {
            Ok(accepted) => Handover { accepted, error: None },
            Err(error) => Handover::whole(deliveries.len(), Err(error)),
        }
    }

    fn marks_versions(&self) -> bool {
        self.world.plan.is_local()
    }
}

#[async_trait]
impl RequestCounter for Wire {
    async fn this_month(&self, now: Timestamp) -> PortResult<u64> {
        let count = |_| async move { Ok(self.world.state().ledger.requests_in_month_of(now)) };
        self.call(Port::Store, "counts this month's requests", None, count).await
    }
}

#[async_trait]
impl PolicySource for Wire {
    async fn load(&self) -> PortResult<Arc<dyn Policy>> {
        self.call(Port::Policy, "loads the lists", None, |_| self.world.policy.load()).await
    }
}

pub(super) struct UploadWire {
    pub wire: Wire,
    pub package: String,
    pub upload: Box<dyn Upload>,
}

#[async_trait]
impl Staging for Wire {
    async fn begin(&self, event: &Event) -> PortResult<Box<dyn Upload>> {
        let package = event.name.clone();
        let upload =
            self.call(Port::Staging, "opens a file", Some(&package), |_| self.world.staging.begin(event));
        Ok(Box::new(UploadWire { upload: upload.await?, wire: self.clone(), package }))
    }

    async fn open(&self, event: &Event) -> PortResult<Option<Contents>> {
        self.call(Port::Staging, "reads a file", Some(&event.name), |_| self.world.staging.open(event)).await
    }
}

#[async_trait]
impl Upload for UploadWire {
    async fn write(&mut self, piece: Bytes) -> PortResult<()> {
        let upload = &mut self.upload;
        self.wire
            .call(Port::Staging, "writes to a file", Some(&self.package), move |_| upload.write(piece))
            .await
    }

    async fn commit(self: Box<Self>) -> PortResult<Placed> {
        let Self { wire, package, upload } = *self;
        wire.call(Port::Staging, "commits a file", Some(&package), |_| upload.commit()).await
    }

    async fn abort(self: Box<Self>) {
        self.upload.abort().await;
    }
}
