//! Health names each outage that has stopped delivery.

use std::sync::Arc;
use std::time::Duration;

use npmtail_model::event::EventKind;
use npmtail_model::time::{DAY, MINUTE};
use npmtail_pipeline::health::{Cause, Health, Observations};
use npmtail_ports::Clock;

use super::debts::{Debt, Finder, Stage};
use super::{Account, Check, Ledger, stamp};
use crate::Fault;
use crate::simulation::faults::Faults;
use crate::simulation::tally::Count;
use crate::simulation::wire::Port;
use crate::simulation::world::World;

/// Shorter than any storm, and out of step with the polls.
const PERIOD: Duration = Duration::from_secs(17 * 60 + 7);
/// How long a version may be held up by an outage before health must say so.
const STATED: Duration = Duration::from_secs(30 * 60);

const STALLED_PACKAGES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outage {
    Downtime,
    Feed,
    Standstill,
    Registry,
    /// It answers, but with a stale packument or a 404 for all that is announced.
    StaleRegistry,
    Port(Port),
}

/// The outage under way, if there is exactly one and no storm blurs it.
fn sole_outage(faults: &Faults, now: Duration) -> Option<(Outage, Duration)> {
    let registry_outage = match faults.registry.at(now) {
        Some(Fault::Status(404)) => Outage::StaleRegistry,
        _ => Outage::Registry,
    };
    let outages = [
        (faults.down_until > now).then_some((Outage::Downtime, faults.down_until)),
        faults.feed.until(now).map(|until| (Outage::Feed, until)),
        faults.standstill.until(now).map(|until| (Outage::Standstill, until)),
        faults.registry.until(now).map(|until| (registry_outage, until)),
        faults.stale_registry.until(now).map(|until| (Outage::StaleRegistry, until)),
        faults.port.at(now).copied().map(Outage::Port).zip(faults.port.until(now)),
    ];
    match Vec::from_iter(outages.into_iter().flatten())[..] {
        [outage] if !faults.is_stormy => Some(outage),
        _ => None,
    }
}

/// Asks as the monitor does, but past the wires, so that it draws no fault and changes no story.
pub async fn watch(world: Arc<World>) {
    let deployment = world.deployment();
    let follower = &world.plan.follower;
    // A run that saves only now and then, and meets no new entry, stores its sweep at its end.
    let unsaved = if follower.save_every.is_zero() { Duration::ZERO } else { follower.run_period() };
    // Runs, polls and saves are far apart here, so it is raised as a user of cron would.
    let max_silence = MINUTE * 15 + follower.run_period() + follower.poll_interval + unsaved;
    let mut ongoing = None;
    loop {
        tokio::time::sleep(PERIOD).await;
        let npm_requests_this_month = world.state().ledger.requests_in_month_of(world.clock.now());
        let log = match &deployment.log {
            Some(log) => Some(log.status().await.expect("the fakes never fail")),
            None => None,
        };
        let observations =
            Observations { max_silence, npm_requests_this_month, log, ..Observations::default() };
        let health = deployment.health(&observations).await;
        let state = &mut *world.state();
        let now = world.elapsed();
        let ledger = &mut state.ledger;
        ongoing = sole_outage(&state.faults, now).map(|outage| match ongoing {
            Some((same, since)) if same == outage => (outage, since),
            _ => (outage, now),
        });
        if let Some(((outage, _), since)) = ongoing {
            ledger.check_outage_is_named(&health, outage, since, max_silence);
        }
        ledger.check_output_health(&health, max_silence);
        ledger.check_webhook_health(&health, max_silence);
        ledger.check_budget_health(&health, npm_requests_this_month);
        ledger.check_complaints(&health, &world);
    }
}

impl Ledger {
    /// Whether a debt that `is_stuck` arose during the outage, and has waited for `length`.
    fn has_stuck(
        &self,
        since: Duration,
        length: Duration,
        is_stuck: impl Fn(&Account, &Debt) -> bool,
    ) -> bool {
        let has_waited = |debt: &Debt| debt.since >= since && debt.since + length <= self.now;
        let mut accounts = self.indebted.iter().map(|index| &self.accounts[*index]);
        accounts.any(|account| account.debts.iter().any(|debt| has_waited(debt) && is_stuck(account, debt)))
    }

