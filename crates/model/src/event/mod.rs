//! What users receive. The JSON form is a released interface: see docs/events.md.
//!
//! The comments on fields become the descriptions in docs/event.schema.json.

mod body;
pub mod describe;
#[cfg(test)]
mod field_reference;
mod inspected;
mod kind;
mod raw;
#[cfg(test)]
mod schema;
mod shared_change;
pub mod slack;
mod summary;
pub mod text;
mod watched_by;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use body::{Affected, Body, EventKind, Published, Publishing};
pub use inspected::{Inspected, InspectionOrder, TarballSource};
pub use kind::{Include, Wanted};
pub use raw::RawEvent;
pub use shared_change::SharedChange;
pub use summary::Summary;
pub use watched_by::WatchedBy;

use crate::names::digest;
use crate::packument::Version;
use crate::signals::Signal;
use crate::text::json_line;

const USUAL_PURL_BYTES: usize = 64;

/// One line of output, one message on the versions queue, or one webhook body. Later releases may add fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "npmtail event")]
pub struct Event {
    /// The same for every delivery of this event. It is a digest of the kind, the name and the version, and for a
    /// kind that can happen twice, of the revision.
    // It comes first, because an output file knows its own torn line by how a line starts.
    #[schemars(pattern("^[0-9a-f]{32}$"))]
    pub id: String,
    /// The package's name, as the feed has it.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The key in the packument's `versions`, which is not always semver. It is null for kinds that concern a whole package, and for a removed dist-tag.
    pub version: Option<String>,
    /// When the version was published. For any other change, when the packument was modified.
    #[schemars(extend("format" = "date-time"))]
    pub time: Option<String>,
    /// The feed entry that led to the check. It is null after `npmtail recheck` or a watch poll.
    pub seq: Option<u64>,
    /// The package URL, as SBOMs and advisories write it.
    #[schemars(pattern("^pkg:npm/"))]
    pub purl: String,
    /// The tarball's URL, from the manifest's `dist`.
    pub tarball: Option<String>,
    /// The tarball's hash, from the manifest's `dist`.
    pub integrity: Option<String>,
    /// The tarball's SHA-1, from the manifest's `dist`.
    pub shasum: Option<String>,
    /// From the manifest's `license` or `licenses`. Several licences become `(A OR B)`.
    pub license: Option<String>,
    /// The npm account that published the version, from `_npmUser.name`.
    pub publisher: Option<String>,
    /// Whether the manifest has an install script, `hasInstallScript` or `gypfile`.
    pub install_scripts: Option<bool>,
    /// Whether the version has a provenance attestation. npmtail does not verify it.
    pub provenance: Option<bool>,
    #[serde(flatten)]
    pub staging: Option<Staged>,
    #[serde(flatten)]
    pub body: Body,
    /// The event's place in the event log. AWS has no log, so events there lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64", range(min = 1))]
    pub offset: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Staged {
    /// With staging: the tarball's path or s3:// URL.
    pub staged: String,
    /// With staging: the hash that matched, or null if npm gave none.
    #[schemars(extend("enum" = ["sha512", "sha384", "sha256", "sha1", null]))]
    pub verified: Option<String>,
}

impl Event {
    /// An event without a manifest. `occurrence` tells apart the times that one thing can happen.
    pub fn of(body: Body, name: &str, version: Option<&str>, occurrence: &str) -> Self {
        Self {
            id: event_id(body.kind(), name, version, occurrence),
            name: name.to_owned(),
            version: version.map(str::to_owned),
            time: None,
            seq: None,
            purl: purl(name, version),
            tarball: None,
            integrity: None,
            shasum: None,
            license: None,
            publisher: None,
            install_scripts: None,
            provenance: None,
            staging: None,
            body,
            offset: None,
        }
    }

    /// Works like [`Self::of`], but leaves the body's fields empty.
    pub fn new(kind: EventKind, name: &str, version: Option<&str>, occurrence: &str) -> Self {
        Self::of(Body::empty(kind), name, version, occurrence)
    }

    /// Makes a `version.published` that has no comparison.
    pub fn published(name: &str, version: &Version, seq: Option<u64>) -> Self {
        Self { seq, ..Self::about(Body::Published(Box::default()), name, version.clone(), "") }
    }

    pub fn about(body: Body, name: &str, version: Version, occurrence: &str) -> Self {
        Self {
            time: version.time,
            tarball: version.tarball,
            integrity: version.integrity,
            shasum: version.shasum,
            license: version.license,
            publisher: version.publisher,
            install_scripts: Some(version.install_scripts),
            provenance: Some(version.provenance),
            ..Self::of(body, name, Some(&version.key), occurrence)
        }
    }

    /// The event that says that this one's tarball could not be staged or inspected.
    ///
    /// It may be all that a reader ever hears of a release that npm has pulled, so it keeps what the release
    /// changed and who watches it.
    pub fn tarball_failed(&self, reason: &str, message: &str, occurrence: &str) -> Self {
        let release = match &self.body {
            Body::Inspected(inspected) => Published {
                watched_by: inspected.watched_by.clone(),
                more_watched_by: inspected.more_watched_by,
                ..Published::default()
            },
            _ => Published { manifest: None, ..self.release().cloned().unwrap_or_default() },
        };
        let body = Body::TarballFailed {
            reason: reason.to_owned(),
            message: message.to_owned(),
            release: release.into(),
        };
        let id = event_id(body.kind(), &self.name, self.version.as_deref(), occurrence);
        Self { id, staging: None, offset: None, body, ..self.clone() }
    }

