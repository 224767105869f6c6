//! Watched files and folders under a running follower.

use std::fs::{self, File};

use npmtail_tests::World;
use serde_json::json;

/// An npm lockfile that asks for `^1.0.0` of this package, and locks 1.0.0.
pub fn write_lockfile(world: &World, folder: &str, name: &str) {
    let packages =
        json!({"": {"dependencies": {name: "^1.0.0"}}, format!("node_modules/{name}"): {"version": "1.0.0"}});
    fs::create_dir_all(world.path(folder)).unwrap();
    world.write(
        &format!("{folder}/package-lock.json"),
        json!({"lockfileVersion": 3, "packages": packages}).to_string(),
    );
}

#[test]
fn an_event_names_each_file_under_the_folder_that_it_touches() {
    let world = World::default();
    write_lockfile(&world, "code/shop", "widget");
    write_lockfile(&world, "code/shop/node_modules/tool", "other");
    world.write("names", "widget\n");
    world.npm.publish("other", "1.0.1");
    world.npm.publish("widget", "1.0.1");
    let ran = world.run("follow --once --since start --watch code --watch names");
    assert!(
        ran.stderr.contains("code/shop/package-lock.json: npm lockfile, 1 package, none left out"),
        "{ran:?}"
    );
    let watched_by = json!([
        {"file": "code/shop/package-lock.json", "locked": ["1.0.0"], "admits": true},
        {"file": "names", "locked": [], "admits": null},
    ]);
    assert_eq!(Vec::from_iter(ran.events().iter().map(|event| &event["watchedBy"])), [&watched_by]);
}

#[test]
fn a_lockfile_that_appears_in_the_folder_is_watched_and_one_that_goes_is_not() {
    let world = World::default();
    write_lockfile(&world, "code/first", "first");
    let mut follower = world.start("follow --since start --watch code");
    follower.await_that("it has started", |_| world.npm.fetches("first") > 0);
    write_lockfile(&world, "code/second", "second");
    fs::remove_dir_all(world.path("code/first")).unwrap();
    follower.await_log("code/first/package-lock.json has gone");
    follower.await_log("code/second/package-lock.json: npm lockfile");
    world.npm.publish("first", "1.0.1");
    world.npm.publish("second", "1.0.1");
    follower.await_event("second@1.0.1");
    assert_eq!(follower.stop(), ["second@1.0.1"]);
}

#[test]
fn a_watch_file_that_is_deleted_keeps_its_names_and_holds_up_no_other() {
    let world = World::default();
    world.write("one", "first\n");
    world.write("two", "second\n");
    let mut follower = world.start("follow --since start --watch one --watch two");
    follower.await_that("it has started", |_| world.npm.fetches("first") > 0);
    fs::remove_file(world.path("one")).unwrap();
    follower.await_log("cannot read the watched file one");
    world.write("two", "second\nadded\n");
    follower.await_log("packages watched: 3");
    for name in ["first", "added"] {
        world.npm.publish(name, "1.0.0");
        follower.await_event(&format!("{name}@1.0.0"));
    }
}

#[test]
fn a_deny_list_that_becomes_empty_is_a_warning_with_both_counts() {
    let world = World::default();
    world.write("deny", "a\nb\nc\n");
    let mut follower = world.start("follow --since start --deny-list deny");
    follower.await_log("new state");
    world.write("deny", "");
    world.npm.publish("a", "1.0.0");
    follower.await_event("a@1.0.0");
    assert!(follower.stderr().contains("warning: the deny list deny has 0 entries, down from 3"));
}

#[test]
fn a_list_over_the_limit_is_refused_by_its_size() {
    let world = World::default();
    File::create(world.path("huge")).unwrap().set_len(1_000_000_000).unwrap();
    for option in ["--watch", "--deny-list", "--license-list"] {
        world
            .run(&format!("follow --once {option} huge"))
            .failed_saying(&["at 1000 MB", "larger than 128 MB"]);
    }
}
