//! Runs each case in a process of its own, so that none inherits another's memory or enclave.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use sealstone_terminal::{Progress, notice};
use serde_json::Value;

use super::declaration::{Case, Experiment, Label, Plan};
use super::journal::{Entry, Gap, Header, Journal, Key, OpenJournal, Outcome, Samples};
use super::metric::Metric;
use super::setting::Setting;
use crate::too_large::{self, TooLarge};

/// The rounds over an experiment's cases, and the timed runs in each process. Settings take turns
/// within a round, so that a busy minute does not fall on one of them alone.
const FULL: (u32, u32) = (3, 5);
const QUICK: (u32, u32) = (1, 3);

pub(super) struct Runner(OpenJournal);

/// One case, in one setting and round.
struct Step<'a> {
    case: &'a Case,
    key: Key,
    arguments: Vec<String>,
}

impl Runner {
    pub(super) fn open(folder: &Path, header: Header) -> Result<Self> {
        OpenJournal::open(folder, header).map(Self)
    }

    /// Tries whatever the journal has not measured. Returns the journal, and how many runs have failed.
    pub(super) fn run(
        mut self,
        experiments: &[&Experiment],
        plan: &Plan,
    ) -> Result<(Journal, usize)> {
        let mut failures = 0;
        for (number, experiment) in (1..).zip(experiments) {
            let cases = (experiment.cases)(plan);
            let steps = self.steps_left(experiment.name, &cases, plan)?;
            let label = format!("{number}/{} {}", experiments.len(), experiment.name);
            if !io::stderr().is_terminal() && !steps.is_empty() {
                notice(&label);
            }
            let progress = Progress::of_steps(&label, steps.len());
            for Step { case, key, arguments } in steps {
                let outcome = match self.obstacle(case, key.setting) {
                    Some(reason) => Outcome::NotMeasured(gap(case, reason)),
                    None => judge(case, experiment.metric, &spawn(&arguments)?),
                };
                if let Outcome::Failed(Gap { reason, .. }) = &outcome {
                    notice(format_args!("{} failed: {reason}", key.command));
                    failures += 1;
                }
                if self.0.journal.outcome(&key) != Some(&outcome) {
                    self.0.add(Entry { key, outcome })?;
                }
                progress.advance(1);
            }
        }
        Ok((self.0.journal, failures))
    }

    fn steps_left<'a>(&self, name: &str, cases: &'a [Case], plan: &Plan) -> Result<Vec<Step<'a>>> {
        let ((rounds, runs), mut steps) = (plan.pick(FULL, QUICK), Vec::new());
        for (round, case) in
            (0..rounds).flat_map(|round| cases.iter().map(move |case| (round, case)))
        {
            let applies = |&setting: &Setting| case.has_input || setting != Setting::Outside;
            for setting in Setting::ALL.into_iter().filter(applies) {
                let arguments = self.arguments(case, setting, runs);
                let words = shlex::try_join(arguments.iter().map(|word| &**word))?;
                let command = format!("sealstone {words}");
                let key = Key { experiment: name.into(), setting, round, command };
                steps.push(Step { case, key, arguments });
            }
        }
        steps.retain(|step| {
            !matches!(self.0.journal.outcome(&step.key), Some(Outcome::Measured(_)))
        });
        Ok(steps)
    }

    fn arguments(&self, case: &Case, setting: Setting, runs: u32) -> Vec<String> {
        let (conditions, runs) = (&self.0.journal.header.conditions, runs.to_string());
        let inherited = conditions.flags.iter().filter(|[flag, _]| !case.arguments.contains(flag));
        let words = ["bench"]
            .into_iter()
            .chain(case.arguments.iter().chain(inherited.flatten()).map(|word| &**word));
        words
            .chain(setting.flags(&conditions.runtime))
            .chain(["--runs", &runs])
            .map(Into::into)
            .collect()
    }

    fn obstacle(&self, case: &Case, setting: Setting) -> Option<String> {
        let Header { machine, conditions, .. } = &self.0.journal.header;
        let of_machine = match setting {
            Setting::Plain => None,
            Setting::Mitigated => machine.lacks_mitigation.clone(),
            Setting::Inside | Setting::Outside => (conditions.runtime == "native")
                .then(|| "The native runtime has no enclave.".into()),
        };
        of_machine
            .or_else(|| case.gaps.iter().find(|gap| gap.0 == setting).map(|gap| gap.1.clone()))
    }
}