    pub fn kind(&self) -> EventKind {
        self.body.kind()
    }

    pub fn release(&self) -> Option<&Published> {
        if let Body::Published(published) = &self.body { Some(published) } else { None }
    }

    pub fn release_mut(&mut self) -> Option<&mut Published> {
        if let Body::Published(published) = &mut self.body { Some(published) } else { None }
    }

    /// The signals that were found, if any.
    pub fn signals(&self) -> &[Signal] {
        self.signals_if_known().unwrap_or_default()
    }

    /// `None` if npmtail could not tell, because the manifest cannot be read or signals were off.
    /// A kind that is not about a release has no signals.
    pub fn signals_if_known(&self) -> Option<&[Signal]> {
        match &self.body {
            Body::Published(release)
            | Body::Altered(release)
            | Body::Locked { release, .. }
            | Body::TarballFailed { release, .. } => release.comparison.as_ref()?.signals.as_deref(),
            Body::Inspected(inspected) => Some(&inspected.inspection.signals),
            _ => Some(&[]),
        }
    }

    /// One line, without the newline, that is safe for a terminal and for SQS.
    pub fn to_json(&self) -> String {
        json_line(self)
    }
}

pub fn event_id(kind: EventKind, name: &str, version: Option<&str>, occurrence: &str) -> String {
    hex::encode(&digest(&[kind.name(), name, version.unwrap_or_default(), occurrence])[..16])
}

fn purl(name: &str, version: Option<&str>) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    let encode = |part| utf8_percent_encode(part, RESERVED);
    let mut purl = String::with_capacity(USUAL_PURL_BYTES);
    purl.push_str("pkg:npm/");
    let mut rest = name;
    if let Some((scope, unscoped)) = name.split_once('/') {
        purl.extend(encode(scope));
        purl.push('/');
        rest = unscoped;
    }
    purl.extend(encode(rest));
    if let Some(version) = version {
        purl.push('@');
        purl.extend(encode(version));
    }
    purl
}

/// An event on its way to a sink.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub event: Event,
    /// An operator asked for it again, so a sink that drops repeats must let it through.
    #[serde(default)]
    pub repeat: bool,
    /// A digest of the staged bytes, where the sink needs one, as Construct Hub's does.
    #[serde(default)]
    pub digest: Option<String>,
    /// Nobody waits for it, so a queue may serve it after live work.
    #[serde(skip)]
    pub background: bool,
    /// Its package is on the watch list, so each queue serves it first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub watched: bool,
    /// Set while the version's inspection is still to be queued, or to be done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inspection: Option<Box<InspectionOrder>>,
}

impl From<Event> for Delivery {
    fn from(event: Event) -> Self {
        Self { event, repeat: false, digest: None, background: false, watched: false, inspection: None }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::signals::Comparison;

    fn widget() -> Event {
        Event::published("@acme/widget", &Version { key: "1.2.3+b".into(), ..Version::default() }, Some(42))
    }

    #[test]
    fn the_fields_and_the_id_are_as_released() {
        let released = json!({
            "id": "85f38bf29e35349753999ade29dfe026", "type": "version.published", "name": "@acme/widget",
            "version": "1.2.3+b", "time": null, "seq": 42, "purl": "pkg:npm/%40acme/widget@1.2.3%2Bb",
            "tarball": null, "integrity": null, "shasum": null, "license": null, "publisher": null,
            "installScripts": false, "provenance": false,
        });
        assert_eq!(json!(widget()), released);
        assert!(widget().to_json().starts_with(r#"{"id":""#));
    }

    #[test]
    fn a_failed_tarball_keeps_the_signals_of_its_release() {
        for signals in [Some(vec![Signal::InstallScript]), Some(Vec::new()), None] {
            let mut release = widget();
            release.release_mut().unwrap().comparison =
                Some(Comparison { signals: signals.clone(), ..Comparison::default() });
            let failed = release.tarball_failed("Missing", "404", "");
            let json = failed.to_json();
            assert_eq!(failed.signals_if_known(), signals.as_deref());
            assert_eq!(RawEvent::parse(&json).unwrap().signals_if_known(), signals);
            assert_eq!(serde_json::from_str::<Event>(&json).unwrap(), failed);
        }
    }

    #[test]
    fn every_kind_reads_back() {
        for kind in EventKind::ALL {
            let event = Event { offset: Some(7), ..Event::new(kind, "a", Some("1"), "") };
            assert_eq!(
                (event.kind(), serde_json::from_str::<Event>(&event.to_json()).unwrap()),
                (kind, event)
            );
        }
    }

    #[test]
    fn staged_and_unstaged_events_read_back() {
        let staging = Some(Staged { staged: "s3://b/k".into(), verified: None });
        for event in [widget(), Event { staging, ..widget() }] {
            assert_eq!(serde_json::from_str::<Event>(&event.to_json()).unwrap(), event);
        }
    }
}
