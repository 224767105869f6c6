//! The one webhook sender, fed from the log as under `follow` and `events`, and from a queue as on AWS.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use npmtail_log::webhook::{Order, Sender, SenderPorts, SenderSettings, SetAsideEvents};
use npmtail_log::{
    Consumer, Cursor, CursorOnly, CursorStore, Destination, EventLog, FOLLOW, FOLLOW_WEBHOOK, Logged, Query,
};
use npmtail_model::event::{Event, SharedChange};
use npmtail_model::time::Timestamp;
use npmtail_pipeline::health::{Cause, Observations};
use npmtail_pipeline::{Config, Deployment, Host, OwnConsumers, Pipeline, Ports, Queues};
use npmtail_ports::schedule::Schedule;
use npmtail_ports::{Chat, PortResult, RequestCounter, Webhook, WebhookError, locked};
use npmtail_sim::fakes::{MemoryCursorStore, MemoryLog, VirtualClock};

use crate::rig::*;

#[derive(Clone, Copy, Default)]
struct Behaviour {
    /// Beyond one post a second, it answers 429.
    is_limited: bool,
    latency: Duration,
    is_chat: bool,
    /// What it answers to every post.
    status: Option<u16>,
    /// What its 429s ask for, if that is not a second.
    pause: Option<Duration>,
    /// What it answers for a package whose name starts with `bad`.
    status_of_bad: Option<u16>,
}

struct Receiver {
    clock: Arc<VirtualClock>,
    behaviour: Mutex<Behaviour>,
    posts: Mutex<usize>,
    /// The name of each accepted event, with the time.
    accepted: Mutex<Vec<(String, Duration)>>,
}

#[async_trait]
impl Webhook for Receiver {
    async fn post(&self, _id: &str, json: &str) -> Result<(), WebhookError> {
        let behaviour = *locked(&self.behaviour);
        *locked(&self.posts) += 1;
        self.clock.sleep(behaviour.latency).await;
        let name = serde_json::from_str::<Event>(json).unwrap().name;
        let now = self.clock.monotonic();
        let mut accepted = locked(&self.accepted);
        let is_too_soon = behaviour.is_limited && accepted.last().is_some_and(|(_, at)| now < *at + SECOND);
        let of_bad = behaviour.status_of_bad.filter(|_| name.starts_with("bad"));
        let Some(status) = behaviour.status.or(is_too_soon.then_some(429)).or(of_bad) else {
            accepted.push((name, now));
            return Ok(());
        };
        let message = format!("the receiver answered {status}: some_reason");
        let retry_after = (status == 429).then(|| behaviour.pause.unwrap_or(SECOND));
        Err(WebhookError { message, status: Some(status), retry_after })
    }

    fn as_chat(&self) -> Option<&dyn Chat> {
        locked(&self.behaviour).is_chat.then_some(self)
    }
}

#[async_trait]
impl Chat for Receiver {
    async fn post_together(&self, _change: &SharedChange, events: &[&str]) -> Result<(), WebhookError> {
        self.post("", events[0]).await?;
        for json in &events[1..] {
            let name = serde_json::from_str::<Event>(json).unwrap().name;
            locked(&self.accepted).push((name, self.clock.monotonic()));
        }
        Ok(())
    }
}

struct NoRequests;

