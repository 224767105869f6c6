//! `--public`. A marker is planted in every private thing, and every route is searched for each.

use std::net::TcpListener;

use npmtail_model::time::HOUR;
use npmtail_ports::Clock;
use npmtail_runtime::SystemClock;
use npmtail_sim::{Fault, NewVersion};
use npmtail_tests::{World, eventually};
use serde_json::json;

use crate::server::Served;

/// All that the routes say, without the names that the questions themselves hold.
fn everything(served: &Served) -> String {
    let described = served.urls().into_iter().filter(|(url, _)| url != "/openapi.json").map(|(url, _)| url);
    let questions = [
        "/events?before=newest",
        "/events?watched=true",
        "/events?type=version.locked",
        "/explain/denied@1.0.0",
        "/explain/gadget",
    ];
    let urls = described.chain(questions.map(String::from));
    urls.map(|url| served.ask(&url, "").body).collect()
}

/// The URL of a receiver that hangs up on every post.
fn broken_receiver() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    url
}

fn lockfile(names: &[&str]) -> String {
    let mut packages = json!({ "": {} });
    for name in names {
        packages[format!("node_modules/{name}")] = json!({ "version": "1.0.0" });
    }
    json!({ "lockfileVersion": 3, "packages": packages }).to_string()
}

/// Returns the markers that were found while the follower was healthy, or after it had become unhealthy.
fn markers_shown(options: &str) -> (Vec<&'static str>, World, Served) {
    let world = World::default();
    world.write("marker-file.json", lockfile(&["gadget", "marker-watched"]));
    world.write("deny.txt", "denied # marker-comment\n");
    world.npm.publish("marker-locked", "1.0.0");
    let webhook = broken_receiver();
    let follow = format!(
        "follow * --since now --listen 0 --events all --watch marker-file.json --deny-list deny.txt \
         --stage-dir marker-stage --include manifest --webhook {webhook} --webhook-format slack {options}"
    );
    let mut served = Served::by(&mut world.npmtail(&follow));
    world.npm.publish("denied", "1.0.0");
    world.npm.publish("gadget", "1.0.1");
    served.process.await_event("gadget@1.0.1");
    world.run("events --consumer marker-consumer").succeeded();
    eventually("the refusal is stored", || world.report("explain denied@1.0.0")["verdict"] == "filtered");
    eventually("the files are recorded", || world.run("exposure gadget").code == Some(1));
    let mut said = everything(&served);

    world.write("marker-file.json", lockfile(&["gadget", "marker-watched", "marker-locked"]));
    served.process.await_event("marker-locked@1.0.0");
    world.npm.fail_feed(Some(Fault::Status(503)));
    std::fs::remove_file(world.path("marker-file.json")).unwrap();
    eventually("it is unhealthy in several ways", || {
        let status = served.json("/status", 200);
        let has = |cause: &str| status["causes"].as_array().unwrap().contains(&json!(cause));
        has("lists") && has("webhook") && status["warnings"] != json!([])
    });
    said += &everything(&served);
    assert!(said.contains("gadget@1.0.1"), "{said}");
    (MARKERS.into_iter().filter(|marker| said.contains(marker)).collect(), world, served)
}

/// The registry, the feed and the webhook are all on 127.0.0.1.
const MARKERS: [&str; 6] = [
    "marker-file",
    "marker-comment",
    "marker-stage",
    "marker-consumer",
    "version.locked\",\"file",
    "127.0.0.1",
];

#[test]
fn a_private_server_shows_every_marker() {
    assert_eq!(markers_shown("").0, MARKERS);
}

#[test]
fn a_public_server_shows_no_marker_and_answers_alike_for_a_watched_name_and_any_other() {
    let (shown, _world, served) = markers_shown("--public");
    assert_eq!(shown, [""; 0]);
    assert!(!everything(&served).contains("marker-watched"));
    let answer = |name: &str| served.ask(&format!("/explain/{name}"), "").body.replace(name, "");
    assert_eq!(answer("marker-watched"), answer("stranger"));
    assert_eq!(answer("denied"), answer("stranger"));
    let page = served.json("/events?package=gadget", 200);
    npmtail_tests::events_in(&format!("{}\n", page["events"][0]));
}

#[test]
fn a_public_server_shows_no_signal_that_comes_from_a_locked_version() {
    let world = World::default();
    world.write("package-lock.json", lockfile(&["gadget"]));
    let script = json!({"scripts": {"postinstall": "node setup.js"}});
    let hours_ago =
        |version, hours: u32| NewVersion::new(version).time(Some(SystemClock.now() - HOUR * hours));
    let hijacked = |version, hours| hours_ago(version, hours).fields(script.clone());
    world.npm.publish_all("gadget", [hours_ago("1.0.0", 3), hijacked("1.0.1", 2), hijacked("1.0.2", 1)]);
    let mut served = Served::by(
        &mut world.npmtail("follow * --since start --watch package-lock.json --listen 0 --public"),
    );
    served.process.await_event("gadget@1.0.2");
    assert_eq!(world.run("events --signal install-script").events().len(), 2);
    assert_eq!(served.json("/events", 200)["events"][2]["signals"], json!([]));
    let risky = served.json("/events?signal=install-script", 200);
    assert_eq!(npmtail_tests::specs(risky["events"].as_array().unwrap()), ["gadget@1.0.1"]);
    served.json("/diff/gadget@1.0.1", 403);

    // A page that stopped at the hidden match would point right at it.
    world.npm.publish("later", "1.0.0");
    served.process.await_event("later@1.0.0");
    let page = served.json("/events?signal=install-script&after=2&limit=1", 200);
    assert_eq!((&page["events"], &page["next"]), (&json!([]), &json!(4)));
}
