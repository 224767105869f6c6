//! The judge. It is told what npm did and what crossed our ports, and never asks the core what it thinks.

mod admission;
mod budget;
mod deadlines;
mod debts;
mod events;
mod false_alarms;
pub mod health;
mod locks;
mod log;
mod posts;
mod priority;
mod removals;
mod thrift;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Arguments;
use std::sync::Arc;
use std::time::Duration;

use npmtail_model::event::EventKind;

pub use deadlines::Queues;
use debts::Debt;
pub use debts::{Renumbering, true_rev};
use events::Fact;
use thrift::{Pause, Receive};

use super::plan::{LEASE, Plan};
use super::tally::{Count, Tally};

/// The checks that a run can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// An event for something that did not happen, or that a filter refuses.
    Invented,
    /// Something is owed, and no request, dead letter or give-up stands for it.
    Lost,
    /// An entry was not queued within the deadline of its class.
    NotFound,
    /// An event was not delivered within the deadline of its class.
    Overdue,
    /// A watched package waited for the governor, or behind another package.
    HeldBack,
    Repeated,
    /// Too many requests in flight, or one during a pause.
    Impolite,
    /// A request that nothing called for.
    Wasteful,
    /// A give-up without a failure of npm's, or a dead letter without one of ours.
    Misfiled,
    Unbounded,
    /// An outage has stopped delivery, and health does not name it.
    Silent,
    /// Health complains with no fault behind it.
    FalseAlarm,
    /// The core panicked or stopped by itself.
    Broken,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub check: Check,
    pub at: Duration,
    pub detail: String,
}

/// What a fault holds up.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Follower,
    Auditor,
    /// Every package's processing and staging.
    Workers,
    Package(&'a str),
    Output,
    Sender,
    Upkeep,
    Locks,
    /// All that runs in the local process.
    Everything,
}

/// Until when faults have held something up. Deadlines count from there.
#[derive(Clone, Copy, Default)]
struct Hindrance {
    by_npm: Option<Duration>,
    by_us: Option<Duration>,
}

impl Hindrance {
    fn and(self, other: Self) -> Self {
        Self { by_npm: self.by_npm.max(other.by_npm), by_us: self.by_us.max(other.by_us) }
    }

    fn latest(self) -> Option<Duration> {
        self.by_npm.max(self.by_us)
    }
}

#[derive(Default)]
struct Account {
    name: String,
    is_admitted: bool,
    /// `None` if it was never admitted.
    refused_since: Option<Duration>,
    has_rev: bool,
    rev: u64,
    /// The highest revision whose request was seen through.
    settled: u64,
    debts: Vec<Debt>,
    facts: BTreeMap<(EventKind, String), Fact>,
    hindrance: Hindrance,
    /// Until when the governor has rightly put a check off.
    governed_until: Option<Duration>,
    gave_up: Option<Duration>,
    /// The revision last asked for, and when.
    last_request: Option<(u64, Duration)>,
    /// The revision that the audit last asked for.
    audited: u64,
    /// Receives that have not yet been used for a fetch.
    unspent_receives: u64,
    /// The same for the stager, which may fetch once for each.
    unspent_stagings: u64,
    last_fetch: Option<Duration>,
    /// When its known versions were last read.
    last_listed: Duration,
    invocations: u32,
    /// The earliest first receive of a message that has since had its last.
    dying_since: Option<Duration>,
    had_bad_tarball: bool,
}

pub struct Ledger {
    pub now: Duration,
    pub tally: Tally,
    /// The first one. The run ends there.
    pub violation: Option<Violation>,
    pub lines: Option<Vec<String>>,
    plan: Arc<Plan>,
    has_profile: bool,
    accounts: Vec<Account>,
    /// The admitted accounts that may have debts.
    indebted: BTreeSet<usize>,
    follower: Option<Duration>,
    auditor: Option<Duration>,
    workers: Hindrance,
    /// The latest of each kind, with the higher of the heads before and after it.
    renumberings: BTreeMap<Renumbering, (Duration, u64)>,
    /// The feed has been renumbered since the last reset.
    reset_is_owed: bool,
    /// When a reset that was owed last sent the follower back, which can be a day after the renumbering.
    went_back: Option<Duration>,
    clock_stepped: Option<Duration>,
    /// When each entry was made, in the order shown.
    entries: Vec<Duration>,
    pages_this_run: usize,
    crashed: BTreeSet<u64>,
    /// When each process last failed to delete a message.
    failed_deletes: BTreeMap<u64, Duration>,
    /// By record key: when it was first flagged. Never iterated.
    given_up_events: HashMap<String, Duration>,
    receives: BTreeMap<u64, Receive>,
    /// When a request for announced work was last deleted, for whatever reason.
    last_settled: Option<Duration>,
    /// When the last live request was received that was fetched and finished with no fault in its way.
    last_clean_check: Option<Duration>,
    /// By what health would name: when an invocation that worked on it last lost a note.
    lost_notes: BTreeMap<String, Duration>,
    last_lost_note: Option<Duration>,
    last_at_quota: Option<Duration>,
    registry_pause: Option<Pause>,
    /// When each tarball's last request got a 404, if it did.
    missing_tarballs: BTreeMap<String, Duration>,
    /// For each tarball, the events that need it, and how many of them have asked the cache after a 404.
    tarball_readers: BTreeMap<String, (BTreeSet<String>, usize)>,
    removals: removals::Removals,
    pub locks: locks::Locks,
    log: log::Log,
    posts: posts::Posts,
    budget: budget::Budget,
    priorities: priority::Priorities,
}

