//! Compares a range of the feed with the package records, and queues what differs.

mod baselines;
mod compare;
mod cursor;
mod diff;
mod paging;
mod retry;
mod sender;
mod settled;
mod walk;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::Queues;
use crate::follower::FollowerStore;
use crate::follower::PausingFeed;
use crate::follower::cursor::FeedCursor;
use crate::outbox::OutboxRecord;
use crate::processor::record::{self, PackageRecord, Retries};
use cursor::Cursor;
pub(crate) use cursor::Task;
use npmtail_model::filters::{Floor, Profile};
use npmtail_model::time::{DAY, HOUR};
use npmtail_ports::deadline::Deadline;
use npmtail_ports::documents::{Loaded, decode};
use npmtail_ports::{
    Clock, Feed, Lane, MAX_PAGE, Metric, Metrics, NpmError, PolicySource, PortError, PortResult, Records,
    Stored,
};
use retry::Which;
use walk::{Purpose, Walk};

pub(crate) const DAILY_KEY: &str = "audit:daily";
pub(crate) const GAP_KEY: &str = "audit:gap";
const BACKFILL_KEY: &str = "audit:backfill";

#[derive(Clone)]
pub struct AuditorPorts {
    pub feed: Arc<dyn Feed>,
    /// The auditor only reads the follower's cursor.
    pub store: Arc<dyn FollowerStore>,
    pub queues: Queues,
    pub records: Arc<dyn Records>,
    pub metrics: Arc<dyn Metrics>,
    pub clock: Arc<dyn Clock>,
}

#[derive(Clone, Debug)]
pub struct AuditorSettings {
    /// The auditor waits while more requests than this are ready. The default suits a queue that serves in order;
    /// one that puts background work last can take far more.
    pub most_backlog: u64,
    /// Requests a second, for all but a backfill.
    pub rate: f64,
    /// A range that nobody asked for stops after this many differences.
    pub max_automatic_differences: u64,
    pub page_size: usize,
}

