//! yarn.lock: Yarn 1's own syntax, and the YAML of later versions (Berry).

use std::collections::BTreeSet;

use npmtail_core::names::split_spec;

use super::yaml::documents;
use super::{Names, add_dependency, cut_off};
use crate::ListError;
use crate::text::{last_line, numbered_lines, quoted};

#[derive(Default)]
struct Entry<'a> {
    line: usize,
    /// Each `name@specifier` that the entry satisfies.
    descriptors: Vec<&'a str>,
    fields: Vec<&'a str>,
    /// The line and the name of each.
    dependencies: Vec<(usize, &'a str)>,
}

pub(super) fn classic_names(text: &str) -> Result<Names, ListError> {
    let entries = classic_entries(text)?;
    let mut names = Names::new();
    let has_version = |entry: &Entry<'_>| entry.fields.contains(&"version");
    let expects_versions = entries.iter().any(has_version);
    for entry in &entries {
        if expects_versions && !has_version(entry) {
            return Err(cut_off(entry.line, "this entry has no version"));
        }
        // With `resolutions`, ranges share an entry with the git or URL dependency that replaces them.
        let mut found = Vec::new();
        for descriptor in &entry.descriptors {
            let (name, specifier) = split_spec(descriptor);
            let mut installed = Names::new();
            add_dependency(&mut installed, name, specifier.unwrap_or_default())
                .map_err(|problem| ListError::at(entry.line, problem))?;
            found.push(installed.pop_first());
        }
        names.extend(found.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default());
    }
    check_whole(&entries)?;
    Ok(names)
}

fn classic_entries(text: &str) -> Result<Vec<Entry<'_>>, ListError> {
    let mut entries: Vec<Entry<'_>> = Vec::new();
    let mut field_indent = None;
    let mut awaits_body = false;
    for (number, line) in numbered_lines(text) {
        let content = line.trim();
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        let indent = line.len() - line.trim_start().len();
        let (key, value) = content.split_once(char::is_whitespace).unwrap_or((content, ""));
        let key = key.trim_end_matches(':').trim_matches('"');
        awaits_body = content.ends_with(':');
        if content.matches('"').count() % 2 == 1 || (value.is_empty() && !awaits_body) {
            return Err(cut_off(number, &format!("{} is not a whole line of a yarn.lock", quoted(content))));
        }
        match entries.last_mut() {
            _ if indent == 0 && awaits_body => {
                entries.push(Entry { line: number, descriptors: descriptors(content), ..Entry::default() });
                field_indent = None;
            }
            Some(entry) if indent > 0 && indent <= *field_indent.get_or_insert(indent) => {
                entry.fields.push(key)
            }
            Some(entry) if indent > 0 => {
                if matches!(entry.fields.last(), Some(&"dependencies" | &"optionalDependencies")) {
                    entry.dependencies.push((number, key));
                }
            }
            _ => return Err(ListError::at(number, "expected the start of an entry, such as name@^1.0.0:")),
        }
    }
    if awaits_body {
        return Err(cut_off(last_line(text), "nothing follows the last colon"));
    }
    Ok(entries)
}

pub(super) fn berry_names(text: &str) -> Result<Names, ListError> {
    let documents = documents(text)?;
    let members = documents.iter().flat_map(|document| &document.members);
    let (metadata, packages): (Vec<_>, Vec<_>) = members.partition(|(key, _)| key == "__metadata");
    // Yarn ends every entry with `linkType`. A file without any was trimmed by hand, or else cut in its first entry.
    let is_as_generated = packages.iter().any(|(_, package)| package.get("linkType").is_some())
        || (packages.len() == 1 && metadata.iter().any(|(_, metadata)| metadata.get("cacheKey").is_some()));
    let mut names = Names::new();
    let mut entries = Vec::new();
    let mut has_workspace = false;
    for (key, package) in packages {
        if is_as_generated && package.get("linkType").is_none() {
            return Err(cut_off(package.line, "this entry has no linkType"));
        }
        let first_descriptor = || descriptors(key).first().copied().unwrap_or_default();
        let locator = package.get("resolution").map_or_else(first_descriptor, |resolution| &resolution.text);
        let (name, Some(source)) = split_spec(locator) else {
            return Err(cut_off(package.line, &format!("{} is not a name and a source", quoted(locator))));
        };
        add_dependency(&mut names, name, source).map_err(|problem| ListError::at(package.line, problem))?;
        has_workspace |= source.starts_with("workspace:");
        let dependencies =
            package.members_of("dependencies").iter().map(|(name, range)| (range.line, name.as_str()));
        entries.push(Entry {
            descriptors: descriptors(key),
            dependencies: dependencies.collect(),
            ..Entry::default()
        });
    }
    if is_as_generated && !has_workspace {
        return Err(cut_off(last_line(text), "the project's own entry is missing"));
    }
    check_whole(&entries)?;
    Ok(names)
}

fn descriptors(header: &str) -> Vec<&str> {
    header.trim_end_matches(':').split(", ").map(|descriptor| descriptor.trim_matches(['"', ' '])).collect()
}

/// Entries are sorted, so a cut shows as a dependency that would come after the last of them. One missing from
/// elsewhere proves nothing: Yarn 1 lists no workspaces.
fn check_whole(entries: &[Entry<'_>]) -> Result<(), ListError> {
    let descriptors = entries.iter().flat_map(|entry| &entry.descriptors);
    let listed: BTreeSet<&str> = descriptors.map(|descriptor| split_spec(descriptor).0).collect();
    let last = entries.last().and_then(|entry| entry.descriptors.first()).copied().unwrap_or_default();
    let mut dependencies = entries.iter().flat_map(|entry| &entry.dependencies);
    match dependencies.find(|(_, name)| !listed.contains(name) && format!("{name}@").as_str() > last) {
        Some((line, name)) => Err(cut_off(*line, &format!("{} has no entry", quoted(name)))),
        None => Ok(()),
    }
}
