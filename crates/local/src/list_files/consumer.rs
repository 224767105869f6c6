//! The watch list of a reader of the log, which cannot come back to an event that it has passed.
//!
//! A lockfile can leave a watched folder for a while, as in a checkout or a fresh install, or for good. Nothing
//! tells the two apart. So its packages stay on the list for a month, and the other files' events need not wait.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use npmtail_model::event::WatchedBy;
use npmtail_model::text::printable;
use npmtail_model::time::{Timestamp, roughly};
use npmtail_ports::{Clock, PortResult, WatchList, locked};
use npmtail_runtime::SystemClock;
use serde::{Deserialize, Serialize};

use super::WatchFiles;
use super::watch::Understood;
use crate::SqliteCursorStore;
use crate::log::consumer_notes::{ConsumerNote, WATCHED};

const ABSENT_FILE_IS_KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct ConsumerWatchList {
    files: Arc<WatchFiles>,
    /// A named consumer keeps what it knows for its next run.
    note: Option<ConsumerNote>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// The reading of the watched files that the other fields were made from.
    reading: Option<Arc<Understood>>,
    /// The keys are absolute paths.
    files: BTreeMap<String, KnownFile>,
    names: Arc<BTreeSet<String>>,
}

/// The JSON form is stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct KnownFile {
    names: Vec<String>,
    absent_since: Option<Timestamp>,
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

impl ConsumerWatchList {
    /// `paths` are the files and folders that `files` was opened with.
    pub async fn new(
        files: Arc<WatchFiles>,
        paths: &[PathBuf],
        consumer: Option<&SqliteCursorStore>,
    ) -> PortResult<Self> {
        let note = consumer.map(|consumer| ConsumerNote::of(consumer, WATCHED));
        let mut memory = Memory::default();
        if let Some(note) = &note {
            memory.files = note.load().await?;
        }
        // A file that this run was not asked to watch has not gone missing.
        let paths = Vec::from_iter(paths.iter().map(|path| absolute(path)));
        memory.files.retain(|file, _| paths.iter().any(|path| Path::new(file).starts_with(path)));
        Ok(Self { files, note, memory: Mutex::new(memory) })
    }

    fn update(&self, memory: &mut Memory, reading: Arc<Understood>) {
        let now = SystemClock.now();
        let mut files = BTreeMap::new();
        for (label, file) in &reading.files {
            let known = KnownFile { names: file.names().cloned().collect(), absent_since: None };
            files.insert(absolute(Path::new(label)).display().to_string(), known);
        }
        for (path, known) in &memory.files {
            let since = known.absent_since.unwrap_or(now);
            let left = ABSENT_FILE_IS_KEPT.saturating_sub(now.since(since));
            if files.contains_key(path) || left.is_zero() {
                continue;
            }
            let is_news = memory.reading.is_none() || known.absent_since.is_none();
            if is_news && !Path::new(path).exists() {
                let path = printable(path);
                tracing::warn!("{path} is absent; its packages stay watched for another {}", roughly(left));
            }
            files.insert(path.clone(), KnownFile { names: known.names.clone(), absent_since: Some(since) });
        }
        if let Some(note) = &self.note
            && files != memory.files
        {
            note.save(&files);
        }
        let names: BTreeSet<String> = files.values().flat_map(|file| &file.names).cloned().collect();
        if names != *memory.names {
            memory.names = Arc::new(names);
        }
        memory.files = files;
        memory.reading = Some(reading);
    }
}

impl WatchList for ConsumerWatchList {
    fn names(&self) -> Arc<BTreeSet<String>> {
        let reading = self.files.current();
        let mut memory = locked(&self.memory);
        if !memory.reading.as_ref().is_some_and(|last| Arc::ptr_eq(last, &reading)) {
            self.update(&mut memory, reading);
        }
        memory.names.clone()
    }

    fn watched_by(&self, name: &str, version: &str) -> Vec<WatchedBy> {
        self.files.watched_by(name, version)
    }

    fn problems(&self) -> Vec<String> {
        self.files.problems()
    }
}
