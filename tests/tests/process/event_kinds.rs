use npmtail_sim::Fault;
use npmtail_tests::World;

use crate::NOTHING;

const ALL: &str = "--events version.unpublished,version.deprecated,package.unpublished";

fn world_with_two_versions() -> World {
    let world = World::default();
    world.npm.publish("widget", "1.0.0");
    world.npm.publish("widget", "2.0.0");
    assert_eq!(world.once(ALL), ["widget@1.0.0", "widget@2.0.0"]);
    world
}

#[test]
fn unpublishes_are_reported_once_each() {
    let world = world_with_two_versions();
    world.npm.unpublish("widget", "1.0.0");
    assert_eq!(world.once(ALL), ["version.unpublished widget@1.0.0"]);
    world.npm.publish("widget", "3.0.0");
    assert_eq!(world.once(ALL), ["widget@3.0.0"]);
    world.npm.unpublish_package("widget");
    assert_eq!(world.once(ALL), ["package.unpublished widget"]);
    world.report("recheck widget");
    assert_eq!(world.once(ALL), NOTHING);
}

#[test]
fn a_deprecation_that_happens_twice_gets_two_ids() {
    let world = world_with_two_versions();
    let mut events = Vec::new();
    for message in ["use 2", "", "use 2"] {
        world.npm.deprecate("widget", "1.0.0", message);
        events.extend(world.run(&format!("follow --once {ALL}")).events());
    }
    assert_eq!(npmtail_tests::specs(&events), ["version.deprecated widget@1.0.0"; 2]);
    assert!(events[0]["id"] != events[1]["id"] && events[0]["message"] == "use 2");
}

#[test]
fn a_404_and_a_stale_packument_produce_none() {
    let world = World::default();
    let stale = r#"{"_id":"widget","name":"widget","_rev":"1-a","versions":{"1.0.0":{}},"time":{}}"#;
    world.npm.publish("widget", "1.0.0");
    world.npm.publish("widget", "2.0.0");
    world.once(ALL);
    for fault in [Fault::Status(404), Fault::Body(stale.into())] {
        world.npm.fail("widget", fault);
        world.npm.publish_all("widget", []);
        assert_eq!(world.once(ALL), NOTHING);
    }
}

#[test]
fn only_new_versions_are_reported_by_default() {
    let world = world_with_two_versions();
    world.npm.deprecate("widget", "1.0.0", "use 2");
    assert_eq!(world.once(""), NOTHING);
    world.npm.unpublish_package("widget");
    let fetches = world.npm.fetches("widget");
    assert_eq!((world.once("").len(), world.npm.fetches("widget")), (0, fetches));
}
