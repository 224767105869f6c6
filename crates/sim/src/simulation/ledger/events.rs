//! Nothing is invented, and a repeat needs a reason that the promise allows.

use std::collections::BTreeMap;
use std::time::Duration;

use npmtail_model::event::{Event, EventKind};

use super::debts::{Debt, Stage};
use super::{Check, Ledger, index_of};
use crate::simulation::plan::LEASE;
use crate::simulation::tally::Count;

/// One time that an event left a process.
#[derive(Clone, Copy)]
struct Passage {
    process: u64,
    at: Duration,
    /// Its reply was lost, or the write that records it failed.
    is_unconfirmed: bool,
}

#[derive(Default)]
struct Trail {
    /// Messages in the outbox that may each deliver it.
    copies: usize,
    deliveries: Vec<Passage>,
}

/// Something that happened on npm, and the events about it.
#[derive(Default)]
pub(super) struct Fact {
    /// Times that it happened and no event has told of yet.
    pub untold: u32,
    /// By event id.
    trails: BTreeMap<String, Trail>,
    handed_over: Option<Passage>,
}

fn label(event: &Event) -> String {
    format!("{} {}@{}", event.kind(), event.name, version_of(event))
}

fn version_of(event: &Event) -> &str {
    event.version.as_deref().unwrap_or_default()
}

impl Ledger {
    fn fact(&mut self, event: &Event) -> &mut Fact {
        self.account(&event.name).facts.entry((event.kind(), version_of(event).to_owned())).or_default()
    }

    fn trail(&mut self, event: &Event) -> &mut Trail {
        self.fact(event).trails.entry(event.id.clone()).or_default()
    }

    pub fn crashed(&mut self, process: u64) {
        self.count(Count::Crash);
        self.crashed.insert(process);
        self.output_interrupted();
        self.sender_may_have_crashed(process);
    }

    pub fn failed_to_delete(&mut self, process: u64) {
        self.failed_deletes.insert(process, self.now);
    }

    /// A write that records this package's hand-overs has failed.
    pub fn failed_to_record(&mut self, name: &str, process: u64, records_versions: bool) {
        let since = self.now.saturating_sub(LEASE);
        for ((kind, _), fact) in &mut self.account(name).facts {
            let is_affected = |passage: &&mut Passage| passage.process == process && passage.at >= since;
            if let Some(passage) = fact.handed_over.as_mut().filter(is_affected) {
                passage.is_unconfirmed |= (*kind == EventKind::VersionPublished) == records_versions;
            }
        }
    }

    pub fn listed_known_versions(&mut self, name: &str) {
        self.account(name).last_listed = self.now;
    }

    /// The stager makes a version known as it logs it. That can be just after a processor has found it unknown.
    fn was_first_staged_since_listing(&mut self, event: &Event) -> bool {
        let listed = self.account(&event.name).last_listed;
        let is_staged = self.plan.goes_through_outbox(event);
        is_staged && self.trail(event).deliveries.first().is_some_and(|first| first.at > listed)
    }

    pub fn served_bad_tarball(&mut self, name: &str) {
        self.account(name).had_bad_tarball = true;
    }

