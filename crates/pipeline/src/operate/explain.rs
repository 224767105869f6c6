//! Where a version is, from the state alone.

use serde::Serialize;

use super::facts::Facts;
use super::spec::check_spec;
use super::{Deployment, Live, OperateError};
use crate::outbox::{Cause, OutboxRecord};
use crate::processor::record::{Failure, PackageRecord, Reason, Refused};
use npmtail_model::event::describe::subject;
use npmtail_model::filters::{Floor, Rule};
use npmtail_model::time::roughly;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Delivered,
    Waiting,
    GaveUp,
    Filtered,
    #[default]
    NotSeen,
}

impl Verdict {
    pub(super) fn headline(self) -> &'static str {
        match self {
            Self::Delivered => "Delivered",
            Self::Waiting => "On its way",
            Self::GaveUp => "Stuck",
            Self::Filtered => "Left out by a filter",
            Self::NotSeen => "Not seen",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Delivered => "delivered",
            Self::Waiting => "waiting",
            Self::GaveUp => "gave-up",
            Self::Filtered => "filtered",
            Self::NotSeen => "not-seen",
        }
    }
}

/// The JSON form is a released interface: see docs/cli.md. Its text may hold anything that a publisher wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub name: String,
    pub version: Option<String>,
    pub verdict: Verdict,
    /// The verdict in a few plain words.
    pub headline: &'static str,
    /// Times in it are ISO 8601, for whoever shows it to rewrite.
    pub story: Vec<String>,
    pub advice: String,
    pub delivered_at: Option<String>,
    pub announced_rev: Option<u64>,
    pub served_rev: Option<u64>,
    pub checks: Option<u32>,
    pub last_check: Option<String>,
    pub next_check: Option<String>,
    /// Why it waits or was given up.
    pub reason: Option<&'static str>,
    /// What refused it.
    pub rule: Option<&'static str>,
    pub known_versions: usize,
    pub live: Option<Live>,
}

pub(super) fn rule_name(rule: Rule) -> &'static str {
    match rule {
        Rule::DenyList => "deny-list",
        Rule::LicenseList => "license-list",
        Rule::Signal => "signal",
    }
}

/// Why a package's new version has not come, without the registry's own terms.
fn in_plain_words(failure: &Failure) -> String {
    match failure.reason {
        Reason::Laggy => {
            "npm has announced a change to this package, but still shows the package as it was before".into()
        }
        Reason::Missing => {
            "npm has announced a change to this package, but answers that there is no such package".into()
        }
        Reason::Unreachable => format!("npm could not be asked about this package ({})", failure.detail),
    }
}

fn tarball_trouble(cause: Cause) -> &'static str {
    match cause {
        Cause::Missing => "npm does not have the file",
        Cause::Unreachable => "the download failed",
        Cause::WrongHash => "the file does not match its checksum",
        Cause::Disallowed => "the file lies on a host that is not allowed",
        Cause::Denied => "the deny list now names it",
        Cause::Webhook => "the webhook did not take its event",
    }
}

fn times(count: u32) -> String {
    if count == 1 { "once".into() } else { format!("{count} times") }
}

impl Deployment {
    pub async fn explain(&self, name: &str, version: Option<&str>) -> Result<Explanation, OperateError> {
        let facts = self.facts(name, version).await?;
        let is_refused = facts.record.refusals().iter().any(|refused| Some(&*refused.version) == version);
        let is_found = match version {
            Some(version) => is_refused || facts.known.contains(version),
            None => facts.record.last_check().is_some(),
        };
        if !is_found {
            check_spec(name, version)?;
        }
        Ok(Explanation::of(name, version, &facts))
    }
}

