use crate::rig::*;

/// Publishes `name` with the registry behind, and counts its checks in the next four minutes.
async fn early_checks(rig: &Rig, name: &str) -> u64 {
    rig.npm.freeze(name);
    rig.npm.publish(name, "1.0.0");
    rig.poll().await;
    rig.work(MINUTE * 4).await;
    rig.npm.fetches(name)
}

/// Each of the packages is rechecked in vain at 30, 90 and 270 seconds, while the allowance lasts.
async fn after_lagging(packages: usize) -> Rig {
    let rig = Rig::started().await;
    (0..packages).for_each(|number| rig.npm.freeze(&format!("lagging{number}")));
    rig.publish_many("lagging", packages);
    rig.poll().await;
    rig.work(MINUTE * 5).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_few_futile_rechecks_leave_the_schedule_as_it_is() {
    assert_eq!(early_checks(&after_lagging(90).await, "widget").await, 3);
}

#[tokio::test(start_paused = true)]
async fn once_the_allowance_is_spent_a_stale_package_waits_five_minutes_and_no_longer() {
    let rig = after_lagging(400).await;
    assert_eq!(early_checks(&rig, "widget").await, 1);
    rig.npm.thaw("widget");
    rig.work(MINUTE + SECOND).await;
    assert_eq!((rig.emitted(), rig.npm.fetches("widget")), (vec!["widget@1.0.0".into()], 2));
}

#[tokio::test(start_paused = true)]
async fn the_allowance_comes_back() {
    let rig = after_lagging(400).await;
    // At most 1,200 futile rechecks have spent 8 hours, of which 2 are credit.
    rig.work(HOUR * 6 + MINUTE * 5).await;
    assert_eq!(early_checks(&rig, "widget").await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_spent_allowance_does_not_slow_the_retry_of_an_error() {
    let rig = after_lagging(400).await;
    rig.npm.fail("widget", Fault::Status(503));
    assert_eq!(early_checks(&rig, "widget").await, 3);
}
