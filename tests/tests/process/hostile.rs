use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use npmtail_sim::{Fault, NewVersion};
use npmtail_tests::World;
use serde_json::json;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_gzip_bomb_and_an_endless_body_end_with_a_message_in_bounded_memory() {
    let bomb = [gzip(br#"{"readme":""#), gzip(&vec![b'a'; 1 << 20]).repeat(2000)].concat();
    for fault in [Fault::Gzipped(bomb.into()), Fault::Endless] {
        let world = World::default();
        world.npm.fail("hostile", fault);
        world.npm.publish("hostile", "1.0.0");
        world.npm.publish("bystander", "1.0.0");
        let mut follower = world.start("follow --since start --recheck-base 1h");
        follower.await_log("512 MB");
        assert!(follower.peak_megabytes() < 128, "{} MB", follower.peak_megabytes());
        assert_eq!(follower.stop(), ["bystander@1.0.0"]);
    }
}

#[test]
fn a_feed_that_never_advances_ends_with_a_message() {
    let world = World::default();
    world.once("");
    let page = json!({"update_seq": 9, "results": [{"seq": 5, "id": "a", "changes": [{"rev": "1-a"}]}], "last_seq": 5});
    world.npm.fail_feed(Some(Fault::Body(page.to_string().into())));
    world.run("follow --once").failed_saying(&["the feed does not advance"]);
    assert!(world.npm.requests().changes < 20);
}

#[test]
fn a_manifest_nested_100000_deep_is_delivered() {
    let world = World::default();
    let manifest = format!(r#"{{"config":{}{},"license":"MIT"}}"#, "[".repeat(100_000), "]".repeat(100_000));
    world.npm.publish_all("deep", [NewVersion::new("1.0.0").raw_manifest(manifest)]);
    assert_eq!(world.run("follow --once --since start").events()[0]["license"], "MIT");
}

#[test]
fn a_publishers_text_stays_text_in_events_logs_and_reports() {
    const HOSTILE: &str = "x\u{1b}[2J\u{9b}\nforged\r\u{2028}\u{202e}\0";
    let world = World::default();
    world.npm.publish_with("shown", HOSTILE, json!({"license": "MIT", "_npmUser": {"name": HOSTILE}}));
    world.npm.publish_with("refused", "1.0.0", json!({"license": HOSTILE}));
    world.npm.announce(&format!("{HOSTILE}/.."), "1-a");
    world.npm.announce(HOSTILE, "1-a");
    world.write("licences", "MIT\n");
    let followed = world.run("follow --once --since start --license-list licences --verbose");
    let reports = ["explain refused", "explain refused --json --live"]
        .map(|command| world.run(command).succeeded().stdout);
    for text in reports.iter().chain([&followed.stdout, &followed.stderr]) {
        assert!(text.contains("forged") && !text.contains("\nforged"), "{text:?}");
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\r', '\u{2028}', '\u{202e}', '\0']), "{text:?}");
    }
    let event = &followed.events()[0];
    assert_eq!([&event["version"], &event["publisher"]], [HOSTILE, HOSTILE]);
}
