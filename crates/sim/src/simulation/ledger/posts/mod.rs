//! The receiver gets every event, or the event is visibly set aside, and the pauses that it asks for hold.

mod deadlines;
mod health;
mod queueing;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::{Check, Ledger};
use crate::simulation::receiver::Reply;
use crate::simulation::tally::Count;
use crate::simulation::wire::Process;

/// An event that the receiver is owed, or has accepted.
#[derive(Default)]
struct Post {
    since: Duration,
    /// How often it was logged or queued. Each of those may end in one accepted post.
    copies: u32,
    accepted: u32,
    first_tried: Option<Duration>,
    last_failed: Option<Duration>,
}

/// A `Retry-After`, and the process that got it.
struct Pause {
    at: Duration,
    until: Duration,
    process: u64,
    /// When the records came to hold it.
    stored: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Posts {
    /// By event id. Never iterated.
    all: HashMap<String, Post>,
    unaccepted: BTreeSet<String>,
    /// By event id: what the sink has taken on Lambda, and may still need a message in the queue of posts.
    queueing: BTreeMap<String, queueing::Queueing>,
    /// Since when each event has had a record that sets it aside.
    set_aside: BTreeMap<String, Duration>,
    /// The last offset that the webhook's cursor was saved at.
    saved: usize,
    /// When each accepted post was answered.
    acceptances: Vec<Duration>,
    /// The first and the last failure since a post was accepted.
    failing: Option<(Duration, Duration)>,
    /// Whether any of those was the receiver's failure, and not one event's.
    receiver_has_failed: bool,
    last_answer: Duration,
    pauses: Vec<Pause>,
    /// Until when the sender may leave the receiver alone because of its answers.
    hindered_by_receiver: Option<Duration>,
    pub hindered_by_us: Option<Duration>,
    /// The processes that have posted.
    senders: BTreeSet<u64>,
    /// When a sender last met a fault of ours.
    interrupted: Option<Duration>,
}

impl Ledger {
    /// The event has been logged, or a message for it has been queued.
    pub fn post_is_owed(&mut self, id: &str) {
        let post = self.posts.all.entry(id.to_owned()).or_insert(Post { since: self.now, ..Post::default() });
        post.copies += 1;
        if post.accepted == 0 {
            self.posts.unaccepted.insert(id.to_owned());
        }
    }

    fn has_post(&self, id: &str) -> bool {
        self.posts.all.contains_key(id)
    }

    /// A record that sets an event aside holds the whole event.
    pub(super) fn post_needs_the_log(&self, id: &str) -> bool {
        self.posts.unaccepted.contains(id) && !self.posts.set_aside.contains_key(id)
    }

    /// After a fault, posts that the cursor had not passed are made again. This says until when the receiver
    /// keeps the cursor from reaching `offset` in that way.
    pub(super) fn repeats_are_held_up(&self, offset: usize) -> Option<Duration> {
        let must_repeat = self.posts.saved < offset && self.posts.interrupted.is_some();
        self.posts.hindered_by_receiver.filter(|_| must_repeat)
    }

    /// A call of a sender's has failed or was slow.
    pub fn sender_interrupted(&mut self) {
        self.posts.interrupted = Some(self.now);
    }

    pub(super) fn sender_may_have_crashed(&mut self, process: u64) {
        if self.posts.senders.contains(&process) {
            self.sender_interrupted();
        }
    }

    pub fn posting(&mut self, id: &str, json: &str, process: &Process) {
        self.posts.senders.insert(process.id);
        match self.posts.all.get_mut(id).filter(|_| json.contains(id)) {
            Some(post) => post.first_tried = post.first_tried.or(Some(self.now)),
            None => {
                self.fail(Check::Invented, format!("a post of {id}, which was neither logged nor queued"))
            }
        }
        if self.posts.pauses.iter().any(|pause| self.must_obey(pause, process)) {
            self.fail(Check::Impolite, format!("{id} was posted during a pause"));
        }
    }

    pub(super) fn receivers_pause_was_stored(&mut self, until: Duration) {
        for pause in self.posts.pauses.iter_mut().filter(|pause| pause.until <= until) {
            pause.stored.get_or_insert(self.now);
        }
    }

