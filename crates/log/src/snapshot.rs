//! What the log needs of a store: rows in order, and a few indexes.

use std::fmt::Write;

use npmtail_model::event::{Event, EventKind, RawEvent};
use npmtail_model::signals::Signal;
use npmtail_model::time::Timestamp;
use npmtail_ports::PortResult;

use crate::{Bounds, Logged};

/// Stands in the `signals` column of an event that is known to have no signal.
const NO_SIGNALS: &str = "-";

/// The text that is stored beside an event, so that a scan can filter by signal without parsing the event.
/// It is empty where it settles nothing.
pub fn signals_column(event: &Event) -> String {
    match event.signals_if_known() {
        None => String::new(),
        Some([]) => NO_SIGNALS.to_owned(),
        Some(signals) => signals.iter().map(|signal| signal.name()).collect::<Vec<_>>().join(","),
    }
}

/// An event as it is stored.
pub struct Row<'a> {
    pub offset: u64,
    pub at: Timestamp,
    pub name: &'a str,
    pub kind: &'a str,
    /// As [`signals_column`] wrote them.
    pub signals: &'a str,
    pub repeat: bool,
    /// Reads the event's JSON, which lacks the offset. Most rows of a filtered scan never need it.
    pub json: &'a dyn Fn() -> PortResult<String>,
}

/// The offsets above `after` and up to `until`, and the order in which they are visited.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub after: u64,
    pub until: u64,
    pub is_backwards: bool,
}

impl Span {
    pub(crate) fn forwards(after: u64, until: u64) -> Self {
        Self { after, until, is_backwards: false }
    }

    pub fn is_empty(self) -> bool {
        self.after >= self.until
    }

    /// The part that is visited later than `offset`.
    pub(crate) fn beyond(self, offset: u64) -> Self {
        if self.is_backwards { Self { until: offset - 1, ..self } } else { Self { after: offset, ..self } }
    }

    /// The part that is visited no later than `offset`.
    pub(crate) fn through(self, offset: u64) -> Self {
        if self.is_backwards { Self { after: offset - 1, ..self } } else { Self { until: offset, ..self } }
    }

    /// The offset that is visited last. The span must not be empty.
    pub(crate) fn last(self) -> u64 {
        if self.is_backwards { self.after + 1 } else { self.until }
    }
}

/// What an index finds events by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Name(String),
    /// A scope with its slash, such as `@acme/`.
    Scope(String),
    /// Any kind but `version.published`, which most of the log is.
    Kind(EventKind),
    /// It also finds the events whose column of signals settles nothing.
    Signal(&'static str),
    /// An npm account, in lower case.
    Publisher(String),
    /// Any trusted publish, or those with this id, in lower case.
    Trusted(Option<String>),
}

/// The log at one moment.
pub trait Snapshot {
    fn bounds(&self) -> PortResult<Bounds>;
    /// Visits the span's rows until `visit` says false.
    fn scan(&self, span: Span, visit: &mut dyn FnMut(Row<'_>) -> PortResult<bool>) -> PortResult<()>;
    /// Whether `offsets_of` and `names_matching` can be used. An earlier release's file lacks their indexes.
    fn is_indexed(&self) -> PortResult<bool>;
    /// The span's first `limit` offsets of events with this key. It may find other events too.
    fn offsets_of(&self, key: &Key, span: Span, limit: usize) -> PortResult<Vec<u64>>;
    /// Up to `limit` names that have ever been logged, and that match the glob.
    fn names_matching(&self, glob: &str, limit: usize) -> PortResult<Vec<String>>;
    /// The name and offset of each consumer whose place is kept with the log.
    fn consumers(&self) -> PortResult<Vec<(String, u64)>>;
}

impl Row<'_> {
    /// Returns the event without its JSON.
    pub(crate) fn heading(&self) -> Logged {
        Logged {
            offset: self.offset,
            at: Some(self.at),
            name: self.name.to_owned(),
            kind: self.kind.parse().ok(),
            signals: self.signals_if_known(),
            repeat: self.repeat,
            json: String::new(),
        }
    }

    fn signals_if_known(&self) -> Option<Vec<Signal>> {
        match self.signals {
            "" => RawEvent::parse(&(self.json)().ok()?).ok()?.signals_if_known(),
            NO_SIGNALS => Some(Vec::new()),
            names => Some(names.split(',').filter_map(|name| name.parse().ok()).collect()),
        }
    }
}

/// Adds the offset to an event's JSON, as its last field.
pub(crate) fn with_offset(mut json: String, offset: u64) -> String {
    json.pop();
    let _ = write!(json, r#","offset":{offset}}}"#);
    json
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Filter;

    /// Format 2 of the state left the column empty both for no signals and for unknown ones.
    #[test]
    fn where_the_signals_column_is_empty_the_event_decides() {
        let filter = Filter::new(&[], &[], &[Signal::InstallScript]);
        for (json, passes) in [
            (r#"{"type":"version.published","signals":null}"#, true),
            (r#"{"type":"version.published","manifest":{"signals":[]}}"#, true),
            (r#"{"type":"version.published","signals":[]}"#, false),
            (r#"{"type":"version.unpublished"}"#, false),
        ] {
            let at = Timestamp::default();
            let row = Row {
                offset: 1,
                at,
                name: "a",
                kind: "",
                signals: "",
                repeat: false,
                json: &|| Ok(json.to_owned()),
            };
            assert_eq!(filter.admits(&row.heading()), passes, "{json}");
        }
    }
}
