use npmtail_model::event::Body;

use crate::rig::*;

async fn staging() -> Rig {
    Rig { stages: true, ..Rig::started().await }
}

fn corrupt() -> Fault {
    Fault::Body("something else".into())
}

#[tokio::test(start_paused = true)]
async fn a_version_is_announced_once_its_tarball_is_staged_and_says_which_hash_held() {
    let rig = staging().await;
    rig.npm.publish("a", "1");
    rig.npm.publish_with("b", "1", json!({ "dist": { "integrity": null } }));
    rig.npm.publish_with("c", "1", json!({ "dist": { "integrity": null, "shasum": null } }));
    rig.once().await;
    let mut hashes = Vec::new();
    for event in rig.spy.sink.events() {
        let staged = event.staging.unwrap();
        assert_eq!(
            rig.staging.file(&staged.staged).unwrap(),
            rig.npm.tarball_bytes(&event.name, "1").unwrap()
        );
        hashes.push(staged.verified);
    }
    assert_eq!(hashes, [Some("sha512".into()), Some("sha1".into()), None]);
    assert!(rig.records.all().keys().all(|key| !key.starts_with("outbox:")), "nothing is left behind");
}

#[tokio::test(start_paused = true)]
async fn a_missing_tarball_is_rechecked_and_so_is_whether_npm_has_removed_its_version() {
    let rig = staging().await;
    rig.npm.fail_tarball("widget", "1.0.0", Fault::Status(404));
    rig.npm.publish("widget", "1.0.0");
    rig.follow(MINUTE * 2).await;
    assert_eq!(rig.operator().explain("widget", Some("1.0.0")).await.unwrap().verdict, Verdict::Waiting);
    rig.npm.heal("widget");
    rig.follow(HOUR).await;
    rig.expect(
        "00:00:00 feed  widget rev 1
         00:00:00 check widget: rev 1
         00:00:00 fetch widget-1.0.0.tgz: 404 Not Found
         00:00:30 fetch widget-1.0.0.tgz: 404 Not Found, past the cache
         00:00:30 check widget: rev 1, past the cache
         00:01:30 fetch widget-1.0.0.tgz: 404 Not Found, past the cache
         00:01:30 check widget: rev 1, past the cache
         00:04:30 fetch widget-1.0.0.tgz: ok, past the cache
         00:04:30 emit  widget@1.0.0",
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_of_another_kind_does_not_send_a_tarball_back_to_the_cache_that_kept_its_404() {
    let rig = staging().await;
    rig.npm.fail_tarball("widget", "1.0.0", Fault::Status(404));
    rig.npm.publish("widget", "1.0.0");
    rig.follow(SECOND * 10).await;
    rig.npm.fail_tarball("widget", "1.0.0", Fault::Status(503));
    rig.follow(SECOND * 30).await;
    rig.npm.heal("widget");
    rig.forget_timeline();
    rig.follow(HOUR).await;
    rig.expect(
        "00:01:30 fetch widget-1.0.0.tgz: ok, past the cache
         00:01:30 emit  widget@1.0.0",
    );
}

#[tokio::test(start_paused = true)]
async fn a_wrong_hash_is_reported_at_once_and_at_the_give_up_and_the_audit_retries_it() {
    let rig = staging().await;
    rig.npm.fail_tarball("widget", "1.0.0", corrupt());
    rig.npm.publish("widget", "1.0.0");
    rig.follow_and_audit(DAY * 3).await;
    assert_eq!((rig.staging.files().len(), rig.explain("widget").await.verdict), (0, Verdict::GaveUp));
    rig.npm.heal("widget");
    rig.follow_and_audit(DAY * 7).await;
    let emits: Vec<String> = rig.forget_timeline().into_iter().filter(|line| line.contains("emit")).collect();
    let expected = [
        "00:00:00 emit  widget@1.0.0 tarball.failed (WrongHash)",
        "24:04:30 emit  widget@1.0.0 tarball.failed (WrongHash)",
        "96:00:00 emit  widget@1.0.0",
    ];
    assert_eq!(emits, expected);
    assert_ne!(rig.spy.sink.events()[0].id, rig.spy.sink.events()[1].id);
    assert_eq!((rig.metrics.total(Metric::TarballFailures), rig.npm.fetches("widget")), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_download_that_is_cut_off_leaves_no_file_and_is_no_wrong_hash() {
    let rig = staging().await;
    rig.npm.fail_tarball("widget", "1.0.0", Fault::CutOff);
    rig.npm.publish("widget", "1.0.0");
    rig.follow(HOUR).await;
    assert_eq!((rig.staging.files().len(), rig.emitted().len()), (0, 0));
    assert_eq!(rig.explain("widget").await.reason, Some("Unreachable"));
}

#[tokio::test(start_paused = true)]
async fn a_tarball_elsewhere_is_given_up_at_once() {
    let rig = staging().await;
    rig.npm.publish_with("widget", "1.0.0", json!({ "dist": { "tarball": "http://other.invalid/a.tgz" } }));
    rig.follow(HOUR).await;
    let [event] = &rig.spy.sink.events()[..] else { panic!("{:?}", rig.emitted()) };
    assert!(matches!(&event.body, Body::TarballFailed { reason, .. } if reason == "Disallowed"));
    assert_eq!((rig.npm.requests().tarballs, rig.outbox.live().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_version_that_is_denied_while_in_the_outbox_stays_there() {
    let rig = staging().await;
    rig.npm.publish("widget", "1.0.0");
    rig.poll().await;
    rig.drain_with(rig.processor()).await.unwrap();
    rig.policy.deny(&["widget"]);
    rig.follow_and_audit(DAY * 3).await;
    assert_eq!((rig.emitted().len(), rig.npm.requests().tarballs), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_is_down_for_days_loses_nothing_and_costs_no_packument() {
    let rig = Rig { posts: true, ..staging().await };
    rig.webhook.set_down(true);
    rig.npm.publish("widget", "1.0.0");
    rig.follow_and_audit(HOUR * 23).await;
    assert_eq!(rig.npm.requests().tarballs, 1, "the staged tarball is remembered");
    rig.follow_and_audit(DAY * 2).await;
    rig.webhook.set_down(false);
    rig.follow_and_audit(DAY * 3).await;
    assert_eq!((rig.webhook.events(), rig.emitted().len()), (rig.spy.sink.events(), 1));
    assert_eq!(rig.npm.fetches("widget"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failing_sink_repeats_neither_the_download_nor_the_post() {
    let rig = Rig { posts: true, ..staging().await };
    rig.spy.sink.fail_after(0, outage());
    rig.npm.publish("widget", "1.0.0");
    rig.follow(HOUR).await;
    rig.spy.sink.heal();
    rig.follow(HOUR * 2).await;
    assert_eq!((rig.npm.requests().tarballs, rig.webhook.events().len(), rig.emitted().len()), (1, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn two_copies_of_one_event_in_a_batch_are_delivered_once() {
    let rig = staging().await;
    rig.npm.publish("widget", "1.0.0");
    rig.poll().await;
    rig.drain_with(rig.processor()).await.unwrap();
    rig.outbox.send(&rig.outbox.live()).await.unwrap();
    rig.spy.sink.fail_after(1, outage());
    rig.drain().await;
    rig.spy.sink.heal();
    rig.work(HOUR).await;
    assert_eq!(rig.emitted(), ["widget@1.0.0"]);
}

#[tokio::test(start_paused = true)]
async fn a_release_that_npm_has_pulled_is_reported_with_its_signals_once_it_is_seen_to_be_gone() {
    let rig = staging().await;
    rig.npm.publish("widget", "1.0.0");
    rig.once().await;
    rig.npm.fail_tarball("widget", "1.0.1", Fault::Status(404));
    rig.npm.publish_with("widget", "1.0.1", json!({ "scripts": { "postinstall": "node setup.js" } }));
    rig.follow(MINUTE).await;
    rig.npm.unpublish("widget", "1.0.1");
    rig.follow(MINUTE * 5).await;
    let [_, event] = &rig.spy.sink.events()[..] else { panic!("{:?}", rig.emitted()) };
    assert!(matches!(&event.body, Body::TarballFailed { reason, .. } if reason == "Missing"));
    assert!(event.to_json().contains(r#""signals":["install-script"]"#), "{}", event.to_json());
}

#[tokio::test(start_paused = true)]
async fn a_late_copy_of_a_delivered_event_neither_repeats_it_nor_reports_its_tarball() {
    let rig = staging().await;
    rig.npm.publish("widget", "1.0.0");
    rig.poll().await;
    rig.drain_with(rig.processor()).await.unwrap();
    let copy = rig.outbox.live();
    rig.drain().await;
    rig.npm.fail_tarball("widget", "1.0.0", Fault::Status(404));
    rig.outbox.send(&copy).await.unwrap();
    rig.work(DAY * 2).await;
    assert_eq!((rig.emitted().len(), rig.npm.requests().tarballs), (1, 1));
}
