//! Runs the real `npmtail` binary against the fake npm on loopback, in a folder of its own.

mod events;
mod guide;
mod process;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use npmtail_sim::{FakeNpm, Server};
use serde_json::Value;
use tempfile::TempDir;

pub use events::{events_in, specs};
pub use guide::Guide;
pub use process::{Ran, Running};

/// Far longer than anything takes. It only keeps a broken build from hanging.
const PATIENCE: Duration = Duration::from_secs(240);

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the workspace holds this crate")
}

/// From the build that this test is part of.
pub fn binary() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join("npmtail");
    assert!(path.exists(), "{} is missing: test the whole workspace, which builds it", path.display());
    path
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(15));
    }
}

/// The port is below those that the system hands out, or another test's server could get it in the meantime.
fn address_for_a_slow_starter() -> SocketAddr {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    loop {
        let number = std::process::id() % 1000 * 10 + TRIED.fetch_add(1, Ordering::Relaxed);
        let address = SocketAddr::from(([127, 0, 0, 1], 20_000 + (number % 10_000) as u16));
        if TcpListener::bind(address).is_ok() {
            return address;
        }
    }
}

pub struct World {
    pub npm: FakeNpm,
    pub server: Server,
    folder: TempDir,
}

impl Default for World {
    fn default() -> Self {
        let npm = FakeNpm::new();
        Self { server: npm.serve().unwrap(), npm, folder: tempfile::tempdir().unwrap() }
    }
}

impl World {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Empty if there is no such file yet.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// With nothing inherited but `PATH`, both URLs on loopback, and short waits.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
        command.current_dir(self.folder.path()).env_clear().env("PATH", path).env("HOME", self.folder.path());
        command
            .env("NPMTAIL_FEED_URL", self.server.feed_url())
            .env("NPMTAIL_REGISTRY_URL", self.server.registry_url());
        // The machine's own file may name a proxy or certificates.
        command.env("npm_config_globalconfig", self.path("global-npmrc"));
        command.env("NPMTAIL_POLL_INTERVAL", "20ms").env("NPMTAIL_RECHECK_BASE", "200ms");
        command
    }

    /// `words` are split at spaces.
    pub fn npmtail(&self, words: &str) -> Command {
        let mut command = self.program(binary());
        command.args(words.split_whitespace());
        command
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.program("bash");
        command.args(["-c", script]);
        command
    }

    pub fn run(&self, words: &str) -> Ran {
        Ran::of(&mut self.npmtail(words))
    }

    pub fn start(&self, words: &str) -> Running {
        Running::of(&mut self.npmtail(words))
    }

    /// A real registry, empty and open to all, with no upstream. `scripts/test.sh` installs it.
    pub fn verdaccio(&self) -> (Running, SocketAddr) {
        self.verdaccio_for("$all")
    }

    /// With `$authenticated`, it wants a login. Anyone may sign up.
    pub fn verdaccio_for(&self, users: &str) -> (Running, SocketAddr) {
        let address = address_for_a_slow_starter();
        let name = format!("verdaccio-{}", address.port());
        let settings = serde_json::json!({
            "listen": address.to_string(),
            "storage": format!("./{name}"),
            "auth": { "htpasswd": { "file": format!("./{name}.htpasswd") } },
            "uplinks": {},
            "web": { "enable": false },
            "middlewares": { "audit": { "enabled": false } },
            "packages": { "**": { "access": users, "publish": users } },
        });
        let file = format!("{name}.yaml");
        self.write(&file, settings.to_string());
        let verdaccio = root().join(".tools/node/node_modules/.bin/verdaccio");
        let mut registry = Running::of(self.program(verdaccio).args(["-c", &file]));
        registry.await_that("it listens", |_| TcpStream::connect(address).is_ok());
        (registry, address)
    }

    /// `NAME@VERSION` of each event of one successful run, sorted.
    #[track_caller]
    pub fn once(&self, options: &str) -> Vec<String> {
        specs(&self.run(&format!("follow --once --since start {options}")).events())
    }

    /// The report of a command that succeeds.
    #[track_caller]
    pub fn report(&self, words: &str) -> Value {
        self.run(&format!("{words} --json")).succeeded().stdout.parse().unwrap()
    }

    /// `NAME@VERSION` of all that the fake npm has published, sorted.
    pub fn published(&self) -> Vec<String> {
        let mut all: Vec<String> =
            self.npm.published().iter().map(|(name, version)| format!("{name}@{version}")).collect();
        all.sort();
        all
    }
}
