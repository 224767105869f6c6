//! Measures the release binaries against stand-ins on loopback, and models the bill. See docs/performance.md.

mod aws;
mod lambda;
mod measure;
mod model;
mod parts;
mod served;
mod table;
mod workload;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// The corpus: npmtail, Construct Hub and the bare inflate
    Corpus,
    /// Ten packuments of 112 MB at once, likewise
    Giants,
    /// Follower runs over 500,000 receipts
    Follower,
    /// One whole polling run of the Lambda follower over 500,000 receipts; takes five minutes
    Polling,
    /// 250,000 entries after an outage
    Backlog,
    /// `npmtail check` on 1,000 packages
    Check,
    /// `npmtail check --base` with 30 of 3,000 packages changed
    CheckBase,
    /// `npmtail check` on 1,000 lockfiles of 1,000 packages
    CheckMany,
    /// `npmtail diff` beside `npm diff`, on three sizes of package
    Diff,
    /// `npmtail exposure` on 300 repositories, against 2,000 versions
    Exposure,
    /// `follow --inspect`: its CPU beside inflating, and the time from a release to its inspection
    Inspect,
    /// The usual size against ten times as much
    Scaling,
    /// A million versions in one packument, and 300 packuments of 30,000; takes 15 GB of disk
    Versions,
    /// Size, start-up time and peak memory of each Lambda binary
    Functions,
    /// Feed entry to event, locally; takes six minutes
    Latency,
    /// 1,000 readers of the stream, at 100 events a second
    Readers,
    /// A log of 5 million events: all of it, and one package's; needs 5 GB of disk
    Replay,
    /// Every command and route, the page's first rows, costly readers and stalled clients, on a log of --events
    Server,
    /// The follower's latency and backlog rate, with readers and without
    Attached,
    /// Feed entry to versions queue; only under scripts/emulator.sh
    Emulator,
    /// AWS calls and requests to npm in a simulated day, and the monthly bill
    Model,
    /// Requests to npm in a simulated month under the governor, and how long versions wait
    Months,
}

#[derive(Parser)]
#[command(name = "scripts/bench.sh", bin_name = "scripts/bench.sh")]
pub struct Options {
    parts: Vec<Part>,
    /// Runs of each side-by-side or short measurement; the one with the median CPU time is shown
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Packuments, one a line and gzipped, or their folder [default: a generated workload]
    #[arg(long, env = "TEST_CORPUS")]
    corpus: Option<PathBuf>,
    /// Prices and assumptions of the model [default: crates/bench/inputs.json]
    #[arg(long)]
    inputs: Option<PathBuf>,
    /// Where `npmtail`, the Lambda binaries and the peer are
    #[arg(long, env = "CARGO_TARGET_DIR", default_value_os_t = root().join("target"))]
    target: PathBuf,
    /// Multiplies the sizes in readers, replay, attached and check-many; 0.1 is a quick try
    #[arg(long, default_value = "1")]
    scale: f64,
    /// The size of the log in server; 5000000 needs 4 GB of disk
    #[arg(long, default_value = "500000")]
    events: usize,
    /// The `npmtail` to measure [default: the release build]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Only fetch and inflate these paths of a registry: the floor of the comparisons
    #[arg(long, hide = true, num_args = 2, value_names = ["ADDRESS", "FILE"])]
    inflate: Vec<String>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn scaled(&self, size: usize) -> usize {
        ((size as f64 * self.scale) as usize).max(10)
    }
}

fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let [address, names] = &options.inflate[..] {
        return parts::inflate::run(address, names.as_ref());
    }
    for part in &options.parts {
        match part {
            Part::Corpus => parts::compare::corpus(&options),
            Part::Giants => parts::compare::giants(&options),
            Part::Follower => parts::follower::runs(&options),
            Part::Polling => parts::follower::polling(&options),
            Part::Backlog => parts::backlog::run(&options),
            Part::Check => parts::check::run(&options),
            Part::CheckBase => parts::check::base(&options),
            Part::CheckMany => parts::check::many(&options),
            Part::Diff => parts::diff::run(&options),
            Part::Exposure => parts::exposure::run(&options),
            Part::Inspect => parts::inspect::run(&options),
            Part::Scaling => parts::scaling::run(&options),
            Part::Versions => parts::many_versions::run(&options),
            Part::Functions => parts::functions::run(&options),
            Part::Latency => parts::latency::local(&options),
            Part::Readers => parts::readers::fan_out(&options),
            Part::Replay => parts::replay::run(&options),
            Part::Server => parts::server::run(&options),
            Part::Attached => parts::readers::attached(&options),
            Part::Emulator => parts::emulator::run(&options),
            Part::Model => model::run(options.inputs.as_deref()),
            Part::Months => model::months(options.inputs.as_deref()),
        }?;
    }
    Ok(())
}
