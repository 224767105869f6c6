//! What an operator asks of a deployment. All of it is safe beside a running follower.

mod compared;
mod explain;
mod facts;
mod inspections;
mod live;
mod logged;
mod posts;
mod spec;
mod status;

pub use compared::Compared;
pub use explain::{Explanation, Verdict};
pub use live::{Live, LiveCheck, LiveVerdict};
pub use status::Status;

use crate::Deployment;
use crate::follower::cursor::FeedCursor;
use crate::request::{Origin, Request};
use npmtail_model::names::is_addressable;
use npmtail_model::text::printable;
use npmtail_ports::{NpmError, PortError, send_all};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OperateError {
    #[error("the follower has not run yet")]
    NoState,
    #[error("\"{}\" is not a package name that a URL can reach", printable(.0))]
    BadName(String),
    /// The text says what to type instead.
    #[error("{}", printable(.0))]
    BadSpec(String),
    #[error("{} has never been delivered, so it cannot be sent again; see `npmtail explain`", printable(.0))]
    NotDelivered(String),
    #[error("the registry no longer serves {}, so its event cannot be made again; `npmtail events` may still hold it", printable(.0))]
    NotServed(String),
    #[error("no event of {} is set aside; `npmtail status` lists those that are", printable(.0))]
    NotSetAside(String),
    #[error("cannot ask the registry: {0}")]
    Registry(NpmError),
    #[error(transparent)]
    Port(#[from] PortError),
}

impl Deployment {
    async fn cursor(&self) -> Result<FeedCursor, OperateError> {
        self.store.load_cursor().await?.ok_or(OperateError::NoState)
    }

    /// Queues a check of each name, and of each (name, version) to send again. Name filters do not apply.
    /// Nothing is queued unless all of them can be.
    pub async fn recheck(&self, names: &[&str], redeliveries: &[(&str, &str)]) -> Result<(), OperateError> {
        let scope = self.cursor().await?.scope;
        let plain = names.iter().map(|name| (*name, None));
        let mut messages = Vec::new();
        for (name, version) in plain.chain(redeliveries.iter().map(|(name, version)| (*name, Some(*version))))
        {
            if !is_addressable(name) {
                return Err(OperateError::BadName(name.to_owned()));
            }
            if let Some(version) = version
                && !self.known.list(name).await?.contains(version)
            {
                return Err(OperateError::NotDelivered(format!("{name}@{version}")));
            }
            let floor = scope.floor_of(name).unwrap_or(scope.floor);
            let request = Request::unannounced(name, Origin::Manual, Some(floor), self.clock.now());
            messages.push(Request { redeliver: version.map(str::to_owned), ..request }.outgoing());
        }
        Ok(send_all(&**self.queues.requests(), &messages, |_| {}).await?)
    }

    /// A redelivery is made from the packument, so it comes only if the version is still there.
    pub async fn check_redelivery(
        &self,
        name: &str,
        version: &str,
        live: LiveCheck<'_>,
    ) -> Result<(), OperateError> {
        let explanation = self.explain_live(name, Some(version), live).await?;
        match explanation.live.map(|live| live.finding) {
            Some(LiveVerdict::Unpublished) if explanation.verdict == Verdict::Delivered => {
                Err(OperateError::NotServed(format!("{name}@{version}")))
            }
            _ => Ok(()),
        }
    }

    /// Of the request queue and of the outbox. Says how many there were.
    pub async fn requeue_dead_letters(&self) -> Result<u64, OperateError> {
        let mut count = 0;
        for queue in Vec::from_iter(self.queues.all().map(|(_, queue)| queue)) {
            count += queue.requeue_dead().await?;
        }
        if count > 0 {
            self.forget_internal_failures().await?;
        }
        Ok(count)
    }
}
