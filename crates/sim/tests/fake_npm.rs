use std::io::{Read, Write};
use std::net::TcpStream;

use npmtail_sim::{FakeNpm, Fault};
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

struct Response {
    status: u16,
    head: String,
    body: Vec<u8>,
}

impl Response {
    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

fn get(url: &str, headers: &str) -> Response {
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut connection = TcpStream::connect(host).unwrap();
    write!(connection, "GET /{path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n{headers}\r\n").unwrap();
    let mut bytes = Vec::new();
    connection.read_to_end(&mut bytes).unwrap();
    let end = bytes.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
    let head = String::from_utf8_lossy(&bytes[..end]).into_owned();
    Response { status: head[9..12].parse().unwrap(), head, body: bytes[end + 4..].to_vec() }
}

fn rows(feed_url: &str) -> Vec<String> {
    let page = get(&format!("{feed_url}_changes?since=0"), "").json();
    let row = |row: &Value| format!("{} {}", row["seq"], row["id"].as_str().unwrap());
    page["results"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_package_has_one_entry_and_a_held_one_appears_behind_newer_ones() {
    let npm = FakeNpm::new();
    let server = npm.serve().unwrap();
    npm.publish("a", "1.0.0");
    npm.hold_entry("late");
    npm.publish("late", "1.0.0");
    npm.publish("a", "1.0.1");
    assert_eq!(rows(server.feed_url()), ["9 a"]);
    npm.show_entry("late");
    assert_eq!(rows(server.feed_url()), ["6 late", "9 a"]);
    npm.renumber(2);
    assert_eq!(rows(server.feed_url()), ["1 late", "2 a"]);
    assert_eq!(get(server.feed_url(), "").json()["update_seq"], 2);
}

#[test]
fn the_feed_refuses_what_npm_refuses() {
    let server = FakeNpm::new().serve().unwrap();
    let changes = |query| get(&format!("{}_changes?{query}", server.feed_url()), "");
    for query in ["since=now", "feed=longpoll", "timeout=1", "include_docs=true", "limit=10001"] {
        assert_eq!(changes(query).status, 400, "{query}");
    }
    assert_eq!(changes("since=77&limit=10000").json(), json!({ "results": [], "last_seq": 77 }));
    assert_eq!(get(server.feed_url().trim_end_matches('/'), "").status, 404);
}

#[test]
fn a_packument_is_gzipped_has_an_etag_and_leads_to_its_tarball() {
    let npm = FakeNpm::new();
    npm.publish_with("@acme/widget", "1.0.0+b", json!({ "dist": { "integrity": null } }));
    let server = npm.serve().unwrap();
    let url = format!("{}@acme%2Fwidget", server.registry_url());
    let reply = get(&url, "accept-encoding: gzip\r\n");
    let packument: Value = serde_json::from_reader(flate2::read::GzDecoder::new(&reply.body[..])).unwrap();
    let dist = &packument["versions"]["1.0.0+b"]["dist"];
    let tarball = get(dist["tarball"].as_str().unwrap(), "").body;
    assert_eq!(dist["shasum"], hex::encode(Sha1::digest(tarball)));
    assert_eq!(dist["integrity"], Value::Null);

    let etag = reply.head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
    let conditional = format!("if-none-match: {etag}\r\n");
    assert_eq!(get(&url, &conditional).status, 304);
    npm.unpublish_package("@acme/widget");
    let gone = get(&url, &conditional).json();
    assert!(gone["time"]["unpublished"].is_object() && gone["_rev"].is_null() && gone["versions"].is_null());
    let requests = npm.requests();
    assert_eq!((requests.packuments, requests.not_modified, requests.tarballs), (3, 1, 1));
}

#[test]
fn a_loaded_packument_is_served_as_it_is_until_a_change_gets_past_the_cache() {
    let text = r#"{"_id":"old", "_rev":"7-ab", "versions":{"1.0.0":{"license":{"type":"ISC"}}}}"#;
    let npm = FakeNpm::new();
    let server = npm.serve().unwrap();
    let url = format!("{}old", server.registry_url());
    npm.load_packument(text).unwrap();
    npm.freeze_in_cache("old");
    npm.publish("old", "2.0.0");
    assert_eq!(get(&url, "").body, text.as_bytes());
    let fresh = get(&format!("{url}?write=true"), "").json();
    assert!(fresh["_rev"].as_str().unwrap().starts_with("8-"));
    assert_eq!(fresh["versions"]["1.0.0"]["license"]["type"], "ISC");
    assert_eq!(npm.published().len(), 2);
    npm.thaw("old");
    assert_eq!(get(&format!("{url}/latest"), "").json()["version"], "2.0.0");

    npm.fail("old", Fault::Throttled(7));
    assert!(get(&url, "").head.contains("retry-after: 7"));
    npm.fail("old", Fault::CutOff);
    let cut = get(&url, "");
    assert!(cut.status == 200 && !cut.body.is_empty() && !cut.body.ends_with(b"0\r\n\r\n"));
}
