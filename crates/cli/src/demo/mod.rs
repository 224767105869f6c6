//! `npmtail demo`: the real pipeline against the fake npm, through the three faults that lose versions, one of
//! which hides a hijack. A second hijack shows only in its tarball.

mod live;
mod releases;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use clap::Parser;
use npmtail_local::{Access, State};
use npmtail_log::{Forward, Logged, Output};
use npmtail_model::event::{Event, EventKind, Summary};
use npmtail_npmrc::Endpoint;
use npmtail_pipeline::follower::Mode;
use npmtail_ports::Handover;
use npmtail_ports::deadline::CancellationToken;
use npmtail_ports::locked;
use npmtail_sim::{FakeNpm, Fault, Server};
use serde::Serialize;
use serde_json::{Value, json};

use crate::args::{Cli, Command, DemoArgs, FollowArgs};
use crate::follow::{Inputs, Wired};
use crate::{signals, terminal};

/// The longest that the demo waits with nothing arriving.
const PATIENCE: Duration = Duration::from_secs(6);

const HIJACKED: (&str, &str) = ("@demo/punctual", "1.1.0");
/// The one watched package, whose tarballs are inspected.
const HIJACKED_IN_CODE: (&str, &str) = ("@demo/watched", "2.0.1");

#[derive(Default)]
struct Tally {
    /// How often each (name, version) was delivered.
    counts: Mutex<BTreeMap<(String, String), usize>>,
    hijacked: Mutex<Option<Event>>,
    hijacked_in_code: Mutex<Option<Event>>,
}

#[async_trait]
impl Output for Tally {
    async fn write(&self, events: &[Logged]) -> Handover {
        let mut counts = locked(&self.counts);
        for event in events.iter().flat_map(Logged::event) {
            let version = event.version.clone().unwrap_or_default();
            let release = (event.name.as_str(), version.as_str());
            match event.kind() {
                EventKind::VersionPublished => {
                    *counts.entry((event.name.clone(), version.clone())).or_default() += 1;
                    if release == HIJACKED {
                        *locked(&self.hijacked) = Some(event);
                    }
                }
                EventKind::VersionInspected if release == HIJACKED_IN_CODE => {
                    *locked(&self.hijacked_in_code) = Some(event);
                }
                _ => {}
            }
        }
        Handover::whole(events.len(), Ok(()))
    }
}

#[derive(Serialize)]
struct Score {
    published: usize,
    delivered: usize,
    lost: usize,
    repeated: usize,
}

struct Stage {
    npm: FakeNpm,
    tally: Arc<Tally>,
    began: Instant,
}

/// The real options. No NPMTAIL_ variable applies.
fn follow_args(server: &Server, options: &[&str]) -> Result<FollowArgs> {
    let command =
        ["npmtail", "follow", "--feed-url", server.feed_url(), "--registry-url", server.registry_url()];
    let Command::Follow(follow) = Cli::try_parse_from(command.iter().chain(options))?.command else {
        bail!("not follow")
    };
    Ok(*follow)
}

fn load_corpus(npm: &FakeNpm, corpus: &Path) -> Result<usize> {
    npm.load_corpus(corpus).map_err(|error| anyhow!("cannot use --corpus: {error}"))
}

