//! Which events a reader wants.

use std::collections::BTreeSet;
use std::sync::Arc;

use npmtail_model::event::{EventKind, RawEvent};
use npmtail_model::filters::{Publisher, PublisherFilter};
use npmtail_model::signals::{self, Signal};
use npmtail_model::time::Timestamp;
use npmtail_ports::PortResult;
use wildmatch::WildMatch;

use crate::{Key, Logged, Snapshot};

/// With more names than this, a scan of the log is cheaper than a look-up of each for every page.
pub const MAX_LOOK_UPS: usize = 5000;
/// Each of these globs costs a pass over all the names that were ever logged.
const MAX_GLOBS_EXPANDED: usize = 8;

/// An event must pass each part that is given: a package or a watched name, a kind, any one signal, and the publishers.
#[derive(Clone, Default)]
pub struct Filter {
    packages: Vec<String>,
    globs: Vec<WildMatch>,
    watched: Option<Arc<BTreeSet<String>>>,
    among: Option<Arc<BTreeSet<String>>>,
    cost_of_globs: usize,
    kinds: Vec<EventKind>,
    signals: Vec<Signal>,
    needs_evidence: bool,
    logged_from: Option<Timestamp>,
    publishers: PublisherFilter,
}

impl Filter {
    pub fn new(packages: &[String], kinds: &[EventKind], signals: &[Signal]) -> Self {
        Self {
            packages: packages.to_vec(),
            globs: packages.iter().map(|glob| WildMatch::new(glob)).collect(),
            cost_of_globs: cost_of_globs(packages),
            kinds: kinds.to_vec(),
            signals: signals.to_vec(),
            ..Self::default()
        }
    }

    /// Leaves out what was logged before this time. A reader that starts at a future time needs this, because
    /// its place is then the log's end.
    #[must_use]
    pub fn logged_from(self, time: Option<Timestamp>) -> Self {
        Self { logged_from: time, ..self }
    }

    #[must_use]
    pub fn published_by(self, publishers: PublisherFilter) -> Self {
        Self { publishers, ..self }
    }

    /// Leaves out every package but these, whatever the globs match.
    #[must_use]
    pub fn among(self, names: Option<Arc<BTreeSet<String>>>) -> Self {
        Self { among: names, ..self }
    }

    /// Replaces the kinds that pass.
    #[must_use]
    pub fn of_kinds(self, kinds: &[EventKind]) -> Self {
        Self { kinds: kinds.to_vec(), ..self }
    }

    /// A signal then counts only if the event's `changes` bear it out.
    #[must_use]
    pub fn needing_evidence(self) -> Self {
        Self { needs_evidence: true, ..self }
    }

    /// Roughly how many times longer an event takes to judge than with no filter.
    pub fn cost(&self) -> usize {
        let publishers = self.publishers.only.len() + self.publishers.unless.len();
        let cost_of_parsing = if publishers == 0 { 0 } else { 3 + publishers };
        1 + self.cost_of_globs + cost_of_parsing
    }

    pub(super) fn watch(&mut self, names: Arc<BTreeSet<String>>) {
        self.watched = Some(names);
    }

    /// The globs, if they alone decide which names pass.
    pub fn packages(&self) -> Option<&[String]> {
        self.watched.is_none().then_some(&self.packages)
    }

    pub fn kinds(&self) -> &[EventKind] {
        &self.kinds
    }

    pub fn signals(&self) -> &[Signal] {
        &self.signals
    }

    pub fn admits(&self, event: &Logged) -> bool {
        self.admits_name(&event.name) && self.admits_rest(event) && self.admits_json(&event.json)
    }

    /// This may parse the event, so it is asked last.
    pub(super) fn admits_json(&self, json: &str) -> bool {
        self.publishers.admits(json) && self.admits_evidence(json)
    }

