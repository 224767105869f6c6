//! Takes events from the outbox, does the work that each one needs, and passes it on to the sink.

use std::slice;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use npmtail_model::event::{Delivery, Event, EventKind};
use npmtail_model::filters::Policy;
use npmtail_model::signals::Signal;
use npmtail_model::text::printable;
use npmtail_ports::deadline::Deadline;
use npmtail_ports::documents::Loaded;
use npmtail_ports::limiter::{Limiter, Limits, OriginLimiters};
use npmtail_ports::schedule::Schedule;
use npmtail_ports::{
    Clock, Lane, Message, Metrics, PolicySource, PortError, PortResult, Random, Records, Registry, Sink,
    Staging, Tarballs, locked,
};

use super::failure::TryError;
use super::{Cause, DeliveryFailure, InspectionPorts, OutboxMessage, OutboxRecord, Work, key_of};
use crate::health::Tracker;
use crate::worker::{Handler, Outcome, retry_write};

#[derive(Clone)]
pub struct TarballPorts {
    pub tarballs: Arc<dyn Tarballs>,
    pub staging: Arc<dyn Staging>,
}

pub(crate) struct StagerPorts {
    pub records: Arc<dyn Records>,
    /// It is asked whether a version whose tarball is missing has been removed.
    pub registry: Arc<dyn Registry>,
    /// In one process it is the processor's own, so that both together keep to its limits.
    pub packument_limiter: Arc<Limiter>,
    /// Without them, events go on without their tarballs.
    pub tarballs: Option<TarballPorts>,
    /// In one process both stagers share it, so that together they keep to its rate.
    pub tarball_limiter: Arc<Limiter>,
    pub inspection: Option<InspectionPorts>,
    /// It gets `tarball.failed` too.
    pub sink: Arc<dyn Sink>,
    /// Only its deny list is used, for a version that was denied after its hand-over.
    pub policy: Arc<dyn PolicySource>,
    pub metrics: Arc<dyn Metrics>,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
}

pub(crate) struct StagerSettings {
    /// The queue that it serves.
    pub lane: Lane,
    /// A `version.inspected` must have one of these, if there are any.
    pub signals: Vec<Signal>,
    /// Whether an inspection is dropped when this run cannot do it.
    pub drops_inspections: bool,
    pub schedule: Schedule,
    /// What the outbox really allows.
    pub max_receives: u32,
    /// Tarballs in flight.
    pub concurrency: usize,
    /// Tarball requests a second, above zero.
    pub max_rate: Option<f64>,
}

pub(crate) struct Stager {
    pub(super) ports: StagerPorts,
    pub(super) settings: StagerSettings,
    /// Every download passes it, whatever its origin, so the limits hold for all of them together.
    pub(super) limiter: Arc<Limiter>,
    pub(super) other_origins: OriginLimiters,
    pub(super) tracker: Tracker,
    policy: Mutex<Option<Arc<dyn Policy>>>,
}

/// One try at delivering one event.
pub(super) struct Attempt<'a> {
    pub message: &'a Message,
    pub retry: bool,
    pub work: Work,
    pub delivery: Delivery,
    pub record: Loaded<'a, OutboxRecord>,
}

impl Stager {
    pub fn new(ports: StagerPorts, settings: StagerSettings) -> Self {
        let limits = Limits { in_flight: settings.concurrency, rate: settings.max_rate };
        Self {
            limiter: ports.tarball_limiter.clone(),
            other_origins: OriginLimiters::new(limits, ports.records.clone(), ports.clock.clone()),
            tracker: Tracker::new(
                settings.lane,
                ports.records.clone(),
                ports.clock.clone(),
                settings.schedule,
            ),
            policy: Mutex::default(),
            ports,
            settings,
        }
    }

    /// It returns `None` if nothing is left to do for this message.
    async fn begin<'a>(&'a self, message: &'a Message) -> PortResult<Option<Attempt<'a>>> {
        let OutboxMessage { delivery, work, retry } =
            OutboxMessage::parse(&message.body).map_err(PortError::Transient)?;
        let record = Loaded::<OutboxRecord>::load(&*self.ports.records, key_of(&delivery.event.id)).await?;
        // Another copy of the message has delivered the event, or has ended the give-up that this one was to retry.
        let is_delivered = !record.value.in_outbox && !delivery.repeat;
        if is_delivered || (retry && record.value.gave_up.is_none()) {
            return Ok(None);
        }
        // A tarball that was staged before a give-up may have expired since.
        let remembered = record.value.delivery.clone().filter(|_| record.value.gave_up.is_none());
        let delivery = Delivery { repeat: delivery.repeat, ..remembered.unwrap_or(delivery) };
        let work = if work == Work::Forward { record.value.work } else { work };
        Ok(Some(Attempt { message, retry, work, delivery, record }))
    }

