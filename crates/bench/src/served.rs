//! A running `npmtail follow --listen`, and clients of it.

use std::io::Write;
use std::net::SocketAddr;
use std::process::{Child, ChildStdout, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::measure::{Local, megabytes};

/// Ends a measurement that has stalled.
const PATIENCE: Duration = Duration::from_secs(90);

fn wait_until(what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !condition() {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Killed when dropped.
pub struct Served {
    process: Child,
    pub address: SocketAddr,
}

impl Served {
    pub fn start(local: &Local, arguments: &[&str], stdout: Stdio) -> Result<Self> {
        let log = local.path("stderr.log");
        let mut follow = local.follow()?;
        follow.args(["--listen", "0"]).args(arguments).stdout(stdout).stderr(std::fs::File::create(&log)?);
        let mut served = Self { process: follow.spawn()?, address: ([127, 0, 0, 1], 0).into() };
        let said = || std::fs::read_to_string(&log).unwrap_or_default();
        wait_until("the follower starts", || said().contains("serving at http://")).with_context(said)?;
        let said = said();
        let address = said.split("serving at http://").nth(1).and_then(|rest| rest.split('/').next());
        served.address = address.context("the follower gave no address")?.parse()?;
        wait_until("it has a position", || {
            served.get("/status").is_ok_and(|status| status["position"].is_u64())
        })?;
        Ok(served)
    }

    pub fn stdout(&mut self) -> Result<ChildStdout> {
        self.process.stdout.take().context("stdout is not a pipe")
    }

    pub fn peak_mb(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(megabytes(peak.context("the follower has ended")?.parse()?))
    }

    /// The whole reply, with its head.
    pub fn reply(&self, path: &str) -> Result<String> {
        let mut stream = std::net::TcpStream::connect(self.address)?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        Ok(std::io::read_to_string(stream)?)
    }

    pub fn get(&self, path: &str) -> Result<serde_json::Value> {
        Ok(self.reply(path)?.split_once("\r\n\r\n").context("the reply has no body")?.1.parse()?)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// When each event reached one reader, by offset from 1.
pub type Arrivals = Vec<Instant>;

/// Clients of `/events/stream` on a log that starts empty. They share one thread, to leave the server a core.
pub struct Readers {
    runtime: Runtime,
    tasks: Vec<JoinHandle<Result<Arrivals>>>,
}

impl Readers {
    /// Each group is a count, a query, and how many events that gives. Returns once all are connected.
    pub fn attach(served: &Served, groups: &[(usize, &str, usize)]) -> Result<Self> {
        rlimit::increase_nofile_limit(4096)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (connected, mut tasks) = (Arc::new(AtomicUsize::new(0)), Vec::new());
        for &(count, query, events) in groups {
            let request = format!("GET /events/stream?after=0&{query} HTTP/1.0\r\n\r\n");
            let reader = |_| runtime.spawn(read(served.address, request.clone(), events, connected.clone()));
            tasks.extend((0..count).map(reader));
        }
        wait_until("all readers are connected", || connected.load(Relaxed) == tasks.len())?;
        Ok(Self { runtime, tasks })
    }

    /// Of those that expect events. It fails if any has missed one, or had one twice or out of order.
    pub fn arrivals(self, count: usize) -> Result<Vec<Arrivals>> {
        let all = futures::future::try_join_all(self.tasks.into_iter().take(count));
        let all = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, all).await });
        all.context("a reader is still missing events")??.into_iter().collect()
    }
}

/// With no events to expect, it stays connected.
async fn read(
    address: SocketAddr,
    request: String,
    events: usize,
    connected: Arc<AtomicUsize>,
) -> Result<Arrivals> {
    let mut stream = BufReader::with_capacity(1 << 15, TcpStream::connect(address).await?);
    stream.write_all(request.as_bytes()).await?;
    let (mut line, mut arrivals) = (Vec::new(), Arrivals::with_capacity(events));
    stream.read_until(b'\n', &mut line).await?;
    ensure!(line.starts_with(b"HTTP/1.0 200"), "a reader got {}", String::from_utf8_lossy(&line));
    connected.fetch_add(1, Relaxed);
    while events == 0 || arrivals.len() < events {
        line.clear();
        ensure!(stream.read_until(b'\n', &mut line).await? > 0, "a reader was cut off");
        if line.starts_with(b"data: ") {
            arrivals.push(Instant::now());
            let offset = line.strip_suffix(b"}\n").and_then(|line| line.rsplit(|byte| *byte == b':').next());
            let offset: usize = str::from_utf8(offset.context("an event is torn")?)?.parse()?;
            ensure!(offset == arrivals.len(), "event {} of a reader has offset {offset}", arrivals.len());
        }
    }
    Ok(arrivals)
}
