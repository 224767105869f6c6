//! Derives docs/event-fields.md from the schema, and fails when that file is stale.

use std::collections::BTreeMap;

use expect_test::expect_file;
use serde_json::Value;

use super::schema::{by_kind, derived};

const INTRODUCTION: &str = "\
# Event fields

<!-- Generated from crates/model/src/event. See CONTRIBUTING.md. -->

[Events](events.md) says when each kind comes. What npm does not give, or gives in a form that means nothing, is \
`null`. `npmtail schema` prints the same as a [JSON Schema](event.schema.json).
";

#[test]
fn the_page_of_fields_is_current() {
    let schema = derived().to_value();
    let kinds = kinds_of_fields();
    let mut common = String::new();
    let mut particular = String::new();
    for (name, field) in sorted(&schema["properties"]) {
        match kinds.get(name) {
            Some(kinds) => particular += &format!("{} {} |\n", row(name, field), kinds.join(", ")),
            None => common += &format!("{}\n", row(name, field)),
        }
    }
    let mut page = format!(
        "{INTRODUCTION}\n## In every kind\n\n| Field | Type | Meaning |\n|---|---|---|\n{common}\
         \n## In some kinds\n\n| Field | Type | Meaning | Kinds |\n|---|---|---|---|\n{particular}"
    );
    let fields = &schema["properties"];
    for (title, object) in [
        ("Inside `changes`", &fields["changes"]),
        ("Inside each of `changes.findings`", &fields["changes"]["properties"]["findings"]["items"]),
        ("Inside each of `sinceLocked`", &fields["sinceLocked"]["items"]),
        ("Inside each of `watchedBy`", &fields["watchedBy"]["items"]),
    ] {
        page += &format!("\n## {title}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
        page.extend(sorted(&object["properties"]).map(|(name, field)| row(name, field) + "\n"));
    }
    expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/event-fields.md")].assert_eq(&page);
}

fn sorted(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    BTreeMap::from_iter(object.as_object().unwrap()).into_iter()
}

/// The kinds that can have each field which is not common to all.
fn kinds_of_fields() -> BTreeMap<String, Vec<String>> {
    let mut kinds: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for kind in by_kind()["oneOf"].as_array().unwrap() {
        let name = kind["properties"]["type"]["const"].as_str().unwrap();
        for (field, _) in sorted(&kind["properties"]).filter(|(field, _)| *field != "type") {
            kinds.entry(field.clone()).or_default().push(format!("`{name}`"));
        }
    }
    kinds
}

fn row(name: &str, field: &Value) -> String {
    let meaning = field["description"].as_str().unwrap_or_else(|| panic!("{name} needs a comment"));
    format!(
        "| `{name}` | {} | {} |",
        type_of(field),
        meaning.split_whitespace().collect::<Vec<_>>().join(" ")
    )
}

fn type_of(field: &Value) -> String {
    // The kinds and the signals have pages of their own.
    if let Some(choices) = field["enum"].as_array().filter(|choices| choices.len() <= 5) {
        let choices = choices.iter().map(|choice| format!("`{}`", choice.as_str().unwrap_or("null")));
        return Vec::from_iter(choices).join(", ");
    }
    let name = |name: &Value| match (name.as_str(), field["properties"].as_object()) {
        (Some("array"), _) => format!("list of {}s", field["items"]["type"].as_str().unwrap()),
        (Some("object"), Some(keys)) if keys.len() == 2 => {
            format!("`{{{}}}`", Vec::from_iter(keys.keys().cloned()).join(", "))
        }
        (name, _) => name.unwrap_or("string").to_owned(),
    };
    match field["type"].as_array() {
        Some(names) => Vec::from_iter(names.iter().map(name)).join(" or "),
        None => name(&field["type"]),
    }
}