#[async_trait]
impl RequestCounter for NoRequests {
    async fn this_month(&self, _now: Timestamp) -> PortResult<u64> {
        Ok(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Feeding {
    Log,
    Queue,
}

const BOTH: [Feeding; 2] = [Feeding::Log, Feeding::Queue];

struct Setup {
    rig: Rig,
    feeding: Feeding,
    log: Arc<MemoryLog>,
    receiver: Arc<Receiver>,
    /// In place of an output that takes everything.
    output: Option<Arc<dyn Destination>>,
}

impl Setup {
    async fn new(feeding: Feeding, behaviour: Behaviour) -> Self {
        let rig = Rig { posts: true, ..Rig::started().await };
        let clock = rig.clock.clone();
        let log = Arc::new(MemoryLog::new(clock.clone()));
        let receiver =
            Receiver { clock, behaviour: behaviour.into(), posts: 0.into(), accepted: Mutex::default() };
        Self { rig, feeding, log, receiver: Arc::new(receiver), output: None }
    }

    fn cursor(&self, consumer: &'static str) -> Arc<MemoryCursorStore> {
        Arc::new(MemoryCursorStore { log: self.log.clone(), consumer })
    }

    fn pipeline(&self) -> Pipeline {
        let mut config = self.rig.config();
        let mut ports =
            Ports { webhook: self.rig.posts.then(|| self.receiver.clone() as _), ..self.rig.ports() };
        if self.feeding == Feeding::Log {
            config = Config { host: Host::Process { idle_wait: HOUR }, concurrency: 20, ..config };
            let queues = Queues::new(self.rig.spy.clone());
            ports.deployment = Deployment { queues, log: Some(self.log.clone()), ..ports.deployment };
            ports.request_count = Arc::new(NoRequests);
            ports.sink = Some(self.log.clone());
            ports.consumers = Some(OwnConsumers {
                output: self.output.clone().unwrap_or_else(|| Arc::new(CursorOnly(self.cursor(FOLLOW)))),
                output_cursor: self.cursor(FOLLOW),
                webhook_cursor: self.cursor(FOLLOW_WEBHOOK),
            });
        }
        Pipeline::build(config, move |_| ports.clone())
    }

    async fn follow(&self, duration: Duration) {
        let pipeline = self.pipeline();
        let stop = self.rig.within(duration);
        if self.feeding == Feeding::Log {
            return pipeline.run(Mode::Polling, &stop).await.unwrap();
        }
        let invoking = async {
            let worker = pipeline.worker(Lane::Posts);
            while let Some(batch) = stop.within(self.rig.post_queue.receive(10, HOUR)).await {
                let batch = batch.unwrap();
                let mut handles = Vec::from_iter(batch.iter().map(|message| message.handle.clone()));
                let result = worker.run_batch(batch, &self.rig.within(MINUTE * 4), SECOND * 30).await;
                handles.retain(|handle| !result.unfinished.contains(handle));
                self.rig.post_queue.delete(&handles).await.unwrap();
            }
        };
        let (processor, auditor, never) =
            (pipeline.worker(Lane::Requests), pipeline.auditor(), CancellationToken::new());
        let following = pipeline.follower().follow(&stop);
        let ran =
            tokio::join!(following, processor.run(LOOP, &stop, &never), auditor.run(HOUR, &stop), invoking);
        assert_eq!(ran, (Ok(()), Ok(()), Ok(()), ()));
    }

    /// As `events --webhook --consumer team` does. It returns once it has caught up.
    async fn read_in_order(&self) {
        let ports = SenderPorts {
            webhook: self.receiver.clone(),
            records: self.rig.records.clone(),
            metrics: self.rig.metrics.clone(),
            clock: self.rig.clock.clone(),
        };
        let settings =
            SenderSettings { consumer: "team".into(), order: Order::Kept, schedule: Schedule::default() };
        let consumer = Consumer {
            log: self.log.clone(),
            query: Query::default(),
            cursor: self.cursor("team").load().await.unwrap(),
            watch_list: None,
            webhook: Some(Arc::new(Sender::new(ports, settings))),
            destination: Arc::new(CursorOnly(self.cursor("team"))),
            clock: self.rig.clock.clone(),
        };
        let finish = CancellationToken::new();
        finish.cancel();
        consumer.run(&self.rig.within(DAY), &finish).await.unwrap();
    }

    fn behave(&self, behaviour: Behaviour) {
        *locked(&self.receiver.behaviour) = behaviour;
    }

    /// It also checks that no event was accepted twice.
    fn accepted(&self) -> Vec<String> {
        let names = Vec::from_iter(locked(&self.receiver.accepted).iter().map(|(name, _)| name.clone()));
        assert_eq!(BTreeSet::from_iter(&names).len(), names.len(), "{:?} repeated an event", self.feeding);
        names
    }

    async fn set_aside(&self, consumer: &str) -> Vec<String> {
        let events = SetAsideEvents { records: &*self.rig.records, consumer }.all().await.unwrap();
        events.iter().map(|(_, event)| event.subject()).collect()
    }

    /// The messages of the problems that the webhook causes.
    async fn problems(&self) -> String {
        let health = self.pipeline().deployment().health(&Observations::default()).await;
        let of_webhook = health.problems.into_iter().filter(|problem| problem.cause == Cause::Webhook);
        of_webhook.map(|problem| problem.message).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_takes_one_event_a_second_gets_one_a_second() {
    for feeding in BOTH {
        let setup = Setup::new(feeding, Behaviour { is_limited: true, ..Behaviour::default() }).await;
        setup.rig.publish_many("widget", 300);
        setup.follow(SECOND * 310).await;
        assert_eq!(setup.accepted().len(), 300, "{feeding:?}");
        assert!(*locked(&setup.receiver.posts) < 700, "{feeding:?} asked too often");
    }
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_takes_two_seconds_a_post_gets_several_events_a_second() {
    for feeding in BOTH {
        let setup = Setup::new(feeding, Behaviour { latency: SECOND * 2, ..Behaviour::default() }).await;
        setup.rig.publish_many("widget", 280);
        setup.follow(MINUTE).await;
        assert_eq!(setup.accepted().len(), 280, "{feeding:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_is_refused_is_set_aside_visibly_and_comes_once_the_receiver_is_mended() {
    for feeding in BOTH {
        let setup = Setup::new(feeding, Behaviour { status_of_bad: Some(400), ..Behaviour::default() }).await;
        setup.rig.npm.publish("bad", "1.0.0");
        setup.rig.publish_many("good", 30);
        setup.follow(MINUTE * 10).await;
        assert_eq!(setup.accepted().len(), 30, "{feeding:?}");
        assert_eq!(setup.set_aside(FOLLOW).await, ["bad@1.0.0"]);
        assert!(setup.problems().await.contains("bad@1.0.0"), "{feeding:?}");
        let explanation = setup.pipeline().deployment().explain("bad", Some("1.0.0")).await.unwrap();
        assert_eq!((explanation.verdict, explanation.reason), (Verdict::Waiting, Some("Webhook")));

        setup.follow(DAY * 2).await;
        setup.behave(Behaviour::default());
        setup.follow(DAY * 3).await;
        assert_eq!(setup.accepted().len(), 31, "{feeding:?}");
        assert_eq!(setup.problems().await, "");
    }
}

#[tokio::test(start_paused = true)]
async fn posts_that_have_waited_for_days_all_reach_a_receiver_that_is_mended_but_limited() {
    for feeding in BOTH {
        let setup = Setup::new(feeding, Behaviour { status: Some(503), ..Behaviour::default() }).await;
        setup.rig.publish_many("widget", 100);
        setup.follow(HOUR * 26).await;
        assert!(setup.problems().await.contains("503"), "{feeding:?}");
        setup.behave(Behaviour { is_limited: true, ..Behaviour::default() });
        let (auditor, deadline) = (setup.pipeline().auditor(), setup.rig.within(HOUR));
        tokio::join!(auditor.audit(None, false, &deadline, &|_| {}), setup.follow(MINUTE * 20)).0.unwrap();
        assert_eq!(setup.accepted().len(), 100, "{feeding:?}");
        assert_eq!(setup.problems().await, "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_is_gone_is_probed_rarely_with_its_reason_shown_and_holds_up_nothing_else() {
    for feeding in BOTH {
        let setup = Setup::new(feeding, Behaviour { status: Some(410), ..Behaviour::default() }).await;
        setup.rig.publish_many("widget", 100);
        setup.follow(HOUR * 2).await;
        assert!(*locked(&setup.receiver.posts) < 40, "{feeding:?}: {:?}", setup.receiver.posts);
        assert!(setup.problems().await.contains("some_reason"), "{feeding:?}");
        let output = setup.cursor(FOLLOW).load().await.unwrap();
        assert_eq!(output.map_or(setup.rig.emitted().len(), |cursor| cursor.offset as usize), 100);
    }
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_keeps_asking_for_a_pause_of_minutes_is_a_problem() {
    for feeding in BOTH {
        let behaviour = Behaviour { status: Some(429), pause: Some(MINUTE * 4), ..Behaviour::default() };
        let setup = Setup::new(feeding, behaviour).await;
        setup.rig.npm.publish("widget", "1.0.0");
        setup.follow(MINUTE * 30).await;
        assert!(setup.problems().await.contains("429"), "{feeding:?}");
    }
}

struct FullDisk;

#[async_trait]
impl Destination for FullDisk {
    async fn take(&self, _events: &[Logged], _next: &Cursor) -> PortResult<()> {
        Err(outage())
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_is_not_pruned_before_the_output_has_saved_its_first_cursor() {
    let mut setup = Setup::new(Feeding::Log, Behaviour::default()).await;
    setup.rig.config.keep = MINUTE;
    setup.output = Some(Arc::new(FullDisk));
    setup.rig.npm.publish("widget", "1.0.0");
    setup.follow(MINUTE * 10).await;
    assert_eq!(setup.log.read(&Query::default()).await.unwrap().events.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reader_keeps_its_order_but_for_an_event_that_always_fails() {
    for status in [400, 500] {
        let mut setup =
            Setup::new(Feeding::Log, Behaviour { status_of_bad: Some(status), ..Behaviour::default() }).await;
        setup.rig.posts = false;
        for name in ["a", "bad", "c", "d", "e"] {
            setup.rig.npm.publish(name, "1.0.0");
            setup.follow(SECOND).await;
        }
        setup.read_in_order().await;
        assert_eq!(setup.accepted(), ["a", "c", "d", "e"], "{status}");
        setup.rig.wait(MINUTE).await;
        assert_eq!(setup.set_aside("team").await, ["bad@1.0.0"], "{status}");
        setup.behave(Behaviour::default());
        setup.read_in_order().await;
        assert_eq!(setup.accepted(), ["a", "c", "d", "e", "bad"], "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn events_that_wait_for_a_webhook_which_the_run_lacks_are_named_and_kept() {
    let mut setup = Setup::new(Feeding::Log, Behaviour { status: Some(503), ..Behaviour::default() }).await;
    setup.rig.npm.publish("widget", "1.0.0");
    setup.follow(SECOND).await;
    setup.rig.posts = false;
    setup.follow(MINUTE * 20).await;
    assert!(setup.problems().await.contains("--webhook"));
    setup.rig.posts = true;
    setup.behave(Behaviour::default());
    setup.follow(SECOND).await;
    assert_eq!(setup.accepted(), ["widget"]);
}

#[tokio::test(start_paused = true)]
async fn an_operator_can_discard_an_event_that_the_receiver_will_never_take() {
    for feeding in BOTH {
        let setup = Setup::new(feeding, Behaviour { status_of_bad: Some(400), ..Behaviour::default() }).await;
        setup.rig.npm.publish("bad", "1.0.0");
        setup.follow(HOUR).await;
        assert_eq!(setup.pipeline().deployment().discard_posts(&["bad@1.0.0"]).await, Ok(1));
        setup.follow(DAY * 3).await;
        assert_eq!(
            (setup.set_aside(FOLLOW).await, setup.problems().await),
            (vec![], String::new()),
            "{feeding:?}"
        );
    }
}

impl Setup {
    fn infect(&self, name: &str, script: &str) {
        self.rig.npm.publish_with(name, "1.0.0", json!({ "scripts": { "postinstall": script } }));
    }

    fn time_of(&self, name: &str) -> Duration {
        locked(&self.receiver.accepted).iter().find(|(accepted, _)| accepted == name).unwrap().1
    }
}

#[tokio::test(start_paused = true)]
async fn a_worm_takes_a_few_chat_messages_and_holds_back_no_first_alert() {
    let mut setup = Setup::new(Feeding::Log, Behaviour { is_chat: true, ..Behaviour::default() }).await;
    setup.rig.config.follower.poll_interval = SECOND;
    let spreading = async {
        for number in 0..127 {
            setup.infect(&format!("victim{number}"), "node worm.js");
            if number == 100 {
                setup.infect("unrelated", "node other.js");
            }
            setup.rig.wait(SECOND * 2).await;
        }
    };
    tokio::join!(spreading, setup.follow(MINUTE * 5));
    assert_eq!(setup.accepted().len(), 128);
    assert!(*locked(&setup.receiver.posts) <= 13, "{:?}", setup.receiver.posts);
    assert!(setup.time_of("victim0") <= SECOND && setup.time_of("unrelated") <= SECOND * 201);
}

#[tokio::test(start_paused = true)]
async fn events_that_wait_with_the_same_change_share_a_message_however_they_are_fed() {
    let chat = Behaviour { is_chat: true, is_limited: true, ..Behaviour::default() };
    for (feeding, is_reader) in [(Feeding::Log, false), (Feeding::Log, true), (Feeding::Queue, false)] {
        let mut setup = Setup::new(feeding, chat).await;
        setup.rig.posts = !is_reader;
        for number in 0..60 {
            setup.infect(&format!("victim{number}"), ["node worm.js", "node other.js"][number % 2]);
        }
        setup.follow(MINUTE).await;
        if is_reader {
            setup.read_in_order().await;
        }
        assert_eq!(setup.accepted().len(), 60, "{feeding:?}");
        assert!(*locked(&setup.receiver.posts) < 30, "{feeding:?}: {:?}", setup.receiver.posts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_post_that_cannot_be_queued_arrives_once_even_if_npm_removes_the_version() {
    let setup = Setup::new(Feeding::Queue, Behaviour::default()).await;
    // This stands in for a queue of posts that refuses the package's messages.
    let mut ports = setup.rig.ports();
    ports.deployment.queues.set(Lane::Posts, setup.rig.spy.clone());
    let broken = Pipeline::build(setup.rig.config(), move |_| ports.clone());
    for name in ["removed", "stays"] {
        setup.rig.npm.publish(name, "1.0.0");
        setup.rig.poll().await;
        setup.rig.quirks().refuses = Some(name);
        setup.rig.drain_with(broken.worker(Lane::Requests)).await.unwrap();
    }
    setup.rig.quirks().refuses = None;
    setup.rig.npm.unpublish("removed", "1.0.0");

    setup.follow(MINUTE * 10).await;
    assert_eq!(setup.accepted(), ["stays"]);
    assert!(setup.problems().await.contains("removed@1.0.0"));
    setup.follow(DAY * 2).await;
    assert_eq!(setup.accepted(), ["stays", "removed"]);
    assert_eq!(setup.problems().await, "");
}
