//! What a packument means, worked out the obvious way from a whole serde_json tree. The fuzzer uses this too.

use std::collections::BTreeMap;

use npmtail_model::filters::construct::{Signs, is_framework, is_keyword};
use npmtail_model::names::bounded_version;
use npmtail_model::packument::{Listed, Outline, Selection, Unpublished, Version};
use npmtail_model::text::cut;
use npmtail_model::time::Timestamp;
use npmtail_npm::{PackumentReader, ReadError, read_manifest};
use serde_json::Value;

/// An outline, and every manifest that it points at.
#[derive(Debug, PartialEq)]
pub struct Whole {
    pub outline: Outline,
    pub versions: Vec<Version>,
}

pub fn read_pieces<'a>(
    selection: Selection,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Whole, ReadError> {
    let (mut reader, mut text) = (PackumentReader::new(selection), Vec::new());
    pieces
        .into_iter()
        .inspect(|piece| text.extend_from_slice(piece))
        .try_for_each(|piece| reader.push(piece))?;
    let outline = reader.finish()?;
    let decode = |listed: &Listed| Version {
        key: listed.key.to_string(),
        time: listed.time.as_deref().map(str::to_owned),
        ..read_manifest(&text[listed.at.start as usize..listed.at.end as usize], selection)
    };
    Ok(Whole { versions: outline.versions.iter().map(decode).collect(), outline })
}

/// Compares all but the order of things, and makes sure that the sieves have missed nothing.
pub fn assert_agrees(mut read: Whole, document: &Value, selection: Selection) {
    for (listed, version) in std::mem::take(&mut read.outline.versions).iter().zip(&mut read.versions) {
        assert!(listed.may_be_construct || !version.construct);
        assert!(listed.may_be_deprecated || version.deprecated.is_none() || !selection.deprecations);
        for section in &mut version.dependencies {
            *section = BTreeMap::from_iter(section.drain(..)).into_iter().collect();
        }
    }
    read.versions.sort_by(|a, b| a.key.cmp(&b.key));
    read.outline.only_in_time.sort();
    assert_eq!(read, packument(document, selection));
}

fn packument(document: &Value, selection: Selection) -> Whole {
    let (versions, time, tags) = (&document["versions"], &document["time"], &document["dist-tags"]);
    let is_version = |key: &str| !["created", "modified", "unpublished"].contains(&key);
    let timestamp = |value| Timestamp::parse(&whole(value, 64)?);
    let deleted =
        document["_deleted"] == true || (document["error"] == "not_found" && document["reason"] == "deleted");
    let read = |key: &String| Version {
        key: bounded_version(key.clone()),
        time: whole(&time[key], 64).filter(|_| is_version(key)),
        ..manifest(&versions[key], selection.constructs)
    };
    let tag = |key: &String| Some((bounded_version(key.clone()), distinct(&tags[key])?));
    let maintainer = |one: &Value| match distinct(one) {
        Some(text) => text.split(" <").next().map(str::to_owned),
        None => distinct(&one["name"]),
    };
    let gone: Vec<String> =
        keys(time).filter(|key| is_version(key) && versions.get(key).is_none()).cloned().collect();
    let mut outline = Outline {
        rev: whole(&document["_rev"], 256),
        identified: document["name"].is_string() && document["_id"].is_string() && !deleted,
        has_versions: versions.is_object(),
        unpublished: time["unpublished"]
            .is_object()
            .then(|| Unpublished { time: timestamp(&time["unpublished"]["time"]) }),
        modified: timestamp(&time["modified"]),
        dist_tags: tags.is_object().then(|| keys(tags).filter_map(tag).collect()),
        maintainers: document["maintainers"]
            .as_array()
            .map(|all| all.iter().filter_map(maintainer).collect()),
        versions: Vec::new(),
        only_in_time: gone.iter().cloned().map(bounded_version).collect(),
        times_of_removed: gone
            .into_iter()
            .filter_map(|key| Some((bounded_version(key.clone()), timestamp(&time[&key])?)))
            .collect(),
    };
    outline.only_in_time.sort();
    let mut versions = Vec::from_iter(keys(versions).map(read));
    versions.sort_by(|a, b| a.key.cmp(&b.key));
    Whole { outline, versions }
}

fn distinct(value: &Value) -> Option<String> {
    value.as_str().map(|text| bounded_version(text.to_owned()))
}

