//! docs/guides/aws.md, with the deployed schedules firing the functions.
//!
//! The harness builds and deploys in its own way, so it takes only the settings and the `npmtail` commands from there.

use npmtail_aws::{Bucket, S3State};
use npmtail_model::time::DAY;
use npmtail_pipeline::follower::FollowerStore;
use npmtail_pipeline::follower::Saved;
use npmtail_ports::Queue;

use crate::harness::{AWS, App, Deployment, Operator, Plan, queue, specs, wait};

const GUIDE: &str = include_str!("../../../docs/guides/aws.md");

fn plan_of_the_guide() -> Plan {
    let command = GUIDE.lines().find(|line| line.starts_with("NPMTAIL_NAME=acme ")).unwrap();
    let settings = command.split(' ').filter_map(|word| word.strip_prefix("NPMTAIL_")?.split_once('='));
    settings.fold(Plan::new(App::Standalone, "acme"), |plan, (name, value)| {
        plan.with(name, value.trim_matches('\''))
    })
}

/// Makes the state look two days old, so that the daily audit is due.
fn age_the_state(stack: &Deployment) {
    let store = S3State::new(Bucket::new(&AWS, stack.output("StateBucket")), stack.output("StateKey"));
    let (mut state, tag) = wait(store.load()).unwrap().unwrap();
    let cursor = &mut state.cursor;
    let checkpoints =
        cursor.checkpoints.iter_mut().chain(&mut cursor.milestones).map(|point| &mut point.time);
    checkpoints.chain([&mut cursor.created]).for_each(|time| *time = *time - DAY * 2);
    assert!(matches!(wait(store.save(&state, Some(&tag))), Ok(Saved::As(_))));
}

fn has_a_version(stack: &Deployment) -> bool {
    wait(queue(stack.output("VersionsQueueUrl")).depth()).unwrap().ready > 0
}

fn has_reported(stack: &Deployment, role: &str, runs: usize) -> bool {
    stack.logs(role).iter().filter(|line| line["_aws"].is_object()).count() >= runs
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn a_package_glob_limits_the_scheduled_follower_and_auditor_to_one_scope() {
    let operator = Operator::of("acme");
    let stack = plan_of_the_guide().with("OPERATOR_ROLE_ARN", &operator.role).deploy();
    stack.run("follower");
    stack.npm.hold_entry("@acme/very-late");
    for name in ["@acme/very-late", "@acme/widget", "@acme-other/widget", "widget"] {
        stack.npm.publish(name, "1.0.0");
    }
    stack.on_schedule("FollowerSchedule", || has_a_version(&stack) && has_reported(&stack, "follower", 2));
    assert_eq!(specs(&stack.events()), ["@acme/widget@1.0.0"]);
    let commands =
        GUIDE.lines().filter_map(|line| line.strip_prefix("npmtail ")?.strip_suffix(" --stack acme"));
    let reports = Vec::from_iter(commands.map(|words| operator.report(words).1));
    assert!(reports[0]["position"].is_u64(), "{reports:?}");
    assert_eq!(reports[1]["verdict"], "delivered");

    // The follower runs no more, so only the auditor can find it, with the rights of its own role.
    stack.npm.show_entry("@acme/very-late");
    age_the_state(&stack);
    stack.on_schedule("AuditorSchedule", || has_a_version(&stack) && has_reported(&stack, "auditor", 1));
    assert_eq!(specs(&stack.events()), ["@acme/very-late@1.0.0"]);
    assert_eq!((stack.metrics("auditor").sum("AuditDifferences"), stack.npm.requests().packuments), (1, 2));
}
