//! Each guide, played against the fake npm. The guide to AWS is played on the emulator.

use npmtail_model::time::DAY;
use npmtail_ports::Clock;
use npmtail_runtime::SystemClock;
use npmtail_sim::NewVersion;
use npmtail_tests::{Guide, Ran, Running, World, eventually};
use serde_json::{Value, json};

use crate::incident::Chat;
use crate::locks::lock;

const CODE: &str = "module.exports = (name) => `Hello, ${name}`;\n";

fn from_ci(id: &str) -> Value {
    json!({
        "license": "MIT",
        "_npmUser": {"name": "GitHub Actions", "trustedPublisher": {"id": "github", "oidcConfigId": id}},
    })
}

fn ordinary(name: &str, version: &str) -> NewVersion {
    NewVersion::new(version).fields(from_ci("oidc:4f1c")).files(name, &[("index.js", CODE)])
}

/// Widget and gadget have had a version 1.0.0 for a month. The shop locks both, and the blog only widget.
fn world() -> World {
    let world = World::default();
    for name in ["widget", "gadget"] {
        world.npm.publish_all(name, [ordinary(name, "1.0.0").time(Some(SystemClock.now() - DAY * 30))]);
    }
    lock(&world, "shop", "widget@1.0.0 gadget@1.0.0");
    lock(&world, "blog", "widget@1.0.0");
    world
}

/// The same, in a folder that is the shop's checkout.
fn shop() -> World {
    let world = world();
    sh(&world, "mv repos/shop/package-lock.json . && rm -r repos");
    world
}

/// The payload is inert: it loads a module, and calls nothing.
fn hijack(world: &World) {
    let fields =
        json!({"_npmUser": {"name": "old-deploy-token"}, "scripts": {"postinstall": "node setup.js"}});
    let files = [("index.js", CODE), ("setup.js", "const { exec } = require('child_process');\n")];
    world.npm.publish_all("widget", [NewVersion::new("1.0.1").fields(fields).files("widget", &files)]);
}

fn sh(world: &World, script: &str) {
    Ran::of(&mut world.shell(script)).succeeded();
}

fn await_logged(world: &World, options: &str, count: usize) {
    eventually(options, || world.run(&format!("events {options}")).stdout.lines().count() >= count);
}

fn await_files_on_record(world: &World) {
    eventually("the files are on record", || world.run("exposure any --json").stdout.contains("\"asOf\":\""));
}

fn start_follower(guide: &mut Guide) -> Running {
    let mut follower = guide.start().remove(0);
    follower.await_log("new state");
    follower
}

#[test]
fn the_first_ten_minutes() {
    let world = shop();
    let mut guide = Guide::open(&world, "first-steps");
    guide.run();
    guide.start()[0].await_log("serving at http://");
    guide.run();
    hijack(&world);
    guide.run();
    guide.run();
    guide.run();
    guide.run();
}

#[test]
fn gate_pull_requests() {
    let world = shop();
    let mut guide = Guide::open(&world, "pull-requests");
    let identity = "-c user.name=test -c user.email=test@example.invalid";
    sh(&world, &format!("git init -qb main && git add package-lock.json && git {identity} commit -qm shop"));
    guide.run();
    hijack(&world);
    lock(&world, "shop", "widget@1.0.1 gadget@1.0.0");
    sh(&world, "mv repos/shop/package-lock.json .");
    guide.run();
    guide.run();
    guide.run();
}

#[tokio::test(flavor = "multi_thread")]
async fn alert_on_our_dependencies() {
    let world = world();
    let chat = Chat::start().await;
    let mut guide = Guide::open(&world, "alerts");
    let _follower = start_follower(&mut guide);
    await_files_on_record(&world);
    guide.export("NPMTAIL_WEBHOOK", &chat.url);
    let _consumers = guide.start();
    hijack(&world);
    eventually("the chat has heard", || !chat.saying("was published").is_empty());
    guide.shows(&chat.saying("was published")[0]);
    eventually("both consumers are known", || world.report("status")["log"]["consumers"][2].is_object());
    guide.run();
}

