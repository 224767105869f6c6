//! npm as a process sees it, with the faults of the moment.

use std::time::Duration;

use async_trait::async_trait;
use npmtail_pipeline::Stage;
use npmtail_pipeline::outbox::OutboxMessage;
use npmtail_ports::{Clock, Download, Entry, Feed, NpmError, Page, Query, Registry, Reply, Tarballs};

use super::{Mishap, Wire};
use crate::Fault;
use crate::npm::Model;
use crate::simulation::faults::any_fault;
use crate::simulation::ledger::{Ledger, Scope};
use crate::simulation::plan::{SECOND, pick};
use crate::simulation::tally::Count;
use crate::simulation::world::State;

const HANG: Duration = Duration::from_secs(31);

/// How the server that answers one call to the feed differs from the truth.
enum FeedServer {
    True,
    StandingAt(u64),
    /// It gives this head, and no entries.
    Odd(u64),
}

impl Wire {
    async fn reach_npm(&self, verb: &str, package: Option<&str>) {
        let mishap = self.enter(None, verb, package).await;
        self.world.state().ledger.asked_npm(self.world.clock.now());
        self.die_if(mishap == Some(Mishap::CrashAfter)).await;
    }

    async fn feed_server(&self, verb: &str) -> Result<FeedServer, NpmError> {
        self.reach_npm(verb, None).await;
        let (plan, head) = (&self.world.plan, self.world.npm.update_seq());
        let fault = {
            let state = &mut *self.world.state();
            let now = state.ledger.now;
            let mut fault = state.faults.feed.at(now).cloned();
            if state.strikes(plan.per_call.feed_error) {
                fault = Some(any_fault(&mut state.rng));
            }
            let server = if state.strikes(plan.per_call.odd_feed_server) {
                state.ledger.count(Count::HeadFlapped);
                FeedServer::Odd(pick(&mut state.rng, &[head / 3, head - 50, head * 2]))
            } else if let Some(head) = state.faults.standstill.at(now) {
                state.ledger.count(Count::FeedStoodStill);
                FeedServer::StandingAt(*head)
            } else if fault.is_none() {
                return Ok(FeedServer::True);
            } else {
                FeedServer::True
            };
            if let Some(Fault::Throttled(seconds)) = fault {
                // It holds for every reader.
                let length = plan.follower.poll_interval * 6 + SECOND * seconds as u32;
                for scope in [Scope::Follower, Scope::Auditor] {
                    state.ledger.npm_hinders(scope, length);
                }
            }
            state.ledger.trace(format_args!("the feed misbehaves: {fault:?}"));
            state.ledger.npm_hinders(self.scope(None), HANG);
            if fault.is_none() {
                return Ok(server);
            }
            fault
        };
        self.world.npm.inject_fault(fault).await.map(|()| FeedServer::True)
    }

    /// Makes one row's `seq` far too high, or takes it away.
    fn garble(&self, page: &mut Page, since: u64) {
        let state = &mut *self.world.state();
        if page.entries.is_empty() || !state.strikes(self.world.plan.per_call.garbled_row) {
            return;
        }
        state.ledger.count(Count::RowGarbled);
        state.ledger.npm_hinders(self.scope(None), HANG);
        let at = state.rng.usize(..page.entries.len());
        let (row, before) = (page.entries.remove(at), page.entries[..at].last().map_or(since, |row| row.seq));
        match state.rng.bool() {
            true => page.entries.push(Entry { seq: row.seq + 50_000_000, ..row }),
            false => page.unnumbered.push(Entry { seq: before, ..row }),
        }
    }

    /// `process` is `None` for a tarball.
    fn note_fault(ledger: &mut Ledger, name: &str, fault: &Fault, process: Option<u64>) {
        ledger.trace(format_args!("the registry fails {name}: {fault:?}"));
        ledger.npm_hinders(Scope::Package(name), Duration::ZERO);
        match fault {
            Fault::Status(404) => ledger.count(Count::NotFoundServed),
            Fault::CutOff => ledger.count(Count::CutOff),
            Fault::Body(_) => ledger.count(if process.is_some() { Count::NotJson } else { Count::WrongHash }),
            Fault::Throttled(seconds) => {
                ledger.count(Count::Throttled);
                ledger.throttled(process, Duration::from_secs(*seconds));
            }
            Fault::Hang => {
                ledger.count(Count::Hung);
                // It keeps a turn from others.
                ledger.npm_hinders(Scope::Workers, HANG);
            }
            _ => {}
        }
    }