impl Default for AuditorSettings {
    fn default() -> Self {
        Self { most_backlog: 20, rate: 200.0, max_automatic_differences: 500_000, page_size: MAX_PAGE }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AuditError {
    #[error("cannot read the feed: {0}")]
    Feed(#[from] NpmError),
    #[error("the follower has not run yet, so there is nothing to compare with")]
    NoState,
    #[error(transparent)]
    Port(#[from] PortError),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct AuditReport {
    /// Requests to the feed.
    pub pages: u64,
    pub entries: u64,
    /// The requests that were queued, or that a dry run would have queued.
    pub differences: u64,
    pub retries: u64,
    /// Where the cursor is, and where it is going.
    pub next: u64,
    pub until: u64,
    /// False if time ran out or the queue stood still.
    pub finished: bool,
    /// A range that nobody asked for had too many differences.
    pub stopped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backfill {
    pub since: u64,
    pub floor: Floor,
    /// Requests a second, or `None` to count them and queue nothing.
    pub rate: Option<f64>,
}

pub type OnProgress<'a> = &'a (dyn Fn(&AuditReport) + Sync);

pub struct Auditor {
    ports: AuditorPorts,
    /// The same as `ports.feed`.
    feed: Arc<PausingFeed>,
    settings: AuditorSettings,
    filters: Option<Filters>,
    sets_baselines: bool,
}

/// The filters that the processor applies now.
struct Filters {
    lists: Arc<dyn PolicySource>,
    profile: Option<Profile>,
}

impl Auditor {
    pub fn new(mut ports: AuditorPorts, settings: AuditorSettings) -> Self {
        let feed = Arc::new(PausingFeed::new(ports.feed, ports.records.clone(), ports.clock.clone()));
        ports.feed = feed.clone();
        Self { ports, feed, settings, filters: None, sets_baselines: false }
    }

    /// With the lists and the profile in force, it also queues what earlier ones kept out.
    #[must_use]
    pub fn judging(self, policy: Arc<dyn PolicySource>, profile: Option<Profile>) -> Self {
        Self { filters: Some(Filters { lists: policy, profile }), ..self }
    }

    /// It also has each followed package that exists checked once, so that the package's first change is reported.
    #[must_use]
    pub fn setting_baselines(self, sets_baselines: bool) -> Self {
        Self { sets_baselines, ..self }
    }

    async fn follower(&self) -> Result<FeedCursor, AuditError> {
        self.ports.store.load_cursor().await?.ok_or(AuditError::NoState)
    }

    async fn walk<'a>(
        &'a self,
        rate: Option<f64>,
        deadline: &'a Deadline,
        on_progress: OnProgress<'a>,
    ) -> Result<Walk<'a>, AuditError> {
        let mut follower = self.follower().await?;
        self.feed.take_over_pause(&mut follower, self.ports.clock.now()).await;
        Ok(Walk::new(self, follower, rate, deadline, on_progress))
    }

    async fn task(&self, key: &str) -> PortResult<Loaded<'_, Task>> {
        Loaded::load(&*self.ports.records, key.to_owned()).await
    }

    /// Carries on with the daily audit if it is due, then with the gaps, and then with the baselines.
    /// Meanwhile it queues the posts that are due again.
    /// It is cheap when there is nothing to do.
    pub async fn run_due(&self, deadline: &Deadline) -> Result<AuditReport, AuditError> {
        let rate = crate::governor::pace(&*self.ports.records).await.background_rate(self.settings.rate);
        let mut walk = match self.walk(Some(rate), deadline, &|_| {}).await {
            Err(AuditError::NoState) => return Ok(AuditReport { finished: true, ..AuditReport::default() }),
            Err(AuditError::Feed(NpmError::Throttled { .. })) => return Ok(AuditReport::default()),
            walk => walk?,
        };
        self.ports.metrics.count(Metric::AuditDifferences, 0);
        let follower = walk.follower.clone();
        let passes =
            async { Ok::<_, AuditError>(self.daily(&mut walk).await? && self.gaps(&mut walk).await?) };
        // A slow receiver must not hold up the search for lost versions, nor a long pass the posts.
        let (passes_finished, posts) = futures::join!(passes, self.retry_due_posts(follower, rate, deadline));
        let passes_finished = passes_finished?;
        let posts = posts?;
        walk.report.retries += posts.retries;
        walk.report.finished = passes_finished && posts.finished;
        let AuditReport { differences, retries, .. } = walk.report;
        if differences + retries > 0 {
            tracing::info!(differences, retries, "the audit queued what was missing");
        }
        if self.sets_baselines && passes_finished {
            baselines::carry_on(self, &walk.follower, rate, deadline).await?;
        }
        Ok(walk.report)
    }

    /// Without a queue of posts, the sender keeps its own schedule.
    async fn retry_due_posts(
        &self,
        follower: FeedCursor,
        rate: f64,
        deadline: &Deadline,
    ) -> PortResult<AuditReport> {
        let mut walk = Walk::new(self, follower, Some(rate), deadline, &|_| {});
        let has_queue = self.ports.queues.get(Lane::Posts).is_some();
        walk.report.finished = !has_queue || walk.retrier().retry(Which::DuePosts).await?;
        Ok(walk.report)
    }

    /// For a process that stays up: looks every `period` for what is due.
    pub async fn run(&self, period: Duration, stop: &Deadline) -> PortResult<()> {
        loop {
            // Ending now and then lets it see new filters and gaps, and the next daily audit.
            match self.run_due(&stop.at_most(HOUR)).await {
                Err(AuditError::Port(error)) if !error.is_transient() => return Err(error),
                Err(error) => tracing::warn!("the audit is put off: {error}"),
                Ok(_) => {}
            }
            if !stop.sleep(period).await {
                return Ok(());
            }
        }
    }

    async fn daily(&self, walk: &mut Walk<'_>) -> Result<bool, AuditError> {
        let mut task = self.task(DAILY_KEY).await?;
        let now = self.ports.clock.now();
        let last = task.value.started.unwrap_or(walk.follower.created);
        if task.value.cursor.is_none() && (now.since(last) >= DAY || last > now + HOUR) {
            if !walk.retrier().retry(Which::DueFromNpm).await? {
                return Ok(false);
            }
            // Newer entries may be on their way through the queue, and the sweeps still cover them.
            let on_their_way = HOUR + crate::governor::pace(&*self.ports.records).await.fetch_interval;
            let range = Cursor::over(
                walk.follower.milestones[0].seq,
                Some(walk.follower.seq_at(now - on_their_way)),
                &walk.follower,
            );
            let cursor = Some(Cursor { requested: false, ..range });
            task.update(|task| *task = Task { cursor, started: Some(now), ..*task }).await?;
        }
        let Some(cursor) = task.value.cursor else { return Ok(true) };
        walk.purpose = Purpose::Daily;
        walk.run(cursor, Some(&mut task)).await
    }

    async fn gaps(&self, walk: &mut Walk<'_>) -> Result<bool, AuditError> {
        let mut task = self.task(GAP_KEY).await?;
        walk.purpose = Purpose::Gap;
        loop {
            if let Some(cursor) = task.value.cursor
                && !walk.run(cursor, Some(&mut task)).await?
            {
                return Ok(false);
            }
            let created = Some(walk.follower.created);
            // A state that was made anew counts its gaps from 1 again.
            let done = if task.value.started == created { task.value.gap } else { 0 };
            let Some(gap) = walk.follower.gaps.iter().find(|gap| gap.id > done).copied() else {
                return Ok(true);
            };
            let range = Cursor::over(gap.after, Some(gap.until), &walk.follower);
            let cursor = Some(Cursor { requested: gap.asked, renumbered_by: gap.renumbered_by, ..range });
            task.update(|task| *task = Task { cursor, started: created, gap: gap.id }).await?;
        }
    }

    /// Audits now, from `since` or else over the last 14 days of following, and retries every give-up.
    pub async fn audit(
        &self,
        since: Option<u64>,
        dry_run: bool,
        deadline: &Deadline,
        on_progress: OnProgress<'_>,
    ) -> Result<AuditReport, AuditError> {
        let mut walk = self.walk((!dry_run).then_some(self.settings.rate), deadline, on_progress).await?;
        let cursor = Cursor::over(
            since.unwrap_or(walk.follower.milestones[0].seq),
            Some(walk.follower.position),
            &walk.follower,
        );
        walk.report.finished = walk.run(cursor, None).await? && walk.retrier().retry(Which::All).await?;
        Ok(walk.report)
    }

    /// Resumes an unfinished backfill that had the same start and no higher floor, and otherwise begins one.
    pub async fn backfill(
        &self,
        Backfill { since, floor, rate }: Backfill,
        deadline: &Deadline,
        on_progress: OnProgress<'_>,
    ) -> Result<AuditReport, AuditError> {
        let mut walk = self.walk(rate, deadline, on_progress).await?;
        let mut task = self.task(BACKFILL_KEY).await?;
        // A floor that is given as an age has risen since the backfill began.
        let unfinished =
            task.value.cursor.filter(|cursor| cursor.after == since && cursor.floor <= Some(floor));
        let cursor =
            Cursor { floor: Some(floor), ..unfinished.unwrap_or(Cursor::over(since, None, &walk.follower)) };
        walk.report.finished = walk.run(cursor, rate.map(|_| &mut task)).await?;
        Ok(walk.report)
    }
}

/// The reason and the retries of the give-up in a flagged record, whichever kind it is.
pub(crate) fn give_up_in(key: &str, stored: Option<&Stored>) -> Option<(String, Retries)> {
    if key.starts_with(record::KEY_PREFIX) {
        let record = decode::<PackageRecord>(key, stored).ok()?;
        let given_up = record.give_up()?;
        return Some((given_up.failure.reason.name().to_owned(), given_up.retries));
    }
    let record = decode::<OutboxRecord>(key, stored).ok()?;
    Some((format!("Outbox{}", record.failure?.cause.name()), record.gave_up?))
}
