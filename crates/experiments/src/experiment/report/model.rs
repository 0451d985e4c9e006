//! The page's section on the cost model.

use anyhow::Result;
use sealstone_protocol::Size;

use super::super::chart::{Chart, Mark, Panel};
use super::super::declaration::Axis;
use super::super::model::Estimate;
use super::super::results::{distinct, rounded};
use super::Draw;
use super::html::Html;

pub(super) fn section(page: &mut Html, estimates: &[Estimate<'_>], draw: Draw<'_>) -> Result<()> {
    let published = estimates.iter().filter(|estimate| estimate.source.is_published);
    let errors = Vec::from_iter(published.filter_map(|estimate| estimate.error().map(f64::abs)));
    let (mean, most) = (
        errors.iter().sum::<f64>() / errors.len() as f64,
        errors.iter().copied().fold(0.0, f64::max),
    );
    page.element("h2 id=\"model\"", "The cost model").element(
        "p class=\"warning\"",
        &format!(
            "These are estimates, not measurements. On the {} published phases they are wrong by {mean:.0}% on average, \
            and by {most:.0}% at most. They hold for Ice Lake, and take our loops to behave as the paper's do.",
            errors.len()
        ),
    );
    page.element(
        "p",
        "After section 7 of Lutsch et al. A phase slows as their random reads or writes do for an array of its working set. \
        If it writes where the data says, it also slows as their histogram does, with or without unrolling. \
        Their joins are not used to fit it. The phases are those of radix-phases and shared-hash-phases.",
    );
    page.figure(draw("model", chart(estimates))?, "Only SGX hardware gives a measured slowdown.");

    let headings = [
        "Machine",
        "Phase",
        "Accesses",
        "Working set",
        "Plain, ms",
        "Estimate, ms",
        "Estimated slowdown",
        "Measured slowdown",
        "Error",
    ];
    let row = |one: &Estimate<'_>| {
        vec![
            one.source.name.clone(),
            format!("{} {} · {}", one.join, one.plain.place.x, one.plain.place.series),
            one.pattern.name().into(),
            Size(one.working_set_bytes as usize).to_string(),
            rounded(one.plain.mean()),
            rounded(one.plain.mean() * one.slowdown),
            rounded(one.slowdown),
            one.measured.map_or("not measured".into(), rounded),
            one.error().map_or("–".into(), |error| format!("{error:+.0}%")),
        ]
    };
    page.table([headings.map(Into::into).into()].into_iter().chain(estimates.iter().map(row)));
    Ok(())
}

fn chart(estimates: &[Estimate<'_>]) -> Chart {
    let marks = |one: &Estimate<'_>| {
        let (x, series) =
            (format!("{} {}", one.join, one.plain.place.x), one.plain.place.series.clone());
        let means = [one.slowdown].into_iter().chain(one.measured).enumerate();
        means.map(move |(colour, mean)| Mark {
            colour,
            x: x.clone(),
            series: series.clone(),
            mean,
            deviation: 0.0,
        })
    };
    let panel = |name: &String| Panel {
        title: [name.clone(), String::new()],
        marks: estimates.iter().filter(|one| one.source.name == *name).flat_map(marks).collect(),
    };
    Chart {
        x: Axis::Names("Phase"),
        values: "Time in SGX as a multiple of plain".into(),
        is_ratio: true,
        legend: vec!["estimate".into(), "measured on SGX hardware".into()],
        panels: distinct(estimates.iter().map(|one| &one.source.name))
            .into_iter()
            .map(panel)
            .collect(),
    }
}
