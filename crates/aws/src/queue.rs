//! A standard SQS queue with its dead letters.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry,
    MessageAttributeValue, MessageSystemAttributeName, QueueAttributeName, SendMessageBatchRequestEntry,
};
use futures::{StreamExt, stream};
use npmtail_core::ports::{Clock, Depth, Message, Outgoing, PortError, PortResult, Queue};
use npmtail_core::time::Timestamp;
use npmtail_runtime::SystemClock;

use crate::client::{Aws, timeouts};
use crate::error::{Backoff, failure};

const BATCH: usize = 10;
/// A quarter of what SQS takes, which leaves room for attributes.
const BATCH_BYTES: usize = 256 << 10;
const BATCHES_AT_ONCE: usize = 16;
/// A send that is only slow still lands, so a try that gives up on it makes a repeat.
const TIME_FOR_A_SEND: Duration = Duration::from_secs(15);
const LONGEST_POLL: u64 = 20;
/// SQS counts its 12 hours from the receive, which may be a visibility timeout ago.
const LONGEST_WAIT: u64 = 11 * 3600;
const ALL_SET: &str = "every required field is set";

#[derive(Clone)]
pub struct SqsQueue {
    sqs: aws_sdk_sqs::Client,
    url: String,
    dead_letters: Option<String>,
}

/// A message from its parts, as SQS and Lambda both give them. Without the attributes it counts as new.
pub fn message_from<'a>(
    handle: Option<String>,
    body: Option<String>,
    attribute: impl Fn(&str) -> Option<&'a String>,
    now: Timestamp,
) -> Message {
    let first_received = attribute("ApproximateFirstReceiveTimestamp").and_then(|millis| millis.parse().ok());
    Message {
        handle: handle.unwrap_or_default(),
        body: body.unwrap_or_default(),
        receives: attribute("ApproximateReceiveCount").and_then(|count| count.parse().ok()).unwrap_or(1),
        first_received: first_received.map_or(now, Timestamp::from_millis),
    }
}

/// Splits bodies into calls. One that is too large for any batch goes alone, and so fails alone.
pub(crate) fn batches(bodies: &[&str]) -> Vec<Range<usize>> {
    let mut batches: Vec<Range<usize>> = Vec::new();
    let mut bytes = 0;
    for (index, body) in bodies.iter().enumerate() {
        match batches.last_mut() {
            Some(last) if last.len() < BATCH && bytes + body.len() <= BATCH_BYTES => last.end += 1,
            _ => {
                batches.push(index..index + 1);
                bytes = 0;
            }
        }
        bytes += body.len();
    }
    batches
}

fn whole_seconds(duration: Duration, most: u64) -> i32 {
    duration.as_millis().div_ceil(1000).min(most.into()) as i32
}

fn describe(entry: &BatchResultErrorEntry) -> String {
    format!("{}: {}", entry.code, entry.message().unwrap_or("no reason was given"))
}

impl SqsQueue {
    pub fn new(aws: &Aws, url: &str) -> Self {
        Self { sqs: aws.sqs().clone(), url: url.to_owned(), dead_letters: None }
    }

    /// Without this, `depth` counts no dead letters. No function may read them, so only operators set it.
    pub fn with_dead_letters(self, url: &str) -> Self {
        Self { dead_letters: Some(url.to_owned()), ..self }
    }

    fn dead(&self) -> Option<Self> {
        Some(Self { sqs: self.sqs.clone(), url: self.dead_letters.clone()?, dead_letters: None })
    }

    /// One call for one of [`batches`]. Gives each body's message id, or why it has none.
    pub(crate) async fn send_batch(
        &self,
        bodies: &[&str],
        attributes: &[(&str, &str)],
    ) -> Vec<PortResult<String>> {
        let action = format!("send to {}", self.url);
        let entries = bodies.iter().enumerate().map(|(index, body)| {
            let mut entry = SendMessageBatchRequestEntry::builder().id(index.to_string()).message_body(*body);
            for (name, value) in attributes {
                let value = MessageAttributeValue::builder().data_type("String").string_value(*value);
                entry = entry.message_attributes(*name, value.build().expect(ALL_SET));
            }
            entry.build().expect(ALL_SET)
        });
        let request = self.sqs.send_message_batch().queue_url(&self.url).set_entries(Some(entries.collect()));
        let patient = aws_sdk_sqs::Config::builder().timeout_config(timeouts(TIME_FOR_A_SEND));
        let reply = match request.customize().config_override(patient).send().await {
            Ok(reply) => reply,
            Err(error) => return vec![Err(failure(action, &error)); bodies.len()],
        };
        let result = |index: usize| {
            let id = index.to_string();
            let accepted = reply.successful.iter().find(|entry| entry.id == id);
            accepted.map(|entry| entry.message_id.clone()).ok_or_else(|| {
                let why = reply.failed.iter().find(|entry| entry.id == id).map(describe);
                PortError::Transient(format!("cannot {action}: {}", why.as_deref().unwrap_or("no answer")))
            })
        };
        (0..bodies.len()).map(result).collect()
    }

