//! Moves a cursor over the feed, and queues the entries that differ. Audits, gaps and backfills all use it.

use std::sync::Arc;

use super::compare::Comparer;
use super::cursor::{Cursor, Progress, Task};
use super::paging::MoreEntries;
use super::retry::Retrier;
use super::sender::PacedSender;
use super::settled::stretch_of;
use super::{AuditError, AuditReport, Auditor, OnProgress};
use crate::follower::cursor::FeedCursor;
use crate::follower::report_unreadable;
use crate::governor::wait_for_budget;
use crate::request::Request;
use npmtail_model::filters::Policy;
use npmtail_model::time::Timestamp;
use npmtail_ports::deadline::Deadline;
use npmtail_ports::documents::Loaded;
use npmtail_ports::{Entry, Metric, Outgoing, Page, PortResult};

/// This many entries are compared at once, so an interruption repeats no more than that.
const ENTRIES_PER_COMPARISON: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Only the daily audit meets the same entries again and again, so only it remembers them.
    Daily,
    Gap,
    /// A person asked for an audit or a backfill.
    Asked,
}

pub(super) struct Walk<'a> {
    auditor: &'a Auditor,
    deadline: &'a Deadline,
    sender: PacedSender<'a>,
    on_progress: OnProgress<'a>,
    began: Timestamp,
    /// The lists are read again whenever a range begins.
    policy: Option<Arc<dyn Policy>>,
    pub follower: FeedCursor,
    pub report: AuditReport,
    pub purpose: Purpose,
}

impl<'a> Walk<'a> {
    /// `rate` is in requests a second, or `None` for a dry run.
    pub fn new(
        auditor: &'a Auditor,
        follower: FeedCursor,
        rate: Option<f64>,
        deadline: &'a Deadline,
        on_progress: OnProgress<'a>,
    ) -> Self {
        let clock = &*auditor.ports.clock;
        Self {
            auditor,
            deadline,
            sender: PacedSender::new(clock, deadline, rate, auditor.settings.most_backlog),
            on_progress,
            began: clock.now(),
            policy: None,
            follower,
            report: AuditReport::default(),
            purpose: Purpose::Asked,
        }
    }

    /// Retries share the walk's pace and its report.
    pub fn retrier(&mut self) -> Retrier<'_, 'a> {
        Retrier {
            ports: &self.auditor.ports,
            scope: &self.follower.scope,
            sender: &mut self.sender,
            report: &mut self.report,
        }
    }

    /// Moves the cursor to its end, and saves it in `task` on the way. Returns false if it had to stop first.
    pub async fn run(
        &mut self,
        cursor: Cursor,
        task: Option<&mut Loaded<'_, Task>>,
    ) -> Result<bool, AuditError> {
        if let Some(filters) = &self.auditor.filters {
            let warn =
                |error: &_| tracing::warn!("versions that a list refused are not looked at again: {error}");
            self.policy = filters.lists.load().await.inspect_err(warn).ok();
        }
        let mut progress = Progress { cursor, task };
        loop {
            progress.cursor.follow_renumbering(&self.follower);
            if !self.run_to_end(&mut progress).await? {
                return Ok(false);
            }
            self.follower = self.auditor.follower().await?;
            if self.follower.renumbered_by == progress.cursor.renumbered_by {
                progress.finish().await?;
                return Ok(true);
            }
        }
    }

