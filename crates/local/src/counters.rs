//! Metrics kept in memory, for the status line and for Prometheus.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;

use npmtail_core::locked;
use npmtail_core::ports::{Metric, Metrics, Unit};
use npmtail_core::record::Reason;

#[derive(Clone, Copy, Default)]
struct Series {
    sum: f64,
    count: u64,
    last: f64,
}

pub struct Counters {
    series: Mutex<BTreeMap<Metric, Series>>,
}

impl Default for Counters {
    /// Prometheus sees no increase in a counter's first value, so those that alerts need start at zero.
    fn default() -> Self {
        let give_ups = [Reason::Laggy, Reason::Missing, Reason::Unreachable].map(Metric::PackumentGiveUps);
        let others = [
            Metric::VersionsDelivered,
            Metric::FailedPackumentRetrievals,
            Metric::FeedResets,
            Metric::FeedGaps,
            Metric::AuditStopped,
            Metric::TarballFailures,
        ];
        Self {
            series: Mutex::new(
                give_ups.into_iter().chain(others).map(|metric| (metric, Series::default())).collect(),
            ),
        }
    }
}

impl Metrics for Counters {
    fn record(&self, metric: Metric, value: f64) {
        let mut all = locked(&self.series);
        let series = all.entry(metric).or_default();
        *series = Series { sum: series.sum + value, count: series.count + 1, last: value };
    }
}

impl Counters {
    pub fn total(&self, metric: Metric) -> u64 {
        locked(&self.series).get(&metric).map_or(0, |series| series.sum as u64)
    }

    /// Checks of a request, whatever came of them.
    pub fn checks(&self) -> u64 {
        locked(&self.series).get(&Metric::FailedPackumentRetrievals).map_or(0, |series| series.count)
    }

    /// In Prometheus's text format: a count is a counter, and a time is a summary in seconds.
    pub fn prometheus(&self) -> String {
        let (mut text, mut described) = (String::new(), "");
        for (metric, Series { sum, count, last }) in locked(&self.series).iter() {
            let stem = format!("npmtail{}", snake_case(metric.name()));
            let label = match metric {
                Metric::PackumentGiveUps(reason) => format!("{{reason=\"{}\"}}", reason.name()),
                _ => String::new(),
            };
            let (name, kind, samples) = match metric.unit() {
                Unit::Count => (stem + "_total", "counter", vec![(label.as_str(), *sum)]),
                Unit::None => (stem, "gauge", vec![("", *last)]),
                unit => {
                    let seconds = if unit == Unit::Seconds { *sum } else { sum / 1000.0 };
                    (stem + "_seconds", "summary", vec![("_sum", seconds), ("_count", *count as f64)])
                }
            };
            if std::mem::replace(&mut described, metric.name()) != metric.name() {
                let _ = writeln!(text, "# TYPE {name} {kind}");
            }
            text.extend(samples.iter().map(|(suffix, value)| format!("{name}{suffix} {value}\n")));
        }
        text
    }
}

/// `_late_change_count` for `LateChangeCount`.
fn snake_case(name: &str) -> String {
    name.chars()
        .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_becomes_its_prometheus_type() {
        let counters = Counters::default();
        counters.count(Metric::PackumentGiveUps(Reason::Missing), 2);
        counters.record(Metric::LastSeq, 9.0);
        counters.record(Metric::LastSeq, 7.0);
        counters.record(Metric::LateChangeLag, 1500.0);
        let text = counters.prometheus();
        for line in [
            "npmtail_packument_give_ups_total{reason=\"Missing\"} 2\n",
            "# TYPE npmtail_last_seq gauge\nnpmtail_last_seq 7\n",
            "npmtail_late_change_lag_seconds_sum 1.5\nnpmtail_late_change_lag_seconds_count 1\n",
        ] {
            assert!(text.contains(line), "{text}");
        }
        assert_eq!(text.matches("# TYPE npmtail_packument_give_ups_total").count(), 1);
    }
}
