//! What is remembered about one package.

use serde::{Deserialize, Serialize};

/// Why a check did not get the announced revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    Laggy,
    Missing,
    Unreachable,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Laggy => "Laggy",
            Self::Missing => "Missing",
            Self::Unreachable => "Unreachable",
        }
    }
}
