//! `follow`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use npmtail_client::WebhookFormat;
use npmtail_model::event::{EventKind, Include, Wanted};
use npmtail_model::filters::{Floor, Profile, parse_glob};
use npmtail_model::signals::Signal;
use npmtail_model::time::parse_duration;
use npmtail_pipeline::follower::Since;
use npmtail_pipeline::governor::{DEFAULT_BUDGET, parse_budget};
use npmtail_pipeline::processor::MOST_IN_FLIGHT;

use super::{DEFAULT_STATE, Format, ServeArgs, UrlArgs, parse_floor, parse_rate, signal_help};

const WHAT: &str = "What to follow";
const OUTPUT: &str = "Where events go";
const STATE: &str = "State";
const PACE: &str = "Pace";

#[derive(Args)]
#[command(after_help = "Examples:
  npmtail follow react '@acme/*' --format text
  npmtail follow --output events.jsonl --listen 8080")]
pub struct FollowArgs {
    /// Packages to follow, as with --package [default: all of npm]
    #[arg(value_name = "NAME", value_parser = parse_glob)]
    pub names: Vec<String>,
    /// Make one run, do all that is due, and exit; for cron and CI
    #[arg(long)]
    pub once: bool,
    /// Follow only these names, such as '@acme/*'; may be repeated
    #[arg(help_heading = WHAT, long, value_name = "GLOB", value_delimiter = ',', value_parser = parse_glob)]
    pub package: Vec<String>,
    /// Follow only the packages of a lockfile, SBOM, package.json or plain list, or of a folder's lockfiles; may be repeated
    #[arg(help_heading = WHAT, long, value_name = "PATH", value_delimiter = ',')]
    pub watch: Vec<PathBuf>,
    #[arg(help = signal_help())]
    #[arg(help_heading = WHAT, long, value_name = "NAME", value_delimiter = ',')]
    pub signal: Vec<Signal>,
    #[arg(help = events_help())]
    #[arg(help_heading = WHAT, long, value_name = "KIND", value_delimiter = ',')]
    pub events: Vec<Wanted>,
    /// Read each new version's tarball, and deliver version.inspected; with --watch, only for the watched packages
    #[arg(help_heading = WHAT, long, conflicts_with = "profile")]
    pub inspect: bool,
    /// Leave out older versions of a package that is seen for the first time
    /// [default: an hour before the state was created; all with any other --since or a profile]
    #[arg(help_heading = WHAT, long, value_name = "TIME|AGE|all", value_parser = parse_floor)]
    pub published_after: Option<Floor>,
    /// Deliver only the versions that Construct Hub wants
    #[arg(help_heading = WHAT, long, value_name = "construct-hub")]
    pub profile: Option<Profile>,
    /// Refuse these packages and versions
    #[arg(help_heading = WHAT, long, value_name = "FILE")]
    pub deny_list: Option<PathBuf>,
    /// Refuse versions under any other licence
    #[arg(help_heading = WHAT, long, value_name = "FILE")]
    pub license_list: Option<PathBuf>,
    /// A line of JSON for each event, or a line for people
    #[arg(help_heading = OUTPUT, long, value_enum, default_value_t)]
    pub format: Format,
    /// Add the version's whole manifest to each event
    #[arg(help_heading = OUTPUT, long, value_name = "manifest", value_delimiter = ',')]
    pub include: Vec<Include>,
    /// Append events to this file, each exactly once, instead of printing them
    #[arg(help_heading = OUTPUT, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also post each event here, signed with NPMTAIL_WEBHOOK_SECRET
    #[arg(help_heading = OUTPUT, long, value_name = "URL")]
    pub webhook: Option<String>,
    /// slack posts a message to an incoming webhook, and needs no secret
    #[arg(help_heading = OUTPUT, long, value_name = "standard|slack", default_value = "standard")]
    #[arg(requires_if("slack", "webhook"))]
    pub webhook_format: WebhookFormat,
    /// Deliver waiting events without the --webhook or --stage-dir that they were queued for, and drop waiting inspections if --inspect is not given
    #[arg(help_heading = OUTPUT, long)]
    pub release_outbox: bool,
    /// Download and verify each tarball into this folder before announcing its version
    #[arg(help_heading = OUTPUT, long, value_name = "DIR")]
    pub stage_dir: Option<PathBuf>,
    /// Fetch tarballs from this origin too, besides the registry's; may be repeated
    #[arg(help_heading = OUTPUT, long, value_name = "URL", value_delimiter = ',')]
    pub tarball_origin: Vec<String>,
    /// The SQLite file that holds the state
    #[arg(help_heading = STATE, long, value_name = "FILE", default_value = DEFAULT_STATE)]
    pub state: PathBuf,
    /// Where a new state starts; ignored afterwards
    #[arg(help_heading = STATE, long, value_name = "now|start|SEQ", default_value = "now")]
    pub since: Since,
    /// How long the event log keeps an event that no named consumer still needs [default: as last given, or 30d]
    #[arg(help_heading = STATE, long, value_name = "DURATION", value_parser = parse_duration)]
    pub keep: Option<Duration>,
    /// How much disk the tarballs that --inspect keeps as evidence may take, such as 500MB [default: as last given, or 2GB]
    #[arg(help_heading = STATE, long, value_name = "SIZE", value_parser = parse_size)]
    pub tarball_cap: Option<u64>,
    /// Packuments in flight, from 1 to 100
    #[arg(help_heading = PACE, long, value_name = "N", default_value = "20", value_parser = parse_concurrency)]
    pub concurrency: usize,
    /// Most packument requests a second, and as many for tarballs
    #[arg(help_heading = PACE, long, value_name = "N", value_parser = parse_rate)]
    pub max_rate: Option<f64>,
    /// Requests to npm a month. As the month's projection nears it, backfills pause and versions come later
    #[arg(help_heading = PACE, long, value_name = "N", default_value_t = DEFAULT_BUDGET, value_parser = parse_budget)]
    pub request_budget: u64,
    /// How often to ask the feed for new entries
    #[arg(help_heading = PACE, long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    pub poll_interval: Duration,
    /// How far back each sweep looks for late entries
    #[arg(help_heading = PACE, long, value_name = "DURATION", default_value = "6h", value_parser = parse_duration)]
    pub window: Duration,
    /// The first wait after a failed check; later ones grow
    #[arg(help_heading = PACE, long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    pub recheck_base: Duration,
    /// How long to recheck before leaving a package to the daily audit
    #[arg(help_heading = PACE, long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
    pub give_up_after: Duration,
    #[command(flatten)]
    pub urls: UrlArgs,
    #[command(flatten)]
    pub serve: ServeArgs,
}

impl FollowArgs {
    pub fn wanted(&self) -> Wanted {
        self.events.iter().cloned().collect()
    }
}

fn events_help() -> String {
    let optional = EventKind::ALL.into_iter().filter(|kind| !Wanted::default().has(*kind));
    let names: Vec<&str> = optional.map(EventKind::name).collect();
    format!("Further kinds of event, or all: {}", names.join(", "))
}

fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_uppercase();
    let units = [("KB", 1e3), ("MB", 1e6), ("GB", 1e9), ("TB", 1e12)];
    let size = units
        .into_iter()
        .find_map(|(unit, bytes)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * bytes));
    let size = size.filter(|size| size.is_finite() && *size >= 0.0);
    size.map(|size| size as u64).ok_or_else(|| "write a size such as 500MB or 2GB".to_owned())
}

fn parse_concurrency(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=MOST_IN_FLIGHT).contains(count));
    count.ok_or_else(|| format!("write a whole number from 1 to {MOST_IN_FLIGHT}"))
}
