//! The clients against scripted servers on loopback, and the reader against serde_json.

mod bodies;
mod connections;
mod feed;
mod manifests;
mod packuments;
mod plain_reading;
mod property;
mod registry;
mod server;
mod tarballs;
mod webhook;

use npmtail_core::packument::{Packument, Selection};
use npmtail_npm::PackumentReader;

fn read_with(selection: Selection, json: impl AsRef<[u8]>) -> Packument {
    let mut reader = PackumentReader::new(selection);
    for piece in json.as_ref().chunks(50_000) {
        reader.push(piece).unwrap();
    }
    reader.finish().unwrap()
}

fn read(json: impl AsRef<[u8]>) -> Packument {
    read_with(Selection { detect_constructs: true, ..Selection::default() }, json)
}

fn skipping<S: ToString>(keys: impl IntoIterator<Item = S>) -> Selection {
    Selection {
        skip: std::sync::Arc::new(keys.into_iter().map(|key| key.to_string()).collect()),
        ..Selection::default()
    }
}

fn keys(packument: &Packument) -> Vec<&str> {
    packument.versions.iter().map(|version| version.key.as_str()).collect()
}
