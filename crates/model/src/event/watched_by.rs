//! The watched files that an event names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::json_line;

/// The limit on `watchedBy`, measured as JSON. About a hundred files fit.
const MAX_BYTES: usize = 8000;

/// A watched file that names the package.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WatchedBy {
    /// The path, as `--watch` gave it or found it.
    pub file: String,
    /// The versions of the package that the file locks.
    pub locked: Vec<String>,
    /// Whether a range in the file would take the version. It is null if the file has no ranges.
    pub admits: Option<bool>,
}

impl WatchedBy {
    /// A key that sorts the files which lock the version first, and those which would not take it last.
    pub fn urgency(&self, version: Option<&str>) -> (bool, bool, bool) {
        let is_locked = self.locked.iter().any(|locked| Some(locked.as_str()) == version);
        (!is_locked, self.admits != Some(true), self.admits == Some(false))
    }

    /// The files that fit in an event, and how many do not. If some must go, the most affected stay.
    pub fn fitted(mut files: Vec<Self>, version: Option<&str>) -> (Vec<Self>, Option<usize>) {
        let fitting = |files: &[Self]| {
            let mut bytes = 0;
            let fits = |file: &&Self| {
                bytes += json_line(file).len() + ",".len();
                bytes < MAX_BYTES
            };
            files.iter().take_while(fits).count()
        };
        let all = files.len();
        if fitting(&files) == all {
            return (files, None);
        }
        files.sort_by_key(|file| file.urgency(version));
        files.truncate(fitting(&files));
        let more = all - files.len();
        (files, Some(more))
    }
}
