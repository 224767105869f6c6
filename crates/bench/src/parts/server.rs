//! The server on a large log: how soon the page has its first rows, and what unkind clients cost the follower.

use std::io::Write;
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use npmtail_model::event::{Delivery, Event, EventKind};
use npmtail_model::signals::Signal;
use npmtail_sim::FakeNpm;

use super::follower::History;
use super::readers::{Printed, millis, publish, spread};
use super::{everyday, replay};
use crate::measure::{Local, timed_lines};
use crate::served::Served;
use crate::{Options, table};

/// What the page asks for at a time.
const ROWS: usize = 50;
/// The log's oldest events are the only ones with the rare name, kind, signal and publisher.
const RARE: usize = 20;
/// One event in this many is of the scope `@acme`.
const SCOPE_EVERY: usize = 100;
const COSTLY_READERS: usize = 200;
const STALLED_CLIENTS: usize = 2000;
const PUBLISHED: usize = 100;

/// One event in ten has a common signal, so that the index of signals is as large as in real use.
fn event(number: usize) -> Delivery {
    let mut event = replay::event(number, SCOPE_EVERY).event;
    let is_rare = number < RARE && !number.is_multiple_of(SCOPE_EVERY);
    if is_rare && number.is_multiple_of(2) {
        return Event::new(EventKind::VersionUnpublished, "night-pkg", Some(&number.to_string()), "").into();
    }
    if let Some(comparison) = event.release_mut().and_then(|release| release.comparison.as_mut()) {
        if is_rare {
            comparison.signals = Some(vec![Signal::InstallScript]);
        } else if number % 10 == 1 {
            comparison.signals = Some(vec![Signal::NewDependency]);
        }
    }
    if is_rare {
        event.publisher = Some("thief".into());
    }
    event.into()
}

pub fn run(options: &Options) -> Result<()> {
    rlimit::increase_nofile_limit(4096)?;
    let history = History::of(options.events / everyday::EVENTS_PER_PACKAGE)?;
    let local = Local::new(options, &history.server)?;
    everyday::fill_state(&local, &history, options.events)?;
    replay::fill(&local, options.events, event)?;
    one_scope(&local, options.events)?;
    let served = Served::start(&local, &[], Stdio::null())?;
    first_rows(&served, options.events)?;
    everyday::run(options, &local, &served)?;
    drop(served);
    // Sweeps come every 60 polls, so a short window keeps this pace of polling from being all sweeps.
    let mut served = Served::start(&local, &["--poll-interval", "20ms", "--window", "1m"], Stdio::piped())?;
    beside_costly_readers(&history.npm, &mut served)?;
    stalled_clients(&served)
}

fn one_scope(local: &Local, events: usize) -> Result<()> {
    let mut command = local.npmtail()?;
    command.args(["events", "--package", "@acme/*", "--state"]).arg(local.path("state.db"));
    let (usage, lines) = timed_lines(&command)?;
    ensure!(lines == events.div_ceil(SCOPE_EVERY), "the scope had {lines} events");
    let title = format!("One scope's events, out of {}", table::whole(events as f64));
    table::begin(&title, &["matches", "CPU", "wall", "peak memory"]);
    table::row(&table::whole(lines as f64), usage.cells());
    Ok(())
}

/// Asks as the page does, until it has a screenful or the log has ended.
fn first_rows(served: &Served, events: usize) -> Result<()> {
    let title =
        format!("The page's first {ROWS} rows, or all that match, out of {}", table::whole(events as f64));
    table::begin(&title, &["filter", "rows", "requests", "wall"]);
    for filter in [
        "",
        "package=@acme/*",
        "package=*night*",
        "package=*absent*",
        "type=version.unpublished",
        "signal=install-script",
        "publisher=thief",
        "package=*pack*&signal=install-script",
        "publisher=trusted-publisher",
        "unless-publisher=publisher",
        "package=*a1*,*b2*,*c3*,*d4*,*e5*",
        "package=*package-00*",
    ] {
        let began = Instant::now();
        let mut before = "newest".to_owned();
        let mut rows = 0;
        let mut requests = 0;
        while rows < ROWS {
            let page = served.get(&format!("/events?before={before}&limit={ROWS}&{filter}"))?;
            rows += page["events"].as_array().with_context(|| format!("{filter} gave {page}"))?.len();
            requests += 1;
            before = page["next"].to_string();
            if page["more"] == false {
                break;
            }
        }
        let wall = millis(began.elapsed().as_secs_f64() * 1000.0);
        table::row(&format!("`{filter}`"), [rows.to_string(), requests.to_string(), wall]);
    }
    Ok(())
}

/// Each reader asks again and again with 100 globs that match nothing, and that no index can answer.
fn beside_costly_readers(npm: &FakeNpm, served: &mut Served) -> Result<()> {
    let printed = Printed::by(served)?;
    let served = &*served;
    let globs = Vec::from_iter((0..100).map(|number| format!("*a*c*?*{number}*z")));
    let costly = format!("/events?package={}", globs.join(","));
    let is_over = AtomicBool::new(false);
    let (published, checks) = std::thread::scope(|scope| {
        for _ in 0..COSTLY_READERS {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    let _ = served.get(&costly);
                }
            });
        }
        let checker = scope.spawn(|| {
            let mut waits = Vec::new();
            while !is_over.load(Relaxed) {
                let began = Instant::now();
                waits.push(served.get("/healthz").map(|_| began.elapsed()));
                std::thread::sleep(Duration::from_millis(50));
            }
            waits.into_iter().collect::<Result<Vec<_>>>()
        });
        std::thread::sleep(Duration::from_millis(500));
        let published = publish(npm, PUBLISHED, 20);
        is_over.store(true, Relaxed);
        (published, checker.join())
    });
    let checks = checks.ok().context("the health checks panicked")??;
    let output = printed.take(PUBLISHED)?.into_iter().map(|(number, at)| at - published[number]).collect();
    let title = format!("Beside {COSTLY_READERS} readers with 100 globs each, at a poll every 20 ms");
    table::begin(&title, &["", "median", "99%", "longest"]);
    table::row("from the publish to the follower's output", spread(output).map(millis));
    table::row("/healthz", spread(checks).map(millis));
    Ok(())
}

/// Half ask for a full page, and half for a stream of the whole log.
fn stalled_clients(served: &Served) -> Result<()> {
    let mut clients = Vec::new();
    for path in ["/events", "/events/stream?after=0"].iter().cycle().take(STALLED_CLIENTS) {
        let mut client = TcpStream::connect(served.address)?;
        client.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes())?;
        clients.push(client);
    }
    let mut answered = 0;
    for client in &clients {
        let mut status = [0; 12];
        client.peek(&mut status)?;
        answered += usize::from(status.ends_with(b"200"));
    }
    // The streams go on until their sockets are full.
    std::thread::sleep(Duration::from_secs(10));
    table::begin("Clients that stop reading", &["clients", "answered with 200", "server's peak memory"]);
    let cells = [table::whole(answered as f64), table::whole(served.peak_mb()?) + " MB"];
    table::row(&table::whole(STALLED_CLIENTS as f64), cells);
    Ok(())
}
