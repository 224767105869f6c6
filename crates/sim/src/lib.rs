//! A fake npm, in-memory ports, their contract suite and the seeded simulation.
//!
//! Only the fake npm is built by default, because `npmtail demo` ships it. The rest needs the `testing`
//! feature, which only dev-dependencies may switch on.

mod clock;
#[cfg(feature = "testing")]
pub mod contract;
#[cfg(feature = "testing")]
pub mod fakes;
mod npm;
#[cfg(feature = "testing")]
pub mod simulation;

pub use clock::RealClock;
pub use npm::{FakeNpm, Fault, NewVersion, Requests, Server};
