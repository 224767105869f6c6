//! Reads again behind the position, where late entries appear.

use super::renumbering::shows_renumbering;
use super::run::{Halt, Run};
use super::{Place, Scan, Scans};
use crate::sabotage::{Safeguard, is_off};
use crate::time::{DAY, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ScanKind {
    /// The trailing window, on every run.
    Sweep,
    /// All that is retained, once a day.
    Deep,
}

impl ScanKind {
    pub fn due(place: &Place, now: Timestamp) -> Vec<Self> {
        let sweep_is_under_way = place.sweeps.running.is_some();
        let deep_is_due = place.deep_scans.running.is_some() || now.since(place.deep_scans.covered) >= DAY;
        let mut due = Vec::from_iter((!is_off(Safeguard::TrailingWindow)).then_some(Self::Sweep));
        if deep_is_due && !is_off(Safeguard::DeepScan) {
            // Runs with time for a single page then serve both in turn.
            let sweep_was_last = place.sweeps.completed > place.deep_scans.completed && !sweep_is_under_way;
            due.insert(if sweep_was_last { 0 } else { due.len() }, Self::Deep);
        }
        due
    }

    fn of(self, place: &mut Place) -> &mut Scans {
        match self {
            Self::Sweep => &mut place.sweeps,
            Self::Deep => &mut place.deep_scans,
        }
    }
}

impl Run<'_> {
    pub(super) async fn scan_one_page(&mut self) -> Result<(), Halt> {
        let Some(&kind) = self.scans.first() else { return Ok(()) };
        self.scans.rotate_left(1);
        let mut scan = self.scan_under_way(kind);
        if scan.next < scan.until {
            let (page, end) = self.read_page(scan.next).await?;
            if shows_renumbering(&page.entries, &self.state.receipts) {
                return self.reset_from(scan.next).await;
            }
            self.queue_new(page, scan.next + 1..=scan.until).await?;
            if end.is_none() && self.state.receipts.any_within(scan.next, scan.until) {
                // We have seen entries there, so the answer came from a server that is behind.
                kind.of(&mut self.state.place).running = None;
                self.scans.pop();
                return Ok(());
            }
            scan.next = end.unwrap_or(scan.until);
        }
        if scan.next < scan.until {
            kind.of(&mut self.state.place).running = Some(scan);
        } else {
            self.complete(kind, scan);
        }
        Ok(self.save_if_due().await?)
    }

    fn scan_under_way(&mut self, kind: ScanKind) -> Scan {
        let (started, place) = (self.now(), &mut self.state.place);
        let next = match kind {
            ScanKind::Sweep => place.window_start(self.follower.settings.window),
            ScanKind::Deep => place.checkpoints[0].seq,
        };
        let until = place.position;
        *kind.of(place).running.get_or_insert(Scan { started, next, until })
    }

    fn complete(&mut self, kind: ScanKind, scan: Scan) {
        let completed = Some(self.now());
        *kind.of(&mut self.state.place) = Scans { covered: scan.started, completed, running: None };
        // A sweep that an earlier run began has not seen what has appeared since in its first pages.
        if kind == ScanKind::Deep || !std::mem::take(&mut self.inherits_sweep) {
            self.scans.pop();
        }
        if kind == ScanKind::Deep {
            self.state.prune(self.follower.settings.window);
        }
    }
}
