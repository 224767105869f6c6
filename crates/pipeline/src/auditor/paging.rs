//! Reads the feed for a slow pass, and tells the feed's end from the empty page of a server that is behind.
//!
//! A pass that takes such a page for the end is never made again, so what it skipped would be lost in silence.

use npmtail_ports::{NpmError, Page};

use super::Auditor;
use crate::follower::{FeedCursor, read_page};

/// Empty pages that must agree, where nothing else shows whether the feed goes on.
const READINGS: usize = 3;

/// What the follower has seen of the entries after some `seq`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sequel {
    Certain,
    /// The follower has read nothing since it started or went back, so its position may lie past the last entry.
    Likely,
    Unknown,
}

impl Sequel {
    pub fn after(seq: u64, follower: &FeedCursor) -> Self {
        if seq >= follower.position {
            Self::Unknown
        } else if follower.checkpoints[0].seq < follower.position {
            Self::Certain
        } else {
            Self::Likely
        }
    }
}

impl Auditor {
    /// The page after `since` with its highest `seq`, or `None` at the end of the feed.
    pub(super) async fn page_after(
        &self,
        since: u64,
        sequel: Sequel,
    ) -> Result<Option<(Page, u64)>, NpmError> {
        let readings = if sequel == Sequel::Likely { READINGS } else { 1 };
        for _ in 0..readings {
            let (page, end) = read_page(&*self.ports.feed, since, self.settings.page_size, |_| false).await?;
            if let Some(end) = end {
                return Ok(Some((page, end)));
            }
        }
        if sequel == Sequel::Certain {
            return Err(NpmError::Unreachable(format!(
                "the feed shows nothing after {since}, but has gone further"
            )));
        }
        Ok(None)
    }
}
