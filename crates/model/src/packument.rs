//! What one fetch gives: an outline of the package, and its manifests on demand.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::time::Timestamp;

/// What costs time to read, and so is read only on request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Selection {
    /// [`Listed::may_be_construct`], [`Version::construct`] and [`Version::own_name`].
    pub constructs: bool,
    /// [`Listed::may_be_deprecated`].
    pub deprecations: bool,
    /// [`Version::manifest`].
    pub whole_manifests: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Packument {
    pub outline: Outline,
    pub manifests: Option<Arc<dyn Manifests>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub rev: Option<String>,
    /// It has `name` and `_id`, and is not marked deleted.
    pub identified: bool,
    /// `versions` is an object, perhaps an empty one.
    pub has_versions: bool,
    /// Set when `time.unpublished` is an object.
    pub unpublished: Option<Unpublished>,
    pub modified: Option<Timestamp>,
    /// `None` if absent, odd or over the reader's limit.
    pub dist_tags: Option<BTreeMap<String, String>>,
    /// The maintainers' names, or `None` if the list is absent, odd or over the reader's limit.
    pub maintainers: Option<BTreeSet<String>>,
    pub versions: Vec<Listed>,
    /// Keys of `time` that have no manifest, but for `created`, `modified` and `unpublished`.
    pub only_in_time: Vec<String>,
    /// When each of `only_in_time` was published, where that can be read.
    pub times_of_removed: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unpublished {
    pub time: Option<Timestamp>,
}

/// One key of `versions`. There can be a million, so it is small, and a usual key or time needs no allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listed {
    /// Opaque, and passed through [`crate::names::bounded_version`].
    pub key: CompactString,
    /// As npm wrote it, readable or not.
    pub time: Option<CompactString>,
    /// Where [`Manifests`] finds the version's manifest.
    pub at: Range<u32>,
    pub may_be_construct: bool,
    pub may_be_deprecated: bool,
}

impl Listed {
    pub fn published(&self) -> Option<Timestamp> {
        self.time.as_deref().and_then(Timestamp::parse)
    }
}

#[async_trait]
pub trait Manifests: Debug + Send + Sync {
    /// One for each place, with no key or time. An error is ours, such as a full disk: no manifest causes one.
    async fn decode(&self, places: &[Range<u32>]) -> Result<Vec<Version>, String>;
}

#[async_trait]
impl Manifests for Vec<Version> {
    async fn decode(&self, places: &[Range<u32>]) -> Result<Vec<Version>, String> {
        Ok(places.iter().map(|at| self[at.start as usize].clone()).collect())
    }
}

impl Packument {
    /// For a registry that has its versions at hand.
    pub fn with(outline: Outline, versions: Vec<Version>) -> Self {
        let list = |(at, version): (u32, &Version)| Listed {
            key: version.key.as_str().into(),
            time: version.time.as_deref().map(Into::into),
            at: at..at,
            may_be_construct: version.construct,
            may_be_deprecated: version.deprecated.is_some(),
        };
        let outline = Outline { versions: (0..).zip(&versions).map(list).collect(), ..outline };
        Self { outline, manifests: Some(Arc::new(versions)) }
    }

    /// The versions at these indexes of the outline. Ask for some hundreds at a time.
    pub async fn decode(&self, indexes: &[usize]) -> Result<Vec<Version>, String> {
        let Some(manifests) = self.manifests.as_ref().filter(|_| !indexes.is_empty()) else {
            return Ok(Vec::new());
        };
        let listed = || indexes.iter().map(|index| &self.outline.versions[*index]);
        let mut versions =
            manifests.decode(&Vec::from_iter(listed().map(|listed| listed.at.clone()))).await?;
        for (version, listed) in versions.iter_mut().zip(listed()) {
            version.key = listed.key.to_string();
            version.time = listed.published().and(listed.time.as_deref()).map(str::to_owned);
        }
        Ok(versions)
    }
}

impl Outline {
    /// Set if the whole package is unpublished. A name that is in use again can keep the entry.
    pub fn whole_unpublish(&self) -> Option<&Unpublished> {
        self.unpublished.as_ref().filter(|_| self.versions.is_empty())
    }

    pub fn position(&self, key: &str) -> Option<usize> {
        self.versions.iter().position(|listed| *listed.key == *key)
    }
}

/// How a version was published, from the weakest evidence up.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Trust {
    #[default]
    None,
    Provenance,
    TrustedPublisher,
    Approved,
}

impl Trust {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

pub const INSTALL_SCRIPTS: [&str; 3] = ["preinstall", "install", "postinstall"];

/// A name and its specifier. Both are usually short enough to need no allocation.
pub type Dependency = (CompactString, CompactString);

/// One entry of `versions`. A field that is absent or odd has its default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Version {
    pub key: String,
    /// As npm wrote it, and only if [`Timestamp::parse`] reads it.
    pub time: Option<String>,
    pub tarball: Option<String>,
    pub integrity: Option<String>,
    pub shasum: Option<String>,
    /// From `license` or else `licenses`, in any of their forms. Several become `(A OR B)`.
    pub license: Option<String>,
    /// `_npmUser.name`.
    pub publisher: Option<String>,
    /// It has one of `scripts`, or `hasInstallScript` or `gypfile` is true.
    pub install_scripts: bool,
    /// It has `dist.attestations.provenance`.
    pub provenance: bool,
    /// It has `_npmUser.trustedPublisher`.
    pub trusted_publisher: bool,
    /// `_npmUser.trustedPublisher.oidcConfigId`.
    pub trusted_publisher_id: Option<String>,
    /// It has `_npmUser.approver`.
    pub approved: bool,
    /// The commands of [`INSTALL_SCRIPTS`]. One of over 64 kB is cut, and ends in a digest of the rest.
    pub scripts: [Option<String>; 3],
    pub gypfile: bool,
    /// Names and specifiers, each cut like a key: of the `peerDependencies` that are not optional, of
    /// `dependencies` and of `optionalDependencies`. See [`Self::installs`].
    pub dependencies: [Vec<Dependency>; 3],
    pub unpacked_size: Option<u64>,
    /// It is no JSON object, or has more dependencies than the reader keeps.
    pub unreadable: bool,
    /// The message; empty for `deprecated: true`. `false` and `""` mean not deprecated.
    pub deprecated: Option<String>,
    /// See [`crate::filters::construct`].
    pub construct: bool,
    /// The manifest's `name`, which can differ from the feed's id. Only for a construct library.
    pub own_name: Option<String>,
    /// Null if it is over the reader's limits.
    pub manifest: Option<serde_json::Value>,
}

impl Version {
    pub fn published(&self) -> Option<Timestamp> {
        self.time.as_deref().and_then(Timestamp::parse)
    }

    /// The specifier that npm follows for each name. A later section replaces an earlier one's.
    pub fn installs(&self) -> BTreeMap<&str, &str> {
        self.dependencies.iter().flatten().map(|(name, specifier)| (&**name, &**specifier)).collect()
    }

    pub fn trust(&self) -> Trust {
        match self {
            Self { approved: true, .. } => Trust::Approved,
            Self { trusted_publisher: true, .. } => Trust::TrustedPublisher,
            Self { provenance: true, .. } => Trust::Provenance,
            _ => Trust::None,
        }
    }
}
