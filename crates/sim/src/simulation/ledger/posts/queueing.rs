//! On Lambda the sink takes an event first, and then its post is queued. The event is owed until both are done.

use std::mem::take;
use std::time::Duration;

use npmtail_model::event::Event;

use crate::simulation::ledger::{Check, Ledger};
use crate::simulation::plan::LEASE;

pub(super) struct Queueing {
    event: Event,
    process: u64,
    since: Duration,
    /// The post is queued, or a fault has failed the hand-over, so that it has to be made again.
    is_over: bool,
    /// The queue of posts did not confirm the message.
    is_unconfirmed: bool,
}

impl Ledger {
    pub(in crate::simulation::ledger) fn awaits_post(
        &mut self,
        event: &Event,
        process: u64,
        has_failed: bool,
    ) {
        let queueing = Queueing {
            event: event.clone(),
            process,
            since: self.now,
            is_over: has_failed,
            is_unconfirmed: false,
        };
        self.posts.queueing.insert(event.id.clone(), queueing);
    }

    /// The queue of posts has taken a message that is no retry of the audit's.
    pub fn post_queued(&mut self, id: &str) {
        let Some(queueing) = self.posts.queueing.get_mut(id) else {
            return self.fail(Check::Invented, format!("a post of {id} was queued before the sink had it"));
        };
        queueing.is_over = true;
        let event = queueing.event.clone();
        self.pay(&event);
    }

    /// The queue of posts has refused the message, or its reply was lost. The event may now be repeated.
    pub fn failed_to_queue_post(&mut self, id: &str) {
        let Some(queueing) = self.posts.queueing.get_mut(id) else { return };
        queueing.is_over = true;
        queueing.is_unconfirmed = true;
        let event = queueing.event.clone();
        self.delivery_is_unconfirmed(&event);
    }

    /// A post that could not be queued is set aside, and from then on the receiver is owed it.
    pub(super) fn unqueued_post_is_owed(&mut self, id: &str) {
        if self.posts.queueing.get_mut(id).is_some_and(|queueing| take(&mut queueing.is_unconfirmed)) {
            self.post_is_owed(id);
        }
    }

    pub(super) fn inspect_queueing(&mut self) {
        let now = self.now;
        let has_ended = |_: &String, queueing: &mut Queueing| queueing.since + LEASE < now;
        for (id, queueing) in Vec::from_iter(self.posts.queueing.extract_if(.., has_ended)) {
            if !queueing.is_over && !self.crashed.contains(&queueing.process) {
                self.fail(Check::Lost, format!("the sink took {id}, but it was not queued for the webhook"));
            }
        }
    }
}
