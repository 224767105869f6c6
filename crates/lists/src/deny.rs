//! Packages and versions that are never delivered.

use std::collections::BTreeMap;

use npmtail_core::filters::construct::clean_version;
use npmtail_core::names::split_spec;
use npmtail_core::text::cut;

use crate::ListError;
use crate::entries::entries;
use crate::json::{Json, string_member};
use crate::names::check_typed_name;
use crate::text::{decode, quoted};

/// A reason is stored with each refusal.
const MAX_REASON_BYTES: usize = 300;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DenyList {
    /// By name, then by cleaned version. `None` stands for every version.
    reasons: BTreeMap<String, BTreeMap<Option<String>, String>>,
}

impl DenyList {
    /// Reads Construct Hub's JSON or plain text. An empty file denies nothing.
    pub fn parse(bytes: &[u8]) -> Result<Self, ListError> {
        let text = decode(bytes)?;
        let mut list = Self::default();
        let Some(json) = Json::detect(&text)? else {
            for entry in entries(&text) {
                list.add_entry(entry.text, entry.comment)
                    .map_err(|problem| ListError::at(entry.line, problem))?;
            }
            return Ok(list);
        };
        if let Some(rules) = json.array() {
            for rule in rules {
                list.add_rule(rule).map_err(|problem| rule.error(problem))?;
            }
            return Ok(list);
        }
        // Construct Hub matches on the key alone, whatever the rule under it says.
        for (key, rule) in json.object().ok_or_else(|| json.error("a key is not valid text"))? {
            let fields = rule.object().ok_or_else(|| {
                rule.error(format!("{} must hold a rule such as {{\"reason\": \"malware\"}}", quoted(&key)))
            })?;
            let reason = string_member(&fields, "reason").unwrap_or_default();
            // A hub takes any key, so refusing one would stop all delivery on the day that it switches.
            if let Err(problem) = list.add_entry(&key, &reason) {
                tracing::warn!("the deny list has a key that may never match, on {}", rule.error(problem));
                let (name, version) = split_entry(&key);
                list.insert(name, version.map(clean_version), &reason);
            }
        }
        Ok(list)
    }

    pub(crate) fn denial(&self, name: &str, version: &str) -> Option<String> {
        let reasons = self.reasons.get(name)?;
        let (entry, reason) = match reasons.get(&None) {
            Some(reason) => (name.to_owned(), reason),
            None => (format!("{name}@{version}"), reasons.get(&Some(clean_version(version)))?),
        };
        let separator = if reason.is_empty() { "" } else { ": " };
        Some(format!("{entry} is on the deny list{separator}{reason}"))
    }

    /// An element of an array: an entry, or a rule as Construct Hub's `denyList` prop takes it.
    fn add_rule(&mut self, rule: Json<'_>) -> Result<(), String> {
        if let Some(entry) = rule.string() {
            return self.add_entry(&entry, "");
        }
        let fields = rule.object().unwrap_or_default();
        let name =
            string_member(&fields, "packageName").ok_or("expected a name, or a rule with a packageName")?;
        let version = fields.get("version").filter(|version| !version.is_null());
        let version =
            version.map(|version| version.string().ok_or("a version must be a string")).transpose()?;
        self.add(&name, version.as_deref(), &string_member(&fields, "reason").unwrap_or_default())
    }

    fn add_entry(&mut self, entry: &str, reason: &str) -> Result<(), String> {
        let (name, version) = split_entry(entry);
        self.add(name, version, reason)
    }

    fn add(&mut self, name: &str, version: Option<&str>, reason: &str) -> Result<(), String> {
        let name = check_typed_name(name.trim(), "a deny list takes exact names")?;
        self.insert(name, version.map(exact_version).transpose()?, reason);
        Ok(())
    }

    fn insert(&mut self, name: &str, version: Option<String>, reason: &str) {
        let reason = cut(reason, MAX_REASON_BYTES).to_owned();
        self.reasons.entry(name.to_owned()).or_default().insert(version, reason);
    }
}

/// `NAME`, `NAME@VERSION` or `NAME/vVERSION`.
fn split_entry(entry: &str) -> (&str, Option<&str>) {
    let is_whole_name = |name: &str| !name.starts_with('@') || name.contains('/');
    match entry.rsplit_once("/v").filter(|(name, _)| is_whole_name(name)) {
        Some((name, version)) => (name, Some(version)),
        None => split_spec(entry),
    }
}

fn exact_version(written: &str) -> Result<String, String> {
    let version = clean_version(written);
    let numbered =
        version.splitn(3, '.').filter(|part| part.starts_with(|c: char| c.is_ascii_digit())).count();
    if numbered == 3 && version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-+".contains(&byte)) {
        return Ok(version);
    }
    Err(format!(
        "{} is not one exact version; list each version, such as 1.2.3, or the name alone to deny them all",
        quoted(written)
    ))
}
