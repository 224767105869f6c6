//! `version.locked`.

use std::fs;

use npmtail_sim::Fault;
use npmtail_tests::{World, events_in, specs};
use serde_json::{Map, Value, json};

use crate::{NOTHING, old_version};

const FOLLOW: &str = "follow --watch repos --events version.locked";

/// Writes `repos/REPO/package-lock.json`, which asks for `^1.0.0` of each `NAME@VERSION` and locks that version.
pub fn lock(world: &World, repo: &str, specs: &str) {
    let mut ranges = Map::new();
    let mut packages = Map::new();
    for (name, version) in specs.split_whitespace().map(|spec| spec.rsplit_once('@').unwrap()) {
        ranges.insert(name.into(), json!("^1.0.0"));
        packages.insert(format!("node_modules/{name}"), json!({"version": version}));
    }
    packages.insert(String::new(), json!({"dependencies": ranges}));
    fs::create_dir_all(world.path(&format!("repos/{repo}"))).unwrap();
    let lockfile = json!({"lockfileVersion": 3, "packages": packages});
    // A running follower must never read half of it.
    world.write("next-lockfile", lockfile.to_string());
    fs::rename(world.path("next-lockfile"), world.path(&format!("repos/{repo}/package-lock.json"))).unwrap();
}

/// Widget gained a script in 1.0.1 and kept it in 1.0.2, all years ago. The shop has been seen to lock 1.0.0.
fn world_with_a_baseline() -> World {
    let world = World::default();
    let script = json!({"scripts": {"postinstall": "node setup.js"}});
    let with_script = ["1.0.1", "1.0.2"].map(|version| old_version(version).fields(script.clone()));
    world.npm.publish_all("widget", [old_version("1.0.0")].into_iter().chain(with_script));
    lock(&world, "shop", "widget@1.0.0");
    assert_eq!(specs(&once(&world, "")), NOTHING);
    world
}

fn once(world: &World, options: &str) -> Vec<Value> {
    world.run(&format!("{FOLLOW} --once {options}")).events()
}

#[test]
fn a_version_of_any_age_is_compared_with_what_the_file_locked_before() {
    let world = world_with_a_baseline();
    lock(&world, "shop", "widget@1.0.2");
    lock(&world, "new", "widget@1.0.2");
    let events = once(&world, "--signal install-script");
    assert_eq!(specs(&events), ["version.locked widget@1.0.2"]);
    let event = &events[0];
    assert_eq!(event["file"], "repos/shop/package-lock.json");
    assert_eq!([&event["previous"], &event["signals"]], [&json!("1.0.0"), &json!(["install-script"])]);
    assert_eq!(event["changes"]["scripts"]["postinstall"]["to"], "node setup.js");
    assert_eq!(specs(&once(&world, "")), NOTHING);

    lock(&world, "shop", "widget@1.0.0");
    assert_eq!(specs(&once(&world, "--signal install-script")), NOTHING);
    lock(&world, "shop", "widget@1.0.2");
    assert_ne!(once(&world, "")[0]["id"], event["id"]);
    lock(&world, "shop", "widget@1.0.1");
    assert_eq!(specs(&world.run("follow --once --watch repos").events()), NOTHING);
}

#[test]
fn a_lock_that_is_undone_while_the_registry_is_down_is_reported_after_a_kill() {
    let world = world_with_a_baseline();
    world.npm.fail_registry(Some(Fault::Status(503)));
    let mut follower = world.start(&format!("{FOLLOW} --output events --recheck-base 30s"));
    lock(&world, "shop", "widget@1.0.2");
    follower.await_that("the lock is on record", |_| world.run("exposure widget@1.0.2").code == Some(1));
    follower.end_with("KILL");
    lock(&world, "shop", "widget@1.0.0");
    assert_eq!(world.read("events"), "");

    world.npm.fail_registry(None);
    once(&world, "--output events --signal install-script");
    let events = events_in(&world.read("events"));
    assert_eq!(specs(&events), ["version.locked widget@1.0.2"]);
    assert_eq!(events[0]["signals"], json!(["install-script"]));
}

#[test]
fn a_lock_whose_signals_cannot_be_told_passes_every_signal() {
    let world = world_with_a_baseline();
    world.npm.unpublish("widget", "1.0.2");
    world.npm.publish_all("down", [old_version("1.0.0")]);
    world.npm.fail("down", Fault::Status(503));
    lock(&world, "shop", "widget@1.0.2 down@1.0.0 absent@1.0.0");
    let mut follower = world.start(&format!("{FOLLOW} --signal trust-drop"));
    follower.await_that("all three have come", |follower| follower.printed().len() == 3);
    for event in follower.end_with("TERM").events() {
        assert_eq!([&event["type"], &event["signals"]], [&json!("version.locked"), &Value::Null]);
    }
}

#[test]
fn a_file_that_is_absent_or_broken_for_a_while_goes_on_locking_what_it_did() {
    let world = world_with_a_baseline();
    lock(&world, "other", "other@1.0.0");
    fs::remove_file(world.path("repos/shop/package-lock.json")).unwrap();
    once(&world, "");
    world.write("repos/shop/package-lock.json", "{\"lockfileVersion\": 3, \"pack");
    once(&world, "");
    lock(&world, "shop", "widget@1.0.0");
    assert_eq!(specs(&once(&world, "")), NOTHING);

    let report: Value = world.run("exposure widget@1.0.0 --json").stdout.parse().unwrap();
    let locked = report["versions"][0]["files"][0]["locked"].as_array().unwrap();
    assert_eq!(Vec::from_iter(locked.iter().map(|period| &period["to"])), [&Value::Null]);
    let gaps = report["files"][1]["gaps"].as_array().unwrap();
    assert_eq!(Vec::from_iter(gaps.iter().map(|gap| &gap["reason"])), ["absent", "unreadable"]);
    assert!(gaps[1]["to"].is_string(), "{report}");
}

#[test]
fn the_registry_never_hears_of_a_private_name_that_a_file_locks() {
    let world = world_with_a_baseline();
    world.write("repos/shop/.npmrc", "@acme:registry=http://registry.invalid/\n");
    lock(&world, "shop", "widget@1.0.0 @acme/secret@1.0.0");
    assert_eq!(specs(&once(&world, "")), NOTHING);
    assert_eq!(world.npm.fetches("@acme/secret"), 0);
    assert_eq!(world.run("exposure @acme/secret@1.0.0").code, Some(1));
}
