//! Reads output, and holds every event in it to the published schema.

use std::sync::LazyLock;

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::Value;

static SCHEMA: LazyLock<(Schemas, SchemaIndex)> = LazyLock::new(|| {
    let mut schema: Value = include_str!("../../docs/event.schema.json").parse().unwrap();
    // Users must allow for later fields, but this release may write none that the schema lacks.
    schema["additionalProperties"] = false.into();
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:npmtail:event", schema).unwrap();
    let index = compiler.compile("urn:npmtail:event", &mut schemas).unwrap();
    (schemas, index)
});

/// Panics unless the text is whole lines, each a valid event.
pub fn events_in(text: &str) -> Vec<Value> {
    assert!(text.is_empty() || text.ends_with('\n'), "the last line is torn: {text}");
    let read = |line: &str| {
        let event: Value = line.parse().unwrap_or_else(|error| panic!("{error} in {line}"));
        SCHEMA.0.validate(&event, SCHEMA.1).unwrap_or_else(|error| panic!("{error:#} in {line}"));
        event
    };
    text.lines().map(read).collect()
}

/// `NAME@VERSION` of each, after its kind unless that is the default. Sorted, with repeats kept.
pub fn specs(events: &[Value]) -> Vec<String> {
    let spec = |event: &Value| {
        let kind =
            event["type"].as_str().filter(|kind| *kind != "version.published").map(|kind| format!("{kind} "));
        let version = event["version"].as_str().map(|version| format!("@{version}"));
        format!(
            "{}{}{}",
            kind.unwrap_or_default(),
            event["name"].as_str().unwrap(),
            version.unwrap_or_default()
        )
    };
    let mut specs: Vec<String> = events.iter().map(spec).collect();
    specs.sort();
    specs
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic(expected = "missing properties")]
    fn an_event_that_lacks_fields_is_refused() {
        super::events_in("{\"type\":\"version.published\"}\n");
    }
}
