//! The means and deviations of each machine, from which tables and charts are made.

use super::journal::{Gap, Journal, Outcome};
use super::setting::Setting;

/// The figures of one machine, or those that were published.
pub(super) struct Source {
    pub(super) name: String,
    /// What ran the enclave.
    pub(super) runtime: String,
    pub(super) is_published: bool,
    pub(super) points: Vec<Point>,
    pub(super) absences: Vec<Absence>,
}

/// Where in the results something is.
#[derive(Clone, PartialEq)]
pub(super) struct Place {
    pub(super) experiment: String,
    pub(super) series: String,
    pub(super) x: String,
    pub(super) setting: Setting,
}

pub(super) struct Point {
    pub(super) place: Place,
    /// Of a published point, only the mean.
    pub(super) values: Vec<f64>,
    pub(super) scratch_bytes: Option<u64>,
    pub(super) command: String,
}

pub(super) struct Absence {
    pub(super) place: Place,
    pub(super) reason: String,
    pub(super) is_failure: bool,
    pub(super) command: String,
}

impl Point {
    pub(super) fn mean(&self) -> f64 {
        self.values.iter().sum::<f64>() / self.values.len() as f64
    }

    /// The sample's standard deviation, if it has two values.
    pub(super) fn deviation(&self) -> Option<f64> {
        let (mean, freedom) = (self.mean(), self.values.len() - 1);
        let squares: f64 = self.values.iter().map(|value| (value - mean).powi(2)).sum();
        (freedom > 0).then(|| (squares / freedom as f64).sqrt())
    }
}

impl Source {
    /// Each under a name of its own.
    pub(super) fn all_of(journals: &[Journal]) -> Vec<Self> {
        let mut sources: Vec<Self> = Vec::new();
        for journal in journals {
            let own = &journal.header.machine.name;
            let mut names =
                [own.clone()].into_iter().chain((2..).map(|number| format!("{own} ({number})")));
            let is_free = |name: &String| sources.iter().all(|source| source.name != *name);
            sources.push(Self::of(journal, names.find(is_free).expect("there is no end of them")));
        }
        sources
    }

    fn of(journal: &Journal, name: String) -> Self {
        let (mut points, mut absences) = (Vec::<Point>::new(), Vec::<Absence>::new());
        for entry in &journal.entries {
            let (experiment, setting, command) =
                (&entry.key.experiment, entry.key.setting, &entry.key.command);
            let place = |series: &str, x: &str| Place {
                experiment: experiment.clone(),
                series: series.into(),
                x: x.into(),
                setting,
            };
            match &entry.outcome {
                Outcome::Measured(all) => {
                    for samples in all.iter().filter(|samples| !samples.values.is_empty()) {
                        let place = place(&samples.series, &samples.x);
                        match points.iter_mut().find(|point| point.place == place) {
                            Some(point) => point.values.extend(&samples.values),
                            None => points.push(Point {
                                place,
                                values: samples.values.clone(),
                                scratch_bytes: samples.scratch_bytes,
                                command: command.clone(),
                            }),
                        }
                    }
                }
                Outcome::NotMeasured(Gap { series, x, reason })
                | Outcome::Failed(Gap { series, x, reason }) => {
                    let is_failure = matches!(entry.outcome, Outcome::Failed(_));
                    let absence = Absence {
                        place: place(series, x),
                        reason: reason.clone(),
                        is_failure,
                        command: command.clone(),
                    };
                    if !absences
                        .iter()
                        .any(|one| (&one.place, one.is_failure) == (&absence.place, is_failure))
                    {
                        absences.push(absence);
                    }
                }
            }
        }
        Self {
            name,
            runtime: journal.header.conditions.runtime.clone(),
            is_published: false,
            points,
            absences,
        }
    }

    pub(super) fn points_of<'a>(&'a self, experiment: &'a str) -> impl Iterator<Item = &'a Point> {
        self.points.iter().filter(move |point| point.place.experiment == experiment)
    }

    /// The point that differs from `place` at most in having `setting`.
    pub(super) fn beside(&self, place: &Place, setting: Setting) -> Option<&Point> {
        let place = Place { setting, ..place.clone() };
        self.points.iter().find(|point| point.place == place)
    }

    /// What its enclave was, so that no simulation passes for SGX.
    pub(super) fn enclave(&self) -> String {
        match &*self.runtime {
            "hw" => "SGX hardware".into(),
            other => format!("{other}, not SGX"),
        }
    }
}

/// Each value once, in the order in which they first occur.
pub(super) fn distinct<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::new();
    for value in values {
        if !all.contains(&value) {
            all.push(value);
        }
    }
    all
}

/// With three significant digits, or all that come before the point.
pub(super) fn rounded(value: f64) -> String {
    let decimals =
        if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 9.0) };
    format!("{value:.*}", decimals as usize)
}
