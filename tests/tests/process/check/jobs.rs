//! Runs the commands of the two jobs in docs/guides/pull-requests.md as they stand, in clones like those of a CI service.

use npmtail_tests::{Ran, World};
use serde_json::Value;

use super::{at, commit, hijacked, lock, old_hijacked, project, sh};

/// Clones the branch as deep as the job asks, and runs its command there.
fn run_job(world: &World, heading: &str, branch: &str) -> Ran {
    let section = include_str!("../../../../docs/guides/pull-requests.md").split(heading).nth(1).unwrap();
    let job = section.split("```").nth(1).unwrap();
    let value = |key: &str| job.lines().find_map(|line| Some(line.split_once(key)?.1.trim()));
    let depth = value("fetch-depth:").unwrap_or("1");
    sh(
        world,
        &format!("rm -rf job && git clone -q --depth={depth} --branch {branch} file://$PWD/widget job"),
    );
    Ran::of(&mut world.shell(&format!("cd job && {}", value("- run:").unwrap())))
}

#[test]
fn the_pull_request_job_fails_the_change_until_its_review_is_committed() {
    let world = project(&["widget"]);
    world.npm.publish_all("widget", [old_hijacked("1.0.1")]);
    commit(&world, "widget");
    sh(&world, "git -C widget switch -qc change");
    // GitHub checks out a merge of the change into its target.
    let run = || {
        commit(&world, "widget");
        let merge =
            "git -c user.name=test -c user.email=test@example.invalid merge -q --no-ff -m merge change";
        sh(&world, &format!("cd widget && git switch -qC merged main && {merge} && git switch -q change"));
        run_job(&world, "## Run it for each pull request", "merged")
    };
    lock(&world, "widget/package-lock.json", &[("widget", "^1", at("1.0.1"))]);
    let ran = run();
    assert!(ran.code == Some(1) && ran.stdout.starts_with("::error file=package-lock.json,line="), "{ran:?}");
    world.write("widget/.npmtail-allow", ran.stdout.lines().next().unwrap().rsplit("%0A").next().unwrap());
    run().succeeded();
}

#[test]
fn the_nightly_job_fails_once_an_update_would_take_a_bad_release() {
    let world = project(&["widget"]);
    commit(&world, "widget");
    run_job(&world, "## Run it every night", "main").succeeded();
    world.npm.publish_all("widget", [hijacked("1.0.1")]);
    assert_eq!(run_job(&world, "## Run it every night", "main").code, Some(1));
    let log: Value = world.read("job/npmtail.sarif").parse().unwrap();
    assert_eq!(log["runs"][0]["results"][0]["ruleId"], "install-script");
}
