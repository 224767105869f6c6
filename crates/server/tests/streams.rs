//! Streams over a real log and real sockets, with limits small enough to reach.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use npmtail_local::{SqliteCursorStore, State};
use npmtail_log::{Cursor, CursorStore, EventLog, FOLLOW, LogError, OwnLog, Query};
use npmtail_model::event::{Body, Delivery, Event};
use npmtail_model::time::{DAY, Timestamp};
use npmtail_pipeline::exposure::{Question, Report};
use npmtail_pipeline::health::Health;
use npmtail_pipeline::operate::{Explanation, OperateError, Status};
use npmtail_ports::{Clock, PortResult};
use npmtail_runtime::SystemClock;
use npmtail_server::{Access, Activity, Limits, Measurements, Server, Serving, Source};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;

/// It only keeps a broken build from hanging.
const PATIENCE: Duration = Duration::from_secs(120);

struct NoFollower;

#[async_trait]
impl Source for NoFollower {
    async fn health(&self) -> Health {
        Health::default()
    }
    async fn status(&self) -> Result<Status, OperateError> {
        Err(OperateError::NoState)
    }
    async fn explain(&self, _: &str, _: Option<&str>) -> Result<Explanation, OperateError> {
        Err(OperateError::NoState)
    }
    async fn exposure(&self, _: &Question) -> Result<Report, OperateError> {
        Err(OperateError::NoState)
    }
    async fn diff(&self, _: &str, _: &str) -> Result<Option<npmtail_server::Diff>, LogError> {
        Ok(None)
    }
    async fn measurements(&self) -> PortResult<Measurements> {
        Ok(Measurements::default())
    }
    fn activity(&self) -> Activity {
        Activity::default()
    }
    async fn count_published(&self, _: Vec<Timestamp>) -> PortResult<Vec<u64>> {
        Ok(Vec::new())
    }
    fn watched_names(&self) -> Option<Arc<BTreeSet<String>>> {
        None
    }
    async fn save_consumer(&self, _: &str, _: Cursor) -> Result<bool, LogError> {
        Ok(false)
    }
    async fn forget_consumer(&self, _: &str) -> PortResult<()> {
        Ok(())
    }
}

struct Rig {
    serving: Serving,
    state: State,
    folder: TempDir,
}

impl Rig {
    async fn new(limits: Limits) -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), ([127, 0, 0, 1], 0).into());
        let state = State::open(&folder.path().join("state.db"), npmtail_local::Access::Owner).unwrap();
        let (source, access) = (Arc::new(NoFollower), Access::new(address, None, false).unwrap());
        let log = Arc::new(state.log().for_server());
        let server = Server { log, source, clock: Arc::new(SystemClock), access, limits };
        Self { serving: server.listen(address).unwrap(), state, folder }
    }

    /// Their names are `odd` and `even`, by offset.
    async fn append(&self, offsets: RangeInclusive<u64>, bytes: usize) {
        let event = |offset: u64| {
            // The log packs its events, so only random text takes as much room as it seems to.
            let mut rng = fastrand::Rng::with_seed(offset);
            let message = String::from_iter((0..bytes).map(|_| rng.alphanumeric()));
            let body = Body::Deprecated { message, affected: Default::default() };
            let name = ["even", "odd"];
            Delivery::from(Event::of(body, name[offset as usize % 2], Some(&offset.to_string()), ""))
        };
        self.state.log().append_at(&Vec::from_iter(offsets.map(event)), SystemClock.now()).await.unwrap();
    }

    async fn send(&self, path: &str, header: &str) -> Client {
        let mut stream = TcpStream::connect(self.serving.address).await.unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n{header}\r\n").as_bytes()).await.unwrap();
        Client(BufReader::new(stream).lines())
    }

    async fn get(&self, path: &str, status: &str) -> Client {
        let mut client = self.send(path, "").await;
        assert_eq!(client.status().await, status, "{path}");
        client
    }
}

struct Client(Lines<BufReader<TcpStream>>);

impl Client {
    async fn line(&mut self) -> Option<String> {
        tokio::time::timeout(PATIENCE, self.0.next_line()).await.unwrap().ok().flatten()
    }

    async fn status(&mut self) -> String {
        self.line().await.unwrap()[9..12].to_owned()
    }

    async fn json(mut self) -> Value {
        while !self.line().await.unwrap().is_empty() {}
        self.line().await.unwrap().parse().unwrap()
    }

