//! How long each everyday command and route takes, on a state of a given size.

use std::time::Instant;

use anyhow::{Result, ensure};
use npmtail_pipeline::follower::FollowerStore;
use npmtail_ports::{Put, Records};

use super::follower::{Due, History};
use super::readers::millis;
use crate::measure::Local;
use crate::served::Served;
use crate::workload::now;
use crate::{Options, table};

/// The log has one package for this many events, and the state one receipt.
pub(super) const EVENTS_PER_PACKAGE: usize = 10;

/// Adds what a follower stores beside its log: the receipts of two days, and a record for each package.
pub(super) fn fill_state(local: &Local, history: &History, events: usize) -> Result<()> {
    let mut follower = history.state(Due::Sweep);
    // A young state has no daily audit due, which would run beside what is measured.
    follower.cursor.created = now();
    let body = format!(r#"{{"v":1,"data":{{}}}}{}"#, " ".repeat(480));
    local.edit_state(async |state| {
        state.save(&follower, None).await?;
        let keys = Vec::from_iter(
            (0..events / EVENTS_PER_PACKAGE).map(|number| format!("package:package-{number:07}")),
        );
        for keys in keys.chunks(1000) {
            let puts =
                keys.iter().map(|key| state.put(Put { key, body: &body, replaces: 0, flagged: false }));
            futures::future::try_join_all(puts).await?;
        }
        Ok(())
    })
}

fn median_millis(runs: u8, mut work: impl FnMut() -> Result<()>) -> Result<String> {
    let mut times = Vec::new();
    for _ in 0..runs {
        // The server shares an answer for ten times as long as it took, and a shared one would show nothing.
        std::thread::sleep(std::time::Duration::from_millis(300));
        let began = Instant::now();
        work()?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(millis(times[times.len() / 2].as_secs_f64() * 1000.0))
}

pub(super) fn run(options: &Options, local: &Local, served: &Served) -> Result<()> {
    let title =
        format!("Commands and routes beside a follower, with {} events", table::whole(options.events as f64));
    table::begin(&title, &["", "wall"]);
    let last_hundred = format!("events --after {}", options.events.saturating_sub(100));
    for words in [
        "--help",
        "schema",
        "completions bash",
        "status",
        "explain package-0000005@1.51.0",
        "explain package-0000005",
        "explain absent",
        "events --package package-0000005",
        "events --signal install-script",
        &last_hundred,
        "exposure package-0000005@1.51.0",
        "exposure --signal install-script",
        "recheck package-0000005",
    ] {
        let run = || {
            let mut command = local.npmtail()?;
            let output =
                command.args(words.split(' ')).env("NPMTAIL_STATE", local.path("state.db")).output()?;
            // `exposure` exits with 3 where nothing is watched.
            ensure!(matches!(output.status.code(), Some(0 | 3)), "npmtail {words} gave {output:?}");
            Ok(())
        };
        table::row(&format!("`npmtail {words}`"), [median_millis(options.runs, run)?]);
    }
    for path in [
        "/",
        "/healthz",
        "/status",
        "/metrics",
        "/overview",
        "/events",
        "/explain/package-0000005@1.51.0",
        "/exposure?package=package-0000005@1.51.0",
        "/diff/package-0000005@1.51.0",
    ] {
        let ask = || {
            let reply = served.reply(path)?;
            ensure!(reply.starts_with("HTTP/1.0 200"), "{path} gave {reply}");
            Ok(())
        };
        table::row(&format!("`GET {path}`"), [median_millis(options.runs, ask)?]);
    }
    let backup = || {
        let mut command = local.npmtail()?;
        command.arg("backup").arg(local.path("backup.db")).arg("--state").arg(local.path("state.db"));
        ensure!(command.output()?.status.success(), "the backup failed");
        Ok(())
    };
    table::row("`npmtail backup`, once", [median_millis(1, backup)?]);
    Ok(std::fs::remove_file(local.path("backup.db"))?)
}
