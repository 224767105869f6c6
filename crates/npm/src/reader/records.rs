//! One record for each wanted version key, joined from `versions` and `time` in either order.

use std::collections::HashMap;
use std::mem::take;

use npmtail_core::packument::{Packument, Selection, Version};

/// No new key is admitted beyond this, which is room for over 20,000 ordinary versions.
const BUDGET_BYTES: usize = 16_000_000;
/// A key that `time` brought in has yet to pay for its manifest. Beyond this it is left out after all.
const CEILING_BYTES: usize = 24_000_000;
/// A record without the text of its key and manifest: its place in each collection, and its time.
const RECORD_BYTES: usize = size_of::<Version>() + size_of::<Seen>() + 128;
const ALLOCATION_BYTES: usize = 16;

/// In which `versions` and which `time` a key was last seen, counting from 1. Only the last of each counts.
#[derive(Clone, Copy, Default)]
struct Seen {
    versions: u32,
    times: u32,
    left_out: bool,
}

#[derive(Default)]
pub(super) struct Records {
    selection: Selection,
    /// The key of the manifest that is being read.
    manifest_key: String,
    /// Holds the keys until the end, so that each is allocated once.
    index: HashMap<String, usize>,
    records: Vec<Version>,
    seen: Vec<Seen>,
    /// The `versions` and the `time` that are being read.
    round: Seen,
    version_count: usize,
    held_bytes: usize,
    overflowed: bool,
}

impl Records {
    pub(super) fn new(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }

    pub(super) fn begin_versions(&mut self) {
        self.round.versions = self.round.versions.saturating_add(1);
        self.version_count = 0;
    }

    pub(super) fn begin_times(&mut self) {
        self.round.times = self.round.times.saturating_add(1);
    }

    /// Counts a key of `versions`, and says whether its manifest is to be read.
    pub(super) fn begin_manifest(&mut self, key: &str) -> bool {
        self.version_count += 1;
        key.clone_into(&mut self.manifest_key);
        !self.selection.skip.contains(key) && (!self.overflowed || self.index.contains_key(key))
    }

    pub(super) fn end_manifest(&mut self, manifest: Version) {
        let is_wanted = manifest.construct || !self.selection.constructs_only;
        let key = take(&mut self.manifest_key);
        // A key that `time` has brought in is returned even if unwanted, or no later reading would get further.
        if let Some(at) = self.record_of(&key, is_wanted) {
            self.set_manifest(at, if is_wanted { manifest } else { Version::default() });
        }
        self.manifest_key = key;
    }

    fn set_manifest(&mut self, at: usize, manifest: Version) {
        let (record, seen) = (&mut self.records[at], &mut self.seen[at]);
        self.version_count -= usize::from(seen.versions == self.round.versions);
        seen.versions = self.round.versions;
        seen.left_out |= self.held_bytes > CEILING_BYTES;
        self.overflowed |= seen.left_out;
        if !seen.left_out {
            self.held_bytes = self.held_bytes + text_bytes(&manifest) - text_bytes(record);
            *record = Version { time: record.time.take(), ..manifest };
        }
    }

    /// The record of a key of `time`, if its value is to be read.
    pub(super) fn for_time(&mut self, key: &str) -> Option<usize> {
        let has_all_wanted = self.selection.constructs_only && self.round.versions > 0;
        let is_wanted = !has_all_wanted && !self.selection.skip.contains(key);
        self.record_of(key, is_wanted).inspect(|at| self.seen[*at].times = self.round.times)
    }

    pub(super) fn set_time(&mut self, at: usize, time: Option<String>) {
        self.records[at].time = time;
    }

    fn record_of(&mut self, key: &str, may_admit: bool) -> Option<usize> {
        self.index.get(key).copied().or_else(|| may_admit.then(|| self.admit(key))?)
    }

    fn admit(&mut self, key: &str) -> Option<usize> {
        self.overflowed |= self.held_bytes >= BUDGET_BYTES;
        if self.overflowed {
            return None;
        }
        self.held_bytes += RECORD_BYTES + key.len();
        self.index.insert(key.to_owned(), self.records.len());
        self.records.push(Version::default());
        self.seen.push(Seen::default());
        Some(self.records.len() - 1)
    }

    pub(super) fn move_into(mut self, packument: &mut Packument) {
        for (key, at) in self.index {
            self.records[at].key = key;
        }
        let mut marks = self.seen.into_iter();
        let is_last = |seen: u32, last: u32| seen > 0 && seen == last;
        self.records.retain_mut(|record| {
            let seen = marks.next().unwrap_or_default();
            let in_versions = is_last(seen.versions, self.round.versions);
            if !is_last(seen.times, self.round.times) {
                record.time = None;
            } else if !in_versions {
                packument.only_in_time.push(take(&mut record.key));
            }
            in_versions && !seen.left_out
        });
        packument.versions = self.records;
        packument.version_count = self.version_count;
        packument.overflowed = self.overflowed;
    }
}

fn text_bytes(manifest: &Version) -> usize {
    let Version { tarball, integrity, shasum, license, publisher, deprecated, own_name, .. } = manifest;
    let texts = [tarball, integrity, shasum, license, publisher, deprecated, own_name];
    texts.into_iter().flatten().map(|text| text.capacity() + ALLOCATION_BYTES).sum()
}
