//! A release and the one before it, from the tarballs that `follow --inspect` has kept.

use std::path::{Path, PathBuf};

use anyhow::Result;
use npmtail_inspect::Finding;
use npmtail_local::{Access, KeptFiles, State};
use npmtail_log::{EventLog, LogError};
use npmtail_model::names::split_spec;
use npmtail_pipeline::operate::Compared;

use super::{Pair, files};
use crate::args::DiffArgs;
use crate::target::kept_files;

/// The files of a release and of the version that it is compared with.
pub struct KeptRelease {
    pub new: PathBuf,
    /// The other version, and its file.
    pub old: Option<(String, PathBuf)>,
    mismatches: Vec<Finding>,
}

impl KeptRelease {
    /// It returns `None` if either tarball is not kept.
    pub async fn find(
        log: &dyn EventLog,
        kept: &KeptFiles,
        name: &str,
        version: &str,
        against: Option<&str>,
    ) -> Result<Option<Self>, LogError> {
        let new = kept.tarball_path(name, version);
        let compared = if new.exists() { Compared::find(log, name, version).await? } else { None };
        let Some(Compared { previous, mismatches }) = compared else { return Ok(None) };
        let previous = against.or(previous.as_deref());
        let old = previous.map(|previous| (previous.to_owned(), kept.tarball_path(name, previous)));
        let is_whole = old.as_ref().is_none_or(|(_, path)| path.exists());
        Ok(is_whole.then_some(Self { new, old, mismatches }))
    }
}

/// The pair, with the findings to add to its comparison. It returns `None` if either tarball is not kept.
pub(super) async fn pair(args: &DiffArgs, state: &Path) -> Result<Option<(Pair, Vec<Finding>)>> {
    let (name, Some(version)) = split_spec(&args.subject) else { return Ok(None) };
    let state = State::open(state, Access::Visitor)?;
    let kept = kept_files(&state).await?;
    let release = KeptRelease::find(&*state.log(), &kept, name, version, args.against.as_deref()).await?;
    state.close().await;
    let Some(KeptRelease { new, old, mismatches }) = release else { return Ok(None) };
    let mut pair = Pair {
        old: None,
        new: files::tarball(new, args.patch).await?,
        name: Some(name.to_owned()),
        manifest: None,
    };
    pair.new.label = version.to_owned();
    if let Some((previous, path)) = old {
        pair.old.insert(files::tarball(path, args.patch).await?).label = previous;
    }
    Ok(Some((pair, mismatches)))
}
