//! npm's configuration for the projects of the watched files, which says which names are private.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use npmtail_npmrc::{Config, ConfigError, Runner, Trust};
use npmtail_ports::NameSource;

/// A configuration comes from many possible files, so it is read again by age and not by their stamps.
const MAX_AGE: Duration = Duration::from_secs(10);

pub(super) struct Projects {
    runner: Runner,
    by_folder: BTreeMap<PathBuf, Project>,
}

struct Project {
    config: Result<Config, ConfigError>,
    read_at: Instant,
}

impl Projects {
    pub fn new(runner: Runner) -> Self {
        Self { runner, by_folder: BTreeMap::new() }
    }

    /// A lockfile that gains a private name may have come with the `.npmrc` that says so.
    pub fn forget(&mut self) {
        self.by_folder.clear();
    }

    /// Where the project of this file takes the name from.
    pub fn source_of(&mut self, file: &Path, name: &str) -> NameSource {
        // A pipe lies in no project, so the working folder's configuration applies to it.
        let is_pipe = file.starts_with("/dev") || file.starts_with("/proc");
        let folder = file.parent().filter(|_| !is_pipe).unwrap_or(Path::new("."));
        if self.by_folder.get(folder).is_none_or(|project| project.read_at.elapsed() > MAX_AGE) {
            self.read(folder);
        }
        match &self.by_folder[folder].config {
            Ok(config) if config.is_private(name) => NameSource::Private,
            Ok(_) => NameSource::FollowedRegistry,
            Err(_) => NameSource::Unknown,
        }
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.by_folder.values().filter_map(|project| project.config.as_ref().err()).map(problem)
    }

    fn read(&mut self, folder: &Path) {
        // Nothing of a watched project's configuration is ever sent, so it need not be trusted.
        let config = self.runner.project_without_npm(folder, Trust::Checkout);
        let before = self.by_folder.get(folder).and_then(|project| project.config.as_ref().err());
        if let Some(error) = config.as_ref().err().filter(|error| before != Some(*error)) {
            tracing::error!("{}", problem(error));
        }
        self.by_folder.insert(folder.to_owned(), Project { config, read_at: Instant::now() });
    }
}

fn problem(error: &ConfigError) -> String {
    format!("{error}; that project's scoped packages may be private, so they are followed and not polled")
}