impl Explanation {
    pub(super) fn of(name: &str, version: Option<&str>, facts: &Facts) -> Self {
        let record = &facts.record;
        let announced = [
            record.handled().map(|handled| handled.expected_rev),
            record.waiting().map(|waiting| waiting.expected_rev),
            record.give_up().map(|given_up| given_up.request.expected_rev),
        ];
        let mut explanation = Self {
            name: name.to_owned(),
            version: version.map(str::to_owned),
            announced_rev: announced.into_iter().flatten().max().filter(|rev| *rev > 0),
            served_rev: record.last_read().and_then(|reading| reading.rev),
            last_check: record.last_check().map(|time| time.to_string()),
            known_versions: facts.known.len(),
            ..Self::default()
        };
        explanation.tell_of_verdict(version, facts);
        explanation.tell_of_changes(version, facts);
        explanation.tell_of_governor(facts);
        explanation.tell_of_inspections(&facts.inspections);
        explanation.tell_of_posts(&facts.unposted);
        explanation.tell_of_last_check();
        if explanation.headline.is_empty() {
            explanation.headline = explanation.verdict.headline();
        }
        explanation
    }

    fn tell_of_verdict(&mut self, version: Option<&str>, facts: &Facts) {
        let refused = facts
            .record
            .refusals()
            .iter()
            .rfind(|refused| version.is_none_or(|asked| asked == refused.version));
        let is_known = version.map_or(!facts.known.is_empty(), |version| facts.known.contains(version));
        if let Some((version, record)) =
            facts.in_outbox.iter().max_by_key(|(_, record)| record.gave_up.is_some())
        {
            self.in_outbox(version, record, facts.dead_in_outbox);
        } else if version.is_some() && is_known {
            self.verdict = Verdict::Delivered;
            match &facts.delivered {
                Some(delivered) => self.tell_of_delivery(delivered),
                None => self.story.push("It was delivered.".into()),
            }
            let version = version.unwrap_or_default();
            self.advice = if facts.record.baseline().is_some_and(|baseline| baseline.gone.has(version)) {
                "npm no longer has this version, so it cannot be sent again.".into()
            } else {
                format!("To get it again: npmtail recheck --redeliver {}@{version}", self.name)
            };
        } else if let (Some(_), Some(refused)) = (version, refused) {
            self.refused(refused);
        } else if !self.tell_of_open_request(facts) {
            self.tell_of_finished_checks(is_known, refused, facts);
        } else if let Some(version) = version {
            // The feed names a package and never a version, so what waits may be another version altogether.
            self.headline = "Not seen so far";
            let doubt = "npm does not say which version a change is about, so it may come or may not exist";
            self.story.insert(0, format!("{version} has not been seen. {doubt}."));
        }
    }

    fn tell_of_finished_checks(&mut self, is_known: bool, refused: Option<&Refused>, facts: &Facts) {
        if is_known {
            let is_settled = facts.unsearched == 0
                && facts.other_events == 0
                && facts.unposted.is_empty()
                && facts.inspections.unfinished.is_empty()
                && facts.given_up_events.is_empty();
            let owed = if is_settled { " Nothing is outstanding." } else { "" };
            self.say(Verdict::Delivered, format!("Versions delivered: {}.{owed}", facts.known.len()));
            if let Some(delivered) = &facts.delivered {
                self.tell_of_delivery(delivered);
            }
            self.story.extend(
                refused
                    .map(|refused| format!("{} was refused: {}.", refused.version, refused.refusal.detail)),
            );
            self.advice = "Name a version to ask about it alone.".into();
        } else if let Some(refused) = refused {
            self.refused(refused);
        } else if let Some(floor) = facts.floor {
            self.not_seen(floor, &facts.record);
        } else {
            self.filtered(
                "package",
                "This package is not followed: it matches no --package pattern, and is in no watched file."
                    .into(),
            );
        }
    }

    fn say(&mut self, verdict: Verdict, sentence: String) {
        self.verdict = verdict;
        self.story.push(sentence);
    }

