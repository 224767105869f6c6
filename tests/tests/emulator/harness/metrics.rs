//! Plays CloudWatch's part in the embedded metric format: turns log lines into metrics.

use std::collections::BTreeMap;

use serde_json::Value;

/// By name, or by `name/dimension=value`.
#[derive(Debug, Default)]
pub struct Reported(BTreeMap<String, (String, Vec<f64>)>);

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl Reported {
    pub fn in_logs(lines: &[Value], namespace: &str) -> Self {
        let mut reported = Self::default();
        for line in lines.iter().filter(|line| line["_aws"].is_object()) {
            assert!(line["_aws"]["Timestamp"].is_u64(), "{line}");
            for directive in items(&line["_aws"]["CloudWatchMetrics"]) {
                assert_eq!(directive["Namespace"], namespace);
                for dimensions in items(&directive["Dimensions"]) {
                    items(&directive["Metrics"])
                        .iter()
                        .for_each(|metric| reported.add(line, metric, dimensions));
                }
            }
        }
        reported
    }

    fn add(&mut self, line: &Value, metric: &Value, dimensions: &Value) {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let name = text(&metric["Name"]);
        let values = items(&line[&name]);
        assert!(values.len() <= 100, "CloudWatch drops a metric with more values: {line}");
        let suffix: String =
            items(dimensions).iter().map(text).map(|key| format!("/{key}={}", text(&line[&key]))).collect();
        let (_, all) = self.0.entry(name + &suffix).or_insert((text(&metric["Unit"]), Vec::new()));
        all.extend(values.iter().map(|value| value.as_f64().unwrap()));
    }

    /// `name unit` of each.
    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, (unit, _))| format!("{name} {unit}")).collect()
    }

    pub fn values(&self, name: &str) -> &[f64] {
        &self.0.get(name).unwrap_or_else(|| panic!("{name} was not reported, only {:?}", self.names())).1
    }

    pub fn sum(&self, name: &str) -> u64 {
        self.values(name).iter().sum::<f64>() as u64
    }
}