    /// Another process learns of a pause when it starts, if the pause was stored by then. The end of a pause is a
    /// time on the wall clock, so a step can bring it forward.
    fn must_obey(&self, pause: &Pause, process: &Process) -> bool {
        let knows = process.id == pause.process || pause.stored.is_some_and(|stored| process.began > stored);
        let was_stepped = self.clock_stepped >= Some(pause.at);
        let step = if was_stepped { self.clock_margin() } else { Duration::ZERO };
        knows && pause.at < self.now && self.now + step < pause.until
    }

    pub fn post_answered(&mut self, id: &str, reply: Reply, process: u64) {
        self.trace(format_args!("#{process} is answered {reply:?} for {id}"));
        if !self.has_post(id) {
            return;
        }
        self.check_post_deadline(id);
        self.posts.last_answer = self.now;
        if let Some(wait) = reply.retry_after() {
            let now = self.now;
            self.posts.pauses.retain(|pause| pause.until + self.plan.clock_error * 2 > now);
            self.posts.pauses.push(Pause { at: now, until: now + wait, process, stored: None });
        }
        match reply {
            Reply::Accepted => self.post_accepted(id),
            Reply::RateLimited(_) => self.count(Count::ReceiverRateLimited),
            _ => self.post_failed(id, reply),
        }
    }

    fn post_accepted(&mut self, id: &str) {
        let outage = self.posts.failing.take().map(|(first, _)| self.now - first);
        if std::mem::take(&mut self.posts.receiver_has_failed) && outage > Some(npmtail_model::time::DAY) {
            self.count(Count::ReceiverDownOverADay);
        }
        self.posts.acceptances.push(self.now);
        let post = self.posts.all.get_mut(id).expect("the caller has checked");
        post.accepted += 1;
        let has_reason = post.accepted <= post.copies || self.posts.interrupted >= post.first_tried;
        if self.posts.unaccepted.remove(id) {
            self.count(Count::PostsAccepted);
            self.tally.add(Count::AcceptedAfterSetAside, self.posts.set_aside.contains_key(id).into());
        } else if has_reason {
            self.count(Count::PostRepeated);
        } else {
            self.fail(Check::Repeated, format!("{id} was posted again"));
        }
    }

    fn post_failed(&mut self, id: &str, reply: Reply) {
        self.count(match reply {
            Reply::Status(410) => Count::ReceiverGone,
            Reply::Overloaded(_) => Count::ReceiverOverloaded,
            Reply::Poisoned(_) => Count::PoisonPosted,
            _ => Count::ReceiverFailed,
        });
        let now = self.now;
        self.posts.all.get_mut(id).expect("the caller has checked").last_failed = Some(now);
        self.posts.failing.get_or_insert((now, now)).1 = now;
        // One bad event may hold up no other, unless it looks like the rest of an outage.
        self.posts.receiver_has_failed |= !matches!(reply, Reply::Poisoned(_));
        if self.posts.receiver_has_failed {
            let until = now + self.longest_wait_after(reply);
            self.posts.hindered_by_receiver = self.posts.hindered_by_receiver.max(Some(until));
        }
    }

    /// The record that sets this event aside was written or deleted.
    pub(super) fn post_flagged(&mut self, id: &str, is_flagged: bool) {
        if !is_flagged {
            if self.posts.set_aside.remove(id).is_some() && self.posts.unaccepted.contains(id) {
                self.fail(Check::Lost, format!("{id} is set aside no more, and was never accepted"));
            }
        } else if !self.posts.set_aside.contains_key(id) {
            self.count(Count::PostSetAside);
            self.unqueued_post_is_owed(id);
            self.posts.set_aside.insert(id.to_owned(), self.now);
        }
    }

    pub fn webhook_cursor_saved(&mut self, offset: u64) {
        let offset = offset as usize;
        let newly_passed = &self.log.entries[self.posts.saved.min(offset)..offset];
        if let Some(entry) = newly_passed.iter().find(|entry| self.post_needs_the_log(&entry.id)) {
            self.fail(Check::Lost, format!("the webhook's cursor passed {}, which was not posted", entry.id));
        }
        self.posts.saved = offset;
    }

    /// An operator has found a dead letter in the queue of posts, and sends it again.
    pub fn dead_post(&mut self) {
        if self.posts.interrupted.is_none() {
            self.fail(Check::Misfiled, "a post is a dead letter, though nothing of ours had failed".into());
        }
        self.hinder(super::Scope::Sender, Duration::ZERO);
    }
}
