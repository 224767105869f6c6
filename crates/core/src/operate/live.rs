//! What the registry adds to an explanation.

use std::sync::Arc;

use serde::Serialize;

use super::explain::{Facts, rule_name};
use super::{Deployment, Explanation, OperateError, Verdict};
use crate::filters::construct::clean_version;
use crate::filters::{Policy, Profile, refusal};
use crate::packument::{Packument, Version};
use crate::ports::{NpmError, Query, Registry};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    NeverPublished,
    Unpublished,
    NotRelevant,
    /// Served and relevant, and either handed over or on its way.
    Accounted,
    Missed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Live {
    pub finding: Finding,
    pub rev: Option<String>,
    /// Served, relevant and not handed over.
    pub owed: Vec<String>,
}

/// The registry, and the filters that the state does not hold.
pub struct LiveCheck<'a> {
    pub registry: &'a dyn Registry,
    pub policy: &'a dyn Policy,
    pub profile: Option<Profile>,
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
        let packument = live.read_whole(name).await.map_err(OperateError::Registry)?;
        let is_asked = |key: &String| version.is_none_or(|version| version == key);
        let served: Vec<&Version> =
            packument.versions.iter().filter(|served| is_asked(&served.key)).collect();
        let (mut owed, mut objection) = (Vec::new(), None);
        for version in served.iter().filter(|version| !facts.known.contains(&version.key)) {
            match live.objection(name, version, &facts) {
                None => owed.push(version.key.clone()),
                found => objection = found,
            }
        }
        let is_known = served.iter().any(|version| facts.known.contains(&version.key));
        let was_there = packument.unpublished.is_some() || packument.only_in_time.iter().any(is_asked);
        let finding = match objection {
            _ if served.is_empty() && (was_there || facts.known.iter().any(is_asked)) => Finding::Unpublished,
            _ if served.is_empty() => Finding::NeverPublished,
            _ if !owed.is_empty() && explanation.verdict != Verdict::Waiting => Finding::Missed,
            Some((rule, sentence)) if owed.is_empty() && !is_known => {
                if explanation.verdict == Verdict::NotSeen {
                    explanation.filtered(rule, sentence);
                }
                Finding::NotRelevant
            }
            _ => Finding::Accounted,
        };
        explanation.tell_of(Live { finding, rev: packument.rev, owed });
        Ok(explanation)
    }
}

impl LiveCheck<'_> {
    /// A 404 reads as a packument with nothing in it.
    async fn read_whole(&self, name: &str) -> Result<Packument, NpmError> {
        let (mut query, mut whole) = (Query::default(), Packument::default());
        query.selection.detect_constructs = self.profile.is_some();
        loop {
            let mut part = match self.registry.packument(name, &query).await {
                Err(NpmError::NotFound) => Packument::default(),
                reply => reply?.packument.unwrap_or_default(),
            };
            let keys = part.versions.iter().map(|version| &version.key).chain(&part.only_in_time);
            Arc::make_mut(&mut query.selection.skip).extend(keys.cloned());
            if self.profile.is_some() {
                part.versions.iter_mut().for_each(|version| version.key = clean_version(&version.key));
            }
            part.versions.append(&mut whole.versions);
            part.only_in_time.append(&mut whole.only_in_time);
            whole = part;
            if !whole.overflowed {
                return Ok(whole);
            }
        }
    }

    /// The rule that keeps the version out, and how.
    fn objection(&self, name: &str, version: &Version, facts: &Facts) -> Option<(&'static str, String)> {
        let key = &version.key;
        match facts.floor {
            None => Some(("package", "The package is not followed.".into())),
            Some(floor) if !floor.admits(version.published()) => {
                Some(("published-after", format!("{key} was published before the floor, {floor}.")))
            }
            _ if self.profile.is_some() && !version.construct => {
                Some(("profile", format!("{key} is not a construct library.")))
            }
            _ => refusal(self.policy, name, version)
                .map(|refusal| (rule_name(refusal.rule), format!("{key} is refused: {}.", refusal.detail))),
        }
    }
}

impl Explanation {
    fn tell_of(&mut self, live: Live) {
        self.story.push(match live.finding {
            Finding::NeverPublished => {
                "The registry does not serve it: never published, or not shown yet.".into()
            }
            Finding::Unpublished => "The registry says that it was unpublished.".into(),
            Finding::NotRelevant => "The registry serves it, but it is not relevant.".into(),
            Finding::Accounted => "The registry serves it, and it is accounted for.".into(),
            Finding::Missed => {
                format!("The registry serves what we have missed so far: {}.", live.owed.join(", "))
            }
        });
        if live.finding == Finding::Missed {
            self.advice = format!("Run: npmtail recheck {}", self.name);
        } else if self.verdict == Verdict::NotSeen {
            self.advice =
                "Check the spelling. npm shows a new version only after scanning it, which takes minutes."
                    .into();
        }
        self.live = Some(live);
    }
}
