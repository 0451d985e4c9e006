//! TPC-DS from files: the whole process on encrypted ones, and a running DuckDB on their originals.

use std::fs;

use anyhow::Result;

use super::data::{Data, stems};
use super::statement::{Engine, Statement, Tables};
use crate::Options;
use crate::answer::Expected;
use crate::contest::{Outcome, Role};
use crate::process::Peer;
use crate::report::Ratio;

pub(crate) const RATIOS: &[Ratio] = &[("Encrypted", "DuckDB")];

pub(crate) fn run(options: &Options) -> Result<Vec<Outcome>> {
    let (Some(queries), Some(data)) = (&options.tpcds, Data::open(options)?) else {
        return Ok(Vec::new());
    };
    let mut statements = Vec::new();
    for stem in stems(queries, "sql")? {
        let text = fs::read_to_string(queries.join(format!("{stem}.sql")))?;
        statements.push(Statement { name: format!("TPC-DS: {stem}"), text });
    }
    statements.retain(|statement| options.wants(&statement.name));
    let (originals, encrypted) = data.tpcds(1.0 / f64::from(options.shrink))?;
    let duckdb =
        Engine::start(Peer::Duckdb, &originals, Tables::InFiles, options.threads(), options)?;

    let contest = |statement: &Statement| {
        let expected = Expected::InAnyOrder(duckdb.rows(statement)?);
        let ours = data.program.query_encrypted(&statement.text, &encrypted);
        let mut contestants = [
            ours.contestant("Encrypted", Role::Ours, &expected),
            duckdb.contestant(&statement.text, &expected),
        ];
        Ok(Outcome::of(&statement.name, &mut contestants, options.runs))
    };
    statements.iter().map(contest).collect()
}
