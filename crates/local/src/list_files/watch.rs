//! The watched files, named or found in folders. Each stands alone: a broken one keeps its last good names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use npmtail_check::Pool;
use npmtail_lists::WatchFile;
use npmtail_model::event::WatchedBy;
use npmtail_model::text::printable;
use npmtail_model::time::Timestamp;
use npmtail_npmrc::Runner;
use npmtail_ports::{FileState, NameSource, Pins, WatchList, locked};

use super::folders::Folders;
use super::projects::Projects;
use super::{Stamp, Tracked};

pub struct WatchFiles {
    sources: Mutex<Sources>,
    /// It has a lock of its own, so that no event waits while a file is read.
    understood: Mutex<Arc<Understood>>,
    /// Without them, no name is private.
    projects: Option<Mutex<Projects>>,
}

struct Sources {
    named: BTreeSet<PathBuf>,
    folders: Folders,
    files: BTreeMap<PathBuf, Tracked<Arc<WatchFile>>>,
    pool: Pool,
}

#[derive(Default)]
pub(super) struct Understood {
    pub files: Vec<(String, Arc<WatchFile>)>,
    names: Arc<BTreeSet<String>>,
    changed: Option<SystemTime>,
    problems: Vec<String>,
}

impl WatchFiles {
    /// Each path is a file or a folder. A file that is named must be understood; one that is found need not be.
    pub fn open(paths: Vec<PathBuf>) -> Result<Self, String> {
        let (folders, named): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());
        let tidy = |path: PathBuf| path.strip_prefix(".").unwrap_or(&path).to_owned();
        let named = named.into_iter().map(tidy).collect();
        let mut sources =
            Sources { named, folders: Folders::new(folders), files: BTreeMap::new(), pool: Pool::default() };
        sources.folders.walk_now();
        sources.list_files();
        let edits = sources.read_changed();
        if let Some(problem) = sources.named.iter().find_map(|path| sources.files[path].problem.clone()) {
            return Err(problem);
        }
        let understood = sources.understood(&Understood::default(), edits.unwrap_or_default());
        Ok(Self {
            sources: Mutex::new(sources),
            understood: Mutex::new(Arc::new(understood)),
            projects: None,
        })
    }

    /// Reads npm's configuration for each file. The runner's default registry is the one that is followed.
    #[must_use]
    pub fn with_private_names(self, runner: Runner) -> Self {
        Self { projects: Some(Mutex::new(Projects::new(runner))), ..self }
    }

    /// Walks the folders and reads every file now, changed or not.
    pub fn reread(&self) {
        let mut sources = locked(&self.sources);
        sources.folders.walk_now();
        sources.files.values_mut().for_each(Tracked::forget_stamp);
        self.refresh(&mut sources, true);
    }

    /// Each file's path, and what it held when it was last understood.
    pub fn files(&self) -> Vec<(String, Arc<WatchFile>)> {
        self.last().files.clone()
    }

    /// Reads the files that have changed. It returns the same `Arc` for as long as none has.
    pub(super) fn current(&self) -> Arc<Understood> {
        let mut sources = locked(&self.sources);
        let has_walked = sources.folders.poll();
        self.refresh(&mut sources, has_walked);
        self.last()
    }

    fn last(&self) -> Arc<Understood> {
        locked(&self.understood).clone()
    }

    fn refresh(&self, sources: &mut Sources, has_walked: bool) {
        let has_dropped = has_walked && sources.list_files();
        let edits = sources.read_changed();
        let last = self.last();
        if edits.is_some() || has_dropped || (has_walked && sources.problems() != last.problems) {
            let understood = sources.understood(&last, edits.unwrap_or_default());
            if understood.names != last.names {
                tracing::info!("the watch list has changed; packages watched: {}", understood.names.len());
            }
            if let Some(projects) = &self.projects {
                locked(projects).forget();
            }
            *locked(&self.understood) = Arc::new(understood);
            drop(last);
            sources.pool.forget_unused();
        }
    }
}

impl Sources {
    /// Says whether a file has gone from a folder.
    fn list_files(&mut self) -> bool {
        let mut paths = self.folders.lockfiles();
        paths.extend(&self.named);
        let gone: Vec<PathBuf> = self.files.keys().filter(|path| !paths.contains(path)).cloned().collect();
        for path in &gone {
            tracing::info!("{} has gone, and is no longer watched", path.display());
            self.files.remove(path);
        }
        for path in paths {
            self.files.entry(path.clone()).or_default();
        }
        !gone.is_empty()
    }

