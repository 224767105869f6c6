//! A page keeps the feed port's contract, and drops no row in silence.
#![no_main]

use serde_json::Value;

const SINCE: u64 = 10;
const LIMIT: usize = 5;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(page) = npmtail_npm::read_page(body, SINCE, LIMIT) else { return };
    let returned = page.entries.len() + page.unreadable.len();
    assert!(returned <= LIMIT && page.entries.is_sorted_by_key(|entry| entry.seq));
    assert!(page.entries.iter().all(|entry| entry.seq > SINCE && !entry.id.is_empty()));
    if let Ok(document) = serde_json::from_slice::<Value>(body) {
        let rows = document["results"].as_array().into_iter().flatten();
        assert!(returned >= rows.filter(|row| row["seq"].as_u64() > Some(SINCE)).count().min(LIMIT));
    }
});
