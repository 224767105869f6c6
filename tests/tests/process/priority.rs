//! A company's own dependencies come first.

use npmtail_local::{Access, State};
use npmtail_ports::Clock;
use npmtail_sim::RealClock;
use npmtail_tests::{World, specs};
use serde_json::json;

use crate::server::Served;

#[test]
fn a_package_that_a_watch_file_gains_brings_the_release_that_the_feed_has_passed() {
    let world = World::default();
    world.write("names", "first\n");
    let follow = || world.run("follow --once --watch names").events();
    follow();
    world.npm.publish("added", "1.0.0");
    world.npm.publish_with("added", "1.0.1", json!({ "scripts": { "postinstall": "node setup.js" } }));
    assert!(follow().is_empty());

    world.write("names", "first\nadded\n");
    let events = follow();
    assert_eq!(specs(&events), ["added@1.0.0", "added@1.0.1"]);
    assert_eq!(events[1]["signals"], json!(["install-script"]));
}

#[test]
fn a_private_name_that_a_watch_file_gains_is_kept_from_the_registry() {
    let world = World::default();
    world.write(".npmrc", "@corp:registry=http://registry.invalid/\n");
    world.write("names", "first\n");
    let options = "@corp/* --watch names --events all";
    world.once(options);
    world.write("names", "first\n@corp/ui\n@open/ui\n");
    world.once(options);
    assert_eq!(world.npm.fetches("@corp/ui"), 0);
    assert!(world.npm.fetches("@open/ui") > 0);
}

#[test]
fn with_the_budget_nearly_spent_only_the_unwatched_package_waits_and_says_why() {
    let world = World::default();
    world.write("names", "a-quiet-one\nours\n");
    let options = "* --watch names --request-budget 404000 --poll-interval 5s";
    world.once(options);
    let state = State::open(&world.path("npmtail.db"), Access::Visitor).unwrap();
    let spending = state.add_npm_requests(RealClock::default().now(), 400_000);
    tokio::runtime::Runtime::new().unwrap().block_on(spending).unwrap();
    world.once(options);

    world.npm.publish("theirs", "1.0.0");
    world.npm.publish("ours", "1.0.0");
    assert_eq!(world.once(options), ["ours@1.0.0"]);
    let explanation = world.run("explain theirs@1.0.0").stdout;
    assert!(explanation.contains("npmtail holds an unwatched package back"), "{explanation}");
    let status = world.run("status").stdout;
    assert!(status.contains("an unwatched package waits 300s") && !status.contains("polls are"), "{status}");

    // The reason would tell a stranger which names are not watched, and so which are.
    let served = Served::by(&mut world.npmtail(&format!("follow {options} --listen 0 --public")));
    let answer = |name: &str| served.json(&format!("/explain/{name}"), 200).to_string().replace(name, "");
    assert_eq!(answer("theirs"), answer("a-quiet-one"));
}

#[test]
fn the_takeover_of_a_quiet_package_in_a_followed_scope_is_reported() {
    let world = World::default();
    world.npm.publish("@acme/quiet", "1.0.0");
    world.npm.set_maintainers("@acme/quiet", &["owner"]);
    let follow = || world.run("follow @acme/* --once --events maintainers.changed").events();
    assert!(follow().is_empty());

    world.npm.set_maintainers("@acme/quiet", &["intruder"]);
    let events = follow();
    let change = events.iter().find(|event| event["type"] == "maintainers.changed").expect("it is reported");
    assert_eq!((&change["added"], &change["removed"]), (&json!(["intruder"]), &json!(["owner"])));
}