    /// `None` if nothing has changed, or else the date of each file that has gained a name.
    fn read_changed(&mut self) -> Option<Vec<SystemTime>> {
        let mut edits: Option<Vec<SystemTime>> = None;
        for (path, file) in &mut self.files {
            let stamp = Stamp::of(path);
            let is_named = self.named.contains(path);
            let is_new = file.good.is_none() && file.problem.is_none();
            // Whether a file has gone from a folder is for the next walk to say: git removes one to replace it.
            if file.stamp == Some(stamp)
                || (stamp.is_settling() && !is_new)
                || (stamp == Stamp::Missing && !is_named)
            {
                continue;
            }
            let before = file.good.clone();
            let problem = file.problem.clone();
            let parse = if is_named { WatchFile::parse } else { WatchFile::parse_found };
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            file.read("watched file", path, stamp, |bytes| {
                Ok(Arc::new(parse(&name, bytes)?.shared(&mut self.pool)))
            });
            match (&file.problem, &file.good) {
                (None, Some(good)) => {
                    good.log(&label(path));
                    let has_gained =
                        before.is_none_or(|old| good.names().any(|it| old.package(it).is_none()));
                    edits.get_or_insert_default().extend(stamp.modified().filter(|_| has_gained));
                }
                _ if file.problem != problem => _ = edits.get_or_insert_default(),
                _ => {}
            }
        }
        edits
    }

    fn problems(&self) -> Vec<String> {
        let broken = self.files.values().filter_map(|file| match (&file.problem, &file.good) {
            (Some(problem), Some(_)) => Some(format!("{problem}; still watching the packages from before")),
            (problem, _) => problem.clone(),
        });
        broken.chain(self.folders.problems()).map(|problem| printable(&problem).into_owned()).collect()
    }

    fn understood(&self, last: &Understood, edits: Vec<SystemTime>) -> Understood {
        let files: Vec<_> =
            self.files.iter().filter_map(|(path, file)| Some((label(path), file.good.clone()?))).collect();
        // `collect` would first hold every file's names at once.
        let mut names: BTreeSet<&String> = BTreeSet::new();
        names.extend(files.iter().flat_map(|(_, file)| file.names()));
        let (names, changed) = if names.iter().copied().eq(last.names.iter()) {
            (last.names.clone(), last.changed)
        } else {
            // The earliest edit, or a version published between two edits would be below its package's floor.
            (Arc::new(names.into_iter().cloned().collect()), edits.into_iter().min().or(last.changed))
        };
        let problems = self.problems();
        let new_problems = problems.iter().filter(|problem| !last.problems.contains(problem));
        for problem in new_problems {
            tracing::error!("{problem}");
        }
        Understood { files, names, changed, problems }
    }
}

fn label(path: &Path) -> String {
    path.display().to_string()
}

impl WatchList for WatchFiles {
    fn names(&self) -> Arc<BTreeSet<String>> {
        self.current().names.clone()
    }

    fn has(&self, name: &str) -> bool {
        self.last().names.contains(name)
    }

    fn changed(&self) -> Option<Timestamp> {
        Some(Timestamp::default() + self.last().changed?.duration_since(SystemTime::UNIX_EPOCH).ok()?)
    }

    fn watched_by(&self, name: &str, version: &str) -> Vec<WatchedBy> {
        self.last().files.iter().filter_map(|(label, file)| file.watched_by(label, name, version)).collect()
    }

    fn is_surely_public(&self, name: &str) -> bool {
        self.source_of(name) == NameSource::FollowedRegistry
    }

    fn source_of(&self, name: &str) -> NameSource {
        // Only a scope can have a registry of its own.
        let Some(projects) = self.projects.as_ref().filter(|_| name.starts_with('@')) else {
            return NameSource::FollowedRegistry;
        };
        let last = self.last();
        let files = last.files.iter().filter(|(_, file)| file.package(name).is_some());
        let sources = files.map(|(label, _)| locked(projects).source_of(Path::new(label), name));
        sources.max().unwrap_or(NameSource::FollowedRegistry)
    }

    fn file_states(&self) -> BTreeMap<String, FileState> {
        self.current();
        let sources = locked(&self.sources);
        let read = sources.files.iter().filter(|(_, file)| file.reads > 0);
        read.map(|(path, file)| (label(path), file.state())).collect()
    }

    fn pins(&self, file: &str) -> Option<(FileState, BTreeMap<String, Pins>)> {
        let sources = locked(&self.sources);
        let (_, tracked) = sources.files.iter().find(|(path, _)| path.to_string_lossy() == file)?;
        let mut pins = BTreeMap::new();
        for package in tracked.good.as_ref().filter(|_| tracked.problem.is_none())?.packages() {
            let locked = package.locked.iter().cloned().collect();
            let ranges = package.ranges.iter().cloned().collect();
            pins.insert(package.name.clone(), Pins { locked, ranges });
        }
        Some((tracked.state(), pins))
    }

    fn problems(&self) -> Vec<String> {
        let mut problems = self.last().problems.clone();
        if let Some(projects) = &self.projects {
            problems.extend(locked(projects).problems());
        }
        problems
    }
}
