//! Checks a package against the registry, and hands over what is new.

mod changes;
mod check;
mod fetch;
mod handover;
mod verdict;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

pub(crate) use changes::Baseline;

use crate::deadline::Deadline;
use crate::event::Wanted;
use crate::filters::{Floor, Policy, Profile};
use crate::gate::Gate;
pub use crate::gate::MOST_IN_FLIGHT;
use crate::locked;
use crate::ports::{
    Clock, KnownVersions, Message, Metrics, PolicySource, PortError, PortResult, Random, Records, Registry,
    Sink,
};
use crate::request::Request;
use crate::schedule::Schedule;
use crate::time::MINUTE;
use crate::worker::{Handler, Outcome};
use check::Check;
use verdict::Job;

#[derive(Clone)]
pub struct ProcessorPorts {
    pub registry: Arc<dyn Registry>,
    pub known: Arc<dyn KnownVersions>,
    pub records: Arc<dyn Records>,
    /// The final sink, or a [`crate::stager::Outbox`].
    pub sink: Arc<dyn Sink>,
    pub policy: Arc<dyn PolicySource>,
    pub metrics: Arc<dyn Metrics>,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
}

#[derive(Clone, Debug)]
pub struct ProcessorSettings {
    pub schedule: Schedule,
    /// What the queue really allows.
    pub max_receives: u32,
    pub wanted: Wanted,
    pub profile: Option<Profile>,
    /// For requests that carry none, as Construct Hub's do.
    pub floor: Floor,
    /// Longer than an invocation. `None` where one worker holds the state's lock, which stands for all leases.
    pub lease: Option<Duration>,
    /// Packuments in flight, up to [`MOST_IN_FLIGHT`].
    pub concurrency: usize,
    /// Packument requests a second, above zero.
    pub max_rate: Option<f64>,
}

impl Default for ProcessorSettings {
    fn default() -> Self {
        Self {
            schedule: Schedule::default(),
            max_receives: Schedule::default().max_receives(),
            wanted: Wanted::default(),
            profile: None,
            floor: Floor::All,
            lease: Some(MINUTE * 6),
            concurrency: 10,
            max_rate: None,
        }
    }
}

/// Give it to a [`crate::worker::Worker`].
pub struct Processor {
    ports: ProcessorPorts,
    settings: ProcessorSettings,
    gate: Gate,
    policy: Mutex<Option<Arc<dyn Policy>>>,
    warned_of_mirror: AtomicBool,
    warned_of_outage: Mutex<Option<Duration>>,
}

impl Processor {
    pub fn new(ports: ProcessorPorts, settings: ProcessorSettings) -> Self {
        let gate =
            Gate::new(ports.records.clone(), ports.clock.clone(), settings.concurrency, settings.max_rate);
        Self {
            ports,
            settings,
            gate,
            policy: Mutex::default(),
            warned_of_mirror: AtomicBool::new(false),
            warned_of_outage: Mutex::default(),
        }
    }

    fn job(&self, message: &Message) -> PortResult<Job> {
        let mut request = Request::parse(&message.body).map_err(PortError::Transient)?;
        request.floor.get_or_insert(self.settings.floor);
        let (receives, first_received) = (message.receives, message.first_received);
        Ok(Job { request, receives, first_received })
    }
}

#[async_trait]
impl Handler for Processor {
    fn group_of(&self, body: &str) -> Result<String, String> {
        Request::parse(body).map(|request| request.name)
    }

    async fn prepare(&self) -> PortResult<Option<Duration>> {
        let policy = self.ports.policy.load().await;
        *locked(&self.policy) = policy.as_ref().ok().cloned();
        policy?;
        self.gate.refresh().await
    }

    async fn handle(&self, messages: &[Message], deadline: &Deadline) -> PortResult<Vec<Outcome>> {
        let jobs = messages.iter().map(|message| self.job(message)).collect::<PortResult<Vec<_>>>()?;
        let policy = locked(&self.policy).clone();
        let policy = policy.ok_or_else(|| PortError::Transient("the lists could not be read".into()))?;
        Check::begin(self, &jobs, policy, deadline).await?.run().await
    }

    fn wait_for(&self, message: &Message) -> Duration {
        self.settings.schedule.wait(self.ports.clock.now().since(message.first_received), &*self.ports.random)
    }
}
