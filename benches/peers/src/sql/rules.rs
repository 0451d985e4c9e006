//! What the owners' rules cost on a server: the threshold, and grouping after an oblivious join.

use anyhow::Result;

use super::data::{Data, Encrypted};
use super::server::Server;
use super::statement::{Engine, Statement, Tables};
use crate::Options;
use crate::answer::Expected;
use crate::contest::{Contestant, Outcome, Role};
use crate::process::Peer;
use crate::report::Ratio;

pub(crate) const THRESHOLD_RATIOS: &[Ratio] = &[("Threshold", "No rule")];
pub(crate) const OBLIVIOUS_RATIOS: &[Ratio] = &[("Grouped", "Rows")];

const ITEMS: &str = "FROM orders JOIN lineitem ON l_orderkey = o_orderkey";
const ORDERS: &str = "FROM customer JOIN orders ON o_custkey = c_custkey";
/// The default threshold, in a peer's words. Each row of `lineitem` counts as a person.
const ENOUGH: &str = "HAVING count(DISTINCT o_custkey) >= 10";

/// A name, and the keys of its groups.
const GROUPINGS: [(&str, &str); 4] = [
    ("5 groups", "o_orderpriority"),
    ("2,406 groups", "o_orderdate"),
    ("10,000 groups", "l_suppkey"),
    ("200,000 groups", "l_partkey"),
];

/// The scale, and the peer whose answers ours must match.
fn reference(data: &Data<'_>, options: &Options) -> Result<(f64, Engine)> {
    let scale = 1.0 / f64::from(options.shrink);
    let files = data.originals(scale)?;
    Ok((scale, Engine::start(Peer::Duckdb, &files, Tables::InFiles, options.threads(), options)?))
}

fn expected(duckdb: &Engine, name: &str, text: String) -> Result<Expected> {
    duckdb.rows(&Statement { name: name.into(), text }).map(Expected::InAnyOrder)
}

/// The flags that approve `statements` on `table`, with or without the default threshold.
fn policy(table: &str, statements: &[&str], has_threshold: bool) -> Vec<String> {
    let rule = match table {
        _ if !has_threshold => &["--allow-rows"][..],
        "customer" => &["--person", "c_custkey"],
        "orders" => &["--person", "o_custkey"],
        _ => &[],
    };
    statements
        .iter()
        .flat_map(|&text| ["--statement", text])
        .chain(rule.iter().copied())
        .map(String::from)
        .collect()
}

/// The same statement under `--allow-rows`, and under the default threshold.
pub(crate) fn thresholds(options: &Options) -> Result<Vec<Outcome>> {
    let workload = |(name, keys)| {
        let text = format!(
            "SELECT {keys}, count(*), sum(l_extendedprice * (1 - l_discount)) {ITEMS} GROUP BY {keys}"
        );
        Statement { name: format!("Threshold: {name}"), text }
    };
    let wanted =
        Vec::from_iter(GROUPINGS.map(workload).into_iter().filter(|one| options.wants(&one.name)));
    let (Some(data), [_, ..]) = (Data::open(options)?, &wanted[..]) else { return Ok(Vec::new()) };
    let (scale, duckdb) = reference(&data, options)?;
    let tables = Encrypted {
        tables: ["orders", "lineitem"].map(String::from).into(),
        ..data.encrypted(scale)?
    };
    let texts = Vec::from_iter(wanted.iter().map(|one| &*one.text));
    let start = |has_threshold| {
        Server::start(data.program, &tables, &|table| policy(table, &texts, has_threshold))
    };
    let (mut ruled, mut open) = (start(true)?, start(false)?);

    let contest = |Statement { name, text }: &Statement| {
        let mut contestants = [
            Contestant::new(
                "Threshold",
                Role::Ours,
                expected(&duckdb, name, format!("{text} {ENOUGH}"))?,
                || ruled.run(text),
            ),
            Contestant::new(
                "No rule",
                Role::Alternative,
                expected(&duckdb, name, text.clone())?,
                || open.run(text),
            ),
        ];
        Ok(Outcome::of(name, &mut contestants, options.runs))
    };
    wanted.iter().map(contest).collect()
}

/// An oblivious join of two columns, and the same join grouped by one of them under the default threshold.
pub(crate) fn oblivious(options: &Options) -> Result<Vec<Outcome>> {
    let keys = [("text", "c_mktsegment"), ("integer", "c_nationkey")];
    let keys = keys.map(|(kind, key)| (format!("Oblivious: {kind} key"), key));
    let wanted = Vec::from_iter(keys.into_iter().filter(|(name, _)| options.wants(name)));
    let (Some(data), [_, ..]) = (Data::open(options)?, &wanted[..]) else { return Ok(Vec::new()) };
    let (scale, duckdb) = reference(&data, options)?;
    let tables = data.uncompressed(scale, ["customer", "orders"].map(String::from).into())?;

    let contest = |(name, key): &(String, &str)| {
        let rows = format!("SELECT {key}, o_totalprice {ORDERS}");
        let grouped = format!(
            "SELECT {key}, count(*), sum(o_totalprice), max(o_totalprice) {ORDERS} GROUP BY {key}"
        );
        let start = |text: &str, has_threshold| {
            let policy = |table: &str| {
                [policy(table, &[text], has_threshold), vec!["--oblivious".into()]].concat()
            };
            Server::start(data.program, &tables, &policy)
        };
        let (mut ruled, mut open) = (start(&grouped, true)?, start(&rows, false)?);
        let mut contestants = [
            Contestant::new(
                "Grouped",
                Role::Ours,
                expected(&duckdb, name, format!("{grouped} {ENOUGH}"))?,
                || ruled.run(&grouped),
            ),
            Contestant::new(
                "Rows",
                Role::Alternative,
                expected(&duckdb, name, rows.clone())?,
                || open.run(&rows),
            ),
        ];
        Ok(Outcome::of(name, &mut contestants, options.runs))
    };
    wanted.iter().map(contest).collect()
}
