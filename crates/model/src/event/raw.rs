//! An event as the JSON that was logged. A newer npmtail may have written it, so nothing in it is rewritten.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{EventKind, WatchedBy};
use crate::signals::{Changes, Signal};
use crate::text::json_line;

const WATCHED_BY: &str = "watchedBy";
const MORE_WATCHED_BY: &str = "moreWatchedBy";

/// The top-level fields of one event. Each is decoded only when it is asked for.
pub struct RawEvent<'a> {
    json: &'a str,
    fields: BTreeMap<String, &'a RawValue>,
}

impl<'a> RawEvent<'a> {
    /// Accepts any JSON object.
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        Ok(Self { json, fields: serde_json::from_str(json)? })
    }

    pub fn has(&self, key: &str) -> bool {
        self.fields.contains_key(key)
    }

    /// `None` if the field is absent, or is no `T`.
    pub fn field<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        let value: &'a RawValue = self.fields.get(key)?;
        serde_json::from_str(value.get()).ok()
    }

    /// `None` for a kind that this release does not know.
    pub fn kind(&self) -> Option<EventKind> {
        self.field::<&str>("type")?.parse().ok()
    }

    /// As [`super::Event::signals_if_known`]. Signals that this release does not know are left out.
    pub fn signals_if_known(&self) -> Option<Vec<Signal>> {
        if !self.has("signals") && !self.is_about_a_release() {
            return Some(Vec::new());
        }
        let names: Vec<String> = self.field("signals")?;
        Some(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The signals that the event's `changes` bear out. Any other comes from what the follower watches.
    pub fn signals_with_evidence(&self) -> Option<Vec<Signal>> {
        let changes: Changes = self.field("changes").unwrap_or_default();
        let mut signals = self.signals_if_known()?;
        signals.retain(|signal| changes.has_evidence_of(*signal));
        Some(signals)
    }

    /// Whether `watchedBy` belongs in this event.
    pub fn takes_watched_by(&self) -> bool {
        self.has(WATCHED_BY) || self.kind().is_some_and(EventKind::has_watched_by)
    }

    /// The same text with these files as `watchedBy`. For `None`, it has no field that tells of watched files.
    pub fn with_watched_by(&self, files: Option<&[WatchedBy]>) -> String {
        let Some(files) = files else {
            return self.with_fields(&[(WATCHED_BY, None), (MORE_WATCHED_BY, None), ("sinceLocked", None)]);
        };
        let (files, more) = WatchedBy::fitted(files.to_vec(), self.field::<String>("version").as_deref());
        let more = more.map(|count| count.to_string());
        self.with_fields(&[(WATCHED_BY, Some(json_line(&files))), (MORE_WATCHED_BY, more)])
    }

    /// Sets each field to its JSON, or removes it for `None`.
    fn with_fields(&self, fields: &[(&str, Option<String>)]) -> String {
        let mut edits = fields.iter().filter(|(key, value)| value.is_some() || self.has(key));
        let Some((key, value)) = edits.next() else { return self.json.to_owned() };
        let mut json = self.with_field(key, value.as_deref());
        for (key, value) in edits {
            json =
                RawEvent::parse(&json).expect("an edit keeps it an object").with_field(key, value.as_deref());
        }
        json
    }

    fn with_field(&self, key: &str, value: Option<&str>) -> String {
        let mut json = self.json.to_owned();
        match (self.span_of(key), value) {
            (Some(old), Some(value)) => json.replace_range(old, value),
            (Some(old), None) => json.replace_range(self.with_key_and_comma(old), ""),
            (None, Some(value)) => {
                // `offset` stays the last field.
                let limit = self.span_of("offset").map_or(json.len(), |offset| offset.start);
                if let Some(end) = self.last_end_before(limit) {
                    json.insert_str(end, &format!(r#","{key}":{value}"#));
                }
            }
            (None, None) => {}
        }
        json
    }

    fn is_about_a_release(&self) -> bool {
        self.kind().is_some_and(EventKind::has_signals)
    }

    /// Where the field's value lies in the text.
    fn span_of(&self, key: &str) -> Option<Range<usize>> {
        self.fields.get(key).map(|value| self.span(value))
    }

    fn span(&self, value: &RawValue) -> Range<usize> {
        // Each value is a slice of `json`.
        let start = value.get().as_ptr().addr() - self.json.as_ptr().addr();
        start..start + value.get().len()
    }

    /// The end of the last value before this position.
    fn last_end_before(&self, position: usize) -> Option<usize> {
        self.fields.values().map(|value| self.span(value).end).filter(|end| *end <= position).max()
    }

    /// Widens a value's span to all that must go with it, so that the rest is still an object.
    fn with_key_and_comma(&self, value: Range<usize>) -> Range<usize> {
        if let Some(start) = self.last_end_before(value.start) {
            return start..value.end;
        }
        // The first field has no comma before it, so it takes the one after it.
        let start = self.json.find('"').unwrap_or(value.start);
        let end = self.json[value.end..].find(',').map_or(value.end, |comma| value.end + comma + 1);
        start..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn watched_by_is_replaced_added_or_removed_and_no_other_byte_changes() {
        let none: Option<&[WatchedBy]> = None;
        let empty = Some([].as_slice());
        let cases = [
            (
                r#"{"z": 1.0,"watchedBy":[1],"a":"\u00e9"}"#,
                empty,
                r#"{"z": 1.0,"watchedBy":[],"a":"\u00e9"}"#,
            ),
            (
                r#"{"z":{"watchedBy":1},"offset":7}"#,
                empty,
                r#"{"z":{"watchedBy":1},"watchedBy":[],"offset":7}"#,
            ),
            (r#"{"z":1}"#, empty, r#"{"z":1,"watchedBy":[]}"#),
            (r#"{"z":1 , "watchedBy" : [1],"a":2}"#, none, r#"{"z":1,"a":2}"#),
            (r#"{"watchedBy":[1,2],"a":2}"#, none, r#"{"a":2}"#),
            (r#"{"watchedBy":[1]}"#, none, "{}"),
            (r#"{"sinceLocked":[1],"a":2,"watchedBy":[1],"moreWatchedBy":3}"#, none, r#"{"a":2}"#),
            (r#"{"watchedBy":[1],"moreWatchedBy":3}"#, empty, r#"{"watchedBy":[]}"#),
            (r#"{"z":{"watchedBy":1}}"#, none, r#"{"z":{"watchedBy":1}}"#),
        ];
        for (before, files, after) in cases {
            assert_eq!(RawEvent::parse(before).unwrap().with_watched_by(files), after);
        }
    }
}
