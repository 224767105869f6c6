//! Derives docs/event.schema.json from the types, and fails when that file is stale.

use expect_test::expect_file;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::{Event, EventKind};

#[test]
fn the_schema_file_is_current() {
    // Run `UPDATE_EXPECT=1 cargo test -p npmtail-model` to write the file again.
    let file = expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/event.schema.json")];
    file.assert_eq(&format!("{}\n", serde_json::to_string_pretty(&derived()).unwrap()));
}

/// The schema as the types give it, in which each kind has its own fields.
pub(super) fn by_kind() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(without_number_formats));
    settings.into_generator().into_root_schema_for::<Event>().to_value()
}

pub(super) fn derived() -> Schema {
    let mut schema = by_kind();
    list_every_field_at_the_top(&mut schema);
    schema["dependentRequired"] = json!({
        "staged": ["verified"],
        "verified": ["staged"],
        "signals": ["previous", "changes"],
    });
    schema["allOf"] = json!([
        for_kinds(r"^(package|maintainers)\.", json!({"version": {"type": "null"}})),
        for_kinds(r"^(version|tarball)\.", json!({"version": {"type": "string"}})),
        for_kinds(
            r"^version\.published$",
            json!({"installScripts": {"type": "boolean"}, "provenance": {"type": "boolean"}})
        ),
        {
            "if": {"properties": {"type": {"not": {"pattern": r"^version\.inspected$"}}}},
            "then": {"dependentRequired": {"signals": ["placeholder"]}},
        },
    ]);
    // Without this, the order would depend on which features of serde_json other crates turn on.
    schema.sort_all_objects();
    schema.try_into().unwrap()
}

fn without_number_formats(schema: &mut Schema) {
    // Strict validators refuse a format that they do not know, such as `uint64`.
    if schema.get("format").is_some_and(|format| format != "date-time") {
        schema.remove("format");
    }
}

/// People and code generators look for a field in `properties`, so each kind keeps only what it requires.
fn list_every_field_at_the_top(schema: &mut Value) {
    let mut kinds = schema["oneOf"].take();
    let mut tarball_changes = Value::Null;
    let all_fields = schema["properties"].as_object_mut().unwrap();
    all_fields.insert("type".into(), json!({"description": "The kind of event.", "enum": EventKind::ALL}));
    for kind in kinds.as_array_mut().unwrap() {
        for (name, field) in kind["properties"].as_object().unwrap() {
            all_fields.entry(name).or_insert_with(|| field.clone());
        }
        if kind["properties"]["type"]["const"] == EventKind::VersionInspected.name() {
            tarball_changes = kind["properties"]["changes"].take();
        }
        *kind = json!({"properties": {"type": kind["properties"]["type"]}, "required": kind["required"]});
    }
    // `version.inspected` has changes of its own, and no key of theirs is also one of a manifest's.
    let changes = all_fields["changes"]["properties"].as_object_mut().unwrap();
    for (name, field) in tarball_changes["properties"].as_object().unwrap() {
        assert!(changes.insert(name.clone(), field.clone()).is_none(), "{name} has two meanings");
    }
    schema["oneOf"] = kinds;
    schema["required"].as_array_mut().unwrap().push("type".into());
}

fn for_kinds(pattern: &str, fields: Value) -> Value {
    json!({"if": {"properties": {"type": {"pattern": pattern}}}, "then": {"properties": fields}})
}
