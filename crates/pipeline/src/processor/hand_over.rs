//! Gives events to the sink, and marks the versions that the sink took as known.

use std::collections::BTreeSet;

use super::candidates::BATCH_SIZE;
use super::decide::Change;
use super::reading::Reading;
use super::record::Fingerprint;
use super::report::Reporter;
use super::requests::Requests;
use super::{CheckError, Processor};
use crate::outbox::inspected_name;
use crate::request::Origin;
use crate::worker::retry_write;
use npmtail_model::event::{Affected, Body, Delivery, Event, Published, WatchedBy};
use npmtail_model::packument::Packument;
use npmtail_model::signals::Comparison;
use npmtail_ports::deadline::Deadline;
use npmtail_ports::{PortError, PortResult};

/// Each of these is decoded at every comparison. A watched package gets more, since a file may lock an old version.
const HASHES_KEPT: usize = 100;
const HASHES_KEPT_IF_WATCHED: usize = 4000;

pub(super) struct HandOver<'a> {
    processor: &'a Processor,
    requests: &'a Requests<'a>,
    deadline: &'a Deadline,
    /// The events other than new versions that the sink has taken.
    pub reported_changes: Vec<Event>,
}

impl<'a> HandOver<'a> {
    pub fn new(processor: &'a Processor, requests: &'a Requests<'a>, deadline: &'a Deadline) -> Self {
        Self { processor, requests, deadline, reported_changes: Vec::new() }
    }

    /// Whatever the sink took is marked and noted in the reading, even if the sink then failed.
    pub async fn send(
        &mut self,
        mut deliveries: Vec<Delivery>,
        reading: &mut Reading,
    ) -> Result<(), CheckError> {
        if deliveries.is_empty() {
            return Ok(());
        }
        if self.deadline.has_passed() {
            return Err(CheckError::Deadline);
        }
        let ports = &self.processor.ports;
        self.complete(&mut deliveries);
        let result = ports.sink.deliver(&deliveries).await;
        let mut new_versions = Vec::new();
        let mut inspected = Vec::new();
        for (Delivery { event, .. }, is_accepted) in deliveries.into_iter().zip(&result.accepted) {
            match event.body {
                _ if !is_accepted => {}
                Body::Published(_) => new_versions.extend(event.version.map(|key| (event.name, key))),
                Body::Inspected(_) => {
                    inspected.extend(event.version.map(|key| (inspected_name(&event.name), key)))
                }
                _ => self.reported_changes.push(event),
            }
        }
        if !new_versions.is_empty() {
            if !ports.sink.marks_versions() {
                retry_write(&*ports.clock, || ports.known.mark(&new_versions)).await?;
            }
            reading.handed_over.last_delivery = Some(ports.clock.now());
            Reporter { processor: self.processor, requests: self.requests }.delivered(new_versions.len());
            // Only a profile makes the rest of this check depend on them, and there can be a million.
            if self.requests.rules.profile.is_some()
                && let Some(known) = &mut reading.known
            {
                known.extend(new_versions.into_iter().map(|(_, version)| version));
            }
        }
        if !inspected.is_empty() {
            retry_write(&*ports.clock, || ports.known.mark(&inspected)).await?;
        }
        Ok(result.into_result()?)
    }

    /// Adds what the requests and the watch list say.
    fn complete(&self, deliveries: &mut [Delivery]) {
        let Requests { name, jobs, .. } = *self.requests;
        let redeliveries = self.requests.redeliveries();
        let seq = jobs.iter().filter_map(|job| job.request.seq).max();
        let background = jobs.iter().all(|job| matches!(job.request.origin, Origin::Audit | Origin::Retry));
        for delivery in deliveries {
            let event = &mut delivery.event;
            let version = event.version.as_deref().unwrap_or_default();
            if let Some(watch_list) = &self.processor.ports.watch_list {
                let files = watch_list.watched_by(name, version);
                match &mut event.body {
                    Body::Published(body) => {
                        if let Some(watched_by) = &mut body.watched_by {
                            (*watched_by, body.more_watched_by) = WatchedBy::fitted(files, Some(version));
                        }
                    }
                    Body::Inspected(body) => {
                        let (files, more) = WatchedBy::fitted(files, Some(version));
                        body.watched_by = Some(files);
                        body.more_watched_by = more;
                    }
                    body => body.set_affected_files(files, version),
                }
            }
            event.seq = seq;
            delivery.repeat = redeliveries.contains(&version);
            delivery.background = background;
            delivery.watched = self.requests.is_watched;
        }
    }
}

