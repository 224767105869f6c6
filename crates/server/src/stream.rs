//! `/events/stream`: server-sent events. A message's id is its offset and the log's identity, as in `41-9f3c…`.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use npmtail_log::{Logged, Start};
use npmtail_model::text::json_line;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::connections::Connection;
use crate::error::ApiError;
use crate::memory::{Allowance, holding};
use crate::query::{ReadRequest, STREAM_PARAMETERS, invalid, parse_after};
use crate::reader::Reader;
use crate::routes::App;
use crate::tail::{Place, STEP_BYTES};

/// This is well within the minute after which proxies close a silent connection.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

struct Stream {
    reader: Reader,
    log: String,
    /// The last chunk holds this lock until it is written, so a client that stops reading has one chunk at most.
    unwritten: Arc<Mutex<()>>,
    _place: Place,
}

pub(crate) async fn open(
    State(app): State<Arc<App>>,
    Extension(connection): Extension<Connection>,
    Query(pairs): Query<Vec<(String, String)>>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let mut query = ReadRequest::parse(pairs, &STREAM_PARAMETERS, Start::Newest, &app)?.query;
    // A client that reconnects sends its first URL again, so the header outranks that.
    if let Some(id) = headers.get("last-event-id").filter(|id| !id.is_empty()) {
        let id = String::from_utf8_lossy(id.as_bytes());
        let (start, log) = parse_after(&id).map_err(|why| invalid("Last-Event-ID", &id, &why))?;
        query.start = start;
        query.log = log.or(query.log);
    }
    query.max_bytes = STEP_BYTES;
    let has_offset = matches!(query.start, Start::After(_));
    let place = app.tail.admit(&connection)?;
    let (reader, page, allowance) = Reader::open(app.tail.clone(), app.clock.clone(), query).await?;
    if reader.is_finished && page.events.is_empty() {
        // This is the only reply after which an EventSource stops without an error.
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let log = page.log;
    let mut opening = "retry: 1000\n\n".to_owned();
    if !has_offset && page.events.is_empty() {
        // Without an id, a client that reconnected before its first event would miss what came in between.
        // Some clients ignore an id that has no data, and no client passes a named event to `onmessage`.
        let next = page.next;
        let data = format!("{{\"log\":{},\"next\":{next}}}", json_line(&log));
        let _ = write!(opening, "event: position\nid: {next}-{log}\ndata: {data}\n\n");
    }
    for event in &page.events {
        write_event(&mut opening, event, &log);
    }
    let open = Stream { reader, log, unwritten: Arc::default(), _place: place };
    let opening = open.seal(opening, allowance).await;
    let chunks = stream::iter([opening]).chain(stream::unfold(open, Stream::next_chunk));
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response())
}

impl Stream {
    async fn seal(&self, mut chunk: String, allowance: Allowance) -> Bytes {
        chunk.shrink_to_fit();
        let allowance = allowance.cut_to(chunk.len());
        holding(chunk, (allowance, self.unwritten.clone().lock_owned().await))
    }

    /// Puts many messages into one write, which axum's `Sse` does not do. An error ends the stream, and the client
    /// is told of the error when it reconnects.
    async fn next_chunk(mut self) -> Option<(Bytes, Self)> {
        drop(self.unwritten.lock().await);
        let until = Instant::now() + KEEP_ALIVE;
        let mut chunk = String::new();
        while !self.reader.is_finished {
            let write = |event: &Logged| write_event(&mut chunk, event, &self.log);
            let allowance = if self.reader.is_behind {
                let (page, allowance) = self.reader.catch_up().await.ok()?;
                page.events.iter().for_each(write);
                allowance
            } else {
                timeout_at(until, self.reader.take_live(write)).await.unwrap_or_default()
            };
            if chunk.is_empty() && Instant::now() >= until {
                // The id moves a filtered reader's place on, so that pruning does not overtake it.
                chunk = format!(": still here\nid: {}-{}\n\n", self.reader.next, self.log);
            }
            if !chunk.is_empty() {
                return Some((self.seal(chunk, allowance).await, self));
            }
        }
        None
    }
}

fn write_event(chunk: &mut String, event: &Logged, log: &str) {
    let _ = write!(chunk, "id: {}-{log}\ndata: {}\n\n", event.offset, event.json);
}
