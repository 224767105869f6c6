//! The commands that work on a state file or a stack, beside a running follower.

mod audit;
mod backup;
mod check;
mod diff;
mod events;
mod explain;
mod exposure;
mod inspect;
mod man;
mod migrate;
mod posting;
mod recheck;

pub use audit::{audit, backfill};
pub use backup::{backup, restore};
pub use check::check;
pub use diff::{KeptRelease, diff};
pub use events::events;
pub use explain::explain;
pub use exposure::exposure;
pub use inspect::status;
pub use man::man_page;
pub use migrate::migrate;
pub use recheck::recheck;

use crate::target::Target;

/// These commands only queue, so say who does the work.
fn what_happens_next(target: &Target) -> String {
    match target.is_local() {
        true => "A running `npmtail follow` handles what was queued, or else the next one does.".into(),
        false => "The processor handles what was queued.".into(),
    }
}
