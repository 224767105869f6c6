//! Feeds the sender from the queue of posts, a batch at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use npmtail_log::webhook::{Answer, Sender, SetAside, Try};
use npmtail_model::time::MINUTE;
use npmtail_ports::deadline::Deadline;
use npmtail_ports::schedule::Schedule;
use npmtail_ports::{Clock, Lane, Message, PortError, PortResult, Records};

use super::retry::SHORTEST_WAIT_FOR_AUDIT;
use super::{MAX_RECEIVES, PostMessage};
use crate::health::Tracker;
use crate::worker::{Handler, Outcome, retry_write};

/// An invocation sits out a pause of up to this long. For a longer one, the messages go back to the queue.
const LONGEST_PAUSE_SAT_OUT: Duration = MINUTE;

pub(crate) struct Poster {
    sender: Option<Sender>,
    schedule: Schedule,
    tracker: Tracker,
    clock: Arc<dyn Clock>,
}

struct Job<'a> {
    message: &'a Message,
    post: PostMessage,
    /// What is stored of it, if it has been set aside.
    set_aside: Option<SetAside>,
}

impl Job<'_> {
    /// A retry whose record has gone was accepted in the meantime.
    fn is_owed(&self) -> bool {
        self.set_aside.as_ref().map_or(!self.post.retry, |event| !event.discarded)
    }

    fn attempt(&self) -> Try {
        match (&self.set_aside, self.message.receives) {
            (Some(_), _) => Try::SetAside,
            (None, 1) => Try::First,
            (None, _) => Try::Again,
        }
    }
}

/// Takes the jobs for the posts that may be in flight together. Each post has the indexes of the jobs that share it.
fn next_round(sender: &Sender, jobs: &[Job<'_>], waiting: &mut VecDeque<usize>) -> Vec<Vec<usize>> {
    // An event that was refused is posted alone, so that it takes no other with it.
    let change_of =
        |index: usize| sender.change_of(&jobs[index].post.event).filter(|_| jobs[index].set_aside.is_none());
    let mut round = Vec::new();
    while round.len() < sender.window()
        && let Some(first) = waiting.pop_front()
    {
        let mut indexes = vec![first];
        if let Some(change) = change_of(first) {
            indexes.extend(waiting.iter().filter(|index| change_of(**index).as_ref() == Some(&change)));
            waiting.retain(|index| !indexes.contains(index));
        }
        round.push(indexes);
    }
    round
}

async fn post(sender: &Sender, jobs: &[Job<'_>], indexes: &[usize], deadline: &Deadline) -> Answer {
    let first = &jobs[indexes[0]];
    let company = Vec::from_iter(indexes[1..].iter().map(|index| jobs[*index].post.event.as_str()));
    sender.post(&first.post.id, &first.post.event, &company, first.attempt(), deadline).await
}

impl Poster {
    pub fn new(
        sender: Option<Sender>,
        schedule: Schedule,
        records: Arc<dyn Records>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self { sender, schedule, tracker: Tracker::new(Lane::Posts, records, clock.clone(), schedule), clock }
    }

    fn sender(&self) -> PortResult<&Sender> {
        self.sender.as_ref().ok_or_else(|| PortError::Fatal("there is no webhook to post to".into()))
    }

    async fn job<'a>(&self, message: &'a Message) -> PortResult<Job<'a>> {
        let post = PostMessage::parse(&message.body).map_err(PortError::Transient)?;
        let stored = self.sender()?.set_aside().get(&post.id).await?;
        // A new message for a post that was discarded is a redelivery, which an operator has asked for.
        let is_new = message.receives == 1 && !post.retry;
        let set_aside = stored.filter(|stored| !(is_new && stored.discarded));
        Ok(Job { message, post, set_aside })
    }

    /// Whether the receiver may be asked now, perhaps after a short wait.
    async fn wait_for_turn(&self, sender: &Sender, deadline: &Deadline) -> bool {
        let pause = sender.pause_left();
        if pause > LONGEST_PAUSE_SAT_OUT || !sender.until_next_probe().is_zero() {
            return false;
        }
        deadline.sleep(pause).await
    }

    /// `answer` is [`Answer::NotTried`] for an event whose turn never came.
    async fn conclude(&self, job: &Job<'_>, answer: Answer) -> PortResult<Outcome> {
        let sender = self.sender()?;
        let stored = sender.set_aside();
        let now = self.clock.now();
        let is_out_of_time = now.since(job.message.first_received) >= self.schedule.give_up_after
            || job.message.receives + 2 >= MAX_RECEIVES;
        let is_refused = matches!(answer, Answer::Refused(_));
        let wait = match answer {
            Answer::NotTried if !sender.pause_left().is_zero() || !sender.is_down() => sender.pause_left(),
            _ if is_refused || job.set_aside.is_some() => self.scheduled_wait(job.message),
            _ => self.wait_for(job.message).max(sender.until_next_probe()),
        };
        let reason = match answer {
            Answer::Accepted => {
                if job.set_aside.is_some() {
                    retry_write(&*self.clock, || stored.forget(&job.post.id)).await?;
                }
                return Ok(Outcome::Done);
            }
            Answer::NotTried => "the receiver was down, or kept asking for a pause".to_owned(),
            Answer::Refused(reason) | Answer::Failed(reason) => reason,
        };
        if is_refused || is_out_of_time {
            // The message's own tries come first, and the audit takes over when they have run out.
            let next = job.set_aside.as_ref().map_or(now + SHORTEST_WAIT_FOR_AUDIT, |earlier| earlier.next);
            let event = SetAside {
                event: job.post.event.clone(),
                reason,
                since: now,
                tries: job.message.receives,
                next,
                discarded: false,
            };
            stored.keep(&job.post.id, &event).await?;
            if job.set_aside.is_none() {
                tracing::warn!(
                    "{} is set aside, and will be posted later: {}",
                    event.subject(),
                    event.reason
                );
            }
        }
        Ok(if is_out_of_time { Outcome::Done } else { Outcome::Later(wait) })
    }

    fn scheduled_wait(&self, message: &Message) -> Duration {
        self.schedule.plain_wait(self.clock.now().since(message.first_received))
    }
}

