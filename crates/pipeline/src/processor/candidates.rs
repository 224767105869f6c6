//! The versions of a packument that may be new, and the decoding of their manifests.

use std::collections::BTreeSet;

use npmtail_model::event::{Body, Event, InspectionOrder, Published, Publishing, TarballSource};
use npmtail_model::filters::{Floor, Rules};
use npmtail_model::names::is_addressable;
use npmtail_model::packument::{Listed, Outline, Packument, Version};
use npmtail_model::signals::{Comparison, History};

/// This bounds how much is decoded at once, what a crash can repeat, and how long a hand-over runs past a deadline.
pub(crate) const BATCH_SIZE: usize = 250;

/// An inspection fetches the packument of each, so one release must not bring hundreds.
const MOST_NEW_DEPENDENCIES: usize = 20;

/// What can be asked of a version without decoding its manifest.
pub(crate) struct OutlineFilter<'a> {
    pub rules: Rules<'a>,
    pub floor: Floor,
    /// These versions pass even if they are known or below the floor.
    pub redeliveries: &'a [&'a str],
}

impl OutlineFilter<'_> {
    pub fn admits(&self, listed: &Listed) -> bool {
        // Parsing the time is the costly part, and no floor needs none.
        let is_above_floor = || self.floor == Floor::All || self.floor.admits(listed.published());
        self.rules.interest().may_want(listed) && (is_above_floor() || self.is_redelivery(listed))
    }

    fn is_redelivery(&self, listed: &Listed) -> bool {
        self.redeliveries.contains(&listed.key.as_str())
    }

    pub fn candidates(&self, outline: &Outline, known: &BTreeSet<String>) -> Candidates {
        let versions = &outline.versions;
        let is_new = |listed: &Listed| !known.contains(listed.key.as_str()) || self.is_redelivery(listed);
        let is_candidate = |index: &usize| self.admits(&versions[*index]) && is_new(&versions[*index]);
        let mut indexes: Vec<usize> = (0..versions.len()).filter(is_candidate).collect();
        indexes
            .sort_by_cached_key(|index| versions[*index].published().map_or(i64::MAX, |time| time.millis()));
        let needs_history = self.rules.has_signals() && !indexes.is_empty();
        Candidates { indexes, history: needs_history.then(|| History::of(versions)) }
    }
}

#[derive(Default)]
pub(crate) struct Candidates {
    /// Indexes of the outline, oldest first.
    pub indexes: Vec<usize>,
    /// It is worked out only if a version needs its signals.
    history: Option<History>,
}

impl Candidates {
    /// Decodes a batch of the candidates, and the earlier versions that their signals are measured against.
    pub async fn decode(&self, packument: &Packument, batch: &[usize]) -> Result<Vec<Decoded>, String> {
        let Some(history) = &self.history else {
            let versions = packument.decode(batch).await?.into_iter();
            return Ok(versions
                .map(|version| Decoded { version, comparison: None, previous: None })
                .collect());
        };
        let releases = history.releases(packument, batch).await?.into_iter();
        Ok(releases
            .map(|new| Decoded {
                version: new.version,
                comparison: Some(new.comparison),
                previous: new.previous,
            })
            .collect())
    }
}

pub(crate) struct Decoded {
    pub version: Version,
    pub comparison: Option<Comparison>,
    pub previous: Option<TarballSource>,
}

impl Decoded {
    /// `is_announced` says whether the version's `version.published` is sent.
    pub(super) fn inspection_order(&self, is_announced: bool) -> Box<InspectionOrder> {
        let signals = self.comparison.as_ref().and_then(|comparison| comparison.signals.as_ref());
        let has_signal = is_announced && signals.is_none_or(|signals| !signals.is_empty());
        let mut order = InspectionOrder::new(&self.version, self.previous.clone(), has_signal);
        // All the dependencies of a package's first version are new, and nobody has it installed yet.
        let compared = self.comparison.as_ref().filter(|comparison| comparison.previous.is_some());
        let added =
            npmtail_check::added_dependencies(compared.and_then(|it| it.changes.as_ref())).into_iter();
        let added = added.filter(|(name, _)| is_addressable(name)).take(MOST_NEW_DEPENDENCIES);
        order.new_dependencies = added.map(|(name, range)| (name.to_owned(), range.to_owned())).collect();
        Box::new(order)
    }

    pub(super) fn into_event(mut self, name: &str) -> Event {
        let watched_by = self.comparison.is_some().then(Vec::new);
        let body = Published {
            publishing: Some(Publishing::of(&self.version)),
            comparison: self.comparison,
            watched_by,
            more_watched_by: None,
            manifest: self.version.manifest.take(),
        };
        Event::about(Body::Published(Box::new(body)), name, self.version, "")
    }
}
