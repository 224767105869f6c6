//! Whether the registry's answer satisfies a request, and what becomes of the request if it does not.

use std::time::Duration;

use crate::governor::Pace;
use crate::processor::reading::{Answer, Response};
use crate::processor::record::{Failure, PackageRecord, PackumentSummary, Reason};
use crate::processor::requests::{Job, Requests};
use crate::processor::revision::{AnnouncedRevision, ServedRevision};
use crate::request::{Origin, Request};
use npmtail_model::time::Timestamp;
use npmtail_ports::sabotage::{Safeguard, is_off};
use npmtail_ports::schedule::Schedule;

#[derive(Debug, PartialEq)]
pub(in crate::processor) enum Verdict {
    /// An earlier check satisfied the request.
    AlreadyHandled,
    CaughtUp,
    Wait(Failure, Duration),
    GiveUp(Failure),
    /// The check failed, but the request announced nothing, or its give-up is on record already.
    Dropped(Failure),
}

impl Verdict {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::AlreadyHandled | Self::CaughtUp => None,
            Self::Wait(failure, _) | Self::GiveUp(failure) | Self::Dropped(failure) => Some(failure),
        }
    }
}

/// The registry's response, beside what the record said before this check was written to it.
pub(in crate::processor) struct Judge {
    pub(super) response: Response,
    pub(super) now: Timestamp,
    schedule: Schedule,
    pace: Pace,
    newest_served: ServedRevision,
    /// The last revision that was compared, if changes are wanted.
    baseline: Option<ServedRevision>,
    last_unpublish: Option<Timestamp>,
    handled: Option<AnnouncedRevision>,
    /// When a check, this one included, last brought a new version.
    last_delivery: Option<Timestamp>,
}

impl Judge {
    /// `delivered` is when this check last handed over a version.
    pub fn new(
        record: &PackageRecord,
        requests: &Requests<'_>,
        response: Response,
        now: Timestamp,
        delivered: Option<Timestamp>,
    ) -> Self {
        let baseline = record.baseline().filter(|_| requests.settings.wanted.changes());
        Self {
            response,
            now,
            schedule: requests.settings.schedule,
            pace: requests.pace,
            newest_served: record.newest_served(now),
            baseline: baseline.map(|baseline| baseline.revision(now)),
            last_unpublish: record.last_unpublish(),
            handled: record.handled().map(Request::revision),
            last_delivery: delivered.max(record.last_delivery()),
        }
    }

    pub fn verdict(&self, job: &Job) -> Verdict {
        let request = &job.request;
        let waiting_since = match request.origin {
            Origin::Retry => request.first_seen,
            _ => job.first_received,
        };
        let Some(failure) = self.failure(request, waiting_since) else { return Verdict::CaughtUp };
        if !request.origin.is_rechecked() {
            return Verdict::Dropped(failure);
        }
        if is_off(Safeguard::Rechecks) {
            return Verdict::CaughtUp;
        }
        if self.now.since(job.first_received) >= self.schedule.give_up_after {
            return if request.is_announced() { Verdict::GiveUp(failure) } else { Verdict::Dropped(failure) };
        }
        let usual = job.next_wait(self.schedule, self.now);
        let is_missing = failure.reason == Reason::Missing;
        let paced = self.pace.recheck_wait(usual, job.receives, is_missing, self.schedule);
        let mut wait = paced.max(self.response.pause);
        // The first recheck goes past the cache. A later one would only get the cache's copy again.
        if job.receives > 1
            && failure.reason == Reason::Laggy
            && let Some(cached_until) = self.response.cached_until
        {
            wait = wait.max(cached_until.since(self.now));
        }
        Verdict::Wait(failure, wait)
    }

    /// Returns `None` if the request is satisfied.
    pub(super) fn failure(&self, request: &Request, waiting_since: Timestamp) -> Option<Failure> {
        match &self.response.answer {
            Answer::NotFound if request.deleted => None,
            Answer::NotFound => Some(Failure::new(Reason::Missing, "404 Not Found")),
            Answer::Failed(failure) => Some(failure.clone()),
            Answer::Served(summary) => {
                let detail = self.why_stale(summary, request, waiting_since)?;
                Some(Failure::new(Reason::Laggy, &detail))
            }
        }
    }

    fn why_stale(
        &self,
        served: &PackumentSummary,
        request: &Request,
        waiting_since: Timestamp,
    ) -> Option<String> {
        let expected = request.expected_rev;
        if let Some(at) = self.unpublish_before_reuse(served, request) {
            return Some(format!("the name was used anew after {at}, and npm still shows the old package"));
        }
        if request.is_announced() && self.hides_changes(served.revision()) {
            return Some("npm shows an older state of the package than it did before".into());
        }
        if served.unpublished && request.deleted {
            return None;
        }
        if let Some(number) = served.rev {
            return (number < expected).then(|| {
                format!("npm has announced change {expected} of the package, but still shows change {number}")
            });
        }
        let caches_have_expired = self.response.fetched_at.since(waiting_since) >= self.schedule.cache_life();
        let has_changed = served.unpublished || self.last_delivery >= Some(waiting_since);
        let is_satisfied = !request.is_announced() || (caches_have_expired && has_changed);
        (!is_satisfied)
            .then(|| "npm does not say whether what it shows includes the announced change".to_owned())
    }

    /// After a check that was cut short, a packument can be newer than the baseline and yet too old to compare.
    fn hides_changes(&self, served: ServedRevision) -> bool {
        served.is_older_than(self.newest_served)
            && self.baseline.is_some_and(|baseline| served.is_newer_than(baseline))
    }

    /// The time of the unpublish, if the name has been reused since and the packument does not show that yet.
    fn unpublish_before_reuse(&self, summary: &PackumentSummary, request: &Request) -> Option<Timestamp> {
        if !request.is_announced() || is_the_announced_unpublish(summary, request) {
            return None;
        }
        let served = summary.revision();
        let is_overtaken =
            served.unpublished && served.number.is_none() && self.newest_served.time > served.time;
        let seen = summary.unpublished_at.max(self.last_unpublish);
        let mut unpublishes = seen.into_iter().chain(self.unseen_unpublish(request));
        unpublishes.find(|at| is_overtaken || served.predates(request.revision(), *at))
    }

    /// If the revision numbers have started again, there was an unpublish, though we may never have seen it.
    /// It came after the last thing that we saw under the old numbers, whose time this returns.
    fn unseen_unpublish(&self, request: &Request) -> Option<Timestamp> {
        let handled = self.handled.filter(|handled| request.revision().restarts(*handled))?;
        let last_served = self.newest_served.time.filter(|_| self.newest_served.number >= handled.number);
        last_served.max(Some(handled.first_seen))
    }
}

fn is_the_announced_unpublish(summary: &PackumentSummary, request: &Request) -> bool {
    let whole_revs_agree = match (&request.rev, &summary.unpublished_rev) {
        (Some(announced), Some(served)) => announced == served,
        _ => true,
    };
    summary.unpublished && summary.rev == Some(request.expected_rev) && whole_revs_agree
}
