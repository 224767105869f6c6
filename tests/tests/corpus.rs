//! Real packuments, if `TEST_CORPUS` names their folder or its packuments.jsonl.gz.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use npmtail_tests::World;

/// The usual harness cannot decide at run time that a test is ignored.
fn main() -> ExitCode {
    let corpus = std::env::var("TEST_CORPUS").unwrap_or_default();
    let is_missing = corpus.is_empty();
    let trial = Trial::test("the_corpus_gives_31870_events_in_1174_requests_and_then_none", move || {
        let world = World::default();
        world.npm.load_corpus(&corpus)?;
        let events = world.once("");
        assert_eq!((events.len(), world.npm.requests().packuments), (31_870, 1174));
        assert!(events == world.published());
        assert_eq!((world.once("").len(), world.npm.requests().packuments), (0, 1174));
        Ok(())
    });
    libtest_mimic::run(&Arguments::from_args(), vec![trial.with_ignored_flag(is_missing)]).exit_code()
}