    /// The processor's sink has taken it: the outbox, or else the final sink.
    pub fn handed_over(&mut self, event: &Event, process: u64, is_unconfirmed: bool, is_known: bool) {
        let now = self.now;
        self.trace(format_args!("#{process} hands over {} {:?} {}", event.name, event.version, event.kind()));
        let may_fail = self.npm_may_have_withheld_a_tarball(&event.name);
        let fact = self.fact(event);
        let is_news = !fact.trails.contains_key(&event.id) && fact.untold > 0;
        fact.untold -= u32::from(is_news);
        let has_other_id = !is_news && !fact.trails.contains_key(&event.id);
        let previous = fact.handed_over.replace(Passage { process, at: now, is_unconfirmed });
        fact.trails.entry(event.id.clone()).or_default().copies += 1;
        match (event.kind(), previous) {
            (EventKind::TarballFailed, _) if may_fail => {}
            _ if is_news => {}
            (EventKind::TarballFailed, _) | (_, None) => self.fail(Check::Invented, label(event)),
            (EventKind::VersionPublished, _) if has_other_id => {
                self.fail(Check::Invented, format!("a second id for {}", label(event)));
            }
            (_, Some(previous)) => {
                let was_interrupted = previous.is_unconfirmed || self.crashed.contains(&previous.process);
                // A lease is a time on the wall clock, so a step can end it under its holder.
                let lease_was_cut = self.clock_stepped >= Some(previous.at.saturating_sub(LEASE))
                    && now - previous.at < LEASE
                    && self.plan.clock_error > LEASE / 6;
                let could_have_known = is_known && !self.was_first_staged_since_listing(event);
                self.judge_repeat(
                    event,
                    (was_interrupted && !could_have_known) || lease_was_cut,
                    "handed over",
                );
            }
        }
    }

    /// The event has reached the outbox, where it is owed until it has been staged and delivered.
    pub fn entered_outbox(&mut self, event: &Event) {
        // A version that is no longer owed may have no tarball left to stage.
        if self.take_debt(event).is_some() {
            let index = index_of(&event.name);
            let account = &mut self.accounts[index];
            account.debts.push(Debt {
                kind: event.kind(),
                version: version_of(event).to_owned(),
                rev: account.rev,
                stage: Stage::InOutbox { id: event.id.clone() },
                since: self.now,
            });
            self.indebted.insert(index);
        }
    }

    /// An inspection has reached its queue, which hands it out after `delay`. From here on it is owed like any event.
    pub fn inspection_queued(&mut self, event: &Event, is_due: bool, is_watched: bool, delay: Duration) {
        let index = index_of(&event.name);
        let version = version_of(event);
        let passage = Passage { process: 0, at: self.now, is_unconfirmed: false };
        let earlier = self.fact(event).handed_over.replace(passage);
        self.copied(event);
        self.tally.add(Count::InspectionPaced, (!delay.is_zero()).into());
        let account = &self.accounts[index];
        let release = account.facts.get(&(EventKind::VersionPublished, version.to_owned()));
        let Some(release) = release.filter(|_| is_due) else {
            return self.fail(Check::Invented, label(event));
        };
        if is_watched && !delay.is_zero() {
            return self.fail(Check::Overdue, format!("the governor held back {}", label(event)));
        }
        if let Some(earlier) = earlier {
            // Each try at handing over its version queues it, and only a fault or a duplicate brings a second try.
            let has_copies = release.trails.values().any(|trail| trail.copies > 1);
            let was_hindered = account.hindrance.and(self.workers).by_us >= Some(earlier.at);
            return self.judge_repeat(event, has_copies || was_hindered, "queued");
        }
        // A version that is no longer owed may have no tarball left to inspect.
        if account
            .debts
            .iter()
            .any(|debt| debt.kind == EventKind::VersionPublished && debt.version == version)
        {
            let debt = Debt {
                kind: event.kind(),
                version: version.to_owned(),
                rev: account.rev,
                stage: Stage::InOutbox { id: event.id.clone() },
                since: self.now + delay,
            };
            self.accounts[index].debts.push(debt);
            self.indebted.insert(index);
        }
    }

    /// Once a version is delivered, nothing would ever queue its inspection.
    pub fn check_inspection_was_queued(&mut self, release: &Event) {
        if self.fact(&release.to_inspect()).handed_over.is_none() {
            self.fail(
                Check::Lost,
                format!("{} was delivered before its inspection was queued", label(release)),
            );
        }
    }

    /// A 429 for any package pauses every download.
    pub fn npm_may_have_withheld_a_tarball(&self, name: &str) -> bool {
        self.accounts[index_of(name)].had_bad_tarball || self.workers.by_npm.is_some()
    }

