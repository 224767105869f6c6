//! A team's rule on the bus, with watched files, signals and Slack. The tests share one deployment.

use std::sync::LazyLock;

use npmtail_model::time::HOUR;
use npmtail_ports::{Clock, Queue};
use npmtail_sim::RealClock;
use serde_json::{Value, json};

use crate::harness::{
    App, Deployment, Plan, Site, aws_cli, create_bucket, put_object, queue, root, specs, take_json, until,
    wait,
};

const ARN: &str = "arn:aws:events:us-east-1:000000000000";

struct Story {
    stack: Deployment,
    slack: Site,
    review_queue: String,
    /// What the versions queue got, and what the rule sent on.
    events: Vec<Value>,
    reviewed: Vec<Value>,
}

/// The pattern that users copy from the deployment guide.
fn documented_pattern() -> String {
    pattern_in("docs/deploy.md", "## Rules and replay")
}

fn pattern_in(page: &str, heading: &str) -> String {
    let guide = std::fs::read_to_string(root().join(page)).unwrap();
    let (_, section) = guide.split_once(heading).unwrap();
    let (_, block) = section.split_once("```json").unwrap();
    block.split_once("```").unwrap().0.to_owned()
}

fn add_rule(bus: &str) -> String {
    let anyone = json!({"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": "*"}]});
    let attributes = json!({"Policy": anyone.to_string()}).to_string();
    let name = format!("{bus}-review");
    let queue =
        aws_cli("sqs create-queue --query QueueUrl --queue-name", &[&name, "--attributes", &attributes]);
    aws_cli(
        "events put-rule --name review --event-bus-name",
        &[bus, "--event-pattern", &documented_pattern()],
    );
    let target = format!("Id=review,Arn=arn:aws:sqs:us-east-1:000000000000:{name}");
    aws_cli("events put-targets --rule review --event-bus-name", &[bus, "--targets", &target]);
    queue.as_str().unwrap().to_owned()
}

/// The two events that the rule should send on, by their packages' names.
fn await_messages(url: &str) -> Vec<Value> {
    let mut messages = Vec::new();
    until("the rule has sent two events", || {
        messages.extend(take_json(url));
        messages.len() >= 2
    });
    messages.sort_by_key(|message| message["detail"]["name"].to_string());
    messages
}

