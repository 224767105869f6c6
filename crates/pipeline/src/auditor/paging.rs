//! Reads the feed for a slow pass, and tells the feed's end from the empty page of a server that is behind.
//!
//! A pass that takes such a page for the end is never made again, so what it skipped would be lost in silence.

use npmtail_ports::{NpmError, Page};

use super::Auditor;
use crate::follower::{FeedCursor, read_page};

/// Empty pages that must agree, where nothing else shows whether the feed goes on.
const READINGS: usize = 3;

/// Whether the feed has entries after some `seq`, as far as the follower knows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MoreEntries {
    Certain,
    /// The follower has read nothing since it started or went back, so its position may lie past the last entry.
    Likely,
    Unknown,
}

impl MoreEntries {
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
    /// The page after `since` with its highest `seq`, which is `None` at the end of the feed. Even that last page
    /// may have rows without a `seq`.
    pub(super) async fn page_after(
        &self,
        since: u64,
        more: MoreEntries,
    ) -> Result<(Page, Option<u64>), NpmError> {
        let mut readings = 0;
        loop {
            let (page, end) = read_page(&*self.ports.feed, since, self.settings.page_size, |_| false).await?;
            readings += 1;
            match (end, more) {
                (None, MoreEntries::Certain) => {
                    let problem = format!("the feed shows nothing after {since}, but has gone further");
                    return Err(NpmError::Unreachable(problem));
                }
                (None, MoreEntries::Likely) if readings < READINGS => {}
                _ => return Ok((page, end)),
            }
        }
    }
}
