//! Gives each give-up one more check.

use super::sender::PacedSender;
use super::{AuditReport, AuditorPorts};
use crate::outbox::{self, OutboxMessage, OutboxRecord};
use crate::posts::PostRetry;
use crate::processor::record::{self, PackageRecord};
use crate::request::{Origin, Request};
use npmtail_log::webhook::SetAside;
use npmtail_model::filters::Scope;
use npmtail_ports::documents::Loaded;
use npmtail_ports::{Lane, Metric, PortResult};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Which {
    /// The packages and the events of the outbox that are due.
    DueFromNpm,
    DuePosts,
    All,
}

impl Which {
    fn covers(self, key: &str) -> bool {
        let waits_for_npm = key.starts_with(record::KEY_PREFIX) || key.starts_with(outbox::KEY_PREFIX);
        match self {
            Self::DueFromNpm => waits_for_npm,
            Self::DuePosts => !waits_for_npm,
            Self::All => true,
        }
    }
}

pub(super) struct Retrier<'a, 's> {
    pub ports: &'a AuditorPorts,
    pub scope: &'a Scope,
    pub sender: &'a mut PacedSender<'s>,
    pub report: &'a mut AuditReport,
}

impl Retrier<'_, '_> {
    /// Returns false if it had to stop first, as does each of the methods below.
    pub async fn retry(&mut self, which: Which) -> PortResult<bool> {
        let records = &self.ports.records;
        let mut flagged = records.flagged().await?;
        flagged.retain(|key| which.covers(key));
        for keys in flagged.chunks(100) {
            let now = self.ports.clock.now();
            for (key, stored) in keys.iter().zip(records.get_many(keys).await?) {
                // Most are not due, and this read is the cheap one.
                let retries = super::give_up_in(key, stored.as_ref()).map(|(_, retries)| retries);
                if which != Which::All && retries.is_some_and(|retries| !retries.is_due(now)) {
                    continue;
                }
                let can_go_on = if key.starts_with(record::KEY_PREFIX) {
                    self.retry_package(key).await?
                } else if key.starts_with(outbox::KEY_PREFIX) {
                    self.retry_event(key).await?
                } else {
                    self.retry_post(key, which == Which::All).await?
                };
                if !can_go_on {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    async fn retry_package(&mut self, key: &str) -> PortResult<bool> {
        let ports = self.ports;
        let mut record = Loaded::<PackageRecord>::load(&*ports.records, key.to_owned()).await?;
        let Some(given_up) = record.value.give_up().cloned() else { return Ok(true) };
        if self.scope.floor_of(&given_up.request.name).is_none() {
            return Ok(true);
        }
        let request = Request { origin: Origin::Retry, ..given_up.request };
        if !self.sender.send(&**ports.queues.requests(), &[request.outgoing()]).await? {
            return Ok(false);
        }
        if self.count_retry() {
            let now = ports.clock.now();
            record.update(|record| record.note_retry(now)).await?;
        }
        Ok(true)
    }

    async fn retry_event(&mut self, key: &str) -> PortResult<bool> {
        let ports = self.ports;
        let mut record = Loaded::<OutboxRecord>::load(&*ports.records, key.to_owned()).await?;
        let (Some(mut delivery), Some(_)) = (record.value.delivery.clone(), record.value.gave_up) else {
            return Ok(true);
        };
        let Some(queue) = ports.queues.get(record.value.work.lane()) else { return Ok(true) };
        delivery.event.staging = None;
        let message = OutboxMessage { delivery, work: record.value.work, retry: true };
        if !self.sender.send(&**queue, &[message.outgoing()]).await? {
            return Ok(false);
        }
        if self.count_retry() {
            let now = ports.clock.now();
            record
                .update(|record| record.gave_up = record.gave_up.map(|retries| retries.after_one(now)))
                .await?;
        }
        Ok(true)
    }

    async fn retry_post(&mut self, key: &str, all: bool) -> PortResult<bool> {
        let ports = self.ports;
        let queue = ports.queues.get(Lane::Posts);
        let mut record = Loaded::<SetAside>::load(&*ports.records, key.to_owned()).await?;
        let retry = PostRetry::of(key, &record.value, queue.is_some(), all, ports.clock.now());
        let Some(PostRetry { message, next }) = retry.filter(|_| !record.value.event.is_empty()) else {
            return Ok(true);
        };
        if let Some((queue, message)) = queue.zip(message)
            && !self.sender.send(&**queue, &[message]).await?
        {
            return Ok(false);
        }
        if self.count_retry() {
            // A post that has just been accepted has no record any more, and this must not bring one back.
            let set_next = |event: &mut SetAside| {
                if !event.event.is_empty() {
                    event.next = next;
                }
            };
            record.update(set_next).await?;
        }
        Ok(true)
    }

    /// Returns false in a dry run, where nothing was sent and so no record may change.
    fn count_retry(&mut self) -> bool {
        let was_sent = !self.sender.is_dry_run();
        self.report.retries += 1;
        self.ports.metrics.count(Metric::AuditRetries, was_sent.into());
        was_sent
    }
}
