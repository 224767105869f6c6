//! A release beside the version that a project has locked. A second bad release looks clean beside the first.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Changes, Comparison, Signal, compare};
use crate::event::WatchedBy;
use crate::packument::Version;
use crate::text::json_line;

/// The limit on `sinceLocked`, measured as JSON. The largest single comparison fits.
const MAX_BYTES: usize = 40_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SinceLocked {
    /// The locked version that the release would replace.
    pub locked: String,
    /// The signals of the release beside that version.
    pub signals: Vec<Signal>,
    /// Their evidence, in the form of the event's own `changes`.
    pub changes: Changes,
}

impl SinceLocked {
    /// `None` if there is no signal.
    pub fn of(new: &Version, locked: &Version) -> Option<Self> {
        let compared = compare(new, Some(locked), &[]);
        let signals = compared.signals.filter(|signals| !signals.is_empty())?;
        Some(Self { locked: locked.key.clone(), signals, changes: compared.changes? })
    }
}

impl Comparison {
    /// The signals count even if there is no room left to show the comparison.
    pub fn add_since_locked(&mut self, since: SinceLocked) {
        self.add_signals(&since.signals);
        self.since_locked.push(since);
        if json_line(&self.since_locked).len() > MAX_BYTES {
            self.since_locked.pop();
        }
    }
}

/// The locked version that an update of this file would replace with `version`: the highest below it.
///
/// A new major line is left out unless a range takes it, or each of its releases would raise the same alarm.
/// Within a line the ranges do not matter, because bots raise a pinned version too.
pub fn would_replace<'a>(file: &'a WatchedBy, version: &str) -> Option<&'a str> {
    let version = semver::Version::parse(version).ok()?;
    let locked = file.locked.iter().filter_map(|key| Some((semver::Version::parse(key).ok()?, key.as_str())));
    let (nearest, key) = locked.filter(|(locked, _)| *locked <= version).max()?;
    let is_same_line = semver::VersionReq::parse(&format!("^{key}")).is_ok_and(|line| line.matches(&version));
    (nearest < version && (is_same_line || file.admits == Some(true))).then_some(key)
}
