//! The kinds of event, and the fields that only some kinds have.
//!
//! The comments on fields become the descriptions in docs/event.schema.json.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use strum::{Display, IntoStaticStr, VariantArray};

use super::{Inspected, WatchedBy};
use crate::packument::{Trust, Version};
use crate::signals::Comparison;

/// Makes [`EventKind`] and [`Body`] from one list, so that each kind's name is written once.
macro_rules! kinds {
    ($($name:tt => $kind:ident, $body:ident $(($inner:ty))? $({ $($fields:tt)* })?;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Display, IntoStaticStr, Serialize, VariantArray)]
        pub enum EventKind {
            $(#[serde(rename = $name)] #[strum(serialize = $name)] $kind,)+
        }

        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "type")]
        pub enum Body {
            $(#[serde(rename = $name)] $body $(($inner))? $({ $($fields)* })?,)+
        }

        impl Body {
            pub fn kind(&self) -> EventKind {
                match self {
                    $(Self::$body { .. } => EventKind::$kind,)+
                }
            }
        }
    };
}

kinds! {
    "version.published" => VersionPublished, Published(Box<Published>);
    "version.inspected" => VersionInspected, Inspected(Box<Inspected>);
    "version.unpublished" => VersionUnpublished, Unpublished {
        /// The version came and went between two checks, so it had no version.published.
        #[serde(default, rename = "neverSeen", skip_serializing_if = "std::ops::Not::not")]
        never_seen: bool,
        #[serde(flatten)]
        affected: Affected,
    };
    "version.deprecated" => VersionDeprecated, Deprecated {
        /// The publisher's deprecation message, or the detail of a failed tarball.
        message: String,
        #[serde(flatten)]
        affected: Affected,
    };
    "version.undeprecated" => VersionUndeprecated, Undeprecated;
    "version.locked" => VersionLocked, Locked {
        /// The watched file that has begun to lock the version.
        file: String,
        #[serde(flatten)]
        release: Box<Published>,
    };
    "version.altered" => VersionAltered, Altered(Box<Published>);
    "package.unpublished" => PackageUnpublished, PackageUnpublished(Affected);
    "package.deleted" => PackageDeleted, PackageDeleted(Affected);
    "dist-tag.changed" => DistTagChanged, DistTagChanged {
        /// The dist-tag that changed.
        tag: String,
        /// The version that the tag pointed at.
        from: Option<String>,
        /// The version that the tag points at now.
        to: Option<String>,
    };
    "maintainers.changed" => MaintainersChanged, MaintainersChanged {
        /// New maintainers.
        added: Vec<String>,
        /// Former maintainers.
        removed: Vec<String>,
    };
    "tarball.failed" => TarballFailed, TarballFailed {
        /// Why a tarball failed.
        #[schemars(extend("enum" = ["Missing", "Unreachable", "WrongHash", "Disallowed"]))]
        reason: String,
        message: String,
        #[serde(flatten)]
        release: Box<Published>,
    };
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Published {
    // This is `None` in an event that an earlier release wrote.
    #[serde(flatten)]
    pub publishing: Option<Publishing>,
    // This is `None` where signals are off.
    #[serde(flatten)]
    pub comparison: Option<Comparison>,
    /// The watched files that name the package. Beyond 8 kB, the most affected stay. It is left out where signals are off, and by a public server.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<WatchedBy>")]
    pub watched_by: Option<Vec<WatchedBy>>,
    /// How many more files did not fit in `watchedBy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "usize", range(min = 1))]
    pub more_watched_by: Option<usize>,
    /// The whole manifest, with `--include manifest`. It is null if the manifest is over 64 kB or 64 levels deep, or cannot be read.
    #[serde(deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = ["object", "null"]))]
    pub manifest: Option<Value>,
}

/// How a version was published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Publishing {
    pub trust: Trust,
    /// npm's id for the configuration of the trusted publisher that published it.
    pub trusted_publisher_id: Option<String>,
}

impl Publishing {
    pub fn of(version: &Version) -> Self {
        Self { trust: version.trust(), trusted_publisher_id: version.trusted_publisher_id.clone() }
    }
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// Whom a removal or a deprecation concerns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Affected {
    /// The watched files that name the package. It is left out without a watch list, and by a public server.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<WatchedBy>")]
    pub watched_by: Option<Vec<WatchedBy>>,
    /// How many more files did not fit in `watchedBy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "usize", range(min = 1))]
    pub more_watched_by: Option<usize>,
}

impl Body {
    /// Sets `watchedBy` in a change or a new lock, for the kinds that have it.
    pub fn set_affected_files(&mut self, files: Vec<WatchedBy>, version: &str) {
        let (watched_by, more) = match self {
            Self::Unpublished { affected, .. }
            | Self::Deprecated { affected, .. }
            | Self::PackageUnpublished(affected)
            | Self::PackageDeleted(affected) => (&mut affected.watched_by, &mut affected.more_watched_by),
            Self::Altered(release) | Self::Locked { release, .. } => {
                (&mut release.watched_by, &mut release.more_watched_by)
            }
            _ => return,
        };
        let (fitting, left_out) = WatchedBy::fitted(files, Some(version));
        *watched_by = Some(fitting);
        *more = left_out;
    }

    pub(super) fn empty(kind: EventKind) -> Self {
        let text = String::new;
        let affected = Affected::default();
        match kind {
            EventKind::VersionPublished => Self::Published(Box::default()),
            EventKind::VersionInspected => Self::Inspected(Box::default()),
            EventKind::VersionUnpublished => Self::Unpublished { never_seen: false, affected },
            EventKind::VersionAltered => Self::Altered(Box::default()),
            EventKind::VersionDeprecated => Self::Deprecated { message: text(), affected },
            EventKind::VersionUndeprecated => Self::Undeprecated,
            EventKind::VersionLocked => Self::Locked { file: text(), release: Box::default() },
            EventKind::PackageUnpublished => Self::PackageUnpublished(affected),
            EventKind::PackageDeleted => Self::PackageDeleted(affected),
            EventKind::DistTagChanged => Self::DistTagChanged { tag: text(), from: None, to: None },
            EventKind::MaintainersChanged => Self::MaintainersChanged { added: vec![], removed: vec![] },
            EventKind::TarballFailed => {
                Self::TarballFailed { reason: text(), message: text(), release: Box::default() }
            }
        }
    }
}
