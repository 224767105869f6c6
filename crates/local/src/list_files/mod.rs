//! The deny list, the licence list and the watched files, read again when they change, and the files of `check`.

mod base;
mod checked;
mod consumer;
mod folders;
mod policy;
mod projects;
mod watch;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use npmtail_lists::{ListError, MAX_FILE_BYTES};
use npmtail_model::time::Timestamp;
use npmtail_ports::FileState;

pub use base::Base;
pub use checked::{Projects, read_allow_file};
pub use consumer::ConsumerWatchList;
pub use policy::PolicyFiles;
pub use watch::WatchFiles;

/// A file that changed more recently than this may be half written.
const SETTLING: Duration = Duration::from_millis(100);

/// A file's stamp changes whenever the file does.
#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Missing,
    /// It can be read only once.
    Pipe,
    File {
        inode: u64,
        length: u64,
        modified: SystemTime,
        status_changed: (i64, i64),
    },
}

impl Stamp {
    fn of(path: &Path) -> Self {
        match path.metadata() {
            Err(_) => Self::Missing,
            Ok(metadata) if !metadata.is_file() => Self::Pipe,
            Ok(metadata) => Self::File {
                inode: metadata.ino(),
                length: metadata.len(),
                modified: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
                status_changed: (metadata.ctime(), metadata.ctime_nsec()),
            },
        }
    }

    fn modified(self) -> Option<SystemTime> {
        match self {
            Self::File { modified, .. } => Some(modified),
            Self::Missing | Self::Pipe => None,
        }
    }

    /// Unlike the time of modification, no copy or archive can set this back.
    fn written(self) -> Option<Timestamp> {
        let Self::File { status_changed: (seconds, nanos), .. } = self else { return None };
        Some(Timestamp::from_millis(seconds * 1000 + nanos / 1_000_000))
    }

    fn is_settling(self) -> bool {
        self.modified().is_some_and(|modified| modified.elapsed().is_ok_and(|age| age < SETTLING))
    }
}

/// A file, and what it held when it could last be understood.
struct Tracked<T> {
    /// The stamp at the last reading. Without one, the file is read again.
    stamp: Option<Stamp>,
    good: Option<T>,
    problem: Option<String>,
    reads: u64,
}

impl<T> Default for Tracked<T> {
    fn default() -> Self {
        Self { stamp: None, good: None, problem: None, reads: 0 }
    }
}

impl<T> Tracked<T> {
    fn read(
        &mut self,
        what: &str,
        path: &Path,
        stamp: Stamp,
        parse: impl FnOnce(&[u8]) -> Result<T, ListError>,
    ) {
        let bytes = read_limited(path);
        self.reads += 1;
        // A failure to read, such as too many open files, can pass while the file stays as it is.
        self.stamp = bytes.is_ok().then_some(stamp);
        let path = path.display();
        self.problem = match bytes.map(|bytes| parse(&bytes)) {
            Err(error) => Some(format!("cannot read the {what} {path}: {error}")),
            Ok(Err(error)) => Some(format!("cannot understand the {what} {path}, {error}")),
            Ok(Ok(good)) => {
                self.good = Some(good);
                None
            }
        };
    }

    fn state(&self) -> FileState {
        FileState { written: self.stamp.and_then(Stamp::written), reads: self.reads }
    }

    fn forget_stamp(&mut self) {
        self.stamp = self.stamp.filter(|stamp| *stamp == Stamp::Pipe);
    }
}

fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let limit = MAX_FILE_BYTES as u64;
    if length > limit {
        let (megabytes, limit) = (length.div_ceil(1_000_000), limit / 1_000_000);
        return Err(io::Error::other(format!("at {megabytes} MB, the file is larger than {limit} MB")));
    }
    // A pipe has no size. One byte over the limit has the parser refuse it.
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