/// An interpreter and its first arguments, if that is what starts the command.
pub static LAUNCHER: OnceLock<(PathBuf, Vec<OsString>)> = OnceLock::new();

fn spawn(arguments: &[String]) -> Result<Output> {
    let (program, first) = match LAUNCHER.get() {
        Some(launcher) => launcher.clone(),
        None => (env::current_exe()?, Vec::new()),
    };
    let mut command = Command::new(program);
    command.args(first);
    command.args(arguments).args(["--format", "json"]).stdin(Stdio::null());
    command.env(too_large::VARIABLE, "1");
    #[cfg(target_os = "linux")]
    {
        use std::os::unix::process::CommandExt;
        // Ctrl-C reaches only this process, whose end is the child's too. It is thus never
        // recorded as a failure.
        // SAFETY: a system call is safe between `fork` and `exec`.
        unsafe {
            command.process_group(0).pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
    }
    command.output().context("cannot start a benchmark")
}

fn judge(case: &Case, metric: Metric, output: &Output) -> Outcome {
    if let Ok(TooLarge { reason }) = serde_json::from_slice(&output.stdout) {
        return Outcome::NotMeasured(gap(case, reason));
    }
    if output.status.success() {
        return match read(case, metric, &output.stdout) {
            Some(samples) if samples.is_empty() => {
                Outcome::NotMeasured(gap(case, "The system gives no such figures.".into()))
            }
            Some(samples) => Outcome::Measured(samples),
            None => Outcome::Failed(gap(case, "its result lacks a figure".into())),
        };
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let message = errors.lines().find_map(|line| Some(line.split_once("error: ")?.1.to_owned()));
    let message = message.unwrap_or_else(|| format!("it ended with {}", output.status));
    Outcome::Failed(gap(case, message))
}

fn gap(case: &Case, reason: String) -> Gap {
    let [series, x] = [&case.series, &case.x].map(|label| spell(label, &Value::Null, ""));
    Gap { series, x, reason }
}

fn spell(label: &Label, result: &Value, part: &str) -> String {
    let field = |name: &&str| match &result[name] {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    match label {
        Label::Text(text) => text.clone(),
        Label::Fields(names) => Vec::from_iter(names.iter().filter_map(field)).join(", "),
        Label::Part => part.replace('_', " "),
    }
}

fn read(case: &Case, metric: Metric, printed: &[u8]) -> Option<Vec<Samples>> {
    let mut all: Vec<Samples> = Vec::new();
    for result in serde_json::Deserializer::from_slice(printed).into_iter::<Value>() {
        let result = result.ok()?;
        for (part, values) in metric.read(&result)? {
            if !values.iter().all(|value| value.is_finite()) {
                return None;
            }
            let [series, x] = [&case.series, &case.x].map(|label| spell(label, &result, &part));
            match all.iter_mut().find(|earlier| earlier.series == series && earlier.x == x) {
                Some(earlier) => {
                    earlier.values.iter_mut().zip(values).for_each(|(sum, one)| *sum += one)
                }
                None => all.push(Samples {
                    series,
                    x,
                    values,
                    scratch_bytes: result["scratch_bytes"].as_u64(),
                }),
            }
        }
    }
    Some(all)
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    fn outcome(status: i32, stdout: &str, stderr: &str) -> String {
        let case = Case::new(Label::Fields(&["storage"]), 7, String::new());
        let output = Output {
            status: ExitStatus::from_raw(status),
            stdout: stdout.into(),
            stderr: stderr.into(),
        };
        serde_json::to_string(&judge(&case, Metric::Time, &output)).unwrap()
    }

    #[test]
    fn results_with_one_label_are_added_run_by_run() {
        let line = r#"{"storage": "plain", "samples": [{"seconds": 1}, {"seconds": 2}]}"#;
        assert_eq!(
            outcome(0, &line.repeat(2), ""),
            r#"{"measured":[{"series":"plain","x":"7","values":[2000.0,4000.0],"scratch_bytes":null}]}"#
        );
    }

    #[test]
    fn only_a_lack_of_room_is_excused() {
        assert!(
            outcome(0, r#"{"too_large": "rho: out of memory"}"#, "")
                .starts_with(r#"{"not_measured""#)
        );
        for (status, stdout, stderr) in [
            (256, "", "sealstone: error: it has room for wrong answers"),
            (11, "", ""),
            (0, "{}", ""),
        ] {
            assert!(outcome(status, stdout, stderr).starts_with(r#"{"failed""#));
        }
    }
}
