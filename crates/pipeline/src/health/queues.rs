//! Compares the workers' notes with what the queues hold.

use std::time::Duration;

use npmtail_model::names::{is_addressable, split_spec};
use npmtail_model::time::Timestamp;
use npmtail_ports::documents::Loaded;
use npmtail_ports::{Depth, Lane, PortResult};

use super::progress::{LONGEST_WAIT, Progress};
use super::tracker::{USUAL_PATIENCE, progress_key};
use super::unfinished::Unfinished;
use crate::processor::record;
use crate::{Deployment, outbox};

/// A note stands this long by itself. After that, its work must still be queued or given up.
const NOTE_LIFE: Duration = Duration::from_secs(15 * 60);

pub(super) struct LaneFacts {
    pub lane: Lane,
    pub depth: Depth,
    pub progress: Progress,
}

fn is_old_problem(work: &Unfinished, now: Timestamp) -> bool {
    work.is_problem(now) && now.since(work.last_tried) >= NOTE_LIFE
}

fn holds_work(depth: Depth) -> bool {
    depth.ready + depth.waiting > 0
}

impl Deployment {
    /// Notes messages that are due while no worker finishes any, which a worker that never runs cannot do.
    /// Call it every few minutes.
    pub async fn watch_queues(&self) -> PortResult<()> {
        for lane in self.queues.lanes() {
            let depth = self.queues.depth(lane).await?;
            let now = self.clock.now();
            let why = match lane {
                Lane::Outbox if self.log.is_some() => {
                    "no worker takes them; does the follower lack --stage-dir?"
                }
                Lane::Inspections if self.log.is_some() => {
                    "no worker takes them; does the follower lack --inspect?"
                }
                _ => "no worker takes them",
            };
            let note = |progress: &mut Progress| {
                if !holds_work(depth) {
                    progress.held.unserved = None;
                } else if depth.ready > 0 && progress.held.unserved.is_none() {
                    progress.note_unserved(why, now, USUAL_PATIENCE);
                }
            };
            self.progress(lane).await?.update(note).await?;
        }
        Ok(())
    }

    /// For when an operator has mended the cause. Whatever still fails is noted again.
    pub(crate) async fn forget_internal_failures(&self) -> PortResult<()> {
        for lane in self.queues.lanes() {
            self.progress(lane).await?.update(|progress| progress.own_failures.clear()).await?;
        }
        Ok(())
    }

    pub(super) async fn progress(&self, lane: Lane) -> PortResult<Loaded<'_, Progress>> {
        Loaded::load(&*self.records, progress_key(lane)).await
    }

    /// Leaves out the notes whose work has ended. A worker may have failed to store that it did.
    pub(super) async fn lane_facts(&self, lane: Lane) -> PortResult<LaneFacts> {
        let depth = self.queues.depth(lane).await?;
        let mut progress = self.progress(lane).await?.value;
        let now = self.clock.now();

        let held = &mut progress.held;
        for note in [&mut held.stalled, &mut held.unanswered] {
            if let Some(work) = note
                && is_old_problem(work, now)
                && !self.is_still_owed(lane, depth, work).await?
            {
                *note = None;
            }
        }
        held.unserved.take_if(|work| depth.ready == 0 && now.since(work.last_tried) >= NOTE_LIFE);

        for (subject, work) in std::mem::take(&mut progress.own_failures) {
            let has_ended = is_old_problem(&work, now) && !self.may_go_on(lane, depth, &subject).await?;
            if !has_ended && now.since(work.last_tried) < LONGEST_WAIT {
                progress.own_failures.insert(subject, work);
            }
        }
        Ok(LaneFacts { lane, depth, progress })
    }

    async fn is_still_owed(&self, lane: Lane, depth: Depth, work: &Unfinished) -> PortResult<bool> {
        for package in &work.packages {
            if self.is_queued(lane, depth, package).await? {
                return Ok(true);
            }
        }
        if lane != Lane::Requests {
            return self.has_given_up_events().await;
        }
        let given_up = self.records.flagged().await?;
        Ok(work.packages.iter().any(|package| given_up.contains(&record::key_of(package))))
    }

    /// An event's record is deleted once it is delivered, so a later event of its package cannot stand in for it.
    async fn may_go_on(&self, lane: Lane, depth: Depth, subject: &str) -> PortResult<bool> {
        if matches!(lane, Lane::Outbox | Lane::Inspections)
            && let Some(id) = outbox::id_in_group(subject)
            && self.records.get(&outbox::key_of(id)).await?.is_none()
        {
            return Ok(false);
        }
        self.is_queued(lane, depth, subject).await
    }

    /// Where the queue cannot be searched, or the subject is no package, any message may be the subject's.
    async fn is_queued(&self, lane: Lane, depth: Depth, subject: &str) -> PortResult<bool> {
        let (package, _) = split_spec(subject);
        let is_package = is_addressable(package);
        let own_depth = match self.queues.get(lane) {
            Some(queue) if is_package => queue.depth_of(package).await?,
            _ => None,
        };
        Ok(holds_work(own_depth.unwrap_or(depth)))
    }

    async fn has_given_up_events(&self) -> PortResult<bool> {
        Ok(self.records.flagged().await?.iter().any(|key| key.starts_with(outbox::KEY_PREFIX)))
    }
}
