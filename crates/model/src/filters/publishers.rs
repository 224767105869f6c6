//! `--publisher` and `--unless-publisher`: who must, or must not, have published a release.

use std::fmt;
use std::str::FromStr;

use crate::event::{Body, Event, RawEvent};
use crate::packument::Trust;

const TRUSTED: &str = "trusted-publisher";

#[derive(Clone, Debug, PartialEq)]
pub enum Publisher {
    Account(String),
    /// Any trusted publish, or with an id only those of that configuration.
    Trusted(Option<String>),
}

/// npm has written the same id with and without this prefix.
fn plain_id(id: &str) -> &str {
    id.strip_prefix("oidc:").unwrap_or(id)
}

impl FromStr for Publisher {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match text.split_once(':') {
            None if text == TRUSTED => Ok(Self::Trusted(None)),
            None if !text.is_empty() && !text.contains(['*', '?']) => Ok(Self::Account(text.to_owned())),
            Some((TRUSTED, id)) if !plain_id(id).is_empty() => {
                Ok(Self::Trusted(Some(plain_id(id).to_owned())))
            }
            _ => Err(format!("write the name of an npm account, {TRUSTED}, or {TRUSTED}:ID")),
        }
    }
}

impl fmt::Display for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account(name) => f.write_str(name),
            Self::Trusted(None) => f.write_str(TRUSTED),
            Self::Trusted(Some(id)) => write!(f, "{TRUSTED}:{id}"),
        }
    }
}

/// Who published a release, in the lower case in which filters and indexes compare it.
#[derive(Debug, Default, PartialEq)]
pub struct PublishedBy {
    pub account: Option<String>,
    /// It is set for every trusted publish, and is empty if npm gave no id.
    pub trusted_id: Option<String>,
}

impl PublishedBy {
    fn new(account: Option<&str>, trust: Option<Trust>, trusted_id: Option<&str>) -> Self {
        let trusted_id = trusted_id.or((trust == Some(Trust::TrustedPublisher)).then_some(""));
        Self {
            account: account.map(str::to_ascii_lowercase),
            trusted_id: trusted_id.map(|id| plain_id(id).to_ascii_lowercase()),
        }
    }

    pub fn of_event(event: &Event) -> Self {
        let publishing = match &event.body {
            Body::Published(release)
            | Body::Altered(release)
            | Body::Locked { release, .. }
            | Body::TarballFailed { release, .. } => release.publishing.as_ref(),
            _ => None,
        };
        let trusted_id = publishing.and_then(|publishing| publishing.trusted_publisher_id.as_deref());
        Self::new(event.publisher.as_deref(), publishing.map(|publishing| publishing.trust), trusted_id)
    }

    pub fn of_json(json: &str) -> Self {
        let Ok(event) = RawEvent::parse(json) else { return Self::default() };
        let account: Option<String> = event.field("publisher");
        let trusted_id: Option<String> = event.field("trustedPublisherId");
        Self::new(account.as_deref(), event.field("trust"), trusted_id.as_deref())
    }

    /// A trusted publish is never told by its account's name, which anyone could register.
    fn is(&self, publisher: &Publisher) -> bool {
        let equals = |ours: &Option<String>, wanted: &str| {
            ours.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(wanted))
        };
        match publisher {
            Publisher::Account(name) => equals(&self.account, name),
            Publisher::Trusted(None) => self.trusted_id.is_some(),
            Publisher::Trusted(Some(id)) => equals(&self.trusted_id, id),
        }
    }
}

/// The default admits every event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PublisherFilter {
    pub only: Vec<Publisher>,
    pub unless: Vec<Publisher>,
}

impl PublisherFilter {
    /// An event that names no publisher matches none, so `unless` lets it through.
    pub fn admits(&self, json: &str) -> bool {
        if self.only.is_empty() && self.unless.is_empty() {
            return true;
        }
        let published_by = PublishedBy::of_json(json);
        let is_by_one_of =
            |publishers: &[Publisher]| publishers.iter().any(|publisher| published_by.is(publisher));
        (self.only.is_empty() || is_by_one_of(&self.only)) && !is_by_one_of(&self.unless)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_an_account_or_a_trusted_publish_and_never_both() {
        let events = [
            r#"{"publisher":"ann","trust":"provenance","trustedPublisherId":null}"#,
            r#"{"publisher":"GitHub Actions","trust":"trusted-publisher","trustedPublisherId":"abc"}"#,
            r#"{"publisher":"GitHub Actions","trust":"approved","trustedPublisherId":"def"}"#,
            r#"{"publisher":"trusted-publisher","trust":"none"}"#,
            r#"{"publisher":null}"#,
        ];
        let cases = [
            ("Ann", [true, false, false, false, false]),
            ("trusted-publisher", [false, true, true, false, false]),
            ("trusted-publisher:oidc:abc", [false, true, false, false, false]),
        ];
        for (name, matches) in cases {
            let names = vec![name.parse().unwrap()];
            let only = PublisherFilter { only: names.clone(), unless: Vec::new() };
            let unless = PublisherFilter { only: Vec::new(), unless: names };
            assert_eq!(events.map(|event| only.admits(event)), matches, "{name}");
            assert_eq!(events.map(|event| !unless.admits(event)), matches, "{name}");
        }
    }

    #[test]
    fn what_could_never_match_is_refused() {
        for text in ["", "acme-*", "trusted-publisher:", "trusted:abc"] {
            assert!(text.parse::<Publisher>().is_err(), "{text}");
        }
    }
}
