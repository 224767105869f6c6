//! Reads a packument as it arrives, in bounded memory, whatever a publisher has put in it.
//!
//! `scanner` finds the JSON's structure, `skipping` passes over what is not wanted and `text` decodes strings.
//! `document` and `manifest` say which values matter and what they mean, and `records` holds the result.

mod document;
mod manifest;
mod records;
mod scanner;
mod skipping;
mod text;

use npmtail_core::packument::{Packument, Selection, Version};
use npmtail_core::ports::NpmError;

use document::Document;
use manifest::Manifest;
use scanner::Scanner;

pub(crate) const MAX_REV_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("the reply is not a JSON object")]
    NotAnObject,
    #[error("the reply is not valid JSON at byte {0}")]
    Syntax(u64),
    #[error("the body was cut off: its JSON has no end")]
    CutOff,
}

impl From<ReadError> for NpmError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::CutOff => Self::Unreachable(error.to_string()),
            _ => Self::Malformed(error.to_string()),
        }
    }
}

/// Valid JSON gives the same result however it is split. Of two equal keys the last counts, as in
/// JavaScript, except that `version_count` counts a repeated key twice if it is left out.
pub struct PackumentReader(Scanner<Document>);

impl PackumentReader {
    pub fn new(selection: Selection) -> Self {
        Self(Scanner::new(Document::new(selection)))
    }

    pub fn push(&mut self, piece: &[u8]) -> Result<(), ReadError> {
        self.0.push(piece)
    }

    pub fn finish(self) -> Result<Packument, ReadError> {
        self.0.finish().map(Document::into_packument)
    }
}

/// Reads a document that is a single manifest.
pub(crate) struct VersionReader(Scanner<Manifest>);

impl VersionReader {
    pub(crate) fn new() -> Self {
        Self(Scanner::new(Manifest::standalone()))
    }

    pub(crate) fn push(&mut self, piece: &[u8]) -> Result<(), ReadError> {
        self.0.push(piece)
    }

    /// `None` if the manifest has no `version`.
    pub(crate) fn finish(self) -> Result<Option<Version>, ReadError> {
        Ok(Some(self.0.finish()?.take()).filter(|version| !version.key.is_empty()))
    }
}
