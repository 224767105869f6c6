//! Runs the scripts of docs/recipes.md as they stand. The third recipe runs on the emulator.

use npmtail_tests::{Ran, World};
use serde_json::json;

fn script_under(heading: &str) -> &'static str {
    let section = include_str!("../../../docs/recipes.md").split(heading).nth(1).unwrap();
    section.split("```sh\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn the_ci_job_fails_once_on_a_new_install_script_among_the_dependencies() {
    let world = World::default();
    let lock = json!({"lockfileVersion": 3, "packages": {"": {}, "node_modules/mine": {"version": "1.0.0"}}});
    world.write("package-lock.json", lock.to_string());
    let job = || Ran::of(&mut world.shell(script_under("## Alert on a new install script")));
    job().succeeded();
    world.npm.publish("mine", "1.0.1");
    world.npm.publish_with("not-mine", "1.0.0", json!({"scripts": {"postinstall": "x"}}));
    job().succeeded();
    world.npm.publish_with("mine", "1.0.2", json!({"scripts": {"postinstall": "x"}}));
    let alert = job();
    assert!(alert.code == Some(1) && alert.stdout.contains("\"version\":\"1.0.2\""), "{alert:?}");
    job().succeeded();
}

#[test]
fn the_scanner_gets_each_verified_tarball_once_and_again_if_it_fails() {
    let world = World::default();
    let scan_with = |scanner: &str| {
        Ran::of(&mut world.shell(&format!("scan() {{ {scanner}; }}\n{}", script_under("## Feed a scanner"))))
    };
    scan_with("false").succeeded();
    world.npm.publish("@acme/widget", "1.0.0");
    scan_with("false");
    for _ in 0..2 {
        scan_with("cat \"$1\" >> scanned").succeeded();
    }
    assert_eq!(
        std::fs::read(world.path("scanned")).unwrap(),
        world.npm.tarball_bytes("@acme/widget", "1.0.0").unwrap()
    );
}