    /// It returns `None` once the event has been delivered.
    async fn settle(&self, message: &Message, deadline: &Deadline) -> PortResult<Option<Outcome>> {
        let Some(mut attempt) = self.begin(message).await? else { return Ok(Some(Outcome::Done)) };
        let outcome = match self.deliver(&mut attempt, deadline).await {
            Ok(()) => return Ok(None),
            Err(error) => self.after_failure(attempt, error).await?,
        };
        Ok(Some(outcome))
    }

    async fn deliver(&self, attempt: &mut Attempt<'_>, deadline: &Deadline) -> Result<(), TryError> {
        if matches!(attempt.delivery.event.kind(), EventKind::VersionPublished | EventKind::VersionInspected)
        {
            self.check_deny_list(&attempt.delivery.event)?;
        }
        if self.do_work(attempt, deadline).await? {
            self.pass_on(attempt, deadline).await?;
        }
        let key = key_of(&attempt.delivery.event.id);
        Ok(retry_write(&*self.ports.clock, || self.ports.records.delete(&key)).await?)
    }

    /// It returns whether the event is to be passed on.
    async fn do_work(&self, attempt: &mut Attempt<'_>, deadline: &Deadline) -> Result<bool, TryError> {
        let StagerPorts { tarballs, inspection, .. } = &self.ports;
        match (Work::needed_by(&attempt.delivery), tarballs, inspection) {
            (Work::Stage, Some(ports), _) => {
                attempt.work = Work::Stage;
                self.stage(ports, attempt, deadline).await.map(|()| true)
            }
            (Work::Stage | Work::Forward, ..) => Ok(true),
            (Work::Inspect, _, Some(ports)) => self.inspect(ports, attempt, deadline).await,
            (Work::Inspect, _, None) if self.settings.drops_inspections => {
                let Event { name, version, .. } = &attempt.delivery.event;
                let subject = format!("{name}@{}", version.as_deref().unwrap_or_default());
                tracing::warn!("--release-outbox: {} will never be inspected", printable(&subject));
                Ok(false)
            }
            (Work::Inspect, _, None) => {
                Err(PortError::Fatal("this part of npmtail was not given a place for tarballs".into()).into())
            }
        }
    }

    async fn pass_on(&self, attempt: &mut Attempt<'_>, deadline: &Deadline) -> Result<(), TryError> {
        if deadline.has_passed() {
            return Err(TryError::Deadline);
        }
        let Attempt { delivery, record, work, .. } = attempt;
        if let Err(error) = self.ports.sink.deliver(slice::from_ref(delivery)).await.into_result() {
            let remember_work = |record: &mut OutboxRecord| {
                // An inspection is cheap to repeat from its summaries, and that keeps its tarballs afresh.
                if record.in_outbox && *work != Work::Inspect {
                    record.delivery = Some(delivery.clone());
                }
            };
            // If this fails too, the next try only downloads the tarball again.
            let _ = record.update(remember_work).await;
            return Err(error.into());
        }
        Ok(())
    }

    fn check_deny_list(&self, event: &Event) -> Result<(), TryError> {
        let policy = locked(&self.policy).clone();
        let policy = policy.ok_or_else(|| PortError::Transient("the lists could not be read".into()))?;
        match policy.denial(&event.name, event.version.as_deref().unwrap_or_default()) {
            Some(detail) => Err(DeliveryFailure::new(Cause::Denied, &detail).into()),
            None => Ok(()),
        }
    }
}

/// The event's id, in a name that the stager's `group_of` gave.
pub(crate) fn id_in_group(group: &str) -> Option<&str> {
    group.rsplit_once(" (")?.1.strip_suffix(')')
}

#[async_trait]
impl Handler for Stager {
    fn group_of(&self, body: &str) -> Result<String, String> {
        let Event { id, name, version, .. } = OutboxMessage::parse(body)?.delivery.event;
        Ok(format!("{name}@{} ({id})", version.unwrap_or_default()))
    }

    /// A pause holds back only the events that need a tarball, so the worker is not told of it.
    async fn prepare(&self) -> PortResult<Option<Duration>> {
        let policy = self.ports.policy.load().await;
        *locked(&self.policy) = policy.as_ref().ok().cloned();
        policy?;
        if self.ports.tarballs.is_some() || self.ports.inspection.is_some() {
            self.limiter.refresh().await?;
            self.other_origins.refresh().await?;
        }
        Ok(None)
    }

    async fn handle(&self, messages: &[Message], deadline: &Deadline) -> PortResult<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for message in messages {
            match self.settle(message, deadline).await? {
                Some(outcome) => outcomes.push(outcome),
                // The messages of a group are copies of one event.
                None => return Ok(vec![Outcome::Done; messages.len()]),
            }
        }
        Ok(outcomes)
    }

    fn tracker(&self) -> Option<&Tracker> {
        Some(&self.tracker)
    }

    fn wait_for(&self, message: &Message) -> Duration {
        let age = self.ports.clock.now().since(message.first_received);
        self.settings.schedule.wait(age, &*self.ports.random)
    }
}
