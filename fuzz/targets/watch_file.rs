//! A watch file gives names that can be fetched, or an error that is safe to print.
#![no_main]

use npmtail_core::names::is_addressable;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    match npmtail_lists::watched_names("watch", file) {
        Ok(names) => assert!(!names.is_empty() && names.iter().all(|name| is_addressable(name))),
        Err(error) => assert!(error.line > 0 && !error.problem.contains(char::is_control)),
    }
});
