//! What the registry adds to an explanation.

use serde::Serialize;

use super::explain::rule_name;
use super::facts::Facts;
use super::spec::check_spec;
use super::{Deployment, Explanation, OperateError, Verdict};
use crate::processor::candidates::{BATCH_SIZE, Decoded, OutlineFilter};
use crate::processor::watched;
use npmtail_model::filters::Rules;
use npmtail_model::packument::{Listed, Packument};
use npmtail_ports::{NpmError, PortError, Query, Registry, WatchList};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LiveVerdict {
    NeverPublished,
    Unpublished,
    NotRelevant,
    /// It is served and relevant, and either handed over or on its way.
    Accounted,
    Missed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Live {
    pub finding: LiveVerdict,
    pub rev: Option<String>,
    /// The versions that are served and relevant, and have not been handed over.
    pub owed: Vec<String>,
}

/// The registry, and the filters that the state does not hold.
pub struct LiveCheck<'a> {
    pub registry: &'a dyn Registry,
    pub rules: Rules<'a>,
    pub watch_list: Option<&'a dyn WatchList>,
    /// The origin of `registry`, if that is the name's own and not the one that is followed.
    pub private_origin: Option<String>,
}

impl Deployment {
    pub async fn explain_live(
        &self,
        name: &str,
        version: Option<&str>,
        live: LiveCheck<'_>,
    ) -> Result<Explanation, OperateError> {
        let facts = self.facts(name, version).await?;
        let mut explanation = Explanation::of(name, version, &facts);
        let packument = live.read(name).await.map_err(OperateError::Registry)?;
        let is_asked = |key: &String| version.is_none_or(|version| version == key);
        let is_served = |listed: &&Listed| version.is_none_or(|version| *version == *listed.key);
        let (owed, objection) =
            live.undelivered(name, version, &packument, &facts).await.map_err(PortError::Transient)?;
        let outline = packument.outline;
        let served = Vec::from_iter(outline.versions.iter().filter(is_served));
        let is_known = served.iter().any(|listed| facts.known.contains(&*listed.key));
        let was_there = outline.unpublished.is_some() || outline.only_in_time.iter().any(is_asked);
        let finding = match objection {
            _ if served.is_empty() && (was_there || facts.known.iter().any(is_asked)) => {
                LiveVerdict::Unpublished
            }
            _ if served.is_empty() => LiveVerdict::NeverPublished,
            _ if !owed.is_empty() && explanation.verdict != Verdict::Waiting => LiveVerdict::Missed,
            Some(Objection { rule, sentence }) if owed.is_empty() && !is_known => {
                if explanation.verdict == Verdict::NotSeen {
                    explanation.filtered(rule, sentence);
                    explanation.headline = Verdict::Filtered.headline();
                }
                LiveVerdict::NotRelevant
            }
            _ => LiveVerdict::Accounted,
        };
        if finding == LiveVerdict::NeverPublished {
            check_spec(name, version)?;
        }
        explanation.tell_of(Live { finding, rev: outline.rev, owed });
        if live.private_origin.is_some() && finding == LiveVerdict::NotRelevant {
            explanation.advice =
                "No option follows a private name. Run `npmtail check` in its project.".into();
        }
        Ok(explanation)
    }
}

/// Why a version is kept out.
struct Objection {
    rule: &'static str,
    sentence: String,
}

impl LiveCheck<'_> {
    /// A 404 reads as a packument with nothing in it.
    async fn read(&self, name: &str) -> Result<Packument, NpmError> {
        let query = Query { selection: self.rules.interest().selection(), ..Query::default() };
        let mut packument = match self.registry.packument(name, &query).await {
            Err(NpmError::NotFound) => Packument::default(),
            reply => reply?.packument.unwrap_or_default(),
        };
        self.rules.interest().rename(&mut packument.outline, true);
        Ok(packument)
    }

    /// The versions that the processor would hand over now, and why the newest of the others is kept out.
    async fn undelivered(
        &self,
        name: &str,
        version: Option<&str>,
        packument: &Packument,
        facts: &Facts,
    ) -> Result<(Vec<String>, Option<Objection>), String> {
        let outline = &packument.outline;
        let mut undelivered = Vec::new();
        if let Some(origin) = &self.private_origin {
            let sentence = format!("The name is private to {origin}, whose releases are not followed.");
            return Ok((undelivered, Some(Objection { rule: "package", sentence })));
        }
        let Some(floor) = facts.floor else {
            let sentence = "The package is not followed.".into();
            return Ok((undelivered, Some(Objection { rule: "package", sentence })));
        };
        let is_asked = |listed: &Listed| version.is_none_or(|version| *version == *listed.key);
        let mut objection = outline.versions.iter().rfind(|listed| is_asked(listed)).map(|listed| {
            let key = &listed.key;
            if floor.admits(listed.published()) {
                Objection { rule: "profile", sentence: format!("{key} is not a construct library.") }
            } else {
                let sentence =
                    format!("{key} is older than the versions that are reported, which begin after {floor}.");
                Objection { rule: "published-after", sentence }
            }
        });
        let filter = OutlineFilter { rules: self.rules, floor, redeliveries: &[] };
        let mut candidates = filter.candidates(outline, &facts.known);
        candidates.indexes.retain(|index| is_asked(&outline.versions[*index]));
        for batch in candidates.indexes.chunks(BATCH_SIZE) {
            let mut decoded = candidates.decode(packument, batch).await?;
            if let Some(watch_list) = self.watch_list {
                watched::add_signals(&mut decoded, name, packument, watch_list).await?;
            }
            for Decoded { version, comparison, .. } in decoded {
                if !self.rules.interest().wants(&version) {
                    continue;
                }
                match self.rules.refusal(name, &version, comparison.as_ref()) {
                    Some(refusal) => {
                        let sentence = format!("{} is refused: {}.", version.key, refusal.detail);
                        objection = Some(Objection { rule: rule_name(refusal.rule), sentence });
                    }
                    None => undelivered.push(version.key),
                }
            }
        }
        Ok((undelivered, objection))
    }
}

impl Explanation {
    fn tell_of(&mut self, live: Live) {
        self.story.push(match live.finding {
            LiveVerdict::NeverPublished => {
                "The registry does not serve it: never published, or not shown yet.".into()
            }
            LiveVerdict::Unpublished => "The registry says that it was unpublished.".into(),
            LiveVerdict::NotRelevant => "npm has it, but a filter leaves it out.".into(),
            LiveVerdict::Accounted => "npm has it, and it was not missed.".into(),
            LiveVerdict::Missed => {
                format!("The registry serves what we have missed so far: {}.", live.owed.join(", "))
            }
        });
        if live.finding == LiveVerdict::Missed {
            self.advice = format!("Run: npmtail recheck {}", self.name);
        } else if self.verdict == Verdict::NotSeen && live.finding == LiveVerdict::Unpublished {
            self.advice =
                "Nothing to do: the registry no longer serves it, so it cannot be delivered.".into();
        } else if self.verdict == Verdict::NotSeen && live.finding == LiveVerdict::NeverPublished {
            self.advice =
                "Check the spelling. npm shows a new version only after scanning it, which takes minutes."
                    .into();
        }
        self.live = Some(live);
    }
}
