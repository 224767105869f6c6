//! Which packages are followed, and which of their versions are delivered.

pub mod construct;
mod floor;
mod publishers;
mod rules;
mod scope;

use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use floor::Floor;
pub use publishers::{PublishedBy, Publisher, PublisherFilter};
pub use rules::Rules;
pub use scope::{Scope, parse_glob};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    ConstructHub,
}

impl FromStr for Profile {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "construct-hub" => Ok(Self::ConstructHub),
            _ => Err("the only profile is construct-hub".into()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    DenyList,
    LicenseList,
    Signal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub rule: Rule,
    /// For people: the entry that matched, or the licence or signals that did not.
    pub detail: String,
}

impl Refusal {
    /// Follows the licence in `detail`.
    pub const NOT_LISTED: &str = " is not on the licence list";
}

/// The deny list and the licence list, as they stood when they were read.
pub trait Policy: Send + Sync {
    /// The matching entry and its reason, if the version is denied.
    fn denial(&self, name: &str, version: &str) -> Option<String>;
    /// `None` counts as `UNLICENSED`. Without a licence list, everything is allowed.
    fn allows_license(&self, license: Option<&str>) -> bool;
}

/// The policy, and its source, when no list is configured.
pub struct AllowAll;

impl Policy for AllowAll {
    fn denial(&self, _name: &str, _version: &str) -> Option<String> {
        None
    }

    fn allows_license(&self, _license: Option<&str>) -> bool {
        true
    }
}
