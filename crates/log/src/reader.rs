//! Reads the log page after page, and never passes over an event that it could not judge.

use std::sync::Arc;

use npmtail_ports::deadline::{CancellationToken, Deadline};
use npmtail_ports::{Clock, PortError, WatchList};

use crate::back_off::BackOff;
use crate::{Cursor, EventLog, LogError, Page, Query, Start};

/// A reader that is about to end does not wait for ever for a log or a watched file that it cannot read.
const READS_WHEN_FINISHING: u32 = 4;

pub(crate) struct Reader {
    pub log: Arc<dyn EventLog>,
    pub query: Query,
    pub watch_list: Option<Arc<dyn WatchList>>,
    pub clock: Arc<dyn Clock>,
    /// How far it has read. Before the first page of a new consumer, the query's own start counts.
    pub position: Option<Cursor>,
}

pub(crate) struct Read {
    pub page: Page,
    /// The reader has caught up, and was told to finish before it read this page.
    pub is_last: bool,
}

impl Reader {
    /// It returns `None` if it was stopped.
    pub async fn next_page(
        &mut self,
        stop: &Deadline,
        finish: &CancellationToken,
    ) -> Result<Option<Read>, LogError> {
        // This is decided before the read, so that the read sees all that was logged before the decision.
        let is_finishing = finish.is_cancelled() || self.query.to.is_some_and(|to| to <= self.clock.now());
        let mut back_off = BackOff::default();
        let page = loop {
            match stop.within(self.try_to_read()).await {
                None => return Ok(None),
                Some(Err(LogError::Port(PortError::Transient(problem))))
                    if back_off.failures + 1 < READS_WHEN_FINISHING || !finish.is_cancelled() =>
                {
                    back_off.wait(&problem, stop).await;
                }
                Some(read) => break read?,
            }
        };
        self.position = Some(Cursor { log: page.log.clone(), offset: page.next });
        Ok(Some(Read { is_last: is_finishing && !page.more, page }))
    }

    /// Returns once there may be more to read, or when it is time to finish.
    pub async fn wait_for_more(&self, stop: &Deadline, finish: &CancellationToken) {
        let offset = self.position.as_ref().map_or(0, |position| position.offset);
        stop.or_on(finish.clone()).within(self.log.wait_beyond(offset)).await;
    }

    async fn try_to_read(&mut self) -> Result<Page, LogError> {
        if let Some(position) = &self.position {
            self.query.start = Start::After(position.offset);
            self.query.log = Some(position.log.clone());
        }
        if let Some(list) = &self.watch_list {
            self.query.filter.watch(list.names());
            // The file may name packages that the list lacks now, and their events would be skipped for good.
            if let Some(problem) = list.problems().first() {
                let message = format!("{problem}. The events wait in the log until that file can be read");
                return Err(PortError::Transient(message).into());
            }
        }
        let mut page = self.log.read(&self.query).await?;
        if let Some(list) = &self.watch_list {
            for logged in &mut page.events {
                *logged = logged.with_watched_by(|event| {
                    Some(list.watched_by(&event.name, event.version.as_deref().unwrap_or_default()))
                })?;
            }
        }
        Ok(page)
    }
}
