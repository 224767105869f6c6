//! What was understood of one watched file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use npmtail_check::{Dependency, Inventory, Pin, Pool, Remote};
use npmtail_model::event::WatchedBy;

use super::entry::{Entry, shown_source};
use crate::Warnings;
use crate::json::Object;
use crate::names::check_name;
use crate::specifier::{LeftOut, Package, is_version, resolve};
use crate::text::{counted, quoted};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WatchFile {
    format: &'static str,
    inventory: Inventory,
    left_out: BTreeMap<LeftOut, usize>,
    pub(super) warnings: Warnings,
    /// The packages by name, while the file is being read.
    drafts: BTreeMap<String, Draft>,
    /// Names and ranges, until it is known which packages the file has.
    ranges: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Draft {
    /// The line of the package's first entry.
    line: usize,
    /// Each pin with the line of its first entry.
    pins: BTreeMap<Pin, usize>,
    ranges: BTreeSet<String>,
}

impl WatchFile {
    /// The registry's packages in the order of their names, aliases under their real name.
    pub fn packages(&self) -> &[Arc<Dependency>] {
        self.inventory.packages()
    }

    pub fn package(&self, name: &str) -> Option<&Dependency> {
        self.inventory.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.packages().iter().map(|package| &package.name)
    }

    /// Shares its entries with the other files of this pool, which saves most of their memory.
    pub fn shared(mut self, pool: &mut Pool) -> Self {
        self.inventory.share(pool);
        self
    }

    pub fn into_inventory(self) -> Inventory {
        self.inventory
    }

    /// `label` is what the user calls this file.
    pub fn watched_by(&self, label: &str, name: &str, version: &str) -> Option<WatchedBy> {
        Some(self.package(name)?.watched_by(label, version))
    }

    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    /// Entries that are neither watched nor of a kind that is known to be left out.
    pub fn entries_not_understood(&self) -> usize {
        self.left_out.get(&LeftOut::NotUnderstood).copied().unwrap_or_default()
    }

    /// The format, the packages watched, and what was left out and why.
    pub fn summary(&self) -> String {
        let reasons: Vec<String> =
            self.left_out.iter().map(|(why, count)| format!("{count} {}", why.words())).collect();
        let left_out = match self.left_out.values().sum() {
            0 => "none left out".to_owned(),
            count => format!("{} left out: {}", counted(count, "entry"), reasons.join(", ")),
        };
        format!("{}, {}, {left_out}", self.format, counted(self.packages().len(), "package"))
    }

    pub fn log(&self, label: &str) {
        tracing::info!("{label}: {}", self.summary());
        self.warnings.log(label);
    }

    pub(super) fn new(format: &'static str) -> Self {
        Self { format, ..Self::default() }
    }

    /// A file that a package manager wrote.
    pub(super) fn lockfile(format: &'static str) -> Self {
        let mut file = Self::new(format);
        file.inventory.is_lockfile = true;
        file
    }

    /// The names that have been read so far.
    pub(super) fn names_so_far(&self) -> impl Iterator<Item = &String> {
        self.drafts.keys()
    }

    /// An installed package. Without a `version`, the specifier is taken for one. Gives its real name.
    pub(super) fn lock(
        &mut self,
        name: &str,
        specifier: &str,
        version: Option<&str>,
        entry: Entry<'_>,
    ) -> Option<String> {
        let package = self.add(name, specifier, entry)?;
        let version = version.into_iter().chain(package.range.as_deref()).find(|version| is_version(version));
        if let Some(version) = version {
            let pins = &mut self.drafts.get_mut(&package.name)?.pins;
            let line = pins.entry(entry.pin(&package.name, version)).or_insert(entry.line);
            *line = entry.line.min(*line);
        } else if !entry.resolved.is_empty() {
            // Without a version the registry cannot vouch for it, but its URL is fetched all the same.
            self.note_remote(name, entry.resolved, entry.line);
        }
        Some(package.name)
    }

    /// A dependency in a file that locks nothing.
    pub(super) fn declare(&mut self, name: &str, specifier: &str, line: usize) {
        if let Some(Package { name, range: Some(range) }) = self.add(name, specifier, Entry::at(line)) {
            self.ranges.push((name, range));
        }
    }

    /// An entry from git or a URL. No registry has it, but `check --base` tells when one is new.
    pub(super) fn remote(&mut self, name: &str, source: &str, line: usize) {
        self.leave_out(LeftOut::Remote);
        self.note_remote(name, source, line);
    }

    fn note_remote(&mut self, name: &str, source: &str, line: usize) {
        let remote = Remote { name: shown_source(name), source: shown_source(source), line: line as u32 };
        self.inventory.remotes.push(remote);
    }

    /// A range that counts only if the package has an entry of its own.
    pub(super) fn range(&mut self, name: &str, specifier: &str) {
        if let Ok(Package { name, range: Some(range) }) = resolve(name, specifier) {
            self.ranges.push((name, range));
        }
    }

    pub(super) fn ranges(&mut self, section: &Object) {
        for (name, specifier) in section {
            if let Some(specifier) = specifier.as_str() {
                self.range(name, specifier);
            }
        }
    }

    pub(super) fn leave_out(&mut self, why: LeftOut) {
        *self.left_out.entry(why).or_default() += 1;
    }

    pub(super) fn not_understood(&mut self, entry: &str, why: &str) {
        self.leave_out(LeftOut::NotUnderstood);
        self.warnings.add(|| format!("{} is not watched: {why}", quoted(entry)));
    }

    pub(super) fn finish(mut self) -> Self {
        for (name, range) in std::mem::take(&mut self.ranges) {
            if let Some(draft) = self.drafts.get_mut(&name) {
                draft.ranges.insert(range);
            }
        }
        for (name, Draft { line, pins, ranges }) in std::mem::take(&mut self.drafts) {
            let lines = if pins.is_empty() { vec![line] } else { pins.values().copied().collect() };
            let mut locked = Vec::from_iter(pins.keys().map(|pin| pin.version.clone()));
            locked.dedup();
            // A vector that is collected from a map has room for four, which most packages would waste.
            let mut dependency =
                Dependency { name, locked, ranges: Vec::from_iter(ranges), pins: pins.into_keys().collect() };
            dependency.locked.shrink_to_fit();
            dependency.ranges.shrink_to_fit();
            dependency.pins.shrink_to_fit();
            self.inventory.push(dependency, lines.into_iter().map(|line| line as u32));
        }
        self
    }

    fn add(&mut self, name: &str, specifier: &str, entry: Entry<'_>) -> Option<Package> {
        match resolve(name, specifier) {
            Ok(package) => match check_name(&package.name) {
                Ok(name) => {
                    self.drafts
                        .entry(name.to_owned())
                        .or_insert(Draft { line: entry.line, ..Draft::default() });
                    return Some(package);
                }
                Err(problem) => self.not_understood(name, &problem),
            },
            Err(LeftOut::NotUnderstood) => {
                self.not_understood(name, &format!("{} is no source that we know", quoted(specifier)));
            }
            Err(LeftOut::Remote) if entry.resolved.is_empty() => self.remote(name, specifier, entry.line),
            Err(LeftOut::Remote) => self.remote(name, entry.resolved, entry.line),
            Err(why) => self.leave_out(why),
        }
        None
    }
}
