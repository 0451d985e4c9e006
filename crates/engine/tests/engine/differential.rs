//! Generated statements against SQLite.

use rusqlite::Connection;
use rusqlite::types::Value as Theirs;
use sealstone_engine::{Settings, Shares};
use sealstone_operators::{Context, Factor, Isa, Unroll};
use sealstone_protocol::sql::Type;

use crate::cluster::Cluster;
use crate::spilling::TestDisk;
use crate::statements::{Generator, Random, WORDS};
use crate::tables::{Cell, Table, query, table};

/// The values come from about `spread` different ones.
fn random_table(name: &str, rows: usize, spread: usize, random: &mut Random) -> Table {
    let mut column = |null_share: usize, value: &dyn Fn(&mut Random) -> Cell| {
        (0..rows)
            .map(|_| if random.below(10) < null_share { Cell::Null } else { value(random) })
            .collect()
    };
    let word = |random: &mut Random| {
        let ending = if spread > 10 && random.below(4) > 0 {
            random.below(spread).to_string()
        } else {
            String::new()
        };
        Cell::Text(random.pick(&WORDS).to_owned() + &ending)
    };
    table(
        name,
        vec![
            (
                "i",
                Type::Integer,
                column(0, &|random| Cell::Exact(random.below(spread) as i128 - 2)),
            ),
            (
                "j",
                Type::Integer,
                column(2, &|random| Cell::Exact((random.below(spread / 2) * 7 % 1000) as i128)),
            ),
            (
                "d",
                Type::Decimal(2),
                column(1, &|random| Cell::Exact(random.below(9) as i128 * 25 - 50)),
            ),
            (
                "f",
                Type::Float,
                column(1, &|random| Cell::Float(random.below(spread.min(500)) as f64 / 2.0 - 1.0)),
            ),
            ("s", Type::Text, column(2, &word)),
        ],
    )
}

/// A value in the form in which both sides are compared.
fn plain(cell: &Cell, kind: Type) -> Cell {
    match (cell, kind) {
        (&Cell::Exact(cell), Type::Decimal(scale)) => {
            Cell::Float(cell as f64 / 10_f64.powi(scale.into()))
        }
        (&Cell::Exact(cell), _) => Cell::Float(cell as f64),
        _ => cell.clone(),
    }
}

fn sqlite_with(tables: &[Table]) -> Connection {
    let sqlite = Connection::open_in_memory().unwrap();
    sqlite.execute_batch("PRAGMA case_sensitive_like = ON; BEGIN").unwrap();
    for table in tables {
        sqlite
            .execute_batch(&format!(
                "CREATE TABLE {} (i INTEGER, j INTEGER, d REAL, f REAL, s TEXT)",
                table.info.name
            ))
            .unwrap();
        let mut insert = sqlite
            .prepare(&format!("INSERT INTO {} VALUES (?, ?, ?, ?, ?)", table.info.name))
            .unwrap();
        for row in 0..table.info.rows {
            let values = table.info.columns.iter().zip(&table.columns).map(|(info, cells)| {
                match plain(&cells[row], info.contents.as_ref().unwrap().0) {
                    Cell::Float(float) => Theirs::Real(float),
                    Cell::Text(text) => Theirs::Text(text),
                    _ => Theirs::Null,
                }
            });
            insert.execute(rusqlite::params_from_iter(values)).unwrap();
        }
    }
    sqlite
}