    /// Of whole events, until `last` or the stream's end.
    async fn offsets(&mut self, last: u64) -> Vec<u64> {
        let mut offsets = Vec::new();
        while offsets.last() != Some(&last)
            && let Some(line) = self.line().await
        {
            let event = line.strip_prefix("data: ").and_then(|data| data.parse::<Value>().ok());
            offsets.extend(event.and_then(|event| event["offset"].as_u64()));
        }
        offsets
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_who_join_at_any_moment_get_each_event_once_and_in_order() {
    let (rig, mut readers, mut end) = (Rig::new(Limits::default()).await, Vec::new(), 0);
    // Some bursts are larger than a stream's step, and some than a page.
    for (round, burst) in [2, 450, 4, 2, 1300, 2, 8, 220, 2, 2].into_iter().enumerate() {
        for (query, first, step) in [
            ("after=0".into(), 1, 1),
            (String::new(), end + 1, 1),
            (format!("after={end}&package=even"), end + 2, 2),
        ] {
            let client = rig.get(&format!("/events/stream?{query}"), "200").await;
            readers.push((client, first, step));
        }
        rig.append(end + 1..=end + burst, 0).await;
        end += burst;
        tokio::time::sleep(Duration::from_millis(round as u64 * 15)).await;
    }
    for (mut client, first, step) in readers {
        assert_eq!(client.offsets(end).await, Vec::from_iter((first..=end).step_by(step)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_that_stops_reading_is_cut_off_and_can_resume() {
    let rig = Rig::new(Limits { readers: 1, client_timeout: Duration::from_secs(2) }).await;
    let mut stalled = rig.get("/events/stream", "200").await;
    let reply = rig.get("/events/stream", "503").await.json().await;
    assert!(reply["error"].as_str().unwrap().contains("limit of 1 readers"), "{reply}");
    rig.get("/healthz", "200").await;
    // More than the sockets' buffers hold.
    rig.append(1..=300, 100_000).await;
    let is_free = async || rig.send("/events?wait=1&limit=1", "").await.status().await == "200";
    let freed = async {
        while !is_free().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(PATIENCE, freed).await.unwrap();

    let mut offsets = stalled.offsets(300).await;
    assert!(offsets.len() < 300);
    while offsets.last() != Some(&300) {
        let header = format!("Last-Event-ID: {}\r\n", offsets.last().unwrap_or(&0));
        offsets.extend(rig.send("/events/stream?after=newest", &header).await.offsets(300).await);
    }
    assert_eq!(offsets, Vec::from_iter(1..=300));
}

#[tokio::test]
async fn a_connection_that_sends_no_request_is_closed() {
    let rig = Rig::new(Limits { client_timeout: Duration::from_millis(50), ..Limits::default() }).await;
    let silent = TcpStream::connect(rig.serving.address).await.unwrap();
    assert_eq!(Client(BufReader::new(silent).lines()).line().await, None);
}

#[tokio::test]
async fn a_waiting_request_ends_with_the_first_event_that_matches() {
    let rig = Rig::new(Limits::default()).await;
    let waiting = rig.send("/events?after=0&package=even&wait=30&limit=1", "").await;
    rig.append(1..=1, 0).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    rig.append(2..=4, 0).await;
    let page = waiting.json().await;
    assert_eq!((page["events"].as_array().unwrap().len(), &page["events"][0]["offset"]), (1, &2.into()));
    assert!(page["more"] == true && page["next"].as_u64() < Some(4), "{page}");
}

#[tokio::test]
async fn a_stream_ends_at_to_and_then_tells_its_client_to_stop() {
    let rig = Rig::new(Limits::default()).await;
    rig.append(1..=3, 0).await;
    let to = SystemClock.now() + Duration::from_millis(300);
    let mut client = rig.get(&format!("/events/stream?after=0&to={to}"), "200").await;
    assert_eq!(client.offsets(u64::MAX).await, [1, 2, 3]);
    rig.get(&format!("/events/stream?after=3&to={to}"), "204").await;
}

#[tokio::test]
async fn a_pruned_offset_is_gone_on_both_routes() {
    let rig = Rig::new(Limits::default()).await;
    rig.append(1..=3, 0).await;
    let at_end = Cursor { log: rig.state.log().status().await.unwrap().held.log, offset: 3 };
    SqliteCursorStore::claim(&rig.state, FOLLOW).unwrap().save(&at_end).await.unwrap();
    rig.state.log().prune(SystemClock.now() + DAY).await.unwrap();
    rig.append(4..=5, 0).await;
    for route in ["/events", "/events/stream"] {
        let gone = rig.get(&format!("{route}?after=2"), "410").await.json().await;
        assert_eq!([&gone["oldest"], &gone["newest"]], [4, 5]);
        rig.get(&format!("{route}?after=3"), "200").await;
    }
}

#[tokio::test]
async fn a_stream_from_a_future_time_leaves_out_what_is_logged_before_that_time() {
    let rig = Rig::new(Limits::default()).await;
    let tomorrow = SystemClock.now() + DAY;
    let mut client = rig.get(&format!("/events/stream?from={tomorrow}"), "200").await;
    rig.append(1..=2, 0).await;
    let later = Delivery::from(Event::of(Body::PackageDeleted(Default::default()), "later", None, ""));
    rig.state.log().append_at(&[later], tomorrow).await.unwrap();
    assert_eq!(client.offsets(3).await, [3]);
}

#[tokio::test]
async fn before_pages_backwards_down_to_after() {
    let rig = Rig::new(Limits::default()).await;
    rig.append(1..=9, 0).await;
    for (query, offsets, next, more) in [
        ("before=newest&limit=2", vec![9, 8], 8, true),
        ("before=8&package=even", vec![6, 4, 2], 1, false),
        ("before=8&after=5", vec![7, 6], 6, false),
        ("before=1", vec![], 1, false),
    ] {
        let page = rig.get(&format!("/events?{query}"), "200").await.json().await;
        let found = page["events"].as_array().unwrap().iter().map(|event| event["offset"].as_u64().unwrap());
        assert_eq!(Vec::from_iter(found), offsets, "{query}");
        assert!(page["next"] == next && page["more"] == more, "{query}: {page}");
        assert_eq!(page["logged"].as_array().unwrap().len(), offsets.len());
    }
}

#[tokio::test]
async fn an_id_from_a_replaced_state_is_gone() {
    let [old, new] = [Rig::new(Limits::default()).await, Rig::new(Limits::default()).await];
    old.append(1..=20, 0).await;
    new.append(1..=30, 0).await;
    let mut client = old.get("/events/stream?after=19", "200").await;
    let id = loop {
        if let Some(id) = client.line().await.unwrap().strip_prefix("id: ") {
            break id.to_owned();
        }
    };
    let header = format!("Last-Event-ID: {id}\r\n");
    assert_eq!(old.send("/events/stream", &header).await.status().await, "200");
    assert_eq!(new.send("/events/stream", &header).await.status().await, "410");
    assert_eq!(new.get(&format!("/events?after={id}"), "410").await.json().await["resume"], 0);
}

#[tokio::test]
async fn idle_sockets_keep_out_no_health_check_and_close_no_stream() {
    let rig = Rig::new(Limits { readers: 1, client_timeout: DAY }).await;
    let mut stream = rig.get("/events/stream", "200").await;
    let mut idle = Vec::new();
    for _ in 0..300 {
        idle.push(TcpStream::connect(rig.serving.address).await.unwrap());
    }
    rig.get("/healthz", "200").await;
    rig.append(1..=1, 0).await;
    assert_eq!(stream.offsets(1).await, [1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_stop_reading_make_pages_shorter_and_lose_nobody_an_event() {
    let rig = Rig::new(Limits { client_timeout: DAY, ..Limits::default() }).await;
    rig.append(1..=100, 50_000).await;
    let mut stalled = Vec::new();
    for _ in 0..10 {
        stalled.push(rig.get("/events", "200").await);
    }
    let page = rig.get("/events", "200").await.json().await;
    assert!(page["next"] == 1 && page["more"] == true, "next is {}", page["next"]);
    let mut stream = rig.get("/events/stream?after=0", "200").await;
    assert_eq!(stream.offsets(100).await, Vec::from_iter(1..=100));
}

#[tokio::test]
async fn the_servers_reads_empty_a_write_ahead_log_that_has_grown() {
    let rig = Rig::new(Limits::default()).await;
    let wal_megabytes = || rig.folder.path().join("state.db-wal").metadata().unwrap().len() >> 20;
    // One large commit leaves the file as readers that never pause do.
    rig.append(1..=70, 1 << 20).await;
    rig.state.log().read(&Query { limit: 1, ..Query::default() }).await.unwrap();
    assert!(wal_megabytes() > 64);
    rig.get("/events?after=newest", "200").await;
    assert_eq!(wal_megabytes(), 0);
}
