//! The packages that a lockfile, a package.json or a plain list names.

mod npm;
mod pnpm;
mod yaml;
mod yarn;

use std::collections::BTreeSet;

use npmtail_core::names::split_spec;

use crate::ListError;
use crate::entries::entries;
use crate::json::Json;
use crate::names::{check_name, check_typed_name, is_separator, registry_package};
use crate::text::{decode, last_line, quoted};

type Names = BTreeSet<String>;

/// The registry's packages in a watch file, aliases under their real name. The result is never empty.
///
/// The content decides the format. The name only keeps a damaged lockfile from passing as a plain list.
pub fn watched_names(file_name: &str, bytes: &[u8]) -> Result<BTreeSet<String>, ListError> {
    let text = decode(bytes)?;
    let Some(first) = entries(&text).next() else {
        return Err(ListError::at(last_line(&text), "the file is empty; name at least one package"));
    };
    let has_key = |key: &str| text.lines().any(|line| line.trim_start_matches(['"', '\'']).starts_with(key));
    let names = if let Some(json) = Json::detect(&text)? {
        from_json(json)?
    } else if has_key("lockfileVersion:") || has_key("shrinkwrapVersion:") {
        pnpm::names(&text)?
    } else if has_key("__metadata:") {
        yarn::berry_names(&text)?
    } else if has_key("# yarn lockfile v1") || (first.text.ends_with(':') && first.text.contains('@')) {
        yarn::classic_names(&text)?
    } else if [".json", ".lock", ".yaml", ".yml"].iter().any(|end| file_name.to_lowercase().ends_with(end)) {
        let problem = "this is not the start of a package.json or of npm's, Yarn's or pnpm's lockfile; \
                       restore the file, or if it is a plain list, end its name in .txt";
        return Err(ListError::at(first.line, problem));
    } else {
        let name = |text, line| typed_name(text).map_err(|problem| ListError::at(line, problem));
        entries(&text).map(|entry| name(entry.text, entry.line)).collect::<Result<_, _>>()?
    };
    if names.is_empty() {
        return Err(ListError::at(
            last_line(&text),
            "the file ends without naming a package of the registry",
        ));
    }
    Ok(names)
}

fn from_json(json: Json<'_>) -> Result<Names, ListError> {
    let Some(elements) = json.array() else { return npm::names(json) };
    let name = |element: Json<'_>| {
        let entry = element.string().ok_or_else(|| element.error("expected a package name"))?;
        typed_name(entry.trim()).map_err(|problem| element.error(problem))
    };
    elements.into_iter().map(name).collect()
}

/// `NAME`, or `NAME@SPECIFIER` as `npm install` takes it. Every version is watched either way.
fn typed_name(entry: &str) -> Result<String, String> {
    let (name, specifier) = if entry.contains(is_separator) { (entry, None) } else { split_spec(entry) };
    check_typed_name(name, "follow those with --package, as in --package '@scope/*'")?;
    let package = registry_package(name, specifier.unwrap_or_default())
        .ok_or_else(|| format!("{} is not a package of the registry", quoted(entry)))?;
    Ok(check_name(&package)?.to_owned())
}

/// Adds what the dependency `name: specifier` installs, if that comes from the registry.
fn add_dependency(names: &mut Names, name: &str, specifier: &str) -> Result<(), String> {
    if let Some(package) = registry_package(name, specifier) {
        check_name(&package)?;
        names.insert(package);
    }
    Ok(())
}

fn cut_off(line: usize, sign: &str) -> ListError {
    ListError::at(line, format!("{sign}, so the file is cut off or damaged; restore it, or install again"))
}
