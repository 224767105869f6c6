//! Streams a tarball into the staging area, and shows it there only once it is verified.

use futures::StreamExt;

use super::outbox::Obstacle;
use super::verify::Verifier;
use super::{Halt, Stager, TarballPorts, setback};
use crate::deadline::Deadline;
use crate::event::{Delivery, Event, Staged};
use crate::ports::{Download, NpmError, Upload};

impl Stager {
    pub(super) async fn stage(
        &self,
        ports: &TarballPorts,
        delivery: &mut Delivery,
        deadline: &Deadline,
    ) -> Result<(), Halt> {
        let event = &delivery.event;
        let url = event
            .tarball
            .as_deref()
            .ok_or_else(|| setback(Obstacle::Disallowed, "npm gave no tarball URL"))?;
        let _permit =
            deadline.within(self.gate.enter()).await.ok_or(Halt::Deadline)?.map_err(Halt::Paused)?;
        let download = match deadline.within(ports.tarballs.open(url)).await.ok_or(Halt::Deadline)? {
            Ok(download) => download,
            Err(error) => {
                if let NpmError::Throttled { retry_after } = error {
                    self.gate.pause(retry_after, self.settings.schedule.recheck_base).await?;
                }
                return Err(npm_setback(&error));
            }
        };
        let mut upload = ports.staging.begin(event).await?;
        match deadline.within(copy(event, download, &mut *upload)).await.unwrap_or(Err(Halt::Deadline)) {
            Ok(verified) => {
                let placed = upload.commit().await?;
                delivery.event.staging =
                    Some(Staged { staged: placed.location, verified: verified.map(str::to_owned) });
                delivery.digest = placed.digest;
                Ok(())
            }
            Err(halt) => {
                upload.abort().await;
                Err(halt)
            }
        }
    }
}

async fn copy(
    event: &Event,
    mut download: Download,
    upload: &mut dyn Upload,
) -> Result<Option<&'static str>, Halt> {
    let mut verifier = Verifier::new(event.integrity.as_deref(), event.shasum.as_deref());
    while let Some(piece) = download.next().await {
        let piece = piece.map_err(|error| npm_setback(&error))?;
        verifier.iter_mut().for_each(|verifier| verifier.update(&piece));
        upload.write(piece).await?;
    }
    verifier.map(Verifier::finish).transpose().map_err(|detail| setback(Obstacle::WrongHash, &detail))
}

fn npm_setback(error: &NpmError) -> Halt {
    let obstacle = match error {
        NpmError::NotFound => Obstacle::Missing,
        NpmError::Disallowed(_) => Obstacle::Disallowed,
        _ => Obstacle::Unreachable,
    };
    setback(obstacle, &error.to_string())
}
