//! The record of an event in the outbox, since a queue cannot be searched. The JSON form is stored.

use npmtail_model::event::Delivery;
use npmtail_model::text::cut;
use npmtail_model::time::Timestamp;
use npmtail_ports::documents::Document;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::message::{StoredOwes, Work};
use crate::processor::record::Retries;

pub(crate) const KEY_PREFIX: &str = "outbox:";
const MOST_DETAIL_BYTES: usize = 300;

pub(crate) fn key_of(event_id: &str) -> String {
    format!("{KEY_PREFIX}{event_id}")
}

/// Why a try failed. The names are a released interface, as the `reason` of `tarball.failed` and of `explain`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
pub(crate) enum Cause {
    Missing,
    Unreachable,
    WrongHash,
    Disallowed,
    Denied,
    /// Only a record that an earlier release wrote on AWS has it. The audit passes its event on to the webhook.
    Webhook,
}

impl Cause {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_about_tarball(self) -> bool {
        !matches!(self, Self::Denied | Self::Webhook)
    }

    /// A cache keeps a 404, or wrong bytes, for minutes.
    pub fn may_be_cached(self) -> bool {
        matches!(self, Self::Missing | Self::WrongHash)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeliveryFailure {
    #[serde(rename = "obstacle")]
    pub cause: Cause,
    pub detail: String,
}

impl DeliveryFailure {
    pub fn new(cause: Cause, detail: &str) -> Self {
        Self { cause, detail: cut(detail, MOST_DETAIL_BYTES).to_owned() }
    }
}

/// It is written before the event is queued, and deleted when the event has been delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", rename_all = "camelCase")]
pub(crate) struct OutboxRecord {
    /// False only in the default, which stands for a record that does not exist.
    pub in_outbox: bool,
    /// Set after a failure, with the staged location if there is one by then.
    pub delivery: Option<Delivery>,
    pub work: Work,
    #[serde(rename = "setback")]
    pub failure: Option<DeliveryFailure>,
    pub checks: u32,
    pub next_check: Option<Timestamp>,
    pub reported_wrong_hash: bool,
    /// Some try has had a failure that a cache may keep. A later failure of another kind does not undo that.
    pub avoids_cache: bool,
    pub gave_up: Option<Retries>,
}

impl Document for OutboxRecord {
    fn flagged(&self) -> bool {
        self.gave_up.is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    delivery: Option<Delivery>,
    work: Option<Work>,
    owes: Option<StoredOwes>,
    setback: Option<DeliveryFailure>,
    checks: u32,
    next_check: Option<Timestamp>,
    reported_wrong_hash: bool,
    avoids_cache: bool,
    gave_up: Option<Retries>,
}

impl From<Stored> for OutboxRecord {
    fn from(stored: Stored) -> Self {
        // The first release did not store the work, but a tarball's failure shows what was being done.
        let was_staging = stored.setback.as_ref().is_some_and(|failure| failure.cause.is_about_tarball());
        let may_be_cached = stored.setback.as_ref().is_some_and(|failure| failure.cause.may_be_cached());
        Self {
            in_outbox: true,
            delivery: stored.delivery,
            work: Work::from_stored(stored.work.or(was_staging.then_some(Work::Stage)), stored.owes),
            failure: stored.setback,
            checks: stored.checks,
            next_check: stored.next_check,
            reported_wrong_hash: stored.reported_wrong_hash,
            avoids_cache: stored.avoids_cache || may_be_cached,
            gave_up: stored.gave_up,
        }
    }
}
