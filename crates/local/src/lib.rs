//! The ports on SQLite and the file system.

mod counters;
mod database;
mod list_files;
mod output_file;
mod queue;
mod schema;
mod staging;
mod state;
mod stores;
mod stream;

pub use counters::Counters;
pub use list_files::{PolicyFiles, WatchFiles};
pub use output_file::OutputFile;
pub use queue::{Channel, QueueLimits, SqliteQueue};
pub use staging::StageDir;
pub use state::{Access, State};
pub use stream::StreamSink;

use std::io::{Error, ErrorKind};
use std::path::Path;

use npmtail_core::ports::PortError;

/// The message for a failure to write or read one of our files.
fn io_failure(action: &str, path: &Path, error: &Error) -> PortError {
    let remedy = match error.kind() {
        ErrorKind::BrokenPipe => return PortError::Closed,
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "The disk is full or a size limit was reached. Free some space and start again; nothing is lost"
        }
        ErrorKind::NotFound => "Check the path, and create its folder if that is missing",
        _ => "Check the path and its permissions",
    };
    PortError::Fatal(format!("cannot {action} {}: {error}. {remedy}", path.display()))
}
