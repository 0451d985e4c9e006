//! `sealstone tune`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use sealstone_files::{Replacement, check_output};
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::Method;
use sealstone_operators::{Factor, InstructionSet, Unroll};
use sealstone_protocol::JoinBench;
use sealstone_runtime::Kind;
use sealstone_runtime::flags::Settings;
use sealstone_runtime::profile::{Conditions, Profile};
use sealstone_terminal::{Notices, notice};
use serde_json::json;

use super::workload::JoinData;
use super::{Format, Report, report};

/// Time every compiled unroll factor, and save the best for --profile
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone tune --runtime hw -o ice-lake.json")]
pub struct Tune {
    /// Where to save the profile
    #[arg(short, long, value_name = "FILE", default_value = "sealstone-profile.json")]
    output: PathBuf,
    /// How often to go through all factors; the best time of each counts
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// How to print the times
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

/// The best seconds of each kernel at one factor.
#[derive(Clone, Copy)]
struct Times {
    factor: Factor,
    histogram: f64,
    /// Infinite without AVX-512.
    vector_histogram: f64,
    scatter: f64,
    build: f64,
}

impl Tune {
    /// Runs the command.
    pub fn run(self, settings: &Settings) -> Result<()> {
        check_output(&self.output, &settings.options().image)?;
        let mut runtime = settings.start_untuned_runtime(Notices::printed())?;
        if runtime.kind() != Kind::Hw && !runtime.has_mitigation() {
            notice("these times do not hold for an enclave; --mitigation comes closer");
        }
        let has_vectors = runtime.settings().instruction_set == InstructionSet::Avx512;
        let data = JoinData::generate::<u32>(Workload::CACHE_FIT.with_keys(Keys::Sparse))?;
        let mut measure = |unroll| {
            runtime.set_unroll(unroll);
            data.measure(&runtime, |sides| JoinBench {
                runs: 3,
                ..JoinBench::new(sides, Method::RadixHash.tuned())
            })
        };

        let mut all: Vec<_> = Factor::ALL.iter().map(|&factor| Times::unknown(factor)).collect();
        for _ in 0..self.rounds {
            for times in &mut all {
                let mut unroll = Unroll::uniform(times.factor);
                if has_vectors {
                    let seconds = measure(unroll)?.phase_seconds("histogram");
                    times.vector_histogram = times.vector_histogram.min(seconds);
                }
                unroll.vector_histogram = None;
                let timings = measure(unroll)?;
                times.histogram = times.histogram.min(timings.phase_seconds("histogram"));
                times.scatter = times.scatter.min(timings.phase_seconds("scatter"));
                times.build = times.build.min(timings.phase_seconds("build"));
            }
        }

        let best = best_of(&all);
        let profile = Profile::new(Conditions::of(&runtime), best).to_json()?;
        Replacement::write_whole(&self.output, profile.as_bytes())
            .with_context(|| format!("cannot write {}", self.output.display()))?;
        let reports: Vec<_> = all.iter().map(|times| times.report(runtime.kind(), best)).collect();
        report::print(&reports, self.format)?;
        notice(format_args!("use the best factors with --profile {}", self.output.display()));
        Ok(())
    }
}

fn best_of(all: &[Times]) -> Unroll {
    let fastest = |seconds: fn(&Times) -> f64| {
        *all.iter().min_by(|a, b| seconds(a).total_cmp(&seconds(b))).expect("there are factors")
    };
    let (scalar, vector) =
        (fastest(|times| times.histogram), fastest(|times| times.vector_histogram));
    let mut unroll = Unroll::default();
    unroll.histogram = scalar.factor;
    unroll.vector_histogram = (vector.vector_histogram < scalar.histogram).then_some(vector.factor);
    unroll.scatter = fastest(|times| times.scatter).factor;
    unroll.build = fastest(|times| times.build).factor;
    unroll
}

impl Times {
    fn unknown(factor: Factor) -> Self {
        let never = f64::INFINITY;
        Self { factor, histogram: never, vector_histogram: never, scatter: never, build: never }
    }

    fn report(&self, runtime: Kind, best: Unroll) -> Report {
        let kernels = [
            ("histogram", "histogram ms", self.histogram, Some(best.histogram)),
            (
                "vector_histogram",
                "vector histogram ms",
                self.vector_histogram,
                best.vector_histogram,
            ),
            ("scatter", "scatter ms", self.scatter, Some(best.scatter)),
            ("build", "build ms", self.build, Some(best.build)),
        ];
        let mut fields = json!({ "runtime": runtime.to_string(), "factor": self.factor });
        let mut summary =
            vec![("runtime", runtime.to_string()), ("factor", self.factor.to_string())];
        for (name, heading, seconds, best) in
            kernels.into_iter().filter(|kernel| kernel.2.is_finite())
        {
            fields[format!("{name}_seconds")] = seconds.into();
            let mark = if best == Some(self.factor) { " best" } else { "" };
            summary.push((heading, format!("{:.2}{mark}", seconds * 1e3)));
        }
        Report { fields, summary }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_gets_its_own_best_factor() {
        let times = |factor, [histogram, vector_histogram, scatter, build]: [f64; 4]| Times {
            factor: Factor::new(factor).unwrap(),
            histogram,
            vector_histogram,
            scatter,
            build,
        };
        let mut all = [
            times(1, [3.0, 9.0, 1.0, 2.0]),
            times(4, [2.0, 3.0, 2.0, 3.0]),
            times(9, [4.0, 1.0, 3.0, 1.0]),
        ];
        let best = best_of(&all);
        assert_eq!([best.histogram, best.scatter, best.build].map(Factor::get), [4, 1, 9]);
        assert_eq!(best.vector_histogram, Factor::new(9));
        all[2].vector_histogram = 2.5;
        assert_eq!(best_of(&all).vector_histogram, None);
    }
}
