use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use npmtail_sim::{Fault, NewVersion};
use npmtail_tests::{Ran, Running, World, eventually, specs};

use crate::NOTHING;

#[test]
fn the_first_run_at_now_only_sets_a_starting_point() {
    let world = World::default();
    world.npm.publish("before", "1.0.0");
    let first = world.run("follow --once").succeeded();
    assert!(first.stdout.is_empty() && first.stderr.contains("starting point"), "{first:?}");
    assert!(first.stderr.contains(world.server.registry_url()));
    world.npm.publish("after", "1.0.0");
    assert_eq!(world.once(""), ["after@1.0.0"], "--since applies to a new state only");
}

#[test]
fn ctrl_c_and_sigterm_stop_it_cleanly_and_a_hanging_fetch_stays_owed() {
    for signal in ["INT", "TERM"] {
        let world = World::default();
        world.npm.fail("widget", Fault::Hang);
        world.npm.publish("widget", "1.0.0");
        let follower = world.start("follow --since start");
        eventually("the fetch has begun", || world.npm.fetches("widget") == 1);
        assert!(follower.end_with(signal).events().is_empty());
        assert!(!world.path("npmtail.db-wal").exists(), "the one file is the whole state");
        world.npm.heal("widget");
        assert_eq!(world.once(""), ["widget@1.0.0"]);
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_what_was_not_written_stays_undelivered() {
    let world = World::default();
    world.npm.publish_all("widget", (0..2000).map(|n| NewVersion::new(&format!("1.0.{n}"))));
    let piped =
        Ran::of(&mut world.shell("set -o pipefail; npmtail follow --since start | head -n 1")).succeeded();
    assert!(!piped.stderr.contains("error"), "{}", piped.stderr);
    let rest = world.once("");
    // A pipe takes 64 KB that its reader may never look at.
    assert!((1700..2000).contains(&rest.len()), "{}", rest.len());
    assert!(!rest.contains(&specs(&piped.events())[0]));
}

#[test]
fn a_closed_pipe_is_noticed_without_another_event() {
    let world = World::default();
    world.npm.publish("widget", "1.0.0");
    let piped = Ran::of(&mut world.shell("set -o pipefail; npmtail follow --since start | head -n 1"));
    assert_eq!(specs(&piped.events()), ["widget@1.0.0"]);
}

#[test]
fn a_second_follower_on_the_same_state_is_refused() {
    let world = World::default();
    let mut first = world.start("follow");
    first.await_log("new state");
    std::os::unix::fs::symlink(world.path("npmtail.db"), world.path("alias.db")).unwrap();
    for state in ["npmtail.db", "alias.db"] {
        world.run(&format!("follow --once --state {state}")).failed_saying(&["already running", "Stop it"]);
    }
    first.stop();
    assert_eq!(world.once(""), NOTHING);
}

#[test]
fn options_can_be_variables_and_an_empty_one_is_unset() {
    let world = World::default();
    ["a", "b", "c"].iter().for_each(|name| _ = world.npm.publish(name, "1.0.0"));
    let variables = [
        ("NPMTAIL_ONCE", "1"),
        ("NPMTAIL_SINCE", "start"),
        ("NPMTAIL_PACKAGE", "a,c"),
        ("NPMTAIL_WINDOW", ""),
    ];
    assert_eq!(specs(&Ran::of(world.npmtail("follow").envs(variables)).events()), ["a@1.0.0", "c@1.0.0"]);
}

#[test]
fn the_registry_defaults_to_npms_setting_and_without_npm_the_error_names_the_flag() {
    let world = World::default();
    world.npm.publish("widget", "1.0.0");
    let follow = || {
        Ran::of(
            world
                .npmtail("follow --once --since start")
                .env_remove("NPMTAIL_REGISTRY_URL")
                .env("PATH", world.path("")),
        )
    };
    follow().failed_saying(&["--registry-url"]);
    // By a shell, since a file that this process has open for writing cannot be run.
    let stub = format!(
        "printf '#!/bin/sh\\n[ \"$*\" = \"config get registry\" ] && echo {}' > npm",
        world.server.registry_url()
    );
    Ran::of(&mut world.shell(&stub)).succeeded();
    std::fs::set_permissions(world.path("npm"), Permissions::from_mode(0o755)).unwrap();
    assert_eq!(specs(&follow().events()), ["widget@1.0.0"]);
}

#[test]
#[ignore = "needs util-linux's script; scripts/test.sh runs it"]
fn a_terminal_gets_a_live_status_line_and_a_pipe_does_not() {
    let world = World::default();
    (0..40).for_each(|n| _ = world.npm.publish(&format!("p{n}"), "1.0.0"));
    let mut script = world.program("script");
    script.args(["-qec", "npmtail follow --once --since start --concurrency 1 --max-rate 20", "/dev/null"]);
    let screen = Running::of(&mut script).wait().succeeded().stdout;
    for shown in ["position ", "backlog ", "waiting ", "delivered ", "catching up"] {
        assert!(screen.contains(shown), "no {shown:?} in {screen:?}");
    }
    assert!(!world.run("follow --once").succeeded().stderr.contains(['\r', '\x1b']));
}
