//! The command line. Its flags and variables are a released interface: see docs/cli.md.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use npmtail_core::event::EventKind;
use npmtail_core::filters::{Floor, Profile, parse_glob};
use npmtail_core::follower::Since;
use npmtail_core::processor::MOST_IN_FLIGHT;
use npmtail_core::time::parse_duration;

/// Tells you about every new version on npm, once, within seconds, and can say why if it did not.
#[derive(Parser)]
#[command(name = "npmtail", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log every failed check too
    #[arg(long, global = true, display_order = 100)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Follow npm, and print each new version once as a line of JSON
    Follow(Box<FollowArgs>),
    /// Watch npmtail recover from npm's faults, against a fake npm on loopback
    Demo(DemoArgs),
    /// Show how the follower is doing; exits with 1 if it is unhealthy
    Status(StatusArgs),
    /// Say where a package or a version is, and why
    Explain(ExplainArgs),
    /// Queue a check of packages now, requeue dead letters, or send an event again
    Recheck(RecheckArgs),
    /// Compare the feed with the records, queue what differs, and retry every give-up
    Audit(AuditArgs),
    /// Queue the history of every followed package, slowly and behind live entries
    Backfill(BackfillArgs),
    /// Import the state of Construct Hub's follower
    Migrate(MigrateArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of events
    Schema,
}

#[derive(Args)]
pub struct FollowArgs {
    /// Make one run, do all that is due, and exit; for cron and CI
    #[arg(long)]
    pub once: bool,
    /// Where a new state starts; ignored afterwards
    #[arg(long, value_name = "now|start|SEQ", default_value = "now")]
    pub since: Since,
    /// Leave out older versions of a package that is seen for the first time
    /// [default: an hour before the state was created; all with any other --since or a profile]
    #[arg(long, value_name = "TIME|all")]
    pub published_after: Option<Floor>,
    /// Further kinds of event: version.unpublished, version.deprecated, package.unpublished
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    pub events: Vec<EventKind>,
    /// Follow only these names, such as '@acme/*'; may be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = parse_glob)]
    pub package: Vec<String>,
    /// Follow only the packages of a lockfile, package.json or plain list; may be repeated
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub watch: Vec<PathBuf>,
    /// Deliver only the versions that Construct Hub wants
    #[arg(long, value_name = "construct-hub")]
    pub profile: Option<Profile>,
    /// Refuse these packages and versions
    #[arg(long, value_name = "FILE")]
    pub deny_list: Option<PathBuf>,
    /// Refuse versions under any other licence
    #[arg(long, value_name = "FILE")]
    pub license_list: Option<PathBuf>,
    /// Append events to this file, each exactly once, instead of printing them
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also post each event here, signed with NPMTAIL_WEBHOOK_SECRET
    #[arg(long, value_name = "URL")]
    pub webhook: Option<String>,
    /// Download and verify each tarball into this folder before announcing its version
    #[arg(long, value_name = "DIR")]
    pub stage_dir: Option<PathBuf>,
    /// Fetch tarballs from this origin too, besides the registry's; may be repeated
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    pub tarball_origin: Vec<String>,
    /// Packuments in flight, from 1 to 100
    #[arg(long, value_name = "N", default_value = "20", value_parser = parse_concurrency)]
    pub concurrency: usize,
    /// Most packument requests a second, and as many for tarballs
    #[arg(long, value_name = "N", value_parser = parse_rate)]
    pub max_rate: Option<f64>,
    /// How often to ask the feed for new entries
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    pub poll_interval: Duration,
    /// How far back each run looks for late entries
    #[arg(long, value_name = "DURATION", default_value = "6h", value_parser = parse_duration)]
    pub window: Duration,
    /// The first wait after a failed check; later ones grow
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    pub recheck_base: Duration,
    /// How long to recheck before leaving a package to the daily audit
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
    pub give_up_after: Duration,
    /// Serve /metrics to Prometheus on this address, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub metrics_listen: Option<SocketAddr>,
    /// The SQLite file that holds the state
    #[arg(long, value_name = "FILE", default_value = DEFAULT_STATE)]
    pub state: PathBuf,
    #[command(flatten)]
    pub urls: UrlArgs,
}

const DEFAULT_STATE: &str = "npmtail.db";

/// Kept as text, because clap would print a bad value and any password in it.
#[derive(Args)]
pub struct UrlArgs {
    /// The folder that holds _changes [default: the one that the follower uses, or else npm's feed]
    #[arg(long, value_name = "URL")]
    pub feed_url: Option<String>,
    /// The registry [default: `npm config get registry`; for other commands than follow, the follower's]
    #[arg(long, value_name = "URL")]
    pub registry_url: Option<String>,
}

