//! Grouping of rows that come in the order of a key, wholly or in part.

use std::collections::BTreeMap;

use sealstone_columnar::Type;
use sealstone_engine::{Settings, Shares};
use sealstone_operators::Context;

use crate::spilling::TestDisk;
use crate::tables::{Cell, answer_with, exact, query, table};

const ROWS: i128 = 60_000;

type Key = fn(i128) -> i128;

#[test]
fn any_order_of_the_keys_gives_the_naive_groups() {
    // Each with whether it gives runs, unless that depends on which worker takes which task.
    let orders: [(Key, Option<bool>); 7] = [
        (|row| row / 3, Some(true)),
        (|row| if (9000..31_000).contains(&row) { 3000 } else { row / 3 }, None),
        (|row| row % 20_000 / 3, Some(false)),
        (|row| if row == ROWS - 1 { 5 } else { row / 3 }, Some(false)),
        (|row| if row == 25_000 { 100 } else { row / 3 }, Some(false)),
        (|row| row / 3 - row / 10_000 * 2, Some(false)),
        (|row| -row / 3, Some(false)),
    ];
    let (context, small) = (Context::default(), Shares { retained_bytes: 0, task_bytes: 64 << 10 });
    for (case, (key, is_ordered)) in orders.into_iter().enumerate() {
        let names = (0..ROWS).map(|row| Cell::Text(format!("name {}", row % 2))).collect();
        let columns = vec![
            ("k", Type::Integer, exact((0..ROWS).map(key))),
            ("name", Type::Text, names),
            ("v", Type::Integer, exact(0..ROWS)),
        ];
        let tables = [table("t", columns).in_groups_of(10_000)];
        for (keys, parts) in [("k", 1), ("name, k", 2)] {
            let mut naive = BTreeMap::new();
            for row in 0..ROWS {
                let group = naive.entry((key(row), row % parts)).or_insert([row, key(row), 0, 0]);
                (group[2], group[3]) = (group[2] + 1, group[3] + row);
            }
            let mut naive = Vec::from_iter(naive.into_values());
            naive.sort();
            let sql =
                format!("SELECT min(v), k, count(*), sum(v) FROM t GROUP BY {keys} ORDER BY 1");
            for shares in [None, Some(small)] {
                let disk = TestDisk::default();
                let settings = disk.under(Settings { shares, ..Settings::new(&context) });
                let rows = query(&tables, &sql, settings).unwrap().1;
                assert!(rows.into_iter().eq(naive.iter().copied().map(exact)), "{case}: {sql}");
            }
            if let Some(is_ordered) = is_ordered {
                let plan = answer_with(
                    &tables,
                    &format!("EXPLAIN ANALYZE {sql}"),
                    Settings::new(&context),
                );
                assert_eq!(plan.contains("runs of groups"), is_ordered, "{case}: {plan}");
            }
        }
    }
}

#[test]
fn the_text_of_a_row_that_a_join_repeats_makes_one_group() {
    let names = (0..3000).map(|row| Cell::Text(format!("name {:03}", row % 700))).collect();
    let tables = [
        table("people", vec![("id", Type::Integer, exact(0..3000)), ("name", Type::Text, names)]),
        table("visits", vec![("id", Type::Integer, exact((0..2000).map(|row| row % 400 * 7)))]),
    ];
    let sql = "SELECT name, count(*) FROM people JOIN visits USING (id) GROUP BY 1 ORDER BY 1";
    let expected = Vec::from_iter((0..100).map(|name| format!("name {:03}|20", name * 7)));
    assert_eq!(answer_with(&tables, sql, Settings::new(&Context::default())), expected.join(";"));
}
