//! Each Lambda binary, on ordinary work and on the worst that we know of.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::Router;
use bytes::Bytes;
use npmtail_model::filters::Floor;
use npmtail_model::time::HOUR;
use npmtail_sim::NewVersion;
use serde_json::{Value, json};

use super::backlog::fresh_npm;
use super::compare::{GIANTS, serve_ten};
use super::follower::{Due, FULL, History};
use crate::aws::Loopback;
use crate::lambda::{Function, Site, requests};
use crate::workload::{load_corpus, now, version};
use crate::{Options, table};

pub fn run(options: &Options) -> Result<()> {
    table::begin("The Lambda binaries", &["function", "work", "size", "start-up", "CPU", "peak memory"]);
    follower_and_auditor(options)?;
    ordinary_processor(options)?;
    processor_of_giants(options)?;
    stager(options)?;
    sender(options)?;
    migrate(options)?;
    canary_and_restager(options)
}

fn report(role: &str, work: &str, function: &Function) -> Result<()> {
    let usage = function.usage()?;
    let start_up = format!("{:.0} ms", function.start_up.as_secs_f64() * 1000.0);
    let [cpu, peak] = [format!("{:.2} s", usage.cpu), format!("{:.0} MB", usage.peak_mb)];
    table::row(role, [work.to_owned(), format!("{:.1} MB", function.size_mb), start_up, cpu, peak]);
    Ok(())
}

fn expect_sent(site: &Site, queue: &str, expected: usize, sender: &Function) -> Result<Vec<String>> {
    let bodies = site.aws.take(queue);
    ensure!(
        bodies.len() == expected,
        "{queue} got {} messages, not {expected}\n{}",
        bodies.len(),
        sender.log()
    );
    Ok(bodies)
}

fn follower_and_auditor(options: &Options) -> Result<()> {
    let history = History::of(FULL)?;
    let site = history.site(options, Due::DeepScan)?;
    let mut auditor = site.start("auditor", &[])?;
    auditor.timeout = Duration::from_secs(10);
    ensure!(auditor.invoke(&json!({}))?["differences"].as_u64() > Some(0), "the audit queued nothing");
    report("auditor", "500,000 receipts; 9 s of queueing differences", &auditor)?;

    let follower = site.start("follower", &[("NPMTAIL_ONCE", "true")])?;
    let state = site.aws.contents().objects.clone();
    // A warm function keeps its heap, so later runs may need more than the first.
    for _ in 0..5 {
        site.aws.contents().objects.clone_from(&state);
        follower.invoke(&json!({}))?;
    }
    report("follower", "five deep scans of 500,000 receipts", &follower)
}

/// As on an ordinary day: one package to a batch or ten, and at most its newest version is new.
fn ordinary_processor(options: &Options) -> Result<()> {
    let (npm, server) = fresh_npm()?;
    load_corpus(&npm, options.corpus.as_deref())?;
    npm.precompress();
    let requests = requests(&npm, Floor::All)?;
    for size in [1, 10] {
        let site = Site::new(options, &server)?;
        let mut new = 0;
        for (name, version) in npm.published() {
            let mut contents = site.aws.contents();
            match contents.known.get_mut(&name) {
                Some(known) => drop(known.insert(version)),
                None => new += usize::from(contents.known.insert(name, Default::default()).is_none()),
            }
        }
        let processor = site.start("processor", &[])?;
        requests.chunks(size).try_for_each(|batch| processor.consume(batch).map(drop))?;
        expect_sent(&site, "versions", new, &processor)?;
        let logged = processor.log().len() / requests.len().div_ceil(size);
        let work = format!(
            "{} packages, one new version each, {size} to a batch ({logged} bytes of log)",
            requests.len()
        );
        report("processor", &work, &processor)?;
    }
    Ok(())
}

fn processor_of_giants(options: &Options) -> Result<()> {
    let ((npm, server), versions) = (fresh_npm()?, GIANTS[0].versions);
    serve_ten(&npm, GIANTS[0]);
    let cases = [
        ("history below the floor", Floor::After(now() - HOUR), 0, 10),
        ("history known", Floor::All, versions - 1, 10),
        ("every version new", Floor::All, 0, 10 * versions),
    ];
    for (case, floor, known, expected) in cases {
        let site = Site::new(options, &server)?;
        for index in 0..10 {
            site.aws.contents().known.insert(format!("giant-{index}"), (0..known).map(version).collect());
        }
        let processor = site.start("processor", &[])?;
        processor.consume(&requests(&npm, floor)?)?;
        expect_sent(&site, "versions", expected, &processor)?;
        report("processor", &format!("ten packuments of 37,000 versions, {case}"), &processor)?;
    }
    Ok(())
}

