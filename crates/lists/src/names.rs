//! Package names and dependency specifiers.

use npmtail_core::names::{is_addressable, split_spec};

use crate::text::quoted;

/// Checks a name by npm's old, wider rules, since packages named under them live on.
pub(crate) fn check_name(name: &str) -> Result<&str, String> {
    let is_part = |part: &str| {
        !part.is_empty()
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~'!()*".contains(&byte))
    };
    let well_formed = match name.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|(scope, name)| is_part(scope) && is_part(name)),
        None => is_part(name),
    };
    if well_formed && is_addressable(name) {
        return Ok(name);
    }
    Err(format!("{} is not a package name", quoted(name)))
}

/// Checks a name that a person typed, for whom `*` is far more likely a pattern than part of a name.
pub(crate) fn check_typed_name<'a>(name: &'a str, instead_of_patterns: &str) -> Result<&'a str, String> {
    if name.contains(is_separator) {
        return Err(format!(
            "{} is not one name; write one a line, and start a comment with #",
            quoted(name)
        ));
    }
    if name.contains(['*', '?']) || (name.starts_with('@') && !name.trim_end_matches('/').contains('/')) {
        return Err(format!("{} is a pattern or a whole scope; {instead_of_patterns}", quoted(name)));
    }
    check_name(name)
}

pub(crate) fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ',' || c == ';'
}

/// The registry's package that the dependency `name: specifier` installs, if it installs one.
pub(crate) fn registry_package(name: &str, specifier: &str) -> Option<String> {
    let specifier = specifier.trim();
    // Yarn's `patch:NAME@SPECIFIER#FILE` escapes the specifier that it wraps.
    if let Some(patched) = specifier.strip_prefix("patch:") {
        let source = patched.split('#').next()?.replace("%3A", ":").replace("%40", "@").replace("%2F", "/");
        let (name, specifier) = split_spec(&source);
        return unpatched(name, specifier.unwrap_or_default());
    }
    unpatched(name, specifier)
}

fn unpatched(name: &str, specifier: &str) -> Option<String> {
    let package = match specifier.strip_prefix("npm:") {
        Some(range) if is_range(range) => name,
        Some(alias) => split_spec(alias).0,
        None if specifier.starts_with("catalog:") => name,
        None if is_elsewhere(specifier) => return None,
        None => name,
    };
    Some(package.to_owned())
}

/// Tells `1.2` and `^1` from a name, which may also start with a digit.
fn is_range(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_number = rest.len() < text.len() && rest.starts_with(['.', ' ', '|']);
    rest.is_empty()
        || text.starts_with(['^', '~', '<', '>', '=', '*'])
        || (after_number && !text.contains('@'))
}

/// A protocol, a path, a `user/repository` or an archive. No range or tag looks like any of them.
fn is_elsewhere(specifier: &str) -> bool {
    specifier.contains([':', '/', '\\'])
        || specifier.starts_with('.')
        || [".tgz", ".tar.gz", ".tar"].iter().any(|ending| specifier.ends_with(ending))
}
