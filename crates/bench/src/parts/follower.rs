//! Follower runs over a full state: 48 hours of receipts, and a feed that still holds every one of them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use npmtail_model::filters::Scope;
use npmtail_model::time::{DAY, HOUR, MINUTE};
use npmtail_pipeline::follower::FollowerStore;
use npmtail_pipeline::follower::{Checkpoint, FollowerState, Receipt, write_state};
use npmtail_ports::{Feed, MAX_PAGE};
use npmtail_sim::{FakeNpm, Server};
use serde_json::json;

use crate::lambda::{STATE_OBJECT, Site};
use crate::measure::{Local, Usage, block_on, median};
use crate::workload::{gzip, now};
use crate::{Options, table};

pub const FULL: usize = 500_000;
const RUNS_IN_48_HOURS: u32 = 576;
const COLUMNS: [&str; 4] = ["run", "CPU", "wall", "peak memory"];

#[derive(Clone, Copy, PartialEq)]
pub enum Due {
    Sweep,
    DeepScan,
}

pub struct History {
    pub npm: FakeNpm,
    pub server: Server,
    state: FollowerState,
}

impl History {
    pub fn of(entries: usize) -> Result<Self> {
        let (npm, mut rng) = (FakeNpm::new(), fastrand::Rng::with_seed(1));
        for index in 0..entries {
            npm.announce(
                &format!("@scope-{}/package-{index}", index % 5000),
                &format!("7-{:032x}", rng.u128(..)),
            );
        }
        let (head, began) = (npm.update_seq(), now() - DAY * 2);
        let mut state = FollowerState::new(began, 0, Scope::default());
        while state.cursor.position < head {
            for entry in block_on(npm.changes(state.cursor.position, MAX_PAGE))?.entries {
                state.receipts.insert(Receipt::of(&entry));
                state.cursor.position = entry.seq;
            }
        }
        let checkpoint = |run: u32| Checkpoint {
            time: began + MINUTE * 5 * run,
            seq: head * u64::from(run) / u64::from(RUNS_IN_48_HOURS),
        };
        state.cursor.checkpoints = (0..RUNS_IN_48_HOURS).map(checkpoint).collect();
        (state.cursor.head, state.cursor.sweeps.covered) = (head, now() - MINUTE * 5);
        Ok(Self { server: npm.serve()?, npm, state })
    }

    /// The state just before its daily deep scan is due, or just after: its largest either way.
    pub fn state(&self, due: Due) -> FollowerState {
        let mut state = self.state.clone();
        state.cursor.deep_scans.covered = now() - if due == Due::DeepScan { DAY } else { DAY - HOUR };
        state
    }

    pub fn site<'a>(&'a self, options: &'a Options, due: Due) -> Result<Site<'a>> {
        let (site, mut text) = (Site::new(options, &self.server)?, Vec::new());
        write_state(&self.state(due), &mut text)?;
        site.aws.put(STATE_OBJECT, gzip(&text));
        Ok(site)
    }

    /// Fails unless the run read as many pages as its scans cover.
    fn checked(&self, due: Due, run: impl FnOnce() -> Result<Usage>) -> Result<Usage> {
        let (before, entries) = (self.npm.requests().changes, self.state.receipts.len());
        let usage = run()?;
        let (pages, covered) =
            (self.npm.requests().changes - before, if due == Due::Sweep { entries / 8 } else { entries });
        ensure!(pages as usize >= covered / MAX_PAGE, "the run read only {pages} pages");
        Ok(usage)
    }

    pub fn on_lambda(&self, options: &Options, due: Due) -> Result<Usage> {
        let site = self.site(options, due)?;
        self.checked(due, || {
            let follower = site.start("follower", &[("NPMTAIL_ONCE", "true")])?;
            ensure!(follower.invoke(&json!({}))?["queued"] == 0, "an entry with a receipt was queued");
            follower.usage()
        })
    }

    fn locally(&self, options: &Options, due: Due) -> Result<Usage> {
        let (local, mut state) = (Local::new(options, &self.server)?, self.state(due));
        // A young state has no daily audit due, which would be the auditor's work and not the follower's.
        state.cursor.created = now();
        local.edit_state(async |store| Ok(store.save(&state, None).await?))?;
        self.checked(due, || local.once(&[], 0))
    }
}

pub fn runs(options: &Options) -> Result<()> {
    let history = History::of(FULL)?;
    table::begin("A follower run over 500,000 receipts, without polling", &COLUMNS);
    for (due, what) in [(Due::Sweep, "sweep of 6 hours"), (Due::DeepScan, "sweep and deep scan of 48 hours")]
    {
        table::row(
            &format!("Lambda, {what}"),
            median(options.runs, || history.on_lambda(options, due))?.cells(),
        );
        table::row(
            &format!("local, {what}"),
            median(options.runs, || history.locally(options, due))?.cells(),
        );
    }
    Ok(())
}

/// Entries keep coming at the rate that filled the state, so the run saves every minute.
pub fn polling(options: &Options) -> Result<()> {
    let history = History::of(FULL)?;
    let site = history.site(options, Due::Sweep)?;
    table::begin("A whole polling run over 500,000 receipts", &COLUMNS);
    let (follower, npm) = (site.start("follower", &[])?, history.npm.clone());
    let publishing = std::thread::spawn(move || {
        let (began, mut published) = (Instant::now(), 0);
        while began.elapsed() < Duration::from_secs(275) {
            npm.publish(&format!("new-{published}"), "1.0.0");
            published += 1;
            std::thread::sleep(DAY * 2 / FULL as u32);
        }
        published
    });
    let queued = follower.invoke(&json!({}))?["queued"].as_u64();
    ensure!(queued == publishing.join().ok(), "the run queued {queued:?} entries, which is not all");
    table::row("Lambda, default settings", follower.usage()?.cells());
    Ok(())
}
