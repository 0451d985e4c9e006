//! TPC-H's 22 queries: from files, on a server, on a cluster, and in bounded memory.

use std::path::Path;

use anyhow::{Result, bail};

use super::data::Data;
use super::queries;
use super::server::Server;
use super::statement::{Engine, Statement, Tables};
use crate::Options;
use crate::answer::{Answer, Expected};
use crate::contest::{Contestant, Outcome, Role};
use crate::process::Peer;
use crate::report::Ratio;

pub(crate) const FILES_RATIOS: &[Ratio] = &[("Encrypted", "DuckDB"), ("Plain", "DuckDB")];
pub(crate) const SERVER_RATIOS: &[Ratio] = &[("Server", "DuckDB"), ("Server", "Hyper")];
pub(crate) const SPARK_RATIOS: &[Ratio] = &[("Cluster", "Spark SQL")];
pub(crate) const LARGE_RATIOS: &[Ratio] = &[(BUDGET, "Unbounded"), ("Unbounded", "Scale 1")];

/// The groups that take too long to run unless they are asked for.
const LARGE: &str = "Scale 10";
const SPARK: &str = "Spark";
const BUDGET: &str = "512MiB";

/// The whole process on encrypted files and on their originals, and a running DuckDB on the latter.
pub(crate) fn from_files(options: &Options) -> Result<Vec<Outcome>> {
    let scale = 1.0 / f64::from(options.shrink);
    let numbers = chosen("TPC-H files", |name| options.wants(name));
    let (Some(data), [_, ..]) = (Data::open(options)?, &numbers[..]) else { return Ok(Vec::new()) };
    let (originals, encrypted) = (data.originals(scale)?, data.encrypted(scale)?);
    let queries = with_answers(&numbers, scale, &originals, options)?;
    let duckdb =
        Engine::start(Peer::Duckdb, &originals, Tables::InFiles, options.threads(), options)?;

    let contest = |(Statement { name, text }, expected): &(Statement, Expected)| {
        let on_encrypted = data.program.query_encrypted(text, &encrypted);
        let on_originals = data.program.query(text, &originals);
        let mut contestants = [
            on_encrypted.contestant("Encrypted", Role::Ours, expected),
            on_originals.contestant("Plain", Role::Alternative, expected),
            duckdb.contestant(text, expected),
        ];
        Outcome::of(name, &mut contestants, options.runs)
    };
    Ok(queries.iter().map(contest).collect())
}

/// A server with the encrypted files, and peers that have loaded the tables.
pub(crate) fn on_server(options: &Options) -> Result<Vec<Outcome>> {
    let scale = 1.0 / f64::from(options.shrink);
    let numbers = chosen("TPC-H server", |name| options.wants(name));
    let (Some(data), [_, ..]) = (Data::open(options)?, &numbers[..]) else { return Ok(Vec::new()) };
    let (originals, encrypted) = (data.originals(scale)?, data.encrypted(scale)?);
    let queries = with_answers(&numbers, scale, &originals, options)?;
    let mut server = Server::start(data.program, &encrypted, &|_| vec!["--any-statement".into()])?;
    let load = |peer| Engine::start(peer, &originals, Tables::Loaded, options.threads(), options);
    let (duckdb, hyper) = (load(Peer::Duckdb)?, load(Peer::Hyper)?);

    let contest = |(Statement { name, text }, expected): &(Statement, Expected)| {
        let mut contestants = [
            Contestant::new("Server", Role::Ours, expected.clone(), || server.run(text)),
            duckdb.contestant(text, expected),
            hyper.contestant(text, expected),
        ];
        Outcome::of(name, &mut contestants, options.runs)
    };
    Ok(queries.iter().map(contest).collect())
}

