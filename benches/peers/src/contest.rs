//! Times several contestants on one workload.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::answer::{Answer, Expected};
use crate::report;

/// One timed run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) seconds: f64,
    pub(crate) answer: Answer,
    /// The most anonymous memory that its process had, if that was sampled.
    pub(crate) peak_bytes: Option<u64>,
}

impl Run {
    /// Times `work`, and then has `answer` look at its result.
    pub(crate) fn of<R>(
        work: impl FnOnce() -> Result<R>,
        answer: impl FnOnce(R) -> Vec<u64>,
    ) -> Result<Self> {
        let start = Instant::now();
        let result = black_box(work()?);
        let seconds = start.elapsed().as_secs_f64();
        Ok(Self { seconds, answer: Answer::Totals(answer(result)), peak_bytes: None })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Sealstone in the setting that the contest is about. Each contest has one.
    Ours,
    /// Sealstone with other settings.
    Alternative,
    Peer,
}

/// Runs the variant that it is given.
type Runner<'a> = Box<dyn FnMut(&str) -> Result<Run> + 'a>;

pub(crate) struct Contestant<'a> {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    /// The settings that it could run with.
    pub(crate) variants: Vec<String>,
    pub(crate) run: Runner<'a>,
    pub(crate) expected: Expected,
}

impl<'a> Contestant<'a> {
    /// One that has a single variant.
    pub(crate) fn new(
        name: &'static str,
        role: Role,
        expected: impl Into<Expected>,
        mut run: impl FnMut() -> Result<Run> + 'a,
    ) -> Self {
        let (variants, expected) = (vec![String::new()], expected.into());
        Self { name, role, variants, run: Box::new(move |_| run()), expected }
    }

    fn run_checked(&mut self, variant: &str) -> Result<Run> {
        let run =
            (self.run)(variant).and_then(|run| self.expected.check(&run.answer).map(|()| run));
        if variant.is_empty() { run } else { run.context(variant.to_owned()) }
    }

    /// Warms up, and finds the quickest variant.
    fn rehearse(&mut self) -> Result<Timing> {
        let mut trials = Vec::new();
        for variant in self.variants.clone() {
            let Run { seconds: cold_seconds, peak_bytes, .. } = self.run_checked(&variant)?;
            let mut seconds = cold_seconds;
            if self.variants.len() > 1 {
                seconds = seconds.min(self.run_checked(&variant)?.seconds);
            }
            trials.push(Timing { variant, seconds, cold_seconds, peak_bytes });
        }
        trials.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).context("no variant")
    }
}

pub(crate) struct Timing {
    pub(crate) variant: String,
    pub(crate) seconds: f64,
    pub(crate) cold_seconds: f64,
    /// The highest of any run.
    pub(crate) peak_bytes: Option<u64>,
}

pub(crate) struct Score {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    /// An error if any run has failed, or has given a wrong answer.
    pub(crate) timing: Result<Timing>,
}

impl Score {
    fn seconds(&self) -> Option<f64> {
        Some(self.timing.as_ref().ok()?.seconds)
    }
}

pub(crate) struct Outcome {
    pub(crate) workload: String,
    pub(crate) scores: Vec<Score>,
}

