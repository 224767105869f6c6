mod contracts;
mod list_files;
mod output_file;
mod state_file;

use npmtail_local::{Access, State};
use tempfile::TempDir;

fn new_state() -> (State, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (reopen(&folder), folder)
}

fn reopen(folder: &TempDir) -> State {
    State::open(&folder.path().join("state.db"), Access::Owner).unwrap()
}
