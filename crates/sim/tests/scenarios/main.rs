//! The real core on a controlled clock, one behaviour at a time.

mod auditor;
mod changes;
mod consumers;
mod empty_pages;
mod feed_moves;
mod filters;
mod follower;
mod governor;
mod health;
mod inspection;
mod limiter;
mod outcome;
mod priority;
mod processor;
mod revisions;
mod rig;
mod runner;
mod sender;
mod signals;
mod spy;
mod stager;
mod workers;