    fn check_outage_is_named(
        &mut self,
        health: &Health,
        outage: Outage,
        since: Duration,
        max_silence: Duration,
    ) {
        let stated = STATED + self.clock_margin();
        let silence = max_silence + self.clock_margin() + MINUTE;
        let lasted = self.now - since;
        let only_by_us = |account: &Account, debt: &Debt| {
            let is_under_way = debt.stage == Stage::Requested || debt.is_handed_over();
            // A request that the governor has put off meets the outage only when its wait is over.
            let waits_for_governor = debt.stage == Stage::Requested
                && account.governed_until.is_some_and(|until| until + stated > self.now);
            is_under_way && !waits_for_governor && account.hindrance.and(self.workers).by_npm < Some(since)
        };
        let only_by_npm = |account: &Account, debt: &Debt| {
            let hindrance = account.hindrance.and(self.workers);
            debt.stage == Stage::Requested
                && account.hindrance.by_npm >= Some(debt.since)
                && hindrance.by_us < Some(since.saturating_sub(STATED))
        };
        let is_unread = |_: &Account, debt: &Debt| debt.stage == Stage::Announced(Finder::Poll);
        let (is_due, cause) = match outage {
            // An invocation that has begun runs to its end.
            Outage::Downtime => (lasted > silence + self.plan.follower.run_period(), Cause::Feed),
            Outage::Feed | Outage::Port(Port::Store) => (lasted > silence, Cause::Feed),
            Outage::Port(Port::Requests) => (self.has_stuck(since, silence, is_unread), Cause::Feed),
            // Entries that appear late are still entries.
            Outage::Standstill => (lasted > silence + DAY && self.plan.per_change.late == 0.0, Cause::Feed),
            Outage::Registry => (self.has_stuck(since, stated, only_by_npm), Cause::Registry),
            // It stops no delivery to the log, and has a check of its own.
            Outage::Port(Port::Output) => return,
            Outage::StaleRegistry => (self.has_stalled(since, stated), Cause::Registry),
            // Health reads the records too, and so says that it cannot; a scenario covers that.
            Outage::Port(Port::Records) => return,
            Outage::Port(_) => (self.has_stuck(since, stated, only_by_us), Cause::Internal),
        };
        // A poisoned package fails on our side before it meets the outage.
        let is_named =
            |named: Cause| named == cause || (named == Cause::Internal && self.plan.per_change.poison > 0.0);
        if is_due && health.problems.iter().any(|problem| is_named(problem.cause)) {
            self.count(Count::OutageNamed);
            self.tally.add(Count::StaleRegistryNamed, (outage == Outage::StaleRegistry).into());
        } else if is_due {
            let outage = format!("{outage:?} has stopped delivery since {}", stamp(since));
            self.fail(Check::Silent, format!("{outage}, but health says {:?}", health.problems));
        }
    }

    /// A few packages are always missing, so health need only speak once many have waited and none has finished.
    fn has_stalled(&self, since: Duration, stated: Duration) -> bool {
        // A failure within two minutes of a success is noted only at its recheck.
        let since = self.last_settled.map_or(since, |settled| since.max(settled + MINUTE * 3));
        let since = since + self.clock_margin();
        let is_stuck = |account: &&Account| {
            let is_live = account.last_request.is_some_and(|(rev, _)| rev != account.audited);
            let has_waited = |debt: &Debt| {
                debt.kind == EventKind::VersionPublished
                    && debt.stage == Stage::Requested
                    && (since..=self.now.saturating_sub(stated)).contains(&debt.since)
                    && account.hindrance.by_npm >= Some(debt.since)
            };
            is_live && account.hindrance.by_us < Some(since) && account.debts.iter().any(has_waited)
        };
        let stuck = self.indebted.iter().map(|index| &self.accounts[*index]).filter(is_stuck);
        self.workers.latest() < Some(since) && stuck.count() >= STALLED_PACKAGES
    }
}
