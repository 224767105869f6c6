//! `/metrics`. The names and types are a released interface: see docs/metrics.md.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use npmtail_ports::{Metric, Unit};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::error::ApiError;

#[derive(Clone, Default)]
pub struct Measurements {
    /// Each metric with the sum of its values, their count and the last one.
    pub recorded: Vec<(Metric, f64, u64, f64)>,
    /// Each one's name, meaning and value.
    pub gauges: Vec<(&'static str, &'static str, u64)>,
    /// Each one's name, how many events it is behind, and for how many seconds the first has waited.
    pub consumers: Vec<(String, u64, u64)>,
}

type Labelled = Family<Vec<(&'static str, &'static str)>, Counter>;
type ByConsumer = Family<Vec<(&'static str, String)>, Gauge>;

const RECORDED: &str = "See docs/metrics.md";

impl Measurements {
    pub(crate) fn reply(&self) -> Result<Response, ApiError> {
        let text =
            self.text().map_err(|error| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
        Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response())
    }

    fn text(&self) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("npmtail");
        let mut text = String::new();
        let mut families = BTreeMap::<String, Labelled>::new();
        for &(metric, sum, count, last) in &self.recorded {
            let name = snake_case(metric.name());
            match (metric, metric.unit()) {
                (Metric::PackumentGiveUps(reason), _) => {
                    families
                        .entry(name)
                        .or_default()
                        .get_or_create(&vec![("reason", reason.name())])
                        .inc_by(sum as u64);
                }
                (_, Unit::Count) => {
                    families.entry(name).or_default().get_or_create(&Vec::new()).inc_by(sum as u64);
                }
                (_, Unit::None) => registry.register(name, RECORDED, ConstGauge::new(last as i64)),
                // Times were released as summaries, a type that the library lacks.
                (_, unit) => {
                    let name = format!("npmtail_{name}_seconds");
                    let seconds = if unit == Unit::Seconds { sum } else { sum / 1000.0 };
                    writeln!(text, "# TYPE {name} summary\n{name}_sum {seconds}\n{name}_count {count}")?;
                }
            }
        }
        for (name, family) in families {
            registry.register(name, RECORDED, family);
        }
        for &(name, meaning, value) in &self.gauges {
            registry.register(name, meaning, ConstGauge::new(value));
        }
        let lags = ByConsumer::default();
        let waits = ByConsumer::default();
        for (name, lag, seconds) in &self.consumers {
            let labels = vec![("consumer", name.clone())];
            lags.get_or_create(&labels).set(lag.cast_signed());
            waits.get_or_create(&labels).set(seconds.cast_signed());
        }
        if !self.consumers.is_empty() {
            registry.register("consumer_lag", "Events that the consumer has yet to read", lags);
            registry.register("consumer_waiting_seconds", "How long the first of them has waited", waits);
        }
        prometheus_text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

/// `late_change_count` for `LateChangeCount`.
fn snake_case(name: &str) -> String {
    let letters = name.char_indices().flat_map(|(place, letter)| {
        (place > 0 && letter.is_uppercase()).then_some('_').into_iter().chain([letter.to_ascii_lowercase()])
    });
    letters.collect()
}

#[cfg(test)]
mod tests {
    use npmtail_ports::Reason;

    use super::*;

    #[test]
    fn the_names_and_types_are_as_released() {
        let recorded = vec![
            (Metric::VersionsDelivered, 3.0, 2, 1.0),
            (Metric::PackumentGiveUps(Reason::Laggy), 0.0, 0, 0.0),
            (Metric::PackumentGiveUps(Reason::Missing), 2.0, 1, 2.0),
            (Metric::LastSeq, 16.0, 2, 7.0),
            (Metric::LateChangeLag, 1500.0, 1, 1500.0),
            (Metric::PackumentDelay, 30.0, 1, 30.0),
        ];
        let text =
            Measurements { recorded, gauges: vec![("backlog", "Due", 4)], consumers: vec![] }.text().unwrap();
        let mut lines = Vec::from_iter(text.lines().filter(|line| !line.starts_with("# HELP")));
        lines.sort_unstable();
        assert_eq!(
            lines,
            [
                "# TYPE npmtail_backlog gauge",
                "# TYPE npmtail_last_seq gauge",
                "# TYPE npmtail_late_change_lag_seconds summary",
                "# TYPE npmtail_packument_delay_seconds summary",
                "# TYPE npmtail_packument_give_ups_total counter",
                "# TYPE npmtail_versions_delivered_total counter",
                "npmtail_backlog 4",
                "npmtail_last_seq 7",
                "npmtail_late_change_lag_seconds_count 1",
                "npmtail_late_change_lag_seconds_sum 1.5",
                "npmtail_packument_delay_seconds_count 1",
                "npmtail_packument_delay_seconds_sum 30",
                "npmtail_packument_give_ups_total{reason=\"Laggy\"} 0",
                "npmtail_packument_give_ups_total{reason=\"Missing\"} 2",
                "npmtail_versions_delivered_total 3",
            ]
        );
    }
}
