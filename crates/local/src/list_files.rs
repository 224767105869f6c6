//! The deny list, the licence list and the watch lists, read again when their files change.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use npmtail_core::filters::{Policy, Profile};
use npmtail_core::locked;
use npmtail_core::ports::{PolicySource, PortError, PortResult, WatchList};
use npmtail_core::time::Timestamp;
use npmtail_lists::{DenyList, LicenseList, ListError, Lists, watched_names};

/// A file that changed more recently than this may be half written.
const SETTLING: Duration = Duration::from_millis(100);

/// Changes when the file does. `None` if it is missing; constant for a pipe, which can be read only once.
type Stamp = Option<(u64, u64, SystemTime)>;

fn stamps<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<Stamp> {
    let stamp = |path: &PathBuf| {
        let metadata = path.metadata().ok()?;
        let modified = metadata.modified().ok()?;
        Some(if metadata.is_file() {
            (metadata.ino(), metadata.len(), modified)
        } else {
            (0, 0, SystemTime::UNIX_EPOCH)
        })
    };
    paths.into_iter().map(stamp).collect()
}

fn newest(stamps: &[Stamp]) -> Option<SystemTime> {
    stamps.iter().flatten().map(|(.., modified)| *modified).max()
}

fn is_settling(stamps: &[Stamp]) -> bool {
    newest(stamps).is_some_and(|modified| modified.elapsed().is_ok_and(|age| age < SETTLING))
}

fn read<T>(what: &str, path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, ListError>) -> Result<T, String> {
    let bytes =
        std::fs::read(path).map_err(|error| format!("cannot read the {what} {}: {error}", path.display()))?;
    parse(&bytes).map_err(|error| format!("cannot understand the {what} {}, {error}", path.display()))
}

pub struct PolicyFiles {
    deny: Option<PathBuf>,
    licenses: Option<PathBuf>,
    profile: Option<Profile>,
    last: Mutex<Option<(Vec<Stamp>, Arc<Lists>)>>,
}

impl PolicyFiles {
    pub fn new(deny: Option<PathBuf>, licenses: Option<PathBuf>, profile: Option<Profile>) -> Self {
        Self { deny, licenses, profile, last: Mutex::default() }
    }

    fn stamps(&self) -> Vec<Stamp> {
        stamps(self.deny.iter().chain(&self.licenses))
    }

    fn parse(&self) -> Result<Lists, String> {
        let deny = self.deny.as_deref().map(|path| read("deny list", path, DenyList::parse)).transpose()?;
        let licenses = self
            .licenses
            .as_deref()
            .map(|path| read("licence list", path, LicenseList::parse))
            .transpose()?;
        Ok(Lists::new(deny, licenses, self.profile))
    }
}

#[async_trait]
impl PolicySource for PolicyFiles {
    async fn load(&self) -> PortResult<Arc<dyn Policy>> {
        let mut stamps = self.stamps();
        if let Some((_, lists)) = locked(&self.last).as_ref().filter(|(read_at, _)| *read_at == stamps) {
            return Ok(lists.clone());
        }
        // Caught between being emptied and being written, a deny list would deny nothing.
        while is_settling(&stamps) {
            tokio::time::sleep(SETTLING).await;
            stamps = self.stamps();
        }
        let lists = Arc::new(self.parse().map_err(PortError::Transient)?);
        *locked(&self.last) = Some((stamps, lists.clone()));
        Ok(lists)
    }
}

pub struct WatchFiles {
    paths: Vec<PathBuf>,
    last: Mutex<(Vec<Stamp>, Arc<BTreeSet<String>>)>,
}

impl WatchFiles {
    pub fn open(paths: Vec<PathBuf>) -> Result<Self, String> {
        let last = (stamps(&paths), Arc::new(Self::parse(&paths)?));
        Ok(Self { paths, last: Mutex::new(last) })
    }

    fn parse(paths: &[PathBuf]) -> Result<BTreeSet<String>, String> {
        let mut names = BTreeSet::new();
        for path in paths {
            let file_name = path.file_name().unwrap_or_default().to_string_lossy();
            names.extend(read("watch file", path, |bytes| watched_names(&file_name, bytes))?);
        }
        Ok(names)
    }
}

impl WatchList for WatchFiles {
    fn names(&self) -> Arc<BTreeSet<String>> {
        let (stamps, mut last) = (stamps(&self.paths), locked(&self.last));
        if stamps != last.0 && !is_settling(&stamps) {
            last.0 = stamps;
            match Self::parse(&self.paths) {
                Ok(names) if names == *last.1 => {}
                Ok(names) => {
                    tracing::info!("the watch list has changed; packages watched: {}", names.len());
                    last.1 = Arc::new(names);
                }
                Err(error) => tracing::error!("{error}; still watching the packages from before"),
            }
        }
        last.1.clone()
    }

    fn changed(&self) -> Option<Timestamp> {
        let since_1970 = newest(&locked(&self.last).0)?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        Some(Timestamp::default() + since_1970)
    }
}
