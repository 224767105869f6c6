//! A unified diff of two tarballs that is safe to print, and can be read even for a minified file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::io::{self, Read, Seek};
use std::mem::take;
use std::time::{Duration, Instant};

use npmtail_model::event::describe::bytes;
use npmtail_model::text::printable;
use serde::Serialize;
use sha2::{Digest, Sha256};
use similar::TextDiff;

use crate::archive::{Archive, Visitor};
use crate::excerpt;
use crate::file::{self, HEAD_BYTES, Kind};
use crate::limits::Limits;

/// A file with a longer line is folded.
const MAX_LINE_BYTES: usize = 500;
const PIECE_BYTES: usize = 64 * 1024;
const FOLDED_LINE_BYTES: usize = 160;
/// After this time a diff is still right, but may be longer than it needs to be.
const SEARCH_TIME: Duration = Duration::from_secs(2);

/// What bounds a patch's length, and the memory that making it takes.
#[derive(Clone, Copy)]
pub struct PatchLimits {
    /// The patch ends after about this much.
    pub patch_bytes: usize,
    /// A larger file is only named.
    pub file_bytes: usize,
    /// Once this much of one tarball's changed files is held, further files are only named.
    pub held_bytes: usize,
}

impl PatchLimits {
    pub const FOR_A_TERMINAL: Self =
        Self { patch_bytes: 100_000_000, file_bytes: 16_000_000, held_bytes: 64_000_000 };
    /// A server makes the patch beside the follower, and a browser has to draw it.
    pub const FOR_A_PAGE: Self =
        Self { patch_bytes: 2_000_000, file_bytes: 4_000_000, held_bytes: 16_000_000 };
}

/// In all of its text, a character that could steer a terminal is written as `\uXXXX`.
#[derive(Debug, Default, Serialize)]
pub struct Patch {
    pub files: Vec<FilePatch>,
    /// Sentences on what is left out.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct FilePatch {
    pub path: String,
    /// The file's part of the unified diff, with its heading.
    pub patch: String,
}

impl fmt::Display for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.iter().try_for_each(|file| f.write_str(&file.patch))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "# {note}"))
    }
}

/// The changes from the tarball `old` to `new`, file by file. Without `old`, every file is new.
pub fn patch<Tarball: Read + Seek>(
    old: Option<Tarball>,
    mut new: Tarball,
    limits: PatchLimits,
) -> io::Result<Patch> {
    // The first pass learns which files differ, so that the others need to hold only those.
    let new_digests = Files::read(&mut new, None, limits)?;
    let old = match old {
        Some(mut old) => Files::read(&mut old, Some(&new_digests.entries), limits)?,
        None => Files::default(),
    };
    let new = Files::read(&mut new, Some(&old.entries), limits)?;

    let mut patch = Patch::default();
    for (side, files) in [("old", &old), ("new", &new)] {
        if let Some(reason) = &files.stopped {
            patch.notes.push(format!("The {side} tarball was not read to its end: {reason}."));
        }
    }
    let deadline = Instant::now() + SEARCH_TIME;
    let mut room = limits.patch_bytes;
    for path in BTreeSet::from_iter(old.entries.keys().chain(new.entries.keys())) {
        let before = old.entries.get(path);
        let after = new.entries.get(path);
        if before.map(|entry| &entry.digest) == after.map(|entry| &entry.digest) {
            continue;
        }
        let mut text = String::new();
        write_file(&mut text, path, before, after, deadline);
        let is_cut = text.len() > room;
        if is_cut {
            text.truncate(memchr::memrchr(b'\n', &text.as_bytes()[..room]).map_or(0, |end| end + 1));
        }
        room -= text.len();
        patch.files.push(FilePatch { path: printable(path).into_owned(), patch: text });
        if is_cut {
            let limit = bytes(limits.patch_bytes as u64);
            patch.notes.push(format!("The rest is left out, as the patch is over {limit}."));
            break;
        }
    }
    Ok(patch)
}

