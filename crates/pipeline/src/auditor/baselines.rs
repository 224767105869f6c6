//! Has each followed package that exists checked once. npm dates hardly any change, so a change is seen only against
//! a baseline, and without this a quiet package's first change would be taken for its baseline.
//!
//! Only the feed can list the packages that match a pattern, so this reads all of it, once for each set of patterns.
//! Every name comes from the feed, so the registry hears of no private one.

use npmtail_model::filters::Floor;
use npmtail_model::names::{is_addressable, is_package};
use npmtail_model::text::json_line;
use npmtail_model::time::{DAY, Timestamp};
use npmtail_ports::deadline::Deadline;
use npmtail_ports::documents::{Document, Loaded, decode};
use npmtail_ports::{Entry, Outgoing, PortResult};
use serde::{Deserialize, Serialize};

use super::paging::MoreEntries;
use super::sender::PacedSender;
use super::{AuditError, Auditor};
use crate::follower::FeedCursor;
use crate::governor;
use crate::processor::record::{PackageRecord, key_of};
use crate::request::{Origin, Request};

const KEY: &str = "audit:baselines";
/// A day's checks may take one part in this many of the month's budget, which is 10,000 by default.
const BUDGET_PARTS: u64 = 500;

/// How far the reading has come. The JSON form is stored.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Place {
    /// What the place holds for. When that changes, the feed is read again from its start.
    terms: String,
    next: u64,
    finished: bool,
    day_began: Timestamp,
    queued_that_day: u64,
}

impl Document for Place {}

impl Place {
    fn brought_up_to_date(mut self, follower: &FeedCursor, now: Timestamp) -> Self {
        let scope = &follower.scope;
        let terms =
            json_line(&(&scope.globs, scope.watched.is_some(), follower.created, follower.renumbered_by));
        if self.terms != terms {
            self = Self { terms, next: 0, finished: false, ..self };
        }
        if self.day_began > now || now.since(self.day_began) >= DAY {
            self = Self { day_began: now, queued_that_day: 0, ..self };
        }
        self
    }
}

/// Goes on until the feed is read, the deadline has come, or the budget has no more room for today.
pub(super) async fn carry_on(
    auditor: &Auditor,
    follower: &FeedCursor,
    rate: f64,
    deadline: &Deadline,
) -> Result<(), AuditError> {
    let Auditor { ports, settings, .. } = auditor;
    let mut stored = Loaded::<Place>::load(&*ports.records, KEY.into()).await?;
    let mut place = stored.value.clone().brought_up_to_date(follower, ports.clock.now());
    let mut sender = PacedSender::new(&*ports.clock, deadline, Some(rate), settings.most_backlog);
    while !place.finished {
        let usage = governor::usage(&*ports.records).await?;
        let room = (usage.budget / BUDGET_PARTS).saturating_sub(place.queued_that_day);
        if room == 0 || usage.pauses_backfills() {
            return Ok(());
        }
        let reading = auditor.page_after(place.next, MoreEntries::after(place.next, follower));
        let Some(read) = deadline.within(reading).await else { return Ok(()) };
        let (mut page, end) = read?;
        page.entries.sort_by_key(|entry| entry.seq);
        let mut lacking = without_baseline(auditor, follower, &page.entries).await?;
        let is_whole_page = lacking.len() as u64 <= room;
        lacking.truncate(room as usize);
        for batch in lacking.chunks(sender.batch_size()) {
            let now = ports.clock.now();
            let messages = Vec::from_iter(batch.iter().map(|entry| check_of(entry, follower, now)));
            if !sender.send(&**ports.queues.requests(), &messages).await? {
                return Ok(());
            }
            place.queued_that_day += batch.len() as u64;
            place.next = batch.last().map_or(place.next, |entry| entry.seq);
            stored.update(|stored| stored.clone_from(&place)).await?;
        }
        if is_whole_page {
            place.next = end.unwrap_or(place.next);
            place.finished = end.is_none_or(|end| end >= follower.position);
            stored.update(|stored| stored.clone_from(&place)).await?;
        }
    }
    Ok(())
}

async fn without_baseline<'e>(
    auditor: &Auditor,
    follower: &FeedCursor,
    entries: &'e [Entry],
) -> PortResult<Vec<&'e Entry>> {
    let is_followed = |entry: &&Entry| {
        let exists = !entry.deleted && is_package(&entry.id) && is_addressable(&entry.id);
        exists && follower.scope.floor_of(&entry.id).is_some()
    };
    let followed = Vec::from_iter(entries.iter().filter(is_followed));
    let keys = Vec::from_iter(followed.iter().map(|entry| key_of(&entry.id)));
    let records = auditor.ports.records.get_many(&keys).await?;
    let mut lacking = Vec::new();
    for ((entry, key), stored) in followed.into_iter().zip(&keys).zip(records) {
        let record: PackageRecord = decode(key, stored.as_ref()).unwrap_or_default();
        // The follower and the daily audit see to the first check of a recent entry.
        let awaits_first_check = entry.seq > follower.milestones[0].seq && record.last_read().is_none();
        if record.baseline().is_none() && !awaits_first_check {
            lacking.push(entry);
        }
    }
    Ok(lacking)
}

/// Nobody asked for the package's history, so the floor admits nothing that exists already.
fn check_of(entry: &Entry, follower: &FeedCursor, now: Timestamp) -> Outgoing {
    let floor = follower.scope.floor_of(&entry.id).max(Some(Floor::After(now)));
    Request::unannounced(&entry.id, Origin::Audit, floor, now).outgoing()
}
