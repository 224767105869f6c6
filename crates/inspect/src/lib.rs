//! Reads a tarball, and says what a release changed in its code. The rules are in docs/signals.md.
//!
//! Nothing is unpacked to disk or run, and nothing here opens a file or a connection.
//!
//! 1. A [`Reader`] is fed a tarball's bytes as they arrive, and gives a [`Summary`]. It verifies the hash
//!    and keeps to the [`Limits`]. Only a wrong hash is an error. A tarball that is damaged or past a
//!    limit still has a summary, which gives `odd-archive`. Reading costs a few times the CPU of
//!    inflating, so an async caller uses [`read_download`].
//! 2. A summary can be stored ([`Summary::encode`], [`Summary::decode`]), so that the next release costs
//!    one download. It takes about 100 bytes for each file.
//! 3. [`compare`] is a pure function from two summaries to an [`Inspection`], which holds the `signals`
//!    and the `changes` of `version.inspected`. Those types live in `npmtail_model::signals`, and their
//!    words in `npmtail_model::event::describe::{tarball_changes, finding}`. [`Inspection::add`] takes a
//!    finding from elsewhere, such as the install script of a new dependency.
//! 4. [`FAILING`] lists the signals that fail `check` by default.
//! 5. [`patch`] makes a unified diff of two tarballs that is safe to print.
//!
//! ```
//! use npmtail_inspect::{Inspection, Published, Reader, Summary, Verifier, WrongHash, compare};
//! use npmtail_model::packument::Version;
//!
//! fn inspect(
//!     name: &str,
//!     version: &Version,
//!     download: &[&[u8]],
//!     old: Option<&Summary>,
//! ) -> Result<Inspection, WrongHash> {
//!     let mut reader = Reader::new(Verifier::new(version.integrity.as_deref(), version.shasum.as_deref()));
//!     for piece in download {
//!         reader.feed(piece);
//!         if !reader.wants_more() {
//!             break;
//!         }
//!     }
//!     Ok(compare(old, &reader.finish()?, Some(Published { name, version })))
//! }
//! ```

mod archive;
mod compare;
mod download;
mod excerpt;
mod file;
mod gzip;
mod hosts;
mod lexer;
mod limits;
mod manifest;
mod patch;
mod reader;
mod scan;
mod signals;
mod summary;
mod verify;

pub use compare::{FileChange, Published, compare, file_changes};
pub use download::{Downloaded, read_download};
pub use limits::Limits;
pub use npmtail_model::signals::{Finding, Inspection, Listing, Signal, TarballChanges};
pub use patch::{FilePatch, Patch, PatchLimits, patch};
pub use reader::{Reader, WrongHash, summarize};
pub use signals::FAILING;
pub use summary::Summary;
pub use verify::Verifier;
