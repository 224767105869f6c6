//! `audit`, `backfill` and `migrate`.

use std::path::PathBuf;

use clap::Args;
use npmtail_model::filters::Floor;
use npmtail_pipeline::follower::Since;

use super::{TargetArgs, parse_floor, parse_rate};

#[derive(Args)]
#[command(after_help = "Examples:\n  npmtail audit --dry-run\n  npmtail audit --since start")]
pub struct AuditArgs {
    /// Start here instead of 14 days back
    // `now` means no start, so that a follower's NPMTAIL_SINCE does not break this command.
    #[arg(long, value_name = "start|SEQ")]
    pub since: Option<Since>,
    /// Count, and queue nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  npmtail backfill --since start --dry-run\n  npmtail backfill --since start --rate 2 --published-after 30d"
)]
pub struct BackfillArgs {
    /// Take the packages whose last change lies after this; the same value resumes
    #[arg(long, value_name = "start|SEQ", value_parser = parse_start)]
    pub since: u64,
    /// Requests a second
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_rate)]
    pub rate: f64,
    /// Leave out older versions
    #[arg(long, value_name = "TIME|AGE|all", default_value = "all", value_parser = parse_floor)]
    pub published_after: Floor,
    /// Count the requests, and queue nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  npmtail migrate --from staging-bucket/\n  npmtail migrate --stack Npmtail"
)]
pub struct MigrateArgs {
    /// A folder with the objects of the hub's staging bucket [default: with --stack, the bucket itself]
    #[arg(long, value_name = "DIR")]
    pub from: Option<PathBuf>,
    /// The floor of the imported state
    #[arg(long, value_name = "TIME|AGE|all", default_value = "all", value_parser = parse_floor)]
    pub published_after: Floor,
    #[command(flatten)]
    pub target: TargetArgs,
}

fn parse_start(text: &str) -> Result<u64, String> {
    match text.parse() {
        Ok(Since::Seq(seq)) => Ok(seq),
        _ => Err("write start or a sequence number".into()),
    }
}
