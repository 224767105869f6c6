//! What a release changed inside its tarball. The crate `inspect` works it out.
//!
//! The comments on fields become the descriptions in docs/event.schema.json.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Signal;

/// One tarball beside an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Inspection {
    /// What the release changed in its files, in alphabetical order.
    pub signals: Vec<Signal>,
    pub changes: TarballChanges,
}

/// The evidence for each signal, and the files and hosts that differ.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TarballChanges {
    /// The evidence, with the worst signal first. Each signal has at least one finding.
    pub findings: Vec<Finding>,
    /// How many more findings did not fit.
    pub more_findings: usize,
    /// The paths of the files that only the new version has.
    pub added: Listing,
    /// The paths of the files that only the old version has.
    pub removed: Listing,
    /// The paths of the files whose content differs.
    pub changed: Listing,
    /// The hosts that the new version's code names in a URL, and the old version's did not.
    pub hosts: Listing,
}

/// One piece of evidence for a signal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The signal that this is evidence for.
    pub signal: Signal,
    /// What was found, in words for people. The wording may change.
    pub detail: String,
    /// The path inside the package. Null when the finding is about the archive as a whole.
    pub file: Option<String>,
    /// Counted from 1. Null when the finding is not about text.
    pub line: Option<u64>,
    /// The publisher's own text at that place, with runs of blanks shortened.
    pub excerpt: Option<String>,
}

/// The start of a list that may be long.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    /// How many there are in all.
    pub count: usize,
    /// As many as fit, in alphabetical order.
    pub names: Vec<String>,
}

impl Inspection {
    /// Adds evidence and its signal, and keeps both in their order.
    pub fn add(&mut self, finding: Finding) {
        if !self.signals.contains(&finding.signal) {
            self.signals.push(finding.signal);
            self.signals.sort_by_key(|signal| signal.name());
        }
        let findings = &mut self.changes.findings;
        let place = findings.partition_point(|earlier| earlier.signal <= finding.signal);
        findings.insert(place, finding);
    }
}
