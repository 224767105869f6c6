//! The changes feed.

use async_trait::async_trait;
use npmtail_core::names::rev_number;
use npmtail_core::ports::{Entry, Feed, MAX_PAGE, NpmError, Page};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use crate::body::{json_headers, read_inflated};
use crate::http::Http;
use crate::reader::MAX_REV_BYTES;
use crate::urls::below;

#[derive(Clone)]
pub struct FeedClient {
    http: Http,
    base: Url,
}

impl FeedClient {
    /// `base` is the folder that holds `_changes`.
    pub fn new(http: &Http, base: Url) -> Self {
        Self { http: http.clone(), base }
    }

    async fn fetch(&self, url: Url) -> Result<Vec<u8>, NpmError> {
        let response = self.http.get(url, json_headers(), Ok).await?;
        let mut body = Vec::new();
        let keep = |piece: &[u8]| {
            body.extend_from_slice(piece);
            Ok(())
        };
        read_inflated(response, &self.http.limits, self.http.limits.feed_bytes, keep).await?;
        Ok(body)
    }
}

#[async_trait]
impl Feed for FeedClient {
    async fn head(&self) -> Result<u64, NpmError> {
        #[derive(Deserialize)]
        struct Info<'a> {
            #[serde(borrow)]
            update_seq: &'a RawValue,
        }
        // The folder without its slash is a 404.
        let body = self.fetch(below(&self.base, &[""])).await?;
        sequence_number(document::<Info>(&String::from_utf8_lossy(&body))?.update_seq)
    }

    async fn changes(&self, since: u64, limit: usize) -> Result<Page, NpmError> {
        let limit = limit.clamp(1, MAX_PAGE);
        let mut url = below(&self.base, &["_changes"]);
        url.query_pairs_mut()
            .append_pair("since", &since.to_string())
            .append_pair("limit", &limit.to_string());
        read_page(&self.fetch(url).await?, since, limit)
    }
}

#[derive(Deserialize)]
struct Changes<'a> {
    #[serde(borrow)]
    results: Vec<Row<'a>>,
}

/// Each field is decoded on its own, so that an odd one costs as little as possible.
#[derive(Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    seq: &'a RawValue,
    id: Option<&'a RawValue>,
    changes: Option<&'a RawValue>,
    deleted: Option<&'a RawValue>,
}

/// Reads the reply to `_changes?since=SINCE&limit=LIMIT`.
pub fn read_page(body: &[u8], since: u64, limit: usize) -> Result<Page, NpmError> {
    let text = String::from_utf8_lossy(body);
    let rows =
        document::<Changes>(&text)?.results.into_iter().map(|row| Ok((sequence_number(row.seq)?, row)));
    let mut rows = rows.collect::<Result<Vec<_>, NpmError>>()?;
    rows.sort_by_key(|(seq, _)| *seq);
    if let Some((highest, _)) = rows.last().filter(|(highest, _)| *highest <= since) {
        return Err(NpmError::Malformed(format!(
            "the feed does not advance: asked for entries above {since}, it gave none above {highest}"
        )));
    }
    let mut page = Page::default();
    for (seq, row) in rows.into_iter().filter(|(seq, _)| *seq > since).take(limit) {
        match field::<String>(row.id).filter(|id| !id.is_empty()) {
            Some(id) => page.entries.push(Entry {
                seq,
                id,
                rev: highest_rev(row.changes),
                deleted: field(row.deleted) == Some(true),
            }),
            None => page.unreadable.push(seq),
        }
    }
    Ok(page)
}

fn highest_rev(changes: Option<&RawValue>) -> Option<String> {
    #[derive(Deserialize)]
    struct Change {
        rev: String,
    }
    let revs =
        field::<Vec<&RawValue>>(changes)?.into_iter().filter_map(|change| field::<Change>(Some(change)));
    revs.map(|change| change.rev).filter(|rev| rev.len() <= MAX_REV_BYTES).max_by_key(|rev| rev_number(rev))
}

fn field<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

/// The stores hold a sequence number in a signed 64-bit integer.
fn sequence_number(raw: &RawValue) -> Result<u64, NpmError> {
    let number = raw.get().trim_matches('"').parse::<i64>().ok().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| not_a_feed("a sequence number is not a whole number"))
}

fn document<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, NpmError> {
    if text.trim_start().starts_with(|first| first != '{') {
        return Err(not_a_feed("the reply is not a JSON object"));
    }
    serde_json::from_str(text).map_err(|error| {
        if error.is_eof() {
            NpmError::Unreachable("the body was cut off: its JSON has no end".into())
        } else {
            not_a_feed(&error.to_string())
        }
    })
}

fn not_a_feed(problem: &str) -> NpmError {
    NpmError::Malformed(format!("not an npm changes feed: {problem:.200}"))
}
