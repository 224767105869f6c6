//! What it takes to replace Construct Hub's npm source: its stored formats and their import, its
//! ingestion message, its canary and its re-stager.

pub mod canary;
pub mod ingestion;
mod migrate;
mod objects;
pub mod restage;
mod stored;

pub use migrate::{Report, Targets, migrate};
pub use objects::Objects;
pub use stored::{KNOWN_VERSIONS_KEY, MARKER_KEY, STATE_KEY};
