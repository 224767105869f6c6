//! `events`, `backup` and `restore`.

use std::path::PathBuf;

use clap::Args;
use npmtail_client::WebhookFormat;
use npmtail_log::{REMOTE_PREFIX, parse_consumer_name};
use npmtail_model::event::EventKind;
use npmtail_model::filters::{Publisher, parse_glob};
use npmtail_model::signals::Signal;
use npmtail_model::time::Timestamp;

use super::{DEFAULT_STATE, Format, parse_time, signal_help};

pub const BACKUP_EXAMPLES: &str = "Examples:
  npmtail backup npmtail.backup
  npmtail backup /backups/npmtail.db --state /var/lib/npmtail/npmtail.db";

pub const RESTORE_EXAMPLES: &str = "Examples:
  npmtail restore npmtail.backup
  npmtail restore /backups/npmtail.db --state /var/lib/npmtail/npmtail.db";

const WHERE: &str = "Where to start and stop";
const WHICH: &str = "Which events";
const OUTPUT: &str = "Output";
const SOURCE: &str = "Which log";

#[derive(Args)]
#[command(after_help = "Examples:
  npmtail events --from 12h --signal install-script --format text
  npmtail events --server http://127.0.0.1:8080 --follow --consumer shop --watch package-lock.json")]
pub struct EventsArgs {
    /// Start after this offset [default: with the oldest event held]
    #[arg(long, value_name = "OFFSET", conflicts_with = "from", help_heading = WHERE)]
    pub after: Option<u64>,
    /// Start with what was logged at this time, or at an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = WHERE)]
    pub from: Option<Timestamp>,
    /// Stop before what was logged at this time or age
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = WHERE)]
    pub to: Option<Timestamp>,
    /// Wait for new events instead of stopping at the log's end
    #[arg(long, help_heading = WHERE)]
    pub follow: bool,
    /// Resume where this consumer stopped; the log is never pruned past it
    #[arg(long, value_name = "NAME", value_parser = parse_consumer_name, help_heading = WHERE)]
    pub consumer: Option<String>,
    /// Forget this consumer's place, and read nothing
    #[arg(long, value_name = "NAME", value_parser = parse_known_consumer, help_heading = WHERE)]
    pub drop_consumer: Option<String>,
    /// Only these names, such as '@acme/*'; may be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = parse_glob, help_heading = WHICH)]
    pub package: Vec<String>,
    /// Beside --package, only the packages of a lockfile, list or folder; may be repeated
    #[arg(long, value_name = "PATH", value_delimiter = ',', help_heading = WHICH)]
    pub watch: Vec<PathBuf>,
    /// Only these kinds, such as version.published
    #[arg(long = "type", value_name = "KIND", value_delimiter = ',', help_heading = WHICH)]
    pub kinds: Vec<EventKind>,
    #[arg(help = signal_help())]
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = WHICH)]
    pub signal: Vec<Signal>,
    /// Only what one of these published: an account, trusted-publisher, or trusted-publisher:ID
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = WHICH)]
    pub publisher: Vec<Publisher>,
    /// Only what none of these published
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = WHICH)]
    pub unless_publisher: Vec<Publisher>,
    /// A line of JSON for each event, or a line for people
    #[arg(long, value_enum, default_value_t, help_heading = OUTPUT)]
    pub format: Format,
    /// Append events to this file instead of printing them; with --consumer, each exactly once
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub output: Option<PathBuf>,
    /// Post each event here before printing it, in order; signed with NPMTAIL_WEBHOOK_SECRET
    #[arg(long, value_name = "URL", help_heading = OUTPUT)]
    pub webhook: Option<String>,
    /// Post the signed event, or a message for Slack
    #[arg(long, value_name = "standard|slack", default_value = "standard", help_heading = OUTPUT)]
    #[arg(requires_if("slack", "webhook"))]
    pub webhook_format: WebhookFormat,
    /// The follower's state file
    #[arg(long, value_name = "FILE", default_value = DEFAULT_STATE, help_heading = SOURCE)]
    pub state: PathBuf,
    /// A follower's --listen address, instead of a state file; NPMTAIL_TOKEN is sent to it
    #[arg(long, value_name = "URL", help_heading = SOURCE)]
    pub server: Option<String>,
    /// With --server, where the consumer's place is kept [default: npmtail-NAME.cursor]
    #[arg(long, value_name = "FILE", help_heading = SOURCE)]
    pub cursor_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct BackupArgs {
    /// The backup
    pub file: PathBuf,
    /// The SQLite file that holds the state
    #[arg(long, value_name = "FILE", default_value = DEFAULT_STATE)]
    pub state: PathBuf,
}

/// The state knows a consumer of its server under a prefix.
fn parse_known_consumer(name: &str) -> Result<String, String> {
    parse_consumer_name(name.strip_prefix(REMOTE_PREFIX).unwrap_or(name)).map(|_| name.to_owned())
}
