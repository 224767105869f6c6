//! What a packument means, worked out the obvious way from a whole serde_json tree. The fuzzer uses this too.

use npmtail_core::filters::construct::{Signs, is_framework, is_keyword};
use npmtail_core::names::bounded_version;
use npmtail_core::packument::{Packument, Selection, Unpublished, Version};
use npmtail_core::text::cut;
use npmtail_core::time::Timestamp;
use npmtail_npm::{PackumentReader, ReadError};
use serde_json::Value;

pub fn read_pieces<'a>(
    selection: &Selection,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Packument, ReadError> {
    let mut reader = PackumentReader::new(selection.clone());
    pieces.into_iter().try_for_each(|piece| reader.push(piece))?;
    reader.finish()
}

/// Asking for construct libraries alone loses none of them, and changes nothing else that counts.
pub fn assert_keeps_constructs<'a>(
    whole: &Packument,
    selection: &Selection,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) {
    let sieved = read_pieces(&Selection { constructs_only: true, ..selection.clone() }, pieces).unwrap();
    // A repeated `versions` can cost a time, and a repeated key can be counted twice.
    assert!(sieved.version_count >= whole.version_count);
    let essence = |packument: &Packument| {
        let constructs = packument.versions.iter().filter(|version| version.construct);
        let mut versions: Vec<_> =
            constructs.map(|version| Version { time: None, ..version.clone() }).collect();
        versions.sort_by(|a, b| a.key.cmp(&b.key));
        Packument { versions, only_in_time: Vec::new(), version_count: 0, ..packument.clone() }
    };
    assert_eq!(essence(&sieved), essence(whole));
}

/// Compares all but the order of versions, and the count where a skipped key may have been repeated.
pub fn assert_agrees(mut read: Packument, document: &Value, selection: &Selection) {
    let expected = packument(document, selection);
    read.versions.sort_by(|a, b| a.key.cmp(&b.key));
    read.only_in_time.sort();
    if selection.skip.iter().any(|key| document["versions"].get(key).is_some()) {
        read.version_count = read.version_count.min(expected.version_count);
    }
    assert_eq!(read, expected);
}

fn packument(document: &Value, selection: &Selection) -> Packument {
    let (versions, time) = (&document["versions"], &document["time"]);
    let is_wanted = |key: &&String| !selection.skip.contains(&bounded_version(key.to_string()));
    let is_version = |key: &str| !["created", "modified", "unpublished"].contains(&key);
    let timestamp = |value| Timestamp::parse(&whole(value, 64)?);
    let deleted =
        document["_deleted"] == true || (document["error"] == "not_found" && document["reason"] == "deleted");
    let read = |key: &String| Version {
        key: bounded_version(key.clone()),
        time: timestamp(&time[key]).filter(|_| is_version(key)).and_then(|_| whole(&time[key], 64)),
        ..manifest(&versions[key], selection.detect_constructs)
    };
    let gone = keys(time).filter(is_wanted).filter(|key| is_version(key) && versions.get(key).is_none());
    let mut packument = Packument {
        rev: whole(&document["_rev"], 256),
        identified: document["name"].is_string() && document["_id"].is_string() && !deleted,
        has_versions: versions.is_object(),
        unpublished: time["unpublished"]
            .is_object()
            .then(|| Unpublished { time: timestamp(&time["unpublished"]["time"]) }),
        modified: timestamp(&time["modified"]),
        version_count: keys(versions).count(),
        versions: keys(versions).filter(is_wanted).map(read).collect(),
        only_in_time: gone.cloned().map(bounded_version).collect(),
        overflowed: false,
    };
    packument.versions.sort_by(|a, b| a.key.cmp(&b.key));
    packument.only_in_time.sort();
    packument
}

fn manifest(manifest: &Value, detect_constructs: bool) -> Version {
    let (dist, keywords) = (&manifest["dist"], &manifest["keywords"]);
    let has_script = |name: &&str| whole(&manifest["scripts"][name], usize::MAX).is_some();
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
        install_scripts: ["preinstall", "install", "postinstall"].iter().any(has_script)
            || manifest["hasInstallScript"] == true
            || manifest["gypfile"] == true,
        provenance: !matches!(dist["attestations"]["provenance"], Value::Null | Value::Bool(false)),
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
