//! What a release changed: facts, not verdicts. The rules are in docs/signals.md.
//!
//! The comments on fields become the descriptions in docs/event.schema.json.

mod compare;
mod history;
mod inspection;
mod locked;
pub mod specifier;

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

pub use compare::{compare, placeholder};
pub use history::{History, Release};
pub use inspection::{Finding, Inspection, Listing, TarballChanges};
pub use locked::{SinceLocked, would_replace};

use crate::packument::Trust;

/// The signals are listed here from the worst to the mildest.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Signal {
    InstallScript,
    HiddenCode,
    ManifestMismatch,
    StrayFile,
    OddArchive,
    TrustDrop,
    UrlDependency,
    PrivateName,
    NewCapability,
    LargeScript,
    NewPublisher,
    NewDependency,
    SizeJump,
    Dormant,
}

impl Signal {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    /// Whether it is rare enough among ordinary releases to be shown as an alarm.
    pub fn is_severe(self) -> bool {
        self <= Self::PrivateName
    }

    /// Whether only a tarball can show it, and no manifest.
    pub fn needs_tarball(self) -> bool {
        use Signal::{HiddenCode, LargeScript, ManifestMismatch, NewCapability, OddArchive, StrayFile};
        matches!(self, HiddenCode | ManifestMismatch | StrayFile | OddArchive | NewCapability | LargeScript)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The one rule of `--signal`: whether what was `found` has any of the `wanted` signals.
///
/// `None` means that npmtail could not tell. That passes, or an odd manifest would hide its release.
pub fn passes(wanted: &[Signal], found: Option<&[Signal]>) -> bool {
    wanted.is_empty() || found.is_none_or(|found| found.iter().any(|signal| wanted.contains(signal)))
}

impl FromStr for Signal {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|signal| signal.name() == text.trim());
        found.ok_or_else(|| format!("the signals are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// A version beside an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// The version that this one is compared with: the highest that is both lower and older.
    pub previous: Option<String>,
    /// What the release changed. Null means that npmtail could not tell, and passes every --signal.
    // The key must be there, because it tells an event that has a comparison from one that has none.
    #[serde(deserialize_with = "Option::deserialize")]
    pub signals: Option<Vec<Signal>>,
    pub changes: Option<Changes>,
    /// Set for a version that npm itself put in place: `0.0.1-security` and its like, or `0.0.0-stage`.
    pub placeholder: Option<Placeholder>,
    /// The release beside each watched file's locked version, other than `previous`. These are in `signals` too.
    #[serde(rename = "sinceLocked", default, skip_serializing_if = "Vec::is_empty")]
    pub since_locked: Vec<SinceLocked>,
}

impl Comparison {
    /// Signals that could not be told stay so, because that passes every filter.
    pub fn add_signals(&mut self, more: &[Signal]) {
        if let Some(signals) = &mut self.signals {
            signals.extend(more);
            signals.sort_by_key(|signal| signal.name());
            signals.dedup();
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Placeholder {
    Security,
    Stage,
}

/// The before and after of each signal that fired, and removed dependencies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Changes {
    /// Each install script that is new or differs, by its name, as `{from, to}`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scripts: BTreeMap<String, Change<String>>,
    /// How the previous version was published, and how this one was.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Change<Trust>")]
    pub trust: Option<Change<Trust>>,
    /// Each dependency that was added, removed or given a URL, by its name, as `{from, to}`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: BTreeMap<String, Change<String>>,
    /// How many more changed dependencies did not fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "usize", range(min = 1))]
    pub more_dependencies: Option<usize>,
    /// Who published last before this version, and who published this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Change<String>")]
    pub publisher: Option<Change<String>>,
    /// The unpacked size, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Change<u64>")]
    pub size: Option<Change<u64>>,
    /// When the version before was published, and when this version was.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Change<String>")]
    pub published: Option<Change<String>>,
}

impl Changes {
    /// An event also has the signals of its comparisons with locked versions, whose changes are elsewhere.
    pub fn has_evidence_of(&self, signal: Signal) -> bool {
        let mut specifiers = self.dependencies.values().filter_map(|change| change.to.as_deref());
        match signal {
            Signal::InstallScript => !self.scripts.is_empty(),
            Signal::TrustDrop => self.trust.is_some(),
            // A specifier that was cut may have been a URL.
            Signal::UrlDependency => specifiers.any(|to| specifier::is_url(to) || to.contains('…')),
            Signal::NewDependency => specifiers.next().is_some() || self.more_dependencies.is_some(),
            Signal::NewPublisher => self.publisher.is_some(),
            Signal::SizeJump => self.size.is_some(),
            Signal::Dormant => self.published.is_some(),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change<T> {
    pub from: Option<T>,
    pub to: Option<T>,
}
