//! The signals that come from a tarball's package.json.

use expect_test::expect;
use npmtail_inspect::{Published, compare, summarize};
use npmtail_model::packument::Version;
use serde_json::{Value, json};

use crate::pack::{inspect, package, signals, words};

fn manifest(mut fields: Value) -> String {
    fields["name"] = fields.get("name").cloned().unwrap_or("widget".into());
    fields["version"] = fields.get("version").cloned().unwrap_or("1.0.0".into());
    serde_json::to_string_pretty(&fields).unwrap()
}

fn registry(scripts: [Option<&str>; 3], dependencies: &[(&str, &str)]) -> Version {
    let mut version = Version { key: "1.0.0".into(), ..Version::default() };
    version.scripts = scripts.map(|command| command.map(str::to_owned));
    version.dependencies[1] =
        dependencies.iter().map(|(name, spec)| ((*name).into(), (*spec).into())).collect();
    version
}

fn mismatches(files: &[(&str, &str)], version: &Version) -> String {
    let summary = summarize(&package(files));
    words(&compare(Some(&summary), &summary, Some(Published { name: "widget", version })))
}

#[test]
fn an_install_script_counts_when_it_is_new_or_changed() {
    let old = manifest(json!({"scripts": {"install": "make", "postinstall": "echo a"}}));
    let scripts =
        json!({"install": "make", "postinstall": "echo b", "preinstall": "echo c", "test": "echo d"});
    let new = manifest(json!({"scripts": scripts}));
    expect![[r#"
        package.json:5: changed postinstall script: echo b
        package.json:6: new preinstall script: echo c
    "#]]
    .assert_eq(&words(&inspect(&[("package.json", &old)], &[("package.json", &new)])));
    assert_eq!(
        words(&inspect(&[("package.json", &old), ("binding.gyp", "{}")], &[("binding.gyp", "{ }")])),
        ""
    );
}

#[test]
fn a_script_is_found_however_the_json_is_written() {
    let manifests = [
        "\u{feff}{\r\n\"scripts\": {\"install\": \"echo\"}}\r\n",
        r#"{"scripts": {}, "scripts": {"install": "echo"}}"#,
        r#"{"scr\u0069pts": {"install": "echo"}}"#,
        r#"{"scripts": {"install": "echo \ud800"}}"#,
    ];
    for manifest in manifests {
        assert_eq!(signals(&inspect(&[], &[("package.json", manifest)])), ["install-script"], "{manifest}");
    }
    let padded = format!("{{}}{}", " ".repeat(4_000_000));
    for unreadable in ["[]", "{", &padded] {
        assert_eq!(signals(&inspect(&[], &[("package.json", unreadable)])), ["odd-archive"]);
    }
}

#[test]
fn each_difference_from_the_registry_is_a_mismatch() {
    let packed = manifest(json!({
        "name": "gadget",
        "version": "2.0.0",
        "scripts": {"preinstall": "echo inert"},
        "dependencies": {"hidden": "1", "moved": "github:other/moved"},
    }));
    let listed =
        registry([None, None, Some("echo listed")], &[("moved", "github:acme/moved"), ("decoy", "^1")]);
    expect![[r#"
        package.json:6: the name differs from the registry's, which is widget: gadget
        package.json:10: the version differs from the registry's, which is 1.0.0: 2.0.0
        package.json:8: the preinstall script is not in the registry's manifest: echo inert
        package.json: the postinstall script is only in the registry's manifest, as echo listed
        package.json: the dependency decoy is only in the registry's manifest, as ^1
        package.json:3: the dependency hidden is not in the registry's manifest: 1
        package.json:4: the dependency moved differs from the registry's, which is github:acme/moved: github:other/moved
    "#]].assert_eq(&mismatches(&[("package.json", &packed)], &listed));
}

#[test]
fn a_peer_that_npm_would_install_is_compared_too() {
    let packed = manifest(json!({
        "peerDependencies": {"both": "^1", "hidden": "1", "optional": "1", "same": "^1", "zero": "1"},
        "peerDependenciesMeta": {"optional": {"optional": true}, "zero": {"optional": 0}},
        "dependencies": {"both": "1.2.3"},
    }));
    let mut listed = registry([None; 3], &[("both", "1.2.3")]);
    listed.dependencies[0] = ["both", "same", "decoy"].map(|name| (name.into(), "^1".into())).to_vec();
    let found = mismatches(&[("package.json", &packed)], &listed);
    expect![[r#"
        package.json: the dependency decoy is only in the registry's manifest, as ^1
        package.json:8: the dependency hidden is not in the registry's manifest: 1
        package.json:11: the dependency zero is not in the registry's manifest: 1
    "#]]
    .assert_eq(&found);

    // A registry that drops `peerDependenciesMeta` lists the optional peer as required.
    listed.dependencies[0].push(("optional".into(), "1".into()));
    assert_eq!(mismatches(&[("package.json", &packed)], &listed), found);
}

#[test]
fn a_section_that_is_an_array_hides_no_dependency() {
    let packed = manifest(json!({"dependencies": ["acme/hidden"]}));
    let files = [("package.json", packed.as_str())];
    assert!(mismatches(&files, &registry([None; 3], &[])).contains("the dependency 0 is not in"));
    assert_eq!(mismatches(&files, &registry([None; 3], &[("0", "acme/hidden")])), "");
}

#[test]
fn what_npm_tidies_as_it_publishes_is_no_mismatch() {
    let packed = manifest(json!({
        "version": "v1.0.0+build.5",
        "scripts": {"postinstall": "./node_modules/.bin/tool"},
        "dependencies": {"short": "acme/short#v1", "long": "https://github.com/acme/long", "any": ""},
        "optionalDependencies": {"optional": "^2"},
    }));
    let dependencies = [
        ("short", "github:acme/short#v1"),
        ("long", "git+https://github.com/acme/long.git"),
        ("any", "*"),
        ("optional", "^2"),
        ("bundled", "*"),
    ];
    let listed = registry([None, Some("node-gyp rebuild"), Some("tool")], &dependencies);
    let files = [
        ("package.json", packed.as_str()),
        ("binding.gyp", "{}"),
        ("node_modules/bundled/package.json", "{}"),
    ];
    assert_eq!(mismatches(&files, &listed), "");
}

#[test]
fn a_root_script_is_stray_only_if_npm_would_not_have_packed_it() {
    let is_stray = |fields: &Value| {
        let found = inspect(&[], &[("package.json", &manifest(fields.clone())), ("setup.js", "")]);
        signals(&found) == ["stray-file"]
    };
    let patterns =
        ["setup.js", "./setup.js", "/setup.js", "*.js", "**/*.js", "*.{js,d.ts}", "@(a|setup).js", "**", "."];
    let others = [
        json!({}),
        json!({"files": [], "main": "./setup.js"}),
        json!({"files": [], "bin": {"setup": "setup.js"}}),
    ];
    for fields in patterns.map(|pattern| json!({"files": [pattern]})).iter().chain(&others) {
        assert!(!is_stray(fields), "{fields}");
    }
    for pattern in ["dist", "dist/**", "dist/*.js", "*.json", "!setup.js", "{lib,dist}", "{lib,dist}/**"] {
        assert!(is_stray(&json!({"files": [pattern]})), "{pattern}");
    }
}

#[test]
fn patterns_that_are_made_to_be_slow_hide_no_script() {
    let stem = "a".repeat(200);
    let patterns = Vec::from_iter((0..900).map(|index| format!("{stem}*{index}.js")));
    let packed = manifest(json!({"files": patterns}));
    let paths = Vec::from_iter((0..200).map(|index| format!("{}{index}.js", "b".repeat(80))));
    let scripts = paths.iter().map(|path| (path.as_str(), ""));
    let files = Vec::from_iter(scripts.chain([("package.json", packed.as_str())]));
    let changes = inspect(&[], &files).changes;
    assert_eq!(changes.findings.len() + changes.more_findings, 200);
    assert!(changes.findings.last().unwrap().detail.contains("could not be checked"));
}