impl Outcome {
    /// Gives each contestant its best variant, and then runs them all in turn, `runs` times. One that
    /// fails drops out, and the others go on.
    pub(crate) fn of(workload: &str, contestants: &mut [Contestant<'_>], runs: u16) -> Self {
        let mut scores = Vec::from_iter(contestants.iter_mut().map(|contestant| Score {
            name: contestant.name,
            role: contestant.role,
            timing: contestant.rehearse(),
        }));
        let mut times = vec![Vec::new(); scores.len()];
        for _ in 0..runs {
            for ((contestant, score), times) in
                contestants.iter_mut().zip(&mut scores).zip(&mut times)
            {
                let Ok(timing) = &mut score.timing else { continue };
                match contestant.run_checked(&timing.variant) {
                    Ok(run) => {
                        times.push(run.seconds);
                        timing.peak_bytes = timing.peak_bytes.max(run.peak_bytes);
                    }
                    Err(error) => score.timing = Err(error),
                }
            }
        }
        for (score, mut times) in scores.iter_mut().zip(times) {
            let Ok(timing) = &mut score.timing else { continue };
            times.sort_by(f64::total_cmp);
            timing.seconds = times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]);
        }
        let outcome = Self { workload: workload.into(), scores };
        outcome.announce();
        outcome
    }

    /// A table comes only at the end of its group, which can take minutes.
    fn announce(&self) {
        let describe = |score: &Score| match &score.timing {
            Ok(timing) if score.role == Role::Peer && !timing.variant.is_empty() => {
                format!("{} {} `{}`", score.name, report::cell(score), timing.variant)
            }
            Ok(_) => format!("{} {}", score.name, report::cell(score)),
            Err(error) => format!("{} failed: {error:#}", score.name),
        };
        let scores = Vec::from_iter(self.scores.iter().map(describe));
        eprintln!("{}: {}", self.workload, scores.join("; "));
    }

    pub(crate) fn has_failure(&self) -> bool {
        self.scores.iter().any(|score| score.timing.is_err())
    }

    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = &Score> {
        self.scores.iter().filter(move |score| score.role == role)
    }

    pub(crate) fn ours(&self) -> &Score {
        self.with_role(Role::Ours).next().expect("each contest has one")
    }

    /// The time of the contestant named `over`, divided by that of `under`.
    pub(crate) fn ratio(&self, over: &str, under: &str) -> Option<f64> {
        let seconds = |name| self.scores.iter().find(|score| score.name == name)?.seconds();
        Some(seconds(over)? / seconds(under)?)
    }

    /// How many times as long as Sealstone the quickest peer takes. If any peer has failed, that is
    /// not known.
    pub(crate) fn lead(&self) -> Option<f64> {
        let peers = self.with_role(Role::Peer).map(Score::seconds).collect::<Option<Vec<_>>>()?;
        Some(peers.into_iter().reduce(f64::min)? / self.ours().seconds()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It fails once it has run out of `times`.
    fn scripted(role: Role, answer: u64, times: &'static [f64]) -> Contestant<'static> {
        let mut times = times.iter();
        Contestant::new("one", role, [7].as_slice(), move || {
            let seconds = *times.next().context("it has ended")?;
            let peak_bytes = Some(seconds as u64);
            Ok(Run { seconds, answer: Answer::Totals(vec![answer]), peak_bytes })
        })
    }

    #[test]
    fn the_median_of_the_best_variant_counts() {
        let mut peer = scripted(Role::Peer, 7, &[9.0, 8.0, 9.0, 5.0, 7.0, 4.0, 6.0]);
        peer.variants = vec!["slow".into(), "quick".into()];
        let ours = scripted(Role::Ours, 7, &[50.0, 3.0, 1.0, 2.0]);
        let outcome = Outcome::of("test", &mut [ours, peer], 3);
        let [ours, peer] = [0, 1].map(|index| outcome.scores[index].timing.as_ref().unwrap());
        assert_eq!((ours.cold_seconds, ours.peak_bytes), (50.0, Some(50)));
        assert_eq!((outcome.lead(), &*peer.variant), (Some(3.0), "quick"));
    }

    #[test]
    fn a_wrong_answer_or_an_error_fails_that_contestant_alone() {
        let mut contestants = [
            scripted(Role::Peer, 8, &[1.0]),
            scripted(Role::Alternative, 7, &[1.0, 1.0]),
            scripted(Role::Ours, 7, &[1.0, 2.0, 4.0]),
        ];
        let outcome = Outcome::of("test", &mut contestants, 2);
        let error = |index: usize| outcome.scores[index].timing.as_ref().err().unwrap().to_string();
        assert_eq!([0, 1].map(error), ["wrong answer: [8] instead of [7]", "it has ended"]);
        assert_eq!((outcome.ours().seconds(), outcome.lead()), (Some(3.0), None));
        assert!(outcome.has_failure());
    }
}