/// Two workers with the encrypted files, and Spark SQL with the originals, on one trial cluster.
pub(crate) fn on_spark(options: &Options) -> Result<Vec<Outcome>> {
    let scale = 1.0 / f64::from(options.shrink);
    let numbers = chosen(SPARK, |name| options.asks_for(SPARK, name));
    let (Some(data), [_, ..]) = (Data::open(options)?, &numbers[..]) else { return Ok(Vec::new()) };
    let originals = data.originals(scale)?;
    let queries = with_answers(&numbers, scale, &originals, options)?;
    let spark =
        Engine::start(Peer::Spark, &originals, Tables::InFiles, options.threads(), options)?;
    let texts = queries.iter().map(|(statement, _)| &*statement.text);
    spark.run(&Vec::from_iter(["approve"].into_iter().chain(texts)))?;

    let contest = |(Statement { name, text }, expected): &(Statement, Expected)| {
        let contestant = |name, role, variant| {
            let spark = &spark;
            Contestant::new(name, role, expected.clone(), move || spark.run(&[variant, text]))
        };
        let mut contestants = [
            contestant("Cluster", Role::Ours, "encrypted"),
            contestant("Spark SQL", Role::Peer, "plain_sql"),
        ];
        Outcome::of(name, &mut contestants, options.runs)
    };
    let outcomes = queries.iter().map(contest).collect();

    println!("| Partitions | Shuffled by all queries | By the greediest | A worker's memory |");
    println!("|---|---|---|---|");
    for partitions in ["2", "4", "8"] {
        let Answer::Totals(bytes) = spark.run(&["shuffle", partitions])?.answer else {
            bail!("Spark has not answered with sizes");
        };
        let sizes = bytes.iter().map(|&bytes| format!("{:.1} MiB", bytes as f64 / 1_048_576.0));
        println!("| {partitions} | {} |", Vec::from_iter(sizes).join(" | "));
    }
    println!();
    Ok(outcomes)
}

/// The whole process on encrypted files of scale 10, with and without a budget, and on those of scale 1.
pub(crate) fn at_large_scale(options: &Options) -> Result<Vec<Outcome>> {
    let [small_scale, large_scale] = [1.0, 10.0].map(|scale| scale / f64::from(options.shrink));
    let numbers = chosen(LARGE, |name| options.asks_for(LARGE, name));
    let (Some(data), [_, ..]) = (Data::open(options)?, &numbers[..]) else { return Ok(Vec::new()) };
    let (small, large) = (data.encrypted(small_scale)?, data.encrypted(large_scale)?);
    let queries_at = |scale| with_answers(&numbers, scale, &data.originals(scale)?, options);
    let (small_queries, large_queries) = (queries_at(small_scale)?, queries_at(large_scale)?);

    let mut outcomes = Vec::new();
    for ((statement, expected), (small_statement, small_expected)) in
        large_queries.iter().zip(&small_queries)
    {
        let on_large = || data.program.query_encrypted(&statement.text, &large).sampling_memory();
        let on_small = data.program.query_encrypted(&small_statement.text, &small);
        let mut contestants = [
            on_large().within(BUDGET).contestant(BUDGET, Role::Ours, expected),
            on_large().contestant("Unbounded", Role::Alternative, expected),
            on_small.sampling_memory().contestant("Scale 1", Role::Alternative, small_expected),
        ];
        outcomes.push(Outcome::of(&statement.name, &mut contestants, options.runs));
    }
    Ok(outcomes)
}

/// The number and the name of each query that is wanted. With two digits, no name contains another.
fn chosen(group: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<(i32, String)> {
    let all = queries::NUMBERS.map(|number| (number, format!("{group}: query {number:02}")));
    all.filter(|(_, name)| is_wanted(name)).collect()
}

/// Answers are published only for scale 1. At any other scale, DuckDB's count.
fn with_answers(
    numbers: &[(i32, String)],
    scale: f64,
    originals: &Path,
    options: &Options,
) -> Result<Vec<(Statement, Expected)>> {
    let start =
        || Engine::start(Peer::Duckdb, originals, Tables::InFiles, options.threads(), options);
    let reference = (scale != 1.0).then(start).transpose()?;
    let with_answer = |(number, name): &(i32, String)| {
        let statement = Statement { name: name.clone(), text: queries::text(*number, scale) };
        let expected = match &reference {
            Some(duckdb) => Expected::InAnyOrder(duckdb.rows(&statement)?),
            None => Expected::Published(*number),
        };
        Ok((statement, expected))
    };
    numbers.iter().map(with_answer).collect()
}