fn section(section: &Value) -> Vec<(String, String)> {
    let entry = |name: &String| (bounded_version(name.clone()), distinct(&section[name]).unwrap_or_default());
    let unnamed = match section {
        Value::Array(items) => Vec::from_iter(items.iter().map(|item| distinct(item).unwrap_or_default())),
        other => distinct(other).unwrap_or_default().chars().map(String::from).collect(),
    };
    let by_index = unnamed.into_iter().enumerate().map(|(index, item)| (index.to_string(), item));
    BTreeMap::from_iter(keys(section).map(entry).chain(by_index)).into_iter().collect()
}

fn required_peers(manifest: &Value) -> Vec<(String, String)> {
    let mut peers = section(&manifest["peerDependencies"]);
    peers.retain(|(name, _)| {
        let optional = &manifest["peerDependenciesMeta"][name]["optional"];
        let is_false =
            optional.is_null() || optional == false || optional == "" || optional.as_f64() == Some(0.0);
        is_false && !manifest["peerDependencies"].is_string()
    });
    peers
}

fn manifest(manifest: &Value, detect_constructs: bool) -> Version {
    let (dist, keywords) = (&manifest["dist"], &manifest["keywords"]);
    let script = |name| whole(&manifest["scripts"][name], usize::MAX);
    let scripts = ["preinstall", "install", "postinstall"].map(script);
    let is_set = |value: &Value| !matches!(value, Value::Null | Value::Bool(false));
    let sections = ["dependencies", "devDependencies", "peerDependencies"];
    let dependencies = sections.iter().flat_map(|section| keys(&manifest[section])).map(String::as_str);
    let signs = Signs {
        jsii: !manifest["jsii"].is_null(),
        framework: dependencies.chain(manifest["name"].as_str()).any(is_framework),
        keyword: keywords.as_array().into_iter().flatten().filter_map(Value::as_str).any(is_keyword),
        odd_keywords: !keywords.is_array() && !keywords.is_null(),
    };
    let construct = detect_constructs && signs.is_construct();
    Version {
        tarball: whole(&dist["tarball"], 4096),
        integrity: whole(&dist["integrity"], 1024),
        shasum: whole(&dist["shasum"], 1024),
        license: license(&manifest["license"]).or_else(|| license(&manifest["licenses"])),
        publisher: whole(&manifest["_npmUser"]["name"], 256),
        install_scripts: scripts.iter().any(Option::is_some)
            || manifest["hasInstallScript"] == true
            || manifest["gypfile"] == true,
        provenance: is_set(&dist["attestations"]["provenance"]),
        trusted_publisher: is_set(&manifest["_npmUser"]["trustedPublisher"]),
        trusted_publisher_id: whole(&manifest["_npmUser"]["trustedPublisher"]["oidcConfigId"], 256),
        approved: is_set(&manifest["_npmUser"]["approver"]),
        scripts,
        gypfile: manifest["gypfile"] == true,
        dependencies: [
            required_peers(manifest),
            section(&manifest["dependencies"]),
            section(&manifest["optionalDependencies"]),
        ]
        .map(|section| {
            section.into_iter().map(|(name, specifier)| (name.into(), specifier.into())).collect()
        }),
        unpacked_size: dist["unpackedSize"].as_u64(),
        unreadable: !manifest.is_object(),
        deprecated: match &manifest["deprecated"] {
            Value::Bool(true) => Some(String::new()),
            other => shortened(other, 2048).filter(|message| !message.is_empty()),
        },
        construct,
        own_name: whole(&manifest["name"], 1024).filter(|_| construct),
        ..Version::default()
    }
}

fn license(value: &Value) -> Option<String> {
    let label = |value: &Value| shortened(value, 512).filter(|label| !label.trim().is_empty());
    let one =
        |value: &Value| label(value).or_else(|| label(&value["type"])).or_else(|| label(&value["name"]));
    let Value::Array(values) = value else { return one(value) };
    match &values.iter().filter_map(one).take(16).collect::<Vec<_>>()[..] {
        [] => None,
        [only] => Some(only.clone()),
        several => Some(format!("({})", several.join(" OR "))),
    }
}

fn keys(value: &Value) -> impl Iterator<Item = &String> {
    value.as_object().into_iter().flat_map(|object| object.keys())
}

fn whole(value: &Value, max: usize) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty() && text.len() <= max).map(str::to_owned)
}

fn shortened(value: &Value, max: usize) -> Option<String> {
    value
        .as_str()
        .map(|text| if text.len() <= max { text.to_owned() } else { format!("{}…", cut(text, max - 3)) })
}
