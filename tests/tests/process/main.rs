//! The real binary, as users run it, against the fake npm on loopback.

mod backups;
mod bad_input;
mod changed_options;
mod check;
mod crashes;
mod delivery;
mod diff;
mod event_kinds;
mod event_log;
mod exposure;
mod fairness;
mod filters;
mod front;
mod guides;
mod health;
mod hostile;
mod https;
mod incident;
mod incidents;
mod inspection;
mod installed;
mod lifecycle;
mod locks;
mod manual;
mod npm_rules;
mod odd_feed;
mod operating;
mod own_files;
mod package_managers;
mod packuments;
mod priority;
mod public;
mod readers;
mod recovery;
mod registries;
mod remote_consumers;
mod server;
mod signals;
mod staging;
mod stored_data;
mod watch_files;
mod watch_polls;
mod webhook;

use npmtail_model::time::Timestamp;
use npmtail_sim::NewVersion;

/// Published in 2020, so below any floor that a test does not ask for.
fn old_version(version: &str) -> NewVersion {
    NewVersion::new(version).time(Timestamp::parse("2020-01-01T00:00:00Z"))
}

const NOTHING: [&str; 0] = [];