fn ask(sqlite: &Connection, sql: &str) -> Vec<Vec<Cell>> {
    let mut statement = sqlite.prepare(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let columns = statement.column_count();
    let cell = |value| match value {
        Theirs::Integer(integer) => Cell::Float(integer as f64),
        Theirs::Real(float) => Cell::Float(float),
        Theirs::Text(text) => Cell::Text(text),
        _ => Cell::Null,
    };
    let rows = statement
        .query_map([], |row| (0..columns).map(|column| row.get(column).map(cell)).collect());
    rows.unwrap().map(Result::unwrap).collect()
}

/// Returns how many of the statements had any rows. With `task_bytes`, row groups are tiny, and all that
/// can be spilled is.
fn compare(seed: u64, statements: usize, large_rows: usize, task_bytes: Option<usize>) -> usize {
    compare_on(None, seed, statements, large_rows, task_bytes)
}

/// The same on any `cluster`, of so many partitions and with such small tables.
fn compare_on(
    cluster: Option<(usize, u64)>,
    seed: u64,
    statements: usize,
    large_rows: usize,
    task_bytes: Option<usize>,
) -> usize {
    let random = &mut Random(seed);
    let shapes = [
        ("nothing_", 0, 4),
        ("one", 1, 4),
        ("few", 6, 5),
        ("several", 12, 8),
        ("more", 25, 12),
        ("large", large_rows, 30_000),
    ];
    let tables = shapes.map(|(name, rows, spread)| {
        let table = random_table(name, rows, spread, random);
        table.in_groups_of(if task_bytes.is_some() { 3 + rows / 50 } else { 15_000 })
    });
    let (sqlite, small) = (
        sqlite_with(&tables),
        ["few", "several", "few", "several", "more", "more", "more", "several", "one", "nothing_"],
    );
    let context = Context::default().with_isa(random.pick(&Isa::available().collect::<Vec<_>>()));
    let settings = Settings {
        unroll: Unroll::uniform(random.pick(Factor::ALL)),
        seed,
        shares: task_bytes.map(|task_bytes| Shares { retained_bytes: 0, task_bytes }),
        ..Settings::new(&context)
    };
    let has_rows = |_: &usize| {
        let small = if large_rows > 0 { &small[..4] } else { &small };
        let sql = Generator {
            random,
            small,
            large: (large_rows > 0).then_some("large"),
            aliases: Vec::new(),
            subqueries: 3,
            level: 0,
        }
        .statement();
        let disk = TestDisk::default();
        let ran = match cluster {
            Some((partitions, small_rows)) => {
                Cluster { partitions, small_rows, ..Cluster::new(&tables, settings) }.query(&sql)
            }
            None => query(&tables, &sql, disk.under(settings)),
        };
        let (kinds, rows) = ran.unwrap_or_else(|error| panic!("{sql}: {error}"));
        let ours = rows
            .iter()
            .map(|row| row.iter().zip(&kinds).map(|(cell, &kind)| plain(cell, kind)).collect());
        let mut both: [Vec<Vec<Cell>>; 2] = [ours.collect(), ask(&sqlite, &sql)];
        if !sql.rsplit(')').next().unwrap().contains("ORDER BY") {
            both.iter_mut().for_each(|rows| rows.sort_by(|a, b| a.partial_cmp(b).unwrap()));
        }
        let differing = both[0].iter().zip(&both[1]).find(|(ours, theirs)| ours != theirs);
        assert!(
            both[0] == both[1],
            "seed {seed}: {sql}\n{:?} rows; {differing:?}",
            both.each_ref().map(Vec::len)
        );
        !rows.is_empty()
    };
    (0..statements).filter(has_rows).count()
}

#[test]
fn thousands_of_statements_on_small_tables_agree_with_sqlite() {
    assert!((0..20).map(|seed| compare(seed, 200, 0, None)).sum::<usize>() > 1500);
}

/// With many batches and tasks, and too many strings for a dictionary.
#[test]
fn statements_on_a_large_table_agree_with_sqlite() {
    assert!(compare(1, 80, 40_000, None) > 25);
}

#[test]
fn statements_that_spill_everything_agree_with_sqlite() {
    assert!((20..30).map(|seed| compare(seed, 200, 0, Some(1 << (seed % 9)))).sum::<usize>() > 700);
    assert!(compare(2, 60, 6000, Some(8 << 10)) > 20);
}

#[test]
fn statements_on_a_cluster_agree_with_sqlite() {
    let on_cluster = |seed: u64| {
        let cluster = (1 + seed as usize % 4, [0, 1, 6, 12, 25][seed as usize % 5]);
        compare_on(Some(cluster), seed, 40, 0, seed.is_multiple_of(3).then_some(64))
    };
    assert!((40..60).map(on_cluster).sum::<usize>() > 280);
    assert!(compare_on(Some((3, 12)), 3, 15, 3000, None) > 3);
}
