use npmtail_core::ports::{Depth, Queue};

use crate::harness::{App, Plan, queue, specs, take_json, until, wait};

#[test]
#[ignore = "needs scripts/emulator.sh and TEST_CORPUS"]
fn every_version_of_the_corpus_arrives_once() {
    let corpus = std::env::var("TEST_CORPUS").expect("set TEST_CORPUS, or pass `--skip corpus`");
    let stack = Plan::new(App::Standalone, "corpus").with("SINCE", "start").with("ONCE", "true").deploy();
    assert_eq!(stack.npm.load_corpus(corpus).unwrap(), 1174);
    assert_eq!(stack.run("follower")["queued"], 1174);

    // Read as they come: the emulator slows down as a queue grows.
    let mut events = Vec::new();
    until("every request is done", || {
        events.extend(take_json(stack.output("VersionsQueueUrl")));
        wait(queue(stack.output("QueueUrl")).depth()) == Ok(Depth::default())
    });
    events.extend(stack.events());
    let mut published: Vec<_> =
        stack.npm.published().iter().map(|(name, version)| format!("{name}@{version}")).collect();
    published.sort();
    assert_eq!((events.len(), stack.npm.requests().packuments, stack.dead_letters()), (31_870, 1174, 0));
    assert!(specs(&events) == published, "the events are not the corpus's versions");
    assert_eq!(stack.run("follower")["queued"], 0);
}
