//! `diff`: what a release changed in its files.

mod files;
mod kept;
mod registry;
mod report;

use std::io::Write;

use anyhow::{Context, Result};
use npmtail_inspect::{
    Finding, PatchLimits, Published, Reader, Summary, Verifier, WrongHash, compare, patch,
};
use npmtail_model::packument::Version;
use tempfile::SpooledTempFile;

use crate::args::DiffArgs;
use crate::terminal;
pub use kept::KeptRelease;
use report::Report;

/// The copy of a larger tarball goes to a temporary file.
const IN_MEMORY_BYTES: usize = 8_000_000;

/// The two tarballs to compare, wherever they came from.
struct Pair {
    /// `None` for a package's first version.
    old: Option<Tarball>,
    new: Tarball,
    /// The package's name, if the tarballs are two of its releases and not just files.
    name: Option<String>,
    /// The registry's manifest of the new version, if a registry was asked.
    manifest: Option<Version>,
}

struct Tarball {
    /// A version, or the path of a file.
    label: String,
    summary: Summary,
    /// It is made only if a patch is wanted, which reads the tarball again.
    copy: Option<SpooledTempFile>,
}

/// A tarball that is being read.
struct Reading {
    reader: Reader,
    copy: Option<SpooledTempFile>,
}

impl Reading {
    fn new(verifier: Option<Verifier>, keep_bytes: bool) -> Self {
        Self {
            reader: Reader::new(verifier),
            copy: keep_bytes.then(|| SpooledTempFile::new(IN_MEMORY_BYTES)),
        }
    }

    /// Returns whether more is wanted.
    fn feed(&mut self, piece: &[u8]) -> Result<bool> {
        self.reader.feed(piece);
        if let Some(copy) = &mut self.copy {
            copy.write_all(piece).context("cannot copy it to TMPDIR")?;
        }
        Ok(self.reader.wants_more())
    }

    fn finish(self, label: String) -> Result<Tarball, WrongHash> {
        Ok(Tarball { label, summary: self.reader.finish()?, copy: self.copy })
    }
}

/// The tarballs, and what the log knows of them that they do not show themselves.
async fn find(args: &DiffArgs) -> Result<(Pair, Vec<Finding>)> {
    if let Some(new) = &args.new_tarball {
        return Ok((files::pair(args.subject.clone().into(), new.clone(), args.patch).await?, Vec::new()));
    }
    if let Some(state) = &args.state {
        match kept::pair(args, state).await? {
            Some(kept) => return Ok(kept),
            None => terminal::say("the state does not keep these tarballs, so the registry is asked"),
        }
    }
    Ok((registry::pair(args).await?, Vec::new()))
}

pub async fn diff(args: DiffArgs) -> Result<()> {
    let (mut pair, logged_findings) = find(&args).await?;
    let old_copy = pair.old.as_mut().and_then(|old| old.copy.take());
    let patch = match pair.new.copy.take() {
        Some(new_copy) => Some(patch(old_copy, new_copy, PatchLimits::FOR_A_TERMINAL)?.to_string()),
        None => None,
    };
    let old = pair.old.as_ref();
    if let Some(reason) = old.and_then(|old| old.summary.unread_because()) {
        terminal::say(&format!(
            "warning: the old tarball was not read to its end, so more may look new: {reason}"
        ));
    }
    let published =
        pair.name.as_deref().zip(pair.manifest.as_ref()).map(|(name, version)| Published { name, version });
    let mut inspection = compare(old.map(|old| &old.summary), &pair.new.summary, published);
    for finding in logged_findings {
        inspection.add(finding);
    }

    let report = Report::new(&pair, &inspection, patch.as_deref());
    terminal::report(args.json, &report, &report::lines(&pair, &inspection))?;
    match patch {
        Some(patch) if !args.json && !patch.is_empty() => terminal::print(&format!("\n{patch}")),
        _ => Ok(()),
    }
}
