//! pnpm-lock.yaml.

use std::collections::BTreeSet;

use npmtail_core::names::split_spec;

use super::yaml::{Yaml, documents};
use super::{Names, add_dependency, cut_off};
use crate::ListError;
use crate::text::quoted;

const SECTIONS: [&str; 3] = ["dependencies", "devDependencies", "optionalDependencies"];

/// How a key of `packages` is written.
#[derive(Clone, Copy, PartialEq)]
enum Keys {
    /// Up to version 5: `/name/1.0.0_peer@2.0.0`.
    Slashed,
    /// Version 6: `/name@1.0.0(peer@2.0.0)`.
    Rooted,
    /// Later: `name@1.0.0`, with the dependencies under `snapshots`.
    Bare,
}

pub(super) fn names(text: &str) -> Result<Names, ListError> {
    let mut names = Names::new();
    for lockfile in documents(text)? {
        let keys = Keys::of(&lockfile)?;
        let packages = lockfile.members_of("packages");
        let is_resolved = |package: &Yaml| !package.members_of("resolution").is_empty();
        let expects_resolutions = packages.iter().any(|(_, package)| is_resolved(package));
        for (key, package) in packages {
            if expects_resolutions && !is_resolved(package) {
                return Err(cut_off(package.line, &format!("{} has no resolution", quoted(key))));
            }
            // Only git and folders have a type.
            let kind = package.get("resolution").and_then(|resolution| resolution.get("type"));
            if let (None, Some(name)) = (kind, keys.registry_name(key)) {
                add_dependency(&mut names, name, "")
                    .map_err(|problem| ListError::at(package.line, problem))?;
            }
        }
        check_whole(&lockfile, keys)?;
    }
    Ok(names)
}

/// YAML that is cut off is often still valid, but then refers to packages that it lacks.
fn check_whole(lockfile: &Yaml, keys: Keys) -> Result<(), ListError> {
    let [importers, packages, snapshots] =
        ["importers", "packages", "snapshots"].map(|key| lockfile.members_of(key));
    // With no importers either, the file was trimmed by hand.
    if let (Keys::Bare, [_, ..], Some((_, last)), []) = (keys, importers, packages.last(), snapshots) {
        return Err(cut_off(last.line, "no snapshots follow the packages"));
    }
    let listed: BTreeSet<&str> = packages.iter().filter_map(|(key, _)| keys.registry_name(key)).collect();
    let dependents =
        importers.iter().chain(packages).chain(snapshots).map(|(_, value)| value).chain([lockfile]);
    for (name, value) in
        dependents.flat_map(|dependent| SECTIONS.map(|section| dependent.members_of(section))).flatten()
    {
        // A version, or else the key of the package that stands in.
        let reference = &value.get("version").unwrap_or(value).text;
        let needed = if is_version(reference) { Some(name.as_str()) } else { keys.registry_name(reference) };
        if let Some(needed) = needed.filter(|needed| !listed.contains(needed)) {
            return Err(cut_off(value.line, &format!("{} is not among the packages", quoted(needed))));
        }
    }
    Ok(())
}

impl Keys {
    fn of(lockfile: &Yaml) -> Result<Self, ListError> {
        let version = lockfile.get("lockfileVersion").or_else(|| lockfile.get("shrinkwrapVersion"));
        match version.and_then(|version| version.text.split('.').next()?.parse::<u32>().ok()) {
            Some(..=5) => Ok(Self::Slashed),
            Some(6) => Ok(Self::Rooted),
            Some(_) => Ok(Self::Bare),
            None => Err(cut_off(version.unwrap_or(lockfile).line, "the lockfileVersion is not a number")),
        }
    }

    /// The name in a key that has a version where others have a path, a URL or a commit.
    fn registry_name(self, key: &str) -> Option<&str> {
        // Before the first slash is the host of a registry other than the default, or of a URL dependency.
        let path = if self == Self::Bare { key } else { key.split_once('/')?.1 };
        let (name, version) = match self {
            Self::Slashed => {
                let (end, _) = path.match_indices('/').nth(usize::from(path.starts_with('@')))?;
                (&path[..end], &path[end + 1..])
            }
            Self::Rooted | Self::Bare => match split_spec(path) {
                (name, Some(version)) => (name, version),
                (_, None) => return None,
            },
        };
        let is_path = key.starts_with("file:") || key.starts_with("link:");
        let slashes = usize::from(name.starts_with('@'));
        (!is_path && name.matches('/').count() == slashes && is_version(version)).then_some(name)
    }
}

/// `1.2.3`, perhaps with a tag and peers, but not a host such as `127.0.0.1/a.tgz`.
fn is_version(text: &str) -> bool {
    let release = text.split(['-', '+', '_', '(', '/']).next().unwrap_or_default();
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    release.split('.').count() == 3 && release.split('.').all(is_number) && !text.ends_with(".tgz")
}
