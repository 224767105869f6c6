use npmtail_model::time::HOUR;
use npmtail_ports::Clock;
use npmtail_runtime::SystemClock;
use npmtail_sim::{Fault, NewVersion};
use npmtail_tests::{World, specs};
use serde_json::json;

const PLAIN: &str = "module.exports = 1;\n";
const SPAWNS: &str = "module.exports = 1;\nconst { exec } = require('child_process');\n";

/// The second release of `widget` gains a capability, which its manifest does not show.
fn hijacked() -> World {
    let world = World::default();
    let old = NewVersion::new("1.0.0").time(Some(SystemClock.now() - HOUR * 48));
    world.npm.publish_all("widget", [old.files("widget", &[("index.js", PLAIN)])]);
    world.npm.publish_all("widget", [NewVersion::new("1.0.1").files("widget", &[("index.js", SPAWNS)])]);
    world
}

const FOLLOW: &str = "follow --once --since start --published-after 1h";

#[test]
fn an_inspection_follows_its_release_with_the_evidence_and_status_shows_what_is_kept() {
    let world = hijacked();
    world.write("watched.txt", "widget\n");
    world.npm.publish("unwatched", "1.0.0");
    let options = "--inspect --watch watched.txt --package unwatched --tarball-cap 5MB";
    let events = world.run(&format!("{FOLLOW} {options}")).events();
    assert_eq!(specs(&events), ["unwatched@1.0.0", "version.inspected widget@1.0.1", "widget@1.0.1"]);
    let inspected = events.iter().rfind(|event| event["name"] == "widget").unwrap();
    assert_eq!(
        (&inspected["previous"], &inspected["signals"]),
        (&json!("1.0.0"), &json!(["new-capability"]))
    );
    let finding = &inspected["changes"]["findings"][0];
    assert_eq!((&finding["file"], &finding["line"]), (&json!("index.js"), &json!(2)));
    assert!(inspected["watchedBy"][0]["file"].as_str().unwrap().ends_with("watched.txt"));

    let text = world.run("events --format text --signal new-capability").succeeded().stdout;
    assert!(text.contains("index.js:2: ") && text.contains("require('child_process')"), "{text}");
    let status = world.run("status").stdout;
    assert!(status.contains("2 tarballs, 8.2 kB of at most 5.0 MB"), "{status}");
}

#[test]
fn one_download_serves_staging_and_inspecting() {
    let world = hijacked();
    let events = world.run(&format!("{FOLLOW} --inspect --stage-dir staged")).events();
    assert_eq!(specs(&events), ["version.inspected widget@1.0.1", "widget@1.0.1"]);
    assert_eq!(world.npm.requests().tarballs, 2, "one for each of the two versions");
}

#[test]
fn an_inspection_outlives_a_kill_and_a_run_that_forgets_the_option() {
    let world = hijacked();
    world.npm.fail_tarball("widget", "1.0.1", Fault::Hang);
    let mut follower = world.start("follow --since start --published-after 1h --inspect");
    follower.await_event("widget@1.0.1");
    follower.await_that("the download hangs", |_| world.npm.requests().tarballs > 0);
    follower.end_with("KILL");
    world.npm.heal("widget");
    let forgetful = world.run(FOLLOW).succeeded();
    assert!(forgetful.stderr.contains("versions left to inspect: 1"), "{}", forgetful.stderr);
    assert!(world.run("explain widget@1.0.1").stdout.contains("The inspection of 1.0.1 is in the queue."));
    assert_eq!(
        specs(&world.run(&format!("{FOLLOW} --inspect")).events()),
        ["version.inspected widget@1.0.1"]
    );
}

#[test]
fn a_signal_that_only_a_tarball_shows_is_refused_without_the_option() {
    hijacked().run(&format!("{FOLLOW} --signal hidden-code")).failed_saying(&["hidden-code needs --inspect"]);
}

#[test]
fn tarballs_go_when_the_log_drops_their_event() {
    let world = hijacked();
    world.run(&format!("{FOLLOW} --inspect")).succeeded();
    let kept = || world.path("npmtail.db.kept/tarballs").read_dir().unwrap().count();
    assert_eq!(kept(), 2);
    let mut follower = world.start("follow --keep 1s");
    follower.await_that("they are gone", |_| kept() == 0);
    assert_eq!(world.report("status")["log"]["events"], 0);
}

#[test]
fn diff_works_from_the_kept_tarballs_after_npm_has_removed_the_version() {
    let world = hijacked();
    let events = world.run(&format!("{FOLLOW} --inspect")).events();
    let inspected = events.iter().find(|event| event["type"] == "version.inspected").unwrap();
    world.npm.unpublish("widget", "1.0.1");
    world.run("diff widget@1.0.1").failed_saying(&["was removed from the registry"]);
    let requests = world.npm.requests().total();
    let report = world.report("diff widget@1.0.1 --state npmtail.db --patch");
    for field in ["previous", "signals", "changes"] {
        assert_eq!(report[field], inspected[field], "{field}");
    }
    assert!(report["patch"].as_str().unwrap().contains("+const { exec }"), "{report}");
    assert_eq!(world.npm.requests().total(), requests);
}

#[test]
fn the_server_gives_the_diff_of_kept_tarballs_and_asks_npm_for_no_other() {
    let world = hijacked();
    world.run(&format!("{FOLLOW} --inspect")).succeeded();
    let served = crate::server::Served::by(&mut world.npmtail("follow --listen 0"));
    let downloads = world.npm.requests().tarballs;
    let diff = served.json("/diff/widget@1.0.1", 200);
    assert_eq!((&diff["previous"], &diff["files"][0]["path"]), (&json!("1.0.0"), &json!("index.js")));
    assert!(diff["files"][0]["patch"].as_str().unwrap().contains("+const { exec }"), "{diff}");
    assert_eq!(served.json("/diff/widget@9.0.0", 200)["kept"], false);
    served.json("/diff/widget", 400);
    assert_eq!(world.npm.requests().tarballs, downloads);
}
