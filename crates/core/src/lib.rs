//! The follower, processor, auditor and stager, and the ports that they run on.
//!
//! Every decision is made here. There is no HTTP, AWS or SQL, and time and randomness are passed in, so
//! the command line, the Lambda functions and the simulation all run the same code.

pub mod deadline;
pub mod event;
pub mod filters;
pub mod follower;
pub mod names;
pub mod packument;
pub mod ports;
pub mod record;
pub mod request;
pub mod schedule;
pub mod text;
pub mod time;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// One message's panic must not take the lock away from the others.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
