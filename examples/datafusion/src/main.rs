//! DataFusion with Sealstone's hash join: `rule.rs` puts the node of `join.rs` into a plan.
//!
//! This program runs TPC-H's queries with and without the rule, in turn, and compares answers and times.
//! Its one argument is the scale, by default 1.

mod join;
#[path = "../../../crates/experiments/src/bench/tpch/queries.rs"]
mod queries;
mod rule;
mod timing;

use std::env;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::common::Result;
use datafusion::datasource::MemTable;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use tpchgen::generators::*;
use tpchgen_arrow::*;

const RUNS: usize = 5;

/// As DataFusion's manual recommends. With the system's allocator, page faults take a quarter of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Gives each of `sessions` the same tables, in memory.
fn load(scale: f64, sessions: &[SessionContext]) -> Result<()> {
    let partitions = sessions[0].copied_config().target_partitions();
    let add = |name: &str, batches: Vec<RecordBatch>| {
        let parts = batches.chunks(batches.len().div_ceil(partitions)).map(<[_]>::to_vec).collect();
        let table = Arc::new(MemTable::try_new(batches[0].schema(), parts)?);
        sessions
            .iter()
            .try_for_each(|session| session.register_table(name, table.clone()).map(drop))
    };
    macro_rules! tables {
        ($($name:literal: $batches:ident of $generator:ident),+) => {
            $(add($name, $batches::new($generator::new(scale, 1, 1)).collect::<Result<_, _>>()?)?;)+
        };
    }
    tables!(
        "region": RegionArrow of RegionGenerator,
        "nation": NationArrow of NationGenerator,
        "supplier": SupplierArrow of SupplierGenerator,
        "part": PartArrow of PartGenerator,
        "partsupp": PartSuppArrow of PartSuppGenerator,
        "customer": CustomerArrow of CustomerGenerator,
        "orders": OrderArrow of OrderGenerator,
        "lineitem": LineItemArrow of LineItemGenerator
    );
    Ok(())
}

/// The lines of the answer in order, and the milliseconds of its joins on all threads, and of the whole.
async fn run(session: &SessionContext, sql: &str) -> Result<(Vec<String>, [f64; 2])> {
    let (plan, joins) =
        (session.sql(sql).await?.create_physical_plan().await?, Arc::new(AtomicI64::new(0)));
    let (plan, start) = (timing::time_joins(plan, &joins)?, Instant::now());
    let batches = collect(plan, session.task_ctx()).await?;
    let times = [joins.load(Relaxed) as f64 / 1e6, start.elapsed().as_secs_f64() * 1e3];
    let mut lines =
        Vec::from_iter(pretty_format_batches(&batches)?.to_string().lines().map(String::from));
    lines.sort();
    Ok((lines, times))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let scale = env::args().nth(1).map_or(Ok(1.0), |scale| scale.parse())?;
    let state = SessionStateBuilder::new_with_default_features;
    let with_rule = state().with_physical_optimizer_rule(Arc::new(rule::SealstoneJoins));
    let sessions = [state(), with_rule].map(|state| SessionContext::new_with_state(state.build()));
    load(scale, &sessions)?;

    println!(
        "| Query | Joins, ms | With the rule | Whole query, ms | With the rule |\n|---|---|---|---|---|"
    );
    let mut totals = [0.0; 4];
    for number in queries::NUMBERS {
        let (sql, mut samples) =
            (queries::text(number, scale).replace("day (3)", "day"), [[0.0; RUNS]; 4]);
        for round in 0..RUNS {
            let (theirs, ours) = (run(&sessions[0], &sql).await?, run(&sessions[1], &sql).await?);
            if theirs.0 != ours.0 {
                return Err(format!("the rule has changed the answer of query {number}").into());
            }
            let times = [theirs.1[0], ours.1[0], theirs.1[1], ours.1[1]];
            samples.iter_mut().zip(times).for_each(|(sample, time)| sample[round] = time);
        }
        let medians =
            samples.map(|mut sample| *sample.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1);
        totals.iter_mut().zip(medians).for_each(|(total, median)| *total += median);
        println!("| {number} | {} |", medians.map(|time| format!("{time:.1}")).join(" | "));
    }
    println!("| All | {} |", totals.map(|time| format!("{time:.1}")).join(" | "));
    Ok(())
}