    /// Each message with its id.
    async fn receive_batch(&self, max: usize, wait: Duration) -> PortResult<Vec<(String, Message)>> {
        let poll = timeouts(wait.min(Duration::from_secs(LONGEST_POLL)));
        let request = (self.sqs.receive_message().queue_url(&self.url))
            .max_number_of_messages(max.min(BATCH) as i32)
            .wait_time_seconds(whole_seconds(wait, LONGEST_POLL))
            .message_system_attribute_names(MessageSystemAttributeName::ApproximateReceiveCount)
            .message_system_attribute_names(MessageSystemAttributeName::ApproximateFirstReceiveTimestamp)
            .customize()
            .config_override(aws_sdk_sqs::Config::builder().timeout_config(poll));
        let reply =
            request.send().await.map_err(|error| failure(format!("receive from {}", self.url), &error))?;
        let now = SystemClock.now();
        let messages = reply.messages.unwrap_or_default().into_iter().map(|message| {
            let attributes = message.attributes.unwrap_or_default();
            let attribute = |name: &str| attributes.get(&name.into());
            let id = message.message_id.unwrap_or_default();
            (id, message_from(message.receipt_handle, message.body, attribute, now))
        });
        Ok(messages.collect())
    }

    /// Makes `call` for the indexes below `count`, ten at a time, and again for those that SQS failed.
    /// An entry that is the sender's fault has an old handle, which is no error.
    async fn settle<F>(&self, action: &str, count: usize, call: impl Fn(Vec<usize>) -> F) -> PortResult<()>
    where
        F: Future<Output = PortResult<Vec<BatchResultErrorEntry>>>,
    {
        for start in (0..count).step_by(BATCH) {
            let mut pending: Vec<usize> = (start..count.min(start + BATCH)).collect();
            let mut backoff = Backoff::default();
            loop {
                let (old, failed): (Vec<_>, Vec<_>) =
                    call(pending).await?.into_iter().partition(|entry| entry.sender_fault);
                for entry in &old {
                    tracing::warn!(queue = self.url, cause = describe(entry), "could not {action} a message");
                }
                let Some(first) = failed.first() else { break };
                backoff
                    .wait(format!("cannot {action} a message of {}: {}", self.url, describe(first)))
                    .await?;
                pending = failed.iter().filter_map(|entry| entry.id.parse().ok()).collect();
            }
        }
        Ok(())
    }

    /// Those that are visible, and those that are not.
    async fn counts(&self) -> PortResult<(u64, u64)> {
        use QueueAttributeName::{ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible};
        let request = (self.sqs.get_queue_attributes().queue_url(&self.url))
            .attribute_names(ApproximateNumberOfMessages)
            .attribute_names(ApproximateNumberOfMessagesNotVisible);
        let action = format!("count the messages of {}", self.url);
        let reply = request.send().await.map_err(|error| failure(&action, &error))?;
        let count = |name: QueueAttributeName| {
            let count = reply.attributes().and_then(|attributes| attributes.get(&name)?.parse().ok());
            count.ok_or_else(|| PortError::Transient(format!("cannot {action}: the reply has no {name}")))
        };
        Ok((count(ApproximateNumberOfMessages)?, count(ApproximateNumberOfMessagesNotVisible)?))
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, messages: &[Outgoing]) -> PortResult<Vec<bool>> {
        let bodies: Vec<&str> = messages.iter().map(|message| message.body.as_str()).collect();
        let calls: Vec<_> =
            batches(&bodies).into_iter().map(|batch| self.send_batch(&bodies[batch], &[])).collect();
        let mut calls = stream::iter(calls).buffered(BATCHES_AT_ONCE);
        let mut accepted = Vec::with_capacity(messages.len());
        let mut refused_calls = 0;
        while let Some(results) = calls.next().await {
            accepted.extend(results.iter().map(Result::is_ok));
            let Some(error) = results.iter().find_map(|result| result.as_ref().err()) else { continue };
            tracing::warn!(%error, "the queue did not accept a message");
            refused_calls += usize::from(results.iter().all(Result::is_err));
            let hopeless = !error.is_transient() || refused_calls >= BATCHES_AT_ONCE;
            match (hopeless, accepted.contains(&true)) {
                (false, _) => {}
                // Waiting out every call to a queue that is down would outlast the invocation.
                (true, true) => break,
                (true, false) => return Err(error.clone()),
            }
        }
        accepted.resize(messages.len(), false);
        Ok(accepted)
    }

