//! Nothing is lost, and each class of fault has its deadline.

use std::collections::BTreeSet;
use std::time::Duration;

use npmtail_log::webhook::id_in_key;
use npmtail_model::time::{DAY, HOUR, MINUTE, Timestamp};
use npmtail_ports::Outgoing;

use super::debts::{Debt, Finder, Stage};
use super::{Account, Check, Ledger, Scope, index_of, stamp};
use crate::fakes::START;
use crate::simulation::INSPECTION_PERIOD;
use crate::simulation::plan::{SECOND, VISIBILITY};
use crate::simulation::tally::Count;

/// For the calls themselves, and a short backlog.
pub(super) const SLACK: Duration = MINUTE;
const CDN_LIFE: Duration = Duration::from_secs(300);

/// The messages that are ready, waiting or dead.
pub struct Queues {
    pub requests: Vec<Outgoing>,
    pub outbox: Vec<Outgoing>,
}

impl Ledger {
    pub(super) fn given_up_since(&self, account: &Account, debt: &Debt) -> Option<Duration> {
        match &debt.stage {
            Stage::Requested | Stage::Readmitted => account.gave_up,
            Stage::InOutbox { id } => self.given_up_events.get(&format!("outbox:{id}")).copied(),
            Stage::Unannounced | Stage::Announced(_) => None,
        }
    }

    /// The audit is daily, and may pass over a package once while an older request for it is queued.
    pub(super) fn two_audits(&self) -> Option<Duration> {
        let two_runs = self.plan.follower.run_period() * 2 + SLACK;
        Some((DAY + self.plan.audit_period?) * 2 + two_runs + self.clock_margin())
    }

    fn deadline(&self, account: &Account, debt: &Debt) -> Option<Duration> {
        let (follower, margin) = (&self.plan.follower, self.clock_margin());
        let two_runs = follower.run_period() * 2 + SLACK;
        let hindrance = account.hindrance.and(self.workers);
        let all_clear = [hindrance.latest(), self.follower, self.auditor]
            .into_iter()
            .flatten()
            .fold(debt.since, Ord::max);
        let two_audits = self.two_audits();
        if let Stage::Announced(finder) = debt.stage {
            let allowance = match finder {
                Finder::Poll => follower.poll_interval + SLACK,
                Finder::Sweep => two_runs,
                Finder::DeepScan => DAY + two_runs + margin,
                Finder::Audit => return Some(all_clear + two_audits?),
            };
            return Some(debt.since + allowance).max(self.follower.map(|until| until + two_runs));
        }
        if let Some(since) = self.given_up_since(account, debt) {
            // Retries come after 1, 2, 4... days, so no wait is much longer than all before it.
            let all_clear = all_clear.max(since);
            return Some(all_clear + (all_clear - since + margin) + two_audits?);
        }
        if debt.stage == Stage::Readmitted {
            return Some(all_clear + two_audits?);
        }
        let recheck = |until: Duration| until + self.longest_wait(until.saturating_sub(debt.since) + margin);
        let after_npm = hindrance.by_npm.map(|until| recheck(until).max(until + CDN_LIFE));
        let after_us = hindrance.by_us.map(|until| recheck(until).max(until + VISIBILITY));
        let due = Some(debt.since).max(after_npm).max(after_us).max(account.governed_until)?;
        (debt.stage != Stage::Unannounced).then_some(due + SLACK)
    }

    /// The documented schedule, with all of its jitter.
    pub(super) fn longest_wait(&self, age: Duration) -> Duration {
        let schedule = self.plan.schedule;
        (age * 2).clamp(schedule.recheck_base, (schedule.give_up_after / 4).min(HOUR * 6)) * 6 / 5
    }

    pub(super) fn check_deadlines(&mut self, index: usize) {
        let account = &self.accounts[index];
        let overdue = account
            .debts
            .iter()
            .filter(|debt| account.is_admitted && self.now > debt.since + SLACK)
            .find_map(|debt| {
                let due = self.deadline(account, debt).filter(|due| *due < self.now)?;
                let check =
                    if matches!(debt.stage, Stage::Announced(_)) { Check::NotFound } else { Check::Overdue };
                Some((check, format!("{} was due at {}", describe(account, debt), stamp(due))))
            });
        if let Some((check, detail)) = overdue {
            self.fail(check, detail);
        }
    }

    /// The check that is made throughout a run.
    pub fn inspect(&mut self, queues: impl FnOnce() -> Queues) {
        self.indebted
            .retain(|index| self.accounts[*index].is_admitted && !self.accounts[*index].debts.is_empty());
        let accounts = self.indebted.iter().map(|index| &self.accounts[*index]);
        let mut under_way = (accounts
            .flat_map(|account| account.debts.iter().map(move |debt| (account, debt))))
        .filter(|(_, debt)| debt.stage == Stage::Requested || debt.is_handed_over())
        .filter(|(account, debt)| self.given_up_since(account, debt).is_none())
        .peekable();
        if under_way.peek().is_some() {
            let Queues { requests, outbox } = queues();
            let requested: BTreeSet<&str> = requests.iter().map(|message| message.package.as_str()).collect();
            let lost = under_way.find(|(account, debt)| match &debt.stage {
                Stage::InOutbox { id } => {
                    !outbox.iter().any(|message| message.package == account.name && message.body.contains(id))
                }
                _ => !requested.contains(account.name.as_str()),
            });
            if let Some((account, debt)) = lost {
                self.fail(Check::Lost, format!("{} has no message and no give-up", describe(account, debt)));
            }
        }
        for index in self.indebted.clone() {
            self.check_deadlines(index);
        }
        self.inspect_removals();
        self.inspect_log();
    }

