//! Queues each version's inspection as the version is handed over.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use npmtail_model::event::Delivery;
use npmtail_ports::sabotage::{Safeguard, is_off};
use npmtail_ports::{Handover, PortResult, Sink};

use crate::governor;
use crate::outbox::Outbox;

/// The inspection is queued first, because a version that the next sink has taken is never handed over again.
pub(crate) struct InspectionQueue {
    pub inspections: Outbox,
    pub next: Arc<dyn Sink>,
}

impl InspectionQueue {
    async fn enqueue(&self, deliveries: &[Delivery]) -> PortResult<()> {
        let ordered = deliveries.iter().filter(|delivery| delivery.inspection.is_some());
        let inspections =
            ordered.map(|delivery| Delivery { event: delivery.event.to_inspect(), ..delivery.clone() });
        let (watched, others): (Vec<_>, Vec<_>) = inspections.partition(|delivery| delivery.watched);
        if !watched.is_empty() {
            self.inspections.enqueue(&watched, Duration::ZERO).await.into_result()?;
        }
        if !others.is_empty() {
            let pace = governor::pace(&*self.inspections.records).await;
            self.inspections.enqueue(&others, pace.delay).await.into_result()?;
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for InspectionQueue {
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover {
        if deliveries.iter().all(|delivery| delivery.inspection.is_none()) {
            return self.next.deliver(deliveries).await;
        }
        if let Err(error) = self.enqueue(deliveries).await
            && !is_off(Safeguard::InspectionFirst)
        {
            return Handover::whole(deliveries.len(), Err(error));
        }
        let finished = deliveries.iter().filter(|delivery| !delivery.awaits_inspection());
        let finished =
            Vec::from_iter(finished.map(|delivery| Delivery { inspection: None, ..delivery.clone() }));
        if finished.is_empty() {
            return Handover::whole(deliveries.len(), Ok(()));
        }
        let Handover { accepted, error } = self.next.deliver(&finished).await;
        let mut accepted = accepted.into_iter();
        let is_accepted = |delivery: &Delivery| delivery.awaits_inspection() || accepted.next() == Some(true);
        Handover { accepted: deliveries.iter().map(is_accepted).collect(), error }
    }

    fn marks_versions(&self) -> bool {
        self.next.marks_versions()
    }
}
