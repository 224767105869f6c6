//! The HTTP server and its page. The routes are a released interface: see openapi.json.

mod access;
mod activity;
mod connections;
mod consumers;
mod diff;
mod error;
mod events;
mod exposure;
mod memory;
mod metrics;
mod page;
mod public;
mod query;
mod reader;
mod reports;
mod routes;
mod stream;
mod tail;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use npmtail_log::{Cursor, EventLog, LogError};
use npmtail_model::time::Timestamp;
use npmtail_pipeline::exposure::{Question, Report};
use npmtail_pipeline::health::Health;
use npmtail_pipeline::operate::{Explanation, OperateError, Status};
use npmtail_ports::{Clock, PortResult};

pub use access::{Access, parse_listen};
pub use activity::{Activity, Bucket};
pub use connections::{Limits, Serving};
pub use diff::Diff;
pub use metrics::Measurements;

/// What a running follower can tell, from its state alone.
#[async_trait]
pub trait Source: Send + Sync {
    async fn health(&self) -> Health;
    async fn status(&self) -> Result<Status, OperateError>;
    async fn explain(&self, name: &str, version: Option<&str>) -> Result<Explanation, OperateError>;
    async fn exposure(&self, question: &Question) -> Result<Report, OperateError>;
    /// `None` if either tarball is not kept.
    async fn diff(&self, name: &str, version: &str) -> Result<Option<Diff>, LogError>;
    async fn measurements(&self) -> PortResult<Measurements>;
    fn activity(&self) -> Activity;
    /// How many versions were logged between each of these times and the next.
    async fn count_published(&self, times: Vec<Timestamp>) -> PortResult<Vec<u64>>;
    /// `None` without a watch list.
    fn watched_names(&self) -> Option<Arc<BTreeSet<String>>>;
    /// Keeps the place of a consumer that reads through the server. It returns false if there is no room for another.
    async fn save_consumer(&self, name: &str, cursor: Cursor) -> Result<bool, LogError>;
    async fn forget_consumer(&self, name: &str) -> PortResult<()>;
}

pub struct Server {
    pub log: Arc<dyn EventLog>,
    pub source: Arc<dyn Source>,
    pub clock: Arc<dyn Clock>,
    pub access: Access,
    pub limits: Limits,
}

impl Server {
    pub fn listen(self, address: SocketAddr) -> io::Result<Serving> {
        let limits = self.limits.within_open_files()?;
        let tail = tail::Tail::new(self.log.clone(), self.access.is_public(), limits.readers);
        Serving::start(address, routes::all(self, tail.clone()), limits, tail.run())
    }
}

/// Serves only `/metrics`, and asks for no token.
pub fn listen_for_metrics(source: Arc<dyn Source>, address: SocketAddr) -> io::Result<Serving> {
    let limits = Limits { readers: 0, ..Limits::default() };
    Serving::start(address, routes::only_metrics(source), limits, async {})
}