    async fn run_to_end(&mut self, progress: &mut Progress<'_, '_>) -> Result<bool, AuditError> {
        let settings = &self.auditor.settings;
        let until = progress.cursor.until.unwrap_or(u64::MAX);
        self.report.next = progress.cursor.next;
        self.report.until = progress.cursor.until.unwrap_or(self.follower.head);
        while progress.cursor.next < until {
            let since = progress.cursor.next;
            let reading = self.auditor.page_after(since, self.more_entries_after(since));
            let Some(read) = self.deadline.within(reading).await else { return Ok(false) };
            self.report.pages += 1;
            let (page, end) = read?;
            let entries = self.entries_between(page, since, until);
            for batch in self.batches(&entries) {
                if !self.queue_differences(batch, progress).await? {
                    return Ok(false);
                }
                let cursor = &progress.cursor;
                if !cursor.requested && cursor.differences >= settings.max_automatic_differences {
                    self.report_stop(cursor);
                    return Ok(true);
                }
            }
            let Some(end) = end else { return Ok(true) };
            self.advance(progress, end).await?;
        }
        Ok(true)
    }

    fn entries_between(&self, page: Page, since: u64, until: u64) -> Vec<Entry> {
        let mut entries = page.entries;
        for row in page.unnumbered {
            report_unreadable(&row, &*self.auditor.ports.metrics);
            entries.push(Entry { seq: row.seq.max(since + 1), ..row });
        }
        entries.retain(|entry| entry.seq > since && entry.seq <= until);
        entries.sort_by_key(|entry| entry.seq);
        entries
    }

    fn batches<'e>(&self, entries: &'e [Entry]) -> Vec<&'e [Entry]> {
        if self.purpose == Purpose::Daily {
            entries.chunk_by(|a, b| stretch_of(a) == stretch_of(b)).collect()
        } else {
            entries.chunks(ENTRIES_PER_COMPARISON).collect()
        }
    }

    fn more_entries_after(&self, seq: u64) -> MoreEntries {
        match self.purpose {
            // The follower leaves a gap only for entries that lie beyond it.
            Purpose::Gap => MoreEntries::Certain,
            Purpose::Daily | Purpose::Asked => MoreEntries::after(seq, &self.follower),
        }
    }

    fn report_stop(&mut self, cursor: &Cursor) {
        let Cursor { differences, next, .. } = cursor;
        tracing::error!(
            "stopped at {differences} differences; `npmtail audit --since {next}` does the rest, if you want it"
        );
        self.auditor.ports.metrics.count(Metric::AuditStopped, 1);
        self.report.stopped = true;
    }

    async fn advance(&mut self, progress: &mut Progress<'_, '_>, to: u64) -> PortResult<()> {
        self.report.next = progress.cursor.next.max(to);
        (self.on_progress)(&self.report);
        progress.advance(to).await
    }

    async fn queue_differences(
        &mut self,
        entries: &[Entry],
        progress: &mut Progress<'_, '_>,
    ) -> Result<bool, AuditError> {
        let ports = &self.auditor.ports;
        let backfill_floor = progress.cursor.floor;
        let comparer = Comparer {
            auditor: self.auditor,
            scope: &self.follower.scope,
            policy: self.policy.as_deref(),
            began: self.began,
            uses_cache: self.purpose == Purpose::Daily,
        };
        let Some(differences) = self.deadline.within(comparer.differences(entries, backfill_floor)).await
        else {
            return Ok(false);
        };
        let differences = differences?;
        self.report.entries += entries.len() as u64;
        let is_sending = !self.sender.is_dry_run();
        for batch in differences.chunks(self.sender.batch_size()) {
            if is_sending
                && backfill_floor.is_some()
                && !wait_for_budget(&*ports.records, self.deadline).await?
            {
                return Ok(false);
            }
            let messages: Vec<Outgoing> = batch.iter().map(Request::outgoing).collect();
            if !self.sender.send(&**ports.queues.requests(), &messages).await? {
                return Ok(false);
            }
            progress.cursor.differences += batch.len() as u64;
            self.report.differences += batch.len() as u64;
            if is_sending && backfill_floor.is_none() {
                ports.metrics.count(Metric::AuditDifferences, batch.len());
            }
            self.advance(progress, batch.last().and_then(|request| request.seq).unwrap_or_default()).await?;
        }
        self.advance(progress, entries.last().map_or(0, |entry| entry.seq)).await?;
        Ok(true)
    }
}
