use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{Contents, FileState, Pins, PortError, PortResult};
use npmtail_model::event::{Delivery, Event, SharedChange, WatchedBy};
use npmtail_model::filters::{AllowAll, Policy};
use npmtail_model::time::Timestamp;

/// What a sink took. A failure part-way must still report what went before it, or that would be repeated.
#[derive(Clone, Debug, PartialEq)]
pub struct Handover {
    /// One for each delivery.
    pub accepted: Vec<bool>,
    /// Why, if any was not accepted.
    pub error: Option<PortError>,
}

impl Handover {
    /// For a sink that takes all or nothing.
    pub fn whole(count: usize, result: PortResult<()>) -> Self {
        Self { accepted: vec![result.is_ok(); count], error: result.err() }
    }

    pub fn into_result(self) -> PortResult<()> {
        match self.error {
            Some(error) => Err(error),
            None if self.accepted.contains(&false) => {
                Err(PortError::Transient("the sink refused an event".into()))
            }
            None => Ok(()),
        }
    }
}

#[async_trait]
pub trait Sink: Send + Sync {
    /// Takes any number, in order. An accepted event is out of our hands: written, or durably queued.
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover;

    /// Whether a version is known from the moment that its `version.published` is accepted.
    fn marks_versions(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Placed {
    /// A path or an `s3://` URL.
    pub location: String,
    /// A digest of the bytes that this store's sink needs, as Construct Hub's does.
    pub digest: Option<String>,
}

#[async_trait]
pub trait Staging: Send + Sync {
    /// No name, version or URL places the file outside the target or on top of another version's file.
    async fn begin(&self, event: &Event) -> PortResult<Box<dyn Upload>>;
    /// Reads back this event's staged tarball. It returns `None` if that is gone, as its reader may have moved it.
    async fn open(&self, event: &Event) -> PortResult<Option<Contents>>;
}

/// Holds a bounded amount in memory. Nothing is visible before `commit`, even if it is dropped.
#[async_trait]
pub trait Upload: Send {
    async fn write(&mut self, piece: Bytes) -> PortResult<()>;
    /// Makes the file durable and visible, replacing an earlier copy of the same version.
    async fn commit(self: Box<Self>) -> PortResult<Placed>;
    async fn abort(self: Box<Self>);
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct WebhookError {
    /// What went wrong, with the start of the reply's body. It is printable, and holds no secret.
    pub message: String,
    /// The HTTP status, or `None` if there was no reply.
    pub status: Option<u16>,
    /// What the reply's `Retry-After` header said, if it had one.
    pub retry_after: Option<Duration>,
}

/// A post that got no reply.
impl From<String> for WebhookError {
    fn from(message: String) -> Self {
        Self { message, status: None, retry_after: None }
    }
}

#[async_trait]
pub trait Webhook: Send + Sync {
    /// Makes one attempt to post an event, given as one line of JSON. Anything but a 2xx is an error.
    async fn post(&self, id: &str, json: &str) -> Result<(), WebhookError>;

    /// The least time from one post to the next that this kind of receiver is known to need.
    fn spacing(&self) -> Duration {
        Duration::ZERO
    }

    /// `Some` if people read the posts, so that several events should share one.
    fn as_chat(&self) -> Option<&dyn Chat> {
        None
    }
}

#[async_trait]
pub trait Chat: Send + Sync {
    /// Makes one attempt to post one message for all these events, each given as one line of JSON.
    async fn post_together(&self, change: &SharedChange, events: &[&str]) -> Result<(), WebhookError>;
}

#[async_trait]
pub trait PolicySource: Send + Sync {
    /// The lists as they are now. One that cannot be read is an error, never an empty list.
    async fn load(&self) -> PortResult<Arc<dyn Policy>>;
}

#[async_trait]
impl PolicySource for AllowAll {
    async fn load(&self) -> PortResult<Arc<dyn Policy>> {
        Ok(Arc::new(Self))
    }
}

/// Where the watched projects take a name from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameSource {
    FollowedRegistry,
    /// A project's configuration cannot be read, so the name may be private.
    Unknown,
    /// Some project takes it from another registry.
    Private,
}

pub trait WatchList: Send + Sync {
    /// The names as last understood. Cheap, and the same `Arc` for as long as they are unchanged.
    fn names(&self) -> Arc<BTreeSet<String>>;
    /// Whether the package is on the list. Unlike `names`, this need not look for edits.
    fn has(&self, name: &str) -> bool {
        self.names().contains(name)
    }
    /// Whether the name cannot be a company's private one. Any scope may have a registry of its own, so a list
    /// that cannot read npm's configuration is sure only of names without a scope.
    fn is_surely_public(&self, name: &str) -> bool {
        !name.starts_with('@')
    }
    /// When the list last changed, if that is known better than by when `names` did.
    fn changed(&self) -> Option<Timestamp> {
        None
    }
    /// Each file that names the package, and what it says of this version.
    fn watched_by(&self, _name: &str, _version: &str) -> Vec<WatchedBy> {
        Vec::new()
    }
    /// The registry is asked about a name from any other source only once the feed has announced that name.
    fn source_of(&self, _name: &str) -> NameSource {
        NameSource::FollowedRegistry
    }
    /// Every watched file as it is now, by its label. A broken file is among them, and one that has gone is not.
    fn file_states(&self) -> BTreeMap<String, FileState> {
        BTreeMap::new()
    }
    /// What the file says of each package, with the state in which it says so. `None` if it cannot be understood now.
    fn pins(&self, _file: &str) -> Option<(FileState, BTreeMap<String, Pins>)> {
        None
    }
    /// A sentence for each file that cannot be read now, and so keeps its last good names.
    fn problems(&self) -> Vec<String> {
        Vec::new()
    }
}
