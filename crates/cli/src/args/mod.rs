//! The command line. Its flags and variables are a released interface: see docs/cli.md.

mod audit;
mod check;
mod diff;
mod events;
mod exposure;
mod follow;
mod operate;
#[cfg(test)]
mod reference;
mod serve;
mod variables;

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use npmtail_model::filters::Floor;
use npmtail_model::signals::Signal;
use npmtail_model::time::{Timestamp, parse_time_or_age};
use npmtail_ports::Clock;
use npmtail_runtime::SystemClock;

pub use audit::{AuditArgs, BackfillArgs, MigrateArgs};
pub use check::CheckArgs;
pub use diff::DiffArgs;
pub use events::{BackupArgs, EventsArgs};
pub use exposure::ExposureArgs;
pub use follow::FollowArgs;
pub use operate::{ExplainArgs, RecheckArgs, StatusArgs};
pub use serve::{DemoArgs, ServeArgs};

/// Tells you about every new version on npm, once, within seconds, and can say why if it did not.
#[derive(Parser)]
#[command(name = "npmtail", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log every failed check too
    #[arg(long, global = true, display_order = 100)]
    pub verbose: bool,
    /// About the variables, to be logged once logging has started.
    #[arg(skip)]
    pub warnings: Vec<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Follow npm, and print each new version once as a line of JSON
    Follow(Box<FollowArgs>),
    /// Read the event log of a follower, from its state file or its server
    Events(Box<EventsArgs>),
    /// Judge the dependencies that you have, would get, or that a change brings; for CI
    Check(Box<CheckArgs>),
    /// Say what a release changed in its files, or compare two tarballs
    Diff(DiffArgs),
    /// Say which watched files locked a version, and when; exits with 1 if any did
    Exposure(ExposureArgs),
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
    /// Copy the state to a file; safe beside a running follower
    #[command(after_help = events::BACKUP_EXAMPLES)]
    Backup(BackupArgs),
    /// Put a backup in the state's place, and keep the state that it replaces
    #[command(after_help = events::RESTORE_EXAMPLES)]
    Restore(BackupArgs),
    /// Import the state of Construct Hub's follower
    Migrate(MigrateArgs),
    /// Print a shell's completion script
    #[command(
        after_help = "Examples:\n  npmtail completions bash > ~/.local/share/bash-completion/completions/npmtail\n  npmtail completions fish > ~/.config/fish/completions/npmtail.fish"
    )]
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
    /// Print the JSON Schema of events
    #[command(
        after_help = "Examples:\n  npmtail schema > event.schema.json\n  npmtail schema | jq .properties.signals"
    )]
    Schema,
    /// Print the man page
    #[command(hide = true)]
    Man,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Json,
    Text,
}

const WHICH: &str = "Which follower";
const DEFAULT_STATE: &str = "npmtail.db";

/// Kept as text, because clap would print a bad value and any password in it.
#[derive(Args)]
pub struct UrlArgs {
    /// The folder that holds _changes [default: the one that the follower uses, or else npm's feed]
    #[arg(help_heading = "npm", long, value_name = "URL")]
    pub feed_url: Option<String>,
    /// The registry [default: from npm's configuration; for other commands than follow, the follower's]
    #[arg(help_heading = "npm", long, value_name = "URL")]
    pub registry_url: Option<String>,
}

#[derive(Args)]
pub struct TargetArgs {
    /// The SQLite file that holds the state
    #[arg(help_heading = WHICH, long, value_name = "FILE", default_value = DEFAULT_STATE)]
    pub state: PathBuf,
    /// A deployment's CloudFormation stack, instead of a state file
    #[arg(help_heading = WHICH, long, value_name = "NAME")]
    pub stack: Option<String>,
    #[command(flatten)]
    pub urls: UrlArgs,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

fn signal_help() -> String {
    let names = Signal::ALL.map(Signal::name).join(", ");
    format!("Only releases that have one of these signals, or whose signals cannot be told: {names}")
}

fn parse_rate(text: &str) -> Result<f64, String> {
    let rate = text.trim().parse().ok().filter(|rate| (0.01..=1e6).contains(rate));
    rate.ok_or_else(|| "write requests a second, from 0.01 to 1000000".into())
}

fn parse_time(text: &str) -> Result<Timestamp, String> {
    parse_time_or_age(text, SystemClock.now())
}

fn parse_floor(text: &str) -> Result<Floor, String> {
    text.parse()
        .or_else(|_| parse_time(text).map(Floor::After))
        .map_err(|forms| format!("{forms}; or write all"))
}

/// Gives the option its NPMTAIL_ variable. An empty variable counts as unset, as in a compose file.
fn with_variable(arg: Arg) -> Arg {
    let Some(long) = arg.get_long() else { return arg };
    let variable = variables::name_of(long);
    if std::env::var_os(&variable).is_some_and(|value| value.is_empty()) {
        return arg;
    }
    let is_switch = matches!(arg.get_action(), ArgAction::SetTrue);
    let arg = arg.env(variable).hide_env_values(true);
    if is_switch { arg.value_parser(BoolishValueParser::new()) } else { arg }
}

impl Cli {
    pub fn with_variables() -> clap::Command {
        Self::command().mut_args(with_variable).mut_subcommands(|sub| sub.mut_args(with_variable))
    }

    /// Exits with a message if the arguments are wrong.
    pub fn from_environment() -> Self {
        let mut command = Self::with_variables();
        let matches = command.get_matches_mut();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let others = cli.command.instead_of_state();
        if let Some((_, given)) = matches.subcommand().filter(|_| !others.is_empty()) {
            let flags = std::iter::once("state").chain(others.iter().map(|(flag, _)| *flag));
            let sources = Vec::from_iter(flags.map(|flag| (flag, given.value_source(flag))));
            // A flag outranks a variable.
            let highest = sources.iter().filter_map(|(_, source)| *source).max();
            let chosen = Vec::from_iter(sources.iter().filter(|(_, source)| *source == highest));
            if let [(first, _), (second, _), ..] = chosen[..] {
                let message = format!("give either --{first} or --{second}, not both");
                command.error(clap::error::ErrorKind::ArgumentConflict, message).exit();
            }
            for (flag, value) in others {
                value.take_if(|_| given.value_source(flag) < highest);
            }
        }
        if let Command::Follow(follow) = &mut cli.command {
            follow.package.append(&mut follow.names);
        }
        cli.warnings = variables::warnings(&Self::command(), &matches);
        cli
    }
}

impl Command {
    /// The options that name another source than the state file.
    fn instead_of_state(&mut self) -> Vec<(&'static str, &mut Option<String>)> {
        match self {
            Self::Status(StatusArgs { target, server, .. })
            | Self::Explain(ExplainArgs { target, server, .. }) => {
                vec![("stack", &mut target.stack), ("server", server)]
            }
            Self::Recheck(RecheckArgs { target, .. })
            | Self::Audit(AuditArgs { target, .. })
            | Self::Backfill(BackfillArgs { target, .. })
            | Self::Migrate(MigrateArgs { target, .. }) => vec![("stack", &mut target.stack)],
            Self::Events(events) => vec![("server", &mut events.server)],
            Self::Exposure(exposure) => vec![("server", &mut exposure.server)],
            _ => Vec::new(),
        }
    }
}
