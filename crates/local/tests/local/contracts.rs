use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use npmtail_core::event::Event;
use npmtail_local::{Channel, OutputFile, QueueLimits, SqliteQueue, StageDir, StreamSink};
use npmtail_sim::contract;
use npmtail_sim::fakes::ManualClock;

use crate::new_state;

#[tokio::test]
async fn the_stores_keep_their_contracts() {
    let (state, _folder) = new_state();
    contract::follower_store(&state).await;
    contract::known_versions(&state).await;
    contract::records(&state, &ManualClock::default()).await;
}

#[tokio::test]
async fn both_queues_keep_the_contract() {
    let ((state, _folder), clock) = (new_state(), Arc::new(ManualClock::default()));
    let limits = QueueLimits { visibility: Duration::from_secs(2), max_receives: 3 };
    for channel in [Channel::Requests, Channel::Outbox] {
        let queue = SqliteQueue::new(&state, channel, limits, clock.clone());
        contract::queue(&queue, &*clock, limits.visibility, limits.max_receives).await;
    }
}

fn events_in(path: &Path) -> Vec<Event> {
    fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn the_file_and_the_stream_keep_the_sinks_contract() {
    let (state, folder) = new_state();
    let (file, stream) = (folder.path().join("file"), folder.path().join("stream"));
    contract::sink(&OutputFile::open(&file, &state).await.unwrap(), async || events_in(&file)).await;
    contract::sink(&StreamSink::new(File::create(&stream).unwrap(), &stream), async || events_in(&stream))
        .await;
}

fn files_under(path: &Path) -> BTreeMap<String, Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => [(path.display().to_string(), fs::read(path).unwrap())].into(),
    }
}

#[tokio::test]
async fn the_stage_folder_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let staging = StageDir::open(&folder.path().join("staged")).unwrap();
    contract::staging(&staging, async || files_under(&folder.path().join("staged"))).await;
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
