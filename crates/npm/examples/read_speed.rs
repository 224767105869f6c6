//! Times the reader against bare inflating, on a gzipped file with one packument a line:
//! `cargo run --release -p npmtail-npm --example read_speed -- packuments.jsonl.gz`.

use std::error::Error;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use flate2::read::MultiGzDecoder;
use npmtail_core::packument::{Packument, Selection};
use npmtail_npm::{PackumentReader, ReadError};

fn main() -> Result<(), Box<dyn Error>> {
    let gzipped = std::fs::read(std::env::args().nth(1).ok_or("usage: read_speed FILE.jsonl.gz")?)?;
    let mut text = String::new();
    MultiGzDecoder::new(&gzipped[..]).read_to_string(&mut text)?;
    let lines: Vec<&str> = text.lines().collect();
    let mut all_known = Vec::new();
    for line in &lines {
        let keys = read(line, Selection::default())?.versions.into_iter().map(|version| version.key);
        all_known.push(Selection { skip: std::sync::Arc::new(keys.collect()), ..Selection::default() });
    }
    let all_new = vec![Selection::default(); lines.len()];
    let profile = vec![
        Selection { detect_constructs: true, constructs_only: true, ..Selection::default() };
        lines.len()
    ];

    println!("{} packuments, {} MB; the best of nine runs", lines.len(), text.len() / 1_000_000);
    report("inflate alone", || io::copy(&mut MultiGzDecoder::new(&gzipped[..]), &mut io::sink()).map(drop))?;
    for (name, selections) in
        [("read, all known", all_known), ("read, all new", all_new), ("read, construct-hub", profile)]
    {
        report(name, || {
            lines
                .iter()
                .zip(&selections)
                .try_for_each(|(line, selection)| read(line, selection.clone()).map(drop))
        })?;
    }
    Ok(())
}

fn read(json: &str, selection: Selection) -> Result<Packument, ReadError> {
    let mut reader = PackumentReader::new(selection);
    json.as_bytes().chunks(64 << 10).try_for_each(|piece| reader.push(piece))?;
    reader.finish()
}

fn report<E>(name: &str, work: impl Fn() -> Result<(), E>) -> Result<(), E> {
    let mut best = Duration::MAX;
    for _ in 0..9 {
        let began = Instant::now();
        work()?;
        best = best.min(began.elapsed());
    }
    println!("{name:20} {:5} ms", best.as_millis());
    Ok(())
}
