//! A watched file gives names that can be fetched and ranges that can be asked, and all that it says is safe to print.
#![no_main]

use npmtail_lists::WatchFile;
use npmtail_model::names::is_addressable;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match WatchFile::parse("watch", bytes) {
        Ok(file) => {
            assert!(!file.packages().is_empty());
            for name in file.names() {
                assert!(is_addressable(name) && file.watched_by("watch", name, "1.2.3").is_some());
            }
            assert!(file.warnings().count() >= file.entries_not_understood());
            assert!(!(file.summary() + &file.warnings().lines().concat()).contains(char::is_control));
        }
        Err(error) => assert!(error.line > 0 && !error.problem.contains(char::is_control)),
    }
});
