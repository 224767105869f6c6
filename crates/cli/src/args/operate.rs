//! `status`, `explain` and `recheck`.

use std::time::Duration;

use clap::Args;
use npmtail_model::time::parse_duration;

use super::{TargetArgs, WHICH};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  npmtail status --state npmtail.db\n  npmtail status --stack Npmtail --json"
)]
pub struct StatusArgs {
    /// How long the follower may go without reading the feed; raise it if cron runs it
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse_duration)]
    pub max_silence: Duration,
    /// A follower's --listen address, instead of a state file; NPMTAIL_TOKEN is sent to it
    #[arg(help_heading = WHICH, long, value_name = "URL")]
    pub server: Option<String>,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
#[command(after_help = "Examples:\n  npmtail explain react@19.0.0\n  npmtail explain @acme/widget --live")]
pub struct ExplainArgs {
    /// The package, or one exact version of it. Put -- before a name that starts with a hyphen
    #[arg(value_name = "NAME[@VERSION]")]
    pub spec: String,
    /// Ask the registry too
    #[arg(long)]
    pub live: bool,
    /// A follower's --listen address, instead of a state file; NPMTAIL_TOKEN is sent to it
    #[arg(help_heading = WHICH, long, value_name = "URL")]
    pub server: Option<String>,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
#[command(after_help = "Examples:\n  npmtail recheck react @acme/widget\n  npmtail recheck --dead-letters")]
pub struct RecheckArgs {
    /// Packages to check now, even if the filters leave them out
    #[arg(value_name = "NAME", required_unless_present_any = ["dead_letters", "redeliver", "discard_post"])]
    pub names: Vec<String>,
    /// Requeue the requests and events that kept failing on our side
    #[arg(long)]
    pub dead_letters: bool,
    /// Send a delivered version's event again; may be repeated
    #[arg(long, value_name = "NAME@VERSION")]
    pub redeliver: Vec<String>,
    /// Stop posting an event that a webhook has set aside, given by its subject or its id; may be repeated
    #[arg(long, value_name = "NAME@VERSION")]
    pub discard_post: Vec<String>,
    #[command(flatten)]
    pub target: TargetArgs,
}
