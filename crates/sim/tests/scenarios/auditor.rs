use npmtail_pipeline::auditor::{AuditReport, AuditorSettings, Backfill};
use npmtail_ports::Reason;
use npmtail_ports::Records;

use crate::rig::*;

async fn audit(rig: &Rig, dry_run: bool) -> AuditReport {
    rig.auditor().audit(None, dry_run, &rig.within(HOUR), &|_| {}).await.unwrap()
}

async fn backfill(rig: &Rig, rate: Option<f64>, time: Duration) -> AuditReport {
    let backfill = Backfill { since: 0, floor: Floor::All, rate };
    rig.auditor().backfill(backfill, &rig.within(time), &|_| {}).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_daily_audit_finds_an_entry_ten_days_late() {
    let rig = Rig::started().await;
    rig.pass_a_hidden_entry().await;
    rig.follow_and_audit(DAY * 10 + HOUR * 2).await;
    rig.npm.show_entry("late");
    rig.follow_and_audit(DAY * 3).await;
    rig.expect(
        "264:00:00 audit late rev 1
         264:00:00 check late: rev 1
         264:00:00 emit  late@1.0.0",
    );
    assert_eq!(rig.metrics.total(Metric::AuditDifferences), 1);
}

#[tokio::test(start_paused = true)]
async fn the_daily_audit_reads_a_handled_record_once_and_an_asked_audit_always() {
    let rig = Rig::started().await;
    rig.npm.publish("widget", "1.0.0");
    rig.follow_and_audit(DAY + HOUR * 2).await;
    rig.records.delete("package:widget").await.unwrap();
    rig.follow_and_audit(DAY * 2).await;
    assert_eq!(rig.metrics.total(Metric::AuditDifferences), 0);
    assert_eq!(audit(&rig, true).await.differences, 1);
}

#[tokio::test(start_paused = true)]
async fn the_daily_audit_compares_an_entry_again_under_a_lower_floor() {
    let mut rig = Rig::started().await;
    rig.npm.publish_all("widget", [NewVersion::new("0.1.0").time(Some(START - DAY))]);
    rig.follow_and_audit(DAY + HOUR * 2).await;
    assert_eq!(rig.emitted(), [""; 0]);
    rig.config.follower.published_after = Some(Floor::All);
    rig.follow_and_audit(DAY + HOUR * 2).await;
    assert_eq!(rig.emitted(), ["widget@0.1.0"]);
}

#[tokio::test(start_paused = true)]
async fn the_daily_audit_keeps_watching_an_entry_that_was_only_waiting() {
    let rig = Rig::started().await;
    rig.wait(HOUR * 20).await;
    rig.npm.fail("widget", Fault::Status(503));
    rig.npm.publish("widget", "1.0.0");
    rig.follow_and_audit(HOUR * 6).await;
    rig.npm.heal("widget");
    let lost = rig.spy.receive(1, DAY).await.unwrap().remove(0);
    rig.spy.delete(&[lost.handle]).await.unwrap();
    rig.follow_and_audit(DAY * 2).await;
    assert_eq!(rig.emitted(), ["widget@1.0.0"]);
}

#[tokio::test(start_paused = true)]
async fn a_give_up_is_retried_after_1_2_and_4_days_outside_the_alarm() {
    let rig = Rig::started().await;
    rig.npm.fail("widget", Fault::Status(404));
    rig.npm.publish("widget", "1.0.0");
    rig.follow_and_audit(HOUR * 25).await;
    rig.forget_timeline();
    rig.follow_and_audit(DAY * 6).await;
    rig.npm.heal("widget");
    rig.follow_and_audit(DAY * 12).await;
    rig.expect(
        "48:00:00 retry widget rev 1
         48:00:00 check widget: 404 Not Found
         96:00:00 retry widget rev 1
         96:00:00 check widget: 404 Not Found
         192:00:00 retry widget rev 1
         192:00:00 check widget: rev 1
         192:00:00 emit  widget@1.0.0",
    );
    assert_eq!(rig.metrics.total(Metric::PackumentGiveUps(Reason::Missing)), 1);
    assert_eq!(rig.explain("widget").await.verdict, Verdict::Delivered);
}

#[tokio::test(start_paused = true)]
async fn posts_that_wait_for_room_in_their_queue_do_not_hold_up_the_daily_audit() {
    let mut rig = Rig { posts: true, ..Rig::started().await };
    rig.config.auditor.most_backlog = 1;
    rig.webhook.set_down(true);
    rig.publish_many("unposted", 5);
    rig.pass_a_hidden_entry().await;
    rig.follow(DAY * 3).await;
    rig.npm.show_entry("late");

    // No sender runs, so the queue of posts stays full.
    let report = rig.auditor().run_due(&rig.within(HOUR)).await.unwrap();
    assert_eq!((report.differences, report.retries, report.finished), (1, 2, false));
}

#[tokio::test(start_paused = true)]
async fn an_audit_queues_only_differences_and_give_ups_and_fetches_nothing() {
    let rig = Rig::started().await;
    rig.npm.announce("given-up", "1-a");
    rig.pass_a_hidden_entry().await;
    rig.follow(HOUR * 25).await;
    rig.npm.announce("waiting", "1-a");
    rig.npm.publish("deleted", "1.0.0");
    rig.npm.unpublish_package("deleted");
    rig.once().await;
    rig.npm.show_entry("late");
    rig.wait(SECOND).await;
    rig.forget_timeline();

    let dry = audit(&rig, true).await;
    rig.expect("");
    assert_eq!((dry.entries, dry.differences, dry.retries), (5, 1, 1));
    assert_eq!(audit(&rig, false).await, dry);
    rig.expect(
        "25:00:01 audit late rev 1
         25:00:01 retry given-up rev 1",
    );
}

#[tokio::test(start_paused = true)]
async fn the_audit_queues_a_waiting_request_that_is_overdue() {
    let rig = Rig::started().await;
    rig.npm.announce("waiting", "1-a");
    rig.once().await;
    let lost = rig.spy.receive(1, MINUTE).await.unwrap().remove(0);
    rig.spy.delete(&[lost.handle]).await.unwrap();
    assert_eq!(audit(&rig, true).await.differences, 0);
    rig.wait(HOUR * 2).await;
    assert_eq!(audit(&rig, true).await.differences, 1);
}

/// Fifty entries lie in a gap, and the auditor may stop at twenty.
async fn gap_of_50(rig: &mut Rig) -> AuditReport {
    assert_eq!(rig.config.auditor.max_automatic_differences, 500_000);
    rig.config.auditor = AuditorSettings {
        max_automatic_differences: 20,
        page_size: 10,
        most_backlog: 1000,
        ..rig.config.auditor
    };
    rig.publish_many("old", 50);
    rig.npm.skip_seqs(3_000_000);
    rig.npm.publish("new", "1.0.0");
    rig.poll().await;
    rig.auditor().run_due(&rig.within(HOUR)).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_gap_that_nobody_asked_for_stops_at_the_limit_and_raises_an_alarm() {
    let mut rig = Rig::started().await;
    let report = gap_of_50(&mut rig).await;
    assert_eq!((report.differences, report.stopped, rig.metrics.total(Metric::AuditStopped)), (20, true, 1));
    rig.follow_and_audit(DAY * 3).await;
    assert_eq!(rig.emitted().len(), 21, "it stays stopped");
}

#[tokio::test(start_paused = true)]
async fn a_gap_from_since_start_runs_to_its_end() {
    let mut rig = Rig::new();
    rig.config.follower.since = Since::Seq(0);
    let report = gap_of_50(&mut rig).await;
    assert_eq!((report.differences, report.stopped), (50, false));
}

#[tokio::test(start_paused = true)]
async fn a_backfill_says_what_it_will_cost_keeps_its_rate_resumes_and_lifts_the_floor() {
    let rig = Rig::new();
    let old = || NewVersion::new("0.1.0").time(Some(START - DAY));
    for number in 0..9 {
        rig.npm.publish_all(&format!("old{number}"), [old()]);
    }
    rig.poll().await;
    rig.npm.publish_all("followed", [old(), NewVersion::new("1.0.0")]);
    rig.once().await;
    rig.wait(SECOND).await;
    assert_eq!(rig.emitted(), ["followed@1.0.0"]);

    assert_eq!(backfill(&rig, None, HOUR).await.differences, 10);
    let first = backfill(&rig, Some(1.0), SECOND * 7 / 2).await;
    assert_eq!((first.differences, first.finished), (4, false));
    let second = backfill(&rig, Some(1.0), HOUR).await;
    assert_eq!((second.differences, second.finished), (6, true));
    rig.drain().await;
    rig.wait(SECOND).await;
    assert_eq!((rig.emitted().len(), backfill(&rig, None, HOUR).await.differences), (11, 0));
}

#[tokio::test(start_paused = true)]
async fn a_backfill_never_piles_up_in_front_of_live_entries() {
    let rig = Rig::new();
    rig.publish_many("old", 200);
    rig.poll().await;
    let report = backfill(&rig, Some(10.0), HOUR).await;
    assert_eq!((rig.depth().await.ready, report.finished), (30, false));

    rig.npm.publish("live", "1.0.0");
    rig.poll().await;
    let next = rig.spy.receive(1, SECOND).await.unwrap();
    assert!(next[0].body.contains("\"live\""), "{next:?}");
}
