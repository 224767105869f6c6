use std::time::Duration;

use npmtail_sim::NewVersion;
use npmtail_tests::{World, events_in, specs};

fn publish_round(world: &World, round: usize) {
    for package in 0..30 {
        world
            .npm
            .publish_all(&format!("p{package}"), (0..6).map(|n| NewVersion::new(&format!("{round}.0.{n}"))));
    }
}

/// The output and all its rotated copies.
fn all_output(world: &World) -> String {
    (0..25).map(|round| world.read(&format!("out.{round}"))).chain([world.read("out")]).collect()
}

fn survives_25_kills(options: &str, rotates: bool) {
    let world = World::default();
    let mut in_mid_work = 0;
    for round in 0.. {
        if in_mid_work == 25 {
            break;
        }
        assert!(round < 100, "only {in_mid_work} kills came in mid-work");
        publish_round(&world, round);
        let before = all_output(&world).len();
        let mut follower =
            world.start(&format!("follow --since start --output out --concurrency 2 {options}"));
        follower.await_that("it has written more", |_| all_output(&world).len() > before);
        std::thread::sleep(Duration::from_micros(round as u64 * 370));
        assert_eq!(follower.end_with("KILL").code, None);
        in_mid_work += usize::from(all_output(&world).lines().count() < world.npm.published().len());
        if rotates && round < 25 && round % 3 == 0 {
            std::fs::rename(world.path("out"), world.path(&format!("out.{round}"))).unwrap();
        }
    }
    world.once(&format!("--output out {options}"));
    assert!(specs(&events_in(&all_output(&world))) == world.published());
}

#[test]
fn killed_25_times_it_leaves_each_version_in_the_file_once() {
    survives_25_kills("", false);
}

#[test]
fn so_it_does_when_the_file_is_rotated_after_the_kills() {
    survives_25_kills("", true);
}

#[test]
fn so_it_does_through_the_outbox() {
    survives_25_kills("--stage-dir staged", false);
}

#[test]
fn rotating_the_file_of_a_running_follower_loses_nothing() {
    let world = World::default();
    let mut follower = world.start("follow --since start --output out");
    for round in 0..6 {
        publish_round(&world, round);
        follower.await_that("the new file has lines", |_| !world.read("out").is_empty());
        std::fs::rename(world.path("out"), world.path(&format!("out.{round}"))).unwrap();
    }
    follower
        .await_that("all is written", |_| all_output(&world).lines().count() >= world.npm.published().len());
    follower.stop();
    assert!(specs(&events_in(&all_output(&world))) == world.published());
}
