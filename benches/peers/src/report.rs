//! The results as a Markdown table of milliseconds.

use crate::contest::{Outcome, Role, Score};

/// All of `outcomes` must have the same contestants.
pub(crate) fn table(outcomes: &[Outcome]) -> String {
    let Some(first) = outcomes.first() else { return String::new() };
    let names = first.scores.iter().map(|score| match score.role {
        Role::Ours => format!("{} (cold)", score.name),
        _ => score.name.into(),
    });
    let headings: Vec<_> = ["ms".into()].into_iter().chain(names).chain(["Lead".into()]).collect();
    let mut lines = vec![headings.join(" | "), vec!["---"; headings.len()].join(" | ")];
    for outcome in outcomes {
        let cells: Vec<_> = outcome.scores.iter().map(cell).collect();
        lines.push(format!(
            "{} | {} | {}",
            outcome.workload,
            cells.join(" | "),
            lead(outcome.lead())
        ));
    }
    let mean =
        outcomes.iter().map(|outcome| outcome.lead().ln()).sum::<f64>() / outcomes.len() as f64;
    lines.push(format!("Geometric mean{} | {}", " |".repeat(first.scores.len()), lead(mean.exp())));
    lines.iter().map(|line| format!("| {line} |\n")).chain(["\n".into()]).collect()
}

/// Without a peer there is none.
fn lead(ratio: f64) -> String {
    if ratio.is_finite() { format!("{ratio:.1} ×") } else { String::new() }
}

fn cell(score: &Score) -> String {
    let milliseconds = |seconds: f64| format!("{:.*}", usize::from(seconds < 0.1), seconds * 1e3);
    let time = milliseconds(score.seconds);
    match score.role {
        Role::Ours => format!("{time} ({})", milliseconds(score.cold_seconds)),
        Role::Alternative if !score.variant.is_empty() => format!("{time} `{}`", score.variant),
        _ => time,
    }
}
