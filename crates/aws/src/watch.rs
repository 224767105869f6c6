//! Watched files in S3.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use npmtail_lists::WatchFile;
use npmtail_model::event::WatchedBy;
use npmtail_model::time::Timestamp;
use npmtail_ports::locked;
use npmtail_ports::{PortResult, WatchList};

use crate::client::Aws;
use crate::lists::ListObject;

/// Empty until it is refreshed. A new function has no earlier names to fall back on, so a file that cannot be
/// read is an error: to go on without it would skip its packages for good.
pub struct S3WatchList {
    /// Each with what `watchedBy` calls it.
    objects: Vec<(String, ListObject)>,
    understood: Mutex<Arc<Understood>>,
}

#[derive(Clone)]
struct Version {
    etag: String,
    file: Arc<WatchFile>,
}

#[derive(Default)]
struct Understood {
    files: Vec<Version>,
    names: Arc<BTreeSet<String>>,
    changed: Option<Timestamp>,
}

impl S3WatchList {
    /// `text` has `s3://BUCKET/KEY` or `s3://BUCKET/KEY#NAME` for each file, with commas between them.
    pub fn new(aws: &Aws, text: &str) -> Result<Self, String> {
        let object = |place: &str| {
            let (url, name) = place.split_once('#').map_or((place, None), |(url, name)| (url, Some(name)));
            let object = ListObject::at(aws, url.trim())?;
            Ok((name.unwrap_or(&object.key).to_owned(), object))
        };
        let objects = text.split(',').map(object).collect::<Result<_, String>>()?;
        Ok(Self { objects, understood: Mutex::default() })
    }

    /// Reads the files that have changed. After an error, all stay as they were.
    pub async fn refresh(&self) -> PortResult<()> {
        let last = self.last();
        let reads =
            Vec::from_iter((0..self.objects.len()).map(|index| self.read(index, last.files.get(index))));
        let (files, edits): (Vec<_>, Vec<_>) = try_join_all(reads).await?.into_iter().unzip();
        // The earliest, or a version published between two edits would be below its package's floor.
        if let Some(changed) = edits.into_iter().flatten().min() {
            let names = Arc::new(files.iter().flat_map(|version| version.file.names()).cloned().collect());
            *locked(&self.understood) = Arc::new(Understood { files, names, changed: Some(changed) });
        }
        Ok(())
    }

    /// With the time of the edit, if there was one.
    async fn read(&self, index: usize, last: Option<&Version>) -> PortResult<(Version, Option<Timestamp>)> {
        let (name, object) = &self.objects[index];
        match (object.fetch(last.map(|last| last.etag.as_str())).await?, last) {
            (Some(found), Some(last)) if found.etag == last.etag => Ok((last.clone(), None)),
            (Some(found), _) => {
                let file = WatchFile::parse(name, &found.bytes).map_err(|error| object.unreadable(error))?;
                file.log(name);
                Ok((Version { etag: found.etag, file: Arc::new(file) }, Some(found.modified)))
            }
            (None, _) => Err(object.unreadable("there is no such object")),
        }
    }

    fn last(&self) -> Arc<Understood> {
        locked(&self.understood).clone()
    }
}

impl WatchList for S3WatchList {
    fn names(&self) -> Arc<BTreeSet<String>> {
        self.last().names.clone()
    }

    fn changed(&self) -> Option<Timestamp> {
        self.last().changed
    }

    fn watched_by(&self, name: &str, version: &str) -> Vec<WatchedBy> {
        let last = self.last();
        let files = self.objects.iter().zip(&last.files);
        files.filter_map(|((label, _), read)| read.file.watched_by(label, name, version)).collect()
    }
}
