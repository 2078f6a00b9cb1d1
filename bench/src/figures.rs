//! What a workload reports.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Map, Value};

/// Named measurements. It prints as a table.
#[derive(Debug, Default)]
pub(crate) struct Figures(Vec<(String, Value)>);

impl Figures {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.push((name.into(), rounded(value.into())));
        self
    }

    pub(crate) fn with_rate(self, name: &str, count: u64, elapsed: Duration) -> Self {
        self.with(name, count as f64 / elapsed.as_secs_f64())
    }

    pub(crate) fn with_latencies(self, latencies: &Latencies) -> Self {
        self.with("p50_ms", latencies.quantile_ms(0.5))
            .with("p99_ms", latencies.quantile_ms(0.99))
            .with("max_ms", latencies.quantile_ms(1.0))
    }

    pub(crate) fn only(mut self, name: &str) -> Self {
        self.0.retain(|(other, _)| other == name);
        self
    }

    pub(crate) fn and(mut self, others: Self) -> Self {
        self.0.extend(others.0);
        self
    }

    pub(crate) fn to_json(&self) -> String {
        Value::Object(self.0.iter().cloned().collect()).to_string()
    }

    pub(crate) fn from_json(json: &str) -> serde_json::Result<Self> {
        Ok(Self(serde_json::from_str::<Map<_, _>>(json)?.into_iter().collect()))
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let rows: Vec<_> =
            self.0.iter().map(|(name, value)| format!("{name:width$}  {value}")).collect();
        f.write_str(&rows.join("\n"))
    }
}

/// Drops the digits that are only noise.
fn rounded(value: Value) -> Value {
    match (value.as_f64().filter(|_| value.is_f64()), value) {
        (Some(number), _) if number >= 100.0 => (number.round() as u64).into(),
        (Some(number), _) => ((number * 1e3).round() / 1e3).into(),
        (None, Value::Array(values)) => values.into_iter().map(rounded).collect(),
        (None, value) => value,
    }
}

/// Times, to three figures, in a space that does not grow with their number.
pub(crate) struct Latencies(Histogram<u64>);

impl Latencies {
    pub(crate) fn new() -> anyhow::Result<Self> {
        Ok(Self(Histogram::new_with_max(3600 * 1_000_000, 3)?))
    }

    pub(crate) fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros() as u64);
    }

    /// Records how long some work takes, if it succeeds.
    pub(crate) fn time<T, E>(&mut self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let began = std::time::Instant::now();
        work().inspect(|_| self.record(began.elapsed()))
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.len()
    }

    pub(crate) fn quantile_ms(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e3
    }
}
