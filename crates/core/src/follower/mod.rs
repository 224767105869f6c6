//! Reads the feed and queues each entry that has no receipt.

mod format;
mod receipts;
mod state;

pub use format::{FormatError, read_state, write_state};
pub use receipts::{Receipt, Receipts};
pub use state::{Checkpoint, FollowerState, GAP_SEQS, Gap, LOOK_BACK_SEQS, Place, Scan, Scans};
