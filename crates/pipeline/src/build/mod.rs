//! The one place where the stages are put together.
//!
//! The command, the Lambda functions, the simulation, the scenarios and the cost model all call
//! [`Pipeline::build`]. They choose a [`Config`] and supply [`Ports`], and decide nothing else.

mod absent;
mod config;
mod ports;

use std::sync::{Arc, OnceLock};

use npmtail_log::FOLLOW;
use npmtail_log::webhook::{Order, Sender, SenderPorts, SenderSettings};
use npmtail_ports::limiter::{Limiter, Limits, REGISTRY};
use npmtail_ports::{Lane, Queue, Sink};

pub use config::{Config, Host};
pub use ports::{OwnConsumers, Ports, Stage};

use crate::Deployment;
use crate::auditor::{Auditor, AuditorPorts};
use crate::follower::{Follower, FollowerPorts};
use crate::outbox::{InspectionQueue, Outbox, Stager, StagerPorts, StagerSettings};
use crate::posts::{PostQueue, Poster};
use crate::processor::{Processor, ProcessorPorts, ProcessorSettings};
use crate::run::InScope;
use crate::worker::{Handler, Worker};
use absent::Absent;

/// Each may hold a part of an upload in memory.
const MOST_TARBALLS_IN_FLIGHT: usize = 10;

pub struct Pipeline {
    pub(crate) config: Config,
    ports_for: Box<dyn Fn(Stage) -> Ports + Send + Sync>,
    follower: OnceLock<Follower>,
    packument_limiter: OnceLock<Arc<Limiter>>,
    tarball_limiter: OnceLock<Arc<Limiter>>,
}

impl Pipeline {
    /// A stage is made when it is asked for, so a function needs the ports of its own stage only.
    pub fn build(config: Config, ports_for: impl Fn(Stage) -> Ports + Send + Sync + 'static) -> Self {
        Self {
            config,
            ports_for: Box::new(ports_for),
            follower: OnceLock::new(),
            packument_limiter: OnceLock::new(),
            tarball_limiter: OnceLock::new(),
        }
    }

    pub(crate) fn ports(&self, stage: Stage) -> Ports {
        (self.ports_for)(stage)
    }

    /// The stores as the upkeep sees them, for an operator's questions.
    pub fn deployment(&self) -> Deployment {
        self.ports(Stage::Upkeep).deployment
    }

    pub fn follower(&self) -> &Follower {
        self.follower.get_or_init(|| {
            let Ports { deployment, feed, metrics, watch_list, .. } = self.ports(Stage::Follower);
            let Deployment { store, queues, records, clock, .. } = deployment;
            let queue = queues.requests().clone();
            let ports = FollowerPorts { feed, store, queue, metrics, clock, watch_list };
            Follower::new(ports, self.config.follower.clone()).paced_by(records)
        })
    }

    pub fn auditor(&self) -> Auditor {
        let Ports { deployment, feed, metrics, policy, watch_list, .. } = self.ports(Stage::Auditor);
        let Deployment { store, queues, records, clock, .. } = deployment;
        let ports = AuditorPorts { feed, store, queues, records, metrics, clock };
        let follower = &self.config.follower;
        let has_watcher = watch_list.is_some() && matches!(self.config.host, Host::Process { .. });
        let all_are_polled = has_watcher && follower.globs.is_empty();
        // A profile reports changes only to packages that it has delivered, and so has checked.
        let needs_baselines = follower.wanted.changes() && follower.profile.is_none() && !all_are_polled;
        let auditor = Auditor::new(ports, self.config.auditor.clone()).setting_baselines(needs_baselines);
        if self.config.audits_filters {
            auditor.judging(policy, self.config.follower.profile)
        } else {
            auditor
        }
    }

    /// The worker for one of the queues. A worker keeps what it learns, such as a pause, for as long as it lives.
    pub fn worker(&self, lane: Lane) -> Worker {
        let stage = match lane {
            Lane::Requests => Stage::Processor,
            Lane::Outbox => Stage::Stager,
            Lane::Inspections => Stage::Inspector,
            Lane::Posts => Stage::Sender,
        };
        let ports = self.ports(stage);
        let clock = ports.deployment.clock.clone();
        let handler = match lane {
            Lane::Requests => self.processor(&ports),
            Lane::Outbox | Lane::Inspections => self.stager(&ports, lane),
            Lane::Posts => self.poster(&ports),
        };
        Worker::new(handler, queue_of(&ports, lane), clock).counting(ports.metrics)
    }

    /// Where the processor sends events when versions are staged. The re-stager sends to it too.
    pub fn outbox(&self) -> Outbox {
        let ports = self.ports(Stage::Processor);
        Outbox {
            queue: queue_of(&ports, Lane::Outbox),
            records: ports.deployment.records.clone(),
            bypass: ports.sink.is_some().then(|| final_sink(&ports)),
        }
    }

    pub(crate) fn packument_limiter(&self, ports: &Ports) -> Arc<Limiter> {
        let limiter = self.packument_limiter.get_or_init(|| {
            let limits = Limits { in_flight: self.config.concurrency, rate: self.config.max_rate };
            let Deployment { records, clock, .. } = ports.deployment.clone();
            Arc::new(Limiter::new(REGISTRY, limits, records, clock))
        });
        limiter.clone()
    }