    /// A `--once` run that began then has ended well, and left this many messages that nobody has received.
    pub fn ran_once(&mut self, began: Duration, untouched: usize) {
        if self.log.output_hindered <= Some(began) && self.unwritten_events() > 0 {
            self.fail(Check::Overdue, "a run with --once left events that its output never got".into());
        }
        if self.workers.latest() <= Some(began) {
            self.count(Count::RanOnce);
            if untouched > 0 {
                self.fail(Check::Overdue, format!("a run with --once left {untouched} messages untouched"));
            }
        }
    }

    pub fn tarball_is_needed_by(&mut self, path: &str, events: Vec<String>) {
        let file = path.split('?').next().unwrap_or_default();
        self.tarball_readers.entry(file.to_owned()).or_default().0.extend(events);
    }

    /// A cache keeps a 404, so the next request for that tarball must go past it. The next version's inspection
    /// reads the same tarball and has not seen that 404, so each further event may ask the cache once.
    pub fn asked_for_tarball(&mut self, name: &str, path: &str, is_missing: bool) {
        let (file, now) = (path.split('?').next().unwrap_or_default(), self.now);
        let is_past_the_cache = file != path;
        self.tally.add(Count::TarballCacheBypassed, is_past_the_cache.into());
        let missed = self.missing_tarballs.remove(file);
        let hindered = self.account(name).hindrance.by_us.max(self.workers.latest());
        if !is_past_the_cache && missed.is_some_and(|at| hindered < Some(at) && now > at + SECOND * 20) {
            let (readers, asked) = self.tarball_readers.entry(file.to_owned()).or_default();
            *asked += 1;
            if *asked >= readers.len() {
                self.fail(Check::Overdue, format!("the cache was asked for {file} again after its 404"));
            }
        }
        self.missing_tarballs.extend(is_missing.then(|| (file.to_owned(), now)));
    }

    /// A record was written. Being flagged is what makes a give-up visible.
    pub fn flagged(&mut self, key: &str, is_flagged: bool) {
        let now = self.now;
        if let Some(name) = key.strip_prefix("package:") {
            let workers = self.workers;
            let account = self.account(name);
            let is_new = is_flagged && account.gave_up.is_none();
            let npm_failed_lately =
                account.hindrance.and(workers).by_npm >= Some(now.saturating_sub(MINUTE * 5));
            if !is_flagged && account.gave_up.is_some() {
                // Requests that waited behind the give-up are back on the ordinary schedule.
                account.hindrance.by_npm = account.hindrance.by_npm.max(Some(now));
            }
            account.gave_up = account.gave_up.or(Some(now)).filter(|_| is_flagged);
            if is_new && !npm_failed_lately {
                self.fail(Check::Misfiled, format!("{name} was given up, though npm had not failed"));
            }
        } else if let Some(id) = id_in_key(key) {
            self.post_flagged(id, is_flagged);
        } else if key == "governor" {
            self.budget.is_stored = true;
        } else if !is_flagged {
            self.given_up_events.remove(key);
        } else if !self.given_up_events.contains_key(key) {
            self.count(Count::OutboxGaveUp);
            self.gave_up_on_event(key);
            self.given_up_events.insert(key.to_owned(), now);
        }
    }

    pub fn record_deleted(&mut self, key: &str) {
        self.flagged(key, false);
        self.outbox_record_cleared(key);
    }

    /// If this receive fails, the message becomes a dead letter and waits for an operator.
    pub fn last_receive(&mut self, name: &str, first_received: Timestamp) {
        let first = first_received.since(START).saturating_sub(self.plan.clock_error);
        let dying_since = &mut self.account(name).dying_since;
        *dying_since = Some(dying_since.map_or(first, |earlier| earlier.min(first)));
        let wait = self.longest_wait(DAY).max(VISIBILITY) + INSPECTION_PERIOD;
        self.npm_hinders(Scope::Package(name), wait);
    }

    /// An operator has found this dead letter, and sends it again.
    pub fn dead_letter(&mut self, name: &str) {
        self.count(Count::DeadLetter);
        self.trace(format_args!("a dead letter of {name} is requeued"));
        let account = &self.accounts[index_of(name)];
        if account.hindrance.and(self.workers).by_us < account.dying_since {
            self.fail(
                Check::Misfiled,
                format!("{name} has a dead letter, though nothing of ours had failed"),
            );
        }
        self.hinder(Scope::Package(name), Duration::ZERO);
    }
}

fn describe(account: &Account, Debt { kind, version, rev, stage, since }: &Debt) -> String {
    format!("{kind} {}@{version} of revision {rev}, {stage:?} since {},", account.name, stamp(*since))
}
