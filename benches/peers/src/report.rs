//! The results as Markdown tables of milliseconds.

use crate::contest::{Outcome, Role, Score};

/// The names of two contestants. The first one's time is divided by the second's.
pub(crate) type Ratio = (&'static str, &'static str);

/// All of `outcomes` must have the same contestants. Without `ratios`, it shows Sealstone's lead.
pub(crate) fn tables(outcomes: &[Outcome], ratios: &[Ratio]) -> String {
    let Some(first) = outcomes.first() else { return String::new() };
    let names = first.scores.iter().map(|score| match score.role {
        Role::Ours => format!("{} (cold)", score.name),
        _ => score.name.into(),
    });
    let mut headings = Vec::from_iter(["ms".into()].into_iter().chain(names));
    let mut rows = Vec::from_iter(outcomes.iter().map(|outcome| {
        Vec::from_iter(
            [outcome.workload.clone()].into_iter().chain(outcome.scores.iter().map(cell)),
        )
    }));

    if ratios.is_empty() {
        let lead = |lead: Option<f64>| lead.map(|lead| format!("{lead:.1} ×")).unwrap_or_default();
        headings.push("Lead".into());
        rows.iter_mut().zip(outcomes).for_each(|(row, outcome)| row.push(lead(outcome.lead())));
        let mut last = vec![String::new(); headings.len()];
        last[0] = "Geometric mean".into();
        last[headings.len() - 1] = lead(geometric_mean(outcomes.iter().filter_map(Outcome::lead)));
        rows.push(last);
        return markdown(&headings, &rows);
    }
    for &(over, under) in ratios {
        headings.push(format!("{over} ÷ {under}"));
        for (row, outcome) in rows.iter_mut().zip(outcomes) {
            row.push(outcome.ratio(over, under).map(|r| format!("{r:.2}")).unwrap_or_default());
        }
    }
    markdown(&headings, &rows) + &summary(outcomes, ratios) + &peaks(outcomes)
}

/// A workload on which either contestant has failed is left out, and the last column shows that.
fn summary(outcomes: &[Outcome], ratios: &[Ratio]) -> String {
    let row = |&(over, under): &Ratio| {
        let measured = outcomes.iter().filter_map(|one| Some((one.ratio(over, under)?, one)));
        let mean = geometric_mean(measured.clone().map(|(ratio, _)| ratio));
        let worst = measured.clone().max_by(|a, b| a.0.total_cmp(&b.0));
        vec![
            format!("{over} ÷ {under}"),
            mean.map(|mean| format!("{mean:.2} (1 ÷ {:.2})", mean.recip())).unwrap_or_default(),
            worst.map(|(ratio, one)| format!("{ratio:.2} ({})", one.workload)).unwrap_or_default(),
            format!("{} of {}", measured.count(), outcomes.len()),
        ]
    };
    let headings = ["Ratio of times", "Geometric mean", "Worst", "Measured"].map(String::from);
    markdown(&headings, &Vec::from_iter(ratios.iter().map(row)))
}

/// The most anonymous memory that each contestant has had on any workload, if it was sampled.
fn peaks(outcomes: &[Outcome]) -> String {
    let row = |index: usize| {
        let peak = |outcome: &Outcome| outcome.scores[index].timing.as_ref().ok()?.peak_bytes;
        let peaks = outcomes.iter().filter_map(|outcome| Some((peak(outcome)?, outcome)));
        let (bytes, outcome) = peaks.max_by_key(|&(bytes, _)| bytes)?;
        let worst = format!("{} ({})", mebibytes(bytes), outcome.workload);
        Some(vec![outcome.scores[index].name.into(), worst])
    };
    let rows = Vec::from_iter((0..outcomes[0].scores.len()).filter_map(row));
    if rows.is_empty() {
        return String::new();
    }
    markdown(&["Anonymous memory", "Worst"].map(String::from), &rows)
}

fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let logarithms = Vec::from_iter(values.map(f64::ln));
    let count = logarithms.len();
    (count > 0).then(|| (logarithms.iter().sum::<f64>() / count as f64).exp())
}

fn markdown(headings: &[String], rows: &[Vec<String>]) -> String {
    let rule = vec!["---".to_owned(); headings.len()];
    let lines = [headings, &rule].into_iter().chain(rows.iter().map(Vec::as_slice));
    lines.map(|cells| format!("| {} |\n", cells.join(" | "))).chain(["\n".into()]).collect()
}

fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}

pub(crate) fn cell(score: &Score) -> String {
    let Ok(timing) = &score.timing else { return "failed".into() };
    let milliseconds = |seconds: f64| format!("{:.*}", usize::from(seconds < 0.1), seconds * 1e3);
    let time = milliseconds(timing.seconds);
    let time = match score.role {
        Role::Ours => format!("{time} ({})", milliseconds(timing.cold_seconds)),
        Role::Alternative if !timing.variant.is_empty() => format!("{time} `{}`", timing.variant),
        _ => time,
    };
    match timing.peak_bytes {
        Some(bytes) => format!("{time}, {}", mebibytes(bytes)),
        None => time,
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;
    use crate::contest::Timing;

    #[test]
    fn a_summary_has_the_mean_and_the_worst_of_what_was_measured() {
        let score = |name, role, seconds: Option<f64>| {
            let timing = seconds.context("it fails").map(|seconds| Timing {
                variant: String::new(),
                seconds,
                cold_seconds: seconds,
                peak_bytes: (role == Role::Ours).then_some((seconds as u64) << 20),
            });
            Score { name, role, timing }
        };
        let outcomes = [("a", Some(1.0)), ("b", None), ("c", Some(16.0))].map(|(name, seconds)| {
            let scores = vec![score("Us", Role::Ours, seconds), score("It", Role::Peer, Some(8.0))];
            Outcome { workload: name.into(), scores }
        });
        let text = tables(&outcomes, &[("Us", "It")]);
        for line in [
            "| b | failed | 8000 |  |",
            "| c | 16000 (16000), 16 MiB | 8000 | 2.00 |",
            "| Us ÷ It | 0.50 (1 ÷ 2.00) | 2.00 (c) | 2 of 3 |",
            "| Us | 16 MiB (c) |",
        ] {
            assert!(text.contains(line), "{text}");
        }
    }
}
