//! Watched packages come first, and the unwatched ones pay for that.

use npmtail_model::event::EventKind;
use npmtail_pipeline::governor::DEFAULT_BUDGET;
use npmtail_ports::Priority;

use crate::rig::*;

/// It follows all of npm and watches `ours`.
async fn watching_ours() -> Rig {
    let mut rig = Rig::new();
    rig.config.follower.poll_interval = SECOND * 5;
    rig.config.follower.globs = vec!["*".into()];
    rig.watches = true;
    rig.spy.watch_list.set(&["ours"]);
    rig.poll().await;
    rig
}

async fn with_spent_budget() -> Rig {
    let rig = watching_ours().await;
    rig.operator().govern(DEFAULT_BUDGET, DEFAULT_BUDGET).await.unwrap();
    rig
}

#[tokio::test(start_paused = true)]
async fn at_the_slowest_pace_each_watched_release_comes_with_the_next_poll() {
    let rig = with_spent_budget().await;
    let publishing = async {
        rig.wait(SECOND).await;
        rig.npm.publish("theirs", "1.0.0");
        for patch in 0..3 {
            rig.npm.publish("ours", &format!("1.0.{patch}"));
            rig.wait(SECOND * 5).await;
            assert_eq!(rig.emitted().len(), patch + 1);
        }
    };
    tokio::join!(rig.follow(SECOND * 20), publishing);
    assert_eq!(rig.explain("theirs").await.reason, Some("Governor"));
    assert_eq!(rig.explain("ours").await.reason, None);
    rig.follow(MINUTE * 5).await;
    assert_eq!(rig.emitted().last().unwrap(), "theirs@1.0.0");
}

#[tokio::test(start_paused = true)]
async fn a_watched_package_passes_a_backlog_in_every_queue() {
    let mut rig = watching_ours().await;
    rig.stages = true;
    rig.posts = true;
    rig.publish_many("theirs", 30);
    rig.poll().await;
    rig.npm.publish("ours", "1.0.0");
    rig.poll().await;
    for (lane, queue) in
        [(Lane::Requests, &rig.spy.queue), (Lane::Outbox, &*rig.outbox), (Lane::Posts, &*rig.post_queue)]
    {
        let messages = queue.live();
        let first = messages.iter().filter(|message| message.priority == Priority::Watched);
        assert_eq!(Vec::from_iter(first.map(|message| message.package.as_str())), ["ours"], "{lane:?}");
        assert_eq!(messages.len(), 31, "{lane:?}");
        rig.drain_with(rig.pipeline().worker(lane)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_unwatched_package_that_keeps_changing_is_fetched_every_two_hours_and_loses_nothing() {
    let rig = with_spent_budget().await;
    for patch in 0..12 {
        rig.npm.publish("busy", &format!("1.0.{patch}"));
        rig.poll().await;
        rig.work(MINUTE * 18).await;
    }
    assert_eq!(rig.explain("busy").await.reason, Some("Governor"));
    rig.work(HOUR).await;
    assert_eq!((rig.emitted().len(), rig.npm.fetches("busy"), rig.depth().await), (12, 3, Depth::default()));
}

#[tokio::test(start_paused = true)]
async fn only_an_unwatched_404_is_rechecked_more_rarely_and_it_still_ends_as_a_give_up() {
    let rig = with_spent_budget().await;
    for name in ["ours", "theirs"] {
        rig.npm.announce(name, "1-a");
    }
    rig.poll().await;
    rig.work(HOUR).await;
    assert!(rig.explain("theirs").await.story.concat().contains("asks more rarely"));
    assert!(!rig.explain("ours").await.story.concat().contains("governor"));
    rig.work(HOUR * 30).await;
    assert_eq!((rig.npm.fetches("ours"), rig.npm.fetches("theirs")), (11, 6));
    assert_eq!(rig.explain("theirs").await.verdict, Verdict::GaveUp);
}

#[tokio::test(start_paused = true)]
async fn an_added_packages_last_release_comes_although_the_first_reply_was_stale() {
    let mut rig = with_spent_budget().await;
    rig.config.follower.globs.clear();
    rig.npm.publish_all("added", [NewVersion::new("1.0.0").time(Some(START - DAY * 30))]);
    rig.npm.freeze("added");
    rig.npm.publish("added", "1.0.1");
    rig.follow(MINUTE).await;
    rig.spy.watch_list.set(&["ours", "added"]);
    rig.follow(MINUTE).await;
    assert_eq!((rig.npm.fetches("added"), rig.emitted()), (1, vec![]));
    rig.npm.thaw("added");
    rig.follow(MINUTE * 5).await;
    assert_eq!(rig.emitted(), ["added@1.0.1"]);
}

/// The packages exist before the follower starts, and it reports changes to those of one scope.
async fn following_a_scope_of(count: usize) -> Rig {
    let mut rig = Rig::new();
    rig.publish_many("@acme/quiet", count);
    rig.npm.publish("other", "1.0.0");
    rig.wait(DAY).await;
    rig.config.follower.globs = vec!["@acme/*".into()];
    rig.config.follower.wanted = "all".parse().unwrap();
    rig.poll().await;
    rig
}

async fn audit(rig: &Rig) {
    rig.auditor().run_due(&rig.within(HOUR)).await.unwrap();
    rig.drain().await;
}

#[tokio::test(start_paused = true)]
async fn the_first_change_of_a_quiet_package_is_reported_and_its_history_is_not() {
    let rig = following_a_scope_of(3).await;
    audit(&rig).await;
    let requests = rig.npm.requests().total();
    audit(&rig).await;
    assert_eq!((rig.npm.requests().total(), rig.npm.fetches("other")), (requests, 0));
    rig.npm.deprecate("@acme/quiet1", "1.0.0", "taken over");
    rig.once().await;
    let kinds = Vec::from_iter(rig.spy.sink.events().iter().map(|event| event.kind()));
    assert_eq!(kinds, [EventKind::VersionDeprecated]);
}

#[tokio::test(start_paused = true)]
async fn baselines_wait_for_room_in_the_budget_and_take_a_small_share_each_day() {
    let mut rig = following_a_scope_of(250).await;
    rig.config.auditor.most_backlog = 1000;
    let budget = 100_000;
    rig.operator().govern(budget, budget).await.unwrap();
    audit(&rig).await;
    assert_eq!(rig.npm.requests().packuments, 0);
    rig.operator().govern(0, budget).await.unwrap();
    for _ in 0..2 {
        audit(&rig).await;
        assert_eq!(rig.npm.requests().packuments, 200);
    }
    rig.wait(DAY).await;
    audit(&rig).await;
    assert_eq!(rig.npm.requests().packuments, 250);
}

#[tokio::test(start_paused = true)]
async fn neither_a_baseline_nor_an_added_names_check_asks_about_a_name_that_may_be_private() {
    let mut rig = watching_ours().await;
    rig.config.follower.globs = vec!["@corp/followed".into()];
    rig.config.follower.wanted = "all".parse().unwrap();
    rig.npm.publish("@open/added", "1.0.0");
    rig.poll().await;
    rig.spy.watch_list.set(&["ours", "@corp/added", "@open/added"]);
    for _ in 0..2 {
        rig.poll().await;
        rig.work(DAY).await;
        audit(&rig).await;
    }
    assert_eq!([rig.npm.fetches("@corp/followed"), rig.npm.fetches("@corp/added")], [0, 0]);
    assert_eq!(rig.emitted(), ["@open/added@1.0.0"], "the audit finds the public one");
}
