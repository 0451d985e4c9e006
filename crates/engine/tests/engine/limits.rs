//! Statements that are too much, and budgets that are too little.

use std::thread;

use sealstone_engine::Error;
use sealstone_engine::Settings;
use sealstone_operators::{Context, Memory, Serial};
use sealstone_protocol::sql::Type;

use crate::tables::{Cell, answer, query, table};

#[test]
fn length_and_nesting_have_limits() {
    let nested = |open: &str, close: &str, times| {
        format!("SELECT {}1{}", open.repeat(times), close.repeat(times))
    };
    let doubling = (0..7).fold("SELECT 1e0 * 0 + k AS k FROM t".to_owned(), |inner, _| {
        format!("SELECT k + k + k + k AS k FROM ({inner})")
    });
    let cases = [
        (nested("(", ")", 32), "1"),
        (nested("CASE WHEN true THEN ", " END", 32), "1"),
        (nested("CAST(", " AS INT)", 32), "1"),
        (nested("(", ")", 33), "limit of 32 levels"),
        (nested("* FROM (SELECT ", ")", 32), "1"),
        (nested("- ", "", 1000), "limit of 32 levels"),
        (nested("1 + ", "", 150), "151"),
        (nested("1 + ", "", 1500), "limit of 200"),
        (nested("1 + ", "", 15_000), "limit of 4000 tokens"),
        (nested("1 = 2 OR ", "", 900) + " = 1", "1"),
        (nested(" ", "", 70_000), "the limit is 65536"),
        (nested("abs(", " * k)", 20) + " FROM t", "limit of 30000"),
        (nested("1 UNION SELECT ", "", 50), "1"),
        (nested("1, 1 UNION SELECT ", "", 3000), "limit of 128"),
        (nested("1 INTERSECT SELECT ", "", 40), "1"),
        (nested("concat(k, ", ")", 30) + " FROM t", "1"),
        (doubling, "limit of 30000"),
    ];
    // The parser is not optimised in a test.
    let worker = thread::Builder::new().stack_size(32 << 20).spawn(move || {
        for (sql, expected) in cases {
            let found = answer(&[table("t", vec![("k", Type::Integer, vec![Cell::Null])])], &sql);
            assert!(found.ends_with(expected), "{sql:.60} gave {found}");
        }
    });
    worker.unwrap().join().unwrap();
}

#[test]
fn failing_each_reservation_in_turn_gives_an_error_and_frees_everything() {
    let words = (0..50).map(|row| Cell::Text(format!("w{}", row % 7))).collect();
    let tables = [table(
        "t",
        vec![
            ("k", Type::Integer, (0..50).map(|k| Cell::Exact(k * 9)).collect()),
            ("s", Type::Text, words),
        ],
    )];
    let sql = "SELECT a.s, count(DISTINCT b.k) FROM t a LEFT JOIN t b ON a.k = b.k + b.k GROUP BY 1, a.k < a.k ORDER BY 2, 1 LIMIT 1";
    let failures = (0..).take_while(|&reservations| {
        let memory = Memory::unlimited();
        memory.fail_after(reservations);
        let context = Context::default().with_workers(&Serial).with_memory(memory.clone());
        let result = query(&tables, sql, Settings::new(&context));
        assert_eq!(memory.used_bytes(), 0);
        match &result {
            Ok((_, rows)) => assert_eq!(rows[..], [[Cell::Text("w1".into()), Cell::Exact(3)]]),
            Err(error) => assert!(matches!(
                error,
                Error::Operator(sealstone_operators::Error::OutOfMemory { .. })
            )),
        }
        result.is_err()
    });
    assert!(failures.count() > 40);
}