/// The outline only says which versions may be deprecated, so those are decoded.
pub(super) async fn deprecated_indexes(packument: &Packument) -> PortResult<Vec<usize>> {
    let versions = &packument.outline.versions;
    let possible: Vec<usize> = (0..versions.len()).filter(|at| versions[*at].may_be_deprecated).collect();
    let mut deprecated = Vec::new();
    for batch in possible.chunks(BATCH_SIZE) {
        let decoded = packument.decode(batch).await.map_err(PortError::Transient)?;
        for (index, version) in batch.iter().zip(decoded) {
            if version.deprecated.is_some() {
                deprecated.push(*index);
            }
        }
    }
    Ok(deprecated)
}

/// Those of the versions that are listed last, which are the newest.
pub(super) async fn fingerprints(
    packument: &Packument,
    is_watched: bool,
) -> PortResult<Vec<(usize, Fingerprint)>> {
    let versions = &packument.outline.versions;
    let count = if is_watched { HASHES_KEPT_IF_WATCHED } else { HASHES_KEPT };
    let mut indexes = Vec::from_iter(versions.len().saturating_sub(count)..versions.len());
    // A profile can give two versions one key, and only the first of them counts.
    let mut keys = BTreeSet::new();
    indexes.retain(|index| keys.insert(&versions[*index].key));
    let mut found = Vec::new();
    for batch in indexes.chunks(BATCH_SIZE) {
        let decoded = packument.decode(batch).await.map_err(PortError::Transient)?;
        found.extend(batch.iter().copied().zip(decoded.iter().map(Fingerprint::of)));
    }
    Ok(found)
}

pub(super) async fn event_of_change(change: &Change, name: &str, packument: &Packument) -> PortResult<Event> {
    let outline = &packument.outline;
    let time = outline.whole_unpublish().and_then(|unpublish| unpublish.time).or(outline.modified);
    let time = time.map(|time| time.to_string());
    // This goes into the event's id, so that the same change in a later revision is a new event.
    let occurrence = outline.rev.as_deref().or(time.as_deref()).unwrap_or_default();
    let event = match change {
        Change::Deprecation(index) => {
            let version = packument.decode(&[*index]).await.map_err(PortError::Transient)?.remove(0);
            let body = match version.deprecated.clone() {
                Some(message) => Body::Deprecated { message, affected: Affected::default() },
                None => Body::Undeprecated,
            };
            Event::about(body, name, version, occurrence)
        }
        Change::Alteration(index) => {
            let version = packument.decode(&[*index]).await.map_err(PortError::Transient)?.remove(0);
            // No manifest says what the new tarball holds, so the signals are unknown and pass every filter.
            let release = Published { comparison: Some(Comparison::default()), ..Published::default() };
            Event::about(Body::Altered(release.into()), name, version, occurrence)
        }
        // A first check that is made again may be served a later revision, and must give the same id.
        Change::Other(body @ Body::Unpublished { never_seen: true, .. }, version) => {
            Event::of(body.clone(), name, version.as_deref(), "")
        }
        // Several tags can move to one version in one revision.
        Change::Other(body @ Body::DistTagChanged { tag, .. }, version) => {
            Event::of(body.clone(), name, version.as_deref(), &format!("{occurrence} {tag}"))
        }
        Change::Other(body, version) => Event::of(body.clone(), name, version.as_deref(), occurrence),
    };
    Ok(Event { time, ..event })
}
