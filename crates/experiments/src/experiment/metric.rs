//! What an experiment takes from the result of a benchmark.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Metric {
    Time,
    Throughput,
    Bandwidth,
    AccessTime,
    /// The time of each phase.
    Phases,
    /// The time of one.
    Phase(&'static str),
    /// Of each phase, summed over the workers.
    Cycles,
    /// Of each kind that the system counts.
    Events,
    /// Beside plain SQLite in the same run.
    TimesPlain,
    Transactions,
}

impl Metric {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Time | Self::Phases | Self::Phase(_) | Self::TimesPlain => "Time",
            Self::Throughput | Self::Bandwidth | Self::Transactions => "Throughput",
            Self::AccessTime => "Time per access",
            Self::Cycles => "Work",
            Self::Events => "Count",
        }
    }

    pub(super) fn unit(self) -> &'static str {
        match self {
            Self::Time | Self::Phases | Self::Phase(_) => "ms",
            Self::Throughput => "M rows/s",
            Self::Bandwidth => "GiB/s",
            Self::AccessTime => "ns",
            Self::Cycles => "cycles per row",
            Self::Events => "events per 1,000 rows",
            Self::TimesPlain => "× plain SQLite",
            Self::Transactions => "transactions/s",
        }
    }

    /// How many times as long the work took for `value` as for `plain`.
    pub(super) fn slowdown(self, value: f64, plain: f64) -> f64 {
        let is_rate = matches!(self, Self::Throughput | Self::Bandwidth | Self::Transactions);
        if is_rate { plain / value } else { value / plain }
    }

    /// The name of each part that it has, with the value of each run. `None` if a field is missing.
    pub(super) fn read(self, result: &Value) -> Option<Vec<(String, Vec<f64>)>> {
        let number = |name: &str| result[name].as_f64();
        let rows = || Some(number("build_rows")? + number("probe_rows")?);
        let each_run = |value: &dyn Fn(&Value) -> Option<f64>| {
            result["samples"].as_array()?.iter().map(value).collect::<Option<Vec<_>>>()
        };
        let whole = |value: &dyn Fn(f64) -> Option<f64>| {
            Some(vec![(String::new(), each_run(&|run| value(run["seconds"].as_f64()?))?)])
        };
        let phase = |name: &str, scale: f64| {
            Some((name.into(), each_run(&|run| Some(run["phases"][name].as_f64()? * scale))?))
        };
        let phases =
            |scale| result["phases"].as_object()?.keys().map(|name| phase(name, scale)).collect();
        match self {
            Self::Time => whole(&|seconds| Some(seconds * 1e3)),
            Self::Throughput => whole(&|seconds| Some(rows()? / seconds / 1e6)),
            Self::Bandwidth => {
                whole(&|seconds| Some(number("bytes")? / seconds / f64::from(1 << 30)))
            }
            Self::AccessTime => whole(&|seconds| Some(seconds * 1e9 / number("accesses")?)),
            Self::Phases => phases(1e3),
            Self::Phase(name) => Some(vec![phase(name, 1e3)?]),
            Self::Cycles => phases(number("ticks_per_second")? * number("threads")? / rows()?),
            Self::Events => (result["counters"].as_object()?.iter())
                .map(|(name, count)| Some((name.clone(), vec![count.as_f64()? * 1e3 / rows()?])))
                .collect(),
            Self::TimesPlain => {
                let ratio =
                    |run: &Value| Some(run["seconds"].as_f64()? / run["plain_seconds"].as_f64()?);
                Some(vec![(String::new(), each_run(&ratio)?)])
            }
            Self::Transactions => whole(&|seconds| {
                Some(number("transactions_per_second")? * number("seconds")? / seconds)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_metric_has_its_unit() {
        let result = json!({
            "build_rows": 1e6, "probe_rows": 3e6, "threads": 2, "ticks_per_second": 4e9,
            "bytes": 1 << 29, "accesses": 1e9, "counters": { "cache_misses": 8000 },
            "seconds": 0.25, "transactions_per_second": 400, "phases": { "build": 0.0 },
            "samples": [{ "seconds": 0.5, "plain_seconds": 0.25, "phases": { "build": 0.125 } }],
        });
        for (metric, part, value) in [
            (Metric::Time, "", 500.0),
            (Metric::Throughput, "", 8.0),
            (Metric::Bandwidth, "", 1.0),
            (Metric::AccessTime, "", 0.5),
            (Metric::Phases, "build", 125.0),
            (Metric::Phase("build"), "build", 125.0),
            (Metric::Cycles, "build", 250.0),
            (Metric::Events, "cache_misses", 2.0),
            (Metric::TimesPlain, "", 2.0),
            (Metric::Transactions, "", 200.0),
        ] {
            assert_eq!(
                metric.read(&result),
                Some(vec![(part.into(), vec![value])]),
                "{}",
                metric.unit()
            );
        }
        assert_eq!(Metric::Phase("probe").read(&result), None);
        assert_eq!(
            [Metric::Time, Metric::Throughput].map(|one| one.slowdown(2.0, 1.0)),
            [2.0, 0.5]
        );
    }
}
