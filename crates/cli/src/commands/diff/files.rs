//! Two tarballs on disk.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Pair, Reading, Tarball};

const PIECE_BYTES: usize = 64 * 1024;

pub(super) async fn pair(old: PathBuf, new: PathBuf, keep_bytes: bool) -> Result<Pair> {
    // Both are awaited, so that the error is the same on every run when neither can be read.
    let (old, new) = tokio::join!(tarball(old, keep_bytes), tarball(new, keep_bytes));
    Ok(Pair { old: Some(old?), new: new?, name: None, manifest: None })
}

pub(super) async fn tarball(path: PathBuf, keep_bytes: bool) -> Result<Tarball> {
    let reading = move || read(&path, keep_bytes).with_context(|| format!("cannot read {}", path.display()));
    tokio::task::spawn_blocking(reading).await?
}

fn read(path: &Path, keep_bytes: bool) -> Result<Tarball> {
    let mut file = BufReader::with_capacity(PIECE_BYTES, File::open(path)?);
    let mut reading = Reading::new(None, keep_bytes);
    loop {
        let piece = file.fill_buf()?;
        let length = piece.len();
        if length == 0 || !reading.feed(piece)? {
            return Ok(reading.finish(path.display().to_string())?);
        }
        file.consume(length);
    }
}
