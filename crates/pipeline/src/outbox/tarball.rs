//! Streams a tarball into the staging area, and shows it there only once it is verified.

use std::time::Duration;

use futures::StreamExt;
use npmtail_inspect::Verifier;
use npmtail_model::event::{Event, Staged};
use npmtail_ports::deadline::Deadline;
use npmtail_ports::limiter::{Permit, Priority};
use npmtail_ports::{Download, NpmError, Placed, Tarballs, Upload};

use super::failure::TryError;
use super::stager::Attempt;
use super::{Cause, DeliveryFailure, OutboxRecord, Stager, TarballPorts};

impl Stager {
    /// Stages the attempt's tarball, and writes where it is into the attempt's event.
    pub(super) async fn stage(
        &self,
        ports: &TarballPorts,
        attempt: &mut Attempt<'_>,
        deadline: &Deadline,
    ) -> Result<(), TryError> {
        let staged = self.download(ports, attempt, deadline).await;
        self.note_download(attempt, staged.as_ref().err(), deadline).await?;
        let (placed, verified) = staged?;
        let delivery = &mut attempt.delivery;
        delivery.event.staging =
            Some(Staged { staged: placed.location, verified: verified.map(str::to_owned) });
        delivery.digest = placed.digest;
        Ok(())
    }

    /// Tells health how a try at the event's own tarball went. It fails if npm has removed the version.
    pub(super) async fn note_download(
        &self,
        attempt: &Attempt<'_>,
        error: Option<&TryError>,
        deadline: &Deadline,
    ) -> Result<(), TryError> {
        let Attempt { message, retry, delivery, .. } = attempt;
        let failure = match error {
            None => None,
            Some(TryError::Failed { failure, .. }) => Some(failure),
            Some(_) => return Ok(()),
        };
        self.tracker.downloaded(&delivery.event.name, message.first_received, failure).await;
        let is_missing = failure.is_some_and(|failure| failure.cause == Cause::Missing);
        // A new tarball is often missing for a few seconds, which is not worth a request for the packument.
        if is_missing
            && message.receives > 1
            && !*retry
            && deadline.within(self.is_removed(&delivery.event)).await == Some(true)
        {
            return Err(TryError::Removed);
        }
        Ok(())
    }

    /// It also returns the name of the hash that matched.
    async fn download(
        &self,
        ports: &TarballPorts,
        attempt: &Attempt<'_>,
        deadline: &Deadline,
    ) -> Result<(Placed, Option<&'static str>), TryError> {
        let event = &attempt.delivery.event;
        let (_permit, download) =
            self.open_from_npm(&*ports.tarballs, event.tarball.as_deref(), attempt, deadline).await?;
        let mut upload = ports.staging.begin(event).await?;
        let copied = deadline.within(copy(event, download, &mut *upload)).await;
        match copied.unwrap_or(Err(TryError::Deadline)) {
            Ok(verified) => Ok((upload.commit().await?, verified)),
            Err(error) => {
                upload.abort().await;
                Err(error)
            }
        }
    }

    /// The permit must be held for as long as the download is read.
    pub(super) async fn open_from_npm(
        &self,
        tarballs: &dyn Tarballs,
        url: Option<&str>,
        attempt: &Attempt<'_>,
        deadline: &Deadline,
    ) -> Result<(Permit<'_>, Download), TryError> {
        let Some(url) = url else {
            return Err(DeliveryFailure::new(Cause::Disallowed, "npm gave no tarball URL").into());
        };
        if let Some(left) = self.other_origins.pause_left(url) {
            return Err(TryError::Paused(left));
        }
        let priority = if attempt.retry { Priority::Background } else { Priority::of(&attempt.delivery) };
        let entered = deadline.within(self.limiter.enter(priority)).await.ok_or(TryError::Deadline)?;
        let permit = entered.map_err(TryError::Paused)?;
        let url = self.past_the_cache(url, &attempt.record.value);
        let download = deadline.within(self.open(tarballs, &url)).await.ok_or(TryError::Deadline)??;
        Ok((permit, download))
    }

    /// A URL that has a query may be signed, so it is left as it is.
    fn past_the_cache(&self, url: &str, record: &OutboxRecord) -> String {
        if record.avoids_cache && !url.contains(['?', '#']) {
            format!("{url}?retry={}", self.ports.clock.now().millis())
        } else {
            url.to_owned()
        }
    }

    pub(super) fn pause_after_429(&self, retry_after: Option<Duration>) -> Duration {
        retry_after.unwrap_or_default().max(self.settings.schedule.recheck_base)
    }

    async fn open(&self, tarballs: &dyn Tarballs, url: &str) -> Result<Download, TryError> {
        let error = match tarballs.open(url).await {
            Ok(download) => return Ok(download),
            Err(error) => error,
        };
        let least_wait = match &error {
            NpmError::Throttled { retry_after } => {
                self.limiter.pause(self.pause_after_429(*retry_after)).await?
            }
            NpmError::ThrottledBy { origin, retry_after } => {
                self.other_origins.of(origin).pause(self.pause_after_429(*retry_after)).await?
            }
            _ => Duration::ZERO,
        };
        Err(TryError::Failed { failure: failure_of(&error), least_wait })
    }
}

/// It returns the name of the hash that matched, if npm gave one.
async fn copy(
    event: &Event,
    mut download: Download,
    upload: &mut dyn Upload,
) -> Result<Option<&'static str>, TryError> {
    let mut verifier = Verifier::new(event.integrity.as_deref(), event.shasum.as_deref());
    while let Some(piece) = download.next().await {
        let piece = piece.map_err(|error| failure_of(&error))?;
        if let Some(verifier) = &mut verifier {
            verifier.update(&piece);
        }
        upload.write(piece).await?;
    }
    let verified = verifier.map(Verifier::finish).transpose();
    verified.map_err(|detail| DeliveryFailure::new(Cause::WrongHash, &detail).into())
}

pub(super) fn failure_of(error: &NpmError) -> DeliveryFailure {
    let cause = match error {
        NpmError::NotFound => Cause::Missing,
        NpmError::Disallowed(_) => Cause::Disallowed,
        _ => Cause::Unreachable,
    };
    DeliveryFailure::new(cause, &error.to_string())
}
