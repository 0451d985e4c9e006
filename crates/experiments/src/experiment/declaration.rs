//! What an experiment is made of.

use std::fmt::Display;

use sealstone_protocol::Size;

use super::metric::Metric;
use super::setting::Setting;

/// A paper, and the experiments that follow it.
pub(super) struct Study {
    pub(super) name: &'static str,
    pub(super) source: &'static str,
    pub(super) experiments: &'static [Experiment],
}

pub(super) struct Experiment {
    /// Journals hold this, so it never changes.
    pub(super) name: &'static str,
    pub(super) title: &'static str,
    /// What a reader needs to understand the chart.
    pub(super) about: &'static str,
    pub(super) x: Axis,
    pub(super) metric: Metric,
    pub(super) cases: fn(&Plan) -> Vec<Case>,
}

/// What an experiment varies, with its heading.
#[derive(Clone, Copy)]
pub(super) enum Axis {
    Names(&'static str),
    Numbers(&'static str),
    Bytes(&'static str),
}

impl Axis {
    pub(super) fn heading(self) -> &'static str {
        let (Self::Names(heading) | Self::Numbers(heading) | Self::Bytes(heading)) = self;
        heading
    }

    /// A value of this axis, for people.
    pub(super) fn show(self, x: &str) -> String {
        match (self, x.parse()) {
            (Self::Bytes(_), Ok(bytes)) => Size(bytes).to_string(),
            _ => x.into(),
        }
    }
}

/// What the cases of an experiment may depend on.
pub(super) struct Plan {
    pub(super) is_quick: bool,
    pub(super) threads: usize,
    pub(super) epc_bytes: usize,
    pub(super) has_hardware_counters: bool,
    /// The flags that name the user's files.
    pub(super) files: Option<[String; 4]>,
    pub(super) check_rdma: fn() -> anyhow::Result<()>,
}

impl Plan {
    pub(super) fn pick<T>(&self, full: T, quick: T) -> T {
        if self.is_quick { quick } else { full }
    }

    /// The papers' usual relations of 100 and 400 MiB, or a fiftieth of them.
    pub(super) fn relations(&self) -> &'static str {
        self.pick("--dataset cache-exceed", "--build 2MiB --probe 8MiB")
    }

    /// The powers of two below the number of threads, and that number.
    pub(super) fn thread_counts(&self) -> Vec<usize> {
        let powers = (0..).map(|exponent| 1 << exponent);
        powers.take_while(|&threads| threads < self.threads).chain([self.threads]).collect()
    }
}

/// Names a series, or a place on the axis.
#[derive(Clone)]
pub(super) enum Label {
    Text(String),
    /// These fields of the benchmark's result. Results with the same labels are added up.
    Fields(&'static [&'static str]),
    /// The phase or the event that the metric names.
    Part,
}

impl<T: Display> From<T> for Label {
    fn from(text: T) -> Self {
        Self::Text(text.to_string())
    }
}

/// One run of `sealstone bench`, in each setting.
pub(super) struct Case {
    pub(super) series: Label,
    pub(super) x: Label,
    pub(super) arguments: Vec<String>,
    /// The settings in which it cannot be measured, with the reason.
    pub(super) gaps: Vec<(Setting, String)>,
    /// Whether it has an input, which can stay outside.
    pub(super) has_input: bool,
}

impl Case {
    pub(super) fn new(series: impl Into<Label>, x: impl Into<Label>, arguments: String) -> Self {
        let arguments = arguments.split_whitespace().map(Into::into).collect();
        Self { series: series.into(), x: x.into(), arguments, gaps: Vec::new(), has_input: true }
    }

    /// Stands for cases that cannot even be declared here.
    pub(super) fn absent(x: &str, reason: impl Display) -> Self {
        Self::new("", x, String::new()).unless(Some(reason))
    }

    pub(super) fn without_input(self) -> Self {
        Self { has_input: false, ..self }
    }

    pub(super) fn not_in(mut self, settings: &[Setting], reason: impl Display) -> Self {
        self.gaps.extend(settings.iter().map(|&setting| (setting, reason.to_string())));
        self
    }

    /// Is not measured at all, if there is a reason.
    pub(super) fn unless(self, reason: Option<impl Display>) -> Self {
        reason.into_iter().fold(self, |case, reason| case.not_in(&Setting::ALL, reason))
    }
}

/// A case for each pair of one of `series` and one of `xs`.
pub(super) fn grid<S: Copy, X: Copy>(
    series: &[S],
    xs: &[X],
    case: impl Fn(S, X) -> Case,
) -> Vec<Case> {
    xs.iter()
        .flat_map(|&x| series.iter().map(move |&one| (one, x)))
        .map(|(one, x)| case(one, x))
        .collect()
}