#[async_trait]
impl Handler for Poster {
    /// All posts share one receiver, so a batch is one group.
    fn group_of(&self, body: &str) -> Result<String, String> {
        PostMessage::parse(body).map(|_| "posts".to_owned())
    }

    async fn prepare(&self) -> PortResult<Option<Duration>> {
        let sender = self.sender()?;
        sender.load_pause().await?;
        sender.load_outage().await.map(|()| None)
    }

    async fn handle(&self, messages: &[Message], deadline: &Deadline) -> PortResult<Vec<Outcome>> {
        let sender = self.sender()?;
        let jobs = join_all(messages.iter().map(|message| self.job(message))).await;
        let jobs = jobs.into_iter().collect::<PortResult<Vec<Job<'_>>>>()?;
        let mut waiting = VecDeque::from_iter((0..jobs.len()).filter(|index| jobs[*index].is_owed()));
        // The events that have failed least go first, so that a few bad ones cannot take every probe.
        waiting.make_contiguous().sort_by_key(|index| jobs[*index].message.receives);
        let mut answers = Vec::from_iter(jobs.iter().map(|job| job.is_owed().then_some(Answer::NotTried)));
        while !waiting.is_empty() && self.wait_for_turn(sender, deadline).await {
            let round = next_round(sender, &jobs, &mut waiting);
            let answered = join_all(round.iter().map(|indexes| post(sender, &jobs, indexes, deadline))).await;
            for (indexes, answer) in round.into_iter().zip(answered).rev() {
                for index in indexes.into_iter().rev() {
                    if answer == Answer::NotTried {
                        waiting.push_front(index);
                    }
                    answers[index] = Some(answer.clone());
                }
            }
        }
        let mut outcomes = Vec::new();
        for (job, answer) in jobs.iter().zip(answers) {
            let Some(answer) = answer else {
                outcomes.push(Outcome::Done);
                continue;
            };
            // One record that cannot be written must not make the accepted posts of its batch come again.
            let outcome = self.conclude(job, answer).await.unwrap_or_else(|error| {
                tracing::error!(%error, "could not record how a post went; it will be tried again");
                Outcome::Later(self.wait_for(job.message))
            });
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    fn tracker(&self) -> Option<&Tracker> {
        Some(&self.tracker)
    }

    /// The queue allows many receives, so an event comes soon after the end of however long an outage.
    fn wait_for(&self, message: &Message) -> Duration {
        let longest = self.sender.as_ref().map_or(Duration::MAX, Sender::longest_wait);
        self.scheduled_wait(message).min(longest)
    }
}
