//! What the event log says that a release was compared with.

use std::sync::Arc;

use npmtail_log::{EventLog, Filter, LogError, Query, Start};
use npmtail_model::event::{EventKind, RawEvent};
use npmtail_model::signals::{Finding, Signal, TarballChanges};

#[derive(Default)]
pub struct Compared {
    /// `None` if the release was compared with nothing.
    pub previous: Option<String>,
    /// They came from the registry's manifest, which may be gone, so they cannot be worked out again.
    pub mismatches: Vec<Finding>,
}

impl Compared {
    /// The release's `version.inspected` has the last word, but `--signal` may have let only the other event through.
    pub async fn find(log: &dyn EventLog, name: &str, version: &str) -> Result<Option<Self>, LogError> {
        let kinds = [EventKind::VersionPublished, EventKind::VersionInspected];
        let filter = Filter::new(&[], &kinds, &[]).among(Some(Arc::new([name.to_owned()].into())));
        let mut query = Query { filter, ..Query::default() };
        let mut found = None;
        loop {
            let page = log.read(&query).await?;
            for event in &page.events {
                let Ok(fields) = RawEvent::parse(&event.json) else { continue };
                if fields.field::<String>("version").as_deref() != Some(version) {
                    continue;
                }
                let previous = fields.field("previous");
                if event.kind == Some(EventKind::VersionInspected) {
                    let mut mismatches =
                        fields.field::<TarballChanges>("changes").unwrap_or_default().findings;
                    mismatches.retain(|finding| finding.signal == Signal::ManifestMismatch);
                    return Ok(Some(Self { previous, mismatches }));
                }
                found = Some(Self { previous, ..Self::default() });
            }
            if !page.more {
                return Ok(found);
            }
            query.start = Start::After(page.next);
        }
    }
}