#[test]
fn handle_an_incident() {
    let world = world();
    let mut guide = Guide::open(&world, "incident");
    let _follower = start_follower(&mut guide);
    await_files_on_record(&world);
    hijack(&world);
    await_logged(&world, "--type version.inspected", 1);
    for (count, version) in [(1, "1.0.1"), (2, "1.0.0")] {
        lock(&world, "shop", &format!("widget@{version} gadget@1.0.0"));
        await_logged(&world, "--type version.locked", count);
    }
    world.npm.unpublish("widget", "1.0.1");
    await_logged(&world, "--type version.unpublished", 1);
    guide.save("text", "advisory.txt");
    for _ in 0..4 {
        guide.run();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn watch_our_own_packages() {
    let world = World::default();
    let chat = Chat::start().await;
    let mut guide = Guide::open(&world, "own-packages");
    let _follower = start_follower(&mut guide);
    world.npm.publish_with("@acme/ui", "2.0.0", from_ci("oidc:4f1c"));
    await_logged(&world, "", 1);
    guide.run();

    guide.export("NPMTAIL_WEBHOOK", &chat.url);
    let _own = guide.start();
    world.npm.publish("stranger", "1.0.0");
    world.npm.publish_with("@acme/ui", "2.0.1", json!({"_npmUser": {"name": "old-deploy-token"}}));
    eventually("the chat has heard", || !chat.saying("@acme/ui@2.0.1").is_empty());
    guide.shows(&chat.saying("")[0]);
    world.npm.publish_with("@acme/forms", "1.0.0", from_ci("oidc:not-ours"));

    let _private = guide.start();
    assert_eq!(world.npm.fetches("corp-billing"), 0);
    world.npm.publish("corp-billing", "99.0.0");
    eventually("the other two are posted", || chat.saying("").len() == 3);
    assert!(["@acme/forms@1.0.0", "corp-billing@99.0.0"].iter().all(|spec| chat.saying(spec).len() == 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_follower_for_several_teams() {
    let world = shop();
    let chat = Chat::start().await;
    let mut guide = Guide::open(&world, "teams");
    guide.run();
    guide.export("SLACK_URL", &chat.url);
    let _follower = start_follower(&mut guide);
    let teams = guide.start();
    world.npm.publish("plain", "1.0.0");
    hijack(&world);
    eventually("each team has its own", || {
        let lines = |file: &str| world.read(file).lines().count();
        (lines("scanner.jsonl"), lines("shop.log"), chat.saying("widget@1.0.1").len()) == (2, 1, 1)
    });
    eventually("all have reported their place", || {
        let consumers = world.report("status")["log"]["consumers"].clone();
        consumers.as_array().unwrap().iter().filter(|consumer| consumer["offset"] == 2).count() == 4
    });
    assert_eq!((world.npm.requests().packuments, chat.saying("").len()), (2, 1));
    guide.run();
    drop(teams);
    guide.run();
}

#[test]
fn write_a_consumer_and_a_receiver() {
    let world = world();
    let mut guide = Guide::open(&world, "consumers");
    let _follower = start_follower(&mut guide);
    hijack(&world);
    await_logged(&world, "", 1);
    guide.save("js", "consumer.mjs");
    guide.run();
    guide.save("js", "receiver.mjs");
    guide.run();
    let mut receiver = guide.start().remove(0);
    receiver.await_log("listening");
    guide.run();
    guide.shows(&receiver.stderr());
    guide.run();
}

#[test]
fn build_a_catalogue_from_a_list() {
    let world = world();
    world.npm.publish_all("widget", [ordinary("widget", "1.1.0")]);
    world.npm.publish_with("gadget", "2.0.0", json!({"license": "BUSL-1.1"}));
    world.npm.publish("unlisted", "1.0.0");
    let mut guide = Guide::open(&world, "catalogue");
    guide.save("text", "packages.txt");
    guide.save("text", "licenses.txt");
    guide.run();
    guide.run();
    world.npm.publish_all("widget", [ordinary("widget", "1.2.0")]);
    guide.save("bash", "update.sh");

    let scanner = |command: &str| {
        world.write("scan", format!("#!/bin/sh\n{command}\n"));
        sh(&world, "chmod +x scan");
    };
    scanner("false");
    Ran::of(&mut world.shell("sh update.sh"));
    scanner("echo \"scanned $1\"");
    guide.run();
    assert_eq!(Ran::of(&mut world.shell("sh update.sh")).succeeded().stdout, "");
}

#[test]
fn upgrade_back_up_and_troubleshoot() {
    let world = world();
    world.once("");
    let mut guide = Guide::open(&world, "operating");
    guide.run();
    guide.run();
    guide.run();
    world.npm.freeze("widget");
    world.npm.publish_all("widget", [ordinary("widget", "1.1.0")]);
    world.run("follow --once --recheck-base 30s").succeeded();
    guide.run();
    world.npm.thaw("widget");
    guide.run();
}