#[derive(Args)]
pub struct TargetArgs {
    /// The SQLite file that holds the state
    #[arg(long, value_name = "FILE", default_value = DEFAULT_STATE)]
    pub state: PathBuf,
    /// A deployment's CloudFormation stack, instead of a state file
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
    #[command(flatten)]
    pub urls: UrlArgs,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct DemoArgs {
    /// Serve these packuments, one a line and gzipped or not, instead of made-up ones
    #[arg(long, value_name = "FILE")]
    pub corpus: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct StatusArgs {
    /// How long the follower may go without reading the feed; raise it if cron runs it
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse_duration)]
    pub max_silence: Duration,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// Put -- before a name that starts with a hyphen
    #[arg(value_name = "NAME[@VERSION]")]
    pub spec: String,
    /// Ask the registry too
    #[arg(long)]
    pub live: bool,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
pub struct RecheckArgs {
    #[arg(value_name = "NAME", required_unless_present_any = ["dead_letters", "redeliver"])]
    pub names: Vec<String>,
    /// Requeue the requests and events that kept failing on our side
    #[arg(long)]
    pub dead_letters: bool,
    /// Send a delivered version's event again; may be repeated
    #[arg(long, value_name = "NAME@VERSION")]
    pub redeliver: Vec<String>,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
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
pub struct BackfillArgs {
    /// Take the packages whose last change lies after this; the same value resumes
    #[arg(long, value_name = "start|SEQ", value_parser = parse_start)]
    pub since: u64,
    /// Requests a second
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_rate)]
    pub rate: f64,
    /// Leave out older versions
    #[arg(long, value_name = "TIME|all", default_value = "all")]
    pub published_after: Floor,
    /// Count the requests, and queue nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
pub struct MigrateArgs {
    /// A folder with the objects of the hub's staging bucket [default with --stack: the bucket itself]
    #[arg(long, value_name = "DIR")]
    pub from: Option<PathBuf>,
    /// The floor of the imported state
    #[arg(long, value_name = "TIME|all", default_value = "all")]
    pub published_after: Floor,
    #[command(flatten)]
    pub target: TargetArgs,
}

fn parse_concurrency(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=MOST_IN_FLIGHT).contains(count));
    count.ok_or_else(|| format!("write a whole number from 1 to {MOST_IN_FLIGHT}"))
}

fn parse_rate(text: &str) -> Result<f64, String> {
    let rate = text.trim().parse().ok().filter(|rate| (0.01..=1e6).contains(rate));
    rate.ok_or_else(|| "write requests a second, from 0.01 to 1000000".into())
}

fn parse_start(text: &str) -> Result<u64, String> {
    match text.parse() {
        Ok(Since::Seq(seq)) => Ok(seq),
        _ => Err("write start or a sequence number".into()),
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let found = std::net::ToSocketAddrs::to_socket_addrs(text).ok().and_then(|mut found| found.next());
    found.ok_or_else(|| "write an address and a port, such as 127.0.0.1:9464".into())
}

/// Gives the option its NPMTAIL_ variable. An empty variable counts as unset, as in a compose file.
fn with_variable(arg: Arg) -> Arg {
    let Some(long) = arg.get_long() else { return arg };
    let variable = format!("NPMTAIL_{}", long.to_uppercase().replace('-', "_"));
    if std::env::var_os(&variable).is_some_and(|value| value.is_empty()) {
        return arg;
    }
    let is_switch = matches!(arg.get_action(), ArgAction::SetTrue);
    let arg = arg.env(variable).hide_env_values(true);
    if is_switch { arg.value_parser(BoolishValueParser::new()) } else { arg }
}

impl Cli {
    /// Exits with a message if the arguments are wrong.
    pub fn from_environment() -> Self {
        let mut command =
            Self::command().mut_args(with_variable).mut_subcommands(|sub| sub.mut_args(with_variable));
        let matches = command.get_matches_mut();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        if let (Some(target), Some((_, given))) = (cli.command.target(), matches.subcommand()) {
            let (state, stack) = (given.value_source("state"), given.value_source("stack"));
            if state == stack && state != Some(ValueSource::DefaultValue) {
                command
                    .error(
                        clap::error::ErrorKind::ArgumentConflict,
                        "give either --state or --stack, not both",
                    )
                    .exit();
            }
            // A flag outranks a variable.
            target.stack.take_if(|_| state > stack);
        }
        cli
    }
}

impl Command {
    fn target(&mut self) -> Option<&mut TargetArgs> {
        match self {
            Self::Status(StatusArgs { target, .. })
            | Self::Explain(ExplainArgs { target, .. })
            | Self::Recheck(RecheckArgs { target, .. })
            | Self::Audit(AuditArgs { target, .. })
            | Self::Backfill(BackfillArgs { target, .. })
            | Self::Migrate(MigrateArgs { target, .. }) => Some(target),
            Self::Follow(_) | Self::Demo(_) | Self::Completions { .. } | Self::Schema => None,
        }
    }
}
