//! The shapes that whole documents have.

use npmtail_core::names::{MAX_VERSION_BYTES, bounded_version};
use npmtail_core::packument::{Packument, Selection, Version};
use npmtail_npm::{PackumentReader, ReadError};

use crate::{keys, read, read_with, skipping};

const TIME: &str = "2026-01-02T03:04:05.678Z";

fn outcome(json: &str) -> Result<Packument, ReadError> {
    let mut reader = PackumentReader::new(Selection::default());
    reader.push(json.as_bytes())?;
    reader.finish()
}

#[test]
fn a_wholly_unpublished_package_has_no_versions_and_perhaps_no_rev() {
    let packument = read(format!(
        r#"{{"time":{{"1.0.0":"{TIME}","unpublished":{{"time":"{TIME}","versions":["1.0.0"]}}}}}}"#
    ));
    assert_eq!(packument.unpublished.unwrap().time.unwrap().to_string(), TIME);
    assert_eq!(
        (packument.has_versions, packument.rev, packument.only_in_time),
        (false, None, vec!["1.0.0".into()])
    );
    assert_eq!(read(r#"{"time":{"unpublished":"yes"}}"#).unpublished, None);
}

#[test]
fn versions_are_read_without_a_rev_a_name_or_a_time() {
    let packument = read(r#"{"versions":{"1.0.0":{},"0.0.1-security":{}}}"#);
    assert_eq!(keys(&packument), ["1.0.0", "0.0.1-security"]);
    assert!(packument.has_versions && !packument.identified && packument.rev.is_none());
}

#[test]
fn time_may_come_before_or_after_versions_and_need_not_agree_with_it() {
    let versions = r#""versions":{"1.0.0":{},"2.0.0":{},"3.0.0":{}}"#;
    let time = format!(
        r#""time":{{"created":"{TIME}","modified":"{TIME}","0.9.0":"{TIME}","1.0.0":"{TIME}","2.0.0":"later"}}"#
    );
    for json in [format!("{{{versions},{time}}}"), format!("{{{time},{versions}}}")] {
        let packument = read(json);
        let times: Vec<_> = packument.versions.iter().map(|version| version.time.as_deref()).collect();
        assert_eq!(times, [Some(TIME), None, None]);
        assert_eq!(packument.only_in_time, ["0.9.0"]);
        assert_eq!(packument.modified.unwrap().to_string(), TIME);
    }
}

#[test]
fn skipped_keys_are_counted_and_otherwise_left_out() {
    let packument =
        read_with(skipping(["1", "0"]), r#"{"versions":{"\u0031":{},"2":{}},"time":{"0":"","1":""}}"#);
    assert_eq!((keys(&packument), packument.version_count, packument.only_in_time.len()), (vec!["2"], 2, 0));
}

#[test]
fn the_key_is_the_version_however_odd_and_whatever_the_manifest_says() {
    let packument = read(
        r#"{"versions":{"1.0.2rc1":{"version":"9"},"1.0.1000000000000000000":null,"":"x","created":[]}}"#,
    );
    assert_eq!(keys(&packument), ["1.0.2rc1", "1.0.1000000000000000000", "", "created"]);
}

#[test]
fn keys_of_any_length_stay_distinct_and_keep_their_time() {
    for length in [5000, 500_000] {
        let [a, b] = ["a", "b"].map(|end| "1".repeat(length) + end);
        let packument =
            read(format!(r#"{{"versions":{{"{a}":{{}},"{b}":{{}}}},"time":{{"{b}":"{TIME}"}}}}"#));
        let [first, second] = &packument.versions[..] else { panic!("{packument:?}") };
        assert!(first.key.len() <= MAX_VERSION_BYTES && first.time.is_none() && second.time.is_some());
        assert!(length > 5000 || first.key == bounded_version(a));
    }
}

#[test]
fn a_deleted_document_is_not_identified() {
    let identified = |more| read(format!(r#"{{"_id":"a","name":"another"{more}}}"#)).identified;
    assert!(identified("") && identified(r#","_deleted":false,"error":"not_found""#));
    assert!(!identified(r#","_deleted":true"#) && !identified(r#","error":"not_found","reason":"deleted""#));
}

#[test]
fn a_manifest_cannot_pose_as_the_document() {
    let packument = read(
        r#"{"_rev":"1-a","versions":{"1":{"_rev":"9-z","versions":{"2":{}},"time":{"unpublished":{}}}},"readme":"\",\"_rev\":\"8\\"}"#,
    );
    assert_eq!(
        (keys(&packument), packument.rev.as_deref(), &packument.unpublished),
        (vec!["1"], Some("1-a"), &None)
    );
}

#[test]
fn the_last_of_two_equal_keys_counts() {
    let packument = read(r#"{"versions":{"0":{}},"versions":{"1":{"license":"MIT"},"1":{"gypfile":true}}}"#);
    assert_eq!(
        packument.versions,
        [Version { key: "1".into(), install_scripts: true, ..Version::default() }]
    );
    assert_eq!(packument.version_count, 1);
}

#[test]
fn what_is_not_one_whole_object_is_an_error() {
    for json in ["<html>", "[]", "\"Not found\"", "null"] {
        assert_eq!(outcome(json), Err(ReadError::NotAnObject));
    }
    for (json, offset) in [("{}{}", 2), (r#"{"a" 1}"#, 5), (r#"{"a":1,}"#, 7), (r#"{"versions":{]}"#, 13)] {
        assert_eq!(outcome(json), Err(ReadError::Syntax(offset)));
    }
    let whole = r#"{"versions":{"1":{"a":[1,"}"],"license":"M\"T"}},"b":true}"#;
    for length in 0..whole.len() {
        assert_eq!(outcome(&whole[..length]), Err(ReadError::CutOff));
    }
}

/// Reads again and again, as the processor does. Returns how many versions each reading gave.
fn drain(count: usize, manifest: &str, time_first: bool) -> Vec<usize> {
    let members =
        |value: &str| (0..count).map(|n| format!(r#""1.0.{n}":{value}"#)).collect::<Vec<_>>().join(",");
    let mut parts = [
        format!(r#""time":{{{}}}"#, members(&format!("\"{TIME}\""))),
        format!(r#""versions":{{{}}}"#, members(manifest)),
    ];
    parts.rotate_left(usize::from(!time_first));
    let json = format!("{{{}}}", parts.join(","));
    let (mut returned, mut sizes) = (Vec::new(), Vec::new());
    loop {
        let packument = read_with(skipping(&returned), &json);
        assert_eq!((packument.version_count, packument.only_in_time.len()), (count, 0));
        assert!(!packument.versions.is_empty());
        assert!(packument.versions.iter().all(|version| version.time.is_some() && version.tarball.is_some()));
        sizes.push(packument.versions.len());
        returned.extend(packument.versions.into_iter().map(|version| version.key));
        if !packument.overflowed {
            assert_eq!(returned.len(), count);
            return sizes;
        }
    }
}

#[test]
fn too_many_versions_come_whole_over_several_readings() {
    for time_first in [false, true] {
        let sizes = drain(50_000, r#"{"dist":{"tarball":"x"}}"#, time_first);
        assert!(sizes.len() == 2 && sizes[0] > 20_000, "{sizes:?}");
    }
}

#[test]
fn large_manifests_stay_within_the_bound_even_when_time_has_admitted_them() {
    for time_first in [false, true] {
        let sizes = drain(8000, &format!(r#"{{"dist":{{"tarball":"{}"}}}}"#, "x".repeat(4000)), time_first);
        assert!(sizes.iter().all(|versions| versions * 4000 < 24_000_000), "{sizes:?}");
    }
}

#[test]
fn a_construct_among_many_other_versions_is_found_with_its_time_in_either_order() {
    let members = |value: &str| (0..50_000).map(|n| format!(r#""{n}":{value},"#)).collect::<String>();
    let versions = format!(r#""versions":{{{}"last":{{"\u006asii":1,"keywords":["cdk"]}}}}"#, members("{}"));
    let time = format!(r#""time":{{{}"last":"{TIME}"}}"#, members("0"));
    let constructs = |selection| Selection { detect_constructs: true, constructs_only: true, ..selection };

    let usual = read_with(constructs(Selection::default()), format!("{{{versions},{time}}}"));
    assert_eq!((keys(&usual), usual.version_count, usual.overflowed), (vec!["last"], 50_001, false));
    assert_eq!(usual.versions[0].time.as_deref(), Some(TIME));

    let time_first = format!("{{{time},{versions}}}");
    let first = read_with(constructs(Selection::default()), &time_first);
    let second = read_with(constructs(skipping(keys(&first))), &time_first);
    assert!(first.overflowed && !second.overflowed);
    assert_eq!(second.versions.last(), usual.versions.last());
}