    /// Ends the processor's debt of this event, if it has one.
    fn take_debt(&mut self, event: &Event) -> Option<Debt> {
        let index = index_of(&event.name);
        self.check_deadlines(index);
        let account = &mut self.accounts[index];
        let is_same = |debt: &Debt| debt.kind == event.kind() && debt.version == version_of(event);
        let owed = account.debts.iter().position(|debt| is_same(debt) && !debt.is_handed_over())?;
        self.tally.add(Count::DeliveredAfterGiveUp, account.gave_up.is_some().into());
        Some(account.debts.swap_remove(owed))
    }

    /// The event has reached all that it is handed to.
    pub(super) fn pay(&mut self, event: &Event) {
        if self.plan.goes_through_outbox(event) {
            self.check_deadlines(index_of(&event.name));
            let is_paid = |debt: &Debt| matches!(&debt.stage, Stage::InOutbox { id } if *id == event.id);
            self.account(&event.name).debts.retain(|debt| !is_paid(debt));
        } else {
            self.take_debt(event);
        }
    }

    /// The sink has it, but the process that delivered it was told of a failure.
    pub(super) fn delivery_is_unconfirmed(&mut self, event: &Event) {
        let last = match self.plan.goes_through_outbox(event) {
            true => self.trail(event).deliveries.last_mut(),
            false => self.fact(event).handed_over.as_mut(),
        };
        if let Some(passage) = last {
            passage.is_unconfirmed = true;
        }
    }

    fn judge_repeat(&mut self, event: &Event, is_allowed: bool, how: &str) {
        match is_allowed {
            true => self.count(Count::AllowedRepeat),
            false => self.fail(Check::Repeated, format!("{} was {how} again", label(event))),
        }
    }

    /// One more message in the outbox may deliver it.
    pub fn copied(&mut self, event: &Event) {
        self.trail(event).copies += 1;
    }

    /// The final sink has taken it.
    pub fn delivered(&mut self, event: &Event, process: u64, is_unconfirmed: bool) {
        let now = self.now;
        self.trace(format_args!("#{process} delivers {} {:?} {}", event.name, event.version, event.kind()));
        let trail = self.trail(event);
        let (earlier, copies) = (trail.deliveries.clone(), trail.copies);
        trail.deliveries.push(Passage { process, at: now, is_unconfirmed });
        let used_up_its_copy = |passage: &&Passage| {
            let is_undeleted = self.failed_deletes.get(&passage.process) >= Some(&passage.at);
            !(passage.is_unconfirmed || is_undeleted || self.crashed.contains(&passage.process))
        };
        let has_copy = earlier.iter().filter(used_up_its_copy).count() < copies;
        match earlier.last() {
            None if !has_copy => self.fail(Check::Invented, label(event)),
            None => self.count(match event.kind() {
                EventKind::VersionPublished => Count::VersionsDelivered,
                EventKind::VersionInspected => Count::VersionInspectedEvent,
                EventKind::VersionUnpublished => Count::VersionUnpublishedEvent,
                EventKind::PackageUnpublished => Count::PackageUnpublishedEvent,
                EventKind::TarballFailed => Count::TarballFailedEvent,
                EventKind::VersionDeprecated => Count::DeprecatedEvent,
                EventKind::VersionUndeprecated => Count::UndeprecatedEvent,
                EventKind::VersionAltered => {
                    unreachable!("no tarball changes, so its hand-over was invented")
                }
                EventKind::VersionLocked => Count::VersionLockedEvent,
                EventKind::PackageDeleted => Count::PackageDeletedEvent,
                EventKind::DistTagChanged => Count::DistTagEvent,
                EventKind::MaintainersChanged => Count::MaintainersEvent,
            }),
            Some(_) if self.plan.goes_through_outbox(event) => {
                self.judge_repeat(event, has_copy, "delivered")
            }
            Some(_) => {}
        }
        if self.plan.queues_posts() {
            self.awaits_post(event, process, is_unconfirmed);
        } else {
            self.pay(event);
        }
    }
}