    fn answer(&self, name: &str, query: &Query) -> Result<Result<Reply, NpmError>, Fault> {
        let State { rng, faults, ledger, .. } = &mut *self.world.state();
        let npm = &mut *self.world.npm.model();
        let served = faults.answer(&self.world, npm, rng, name, query.bypass_cache).inspect_err(|fault| {
            Self::note_fault(ledger, name, fault, Some(self.process.id));
            if *fault == Fault::Status(404) && self.stage == Stage::Processor {
                ledger.served_not_found(name);
            }
        })?;
        // A watch list can name what was never published.
        let Some(package) = npm.packages.get(name) else { return Ok(Err(NpmError::NotFound)) };
        let revision = package.revision(served.rev);
        let is_stale = served.rev < package.latest();
        let lacks_rev = revision.is_some_and(|revision| package.served_rev(revision).is_none());
        // A request from before a name was used anew waits for a revision that will not come.
        let was_reused = revision.is_some_and(|revision| revision.shown < revision.number);
        if is_stale || lacks_rev || was_reused {
            ledger.npm_hinders(Scope::Package(name), Duration::ZERO);
        }
        let reply = npm.reply(&self.world.npm, name, &served, query);
        if matches!(reply, Err(NpmError::NotFound)) && self.stage == Stage::Processor {
            ledger.served_not_found(name);
        }
        let is_unchanged = reply.as_ref().is_ok_and(|reply| reply.packument.is_none());
        ledger.trace(format_args!(
            "the registry serves revision {} of {name}, 304: {is_unchanged}",
            served.rev
        ));
        ledger.tally.add(Count::StaleServed, is_stale.into());
        ledger.tally.add(Count::NoRevServed, lacks_rev.into());
        ledger.tally.add(Count::CacheBypassed, query.bypass_cache.into());
        ledger.tally.add(Count::NotModified, is_unchanged.into());
        Ok(reply)
    }
}

#[async_trait]
impl Feed for Wire {
    async fn head(&self) -> Result<u64, NpmError> {
        match self.feed_server("reads the head").await? {
            FeedServer::True => self.world.npm.head().await,
            FeedServer::StandingAt(head) | FeedServer::Odd(head) => Ok(head),
        }
    }

    async fn changes(&self, since: u64, limit: usize) -> Result<Page, NpmError> {
        let server = self.feed_server("reads a page").await?;
        let mut page = self.world.npm.changes(since, limit).await?;
        match server {
            FeedServer::True => {}
            FeedServer::StandingAt(head) => page.entries.retain(|entry| entry.seq <= head),
            FeedServer::Odd(_) => page.entries.clear(),
        }
        // Not the short reply that confirms a leap: a wrong `seq` that is given twice is believed.
        if limit > 10 {
            self.garble(&mut page, since);
        }
        if self.stage == Stage::Follower {
            self.world.state().ledger.follower_read_a_page();
        }
        let (count, last) = (page.entries.len(), page.entries.last().map(|entry| entry.seq));
        self.world.state().ledger.trace(format_args!("{count} entries after {since}, up to {last:?}"));
        Ok(page)
    }
}

#[async_trait]
impl Registry for Wire {
    async fn packument(&self, name: &str, query: &Query) -> Result<Reply, NpmError> {
        self.die_if(false).await;
        let _in_flight = self.world.npm.begin_fetch(name);
        let transfer = {
            let (in_flight, mut state) = (self.world.npm.model().in_flight, self.world.state());
            state.ledger.fetching(name, in_flight, self.process.id, self.process.began);
            state.ledger.check_reason_to_fetch(name, self.stage, self.process.id);
            Duration::from_millis(state.rng.u64(20..400))
        };
        self.reach_npm("fetches", Some(name)).await;
        self.world.clock.sleep(transfer).await;
        match self.answer(name, query) {
            Ok(reply) => reply,
            Err(fault) => self.world.npm.inject_fault(Some(fault)).await.map(|()| Reply::default()),
        }
    }
}

impl Wire {
    /// The ids of the queued events that need this tarball, as their own or as the previous one.
    fn events_that_need(&self, name: &str, path: &str) -> Vec<String> {
        let file = path.split('?').next().unwrap_or_default();
        let queued = self.world.awaiting_tarballs().into_iter();
        let needing = queued.filter(|message| message.package == name && message.body.contains(file));
        needing
            .map(|message| OutboxMessage::parse(&message.body).expect("the core wrote it").delivery.event.id)
            .collect()
    }
}

#[async_trait]
impl Tarballs for Wire {
    async fn open(&self, url: &str) -> Result<Download, NpmError> {
        let path = url.strip_prefix(&self.world.npm.model().origin).expect("the fake npm made the URL");
        let (name, version) = Model::tarball_at(path).expect("the fake npm made the URL");
        self.reach_npm("downloads", Some(&name)).await;
        let (bytes, mut fault) = self.world.npm.model().tarball(path);
        let events = self.events_that_need(&name, path);
        {
            let state = &mut *self.world.state();
            let (now, faults) = (state.ledger.now, &state.faults);
            fault = fault.or(faults.registry.at(now).or(faults.packages[&name].tarballs.at(now)).cloned());
            if faults.packages[&name].cached_404.at(now).is_some() && !path.contains('?') {
                fault = Some(Fault::Status(404));
            } else if state.strikes(self.world.plan.per_call.registry_error) {
                fault = Some(any_fault(&mut state.rng));
            }
            state.ledger.tarball_is_needed_by(path, events);
            state.ledger.asked_for_tarball(&name, path, fault == Some(Fault::Status(404)));
            if fault == Some(Fault::Status(404)) {
                state.ledger.tarball_was_missing(&name, &version, self.process.id);
            }
            if let Some(fault) = &fault {
                Self::note_fault(&mut state.ledger, &name, fault, None);
                state.ledger.served_bad_tarball(&name);
            }
        }
        self.world.npm.download(bytes, fault).await
    }
}
