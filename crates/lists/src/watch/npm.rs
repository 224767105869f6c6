//! package.json, package-lock.json and npm-shrinkwrap.json.

use std::collections::BTreeSet;

use super::{Names, add_dependency};
use crate::ListError;
use crate::json::{Json, Object, object_member, string_member};
use crate::text::quoted;

const SECTIONS: [&str; 4] = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
/// How deep a lockfile of version 1 may nest its packages. Real ones stay under twenty.
const MAX_DEPTH: usize = 100;

pub(super) fn names(json: Json<'_>) -> Result<Names, ListError> {
    let root = json.object().ok_or_else(|| json.error("a key is not valid text"))?;
    let is_lockfile = root.contains_key("lockfileVersion");
    let mut names = Names::new();
    if is_lockfile && root.contains_key("packages") {
        add_flat(&mut names, object_member(&root, "packages")?)?;
    } else if is_lockfile || is_early_shrinkwrap(&root)? {
        add_nested(&mut names, &root, 0)?;
    } else {
        add_declared(&mut names, &root)?;
    }
    Ok(names)
}

/// Before npm 5 there was no `lockfileVersion`.
fn is_early_shrinkwrap(root: &Object<'_>) -> Result<bool, ListError> {
    let dependencies = object_member(root, "dependencies")?;
    Ok(!dependencies.is_empty() && dependencies.values().all(|value| value.is_object()))
}

fn add_declared(names: &mut Names, manifest: &Object<'_>) -> Result<(), ListError> {
    for section in SECTIONS {
        for (name, value) in object_member(manifest, section)? {
            let specifier =
                value.string().ok_or_else(|| format!("the range of {} is not a string", quoted(&name)));
            specifier
                .and_then(|specifier| add_dependency(names, &name, &specifier))
                .map_err(|problem| value.error(problem))?;
        }
    }
    Ok(())
}

/// Version 1: a tree, in which `version` holds the specifier of anything but a plain package.
fn add_nested(names: &mut Names, parent: &Object<'_>, depth: usize) -> Result<(), ListError> {
    for (name, value) in object_member(parent, "dependencies")? {
        if depth == MAX_DEPTH {
            return Err(value.error(format!("packages are nested more than {MAX_DEPTH} deep")));
        }
        let package = entry(&name, value)?;
        if !string_member(&package, "resolved").is_some_and(|resolved| is_git_or_file(&resolved)) {
            let version = string_member(&package, "version").unwrap_or_default();
            add_dependency(names, &name, &version).map_err(|problem| value.error(problem))?;
        }
        add_nested(names, &package, depth + 1)?;
    }
    Ok(())
}

/// Versions 2 and 3: an entry for each folder, with a `name` where that differs from the folder's.
fn add_flat(names: &mut Names, folders: Object<'_>) -> Result<(), ListError> {
    let packages = folders.iter().map(|(folder, value)| Ok((folder, *value, entry(folder, *value)?)));
    let packages = packages.collect::<Result<Vec<_>, ListError>>()?;
    // Registries shape their tarballs' URLs in many ways. A URL dependency is told by having been asked for.
    let sections =
        packages.iter().flat_map(|(.., package)| SECTIONS.map(|section| package.get(section)?.object()));
    let specifiers = sections.flatten().flat_map(Object::into_values).filter_map(Json::string);
    let asked_urls: BTreeSet<String> = specifiers.filter(|specifier| specifier.starts_with("http")).collect();

    for (folder, value, package) in &packages {
        let installed = folder.rsplit_once("/node_modules/").map(|(_, name)| name);
        let Some(installed) = installed.or_else(|| folder.strip_prefix("node_modules/")) else { continue };
        let resolved = string_member(package, "resolved").unwrap_or_default();
        let is_link = package.get("link").is_some_and(|link| link.is_true());
        if !is_link && !is_git_or_file(&resolved) && !asked_urls.contains(&resolved) {
            let name = string_member(package, "name");
            add_dependency(names, name.as_deref().unwrap_or(installed), "")
                .map_err(|problem| value.error(problem))?;
        }
    }
    Ok(())
}

fn entry<'a>(key: &str, value: Json<'a>) -> Result<Object<'a>, ListError> {
    value
        .object()
        .ok_or_else(|| value.error(format!("{} must be an object, as in npm's lockfiles", quoted(key))))
}

fn is_git_or_file(resolved: &str) -> bool {
    resolved.split_once(':').is_some_and(|(scheme, _)| !matches!(scheme, "http" | "https"))
}
