//! `sealstone bench tpch`.

mod workload;

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use clap::{Args, value_parser};
use sealstone_operators::Unroll;
use sealstone_operators::join::Summary;
use sealstone_protocol::sql::{ColumnInfo, Statement, TableInfo, Type};
use sealstone_protocol::{ColumnData, Layout, MAX_RUNS, Size, Span};
use serde_json::json;
use tpchgen::q_and_a::answers_sf1::answer;

use super::{Format, Report, Timings};
use crate::database;
use crate::runtime::{Runtime, default_memory_bytes};
use crate::terminal::notice;
use workload::{MAX_SCALE, Values};

/// The queries that Lutsch et al. reduce to their scans and joins, and a count.
const COUNTED: [i32; 4] = [3, 10, 12, 19];
/// What the host and the enclave together hold at scale 1.
const BYTES_PER_SCALE: f64 = 1.1e9;

/// Time twelve queries of TPC-H, and four reduced to counts
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone bench tpch --scale 0.1 --query 3,10")]
pub(in crate::cli) struct BenchTpch {
    /// The scale factor; 1 has 6 million line items
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,
    /// Run only these queries
    #[arg(long, value_name = "N[,N]", value_delimiter = ',', value_parser = parse_query)]
    query: Vec<i32>,
    /// Timed runs after the first; their median is reported
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=MAX_RUNS.into()))]
    runs: u32,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub(super) format: Format,
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let scale = text.parse().ok().filter(|scale| (0.001..=MAX_SCALE).contains(scale));
    scale.ok_or_else(|| format!("expected a number from 0.001 to {MAX_SCALE}"))
}

fn parse_query(text: &str) -> Result<i32, String> {
    let numbers: Vec<_> = workload::queries().map(|(number, _)| number).collect();
    text.parse()
        .ok()
        .filter(|number| numbers.contains(number))
        .ok_or_else(|| format!("expected one of {numbers:?}"))
}

impl BenchTpch {
    pub(super) fn run(&self, runtime: &mut Runtime) -> Result<Vec<Report>> {
        let (size, room) =
            (Size((self.scale * BYTES_PER_SCALE) as usize), Size(default_memory_bytes()));
        ensure!(
            size.0 <= room.0,
            "the data would take {size}, but this machine has room for {room}"
        );
        notice("these figures are not comparable to official TPC-H results");
        let (tables, unroll) = (workload::tables(self.scale), runtime.settings().unroll);

        let queries = workload::queries()
            .filter(|(number, _)| self.query.is_empty() || self.query.contains(number));
        let mut reports = Vec::new();
        for (number, text) in queries {
            let counted = COUNTED.contains(&number).then(|| ("count", count_only(&text)));
            for (form, text) in [("full", text)].into_iter().chain(counted) {
                for (kernels, unroll) in [("optimised", unroll), ("factor 1", Unroll::NONE)] {
                    runtime.set_unroll(unroll);
                    let report = self.measure(runtime, &tables, number, [form, kernels], &text);
                    reports.push(report.with_context(|| format!("query {number}"))?);
                }
            }
        }
        Ok(reports)
    }

    fn measure(
        &self,
        runtime: &Runtime,
        tables: &[TableInfo<Values>],
        number: i32,
        [form, kernels]: [&str; 2],
        text: &str,
    ) -> Result<Report> {
        let statement = Statement {
            text: text.into(),
            tables: tables.iter().map(point_to).collect(),
            files: Vec::new(),
            ticks_per_second: runtime.ticks_per_second(),
            runs: Some(self.runs),
        };
        let mut rows = Vec::new();
        // SAFETY: `tables` is borrowed for the whole call.
        let outcome =
            unsafe { database::run(runtime, statement, &mut |batch| spell(&batch, &mut rows)) }?;
        let timings = Timings::of(outcome, Summary { rows: rows.len() as u64, checksum: 0 })?;
        let published = answer(number).filter(|_| self.scale == 1.0 && form == "full");
        published.map_or(Ok(()), |published| check(&rows, published))?;

        let mut checksum = DefaultHasher::new();
        rows.hash(&mut checksum);
        let fields = json!({
            "query": number,
            "form": form,
            "kernels": kernels,
            "scale": self.scale,
            "rows": rows.len(),
            "checksum": checksum.finish(),
            "is_published_answer": published.map(|_| true),
            "comparable_to_tpc_results": false,
        });
        let summary = [
            ("query", number.to_string()),
            ("form", form.into()),
            ("kernels", kernels.into()),
            ("rows", rows.len().to_string()),
            ("answer", if published.is_some() { "as published" } else { "unchecked" }.into()),
        ];
        Ok(timings.report(runtime, fields, summary))
    }
}

fn count_only(text: &str) -> String {
    let rest = &text[text.find("from").expect("it reads a table")..];
    format!("select count(*) {}", rest.split("group by").next().unwrap_or(rest))
}

fn point_to(table: &TableInfo<Values>) -> TableInfo<ColumnData> {
    let column = |column: &ColumnInfo<Values>| {
        let contents = column.contents.as_ref().map_err(String::clone).map(|(kind, values)| {
            let (layout, values) = match kind {
                Type::Text => {
                    (Layout::Text { offsets: Span::of(&values.offsets) }, Span::of(&values.bytes))
                }
                _ => (Layout::I32, Span::of(&values.numbers)),
            };
            (*kind, ColumnData { layout, values, validity: None })
        });
        ColumnInfo::new(&column.name, contents)
    };
    TableInfo {
        name: table.name.clone(),
        rows: table.rows,
        columns: table.columns.iter().map(column).collect(),
    }
}

fn spell(batch: &RecordBatch, rows: &mut Vec<Vec<String>>) -> Result<()> {
    for row in 0..batch.num_rows() {
        rows.push(
            batch
                .columns()
                .iter()
                .map(|column| array_value_to_string(column, row))
                .collect::<Result<_, _>>()?,
        );
    }
    Ok(())
}

/// `published` is a table with a heading, whose numbers are rounded to two places.
fn check(rows: &[Vec<String>], published: &str) -> Result<()> {
    let lines: Vec<Vec<_>> =
        published.trim().lines().skip(1).map(|line| line.split('|').collect()).collect();
    ensure!(
        rows.len() == lines.len(),
        "wrong answer: {} rows instead of {}",
        rows.len(),
        lines.len()
    );
    let is_same = |(ours, theirs): (&String, &&str)| match [ours.trim(), theirs.trim()]
        .map(str::parse::<f64>)
    {
        [Ok(ours), Ok(theirs)] => (ours - theirs).abs() < 0.0051,
        _ => ours.trim() == theirs.trim(),
    };
    for (row, line) in rows.iter().zip(&lines) {
        ensure!(
            row.len() == line.len() && row.iter().zip(line).all(is_same),
            "wrong answer: {row:?} instead of {line:?}"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_must_be_right_to_the_cent() {
        let checked = |number: &str| {
            check(&[vec!["MAIL".into(), number.into()]], "\nmode|sum\nMAIL  | 12.35\n")
        };
        assert!(checked("12.3456").is_ok() && checked("12.3412").is_err());
    }
}
