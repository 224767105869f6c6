//! `npmtail recheck`.

use anyhow::{Result, bail};
use npmtail_core::names::split_spec;
use npmtail_local::Access;
use serde_json::json;

use super::what_happens_next;
use crate::args::RecheckArgs;
use crate::target::Target;
use crate::terminal;

pub async fn recheck(args: RecheckArgs) -> Result<()> {
    // A check covers every version, so NAME@VERSION, as pasted from `explain`, means NAME.
    let names: Vec<&str> = args.names.iter().map(|spec| split_spec(spec).0).collect();
    let mut redeliveries = Vec::new();
    for spec in &args.redeliver {
        let (name, Some(version)) = split_spec(spec) else {
            bail!("--redeliver needs NAME@VERSION, and {spec} has no version")
        };
        redeliveries.push((name, version));
    }
    let target = Target::open(&args.target, Access::Visitor).await?;
    target.deployment.recheck(&names, &redeliveries).await?;
    let dead_letters = if args.dead_letters { target.deployment.requeue_dead_letters().await? } else { 0 };
    let (checks, redeliveries) = (names.len(), redeliveries.len());
    let queued =
        format!("Queued checks: {checks}; redeliveries: {redeliveries}; dead letters: {dead_letters}.");
    let report = json!({"checks": checks, "redeliveries": redeliveries, "deadLetters": dead_letters});
    terminal::report(args.target.json, &report, &[queued, what_happens_next(&target)])?;
    target.close().await
}
