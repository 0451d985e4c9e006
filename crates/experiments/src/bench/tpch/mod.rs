//! `sealstone bench tpch`.

mod answers;
mod published;
mod queries;
mod storage;
mod tables;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use sealstone_crypto::{Key, digest};
use sealstone_files::output::Codec;
use sealstone_operators::Unroll;
use sealstone_operators::join::Summary;
use sealstone_protocol::sql::Statement;
use sealstone_protocol::{MAX_RUNS, Run, Size};
use sealstone_runtime::{Crossings, NoRoom, Runtime, default_memory_bytes, random_bytes};
use sealstone_terminal::notice;
use serde_json::json;

use super::{Format, Report, Timings, word};
use answers::{Query, run};
use queries::NUMBERS;
use storage::{Files, Storage, point_to};
use tables::MAX_SCALE;

/// The queries that Lutsch et al. reduce to their scans and joins, and a count.
const COUNTED: [i32; 4] = [3, 10, 12, 19];
/// What the host and the enclave together hold at scale 1.
const BYTES_PER_SCALE: f64 = 1.1e9;

/// Time the 22 queries of TPC-H, and four reduced to counts
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone bench tpch --scale 0.1 --query 3,10")]
pub struct BenchTpch {
    /// The scale factor; 1 has 6 million line items
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,
    /// Run only these queries
    #[arg(long, value_name = "N[,N]", value_delimiter = ',', value_parser = parse_query)]
    query: Vec<i32>,
    /// Where the tables are; each is tried
    #[arg(long, value_delimiter = ',', value_enum, default_value = "memory")]
    storage: Vec<Storage>,
    /// How Parquet is compressed; each is tried
    #[arg(long, value_delimiter = ',', value_enum, default_value = "snappy")]
    compression: Vec<Codec>,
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
    let number = text.parse().ok().filter(|number| NUMBERS.contains(number));
    number.ok_or_else(|| format!("expected a number from 1 to {}", NUMBERS.end()))
}

impl BenchTpch {
    pub(super) fn run(&self, runtime: &mut Runtime) -> Result<Vec<Report>> {
        let (size, room) =
            (Size((self.scale * BYTES_PER_SCALE) as usize), Size(default_memory_bytes()));
        ensure!(
            size.0 <= room.0,
            NoRoom(format!("the data would take {size}, but this machine has room for {room}"))
        );
        notice("these figures are not comparable to official TPC-H results");
        let (tables, unroll) = (tables::generate(self.scale), runtime.settings().unroll);
        let in_memory = Statement {
            sql: "".into(),
            tables: tables.iter().map(point_to).collect(),
            files: Vec::new(),
            rules: Vec::new(),
            allows_unauthenticated: false,
            versions: tables
                .iter()
                .map(|table| (table.name.clone(), digest::hash(table.name.as_bytes()).0))
                .collect(),
            entropy: Key::of(&*random_bytes()?),
            ticks_per_second: runtime.ticks_per_second(),
            runs: None,
        };
        // SAFETY: `tables` lives until the end of this function.
        let queries = unsafe { self.queries(runtime, &in_memory) }?;

        let mut reports = Vec::new();
        if self.storage.contains(&Storage::Memory) {
            for query in &queries {
                for (kernels, unroll) in [("optimised", unroll), ("factor 1", Unroll::NONE)] {
                    runtime.set_unroll(unroll);
                    let timed = Statement { runs: Some(self.runs), ..in_memory.clone() };
                    // SAFETY: as above.
                    let outcome = unsafe { query.run(runtime, timed) }?;
                    let rows = query.rows.len() as u64;
                    let timings = Timings::of(outcome, Summary { rows, checksum: 0 })?;
                    reports.push(self.report(runtime, query, &timings, [kernels, "memory", ""]));
                }
            }
            runtime.set_unroll(unroll);
        }
        for &storage in self.storage.iter().filter(|&&storage| storage != Storage::Memory) {
            for &codec in &self.compression {
                let files = Files::of(&tables, storage, codec)?;
                let how = ["optimised", &word(storage), &word(codec)];
                for query in queries.iter().filter(|query| query.form == "full") {
                    let timings = self.time_files(runtime, query, &files)?;
                    reports.push(self.report(runtime, query, &timings, how));
                }
            }
        }
        Ok(reports)
    }

    /// The chosen queries, with what they give on `tables`.
    ///
    /// # Safety
    ///
    /// What `tables` points to must be alive.
    unsafe fn queries(&self, runtime: &Runtime, tables: &Statement) -> Result<Vec<Query>> {
        let is_chosen = |number: &i32| self.query.is_empty() || self.query.contains(number);
        let mut queries = Vec::new();
        for number in NUMBERS.filter(is_chosen) {
            let text = queries::text(number, self.scale);
            let counted = COUNTED.contains(&number).then(|| ("count", count_only(&text)));
            for (form, text) in [("full", text)].into_iter().chain(counted) {
                let statement = Statement { sql: text.as_str().into(), ..tables.clone() };
                // SAFETY: the caller vouches for the tables.
                let result = unsafe { run(runtime, statement) };
                let (rows, _) = result.with_context(|| format!("query {number}"))?;
                let is_published = self.scale == 1.0 && form == "full";
                if is_published {
                    published::check(number, &rows).with_context(|| format!("query {number}"))?;
                }
                queries.push(Query { number, form, text, rows, is_published });
            }
        }
        Ok(queries)
    }

    /// Each run is a job of its own, so that it decrypts and decodes the files again.
    fn time_files(&self, runtime: &Runtime, query: &Query, files: &Files) -> Result<Timings> {
        let (mut runs, mut crossings) = (Vec::new(), Crossings::default());
        for _ in 0..=self.runs {
            let (statement, start) = (files.statement(runtime), Instant::now());
            // SAFETY: `files` is borrowed for the whole call.
            crossings = unsafe { query.run(runtime, statement) }?.crossings;
            runs.push(Run { ticks: start.elapsed().as_nanos() as u64, ..Run::default() });
        }
        Ok(Timings { cold: runs.remove(0), warm: runs, ticks_per_second: 1e9, crossings })
    }

    fn report(
        &self,
        runtime: &Runtime,
        Query { number, form, rows, is_published, .. }: &Query,
        timings: &Timings,
        [kernels, storage, compression]: [&str; 3],
    ) -> Report {
        let mut checksum = DefaultHasher::new();
        rows.hash(&mut checksum);
        let fields = json!({
            "query": number,
            "form": form,
            "kernels": kernels,
            "storage": storage,
            "compression": Some(compression).filter(|name| !name.is_empty()),
            "scale": self.scale,
            "rows": rows.len(),
            "checksum": checksum.finish(),
            "is_published_answer": is_published.then_some(true),
            "comparable_to_tpc_results": false,
        });
        let summary = [
            ("query", number.to_string()),
            ("form", form.to_string()),
            ("kernels", kernels.into()),
            ("storage", format!("{storage} {compression}").trim_end().into()),
            ("rows", rows.len().to_string()),
            ("answer", if *is_published { "as published" } else { "consistent" }.into()),
        ];
        timings.report(runtime, fields, summary)
    }
}

fn count_only(text: &str) -> String {
    let rest = &text[text.find("from").expect("it reads a table")..];
    format!("select count(*) {}", rest.split("group by").next().unwrap_or(rest))
}
