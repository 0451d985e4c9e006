//! The results as tidy CSV: a row for each point, and a column for each of its properties.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use sealstone_files::output::{Destination, Formulas, Writer};

use super::super::catalogue;
use super::super::model::Estimate;
use super::super::results::{Place, Source};

pub(super) fn write_results(sources: &[Source], path: PathBuf) -> Result<()> {
    let headings = [
        "machine",
        "experiment",
        "series",
        "x",
        "setting",
        "runtime",
        "unit",
        "status",
        "mean",
        "deviation",
        "runs",
        "reason",
        "command",
    ];
    let mut rows = Vec::new();
    for experiment in catalogue::all() {
        let is_own = |place: &Place| place.experiment == experiment.name;
        let has_any = |source: &Source| {
            source
                .points
                .iter()
                .map(|one| &one.place)
                .chain(source.absences.iter().map(|one| &one.place))
                .any(is_own)
        };
        if !sources.iter().any(|source| !source.is_published && has_any(source)) {
            continue;
        }
        for source in sources {
            let row = |Place { series, x, setting, .. }: &Place, rest: [&str; 6]| {
                let (runtime, unit) = (setting.runtime(&source.runtime), experiment.metric.unit());
                let place =
                    [&source.name, experiment.name, series, x, setting.label(), runtime, unit];
                Vec::from_iter(place.into_iter().chain(rest).map(String::from))
            };
            for point in source.points_of(experiment.name) {
                let (status, runs) = if source.is_published {
                    ("published", None)
                } else {
                    ("measured", Some(point.values.len()))
                };
                let [mean, deviation] = [Some(point.mean()), point.deviation()].map(or_nothing);
                rows.push(row(
                    &point.place,
                    [status, &mean, &deviation, &or_nothing(runs), "", &point.command],
                ));
            }
            for absence in source.absences.iter().filter(|absence| is_own(&absence.place)) {
                let status = if absence.is_failure { "failed" } else { "not measured" };
                rows.push(row(
                    &absence.place,
                    [status, "", "", "", &absence.reason, &absence.command],
                ));
            }
        }
    }
    write(&headings, &rows, path)
}

pub(super) fn write_estimates(estimates: &[Estimate<'_>], path: PathBuf) -> Result<()> {
    let headings = [
        "machine",
        "join",
        "series",
        "phase",
        "accesses",
        "working_set_bytes",
        "plain_ms",
        "estimated_slowdown",
        "measured_slowdown",
    ];
    let row = |one: &Estimate<'_>| {
        let place = &one.plain.place;
        let names = [&one.source.name, one.join, &place.series, &place.x, one.pattern.name()];
        let figures = [
            Some(one.working_set_bytes as f64),
            Some(one.plain.mean()),
            Some(one.slowdown),
            one.measured,
        ];
        names.map(String::from).into_iter().chain(figures.map(or_nothing)).collect()
    };
    write(&headings, &Vec::from_iter(estimates.iter().map(row)), path)
}

fn or_nothing(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// An empty cell is NULL.
fn write(headings: &[&str], rows: &[Vec<String>], path: PathBuf) -> Result<()> {
    let column = |(index, heading): (usize, &&str)| {
        let cells = rows.iter().map(|row| Some(&row[index]).filter(|cell| !cell.is_empty()));
        (heading.to_string(), Arc::new(LargeStringArray::from_iter(cells)) as ArrayRef)
    };
    let batch = RecordBatch::try_from_iter(headings.iter().enumerate().map(column))?;
    let mut writer = Writer::create(&Destination::csv(path, Formulas::Escape), batch.schema())?;
    writer.write(&batch)?;
    writer.finish()
}
