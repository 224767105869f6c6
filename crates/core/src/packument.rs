//! What the core needs of a packument.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::time::Timestamp;

/// Tells the reader what it may leave undecoded.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Version keys to leave out, in `versions` and in `time` alike.
    pub skip: Arc<BTreeSet<String>>,
    /// Whether to fill in [`Version::construct`] and [`Version::own_name`].
    pub detect_constructs: bool,
    /// Only construct libraries matter. Any other key may be left out, or come without its fields.
    pub constructs_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packument {
    pub rev: Option<String>,
    /// It has `name` and `_id`, and is not marked deleted.
    pub identified: bool,
    /// `versions` is an object, perhaps an empty one.
    pub has_versions: bool,
    /// Set when `time.unpublished` is an object.
    pub unpublished: Option<Unpublished>,
    pub modified: Option<Timestamp>,
    /// Keys of `versions`, skipped ones included.
    pub version_count: usize,
    /// The versions that were not skipped.
    pub versions: Vec<Version>,
    /// Keys of `time` that were not skipped and have no manifest, but for `created`, `modified` and `unpublished`.
    pub only_in_time: Vec<String>,
    /// The reader ran out of room and left keys out. Reading again, with the returned keys skipped, gives more.
    pub overflowed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unpublished {
    pub time: Option<Timestamp>,
}

/// One entry of `versions`. A field that is absent or odd has its default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Version {
    /// Opaque, and passed through [`crate::names::bounded_version`].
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
    /// It has a `preinstall`, `install` or `postinstall` script, or `hasInstallScript` or `gypfile` is true.
    pub install_scripts: bool,
    /// It has `dist.attestations.provenance`.
    pub provenance: bool,
    /// The message; empty for `deprecated: true`. `false` and `""` mean not deprecated.
    pub deprecated: Option<String>,
    /// See [`crate::filters::construct`].
    pub construct: bool,
    /// The manifest's `name`, which can differ from the feed's id. Only for a construct library.
    pub own_name: Option<String>,
}

impl Version {
    pub fn published(&self) -> Option<Timestamp> {
        self.time.as_deref().and_then(Timestamp::parse)
    }
}
