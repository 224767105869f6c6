//! The deny list and the licence list, read anew from S3 for every batch.

use std::sync::Arc;

use async_trait::async_trait;
use npmtail_core::filters::{Policy, Profile};
use npmtail_core::ports::{PolicySource, PortError, PortResult};
use npmtail_lists::{DenyList, LicenseList, ListError, Lists};

use crate::bucket::{Bucket, Fetched};
use crate::client::Aws;

pub struct ListObject {
    pub bucket: Bucket,
    pub key: String,
}

impl ListObject {
    pub(crate) fn at(aws: &Aws, url: &str) -> Result<Self, String> {
        let parts = url.strip_prefix("s3://").and_then(|path| path.split_once('/'));
        let (bucket, key) = parts.ok_or("it is not s3://BUCKET/KEY")?;
        Ok(Self { bucket: Bucket::new(aws, bucket), key: key.to_owned() })
    }

    async fn read<T>(
        &self,
        parse: fn(&[u8]) -> Result<T, ListError>,
        may_be_absent: bool,
    ) -> PortResult<Option<T>> {
        let stop = |problem: String| {
            let url = self.bucket.url(&self.key);
            PortError::Fatal(format!(
                "cannot read the list {url}: {problem}. Nothing is delivered until that is mended"
            ))
        };
        match self.bucket.fetch(&self.key).await? {
            Fetched::Found { bytes, .. } => parse(&bytes).map(Some).map_err(|error| stop(error.to_string())),
            _ if may_be_absent => Ok(None),
            Fetched::NoSuchKey => Err(stop("there is no such object".into())),
            Fetched::NoSuchBucket(error) => Err(error),
        }
    }
}

pub struct S3Lists {
    pub deny: Option<ListObject>,
    pub licenses: Option<ListObject>,
    pub profile: Option<Profile>,
}

#[async_trait]
impl PolicySource for S3Lists {
    async fn load(&self) -> PortResult<Arc<dyn Policy>> {
        let deny = match &self.deny {
            // A hub defines an absent deny list as empty. Anywhere else it is more likely a wrong key.
            Some(list) => list.read(DenyList::parse, self.profile == Some(Profile::ConstructHub)).await?,
            None => None,
        };
        let licenses = match &self.licenses {
            Some(list) => list.read(LicenseList::parse, false).await?,
            None => None,
        };
        Ok(Arc::new(Lists::new(deny, licenses, self.profile)))
    }
}
