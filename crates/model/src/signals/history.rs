//! The order of a package's versions, and what each is compared with.

use std::collections::BTreeMap;
use std::mem::take;

use super::{Comparison, compare};
use crate::event::TarballSource;
use crate::packument::{Listed, Packument, Version};

/// How many versions back a publisher counts as known.
const PUBLISHERS_KEPT: usize = 20;

/// Indexes are those of the outline's versions. They are kept in 32 bits, as there can be a million.
pub struct History {
    /// Oldest first. A version with no time counts as the newest, and equal times keep the document's order.
    by_time: Vec<u32>,
    /// Each version's place in `by_time`.
    place: Vec<u32>,
    previous: Vec<Option<u32>>,
}

/// A version, and what it changed.
pub struct Release {
    pub version: Version,
    pub comparison: Comparison,
    /// The tarball of the version that it is compared with.
    pub previous: Option<TarballSource>,
}

impl History {
    pub fn of(versions: &[Listed]) -> Self {
        let times =
            Vec::from_iter(versions.iter().map(|listed| listed.published().map(|time| time.millis())));
        let mut by_time = Vec::from_iter(0..versions.len() as u32);
        by_time.sort_by_key(|index| times[*index as usize].unwrap_or(i64::MAX));
        let ranks = semver_ranks(versions);
        let mut place = vec![0; versions.len()];
        let mut previous = vec![None; versions.len()];
        // The versions published so far, by rank: all of them, and the stable ones.
        let mut seen = [BTreeMap::new(), BTreeMap::new()];
        let mut next_place = 0;
        let mut last = None;
        let is_simultaneous =
            |a: &u32, b: &u32| times[*a as usize].is_some() && times[*a as usize] == times[*b as usize];
        for together in by_time.chunk_by(is_simultaneous) {
            for index in together.iter().map(|index| *index as usize) {
                let below = |(rank, is_stable): (u32, bool)| {
                    seen[usize::from(is_stable)].range(..rank).next_back().map(|(_, index)| *index)
                };
                (place[index], previous[index]) = (next_place, ranks[index].map_or(last, below));
                next_place += 1;
            }
            for index in together {
                if let Some((rank, is_stable)) = ranks[*index as usize] {
                    for versions in &mut seen[..=usize::from(is_stable)] {
                        versions.insert(rank, *index);
                    }
                }
                last = Some(*index);
            }
        }
        Self { by_time, place, previous }
    }

    /// The highest version that is both lower and older.
    pub fn previous(&self, index: usize) -> Option<usize> {
        self.previous[index].map(|index| index as usize)
    }

    fn earlier(&self, index: usize) -> impl Iterator<Item = usize> {
        let place = self.place[index] as usize;
        self.by_time[place.saturating_sub(PUBLISHERS_KEPT)..place].iter().map(|index| *index as usize)
    }

    /// These distinct versions, each compared with its previous one. Ask for some hundreds at a time.
    pub async fn releases(&self, packument: &Packument, indexes: &[usize]) -> Result<Vec<Release>, String> {
        let needed = self.needed_for(indexes);
        let mut decoded = packument.decode(&needed).await?;
        let slot = |index: usize| needed.partition_point(|other| *other < index);
        let mut earlier = Vec::new();
        let mut comparisons = Vec::with_capacity(indexes.len());
        for &index in indexes {
            earlier.clear();
            earlier.extend(self.earlier(index).map(|index| &decoded[slot(index)]));
            let previous = self.previous(index).map(|index| &decoded[slot(index)]);
            let comparison = compare(&decoded[slot(index)], previous, &earlier);
            comparisons.push((comparison, previous.map(TarballSource::of)));
        }
        let release = |(index, (comparison, previous)): (&usize, _)| Release {
            version: take(&mut decoded[slot(*index)]),
            comparison,
            previous,
        };
        Ok(indexes.iter().zip(comparisons).map(release).collect())
    }