fn stager(options: &Options) -> Result<()> {
    let (npm, server) = fresh_npm()?;
    let tarball = Bytes::from(vec![7; 200_000_000]);
    for index in 0..10 {
        npm.publish_all(&format!("heavy-{index}"), [NewVersion::new("1.0.0").tarball(tarball.clone())]);
    }
    npm.precompress();
    let site = Site::new(options, &server)?;
    let outbox = site.aws.url("/0/outbox");
    let processor = site.start("processor", &[("NPMTAIL_OUTBOX_QUEUE_URL", &outbox)])?;
    processor.consume(&requests(&npm, Floor::All)?)?;
    let stager =
        site.start("stager", &[("NPMTAIL_OUTBOX_QUEUE_URL", &outbox), ("NPMTAIL_STAGE_BUCKET", "bucket")])?;
    stager.consume(&expect_sent(&site, "outbox", 10, &processor)?)?;
    expect_sent(&site, "versions", 10, &stager)?;
    report("stager", "ten tarballs of 200 MB", &stager)
}

fn sender(options: &Options) -> Result<()> {
    const POSTS: usize = 1000;
    let (npm, server) = fresh_npm()?;
    for index in 0..POSTS {
        npm.publish(&format!("package-{index}"), "1.0.0");
    }
    let site = Site::new(options, &server)?;
    let accepted = Arc::new(AtomicUsize::new(0));
    let counter = accepted.clone();
    let receiver = Loopback::serve(Router::new().fallback(async move || _ = counter.fetch_add(1, Relaxed)))?;
    let queue = site.aws.url("/0/posts");
    let queue = ("NPMTAIL_POSTS_QUEUE_URL", queue.as_str());
    let processor = site.start("processor", &[queue])?;
    processor.consume(&requests(&npm, Floor::All)?)?;

    let url = format!("http://{}/", receiver.address);
    let sender =
        site.start("sender", &[queue, ("NPMTAIL_WEBHOOK", &url), ("NPMTAIL_WEBHOOK_SECRET_ARN", "secret")])?;
    sender.consume(&expect_sent(&site, "posts", POSTS, &processor)?)?;
    ensure!(accepted.load(Relaxed) == POSTS, "the receiver got {accepted:?} posts\n{}", sender.log());
    report("sender", "1,000 posts", &sender)
}

fn migrate(options: &Options) -> Result<()> {
    const KNOWN: usize = 1_000_000;
    let (npm, server) = fresh_npm()?;
    let site = Site::new(options, &server)?;
    let time = now();
    let line = |index: usize| {
        format!(r#"    "@scope/construct-{}@{}": "{time}""#, index / 400, version(index % 400))
    };
    let known =
        format!("{{\"knownVersions\": {{\n{}\n}}}}", Vec::from_iter((0..KNOWN).map(line)).join(",\n"));
    site.aws.put("/hub/couchdb-known-versions.2", known);
    site.aws.put("/hub/couchdb-last-transaction-id.2", npm.update_seq().to_string());
    let migrate = site.start("migrate", &[("NPMTAIL_UPSTREAM_BUCKET", "hub")])?;
    migrate.invoke(&json!({}))?;
    let written: usize = site.aws.contents().known.values().map(|versions| versions.len()).sum();
    ensure!(written == KNOWN, "the migration wrote {written} versions");
    report("migrate", "1,000,000 known versions", &migrate)
}

fn canary_and_restager(options: &Options) -> Result<()> {
    let (npm, server) = fresh_npm()?;
    npm.publish_all("probe", (0..10_000).map(|index| NewVersion::new(&version(index))));
    let site = Site::new(options, &server)?;
    let listed = |index: usize| json!({ "name": format!("construct-{index}"), "version": "1.0.0", "description": "x".repeat(2000) });
    site.aws.put(
        "/site/catalog.json",
        json!({ "packages": Value::from_iter((0..5000).map(listed)) }).to_string(),
    );
    let hub = site.aws.url("/site");
    let settings = [
        ("PACKAGE_NAME", "probe"),
        ("PACKAGE_CANARY_BUCKET_NAME", "bucket"),
        ("CONSTRUCT_HUB_BASE_URL", &hub),
    ];
    let canary = site.start("canary", &settings)?;
    canary.invoke(&json!({}))?;
    ensure!(canary.log().contains("DwellTime"), "the canary measured nothing:\n{}", canary.log());
    report("canary", "a probe of 10,000 versions, a catalog of 10 MB", &canary)?;

    let restager = site.start("restager", &[("NPMTAIL_OUTBOX_QUEUE_URL", &site.aws.url("/0/outbox"))])?;
    restager.invoke(&json!({ "name": "probe", "version": version(1) }))?;
    expect_sent(&site, "outbox", 1, &restager)?;
    report("restager", "one version", &restager)
}
