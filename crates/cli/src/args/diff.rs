//! The options of `diff`.

use std::path::PathBuf;

use clap::Args;

const AFTER_HELP: &str = "It exits with 0 whatever it finds. Nothing is unpacked to disk or run.

Examples:
  npmtail diff widget@1.2.4 --patch
  npmtail diff widget-1.2.3.tgz widget-1.2.4.tgz --json";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct DiffArgs {
    /// A release, by its version or tag, or the older of two tarballs. A name alone means its latest
    #[arg(value_name = "NAME@VERSION|OLD.tgz")]
    pub subject: String,
    /// The newer of two tarballs
    #[arg(value_name = "NEW.tgz")]
    pub new_tarball: Option<PathBuf>,
    /// The version or tag to compare with [default: the highest version that is both lower and older]
    #[arg(long, value_name = "VERSION", conflicts_with = "new_tarball")]
    pub against: Option<String>,
    /// Print a unified diff of the files too
    #[arg(long)]
    pub patch: bool,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    /// Use the tarballs that `follow --inspect` has kept beside this state, if it has both
    #[arg(long, value_name = "FILE")]
    pub state: Option<PathBuf>,
    /// The registry [default: from npm's configuration]
    #[arg(long, value_name = "URL")]
    pub registry_url: Option<String>,
    /// Another origin than the registry's from which tarballs may be fetched; may be repeated
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    pub tarball_origin: Vec<String>,
}