fn index_of(name: &str) -> usize {
    name.rsplit('-').next().and_then(|number| number.parse().ok()).expect("every name ends in its number")
}

impl Ledger {
    pub fn new(plan: Arc<Plan>, traced: bool) -> Self {
        Self {
            now: Duration::ZERO,
            tally: Tally::default(),
            violation: None,
            lines: traced.then(|| vec![format!("{plan:?}")]),
            has_profile: plan.filters.profile.is_some(),
            priorities: priority::Priorities::under(plan.filters),
            plan,
            accounts: Vec::new(),
            indebted: BTreeSet::new(),
            follower: None,
            auditor: None,
            workers: Hindrance::default(),
            renumberings: BTreeMap::new(),
            reset_is_owed: false,
            went_back: None,
            clock_stepped: None,
            entries: Vec::new(),
            pages_this_run: 0,
            crashed: BTreeSet::new(),
            failed_deletes: BTreeMap::new(),
            given_up_events: HashMap::new(),
            receives: BTreeMap::new(),
            last_settled: None,
            last_clean_check: None,
            lost_notes: BTreeMap::new(),
            last_lost_note: None,
            last_at_quota: None,
            registry_pause: None,
            missing_tarballs: BTreeMap::new(),
            tarball_readers: BTreeMap::new(),
            removals: removals::Removals::default(),
            locks: locks::Locks::default(),
            log: log::Log::default(),
            posts: posts::Posts::default(),
            budget: budget::Budget::default(),
        }
    }

    pub fn open_account(&mut self, name: &str, is_admitted: bool) {
        self.accounts.push(Account { name: name.to_owned(), is_admitted, ..Account::default() });
    }

    fn account(&mut self, name: &str) -> &mut Account {
        &mut self.accounts[index_of(name)]
    }

    pub fn trace(&mut self, line: Arguments<'_>) {
        if let (Some(lines), None) = (&mut self.lines, &self.violation) {
            lines.push(format!("{} {line}", stamp(self.now)));
        }
    }

    pub fn count(&mut self, count: Count) {
        self.tally.add(count, 1);
    }

    pub fn fail(&mut self, check: Check, detail: String) {
        self.trace(format_args!("{check:?}: {detail}"));
        self.violation.get_or_insert(Violation { check, at: self.now, detail });
    }

    /// A fault of ours, whose effect lasts this long.
    pub fn hinder(&mut self, scope: Scope<'_>, length: Duration) {
        self.extend(scope, length, |hindrance| &mut hindrance.by_us);
    }

    pub fn npm_hinders(&mut self, scope: Scope<'_>, length: Duration) {
        self.extend(scope, length, |hindrance| &mut hindrance.by_npm);
    }

    fn extend(
        &mut self,
        scope: Scope<'_>,
        length: Duration,
        side: fn(&mut Hindrance) -> &mut Option<Duration>,
    ) {
        let until = Some(self.now + length);
        let latest = match scope {
            Scope::Follower => &mut self.follower,
            Scope::Auditor => &mut self.auditor,
            Scope::Output => &mut self.log.output_hindered,
            Scope::Sender => &mut self.posts.hindered_by_us,
            Scope::Upkeep => &mut self.log.upkeep_hindered,
            Scope::Locks => &mut self.locks.hindered,
            Scope::Everything => return self.hinder_all(length),
            Scope::Workers => side(&mut self.workers),
            Scope::Package(name) => side(&mut self.account(name).hindrance),
        };
        *latest = until.max(*latest);
    }

    pub fn hinder_all(&mut self, length: Duration) {
        for scope in [
            Scope::Follower,
            Scope::Auditor,
            Scope::Workers,
            Scope::Output,
            Scope::Sender,
            Scope::Upkeep,
            Scope::Locks,
        ] {
            self.hinder(scope, length);
        }
    }

    /// A stored pause or lease lasts longer by as much as the clock goes back.
    pub fn clock_stepped(&mut self) {
        self.count(Count::ClockStep);
        self.clock_stepped = Some(self.now);
        self.hinder_all(LEASE + self.clock_margin());
        self.hinder(Scope::Follower, LEASE + self.clock_margin() + self.plan.follower.poll_interval * 6);
    }

    /// The most by which two readings of our clock can disagree with the time between them.
    fn clock_margin(&self) -> Duration {
        self.plan.clock_error * 2
    }
}

pub fn stamp(at: Duration) -> String {
    let seconds = at.as_secs();
    let (day, hour, minute) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    format!("{day}d{hour:02}:{minute:02}:{:02}.{:03}", seconds % 60, at.subsec_millis())
}