fn write_file(
    text: &mut String,
    path: &str,
    before: Option<&Entry>,
    after: Option<&Entry>,
    deadline: Instant,
) {
    let shown = printable(path);
    let old_name = before.map_or_else(|| "/dev/null".to_owned(), |_| format!("a/{shown}"));
    let new_name = after.map_or_else(|| "/dev/null".to_owned(), |_| format!("b/{shown}"));
    let [Some(old), Some(new)] =
        [before, after].map(|entry| entry.map_or(Some(&[][..]), |it| it.content.as_deref()))
    else {
        let _ = writeln!(text, "Files {old_name} and {new_name} differ, and are too large to show");
        return;
    };
    if is_binary(path, old) || is_binary(path, new) {
        let _ = writeln!(text, "Binary files {old_name} and {new_name} differ");
        return;
    }
    let mut sides = [old, new].map(inert);
    if sides.iter().any(|side| side.lines().any(|line| line.len() > MAX_LINE_BYTES)) {
        let _ = writeln!(text, "# Long lines of {shown} are folded, and the line numbers count the pieces.");
        sides = sides.map(|side| folded(&side));
    }
    let diff = TextDiff::configure().deadline(deadline).diff_lines(sides[0].as_str(), sides[1].as_str());
    let _ = write!(text, "--- {old_name}\n+++ {new_name}\n{}", diff.unified_diff());
}

/// A script is shown whatever it holds, or one zero byte in a comment would hide it.
fn is_binary(path: &str, content: &[u8]) -> bool {
    let head = &content[..content.len().min(HEAD_BYTES)];
    head.contains(&0) && !Kind::of(path, head).is_script()
}

/// The content with no invisible or active character but tabs and line endings.
fn inert(content: &[u8]) -> String {
    let mut text = String::with_capacity(content.len());
    for piece in String::from_utf8_lossy(content).split_inclusive(['\n', '\t']) {
        let body = piece.strip_suffix("\r\n").or_else(|| piece.strip_suffix(['\n', '\t'])).unwrap_or(piece);
        text.push_str(&printable(&excerpt::visible(body)));
        text.push_str(&piece[body.len()..]);
    }
    text
}

/// Breaks long lines after each statement, so that a small change to a minified file makes a small diff.
fn folded(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for line in text.lines() {
        if line.len() <= MAX_LINE_BYTES {
            result.extend([line, "\n"]);
            continue;
        }
        for mut statement in line.split_inclusive([';', '{']) {
            while !statement.is_empty() {
                let (piece, rest) = statement.split_at(statement.floor_char_boundary(FOLDED_LINE_BYTES));
                result.extend([piece, "\n"]);
                statement = rest;
            }
        }
    }
    result
}

struct Entry {
    digest: String,
    /// `None` if it is not needed, or too large to hold.
    content: Option<Vec<u8>>,
}

#[derive(Default)]
struct Files {
    entries: BTreeMap<String, Entry>,
    stopped: Option<String>,
}

impl Files {
    /// Holds the content of the files that differ from `others`. Without `others` it holds none.
    fn read(
        tarball: &mut (impl Read + Seek),
        others: Option<&BTreeMap<String, Entry>>,
        limits: PatchLimits,
    ) -> io::Result<Self> {
        let collector = Collector {
            others,
            max_file_bytes: limits.file_bytes,
            room: limits.held_bytes,
            ..Collector::default()
        };
        let mut archive = Archive::new(collector, Limits::default());
        let mut piece = vec![0; PIECE_BYTES];
        tarball.rewind()?;
        while let length @ 1.. = tarball.read(&mut piece)? {
            archive.feed(&piece[..length]);
        }
        let (collector, oddities) = archive.finish();
        Ok(Self { entries: collector.entries, stopped: oddities.stopped })
    }
}

#[derive(Default)]
struct Collector<'a> {
    others: Option<&'a BTreeMap<String, Entry>>,
    entries: BTreeMap<String, Entry>,
    max_file_bytes: usize,
    /// How much more content may be held.
    room: usize,
    path: String,
    hash: Sha256,
    content: Vec<u8>,
}

impl Visitor for Collector<'_> {
    fn begin(&mut self, path: String) {
        self.path = path;
        self.content.clear();
    }

    fn content(&mut self, piece: &[u8]) {
        self.hash.update(piece);
        if self.others.is_some() && self.content.len() <= self.max_file_bytes {
            self.content.extend_from_slice(piece);
        }
    }

    fn end(&mut self) {
        let digest = file::digest(take(&mut self.hash));
        let is_same = |other: &Entry| other.digest == digest;
        let differs = self.others.is_some_and(|others| !others.get(&self.path).is_some_and(is_same));
        let fits = self.content.len() <= self.max_file_bytes.min(self.room);
        let content = (differs && fits).then(|| self.content.clone());
        self.room -= content.as_ref().map_or(0, Vec::len);
        self.entries.insert(take(&mut self.path), Entry { digest, content });
    }
}
