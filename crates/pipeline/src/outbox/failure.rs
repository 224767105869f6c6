//! What follows a failed try: `tarball.failed`, the record, and the wait or the give-up.

use std::time::Duration;

use npmtail_model::event::{Event, EventKind};
use npmtail_model::text::printable;
use npmtail_ports::{Metric, PortError, PortResult};

use super::stager::Attempt;
use super::{Cause, DeliveryFailure, OutboxRecord, Stager, Work};
use crate::processor::record::Retries;
use crate::worker::{Handler, Outcome};

/// Why a try ended without a delivery.
pub(super) enum TryError {
    Deadline,
    /// The tarball's origin is left alone for this long yet, so nothing was asked of it.
    Paused(Duration),
    Failed {
        failure: DeliveryFailure,
        /// What the other side asked for.
        least_wait: Duration,
    },
    /// npm has removed the version, so its tarball will not come.
    Removed,
    Port(PortError),
}

impl From<PortError> for TryError {
    fn from(error: PortError) -> Self {
        Self::Port(error)
    }
}

impl From<DeliveryFailure> for TryError {
    fn from(failure: DeliveryFailure) -> Self {
        Self::Failed { failure, least_wait: Duration::ZERO }
    }
}

impl Stager {
    pub(super) async fn after_failure(&self, attempt: Attempt<'_>, error: TryError) -> PortResult<Outcome> {
        let wait = self.wait_for(attempt.message);
        let (failure, wait) = match error {
            TryError::Deadline => return Ok(Outcome::Interrupted),
            TryError::Port(error) => return Err(error),
            TryError::Paused(left) if attempt.message.receives + 2 < self.settings.max_receives => {
                return Ok(Outcome::Later(wait.max(left)));
            }
            // Waiting once more would make a dead letter of what is npm's failure.
            TryError::Paused(left) => {
                let detail = "the tarball's origin kept answering 429";
                (DeliveryFailure::new(Cause::Unreachable, detail), Some(wait.max(left)))
            }
            TryError::Removed => (DeliveryFailure::new(Cause::Missing, "npm has removed the version"), None),
            TryError::Failed { failure, least_wait } => {
                let is_hopeless = matches!(failure.cause, Cause::Disallowed | Cause::Denied);
                (failure, (!is_hopeless).then_some(wait.max(least_wait)))
            }
        };
        let age = self.ports.clock.now().since(attempt.message.first_received);
        let has_time = !attempt.retry && age < self.settings.schedule.give_up_after;
        self.record_failure(attempt, failure, wait.filter(|_| has_time)).await
    }

    /// Reports the failure, records it, and only then lets the message wait. Without a `wait`, it is given up.
    async fn record_failure(
        &self,
        attempt: Attempt<'_>,
        failure: DeliveryFailure,
        wait: Option<Duration>,
    ) -> PortResult<Outcome> {
        let Attempt { message, retry, work, delivery, mut record } = attempt;
        let now = self.ports.clock.now();
        let is_new_give_up = wait.is_none() && record.value.gave_up.is_none();
        let is_first_wrong_hash = failure.cause == Cause::WrongHash && !record.value.reported_wrong_hash;
        if is_first_wrong_hash {
            self.report_failed_tarball(&delivery.event, &failure, "wrong-hash").await?;
        }
        if is_new_give_up && failure.cause.is_about_tarball() {
            self.report_failed_tarball(&delivery.event, &failure, "gave-up").await?;
        }
        let write_failure = |record: &mut OutboxRecord| {
            // If another copy of the message has delivered the event meanwhile, its record must stay deleted.
            if !record.in_outbox && !delivery.repeat {
                return;
            }
            record.in_outbox = true;
            record.delivery = Some(delivery.clone());
            record.work = work;
            record.failure = Some(failure.clone());
            record.next_check = wait.map(|wait| now + wait);
            record.checks = record.checks.max(message.receives);
            record.avoids_cache |= failure.cause.may_be_cached();
            record.reported_wrong_hash |= is_first_wrong_hash;
            if wait.is_none() {
                record.gave_up.get_or_insert(Retries::starting(now));
            }
        };
        record.update(write_failure).await?;
        if !record.value.in_outbox {
            return Ok(Outcome::Done);
        }
        if is_new_give_up || (message.receives == 1 && !retry) {
            let package = printable(&delivery.event.name);
            let version = printable(delivery.event.version.as_deref().unwrap_or_default());
            let detail = printable(&failure.detail);
            let next = match (wait, work) {
                (None, _) => "gave up; the audit will retry",
                (Some(_), Work::Inspect) => "not inspected yet; retrying",
                (Some(_), _) => "not delivered yet; retrying",
            };
            tracing::warn!(%package, %version, reason = failure.cause.name(), %detail, "{next}");
        }
        Ok(wait.map_or(Outcome::Done, Outcome::Later))
    }

    async fn report_failed_tarball(
        &self,
        about: &Event,
        failure: &DeliveryFailure,
        occurrence: &str,
    ) -> PortResult<()> {
        let reason = failure.cause.name();
        // One version can fail to be staged and later fail to be inspected, and each is an event of its own.
        let event = if about.kind() == EventKind::VersionInspected {
            let message = format!("not inspected: {}", failure.detail);
            about.tarball_failed(reason, &message, &format!("inspection {occurrence}"))
        } else {
            about.tarball_failed(reason, &failure.detail, occurrence)
        };
        self.ports.sink.deliver(&[event.into()]).await.into_result()?;
        self.ports.metrics.count(Metric::TarballFailures, 1);
        Ok(())
    }
}
