//! Statements whose shape, more than their input, decides their time: the whole process on one
//! thread and plain Parquet, with and without a budget, and a running DuckDB.

use anyhow::Result;

use super::data::Data;
use super::program::Program;
use super::statement::{Engine, Statement, Tables};
use crate::Options;
use crate::answer::Expected;
use crate::contest::{Outcome, Role};
use crate::process::Peer;
use crate::report::Ratio;

pub(crate) const RATIOS: &[Ratio] = &[("Sealstone", "DuckDB"), (BUDGET, "DuckDB")];

const BUDGET: &str = "128MiB";
const TABLES: [(&str, u32); 3] = [("t", 5_000_000), ("a", 40_000), ("b", 40_000)];

pub(crate) fn run(options: &Options) -> Result<Vec<Outcome>> {
    let chosen = Vec::from_iter(statements().filter(|statement| options.wants(&statement.name)));
    let (Some(data), [_, ..]) = (Data::open(options)?, &chosen[..]) else { return Ok(Vec::new()) };
    let folder = data.shapes(&TABLES.map(|(name, rows)| (name, rows / options.shrink)))?;
    let program = Program { threads: 1, ..data.program };
    let duckdb = Engine::start(Peer::Duckdb, &folder, Tables::InFiles, program.threads, options)?;

    let contest = |statement: &Statement| {
        let expected = Expected::InOrder(duckdb.rows(statement)?);
        let query = || program.query(&statement.text, &folder).sampling_memory();
        let mut contestants = [
            query().contestant("Sealstone", Role::Ours, &expected),
            query().within(BUDGET).contestant(BUDGET, Role::Alternative, &expected),
            duckdb.contestant(&statement.text, &expected),
        ];
        Ok(Outcome::of(&statement.name, &mut contestants, options.runs))
    };
    chosen.iter().map(contest).collect()
}

fn statements() -> impl Iterator<Item = Statement> {
    let list = Vec::from_iter((0..1500).map(|index| format!("'text {}'", index * 61))).join(", ");
    let all = [
        ("limit", "select * from t limit 5".into()),
        ("top-N", "select id from t order by url limit 5".into()),
        (
            "many groups",
            "select k, txt, d, count(*) c from t group by 1, 2, 3 order by c desc, 1, 2, 3 limit 3"
                .into(),
        ),
        ("long IN list", format!("select count(*), sum(id) from t where txt in ({list})")),
        (
            "band join",
            "select count(*), sum(a.id), sum(b.id) from a join b on a.i between b.i and b.i + 1"
                .into(),
        ),
    ];
    all.into_iter().map(|(shape, text)| Statement { name: format!("Shapes: {shape}"), text })
}