    pub(super) fn filtered(&mut self, rule: &'static str, sentence: String) {
        self.say(Verdict::Filtered, sentence);
        self.rule = Some(rule);
        self.advice = match rule {
            "published-after" => "To get a package's history, see `npmtail backfill --help`.".into(),
            "signal" => {
                format!("If you want it, change or drop --signal and run: npmtail recheck {}", self.name)
            }
            _ => format!("If you want it, change the {rule} filter and run: npmtail recheck {}", self.name),
        };
    }

    fn refused(&mut self, Refused { version, refusal, .. }: &Refused) {
        let by = if refusal.rule == Rule::Signal { " by --signal" } else { "" };
        self.filtered(rule_name(refusal.rule), format!("{version} was refused{by}: {}.", refusal.detail));
    }

    fn in_outbox(&mut self, version: &str, record: &OutboxRecord, is_dead: bool) {
        self.say(
            Verdict::Waiting,
            format!("{version} has been seen, and is delivered once its tarball has been downloaded."),
        );
        self.advice = "Nothing to do, unless `npmtail status` shows dead letters.".into();
        self.next_check = record.next_check.map(|time| time.to_string());
        if let Some(failure) = &record.failure {
            (self.reason, self.checks) = (Some(failure.cause.name()), Some(record.checks));
            let trouble = tarball_trouble(failure.cause);
            self.story.push(format!(
                "That has been tried {}, but {trouble} ({}).",
                times(record.checks),
                failure.detail
            ));
            self.story.extend(self.next_check.as_ref().map(|time| format!("The next try is on {time}.")));
        }
        if let Some(retries) = record.gave_up {
            self.say(Verdict::GaveUp, format!("The frequent tries ended on {}.", retries.since));
            self.next_check = Some(retries.next().to_string());
            self.advice = "It is still tried again now and then. To try now: npmtail audit".into();
            if record.failure.as_ref().is_some_and(|failure| failure.cause == Cause::Denied) {
                (self.verdict, self.rule) = (Verdict::Filtered, Some(rule_name(Rule::DenyList)));
            }
        } else if is_dead {
            self.dead_letter();
        }
    }

    fn dead_letter(&mut self) {
        self.say(
            Verdict::GaveUp,
            "Its work kept failing within npmtail, and has been put aside as a dead letter.".into(),
        );
        self.reason = Some("DeadLetter");
        self.advice = "Mend the cause that the log names, then run: npmtail recheck --dead-letters".into();
    }

    /// Explains a request that is not over. Returns false if there is none.
    fn tell_of_open_request(&mut self, facts: &Facts) -> bool {
        let is_queued = facts.queued.is_some_and(|depth| depth.ready + depth.waiting > 0);
        if !is_queued && facts.queued.is_some_and(|depth| depth.dead > 0) {
            self.dead_letter();
        } else if let Some(waiting) = facts.record.waiting() {
            let reason = waiting.failure.reason.name();
            let next = waiting.next_check.to_string();
            self.say(Verdict::Waiting, format!("{}.", in_plain_words(&waiting.failure)));
            self.story
                .push(format!("npmtail has asked {}, and asks again on {next}.", times(waiting.checks)));
            self.reason = Some(reason);
            self.checks = Some(waiting.checks);
            self.next_check = Some(next);
            self.advice = format!("Nothing to do. To check now: npmtail recheck {}", self.name);
        } else if is_queued {
            self.say(Verdict::Waiting, "The package is in line to be checked for new versions.".into());
            self.advice = "Nothing to do while the follower runs; `npmtail status` shows the backlog.".into();
        } else if let Some(given_up) = facts.record.give_up() {
            let reason = given_up.failure.reason.name();
            let since = given_up.retries.since;
            self.say(Verdict::GaveUp, format!("{}.", in_plain_words(&given_up.failure)));
            self.story.push(format!(
                "npmtail asked {}, and ended its frequent tries on {since}.",
                times(given_up.checks)
            ));
            self.reason = Some(reason);
            self.checks = Some(given_up.checks);
            self.next_check = Some(given_up.retries.next().to_string());
            self.advice =
                format!("It is still tried again now and then. To try now: npmtail recheck {}", self.name);
        } else {
            return false;
        }
        true
    }

