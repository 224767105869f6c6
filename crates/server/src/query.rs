//! The parameters of `/events` and `/events/stream`. A mistyped one is refused, as it would change the answer.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use npmtail_log::{Filter, MAX_PAGE, Query, Start};
use npmtail_model::filters::{PublisherFilter, parse_glob};
use npmtail_model::text::cut;
use npmtail_model::time::parse_time_or_age;

use crate::error::ApiError;
use crate::public;
use crate::routes::App;

pub(crate) const PAGE_PARAMETERS: [&str; 13] = [
    "after",
    "from",
    "to",
    "package",
    "type",
    "signal",
    "publisher",
    "unless-publisher",
    "watched",
    "log",
    "before",
    "limit",
    "wait",
];
pub(crate) const STREAM_PARAMETERS: [&str; 10] =
    ["after", "from", "to", "package", "type", "signal", "publisher", "unless-publisher", "watched", "log"];

/// How many values each list parameter may have.
const MAX_VALUES: usize = 100;
const MAX_GLOB_BYTES: usize = 256;
const MAX_WAIT_SECONDS: usize = 30;

pub(crate) struct ReadRequest {
    pub query: Query,
    pub wait: Duration,
}

impl ReadRequest {
    pub fn parse(
        pairs: Vec<(String, String)>,
        allowed: &[&str],
        default: Start,
        app: &App,
    ) -> Result<Self, ApiError> {
        let now = app.clock.now();
        let given = Parameters::new(&pairs, allowed)?;
        let time = |name| given.one(name, |text| parse_time_or_age(text, now));
        let from = time("from")?;
        let to = time("to")?;
        let (after, log_of_after) = given.one("after", parse_after)?.unzip();
        let start = match (after, from) {
            (Some(_), Some(_)) => return Err(ApiError::bad_request("give either after or from, not both")),
            (after, from) => after.or(from.map(Start::From)).unwrap_or(default),
        };
        if from.zip(to).is_some_and(|(from, to)| to < from) {
            return Err(ApiError::bad_request("to lies before from"));
        }
        let filter = Filter::new(
            &given.list("package", parse_package)?,
            &given.list("type", FromStr::from_str)?,
            &given.list("signal", FromStr::from_str)?,
        )
        .published_by(PublisherFilter {
            only: given.list("publisher", FromStr::from_str)?,
            unless: given.list("unless-publisher", FromStr::from_str)?,
        })
        .among(watched_names(&given, app)?)
        .logged_from(from);
        let filter = if app.access.is_public() { public::filter(filter)? } else { filter };
        let limit = given.one("limit", |text| parse_within(text, 1..=MAX_PAGE))?.unwrap_or(MAX_PAGE);
        let wait = given.one("wait", |text| parse_within(text, 0..=MAX_WAIT_SECONDS))?.unwrap_or(0);
        let before = given.one("before", parse_before)?;
        if before.is_some() && wait > 0 {
            return Err(ApiError::bad_request(
                "give either before or wait, since nothing new comes before an offset",
            ));
        }
        let log = log_of_after.flatten().or(given.one("log", |text| Ok(text.to_owned()))?);
        Ok(Self {
            query: Query { start, to, before, log, filter, limit, ..Query::default() },
            wait: Duration::from_secs(wait as u64),
        })
    }
}

/// The names in the follower's watched files, if the client wants only those.
fn watched_names(given: &Parameters<'_>, app: &App) -> Result<Option<Arc<BTreeSet<String>>>, ApiError> {
    if given.one("watched", |text| text.parse().map_err(|_| "write true or false".into()))? != Some(true) {
        return Ok(None);
    }
    if app.access.is_public() {
        return Err(ApiError::private("what it watches"));
    }
    let names = app.source.watched_names();
    names.map(Some).ok_or_else(|| ApiError::bad_request("watched needs a follower that runs with --watch"))
}

pub(crate) struct Parameters<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Parameters<'a> {
    /// An empty value counts as none, as in a form.
    pub fn new(pairs: &'a [(String, String)], allowed: &[&str]) -> Result<Self, ApiError> {
        let mut given = BTreeMap::<&str, Vec<&str>>::new();
        for (name, value) in pairs {
            if !allowed.contains(&name.as_str()) {
                let name = cut(name, 100);
                let allowed = allowed.join(", ");
                let message = format!("there is no parameter {name}; the parameters are {allowed}");
                return Err(ApiError::bad_request(message));
            }
            given.entry(name).or_default().extend(Some(value.trim()).filter(|value| !value.is_empty()));
        }
        Ok(Self(given))
    }

    fn values(&self, name: &str) -> &[&'a str] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn one<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ApiError> {
        match self.values(name) {
            [] => Ok(None),
            [value] => parse(value).map(Some).map_err(|why| invalid(name, value, &why)),
            _ => Err(ApiError::bad_request(format!("give {name} only once"))),
        }
    }

    pub fn list<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, ApiError> {
        let values = Vec::from_iter(self.values(name).iter().flat_map(|list| list.split(',')));
        if values.len() > MAX_VALUES {
            return Err(ApiError::bad_request(format!(
                "{name} takes at most {MAX_VALUES} values. For more, filter on your side, as \
                 `npmtail events --server URL --watch PATH` does"
            )));
        }
        values.into_iter().map(|value| parse(value).map_err(|why| invalid(name, value, &why))).collect()
    }
}

pub(crate) fn invalid(name: &str, value: &str, why: &str) -> ApiError {
    ApiError::bad_request(format!("invalid value \"{}\" for {name}: {why}", cut(value, 100)))
}

/// A stream's id also names the log that its offset is from.
pub(crate) fn parse_after(text: &str) -> Result<(Start, Option<String>), String> {
    if text == "newest" {
        return Ok((Start::Newest, None));
    }
    let (offset, log) = text.split_once('-').map_or((text, None), |(offset, log)| (offset, Some(log)));
    let offset = offset.parse().map_err(|_| "write an offset, a stream's id, or newest")?;
    Ok((Start::After(offset), log.map(str::to_owned)))
}

fn parse_before(text: &str) -> Result<u64, String> {
    match text {
        "newest" => Ok(u64::MAX),
        _ => text.parse().map_err(|_| "write an offset, or newest".into()),
    }
}

fn parse_package(text: &str) -> Result<String, String> {
    if text.len() > MAX_GLOB_BYTES && text.contains(['*', '?']) {
        return Err(format!("a pattern has at most {MAX_GLOB_BYTES} bytes"));
    }
    parse_glob(text)
}

fn parse_within(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("write a whole number from {} to {}", range.start(), range.end()))
}
