//! The webhook of a deployment that has no log. Events wait for it in a queue of their own, so that a receiver
//! holds up nothing else.

mod poster;
mod retry;

use std::sync::Arc;

use async_trait::async_trait;
use npmtail_log::FOLLOW;
use npmtail_log::webhook::{SetAside, SetAsideEvents};
use npmtail_model::event::{Delivery, Event};
use npmtail_model::text::{json_line, printable};
use npmtail_ports::{Clock, Handover, Outgoing, Priority, Queue, Records, Sink, send_all};
use serde::{Deserialize, Serialize};

pub(crate) use poster::Poster;
pub(crate) use retry::PostRetry;

const FORMAT: u32 = 1;
/// What the queue of posts must allow. It is the most that SQS does, since a pause uses up a receive too.
pub const MAX_RECEIVES: u32 = 1000;

/// The JSON form is stored: see docs/stored-data.md.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PostMessage {
    v: u32,
    pub id: String,
    /// The event's line of JSON, which is posted as it is.
    pub event: String,
    /// The audit has sent it, for an event that is set aside.
    pub retry: bool,
}

impl PostMessage {
    pub(crate) fn outgoing(package: &str, id: &str, event: String, retry: bool) -> Outgoing {
        let message = Self { v: FORMAT, id: id.to_owned(), event, retry };
        let priority = if retry { Priority::Background } else { Priority::Live };
        Outgoing { package: package.to_owned(), body: json_line(&message), priority }
    }

    pub fn parse(body: &str) -> Result<Self, String> {
        let message: Self = serde_json::from_str(body).map_err(|error| format!("not a post: {error}"))?;
        if message.v > FORMAT {
            return Err(format!("post format {} needs a newer npmtail", message.v));
        }
        Ok(message)
    }
}

/// Gives each event to the next sink, and then queues its post.
///
/// In this order, an event that the sink keeps refusing does not reach a chat channel with each try.
pub(crate) struct PostQueue {
    pub queue: Arc<dyn Queue>,
    pub next: Arc<dyn Sink>,
    pub records: Arc<dyn Records>,
    pub clock: Arc<dyn Clock>,
}

impl PostQueue {
    /// The next check usually hands the event over again. But npm may remove the version before that, as it does
    /// with a hijack, and this record is then all that is left to post.
    async fn set_aside(&self, event: &Event) {
        let now = self.clock.now();
        let post = SetAside {
            event: event.to_json(),
            reason: "its post could not be queued".to_owned(),
            since: now,
            next: now,
            ..SetAside::default()
        };
        let stored = SetAsideEvents { records: &*self.records, consumer: FOLLOW };
        if let Err(error) = stored.keep(&event.id, &post).await {
            tracing::error!(%error, "the post of {} could be neither queued nor set aside", printable(&post.subject()));
        }
    }
}

#[async_trait]
impl Sink for PostQueue {
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover {
        let post = |delivery: &Delivery| {
            let event = &delivery.event;
            let message = PostMessage::outgoing(&event.name, &event.id, event.to_json(), false);
            Outgoing { priority: Priority::of(delivery), ..message }
        };
        let handover = self.next.deliver(deliveries).await;
        let taken = Vec::from_iter((0..deliveries.len()).filter(|index| handover.accepted[*index]));
        let messages = Vec::from_iter(taken.iter().map(|index| post(&deliveries[*index])));
        let mut accepted = vec![false; deliveries.len()];
        let queued = send_all(&*self.queue, &messages, |index| accepted[taken[index]] = true).await;
        for index in taken.into_iter().filter(|index| !accepted[*index]) {
            self.set_aside(&deliveries[index].event).await;
        }
        Handover { accepted, error: handover.error.or(queued.err()) }
    }
}