    fn not_seen(&mut self, floor: Floor, record: &PackageRecord) {
        let sentence = match record.last_read() {
            Some(reading) if reading.unpublished => "The package was unpublished when it was last checked.",
            Some(_) => "The package has been checked, and this was not among its new versions.",
            None => "npm has announced no change to this package since npmtail began to follow it.",
        };
        self.say(Verdict::NotSeen, sentence.into());
        if let Floor::After(time) = floor {
            self.story.push(format!(
                "Only versions published after {time} are reported, so it may be an older one."
            ));
        }
        if !record.refusals().is_empty() {
            self.story.push("A filter refused other versions, and only the newest refusals are kept.".into());
        }
        let spec = subject(&self.name, self.version.as_deref());
        self.advice = format!("To ask npm whether it exists, run: npmtail explain {spec} --live");
    }

    /// What is known of the kinds of event other than `version.published`, and what cannot be known.
    fn tell_of_changes(&mut self, version: Option<&str>, facts: &Facts) {
        let baseline = facts.record.baseline();
        if let Some((version, baseline)) = version.zip(baseline) {
            let tags = baseline.tags.iter().flatten().filter(|(_, tagged)| *tagged == version);
            let tags = Vec::from_iter(tags.map(|(tag, _)| tag.as_str()));
            let states = [
                (baseline.gone.has(version), "unpublished".to_owned()),
                (baseline.deprecated.has(version), "deprecated".to_owned()),
                (!tags.is_empty(), format!("tagged {}", tags.join(", "))),
            ];
            let states = states.into_iter().filter(|(is_so, _)| *is_so);
            self.story.extend(states.map(|(_, state)| format!("When last checked, it was {state}.")));
        }
        if facts.record.handled().is_some_and(|handled| handled.deleted) {
            self.story.push("npm last listed the package as deleted.".into());
        }
        if facts.other_events > 0 {
            self.story.push(format!(
                "Other events of the package that are still on their way: {}.",
                facts.other_events
            ));
        }
        for kind in &facts.given_up_events {
            self.story.push(format!("A {kind} event was given up; to retry it now, run `npmtail audit`."));
        }
        if facts.unsearched > 0
            && (version.is_none() || self.verdict == Verdict::NotSeen)
            && self.reason.is_none()
        {
            self.story.push(format!(
                "The queue cannot be searched, so a request for it may be among the {} messages there.",
                facts.unsearched
            ));
        }
    }

    /// Says so if the governor is why the version waits, or may be where the queue cannot be searched.
    fn tell_of_governor(&mut self, facts: &Facts) {
        let Some(pace) = facts.slowed else { return };
        if (self.verdict == Verdict::Delivered && self.version.is_some()) || !facts.in_outbox.is_empty() {
            return;
        }
        let holds = format!(
            "To stay within its monthly budget of requests to npm, npmtail holds an unwatched package back for {}, and asks about \
             one that keeps changing at most every {}.",
            roughly(pace.delay),
            roughly(pace.fetch_interval)
        );
        let is_held = facts.queued.is_some_and(|depth| depth.ready == 0 && depth.waiting > 0);
        let sentence = match facts.record.waiting() {
            Some(waiting) if waiting.failure.reason == Reason::Missing => {
                "To stay within its monthly budget of requests to npm, npmtail asks more rarely about an unwatched package that npm cannot find."
                    .into()
            }
            None if is_held && self.verdict == Verdict::Waiting => {
                self.reason = Some("Governor");
                self.advice = format!(
                    "To check now: npmtail recheck {}. A package in a watched file is never held back.",
                    self.name
                );
                holds
            }
            None if facts.queued.is_none() && facts.unsearched > 0 => holds,
            _ => return,
        };
        self.story.push(sentence);
    }

    fn tell_of_last_check(&mut self) {
        let Some(time) = &self.last_check else { return };
        self.story.push(format!("The package was last checked on {time}."));
    }
}
