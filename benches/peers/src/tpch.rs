//! Twelve queries of TPC-H at scale 1, on tables that both engines have loaded.

#[path = "../../../crates/experiments/src/bench/tpch/workload.rs"]
#[expect(dead_code, reason = "the scale is never above 1 here")]
pub(crate) mod workload;

use std::fs;

use anyhow::Result;
use sealstone_engine::{Column, Data, Text};
use sealstone_engine::{Database, Rows, Settings};
use sealstone_operators::{Context, Input};
use sealstone_protocol::sql::{TableInfo, Type, Value};
use serde_json::{Map, json};

use crate::Options;
use crate::contest::{Contestant, Outcome, Role, Run};
use crate::process::{self, Peer};
use crate::task::{Kind, Task};
use workload::Values;

pub(crate) fn run(options: &Options) -> Result<Vec<Outcome>> {
    let queries =
        workload::queries().map(|(number, text)| (format!("TPC-H: query {number}"), text));
    let queries: Vec<_> = queries.filter(|(name, _)| options.wants(name)).collect();
    if queries.is_empty() {
        return Ok(Vec::new());
    }
    let tables = workload::tables(1.0 / f64::from(options.shrink));
    let folder = tempfile::tempdir()?;
    let task = Task {
        threads: options.threads(),
        folder: folder.path().into(),
        bits: 32,
        kind: Kind::Tpch,
    };
    write(&task, &tables, &queries)?;
    let mut peers = process::start(&[Peer::Duckdb], &task, &[], options)?;
    drop(folder);

    let contest = |(name, text): &(String, String)| {
        with_database(&tables, |database| {
            let expected = with_database(&tables, |other| digest(&other.query(text)?))?;
            let ours = || Run::of(|| digest(&database.query(text)?), |answer| answer);
            let mut contestants = vec![Contestant::new("Sealstone", Role::Ours, &expected, ours)];
            for peer in &mut peers {
                contestants
                    .push(Contestant::new(peer.name, Role::Peer, &expected, || (peer.run)(name)));
            }
            Outcome::of(name, &mut contestants, options.runs)
        })
    };
    queries.iter().map(contest).collect()
}

/// Runs `work` on a database that has loaded nothing yet.
pub(crate) fn with_database<T>(
    tables: &[TableInfo<Values>],
    work: impl FnOnce(&mut Database<'_, Values>) -> Result<T>,
) -> Result<T> {
    let context = Context::default();
    let open = |values: &Values| {
        let column = if values.numbers.is_empty() {
            let offsets = Input::from(&values.offsets).to_buffer(&context)?;
            sealstone_engine::Values::Text(Text::new(
                offsets,
                Input::from(&values.bytes).to_buffer(&context)?,
            )?)
        } else {
            sealstone_engine::Values::I32(Data::Owned(
                Input::from(&values.numbers).to_buffer(&context)?,
            ))
        };
        Column::new(column, None)
    };
    work(&mut Database::new(tables, &open, Settings::new(&context)))
}

/// The answer that [`Kind::Tpch`] describes.
pub(crate) fn digest(rows: &Rows<'_>) -> Result<Vec<u64>> {
    let (mut kinds, mut sum) = (rows.fields().iter().map(|field| field.kind).cycle(), 0);
    rows.for_each_value(&mut |value| {
        sum += match (value, kinds.next()) {
            (Value::Exact(cell), Some(Type::Decimal(scale))) => {
                cell * 100 / 10_i128.pow(scale.into())
            }
            (Value::Exact(cell), Some(Type::Integer)) => cell * 100,
            (Value::Exact(days), _) => days,
            (Value::Float(float), _) => (float * 100.0) as i128,
            (Value::Text(bytes), _) => bytes.len() as i128,
            (Value::Null, _) => 0,
        };
        Ok(())
    })?;
    Ok(vec![rows.count() as u64, sum as u64])
}

fn write(task: &Task, tables: &[TableInfo<Values>], queries: &[(String, String)]) -> Result<()> {
    let mut schemas = Map::new();
    for table in tables {
        let mut kinds = Map::new();
        for (name, (kind, values)) in
            table.columns.iter().filter_map(|one| Some((&one.name, one.contents.as_ref().ok()?)))
        {
            task.write(&format!("{name}.numbers"), &values.numbers)?;
            task.write(&format!("{name}.offsets"), &values.offsets)?;
            task.write(&format!("{name}.bytes"), &values.bytes)?;
            kinds.insert(name.clone(), kind.to_string().into());
        }
        schemas.insert(table.name.clone(), kinds.into());
    }
    let queries: Map<_, _> =
        queries.iter().map(|(name, text)| (name.clone(), text.as_str().into())).collect();
    Ok(fs::write(
        task.folder.join("tpch.json"),
        json!({ "tables": schemas, "queries": queries }).to_string(),
    )?)
}
