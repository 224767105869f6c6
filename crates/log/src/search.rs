//! Finds one page of events. It scans while matches are dense, and turns to the indexes where they are rare.

use npmtail_ports::PortResult;

use crate::snapshot::with_offset;
use crate::{Key, Logged, MAX_PAGE, Query, Snapshot, Span};

/// Bounds the time that a page takes. One unit is a row that a plain filter has judged, or one look-up.
const MAX_WORK: usize = 50_000;
/// The work that is spent on a scan before the indexes are considered. It spares a reader near the end any look-up.
const FIRST_SCAN_WORK: usize = 1000;
/// A scan goes on if at least one row in this many has matched.
const DENSE: usize = 20;
/// How many offsets are taken from the indexes at a time.
const CANDIDATES: usize = 1000;

struct Search<'a> {
    log: &'a dyn Snapshot,
    query: &'a Query,
    /// What has not been searched yet.
    left: Span,
    events: Vec<Logged>,
    bytes: usize,
    rows: usize,
    work: usize,
}

/// Returns the page's events, and the part of the span that is left for later pages.
pub(crate) fn search(log: &dyn Snapshot, query: &Query, span: Span) -> PortResult<(Vec<Logged>, Span)> {
    let mut search = Search { log, query, left: span, events: Vec::new(), bytes: 0, rows: 0, work: 0 };
    search.scan(span, FIRST_SCAN_WORK)?;
    let is_sparse = search.is_open() && search.events.len() * DENSE < search.rows;
    let choices = if is_sparse && log.is_indexed()? { query.filter.look_ups(log)? } else { Vec::new() };
    if choices.is_empty() {
        search.scan(search.left, MAX_WORK)?;
    } else {
        search.look_up(&choices)?;
    }
    Ok((search.events, search.left))
}

impl Search<'_> {
    fn is_open(&self) -> bool {
        let has_room =
            self.events.len() < self.query.limit.clamp(1, MAX_PAGE) && self.bytes < self.query.max_bytes;
        has_room && self.work < MAX_WORK && !self.left.is_empty()
    }

    fn scan(&mut self, span: Span, max_work: usize) -> PortResult<()> {
        if !self.is_open() {
            return Ok(());
        }
        let log = self.log;
        let filter = &self.query.filter;
        let mut goes_on = true;
        log.scan(span, &mut |row| {
            let heading = filter.admits_name(row.name).then(|| row.heading());
            if let Some(event) = heading.filter(|event| filter.admits_rest(event)) {
                let json = (row.json)()?;
                if filter.admits_json(&json) {
                    self.bytes += json.len();
                    self.events.push(Logged { json: with_offset(json, row.offset), ..event });
                }
            }
            self.left = self.left.beyond(row.offset);
            self.rows += 1;
            self.work += filter.cost();
            goes_on = self.is_open() && self.work < max_work;
            Ok(goes_on)
        })?;
        if goes_on {
            self.left = self.left.beyond(span.last());
        }
        Ok(())
    }

    /// Each choice is a set of keys that together find every match. The one with the fewest candidates is used.
    fn look_up(&mut self, choices: &[Vec<Key>]) -> PortResult<()> {
        while self.is_open() {
            let mut found = Vec::new();
            for keys in choices {
                found.push(self.candidates(keys)?);
            }
            let best = found.into_iter().max_by_key(|(offsets, covered)| {
                (covered.until - covered.after, std::cmp::Reverse(offsets.len()))
            });
            let Some((offsets, covered)) = best else { break };
            for offset in offsets {
                self.scan(Span { after: offset - 1, until: offset, ..covered }, MAX_WORK)?;
                if !self.is_open() {
                    return Ok(());
                }
            }
            self.left = self.left.beyond(covered.last());
            self.work += choices.iter().map(|keys| keys.len() + CANDIDATES).sum::<usize>();
        }
        Ok(())
    }

    /// The next offsets that have any of these keys, and the span in which there are no others.
    fn candidates(&self, keys: &[Key]) -> PortResult<(Vec<u64>, Span)> {
        let mut covered = self.left;
        let mut offsets = Vec::new();
        for (number, key) in keys.iter().enumerate() {
            offsets.extend(self.log.offsets_of(key, covered, CANDIDATES)?);
            if offsets.len() < 2 * CANDIDATES && number + 1 < keys.len() {
                continue;
            }
            offsets.sort_unstable_by_key(
                |offset| if covered.is_backwards { u64::MAX - offset } else { *offset },
            );
            offsets.dedup();
            offsets.truncate(CANDIDATES);
            if let Some(last) = offsets.get(CANDIDATES - 1) {
                covered = covered.through(*last);
            }
        }
        Ok((offsets, covered))
    }
}