    /// What these versions need: themselves, their previous ones, and those just before them in time. It is sorted.
    fn needed_for(&self, indexes: &[usize]) -> Vec<usize> {
        let mut places = Vec::from_iter(indexes.iter().map(|index| self.place[*index] as usize));
        places.sort_unstable();
        let mut needed = Vec::from_iter(indexes.iter().filter_map(|index| self.previous(*index)));
        // Neighbours share nearly all of their earlier versions, so each place is listed once.
        let mut unlisted = 0;
        for place in places {
            let first = place.saturating_sub(PUBLISHERS_KEPT).max(unlisted);
            unlisted = place + 1;
            needed.extend(self.by_time[first..unlisted].iter().map(|index| *index as usize));
        }
        needed.sort_unstable();
        needed.dedup();
        needed
    }
}

/// For each key that is semver, its place among them and whether it is stable. Builds of one version share a place.
fn semver_ranks(versions: &[Listed]) -> Vec<Option<(u32, bool)>> {
    let parse = |(index, listed): (u32, &Listed)| Some((semver::Version::parse(&listed.key).ok()?, index));
    let mut parsed = Vec::with_capacity(versions.len());
    parsed.extend((0..).zip(versions).filter_map(parse));
    parsed.sort_unstable_by(|(a, _), (b, _)| a.cmp_precedence(b));
    let mut ranks = vec![None; versions.len()];
    for (rank, equal) in (0..).zip(parsed.chunk_by(|(a, _), (b, _)| a.cmp_precedence(b).is_eq())) {
        for (version, index) in equal {
            ranks[*index as usize] = Some((rank, version.pre.is_empty()));
        }
    }
    ranks
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each version is `KEY@DAY`, or just a key if it has no time.
    fn previous_of_last(versions: &str) -> Option<String> {
        let list = |text: &str| {
            let (key, day) = text.split_once('@').map_or((text, None), |(key, day)| (key, Some(day)));
            let time = day.map(|day| format!("2026-01-0{day}T00:00:00Z").into());
            Listed { key: key.into(), time, ..Listed::default() }
        };
        let versions = Vec::from_iter(versions.split(' ').map(list));
        History::of(&versions).previous(versions.len() - 1).map(|index| versions[index].key.to_string())
    }

    #[test]
    fn a_batch_needs_exactly_what_its_versions_are_compared_with() {
        let listed =
            |number: usize| Listed { key: format!("1.0.{}", number * 37 % 101).into(), ..Listed::default() };
        let history = History::of(&Vec::from_iter((0..101).map(listed)));
        for batch in [vec![0], vec![100, 3, 50], Vec::from_iter(10..60)] {
            let needs =
                |index: &usize| history.earlier(*index).chain(history.previous(*index)).chain([*index]);
            let expected = std::collections::BTreeSet::from_iter(batch.iter().flat_map(needs));
            assert_eq!(history.needed_for(&batch), Vec::from_iter(expected));
        }
    }

    #[test]
    fn the_previous_version_is_the_highest_that_is_both_lower_and_older() {
        let cases = [
            ("1.0.0@1", None),
            ("1.9.0@1 1.10.0@2 2.0.0@3", Some("1.10.0")),
            ("1.0.0@1 2.0.0@2 1.0.1@3", Some("1.0.0")),
            ("1.0.0@1 1.0.1@3 2.0.0@2", Some("1.0.0")),
            ("1.0.0@1 2.0.0-rc.1@2 2.0.0@3", Some("1.0.0")),
            ("1.0.0@1 2.0.0-rc.2@2 2.0.0-rc.10@3", Some("2.0.0-rc.2")),
            ("1.0.0@1 1.0.1@2 1.0.2@2", Some("1.0.0")),
            ("1.0.0@1 1.1.0+a@2 1.1.0+b@3", Some("1.0.0")),
            ("1.0.0@1 1.5.0@9 2.0.0", Some("1.5.0")),
            ("1.0.0@1 1.5.0 2.0.0@2", Some("1.0.0")),
            ("9.0.0@1 0.1.0@2 1.0rc1@3", Some("0.1.0")),
            ("1.0rc1@1 2.0.0@2", None),
        ];
        for (versions, previous) in cases {
            assert_eq!(previous_of_last(versions).as_deref(), previous, "{versions}");
        }
    }
}
