//! What must hold for any bytes at all. The fuzz target `tarball` checks the same.

use npmtail_inspect::{Reader, Signal, Summary, compare, patch, summarize};

pub fn assert_hold(tarball: &[u8]) {
    let whole = summarize(tarball);
    let mut reader = Reader::new(None);
    for piece in tarball.chunks(1 + tarball.len() % 97) {
        reader.feed(piece);
    }
    let in_pieces = reader.finish().unwrap();
    // Of a damaged stream, a few bytes more or less may be inflated.
    match whole.unread_because() {
        None => assert_eq!(in_pieces, whole),
        Some(_) => assert!(in_pieces.unread_because().is_some()),
    }
    assert_eq!(Summary::decode(&whole.encode()).as_ref(), Some(&whole));

    let beside_itself = compare(Some(&whole), &whole, None);
    assert!(beside_itself.signals.iter().all(|signal| *signal == Signal::OddArchive));
    let beside_nothing = compare(None, &whole, None);
    assert_eq!(beside_nothing.changes.added.count, whole.files().len());
    assert!(whole.unread_because().is_none() || beside_nothing.signals.contains(&Signal::OddArchive));

    let text = patch(None, std::io::Cursor::new(tarball), npmtail_inspect::PatchLimits::FOR_A_PAGE)
        .unwrap()
        .to_string()
        .replace("\r\n", "\n");
    assert!(!text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')), "{text:?}");
}
