//! The same twelve queries from files: the `sealstone` command on encrypted Parquet, from the start
//! of its process to the end, and a running DuckDB on those files decrypted.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use chrono::NaiveDate;
use sealstone_protocol::sql::{TableInfo, Type};
use serde_json::{Map, json};

use crate::Options;
use crate::contest::{Contestant, Outcome, Role, Run};
use crate::process::{self, Peer};
use crate::task::{Kind, Task};
use crate::tpch::workload::{self, Values};
use crate::tpch::{digest, with_database};

pub(crate) fn run(options: &Options) -> Result<Vec<Outcome>> {
    let queries =
        workload::queries().map(|(number, text)| (format!("Encrypted: query {number}"), text));
    let queries: Vec<_> = queries.filter(|(name, _)| options.wants(name)).collect();
    let (Some(program), [_, ..]) = (&options.program, &queries[..]) else { return Ok(Vec::new()) };
    let (tables, folder) =
        (workload::tables(1.0 / f64::from(options.shrink)), tempfile::tempdir()?);
    let sealstone = |arguments: &str, last: &[&str]| {
        let mut command = Command::new(program);
        let output =
            command.current_dir(&folder).args(arguments.split_whitespace()).args(last).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    };
    sealstone("keygen -o key", &[])?;
    let mut query = format!("query --runtime emulated --threads {}", options.threads());
    for table @ TableInfo { name, .. } in &tables {
        write_csv(table, &folder.path().join("table.csv"))?;
        sealstone(&format!("encrypt table.csv -o {name}.encrypted --key key"), &[])?;
        sealstone(&format!("decrypt {name}.encrypted -o {name}.parquet --key key"), &[])?;
        query += &format!(" --table {name}={name}.encrypted --key {name}=key");
    }
    let texts: Map<_, _> =
        queries.iter().map(|(name, text)| (name.clone(), text.as_str().into())).collect();
    fs::write(
        folder.path().join("tpch.json"),
        json!({ "tables": {}, "queries": texts }).to_string(),
    )?;
    let task = Task {
        threads: options.threads(),
        folder: folder.path().into(),
        bits: 32,
        kind: Kind::Tpch,
    };
    let mut peers = process::start(&[Peer::Duckdb], &task, &[], options)?;

    let contest = |(name, text): &(String, String)| {
        let (expected, kinds) = with_database(&tables, |database| {
            let rows = database.query(text)?;
            Ok((digest(&rows)?, Vec::from_iter(rows.fields().iter().map(|field| field.kind))))
        })?;
        let ours = || {
            let mut printed = Vec::new();
            let run = Run::of(
                || sealstone(&query, &[text]).map(|output| printed = output),
                |()| Vec::new(),
            )?;
            Ok(Run { answer: digest_csv(&printed, &kinds)?, ..run })
        };
        let mut contestants = vec![Contestant::new("Sealstone", Role::Ours, &expected, ours)];
        for peer in &mut peers {
            contestants
                .push(Contestant::new(peer.name, Role::Peer, &expected, || (peer.run)(name)));
        }
        Outcome::of(name, &mut contestants, options.runs)
    };
    queries.iter().map(contest).collect()
}

fn write_csv(table: &TableInfo<Values>, path: &Path) -> Result<()> {
    let mut writer = csv::Writer::from_writer(File::create(path)?);
    writer.write_record(table.columns.iter().map(|column| &column.name))?;
    for row in 0..table.rows {
        for (kind, Values { numbers, offsets, bytes }) in
            table.columns.iter().flat_map(|column| &column.contents)
        {
            match kind {
                Type::Text => {
                    writer.write_field(&bytes[offsets[row] as usize..offsets[row + 1] as usize])
                }
                Type::Decimal(_) => {
                    writer.write_field(format!("{:.2}", f64::from(numbers[row]) / 100.0))
                }
                Type::Date => writer.write_field(
                    NaiveDate::from_epoch_days(numbers[row]).context("no date")?.to_string(),
                ),
                _ => writer.write_field(numbers[row].to_string()),
            }?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    Ok(writer.flush()?)
}

/// The answer that [`Kind::Tpch`] describes.
fn digest_csv(printed: &[u8], kinds: &[Type]) -> Result<Vec<u64>> {
    let (mut rows, mut sum) = (0, 0);
    for record in csv::Reader::from_reader(printed).records() {
        for (field, kind) in record?.iter().zip(kinds).filter(|(field, _)| !field.is_empty()) {
            sum += match *kind {
                Type::Decimal(scale) => {
                    field.replace('.', "").parse::<i128>()? * 100 / 10_i128.pow(scale.into())
                }
                Type::Float => (field.parse::<f64>()? * 100.0) as i128,
                Type::Date => field.parse::<NaiveDate>()?.to_epoch_days().into(),
                Type::Text => field.len() as i128,
                _ => field.parse::<i128>()? * 100,
            };
        }
        rows += 1;
    }
    Ok(vec![rows, sum as u64])
}