    async fn receive(&self, max: usize, wait: Duration) -> PortResult<Vec<Message>> {
        if max == 0 {
            return Ok(Vec::new());
        }
        Ok(self.receive_batch(max, wait).await?.into_iter().map(|(_, message)| message).collect())
    }

    async fn delete(&self, handles: &[String]) -> PortResult<()> {
        self.settle("delete", handles.len(), |indexes| async move {
            let entries = indexes.into_iter().map(|index| {
                let entry = DeleteMessageBatchRequestEntry::builder().id(index.to_string());
                entry.receipt_handle(&handles[index]).build().expect(ALL_SET)
            });
            let request = self.sqs.delete_message_batch().queue_url(&self.url);
            let reply = request.set_entries(Some(entries.collect())).send().await;
            Ok(reply.map_err(|error| failure(format!("delete from {}", self.url), &error))?.failed)
        })
        .await
    }

    async fn defer(&self, waits: &[(String, Duration)]) -> PortResult<()> {
        self.settle("defer", waits.len(), |indexes| async move {
            let entries = indexes.into_iter().map(|index| {
                let (handle, wait) = &waits[index];
                let entry = ChangeMessageVisibilityBatchRequestEntry::builder().id(index.to_string());
                let entry =
                    entry.receipt_handle(handle).visibility_timeout(whole_seconds(*wait, LONGEST_WAIT));
                entry.build().expect(ALL_SET)
            });
            let request = self.sqs.change_message_visibility_batch().queue_url(&self.url);
            let reply = request.set_entries(Some(entries.collect())).send().await;
            Ok(reply.map_err(|error| failure(format!("defer messages of {}", self.url), &error))?.failed)
        })
        .await
    }

    async fn depth(&self) -> PortResult<Depth> {
        let (ready, waiting) = self.counts().await?;
        let (dead, hidden) = match self.dead() {
            Some(dead) => dead.counts().await?,
            None => (0, 0),
        };
        Ok(Depth { ready, waiting, dead: dead + hidden })
    }

    async fn depth_of(&self, _package: &str) -> PortResult<Option<Depth>> {
        Ok(None)
    }

    /// Not by StartMessageMoveTask, which gives no count until later and needs further rights.
    async fn requeue_dead(&self) -> PortResult<u64> {
        let unknown = || PortError::Fatal(format!("the dead-letter queue of {} is not known", self.url));
        let dead = self.dead().ok_or_else(unknown)?;
        let mut sent = BTreeSet::new();
        loop {
            // A long poll asks all of SQS's servers, so an empty answer means an empty queue.
            let mut letters = dead.receive_batch(BATCH, Duration::from_secs(1)).await?;
            // One that dies again while this runs would go round for ever.
            letters.retain(|(id, _)| !sent.contains(id));
            if letters.is_empty() {
                return Ok(sent.len() as u64);
            }
            let bodies: Vec<&str> = letters.iter().map(|(_, letter)| letter.body.as_str()).collect();
            for batch in batches(&bodies) {
                let results = self.send_batch(&bodies[batch.clone()], &[]).await;
                let moved = letters[batch].iter().zip(&results).filter(|(_, result)| result.is_ok());
                dead.delete(&moved.map(|((_, letter), _)| letter.handle.clone()).collect::<Vec<_>>()).await?;
                sent.extend(results.into_iter().collect::<PortResult<Vec<_>>>()?);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_holds_ten_bodies_or_256_kib_and_a_larger_body_goes_alone() {
        assert_eq!(batches(&["a"; 21]), [0..10, 10..20, 20..21]);
        let (third, huge) = ("a".repeat(100 << 10), "a".repeat(2 << 20));
        assert_eq!(batches(&[&third, &third, &third, &huge, "a", "a"]), [0..2, 2..3, 3..4, 4..6]);
    }

    #[test]
    fn a_wait_is_rounded_up_and_stays_an_hour_below_what_sqs_refuses() {
        let seconds = |wait| whole_seconds(wait, LONGEST_WAIT);
        assert_eq!([0, 1, 1000, 1001].map(Duration::from_millis).map(seconds), [0, 1, 1, 2]);
        assert_eq!(seconds(Duration::MAX), 39_600);
    }
}
