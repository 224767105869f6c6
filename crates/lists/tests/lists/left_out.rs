//! What a watched file gives besides its plain dependencies, and what is said of the rest.

use npmtail_lists::WatchFile;

use crate::{assert_error, fixture};

#[track_caller]
fn read(text: &str) -> (String, Vec<String>) {
    let file = WatchFile::parse("file", text.as_bytes()).unwrap();
    (Vec::from_iter(file.names().cloned()).join(" "), file.warnings().lines())
}

#[test]
fn the_summary_counts_what_was_left_out_and_why() {
    let cases = [
        ("watch.txt", "plain list, 4 packages, none left out"),
        (
            "spdx.json",
            "SPDX SBOM, 4 packages, 2 entries left out: 1 local (workspace, link or file), 1 not from npm",
        ),
        ("package-lock-npm5.json", "npm lockfile, 4 packages, 1 entry left out: 1 from git or a URL"),
        (
            "bun.lock",
            "Bun lockfile, 4 packages, 3 entries left out: 1 local (workspace, link or file), 2 from git or a URL",
        ),
    ];
    for (name, summary) in cases {
        assert_eq!(WatchFile::parse(name, fixture(name).as_bytes()).unwrap().summary(), summary);
    }
}

#[test]
fn overrides_resolutions_and_catalogs_can_name_another_package() {
    let cases = [
        r#""overrides": {"x": {".": "2.0.0", "y": "npm:b@1"}, "z": "$a"}"#,
        r#""resolutions": {"**/x/y": "npm:b@1", "z": "^2"}"#,
        r#""pnpm": {"overrides": {"x>y@1": "npm:b@1", "z": "-"}}"#,
        r#""catalog": {"b": "1"}"#,
        r#""workspaces": {"catalogs": {"tools": {"x": "npm:b@1"}}}, "devDependencies": {"x": "catalog:tools"}"#,
    ];
    for member in cases {
        assert_eq!(
            read(&format!(r#"{{"dependencies": {{"a": "1"}}, {member}}}"#)),
            ("a b".into(), vec![]),
            "{member}"
        );
    }
}

#[test]
fn an_odd_but_intact_file_is_read() {
    let ranges = Vec::from_iter((0..200).map(|minor| format!("a@npm:^1.{minor}.0"))).join(", ");
    let cases = [
        r#"{"dependencies": {"//": "a note", "// b": ["two", "lines"], "a": "1"}}"#,
        r#"{"lockfileVersion": 3, "packages": {"node_modules/a": {}, "node_modules/a/test/app": {"extraneous": true}}}"#,
        &format!("__metadata:\n  version: 6\n\n\"{ranges}\":\n  resolution: \"a@npm:1.0.0\"\n"),
        r#"{"sbom": {"spdxVersion": "SPDX-2.3", "packages": [{"externalRefs": [{"referenceLocator": "pkg:npm/a@%5E1"}]}]}}"#,
        r#"{"version": "2", "npm": {"specifiers": {"a@1": "a@1.0.0"}, "packages": {"a@1.0.0": {}}}}"#,
    ];
    for text in cases {
        assert_eq!(read(text), ("a".into(), vec![]), "{text}");
    }
}

#[test]
fn a_doubtful_entry_is_a_warning_and_the_others_are_watched() {
    let cases = [
        (r#"{"dependencies": {"a": "1", "b": 1}}"#, "a", "\"b\" is not watched: its range is not a string"),
        (r#"{"dependencies": {"a": "1", "b c": "1"}}"#, "a", "not a package name"),
        (r#"{"dependencies": {"a": "1", "b": "novel:thing"}}"#, "a", "no source that we know"),
        (r#"{"lockfileVersion": 1, "packages": {"a": ["a@1.0.0"], "b": [7]}}"#, "a", "\"b\" is not watched"),
        (
            r#"{"bomFormat": "CycloneDX", "components": [{"purl": "pkg:npm/a"}, {"name": "b"}]}"#,
            "a",
            "no package URL",
        ),
        ("lockfileVersion: '6.0'\npackages:\n  /a@1.0.0: {}\n  odd: {}", "a", "\"odd\" is not watched"),
        ("a@1:\n  version \"1.0.0\"\n  dependencies:\n    member \"1\"", "a", "taken for a workspace"),
        (
            "lockfileVersion: 5\npackages:\n  /a/1.0.0:\n    id: 1\n    id: 2",
            "a",
            "line 5: a key is repeated",
        ),
        ("Package\na", "Package a", "line 1: \"Package\" is read as a package"),
        (
            r#"{"dependencies": {"x": {"version": "1.0.0", "resolved": "https://registry.invalid/a/-/a-1.0.0.tgz", "overridden": false}}}"#,
            "a",
            "output of `npm ls`",
        ),
    ];
    for (text, names, words) in cases {
        let (read, warnings) = read(text);
        assert!(
            read == names && warnings.len() == 1 && warnings[0].contains(words),
            "{text}: {read} {warnings:?}"
        );
    }
}

#[test]
fn a_binary_bun_lockfile_is_refused_with_the_command_that_converts_it() {
    let bytes = b"#!/usr/bin/env bun\nbun-lockfile-format-v0\n\x03\0\0\0";
    assert_error(WatchFile::parse("bun.lockb", bytes), 1, "bun install --save-text-lockfile");
}

#[test]
fn a_lockfile_of_a_hundred_thousand_entries_is_within_the_yaml_readers_limits() {
    let packages: String = (0..100_000).map(|index| format!("  /p{index}@1.0.0: {{dev: true}}\n")).collect();
    let file = WatchFile::parse("file", format!("lockfileVersion: '6.0'\npackages:\n{packages}").as_bytes());
    assert_eq!(file.unwrap().packages().len(), 100_000);
}
