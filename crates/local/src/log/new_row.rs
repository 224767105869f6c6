//! An event as a row of the log, made ready outside the transaction.

use npmtail_log::signals_column;
use npmtail_model::event::{Delivery, Event, EventKind};
use npmtail_model::filters::PublishedBy;
use npmtail_model::names::digest;

use super::packing::pack;

pub(crate) fn id_bytes(id: &str) -> Vec<u8> {
    hex::decode(id).unwrap_or_else(|_| id.into())
}

/// Stands for a publisher in an index, in three bytes. Two publishers may share one, since the filter has the last word.
pub(super) fn short_hash(text: &str) -> i32 {
    let [a, b, c, ..] = digest(&[text]);
    i32::from_be_bytes([a, b, c, 0]) >> 8
}

pub(crate) struct NewRow {
    pub(super) name: String,
    pub(super) id: Vec<u8>,
    pub(super) repeat: bool,
    /// The version, if the event is its `version.published`.
    pub(super) published: Option<String>,
    pub(super) json_bytes: usize,
    pub(super) kind: &'static str,
    pub(super) signals: String,
    pub(super) content: Content,
}

/// The columns that format 3 derives from an event's JSON.
pub(crate) struct Content {
    pub publisher: Option<i32>,
    pub trusted: Option<i32>,
    pub packed: Vec<u8>,
}

impl Content {
    pub fn new(json: &str, id: &[u8], name: &str, by: &PublishedBy) -> Self {
        Self {
            publisher: by.account.as_deref().map(short_hash),
            trusted: by.trusted_id.as_deref().map(short_hash),
            packed: pack(json, id, name),
        }
    }
}

impl NewRow {
    pub fn of(Delivery { event, repeat, .. }: &Delivery) -> Self {
        let kind = event.kind();
        let id = id_bytes(&event.id);
        let json = match event.offset {
            None => event.to_json(),
            Some(_) => Event { offset: None, ..event.clone() }.to_json(),
        };
        Self {
            name: event.name.clone(),
            repeat: *repeat,
            published: event.version.clone().filter(|_| kind == EventKind::VersionPublished),
            json_bytes: json.len(),
            kind: kind.name(),
            signals: signals_column(event),
            content: Content::new(&json, &id, &event.name, &PublishedBy::of_event(event)),
            id,
        }
    }
}
