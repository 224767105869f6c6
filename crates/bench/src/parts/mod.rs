//! One module for each kind of measurement. Each checks that the work was done before it reports a figure.

pub mod backlog;
pub mod check;
pub mod compare;
pub mod diff;
pub mod emulator;
mod everyday;
pub mod exposure;
pub mod follower;
pub mod functions;
pub mod inflate;
pub mod inspect;
pub mod latency;
pub mod many_versions;
pub mod readers;
pub mod replay;
pub mod scaling;
pub mod server;
