//! What a check means for each request, and for the package's record. No I/O.

use std::time::Duration;

use crate::filters::Floor;
use crate::record::{Failure, GiveUp, PackageRecord, Reading, Reason, Retries, Waiting, supersedes};
use crate::request::{Origin, Request};
use crate::sabotage::{Safeguard, is_off};
use crate::schedule::Schedule;
use crate::time::Timestamp;

/// npm frees a name a day after its unpublish. This is well within that, whatever the clocks say.
const NAME_STAYS_TAKEN: Duration = Duration::from_secs(6 * 3600);

pub(super) struct Job {
    /// Its `floor` is always set.
    pub request: Request,
    pub receives: u32,
    pub first_received: Timestamp,
}

/// What came of asking the registry.
pub(super) enum Finding {
    Read(Reading),
    NotFound,
    Failed(Failure),
}

pub(super) enum Verdict {
    CaughtUp,
    Wait(Failure, Duration),
    GiveUp(Failure),
    /// It failed, but nothing is owed for it or its give-up stands already.
    Dropped,
}

pub(super) struct Judge<'a> {
    pub finding: &'a Finding,
    pub schedule: Schedule,
    pub now: Timestamp,
    /// When the registry was asked. A hand-over can make that much earlier than `now`.
    pub asked: Timestamp,
    /// See [`PackageRecord::newest_served`].
    pub newest_served: Option<Timestamp>,
    /// The floor under which the packument was processed.
    pub floor: Floor,
    /// When a check, this one included, last brought a new version.
    pub delivered: Option<Timestamp>,
    pub cached_until: Option<Timestamp>,
}

impl Judge<'_> {
    /// `None` if the request is satisfied. `since` is when its waiting began.
    fn failure(&self, request: &Request, since: Timestamp) -> Option<Failure> {
        let laggy = |detail: String| Some(Failure { reason: Reason::Laggy, detail });
        let expected = request.expected_rev;
        match self.finding {
            Finding::NotFound if request.deleted => None,
            Finding::NotFound => Some(Failure { reason: Reason::Missing, detail: "404 Not Found".into() }),
            Finding::Failed(failure) => Some(failure.clone()),
            Finding::Read(Reading { rev: None, unpublished_at: Some(at), .. })
                if self.predates(*at, request) =>
            {
                laggy(format!("the unpublish of {at} was served, but revision {expected} came after it"))
            }
            Finding::Read(Reading { unpublished: true, .. }) if request.deleted => None,
            Finding::Read(Reading { rev: Some(served), .. }) if *served >= expected => None,
            Finding::Read(Reading { rev: Some(served), .. }) => {
                laggy(format!("revision {served} was served, {expected} announced"))
            }
            Finding::Read(Reading { rev: None, unpublished, .. }) => {
                let caches_have_expired = self.asked.since(since) >= self.schedule.cache_life();
                let has_changed = *unpublished || self.delivered >= Some(since);
                if !request.is_announced() || (caches_have_expired && has_changed) {
                    return None;
                }
                laggy(format!("the packument has no revision to compare with {expected}"))
            }
        }
    }

    /// Whether an unpublish is from before the name was used anew, and so says nothing of this request.
    fn predates(&self, unpublished: Timestamp, request: &Request) -> bool {
        let is_announced_long_after = !request.deleted && request.first_seen > unpublished + NAME_STAYS_TAKEN;
        request.is_announced() && (is_announced_long_after || self.newest_served > Some(unpublished))
    }

    pub fn verdict(&self, job: &Job, wait: Duration) -> Verdict {
        let (request, age) = (&job.request, self.now.since(job.first_received));
        let since = if request.origin == Origin::Retry { request.first_seen } else { job.first_received };
        let Some(failure) = self.failure(request, since) else { return Verdict::CaughtUp };
        let out_of_time = age >= self.schedule.give_up_after;
        match request.origin {
            Origin::Watch | Origin::Retry => Verdict::Dropped,
            _ if is_off(Safeguard::Rechecks) => Verdict::CaughtUp,
            _ if out_of_time && !request.is_announced() => Verdict::Dropped,
            _ if out_of_time => Verdict::GiveUp(failure),
            // The first recheck goes past the cache. A later one would only get the cache's copy again.
            _ if job.receives > 1 && failure.reason == Reason::Laggy => {
                let cached_for = self.cached_until.map_or(Duration::ZERO, |until| until.since(self.now));
                Verdict::Wait(failure, wait.max(cached_for))
            }
            _ => Verdict::Wait(failure, wait),
        }
    }

    /// Safe to apply twice.
    pub fn note(&self, record: &mut PackageRecord, job: &Job, verdict: &Verdict) {
        let request = &job.request;
        let is_the_one_waiting =
            record.waiting.as_ref().is_none_or(|old| old.expected_rev <= request.expected_rev);
        match verdict {
            Verdict::Wait(failure, wait) if is_the_one_waiting => {
                record.waiting = Some(Waiting {
                    expected_rev: request.expected_rev,
                    failure: failure.clone(),
                    checks: job.receives,
                    next_check: self.now + *wait,
                    cached_until: self.cached_until,
                });
            }
            Verdict::Wait(..) => return,
            Verdict::CaughtUp => self.note_handled(record, request),
            Verdict::GiveUp(failure) => self.note_give_up(record, job, failure),
            Verdict::Dropped => {}
        }
        let is_over =
            !matches!(verdict, Verdict::Wait(..)) && !matches!(request.origin, Origin::Watch | Origin::Retry);
        if is_over && is_the_one_waiting {
            record.waiting = None;
        }
    }

    fn note_handled(&self, record: &mut PackageRecord, request: &Request) {
        if !request.is_announced() {
            return;
        }
        // A 404 for a deleted package says nothing of its history, but there is none left to deliver.
        let handled = Request { floor: Some(self.floor), redeliver: None, ..request.clone() };
        let served = if let Finding::Read(reading) = self.finding { reading.rev } else { None };
        match &mut record.handled {
            Some(newer) if newer.follows(&handled) && served >= Some(newer.expected_rev) => {
                newer.floor = newer.floor.min(Some(self.floor));
            }
            Some(newer) if supersedes(newer, &handled) => {}
            old => *old = Some(handled),
        }
    }

    fn note_give_up(&self, record: &mut PackageRecord, job: &Job, failure: &Failure) {
        let is_news = |old: &GiveUp| !supersedes(&old.request, &job.request) && old.request != job.request;
        if !record.has_handled(&job.request) && record.gave_up.as_ref().is_none_or(is_news) {
            let (request, failure) = (job.request.clone(), failure.clone());
            record.gave_up =
                Some(GiveUp { request, failure, checks: job.receives, retries: Retries::starting(self.now) });
        }
    }

    /// Any check can end a wait or a give-up, whichever request it was for.
    pub fn note_recovery(&self, record: &mut PackageRecord) {
        if let Finding::Read(Reading { rev: Some(served), .. }) = self.finding {
            record.waiting.take_if(|waiting| (1..=*served).contains(&waiting.expected_rev));
        }
        let Some(given_up) = record.gave_up.clone() else { return };
        let request = &given_up.request;
        match self.failure(request, request.first_seen) {
            None if Some(self.floor) <= record.floor => self.note_handled(record, request),
            _ if record.has_handled(request) => {}
            failure => {
                record.gave_up =
                    Some(GiveUp { failure: failure.unwrap_or(given_up.failure.clone()), ..given_up });
                return;
            }
        }
        record.gave_up = None;
    }
}