    fn admits_evidence(&self, json: &str) -> bool {
        if !self.needs_evidence || self.signals.is_empty() {
            return true;
        }
        let found = RawEvent::parse(json).ok().and_then(|event| event.signals_with_evidence());
        signals::passes(&self.signals, found.as_deref())
    }

    pub(super) fn admits_name(&self, name: &str) -> bool {
        if self.among.as_ref().is_some_and(|names| !names.contains(name)) {
            return false;
        }
        (self.globs.is_empty() && self.watched.is_none())
            || self.watched.as_ref().is_some_and(|names| names.contains(name))
            || self.globs.iter().any(|glob| glob.matches(name))
    }

    pub(super) fn admits_rest(&self, event: &Logged) -> bool {
        (self.kinds.is_empty() || event.kind.is_some_and(|kind| self.kinds.contains(&kind)))
            && signals::passes(&self.signals, event.signals.as_deref())
            && self.logged_from.zip(event.at).is_none_or(|(from, at)| from <= at)
    }

    /// One set of keys for each part of the filter that has an index. Any one set finds every event that can pass.
    pub(super) fn look_ups(&self, log: &dyn Snapshot) -> PortResult<Vec<Vec<Key>>> {
        let mut choices = Vec::new();
        choices.extend(self.keys_of_packages(log)?);
        choices.extend(self.among.as_deref().and_then(keys_of_names));
        if !self.kinds.is_empty() && !self.kinds.contains(&EventKind::VersionPublished) {
            choices.push(self.kinds.iter().map(|kind| Key::Kind(*kind)).collect());
        }
        if !self.signals.is_empty() {
            choices.push(self.signals.iter().map(|signal| Key::Signal(signal.name())).collect());
        }
        let key_of = |publisher: &Publisher| match publisher {
            Publisher::Account(name) => Key::Publisher(name.to_ascii_lowercase()),
            Publisher::Trusted(id) => Key::Trusted(id.as_deref().map(str::to_ascii_lowercase)),
        };
        if !self.publishers.only.is_empty() {
            choices.push(self.publishers.only.iter().map(key_of).collect());
        }
        Ok(choices.into_iter().map(Vec::from_iter).collect())
    }

    fn keys_of_packages(&self, log: &dyn Snapshot) -> PortResult<Option<BTreeSet<Key>>> {
        let watched = match &self.watched {
            Some(names) => keys_of_names(names),
            None => (!self.packages.is_empty()).then(BTreeSet::new),
        };
        let Some(mut keys) = watched else { return Ok(None) };
        let mut wide_globs = Vec::new();
        for glob in &self.packages {
            match narrow_key(glob) {
                Some(key) => _ = keys.insert(key),
                None => wide_globs.push(glob),
            }
        }
        if wide_globs.len() > MAX_GLOBS_EXPANDED {
            return Ok(None);
        }
        for glob in wide_globs {
            keys.extend(log.names_matching(glob, MAX_LOOK_UPS + 1)?.into_iter().map(Key::Name));
        }
        Ok((keys.len() <= MAX_LOOK_UPS).then_some(keys))
    }
}

fn keys_of_names(names: &BTreeSet<String>) -> Option<BTreeSet<Key>> {
    (names.len() <= MAX_LOOK_UPS).then(|| names.iter().cloned().map(Key::Name).collect())
}

/// The key of a glob that is one name, or that stays within one scope.
fn narrow_key(glob: &str) -> Option<Key> {
    let Some(wildcard) = glob.find(['*', '?']) else { return Some(Key::Name(glob.to_owned())) };
    let slash = glob[..wildcard].find('/')?;
    Some(Key::Scope(glob[..=slash].to_owned()))
}

/// A name or a prefix fails at its first characters. A glob with a star before its end is tried all along the name.
fn cost_of_globs(globs: &[String]) -> usize {
    let searching = globs.iter().filter(|glob| glob.trim_end_matches('*').contains('*'));
    globs.len() / 16 + searching.map(|glob| 1 + glob.len() / 16).sum::<usize>()
}
