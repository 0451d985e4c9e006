//! Prints the results of benchmarks.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use clap::ValueEnum;
use sealstone_files::output::{Destination, Writer};
use sealstone_terminal::print_line;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    /// The main figures, aligned
    Table,
    /// Every figure but those of single runs, with a header
    Csv,
    /// Every figure, as one object per line
    Json,
}

/// One result.
pub(super) struct Report {
    /// An object with everything that was measured.
    pub(super) fields: Value,
    /// The headings and cells that a person is shown.
    pub(super) summary: Vec<(&'static str, String)>,
}

pub(super) fn print(reports: &[Report], format: Format) -> Result<()> {
    let rows: Vec<Vec<(String, String)>> = match format {
        Format::Json => return reports.iter().try_for_each(|report| print_line(&report.fields)),
        Format::Csv => reports.iter().map(|report| flatten("", &report.fields)).collect(),
        Format::Table => {
            let cell = |(name, cell): &(&str, String)| (name.to_string(), cell.clone());
            reports.iter().map(|report| report.summary.iter().map(cell).collect()).collect()
        }
    };
    let mut names: Vec<&str> = Vec::new();
    for (name, _) in rows.iter().flatten() {
        if !names.contains(&name.as_str()) {
            names.push(name);
        }
    }
    let column = |name: &str| {
        let cells =
            rows.iter().map(|row| row.iter().find(|cell| cell.0 == name).map(|cell| &cell.1));
        Arc::new(cells.collect::<LargeStringArray>()) as ArrayRef
    };
    let batch = RecordBatch::try_from_iter(names.iter().map(|name| (name, column(name))))?;
    let mut writer = Writer::create(&Destination::stdout(format == Format::Table), batch.schema())?;
    writer.write(&batch)?;
    writer.finish()
}

/// The leaves of `value` that are in no list, under names such as `phases.build`.
fn flatten(name: &str, value: &Value) -> Vec<(String, String)> {
    match value {
        Value::Object(fields) => {
            let prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
            fields
                .iter()
                .flat_map(|(name, value)| flatten(&format!("{prefix}{name}"), value))
                .collect()
        }
        Value::Null | Value::Array(_) => Vec::new(),
        Value::String(text) => vec![(name.into(), text.clone())],
        other => vec![(name.into(), other.to_string())],
    }
}
