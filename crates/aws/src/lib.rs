//! The core's ports on S3, SQS, DynamoDB and CloudWatch, and the discovery of a deployed stack.
//!
//! Public functions box the SDK's futures, which nest deeper than the compiler's default limit allows a caller.

mod bucket;
mod client;
mod error;
mod known;
mod lists;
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
pub use lists::{ListObject, S3Lists};
pub use metrics::{CloudMetrics, Transport};
pub use queue::{SqsQueue, message_from};
pub use records::RecordTable;
pub use sinks::{HubRun, IngestionSink, VersionsSink};
pub use stack::{Alarm, Stack};
pub use staging::S3Staging;
pub use state::S3State;
