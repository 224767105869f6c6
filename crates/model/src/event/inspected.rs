//! `version.inspected`, and what must be remembered of a release until its tarball has been read.
//!
//! The comments on the fields of [`Inspected`] become the descriptions in docs/event.schema.json.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Delivery, Event, EventKind, WatchedBy, event_id};
use crate::names::bounded_version;
use crate::packument::{Dependency, Version};
use crate::signals::Inspection;
use crate::text::json_line;

/// An order travels in a queue's message and in a record, beside its event. Real lists are far shorter.
const MAX_DEPENDENCY_BYTES: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inspected {
    /// The version whose tarball this one's is compared with.
    pub previous: Option<String>,
    #[serde(flatten)]
    pub inspection: Inspection,
    /// The watched files that name the package. It is left out by a public server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<WatchedBy>")]
    pub watched_by: Option<Vec<WatchedBy>>,
    /// How many more files did not fit in `watchedBy`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "usize", range(min = 1))]
    pub more_watched_by: Option<usize>,
}

/// Where a version's tarball is, and the hashes that it must have. The JSON form is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TarballSource {
    pub version: String,
    pub url: Option<String>,
    pub integrity: Option<String>,
    pub shasum: Option<String>,
}

impl TarballSource {
    pub fn of(version: &Version) -> Self {
        Self {
            version: version.key.clone(),
            url: version.tarball.clone(),
            integrity: version.integrity.clone(),
            shasum: version.shasum.clone(),
        }
    }
}

/// All that an inspection needs from the packument, so that it need not be fetched again. The JSON form is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InspectionOrder {
    pub previous: Option<TarballSource>,
    /// The version's `version.published` is delivered with a signal, so its tarballs are evidence whatever they hold.
    pub has_manifest_signal: bool,
    /// The names and ranges of the registry packages that the release adds, whose install scripts count as its own.
    pub new_dependencies: Vec<(String, String)>,
    scripts: [Option<String>; 3],
    gypfile: bool,
    /// `None` if the registry's manifest cannot be read, or lists too many to remember.
    dependencies: Option<[Vec<Dependency>; 3]>,
}

impl InspectionOrder {
    pub fn new(version: &Version, previous: Option<TarballSource>, has_manifest_signal: bool) -> Self {
        let is_whole = !version.unreadable && json_line(&version.dependencies).len() <= MAX_DEPENDENCY_BYTES;
        Self {
            previous,
            has_manifest_signal,
            new_dependencies: Vec::new(),
            // A long command is compared by its start and its digest.
            scripts: version.scripts.clone().map(|command| command.map(bounded_version)),
            gypfile: version.gypfile,
            dependencies: is_whole.then(|| version.dependencies.clone()),
        }
    }

    /// As much of the registry's manifest as the tarball's own package.json is compared with.
    pub fn manifest(&self, event: &Event) -> Version {
        Version {
            key: event.version.clone().unwrap_or_default(),
            install_scripts: event.install_scripts.unwrap_or_default(),
            scripts: self.scripts.clone(),
            gypfile: self.gypfile,
            dependencies: self.dependencies.clone().unwrap_or_default(),
            unreadable: self.dependencies.is_none(),
            ..Version::default()
        }
    }
}

impl Event {
    pub fn tarball_source(&self) -> TarballSource {
        TarballSource {
            version: self.version.clone().unwrap_or_default(),
            url: self.tarball.clone(),
            integrity: self.integrity.clone(),
            shasum: self.shasum.clone(),
        }
    }

    /// Turns a `version.published` into its `version.inspected`, with nothing found yet. Any other event stays as it is.
    pub fn to_inspect(&self) -> Self {
        let Some(release) = self.release() else { return self.clone() };
        let inspected = Inspected {
            watched_by: release.watched_by.clone(),
            more_watched_by: release.more_watched_by,
            ..Inspected::default()
        };
        Self {
            id: event_id(EventKind::VersionInspected, &self.name, self.version.as_deref(), ""),
            body: Body::Inspected(Box::new(inspected)),
            offset: None,
            ..self.clone()
        }
    }
}

impl Delivery {
    /// Whether this is a `version.inspected` whose tarball has not been read yet. No reader may get it.
    pub fn awaits_inspection(&self) -> bool {
        self.inspection.is_some() && self.event.kind() == EventKind::VersionInspected
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_stays_small_whatever_the_manifest_lists() {
        let many = Vec::from_iter((0..20_000).map(|number| (format!("name-{number}").into(), "1".into())));
        let version = Version { dependencies: [Vec::new(), many, Vec::new()], ..Version::default() };
        let order = InspectionOrder::new(&version, None, false);
        assert!(json_line(&order).len() < 1000);
        assert!(order.manifest(&Event::published("a", &version, None)).unreadable);
    }
}