static STORY: LazyLock<Story> = LazyLock::new(|| {
    create_bucket("bus-lists");
    let manifest =
        json!({"dependencies": {"hijacked": "^1.0.0", "calm": "1.0.0", "plain": "1.0.0", "padded": "1.0.0"}});
    put_object("bus-lists", "shop/package.json", manifest.to_string());
    let slack = Site::start();
    // Version 1 of the AWS CLI would fetch a value that is a URL.
    let secret = json!({"Name": "slack", "SecretString": format!("{}/T0/B0\n", slack.url)});
    let secret = aws_cli("secretsmanager create-secret --cli-input-json", &[&secret.to_string()]);
    let stack = Plan::new(App::Standalone, "bus")
        .with("ONCE", "true")
        .with("EVENT_BUS_RETENTION", "7d")
        .with("WATCH", "s3://bus-lists/shop/package.json")
        .with("SIGNAL", "install-script,new-dependency")
        .with("INCLUDE", "manifest")
        .with("EVENTS", "all")
        .with("WEBHOOK_FORMAT", "slack")
        .with("WEBHOOK_URL_SECRET_ARN", secret["ARN"].as_str().unwrap())
        .deploy();
    let review_queue = add_rule("bus");
    stack.run("follower");
    for name in ["hijacked", "unwatched"] {
        stack.npm.publish_with(name, "1.0.1", json!({"scripts": {"postinstall": "node setup.js"}}));
    }
    stack.npm.publish_with("calm", "1.0.1", json!({"dependencies": {"left-pad": "1"}}));
    stack.npm.publish("plain", "1.0.1");
    // With so many dependencies the manifest is not read, so its signals are null.
    let padding = Value::from_iter((0..20_001).map(|index| (format!("d{index}"), "1")));
    let padded = json!({"scripts": {"postinstall": "node setup.js"}, "optionalDependencies": padding});
    stack.npm.publish_with("padded", "1.0.1", padded);
    stack.run("follower");
    Story { events: stack.events(), reviewed: await_messages(&review_queue), stack, slack, review_queue }
});

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn watched_versions_with_a_signal_reach_the_queue_and_slack() {
    assert_eq!(specs(&STORY.events), ["calm@1.0.1", "hijacked@1.0.1", "padded@1.0.1"]);
    let hijacked = STORY.events.iter().find(|event| event["name"] == "hijacked").unwrap();
    assert_eq!(hijacked["watchedBy"], json!([{"file": "shop/package.json", "locked": [], "admits": true}]));
    assert_eq!(hijacked["manifest"]["scripts"]["postinstall"], "node setup.js");
    STORY.stack.settle_posts();
    let posts = Vec::from_iter(STORY.slack.visits().iter().map(|post| post.body.parse::<Value>().unwrap()));
    assert!(posts.len() == 3 && posts.iter().all(|post| post["text"].is_string()), "{posts:?}");
    assert_eq!(STORY.stack.npm.fetches("unwatched"), 0);
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn the_documented_rule_gets_the_signal_and_null_signals_and_again_in_a_replay() {
    let [risky, unknown] = &STORY.reviewed[..] else { panic!("{:?}", STORY.reviewed) };
    assert_eq!([&risky["detail-type"], &risky["detail"]["name"]], ["version.published", "hijacked"]);
    assert_eq!(unknown["detail"].get("signals"), Some(&Value::Null));
    assert!(STORY.events.contains(&risky["detail"]));

    let now = RealClock::default().now();
    let replay = format!(
        "events start-replay --replay-name again --event-source-arn {ARN}:archive/bus --event-start-time {} \
         --event-end-time {} --destination Arn={ARN}:event-bus/bus",
        now - HOUR,
        now + HOUR
    );
    aws_cli(&replay, &[]);
    let replayed = await_messages(&STORY.review_queue);
    let gist = |event: &Value| json!([event["replay-name"], event["detail"]]);
    let expected = [risky, unknown].map(|live| json!(["again", live["detail"]]));
    assert_eq!(Vec::from_iter(replayed.iter().map(gist)), expected);
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn the_documented_rule_takes_an_event_that_was_not_compared_but_no_harmless_one() {
    let matches = |detail| pattern_matches(&documented_pattern(), detail);
    assert_eq!(matches(json!({"name": "a"})), true);
    assert_eq!(matches(json!({"name": "a", "previous": "1.0.0", "signals": []})), false);
    assert_eq!(matches(json!({"name": "a", "previous": null, "signals": []})), false);
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn a_webhook_that_is_gone_holds_up_neither_the_queue_nor_the_bus() {
    let receiver = Site::start();
    receiver.set("/hook", 410, "channel_is_archived");
    let stack = Plan::new(App::Standalone, "gone")
        .with("ONCE", "true")
        .with("GIVE_UP_AFTER", "1h")
        .with("EVENT_BUS_RETENTION", "1d")
        .with_webhook(&receiver)
        .deploy();
    let review_queue = add_rule("gone");
    stack.run("follower");
    let publish = |name| {
        stack.npm.publish_with(name, "1.0.1", json!({"scripts": {"postinstall": "node setup.js"}}));
        stack.run("follower");
    };
    publish("first");
    until("the sender logs the receiver's reason", || {
        !receiver.visits().is_empty()
            && json!(stack.logs("sender")).to_string().contains("channel_is_archived")
    });
    publish("second");

    assert_eq!(specs(&stack.events()), ["first@1.0.1", "second@1.0.1"]);
    assert_eq!(await_messages(&review_queue).len(), 2);
    let posts = wait(queue(stack.output("PostsQueueUrl")).depth()).unwrap();
    assert_eq!((posts.ready + posts.waiting, stack.dead_letters()), (2, 0), "both posts are still owed");
}

fn pattern_matches(pattern: &str, detail: Value) -> Value {
    let event = json!({
        "id": "1",
        "account": "000000000000",
        "source": "npmtail",
        "time": "2026-01-01T00:00:00Z",
        "region": "us-east-1",
        "resources": [],
        "detail-type": "version.published",
        "detail": detail,
    });
    let arguments = [pattern, "--event", &event.to_string()];
    aws_cli("events test-event-pattern --query Result --event-pattern", &arguments)
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn the_guides_rule_takes_each_release_of_the_scope_that_its_ci_did_not_make() {
    let pattern = pattern_in("docs/guides/own-packages.md", "## The same on AWS");
    let cases = [
        (json!({"name": "@acme/a", "trustedPublisherId": "PUBLISHER_ID"}), false),
        (json!({"name": "@acme/a", "trustedPublisherId": "another"}), true),
        (json!({"name": "@acme/a", "trustedPublisherId": null}), true),
        (json!({"name": "@acme/a"}), true),
        (json!({"name": "stranger", "trustedPublisherId": null}), false),
    ];
    for (detail, matches) in cases {
        assert_eq!(pattern_matches(&pattern, detail.clone()), matches, "{detail}");
    }
}
