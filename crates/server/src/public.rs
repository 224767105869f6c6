//! All that a `--public` server may show. Whatever is not listed here is private, and so is every new field, kind,
//! signal, metric and route until someone lists it.

use npmtail_log::{Filter, Logged};
use npmtail_model::event::{EventKind, RawEvent};
use npmtail_model::signals::Signal;
use npmtail_model::text::json_line;
use npmtail_pipeline::operate::Status;
use npmtail_ports::Metric;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::Measurements;
use crate::error::ApiError;

pub(crate) const ROUTES: [&str; 6] =
    ["/events", "/events/stream", "/explain/{*spec}", "/status", "/metrics", "/overview"];

pub(crate) const KINDS: [EventKind; 10] = [
    EventKind::VersionPublished,
    EventKind::VersionUnpublished,
    EventKind::VersionDeprecated,
    EventKind::VersionUndeprecated,
    EventKind::VersionAltered,
    EventKind::PackageUnpublished,
    EventKind::PackageDeleted,
    EventKind::DistTagChanged,
    EventKind::MaintainersChanged,
    EventKind::TarballFailed,
];

pub(crate) const SIGNALS: [Signal; 7] = [
    Signal::InstallScript,
    Signal::TrustDrop,
    Signal::UrlDependency,
    Signal::NewPublisher,
    Signal::NewDependency,
    Signal::SizeJump,
    Signal::Dormant,
];

/// In the order in which they are written, with `id` first and `offset` last as in the log.
const EVENT_FIELDS: [&str; 29] = [
    "id",
    "type",
    "name",
    "version",
    "time",
    "seq",
    "purl",
    "tarball",
    "integrity",
    "shasum",
    "license",
    "publisher",
    "installScripts",
    "provenance",
    "trust",
    "trustedPublisherId",
    "previous",
    "signals",
    "changes",
    "placeholder",
    "tag",
    "from",
    "to",
    "added",
    "removed",
    "neverSeen",
    "reason",
    "message",
    "offset",
];

const CHANGES_FIELDS: [&str; 7] =
    ["scripts", "trust", "dependencies", "moreDependencies", "publisher", "size", "published"];

const STATUS_FIELDS: [&str; 30] = [
    "healthy",
    "causes",
    "followerRunning",
    "position",
    "head",
    "headIsLive",
    "behind",
    "publishedAfter",
    "secondsSinceLastRead",
    "secondsSinceLastEntry",
    "secondsSinceLastSweep",
    "secondsSinceLastAudit",
    "backlog",
    "waiting",
    "outbox",
    "deadLetters",
    "giveUps",
    "lateEntries",
    "gaps",
    "pausedUntil",
    "npmRequestsThisMonth",
    "npmRequestsAllowed",
    "requestBudget",
    "requestsProjected",
    "hasProjection",
    "requestsOverBudget",
    "backfillsPaused",
    "minPollIntervalSeconds",
    "fetchDelaySeconds",
    "fetchIntervalSeconds",
];

const LOG_FIELDS: [&str; 5] = ["log", "oldest", "newest", "events", "bytes"];

const METRICS: [Metric; 9] = [
    Metric::NpmRequests,
    Metric::ChangeCount,
    Metric::LastSeq,
    Metric::LateChangeCount,
    Metric::LateChangeLag,
    Metric::FeedResets,
    Metric::FeedGaps,
    Metric::DeliveryLatency,
    Metric::VersionsDelivered,
];

const GAUGES: [&str; 8] = [
    "position",
    "backlog",
    "waiting",
    "outbox",
    "dead_letters",
    "healthy",
    "requests_over_budget",
    "seconds_since_last_read",
];

/// Narrows a client's filter before the log is read. Where a page ends would otherwise betray the hidden events
/// that it matched.
pub(crate) fn filter(filter: Filter) -> Result<Filter, ApiError> {
    let kind = filter.kinds().iter().find(|kind| !KINDS.contains(kind)).map(|kind| kind.name());
    let signal = filter.signals().iter().find(|signal| !SIGNALS.contains(signal)).map(|signal| signal.name());
    if let Some(name) = kind.or(signal) {
        return Err(ApiError::private(name));
    }
    let filter = filter.needing_evidence();
    Ok(if filter.kinds().is_empty() { filter.of_kinds(&KINDS) } else { filter })
}

/// `None` if the event is not to be shown at all.
///
/// A signal without evidence in `changes` comes from a version that we have locked, so it is left out.
pub(crate) fn event(logged: Logged) -> Option<Logged> {
    let kind = logged.kind.filter(|kind| KINDS.contains(kind))?;
    let event = RawEvent::parse(&logged.json).ok()?;
    let mut signals = event.signals_with_evidence();
    if let Some(signals) = &mut signals {
        signals.retain(|signal| SIGNALS.contains(signal));
    }
    let mut fields = Vec::new();
    for key in EVENT_FIELDS {
        let Some(value) = event.field::<&RawValue>(key) else { continue };
        let value = match key {
            // The URL and a tarball's error can name a private mirror. Both fields are required, so they stay empty.
            "tarball" => "null".to_owned(),
            "message" if kind != EventKind::VersionDeprecated => json_line(&""),
            "signals" => json_line(&signals),
            "changes" => {
                json_line(&event.field::<Value>(key)?.as_object().map(|it| pick(it, &CHANGES_FIELDS)))
            }
            _ => value.get().to_owned(),
        };
        fields.push(format!("\"{key}\":{value}"));
    }
    Some(Logged { json: format!("{{{}}}", fields.join(",")), signals, ..logged })
}

pub(crate) fn status(status: &Status) -> Value {
    let listed = |value: Value, keys| value.as_object().map(|all| pick(all, keys)).unwrap_or_default();
    let mut shown = Value::Object(listed(json!(status), &STATUS_FIELDS[..]));
    // A problem's own sentence can name a file, a host, a consumer or a package.
    shown["problems"] = status.causes.iter().map(|cause| cause.in_general()).collect();
    shown["warnings"] = status.warnings.iter().map(|_| "npm's list of changes does not answer").collect();
    shown["log"] = listed(json!(status.log), &LOG_FIELDS[..]).into();
    shown["log"]["consumers"] = json!([]);
    shown
}

pub(crate) fn measurements(all: Measurements) -> Measurements {
    Measurements {
        recorded: all.recorded.into_iter().filter(|(metric, ..)| METRICS.contains(metric)).collect(),
        gauges: all.gauges.into_iter().filter(|(name, ..)| GAUGES.contains(name)).collect(),
        ..Measurements::default()
    }
}

fn pick(all: &Map<String, Value>, keys: &[&str]) -> Map<String, Value> {
    let listed = all.iter().filter(|(key, _)| keys.contains(&key.as_str()));
    listed.map(|(key, value)| (key.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_or_a_kind_that_nobody_has_listed_is_not_shown() {
        let logged = Logged {
            offset: 1,
            at: None,
            name: "a".into(),
            kind: Some(EventKind::VersionPublished),
            signals: Some(vec![Signal::Dormant]),
            repeat: false,
            json: r#"{"id":"1","new":1,"signals":["dormant","new"],"changes":{"published":{},"new":3},"offset":1}"#
                .into(),
        };
        assert_eq!(event(Logged { kind: None, ..logged.clone() }), None);
        assert_eq!(
            event(logged).unwrap().json,
            r#"{"id":"1","signals":["dormant"],"changes":{"published":{}},"offset":1}"#
        );
    }
}
