//! Construct Hub's three stored objects are read or refused without a panic, and no line of its state vanishes.
#![no_main]
#![allow(dead_code, reason = "the readers are private to their crate, so their files are included whole")]

#[path = "../../crates/hub/src/objects.rs"]
mod objects;
#[path = "../../crates/hub/src/stored.rs"]
mod stored;

libfuzzer_sys::fuzz_target!(|object: &[u8]| {
    let _ = (stored::read_marker(object), stored::read_known_versions(object));
    if let (Ok(state), Ok(text)) = (stored::read_state(object), str::from_utf8(object)) {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("w "));
        let kept =
            state.receipts.len() + state.checkpoints.len() + state.laggy.len() + state.unreadable.len();
        assert!(kept + 1 >= lines.count());
    }
});
