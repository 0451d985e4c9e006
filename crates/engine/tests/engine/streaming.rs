//! What a statement does not have to read, and what it need not read twice.

use std::sync::atomic::Ordering::Relaxed;

use sealstone_columnar::Type;
use sealstone_engine::{Cache, Settings, Shares};
use sealstone_operators::{Context, Serial};

use crate::tables::{Cell, Table, answer_with, exact, table};

const ROWS: i128 = 90_000;

fn tables() -> [Table; 2] {
    let facts = vec![
        ("id", Type::Integer, exact(0..ROWS)),
        ("v", Type::Integer, exact((0..ROWS).map(|row| row % 1000))),
        ("name", Type::Text, (0..ROWS).map(|row| Cell::Text(format!("no. {row:05}"))).collect()),
    ];
    [
        table("facts", facts).in_groups_of(1000),
        table("few", vec![("k", Type::Integer, exact([3000, 3007]))]),
    ]
}

/// The answer, and the values of `facts` that were decoded for it.
fn run(tables: &[Table], sql: &str, settings: Settings<'_>) -> (String, usize) {
    (answer_with(tables, sql, settings), tables[0].decoded.swap(0, Relaxed))
}

#[test]
fn limits_statistics_and_joins_spare_row_groups_and_columns() {
    let (tables, context) = (tables(), Context::default().with_workers(&Serial));
    // A third of the groups have no statistics.
    for (sql, expected, most) in [
        ("SELECT id, v FROM facts LIMIT 1 OFFSET 1500", "1500|500", 4000),
        ("SELECT count(*) FROM facts", "90000", 0),
        ("SELECT v FROM facts WHERE id = 3007", "7", 32_000),
        ("SELECT sum(v) FROM facts JOIN few ON id = k", "7", 33_000),
        ("SELECT sum(v) FROM facts WHERE id IN (SELECT k FROM few)", "7", 33_000),
        ("SELECT (SELECT max(v) FROM facts WHERE id = k) FROM few", "0;7", 33_000),
        ("SELECT v FROM facts ORDER BY id LIMIT 2", "0;1", 36_000),
        ("SELECT v FROM facts ORDER BY id DESC LIMIT 2", "999;998", 62_000),
        ("SELECT id FROM facts ORDER BY v LIMIT 3", "0;1000;2000", 180_000),
        ("SELECT id FROM facts ORDER BY name DESC LIMIT 1", "89999", 62_000),
        ("SELECT id FROM facts WHERE name = 'no. 03007'", "3007", 32_000),
        ("SELECT id FROM facts WHERE name IN ('no. 03007', 'no. 04999')", "3007;4999", 34_000),
    ] {
        let (found, decoded) = run(&tables, sql, Settings::new(&context));
        assert!(found == expected && decoded <= most, "{sql} gave {found} from {decoded} values");
    }
}

#[test]
fn the_cache_serves_later_statements_within_its_share_until_it_is_told_to_forget() {
    let (mut tables, context, cache) = (tables(), Context::default(), Cache::default());
    let (sql, answer) = ("SELECT sum(v) FROM facts", || String::from("44955000"));
    let settings = Settings { cache: Some(&cache), ..Settings::new(&context) };
    assert_eq!(
        [(); 2].map(|()| run(&tables, sql, settings).1),
        [90_000; 2],
        "a table without an id"
    );

    tables[0].id = Some([1; 32]);
    assert_eq!([(); 2].map(|()| run(&tables, sql, settings)), [(answer(), 90_000), (answer(), 0)]);
    cache.retain(|id| *id != [1; 32]);
    assert_eq!((cache.bytes(), context.memory().used_bytes()), (0, 0));

    let half = Settings {
        shares: Some(Shares { retained_bytes: 90_000, task_bytes: 1 << 20 }),
        ..settings
    };
    let [_, (found, decoded)] = [(); 2].map(|()| run(&tables, sql, half));
    assert!(
        found == answer() && (45_000..90_000).contains(&decoded) && cache.bytes() <= 90_000,
        "{decoded}"
    );
    run(&tables, "SELECT sum(id) FROM facts", half);
    assert_eq!(run(&tables, sql, half).1, 90_000, "the older column has given way");
}
