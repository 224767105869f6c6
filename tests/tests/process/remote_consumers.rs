//! `npmtail events --server`.

use npmtail_sim::NewVersion;
use npmtail_tests::{Ran, Running, World, specs};

use crate::server::{Served, request};

pub fn address_of(follower: &mut Running) -> String {
    follower.await_log("serving at http://");
    follower.stderr().split("serving at http://").nth(1).unwrap().split('/').next().unwrap().to_owned()
}

#[test]
fn a_consumer_of_a_server_writes_each_event_once_through_kills_and_refuses_another_log() {
    let (world, other) = (World::default(), World::default());
    let mut follower = world.start("follow --since start --listen 127.0.0.1:0");
    let consume = format!("events --consumer far --output far --server http://{}", address_of(&mut follower));
    for round in 0..8 {
        let before = world.read("far").len();
        let mut consumer = world.start(&format!("{consume} --follow"));
        for package in 0..10 {
            world.npm.publish_all(
                &format!("p{package}"),
                (0..15).map(|n| NewVersion::new(&format!("{round}.0.{n}"))),
            );
        }
        consumer.await_that("it has written more", |_| world.read("far").len() > before);
    }
    follower.await_that("all is logged", |_| world.run("events --after 1199").stdout.lines().count() == 1);
    assert!(world.run(&consume).succeeded().stderr.contains("may prune past it"), "it has no token");
    assert!(world.read("far") == follower.end_with("TERM").succeeded().stdout);

    other.npm.publish_all("other", (0..1300).map(|n| NewVersion::new(&format!("1.0.{n}"))));
    other.once("--output out");
    let mut follower = other.start("follow --listen 127.0.0.1:0");
    let consume = format!("events --consumer far --server http://{}", address_of(&mut follower));
    world.run(&consume).failed_saying(&["another log", "--drop-consumer far", "--after 0"]);
    world.run(&format!("{consume} --drop-consumer far")).succeeded();
    world.run(&format!("{consume} --after 1301")).failed_saying(&["offsets 1 to 1300"]);
    assert_eq!(world.run(&format!("{consume} --after 1298")).events().len(), 2);
}

const BEARER: &str = "Authorization: Bearer new\r\n";

fn serve(world: &World, options: &str) -> Served {
    let follow = format!("follow --since start --listen 0 {options}");
    Served::by(world.npmtail(&follow).env("NPMTAIL_TOKEN", "old new"))
}

fn consume(world: &World, served: &Served, options: &str) -> Ran {
    let events = format!("events --consumer shop --server http://{} {options}", served.address);
    Ran::of(world.npmtail(&events).env("NPMTAIL_TOKEN", "new unknown"))
}

fn deliver(world: &World, served: &mut Served, name: &str) {
    world.npm.publish(name, "1.0.0");
    served.process.await_event(&format!("{name}@1.0.0"));
}

#[test]
fn a_consumer_of_a_server_shows_with_its_lag_and_holds_back_pruning_until_it_is_dropped() {
    let world = World::default();
    let mut served = serve(&world, "");
    deliver(&world, &mut served, "read");
    consume(&world, &served, "").succeeded();
    deliver(&world, &mut served, "unread");
    assert!(world.run("status").stdout.contains("remote:shop at 1, 1 behind"));
    let metrics = served.ask("/metrics", BEARER).body;
    assert!(metrics.contains("npmtail_consumer_lag{consumer=\"remote:shop\"} 1\n"), "{metrics}");
    served.process.stop();

    world.once("--keep 1ms");
    assert_eq!(specs(&world.run("events").events()), ["unread@1.0.0"]);
    world.run("events --drop-consumer remote:shop").succeeded();
    world.once("");
    assert_eq!(world.run("events").events().len(), 0);
}

#[test]
fn a_server_keeps_a_hundred_consumers_and_no_place_that_its_log_lacks() {
    let world = World::default();
    let served = serve(&world, "");
    let log = world.report("status")["log"]["log"].as_str().unwrap().to_owned();
    let send = |line: String| request(&served.address, &line, BEARER).status;
    let report = |name: &str, offset: u64| send(format!("PUT /consumers/{name}?log={log}&offset={offset}"));
    assert_eq!([report("shop", 7), report("follow", 0), report("a%20b", 0)], [410, 400, 400]);
    assert_eq!(request(&served.address, &format!("PUT /consumers/shop?log={log}&offset=0"), "").status, 401);
    assert!((0..100).all(|number| report(&format!("team-{number}"), 0) == 204));
    assert_eq!([report("shop", 0), report("team-0", 0)], [409, 204]);
    assert_eq!(send("DELETE /consumers/team-0".into()), 204);
    assert_eq!(report("shop", 0), 204);
}

#[test]
fn after_a_restore_the_error_gives_the_command_that_goes_on() {
    let world = World::default();
    let mut served = serve(&world, "");
    deliver(&world, &mut served, "kept");
    world.run("backup saved").succeeded();
    deliver(&world, &mut served, "lost");
    consume(&world, &served, "").succeeded();
    served.process.stop();
    world.run("restore saved").succeeded();
    let mut served = serve(&world, "");
    served.process.await_event("lost@1.0.0");

    consume(&world, &served, "").failed_saying(&["`--drop-consumer shop`", "`--after 1`"]);
    consume(&world, &served, "--drop-consumer shop").succeeded();
    assert_eq!(specs(&consume(&world, &served, "--after 1").events()), ["lost@1.0.0"]);
}
