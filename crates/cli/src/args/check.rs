//! The options of `check`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use npmtail_check::{Format, Review};
use npmtail_model::signals::Signal;
use npmtail_model::time::parse_duration;

const AFTER_HELP: &str = "\
Exit codes:
  0  nothing fails
  1  a version that you have or would get has a signal in --fail-on, or was removed, replaced or swapped
  2  an option, a path or --base is wrong
  3  nothing fails, but something could not be checked

Examples:
  npmtail check --base origin/main --format github
  npmtail check shop/yarn.lock --recent 30d --allow widget@1.2.4";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct CheckArgs {
    /// Lockfiles, SBOMs or lists, and folders in which to find lockfiles
    #[arg(value_name = "PATH", default_value = ".")]
    pub paths: Vec<PathBuf>,
    /// Judge only what has changed since this git commit, whatever its age
    #[arg(long, value_name = "REF", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub base: Option<String>,
    /// Also read the tarball of each release that you have or would get [default: on with --base]
    #[arg(long)]
    pub inspect: bool,
    /// Read no tarball, even with --base
    #[arg(long)]
    pub no_inspect: bool,
    /// Another origin than a package's registry from which its tarball may be fetched; may be repeated
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    pub tarball_origin: Vec<String>,
    /// Leave out the files that match, written as in a .gitignore; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
    /// Without --base, report the releases of this long ago or less
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = parse_duration)]
    pub recent: Duration,
    /// The signals that fail, or `none`; the others are new-capability, large-script, new-publisher, new-dependency, size-jump and dormant
    #[arg(long, value_name = "SIGNAL,...", value_delimiter = ',', value_parser = parse_signal_or_none)]
    #[arg(
        default_value = "install-script,hidden-code,manifest-mismatch,stray-file,odd-archive,trust-drop,url-dependency"
    )]
    pub fail_on: Vec<SignalOrNone>,
    /// Accept versions that you have reviewed; may be repeated
    #[arg(long, value_name = "NAME@RANGE", value_delimiter = ',')]
    pub allow: Vec<Review>,
    /// A line for each review: `NAME@RANGE [SIGNAL,...] # reason` [default: .npmtail-allow]
    #[arg(long, value_name = "FILE")]
    pub allow_file: Option<PathBuf>,
    /// How to print the report: text, json, sarif or github
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    /// The default registry, which replaces no scope's [default: from each project's npm configuration]
    #[arg(long, value_name = "URL")]
    pub registry_url: Option<String>,
}

impl CheckArgs {
    pub fn inspects(&self) -> bool {
        !self.no_inspect && (self.inspect || self.base.is_some())
    }
}

type SignalOrNone = Option<Signal>;

fn parse_signal_or_none(text: &str) -> Result<SignalOrNone, String> {
    if text.trim() == "none" { Ok(None) } else { text.parse().map(Some) }
}