    fn processor(&self, ports: &Ports) -> Arc<dyn Handler> {
        let Config { follower, .. } = &self.config;
        let Deployment { known, records, clock, .. } = ports.deployment.clone();
        let processor_ports = ProcessorPorts {
            registry: ports.registry.clone(),
            limiter: self.packument_limiter(ports),
            watch_list: ports.watch_list.clone(),
            known,
            records: records.clone(),
            sink: if self.config.stages_tarballs { Arc::new(self.outbox()) } else { final_sink(ports) },
            policy: ports.policy.clone(),
            metrics: ports.metrics.clone(),
            clock,
            random: ports.random.clone(),
        };
        let settings = ProcessorSettings {
            schedule: self.config.schedule,
            max_receives: self.config.max_receives,
            wanted: follower.wanted.clone(),
            profile: follower.profile,
            signals: self.config.signals.clone(),
            include: self.config.include.clone(),
            keeps_timelines: ports.lock_history.is_some(),
            inspects: self.config.inspects,
            floor: follower.published_after.unwrap_or_default(),
            lease: match self.config.host {
                Host::Process { .. } => None,
                Host::Functions { lease } => Some(lease),
            },
        };
        let processor = Processor::new(processor_ports, settings);
        Arc::new(InScope::new(Arc::new(processor), follower.globs.clone(), ports.watch_list.clone(), records))
    }

    pub(crate) fn tarballs_in_flight(&self) -> usize {
        self.config.concurrency.min(MOST_TARBALLS_IN_FLIGHT)
    }

    /// Staging and inspecting each have their own slots, so there is room for both, and neither waits for the other.
    fn tarball_limiter(&self, ports: &Ports) -> Arc<Limiter> {
        let limiter = self.tarball_limiter.get_or_init(|| {
            let lanes = if self.config.stages_tarballs && self.config.inspects { 2 } else { 1 };
            let limits = Limits { in_flight: self.tarballs_in_flight() * lanes, rate: self.config.max_rate };
            let Deployment { records, clock, .. } = ports.deployment.clone();
            Arc::new(Limiter::new(REGISTRY, limits, records, clock))
        });
        limiter.clone()
    }

    fn stager(&self, ports: &Ports, lane: Lane) -> Arc<dyn Handler> {
        let stager_ports = StagerPorts {
            records: ports.deployment.records.clone(),
            registry: ports.registry.clone(),
            packument_limiter: self.packument_limiter(ports),
            tarballs: ports.tarballs.clone(),
            tarball_limiter: self.tarball_limiter(ports),
            inspection: ports.inspection.clone().filter(|_| self.config.inspects),
            sink: final_sink(ports),
            policy: ports.policy.clone(),
            metrics: ports.metrics.clone(),
            clock: ports.deployment.clock.clone(),
            random: ports.random.clone(),
        };
        let settings = StagerSettings {
            lane,
            signals: self.config.signals.clone(),
            drops_inspections: self.config.releases_waiting_events,
            schedule: self.config.schedule,
            max_receives: self.config.max_receives,
            concurrency: self.tarballs_in_flight(),
            max_rate: self.config.max_rate,
        };
        Arc::new(Stager::new(stager_ports, settings))
    }

    fn poster(&self, ports: &Ports) -> Arc<dyn Handler> {
        let Deployment { records, clock, .. } = ports.deployment.clone();
        Arc::new(Poster::new(self.sender(ports), self.config.schedule, records, clock))
    }

    pub(crate) fn sender(&self, ports: &Ports) -> Option<Sender> {
        let sender_ports = SenderPorts {
            webhook: ports.webhook.clone()?,
            records: ports.deployment.records.clone(),
            metrics: ports.metrics.clone(),
            clock: ports.deployment.clock.clone(),
        };
        let order = Order::Any { in_flight: self.config.concurrency };
        let settings = SenderSettings { consumer: FOLLOW.to_owned(), order, schedule: self.config.schedule };
        Some(Sender::new(sender_ports, settings))
    }
}

fn queue_of(ports: &Ports, lane: Lane) -> Arc<dyn Queue> {
    ports.deployment.queues.get(lane).cloned().unwrap_or_else(|| Arc::new(Absent))
}

/// Where an event goes once it needs nothing more from npm. Its version's inspection is queued on the way.
pub(crate) fn final_sink(ports: &Ports) -> Arc<dyn Sink> {
    let sink = ports.sink.clone().unwrap_or_else(|| Arc::new(Absent));
    let records = ports.deployment.records.clone();
    let clock = ports.deployment.clock.clone();
    let next: Arc<dyn Sink> = match ports.deployment.queues.get(Lane::Posts) {
        Some(queue) => {
            Arc::new(PostQueue { queue: queue.clone(), next: sink, records: records.clone(), clock })
        }
        None => sink,
    };
    let inspections = Outbox { queue: queue_of(ports, Lane::Inspections), records, bypass: None };
    Arc::new(InspectionQueue { inspections, next })
}
