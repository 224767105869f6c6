//! The core's ports on S3, SQS, DynamoDB and CloudWatch, and the discovery of a deployed stack.

mod bucket;
mod client;
mod error;
mod known;
mod metrics;
mod queue;
mod records;
mod sinks;
mod stack;
mod staging;
mod state;

pub use bucket::Bucket;
pub use client::Aws;
pub use known::KnownTable;
pub use metrics::{CloudMetrics, Transport};
pub use queue::{SqsQueue, message_from};
pub use records::RecordTable;
pub use sinks::{HubRun, IngestionSink, VersionsSink};
pub use stack::{Alarm, Stack};
pub use staging::S3Staging;
pub use state::S3State;

use std::time::SystemTime;

use npmtail_core::time::Timestamp;

/// For what AWS itself compares with the time of day. No decision rests on it.
fn now() -> Timestamp {
    Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
