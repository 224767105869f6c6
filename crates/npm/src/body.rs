//! Bodies in pieces, under a deadline and a size limit.

use std::time::Duration;

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress, Status};
use npmtail_core::ports::NpmError;
use reqwest::Response;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderValue};
use tokio::time::Instant;

use crate::http::{Limits, root_cause};
use crate::status::text;

/// Small enough to stay in the processor's cache between inflating and reading.
const PIECE_BYTES: usize = 64 << 10;
const YIELD_EVERY_BYTES: u64 = 512 << 10;

/// With any other `Accept`, the registry may send the abbreviated packument, which has no `time`.
pub(crate) fn json_headers() -> HeaderMap {
    HeaderMap::from_iter([
        (ACCEPT, HeaderValue::from_static("application/json")),
        (ACCEPT_ENCODING, HeaderValue::from_static("gzip")),
    ])
}

/// The bytes as they were sent.
pub(crate) struct Wire {
    response: Response,
    stall: Duration,
    wait_left: Duration,
    size: Size,
}

impl Wire {
    pub(crate) fn new(response: Response, limits: &Limits, max_bytes: u64) -> Result<Self, NpmError> {
        Size::up_to(max_bytes).add(response.content_length().unwrap_or(0))?;
        Ok(Self { response, stall: limits.stall, wait_left: limits.body_wait, size: Size::up_to(max_bytes) })
    }

    /// Only the time spent in here counts against the deadline, not the caller's between two pieces.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, NpmError> {
        let began = Instant::now();
        let problem = match tokio::time::timeout(self.stall.min(self.wait_left), self.response.chunk()).await
        {
            Ok(Ok(None)) => return Ok(None),
            Ok(Ok(Some(piece))) => {
                self.size.add(piece.len() as u64)?;
                self.earn(piece.len());
                self.wait_left = self.wait_left.saturating_sub(began.elapsed());
                if !self.wait_left.is_zero() {
                    return Ok(Some(piece));
                }
                "came too slowly".to_owned()
            }
            Ok(Err(error)) => format!("was cut off: {}", root_cause(error)),
            Err(_) if self.wait_left < self.stall => "came too slowly".to_owned(),
            Err(_) => format!("stalled for {:?}", self.stall),
        };
        Err(NpmError::Unreachable(format!("the body {problem}")))
    }

    /// A wait also includes other tasks' turns on a busy processor, so progress buys time.
    fn earn(&mut self, bytes: usize) {
        self.wait_left = self.wait_left.saturating_add(Duration::from_micros(bytes as u64));
    }
}

struct Size {
    bytes: u64,
    max: u64,
}

impl Size {
    fn up_to(max: u64) -> Self {
        Self { bytes: 0, max }
    }

    fn add(&mut self, bytes: u64) -> Result<(), NpmError> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.max {
            let max = self.max as f64 / 1e6;
            return Err(NpmError::Malformed(format!("the body is larger than the limit of {max} MB")));
        }
        Ok(())
    }
}

/// Hands the inflated body to `take` piece by piece, and lets other tasks run in between.
pub(crate) async fn read_inflated(
    response: Response,
    limits: &Limits,
    max_bytes: u64,
    mut take: impl FnMut(&[u8]) -> Result<(), NpmError>,
) -> Result<(), NpmError> {
    let mut gzip = is_gzip(response.headers())?.then(Gzip::new);
    let mut wire = Wire::new(response, limits, max_bytes)?;
    let mut size = Size::up_to(max_bytes);
    let mut yielded_at = 0;
    while let Some(received) = wire.next().await? {
        let mut rest = &received[..];
        loop {
            let piece = match &mut gzip {
                Some(gzip) => gzip.inflate(&mut rest).inspect(|piece| wire.earn(piece.len()))?,
                None => rest.split_off(..rest.len().min(PIECE_BYTES)).unwrap_or_default(),
            };
            if piece.is_empty() && rest.is_empty() {
                break;
            }
            size.add(piece.len() as u64)?;
            take(piece)?;
            if size.bytes - yielded_at >= YIELD_EVERY_BYTES {
                yielded_at = size.bytes;
                tokio::task::yield_now().await;
            }
        }
    }
    if gzip.is_some_and(|gzip| !gzip.ended) {
        return Err(NpmError::Unreachable("the body was cut off: its gzip stream has no end".into()));
    }
    Ok(())
}

fn is_gzip(headers: &HeaderMap) -> Result<bool, NpmError> {
    match text(headers, CONTENT_ENCODING).unwrap_or_default().to_ascii_lowercase().as_str() {
        "" | "identity" => Ok(false),
        "gzip" | "x-gzip" => Ok(true),
        other => Err(NpmError::Malformed(format!("the body is encoded as {other:.40}, not as gzip"))),
    }
}

struct Gzip {
    stream: Decompress,
    output: Box<[u8]>,
    /// The last member's checksum has been verified.
    ended: bool,
}

impl Gzip {
    fn new() -> Self {
        Self { stream: Decompress::new_gzip(15), output: vec![0; PIECE_BYTES].into(), ended: false }
    }

    /// Consumes some of `input`, or returns some output, unless both are exhausted.
    fn inflate(&mut self, input: &mut &[u8]) -> Result<&[u8], NpmError> {
        if self.ended {
            if input.is_empty() {
                return Ok(&[]);
            }
            self.stream = Decompress::new_gzip(15);
        }
        let before = (self.stream.total_in(), self.stream.total_out());
        let status = self.stream.decompress(input, &mut self.output, FlushDecompress::None);
        let read = (self.stream.total_in() - before.0) as usize;
        let written = (self.stream.total_out() - before.1) as usize;
        match status {
            Ok(status) if read + written > 0 || input.is_empty() => self.ended = status == Status::StreamEnd,
            _ => return Err(NpmError::Malformed("the body's gzip stream is damaged".into())),
        }
        *input = &input[read..];
        Ok(&self.output[..written])
    }
}
