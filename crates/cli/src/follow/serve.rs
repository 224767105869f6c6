//! `--listen` and `--metrics-listen`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use npmtail_inspect::{PatchLimits, patch};
use npmtail_local::{Access, SqliteLog, State};
use npmtail_log::{Cursor, LogError, OwnLog};
use npmtail_model::time::Timestamp;
use npmtail_pipeline::Deployment;
use npmtail_pipeline::exposure::{Question, Report};
use npmtail_pipeline::health::Health;
use npmtail_pipeline::operate::{Explanation, OperateError, Status};
use npmtail_ports::schedule::Schedule;
use npmtail_ports::{Clock, PortError, PortResult, WatchList};
use npmtail_runtime::SystemClock;
use npmtail_server::{Activity, Diff, Limits, Measurements, Server, Serving, Source, listen_for_metrics};

use super::Wired;
use super::monitor::Monitor;
use super::report::Reporter;
use crate::args::ServeArgs;
use crate::commands::KeptRelease;
use crate::target::local_deployment;

struct Follower {
    /// The state through a connection of the server's own, so that no question takes the follower's turn.
    state: Arc<State>,
    deployment: Deployment,
    /// The follower's own log, which takes the server's few writes.
    log: Arc<SqliteLog>,
    watch_list: Option<Arc<dyn WatchList>>,
    monitor: Arc<Monitor>,
    reporter: Arc<Reporter>,
}

/// The state as the follower has it, and as the server does.
pub struct States {
    pub own: Arc<State>,
    pub servers: Arc<State>,
}

impl States {
    pub fn open(path: &Path, args: &ServeArgs) -> PortResult<Self> {
        let own = Arc::new(State::open(path, Access::Owner)?);
        let servers = match args.page.listen {
            Some(_) => Arc::new(State::open(path, Access::Visitor)?),
            None => own.clone(),
        };
        Ok(Self { own, servers })
    }

    /// The owner closes last, since the last connection moves the write-ahead log into the file.
    pub async fn close(&self) {
        if !Arc::ptr_eq(&self.own, &self.servers) {
            self.servers.close().await;
        }
        self.own.close().await;
    }
}

/// It serves until the result is dropped.
pub fn start(
    args: &ServeArgs,
    states: &States,
    wired: &Wired,
    monitor: Arc<Monitor>,
    reporter: Arc<Reporter>,
) -> Result<Vec<Serving>> {
    let log = Arc::new(states.own.log().for_server());
    let source = Arc::new(Follower {
        state: states.servers.clone(),
        deployment: local_deployment(&states.servers, Schedule::default()),
        log: log.clone(),
        watch_list: wired.watch_list.clone(),
        monitor,
        reporter,
    });
    let mut servers = Vec::new();
    if let Some((address, access)) = args.page.access() {
        let audience = access.audience();
        let clock = Arc::new(SystemClock);
        let server = Server { log, source: source.clone(), clock, access, limits: Limits::default() };
        let serving = server.listen(address);
        let serving =
            serving.with_context(|| format!("cannot listen on {address}; give --listen another address"))?;
        tracing::info!("serving at http://{}/ {audience}", serving.address);
        servers.push(serving);
    }
    if let Some(address) = args.metrics_listen {
        let serving = listen_for_metrics(source, address)
            .with_context(|| format!("cannot listen on {address}; give --metrics-listen another address"))?;
        tracing::info!("serving metrics at http://{}/metrics", serving.address);
        servers.push(serving);
    }
    Ok(servers)
}

#[async_trait]
impl Source for Follower {
    async fn health(&self) -> Health {
        self.reporter.health().await
    }

    async fn status(&self) -> Result<Status, OperateError> {
        self.reporter.status().await
    }

    async fn explain(&self, name: &str, version: Option<&str>) -> Result<Explanation, OperateError> {
        self.deployment.explain(name, version).await
    }

    async fn exposure(&self, question: &Question) -> Result<Report, OperateError> {
        Ok(self.deployment.exposure(&*self.state, question).await?)
    }

    async fn diff(&self, name: &str, version: &str) -> Result<Option<Diff>, LogError> {
        let release =
            KeptRelease::find(&*self.log, &self.state.kept_files(None), name, version, None).await?;
        let Some(KeptRelease { new, old, .. }) = release else { return Ok(None) };
        let (previous, old) = old.unzip();
        let compare =
            move || patch(old.map(File::open).transpose()?, File::open(new)?, PatchLimits::FOR_A_PAGE);
        let patch = tokio::task::spawn_blocking(compare).await.map_err(io::Error::from).flatten();
        let patch =
            patch.map_err(|error| PortError::Transient(format!("cannot read a kept tarball: {error}")))?;
        Ok(Some(Diff { previous, patch }))
    }

    async fn measurements(&self) -> PortResult<Measurements> {
        let ((queue, outbox), health) = (self.monitor.depths().await?, self.health().await);
        let waiting_events = self.monitor.deployment.count_waiting_events().await?;
        let mut gauges = vec![
            ("position", "The feed's sequence number that has been reached", self.monitor.position()),
            ("backlog", "Requests that are due", queue.ready),
            ("waiting", "Requests that wait for a recheck", queue.waiting),
            ("outbox", "Events that wait for a tarball or a webhook", waiting_events),
            ("dead_letters", "Messages that kept failing on our side", queue.dead + outbox.dead),
            ("healthy", "1 if `npmtail status` finds no problem", health.is_healthy().into()),
            ("requests_over_budget", "By how much this month will exceed it", health.requests_over_budget),
        ];
        let last_read = health.seconds_since_last_read;
        gauges.extend(last_read.map(|age| ("seconds_since_last_read", "Since the feed last answered", age)));
        let now = SystemClock.now();
        let consumers = self.log.status().await?.consumers.into_iter().map(|consumer| {
            let waited = consumer.waiting_since.map_or(0, |since| now.since(since).as_secs());
            (consumer.name, consumer.lag, waited)
        });
        Ok(Measurements { recorded: self.monitor.counters.all(), gauges, consumers: consumers.collect() })
    }

    fn activity(&self) -> Activity {
        self.monitor.activity()
    }

    async fn count_published(&self, times: Vec<Timestamp>) -> PortResult<Vec<u64>> {
        self.log.count_published(times).await
    }

    fn watched_names(&self) -> Option<Arc<BTreeSet<String>>> {
        self.watch_list.as_ref().map(|list| list.names())
    }

    async fn save_consumer(&self, name: &str, cursor: Cursor) -> Result<bool, LogError> {
        self.log.save_remote_consumer(name, cursor).await
    }

    async fn forget_consumer(&self, name: &str) -> PortResult<()> {
        self.log.forget_remote_consumer(name).await
    }
}
