//! Times several contestants on one workload.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// One timed run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) seconds: f64,
    pub(crate) answer: Vec<u64>,
}

impl Run {
    /// Times `work`, and then has `answer` look at its result.
    pub(crate) fn of<R>(
        work: impl FnOnce() -> Result<R>,
        answer: impl FnOnce(R) -> Vec<u64>,
    ) -> Result<Self> {
        let start = Instant::now();
        let result = black_box(work()?);
        Ok(Self { seconds: start.elapsed().as_secs_f64(), answer: answer(result) })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Sealstone as it comes. Each contest has one.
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
    pub(crate) expected: Vec<u64>,
}

impl<'a> Contestant<'a> {
    /// One that has a single variant.
    pub(crate) fn new(
        name: &'static str,
        role: Role,
        expected: &[u64],
        mut run: impl FnMut() -> Result<Run> + 'a,
    ) -> Self {
        let (variants, expected) = (vec![String::new()], expected.to_vec());
        Self { name, role, variants, run: Box::new(move |_| run()), expected }
    }

    fn seconds(&mut self, variant: &str) -> Result<f64> {
        let Run { seconds, answer } = (self.run)(variant).context(self.name)?;
        let Self { name, expected, .. } = self;
        ensure!(answer == *expected, "{name} {variant} gave {answer:?} instead of {expected:?}");
        Ok(seconds)
    }

    /// Warms up, and finds the quickest variant.
    fn rehearse(&mut self) -> Result<Score> {
        let mut trials = Vec::new();
        for variant in self.variants.clone() {
            let cold_seconds = self.seconds(&variant)?;
            let warm = if self.variants.len() > 1 { self.seconds(&variant)? } else { cold_seconds };
            let seconds = warm.min(cold_seconds);
            trials.push(Score { name: self.name, role: self.role, variant, seconds, cold_seconds });
        }
        trials.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).context("no variant")
    }
}

pub(crate) struct Score {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    pub(crate) variant: String,
    pub(crate) seconds: f64,
    pub(crate) cold_seconds: f64,
}

pub(crate) struct Outcome {
    pub(crate) workload: String,
    pub(crate) scores: Vec<Score>,
}

impl Outcome {
    /// Gives each contestant its best variant, and then runs them all in turn, `runs` times.
    pub(crate) fn of(
        workload: &str,
        contestants: &mut [Contestant<'_>],
        runs: u16,
    ) -> Result<Self> {
        let rehearsals = contestants.iter_mut().map(Contestant::rehearse);
        let mut scores = rehearsals.collect::<Result<Vec<_>>>().context(workload.to_owned())?;
        let mut times = vec![Vec::new(); scores.len()];
        for _ in 0..runs {
            for ((contestant, score), times) in contestants.iter_mut().zip(&scores).zip(&mut times)
            {
                times.push(contestant.seconds(&score.variant).context(workload.to_owned())?);
            }
        }
        for (score, mut times) in scores.iter_mut().zip(times) {
            times.sort_by(f64::total_cmp);
            score.seconds = times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]);
        }
        let variants = scores.iter().filter(|score| !score.variant.is_empty());
        let variants: Vec<_> = variants.map(|s| format!("{} ({})", s.name, s.variant)).collect();
        eprintln!("{workload}: {}", variants.join(", "));
        Ok(Self { workload: workload.into(), scores })
    }

    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = &Score> {
        self.scores.iter().filter(move |score| score.role == role)
    }

    pub(crate) fn ours(&self) -> &Score {
        self.with_role(Role::Ours).next().expect("each contest has one")
    }

    /// How many times as long as Sealstone the quickest peer takes.
    pub(crate) fn lead(&self) -> f64 {
        let peers = self.with_role(Role::Peer).map(|score| score.seconds);
        peers.fold(f64::INFINITY, f64::min) / self.ours().seconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scripted(role: Role, answer: u64, times: &'static [f64]) -> Contestant<'static> {
        let mut times = times.iter();
        Contestant::new("one", role, &[7], move || {
            Ok(Run { seconds: *times.next().unwrap(), answer: vec![answer] })
        })
    }

    #[test]
    fn the_median_of_the_best_variant_counts() {
        let mut peer = scripted(Role::Peer, 7, &[9.0, 8.0, 9.0, 5.0, 7.0, 4.0, 6.0]);
        peer.variants = vec!["slow".into(), "quick".into()];
        let ours = scripted(Role::Ours, 7, &[50.0, 3.0, 1.0, 2.0]);
        let outcome = Outcome::of("test", &mut [ours, peer], 3).unwrap();
        assert_eq!((outcome.ours().cold_seconds, outcome.lead()), (50.0, 3.0));
        assert_eq!(outcome.scores[1].variant, "quick");
    }

    #[test]
    fn a_wrong_answer_ends_the_contest() {
        let error = Outcome::of("test", &mut [scripted(Role::Peer, 8, &[1.0])], 1).err().unwrap();
        assert!(format!("{error:#}").contains("gave [8] instead of [7]"));
    }
}
