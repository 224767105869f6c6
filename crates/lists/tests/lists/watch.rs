use npmtail_lists::{ListError, watched_names};

use crate::{as_people_save, assert_error, fixture};

/// Each describes the same project: these packages, one of them aliased, and others that are not the registry's.
const NAMES: [&str; 4] = ["@acme/real", "@acme/widget", "Plain_name.js", "zebra"];
const GENERATED: [&str; 9] = [
    "manifest.json",
    "package-lock-v1.json",
    "package-lock-v3.json",
    "shrinkwrap-unversioned.json",
    "pnpm-v5.yaml",
    "pnpm-v6.yaml",
    "pnpm-v9.yaml",
    "yarn-berry.lock",
    "yarn-classic.lock",
];

fn names(file_name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<String>, ListError> {
    watched_names(file_name, bytes.as_ref()).map(Vec::from_iter)
}

#[test]
fn every_format_gives_the_registrys_packages_however_it_is_saved_or_named() {
    for file in GENERATED.into_iter().chain(["watch.txt"]) {
        for bytes in as_people_save(&fixture(file)) {
            assert_eq!(names(file, &bytes).expect(file), NAMES, "{file}");
            assert_eq!(names("renamed", &bytes).expect(file), NAMES, "{file}");
        }
    }
}

#[test]
fn a_lockfile_cut_at_any_byte_is_an_error_or_has_lost_no_name() {
    for file in GENERATED {
        let text = fixture(file);
        // Yarn 1 records no root, so nothing shows that an entry which no other needs has gone.
        let from = if file == "yarn-classic.lock" { text.find("zebra").unwrap() } else { 0 };
        for length in from..text.len() {
            if let Ok(names) = names(file, &text[..length]) {
                assert_eq!(names, NAMES, "{file} cut after {:?}", &text[..length]);
            }
        }
    }
}

#[test]
fn a_merge_conflict_is_an_error_on_its_line_in_every_format() {
    for file in GENERATED.into_iter().chain(["watch.txt"]) {
        let conflicted = fixture(file).replacen('\n', "\n<<<<<<< HEAD\n=======\n>>>>>>> theirs\n", 1);
        assert_error(names(file, conflicted), 2, "merge conflict");
    }
}

#[test]
fn a_file_that_names_nothing_is_an_error() {
    for text in ["", "# none", "# yarn lockfile v1"] {
        assert_error(names("watch", text), 1, "empty");
    }
    for text in ["{}", "[]", r#"{"dependencies":{"a":"file:a"}}"#, "lockfileVersion: '9.0'"] {
        assert_error(names("watch", text), 1, "without naming a package");
    }
}

#[test]
fn what_is_not_understood_is_an_error_on_its_line() {
    let cases = [
        ("watch.txt", "a\nb c", "one a line"),
        ("watch.txt", "a\n@acme/*", "--package"),
        ("watch.txt", "a\n@scope/..", "not a package name"),
        ("watch.txt", "a\nb@file:../b", "not a package of the registry"),
        ("watch.json", "[\"a\",\n7]", "expected a package name"),
        ("pnpm-lock.yaml", "\nlockfile", "not the start"),
        ("pnpm-lock.yaml", "lockfileVersion: 5\na: b: c", "not valid YAML"),
        ("package.json", "{\"dependencies\":\n[\"a\"]}", "must be an object"),
        ("package.json", "{\"dependencies\":\n{\"a\": 1}}", "not a string"),
        ("package.json", "{\"dependencies\":\n{\"a b\": \"1\"}}", "not a package name"),
        ("bun.lock", "{\"lockfileVersion\": 1,\n\"packages\": {\"a\": [\"a@1.0.0\"]}}", "npm's lockfiles"),
        ("yarn.lock", "a@1:\nsome words", "start of an entry"),
    ];
    for (file, text, words) in cases {
        assert_error(names(file, text), 2, words);
    }
}

#[test]
fn an_alias_is_told_from_a_range() {
    let cases = [
        ("npm:real", "real"),
        ("npm:7real@1", "7real"),
        ("npm:@acme/real", "@acme/real"),
        ("npm:1.x", "a"),
        ("npm:^1", "a"),
        ("catalog:tools", "a"),
        ("patch:a@npm%3Areal@1#fix.patch", "real"),
    ];
    for (specifier, name) in cases {
        assert_eq!(
            names("package.json", format!(r#"{{"dependencies":{{"a":"{specifier}"}}}}"#)).unwrap(),
            [name]
        );
    }
}

#[test]
fn every_document_of_a_pnpm_lockfile_counts() {
    let tools = "lockfileVersion: '9.0'\npackages:\n  zz@1.0.0:\n    resolution: {integrity: a}\nsnapshots:\n  zz@1.0.0: {}";
    let both = format!("---\n{tools}\n---\n{}", fixture("pnpm-v9.yaml"));
    assert_eq!(names("pnpm-lock.yaml", both).unwrap(), [&NAMES[..], &["zz"]].concat());
}

#[test]
fn deep_nesting_and_multiplying_aliases_end_in_an_error() {
    let json = format!("{}{{}}{}", r#"{"dependencies":{"a":"#.repeat(1000), "}}".repeat(1000));
    assert_error(names("npm-shrinkwrap.json", json), 1, "nested");
    assert_error(
        names("pnpm-lock.yaml", format!("lockfileVersion: 5\na:\n{}", "- ".repeat(100_000))),
        3,
        "nested",
    );
    let doubling: String = (1..100).map(|n| format!(", &a{n} [*a{0}, *a{0}]", n - 1)).collect();
    assert_error(
        names("pnpm-lock.yaml", format!("lockfileVersion: 5\na: [&a0 x{doubling}]")),
        2,
        "without naming",
    );
}

#[test]
fn a_field_that_no_entry_has_is_not_missed() {
    let trimmed = [
        "__metadata:\n  cacheKey: 10\na@npm:1:\n  resolution: a@npm:1.0.0\nb@npm:1:\n  resolution: b@npm:1.0.0",
        "__metadata:\n  version: 8\na@npm:1:\n  version: 1.0.0\nnickname@npm:b@1:\n  version: 1.0.0",
        "a@1:\n  integrity x\nb@1:\n  integrity y",
        "lockfileVersion: '6.0'\npackages:\n  /a@1.0.0: {}\n  /b@1.0.0: {}",
        "lockfileVersion: '9.0'\npackages:\n  a@1.0.0: {resolution: {integrity: x}}\n  b@1.0.0: {resolution: {integrity: y}}",
    ];
    for text in trimmed {
        assert_eq!(names("trimmed", text).expect(text), ["a", "b"]);
    }
    let uneven = "__metadata:\n  version: 8\na@workspace:.:\n  linkType: soft\nb@npm:1:\n  version: 1.0.0";
    assert_error(names("yarn.lock", uneven), 5, "cut off");
}
