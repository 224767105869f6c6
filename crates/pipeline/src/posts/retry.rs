//! What an audit does about the posts that are set aside.

use npmtail_log::webhook::{SetAside, id_in_key};
use npmtail_model::time::{DAY, HOUR, Timestamp};
use npmtail_ports::Outgoing;

use super::PostMessage;

/// A receiver that has failed for a day is not asked again for about as long.
pub(super) const SHORTEST_WAIT_FOR_AUDIT: std::time::Duration = DAY.saturating_sub(HOUR);
const LONGEST_WAIT_FOR_AUDIT: std::time::Duration = DAY.saturating_mul(64);

pub(crate) struct PostRetry {
    /// For the queue of posts, where there is one.
    pub message: Option<Outgoing>,
    /// When the post is next due.
    pub next: Timestamp,
}

impl PostRetry {
    /// A sender that reads the log keeps its own schedule, so there an audit only brings the time forward, and only
    /// when an operator asks for `all`. It returns `None` if there is nothing to do.
    pub fn of(key: &str, event: &SetAside, has_queue: bool, all: bool, now: Timestamp) -> Option<Self> {
        let id = id_in_key(key)?;
        if !has_queue {
            return all.then_some(Self { message: None, next: Timestamp::default() });
        }
        if !all && event.next > now {
            return None;
        }
        let (name, _) = event.name_and_version();
        let wait = now.since(event.since).clamp(SHORTEST_WAIT_FOR_AUDIT, LONGEST_WAIT_FOR_AUDIT);
        Some(Self {
            message: Some(PostMessage::outgoing(&name, id, event.event.clone(), true)),
            next: now + wait,
        })
    }
}