pub async fn run(args: DemoArgs) -> Result<ExitCode> {
    if args.page.listen.is_some() {
        return live::run(args).await.map(|()| ExitCode::SUCCESS);
    }
    let done = CancellationToken::new();
    let stop = signals::stop_on_signal()?.or_on(done.clone());
    let stage = Stage { npm: FakeNpm::new(), tally: Arc::default(), began: Instant::now() };
    let server = stage.npm.serve()?;
    stage.stock_registry(&args)?;

    let folder = tempfile::tempdir()?;
    // The list is then named as a user would name it, without the temporary folder.
    std::env::set_current_dir(folder.path())?;
    std::fs::write("watched.txt", HIJACKED_IN_CODE.0)?;
    let scope = ["--since=start", "--package=*", "--inspect", "--watch", "watched.txt"];
    // Minutes are shortened to fractions of a second.
    let follow =
        follow_args(&server, &[&scope[..], &["--poll-interval=30ms", "--recheck-base=400ms"]].concat())?;
    let state = Arc::new(State::open(&folder.path().join("demo.db"), Access::Owner)?);
    // The user's proxy and logins have no place in a demo on loopback.
    let registry = Arc::new(Endpoint::plain(server.registry_url().parse()?));
    let inputs = Inputs::read(&follow, registry).await?;
    let output = Arc::new(Forward::new(stage.tally.clone(), None));
    let pipeline = Wired::new(&follow, inputs, follow.urls.feed(None)?, &state, output)?;
    pipeline.start().await?;
    let playing = async {
        let finished = stop.within(stage.play()).await;
        done.cancel();
        finished
    };
    let (finished, ran) = tokio::join!(playing, pipeline.run(Mode::Polling, &stop));
    state.close().await;
    ran?;
    let Some(is_caught) = finished else { bail!("the demo was interrupted") };
    let score = stage.score();
    let Score { published, delivered, lost, repeated } = score;
    let summary = format!("published {published}, delivered {delivered}, lost {lost}, repeated {repeated}");
    terminal::report(args.json, &score, &[summary])?;
    let is_whole = (delivered, lost, repeated) == (published, 0, 0);
    Ok(if is_whole && is_caught { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Stage {
    fn tell(&self, who: &str, what: &str) {
        terminal::say(&format!("{:5.1}s  {who:<8} {what}", self.began.elapsed().as_secs_f64()));
    }

    fn stock_registry(&self, args: &DemoArgs) -> Result<()> {
        let packages = match &args.corpus {
            Some(corpus) => load_corpus(&self.npm, corpus)?,
            None => {
                (1..=20).map(|number| self.npm.publish(&format!("@demo/ordinary-{number}"), "1.0.0")).count()
            }
        };
        let (watched, _) = HIJACKED_IN_CODE;
        self.npm.publish_all(watched, [releases::packed(watched, "2.0.0", releases::trusted())]);
        let packages = packages + 1;
        let versions = self.npm.published().len();
        self.tell("fake npm", &format!("serves {packages} packages with {versions} versions, on loopback"));
        Ok(())
    }

    /// Says whether both hijacks were caught.
    async fn play(&self) -> bool {
        self.await_delivery("the versions that were there at the start", 0).await;

        self.npm.hold_entry("@demo/late");
        self.npm.publish("@demo/late", "1.0.0");
        self.npm.publish_with("@demo/punctual", "1.0.0", releases::trusted());
        self.tell(
            "fake npm",
            "publishes @demo/late and then @demo/punctual, but its feed shows only the second",
        );
        self.await_delivery("@demo/punctual; the position is now past the hidden entry", 1).await;
        self.npm.show_entry("@demo/late");
        self.tell("fake npm", "shows the late entry, behind that position");
        self.await_delivery("@demo/late, recovered by the sweep of the trailing window", 0).await;

        self.npm.freeze("@demo/punctual");
        self.publish_and_await_check(HIJACKED, releases::hijacked(0)).await;
        self.tell("fake npm", "announces @demo/punctual@1.1.0, but serves a stale packument without it");
        self.npm.thaw("@demo/punctual");
        self.await_delivery("@demo/punctual@1.1.0, recovered by a recheck", 0).await;
        self.tell("fake npm", "made that release a hijack, published with a stolen token");
        let is_caught = self.show_hijack(&self.tally.hijacked);

        self.npm.fail("@demo/missing", Fault::Status(404));
        self.publish_and_await_check(("@demo/missing", "1.0.0"), json!({})).await;
        self.tell("fake npm", "announces @demo/missing, but answers 404");
        self.npm.heal("@demo/missing");
        self.await_delivery("@demo/missing, recovered by a recheck", 0).await;

        let (name, version) = HIJACKED_IN_CODE;
        self.npm.publish_all(name, [releases::hijacked_in_code(name, version)]);
        self.tell("fake npm", "publishes @demo/watched@2.0.1, a hijack whose manifest shows nothing");
        self.await_delivery("@demo/watched@2.0.1, and then reads its tarball", 0).await;
        self.wait_until(|| locked(&self.tally.hijacked_in_code).is_some()).await;
        self.show_hijack(&self.tally.hijacked_in_code) && is_caught
    }

    fn show_hijack(&self, caught: &Mutex<Option<Event>>) -> bool {
        let Some(event) = locked(caught).take().filter(|event| !event.signals().is_empty()) else {
            self.tell("npmtail", "has NOT caught it");
            return false;
        };
        let signals = Vec::from_iter(event.signals().iter().map(|signal| signal.name())).join(", ");
        self.tell("npmtail", &format!("caught it, with the signals {signals}"));
        for change in Summary::of(&event).changes {
            self.tell("", &format!("  {change}"));
        }
        true
    }

    async fn publish_and_await_check(&self, (name, version): (&str, &str), fields: Value) {
        let before = self.npm.fetches(name);
        self.npm.publish_with(name, version, fields);
        self.wait_until(|| self.npm.fetches(name) > before).await;
    }

    /// Waits for all that is published, but for `hidden` versions.
    async fn await_delivery(&self, what: &str, hidden: usize) {
        let due = self.npm.published().len() - hidden;
        let arrived = self.wait_until(|| locked(&self.tally.counts).len() >= due).await;
        self.tell("npmtail", &format!("{} {what}", if arrived { "delivers" } else { "has NOT delivered" }));
    }

    async fn wait_until(&self, condition: impl Fn() -> bool) -> bool {
        let (mut delivered, mut moved) = (0, Instant::now());
        while !condition() && moved.elapsed() < PATIENCE {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let now_delivered = locked(&self.tally.counts).len();
            if now_delivered > delivered {
                (delivered, moved) = (now_delivered, Instant::now());
            }
        }
        condition()
    }

    fn score(&self) -> Score {
        let (published, delivered) = (self.npm.published(), locked(&self.tally.counts));
        Score {
            published: published.len(),
            delivered: delivered.len(),
            lost: published.iter().filter(|version| !delivered.contains_key(*version)).count(),
            repeated: delivered.values().map(|times| times - 1).sum(),
        }
    }
}
