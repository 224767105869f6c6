//! A server of the feed that is behind answers with an empty page, which looks like the feed's end.

use npmtail_pipeline::auditor::Backfill;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_gap_is_not_ended_by_empty_pages_before_the_follower_has_read_beyond_it() {
    let rig = Rig::started().await;
    rig.npm.publish("in-the-gap", "1.0.0");
    rig.npm.skip_seqs(3_000_000);
    rig.npm.publish("new", "1.0.0");
    // The follower confirms the jump with one true page, and all that come after it are empty.
    rig.quirks().true_pages = 1;
    rig.quirks().empty_pages = 100;
    rig.poll().await;
    assert_eq!(rig.cursor().gaps.len(), 1);

    assert!(rig.auditor().run_due(&rig.within(HOUR)).await.is_err());
    rig.quirks().empty_pages = 0;
    rig.follow_and_audit(HOUR * 2).await;
    assert!(rig.emitted().contains(&"in-the-gap@1.0.0".to_owned()), "{:?}", rig.emitted());
}

#[tokio::test(start_paused = true)]
async fn a_backfill_on_a_new_state_is_not_ended_by_one_empty_page() {
    let rig = Rig::new();
    rig.publish_many("old", 3);
    rig.poll().await;
    rig.quirks().empty_pages = 2;
    let backfill = Backfill { since: 0, floor: Floor::All, rate: None };
    let report = rig.auditor().backfill(backfill, &rig.within(HOUR), &|_| {}).await.unwrap();
    assert_eq!((report.differences, report.finished), (3, true));
}

#[tokio::test(start_paused = true)]
async fn the_reading_of_baselines_is_not_ended_by_empty_pages() {
    let mut rig = Rig::new();
    rig.config.follower.wanted = "all".parse().unwrap();
    rig.npm.publish("quiet", "1.0.0");
    rig.poll().await;
    rig.npm.publish("busy", "1.0.0");
    rig.once().await;

    rig.quirks().empty_pages = 10;
    let _ = rig.auditor().run_due(&rig.within(HOUR)).await;
    rig.quirks().empty_pages = 0;
    rig.follow_and_audit(HOUR * 2).await;
    assert_eq!(rig.npm.fetches("quiet"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_last_page_whose_rows_have_no_seq_is_still_compared() {
    let rig = Rig::new();
    rig.npm.publish("old", "1.0.0");
    rig.poll().await;
    rig.quirks().loses_seqs = true;
    let backfill = Backfill { since: 0, floor: Floor::All, rate: None };
    let report = rig.auditor().backfill(backfill, &rig.within(HOUR), &|_| {}).await.unwrap();
    assert_eq!((report.differences, rig.metrics.total(Metric::UnreadableEntries)), (1, 1));
}
