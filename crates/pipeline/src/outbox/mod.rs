//! Events that have been handed over, and still need something from npm.
//!
//! The processor puts them into the [`Outbox`], so that a missing tarball holds up no check. The [`Stager`] takes
//! each one out, does its [`Work`], and passes it on. Inspections have an outbox and a stager of their own.

mod failure;
mod inspection;
mod message;
mod record;
mod removal;
mod stager;
mod tarball;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt, TryStreamExt};
use npmtail_model::event::Delivery;
use npmtail_ports::documents::Loaded;
use npmtail_ports::{Handover, PortResult, Queue, Records, Sink, send_all_after};

pub use inspection::InspectionPorts;
pub(crate) use inspection::{InspectionQueue, inspected_name};
pub use message::{OutboxMessage, Work};
pub(crate) use record::{Cause, DeliveryFailure, KEY_PREFIX, OutboxRecord, key_of};
pub use stager::TarballPorts;
pub(crate) use stager::{Stager, StagerPorts, StagerSettings, id_in_group};

const RECORDS_WRITTEN_AT_ONCE: usize = 25;

pub struct Outbox {
    pub(crate) queue: Arc<dyn Queue>,
    pub(crate) records: Arc<dyn Records>,
    /// Takes the events that need no staging. Without it, they pass through the queue too.
    pub(crate) bypass: Option<Arc<dyn Sink>>,
}

impl Outbox {
    /// The record comes before the message, so a message without one belongs to an event that has been delivered.
    async fn enqueue(&self, deliveries: &[Delivery], delay: Duration) -> Handover {
        let keys = Vec::from_iter(deliveries.iter().map(|delivery| key_of(&delivery.event.id)));
        let writing = stream::iter(keys).map(|key| self.open_record(key)).buffered(RECORDS_WRITTEN_AT_ONCE);
        let written = writing.try_collect::<()>().await;
        if written.is_err() {
            return Handover::whole(deliveries.len(), written);
        }
        let message = |delivery: &Delivery| OutboxMessage::new(delivery.clone()).outgoing();
        let messages = Vec::from_iter(deliveries.iter().map(message));
        let mut accepted = vec![false; messages.len()];
        let error =
            send_all_after(&*self.queue, &messages, delay, |index| accepted[index] = true).await.err();
        Handover { accepted, error }
    }

    async fn open_record(&self, key: String) -> PortResult<()> {
        let mut record = Loaded::<OutboxRecord>::unread(&*self.records, key);
        record.update(|record| record.in_outbox = true).await
    }
}

#[async_trait]
impl Sink for Outbox {
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover {
        let mut handover = Handover { accepted: Vec::new(), error: None };
        for alike in deliveries.chunk_by(|a, b| Work::needed_by(a) == Work::needed_by(b)) {
            let part = match (&self.bypass, Work::needed_by(&alike[0])) {
                (Some(bypass), Work::Forward | Work::Inspect) => bypass.deliver(alike).await,
                _ => self.enqueue(alike, Duration::ZERO).await,
            };
            handover.accepted.extend(part.accepted);
            handover.error = handover.error.or(part.error);
        }
        handover
    }
}
