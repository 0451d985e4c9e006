//! Oblivious statements against the same ones run as usual.

use sealstone_engine::{FixedRows, Settings};
use sealstone_operators::Context;
use sealstone_protocol::fixed::decode;
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::{Type, Value};

use crate::tables::{Cell, Table, erased, query, query_under, sorted, table, threshold};

fn tables() -> [Table; 3] {
    let words = ["", "a", "a\0", "Zoë", "exactly8", "more than eight bytes"];
    [("l", 61, 3), ("r", 47, 5), ("none", 0, 1)].map(|(name, rows, step): (_, i128, i128)| {
        let column = |nulls: i128, cell: &dyn Fn(i128) -> Cell| {
            (0..rows)
                .map(|row| if row % nulls == 2 { Cell::Null } else { cell(row * step) })
                .collect()
        };
        table(
            name,
            vec![
                ("k", Type::Integer, column(7, &|row| Cell::Exact(row % (step + 8) - 4))),
                (
                    "s",
                    Type::Text,
                    column(5, &|row| {
                        Cell::Text(words[row as usize % 7 % (9 - step as usize).min(6)].into())
                    }),
                ),
                (
                    "d",
                    Type::Decimal(2),
                    column(11, &|row| Cell::Exact((row % 4 - 1) * 10_i128.pow(30))),
                ),
                ("f", Type::Float, column(3, &|row| Cell::Float(row as f64 / 4.0 - 9.0))),
            ],
        )
    })
}

/// The real rows, and the number of all.
fn run(sql: &str, padded_rows: Option<usize>) -> Result<(Vec<Vec<Cell>>, usize), String> {
    run_under(&Default::default(), sql, padded_rows)
}

fn run_under(
    rules: &[Rules; 3],
    sql: &str,
    padded_rows: Option<usize>,
) -> Result<(Vec<Vec<Cell>>, usize), String> {
    let context = Context::default();
    let result = FixedRows::of(
        &sql.into(),
        &erased(&tables()),
        &rules.each_ref(),
        padded_rows,
        Settings::new(&context),
    );
    let (result, mut rows, mut all) = (result.map_err(|error| error.to_string())?, Vec::new(), 0);
    let mut visit = |words: &[u64]| {
        let mut rest = &words[1..];
        let cells = result.fields.iter().map(|fixed| {
            let words = rest.split_off(..=fixed.words).unwrap();
            match decode(words, fixed.field.kind, &mut Vec::new()).unwrap() {
                Value::Null => {
                    assert!(
                        words.iter().all(|&word| word == 0),
                        "nothing hides behind NULL or padding"
                    );
                    Cell::Null
                }
                value => value.into(),
            }
        });
        let cells = Vec::from_iter(cells);
        assert!(words[0] == 1 || cells.iter().all(|cell| *cell == Cell::Null));
        rows.extend((words[0] == 1).then_some(cells));
        all += 1;
        Ok(())
    };
    result.for_each_row(&mut visit).unwrap();
    Ok((rows, all))
}

#[test]
fn they_give_the_usual_rows() {
    let mut matches = 0;
    for (select, from) in ["*", "r.f, l.s, r.f", "count(*)"].into_iter().flat_map(|select| {
        [
            "l JOIN r USING (k)",
            "l, r WHERE r.s = l.s AND l.d = r.d",
            "l LEFT JOIN r ON l.k = r.k AND l.s = r.s",
            "l RIGHT JOIN r ON l.d = r.d AND l.k IN (-4, 0, 1) WHERE r.s < 'a string that is longer than any other'",
            "l JOIN r USING (s) WHERE NOT (l.k BETWEEN 0 AND 3 OR l.d > 0) AND r.s NOT IN ('a', 'Zoë')",
            "l LEFT JOIN r ON l.k = r.k AND r.f IS NULL WHERE 1 <= l.k OR l.k IS NULL",
            "l JOIN l r USING (k) WHERE r.s IS NOT NULL AND l.s <> 'a'",
            "l LEFT JOIN none r USING (k)",
            "none l JOIN r USING (s)",
        ]
        .map(|from| (select, from))
    }) {
        let sql = format!("SELECT {select} FROM {from}");
        let expected = sorted(query(&tables(), &sql, Settings::new(&Context::default())).unwrap().1);
        for padded_rows in [None, Some(1500)] {
            let (rows, all) = run(&sql, padded_rows).unwrap_or_else(|error| panic!("{sql}: {error}"));
            assert_eq!(all, padded_rows.filter(|_| select != "count(*)").unwrap_or(expected.len()), "{sql}");
            assert_eq!(sorted(rows), expected, "{sql}");
        }
        matches += expected.len();
    }
    assert!(matches > 1000);
}

#[test]
fn they_group_and_withhold_as_usual() {
    let open = Rules::default;
    let all_rules = [
        [open(), open(), open()],
        [threshold(3, Some("k")), threshold(2, None), open()],
        [threshold(2, None), threshold(2, Some("s")), open()],
        [open(), threshold(2, Some("d")), threshold(2, None)],
        [threshold(9, Some("f")), open(), open()],
    ];
    let shapes = [
        ("count(*)", ""),
        ("count(*), sum(r.d), avg(l.k), min(r.k), count(r.f)", ""),
        ("l.s, count(*), sum(r.f), avg(r.f), min(r.f), max(r.f), count(l.s)", "GROUP BY l.s"),
        ("max(l.d), r.s, l.d, sum(r.k), avg(r.k), avg(l.d)", "GROUP BY l.d, r.s"),
        ("count(*), min(r.s), max(l.s)", "GROUP BY r.k"),
        ("DISTINCT r.s", ""),
    ];
    let joins = [
        "l JOIN r USING (k)",
        "l LEFT JOIN r ON l.k = r.k AND r.d > 0",
        "l RIGHT JOIN r USING (s)",
        "l JOIN none r USING (k)",
    ];
    // A mean of sums over 53 bits may differ in its last place.
    let rounded = |rows: Vec<Vec<Cell>>| {
        let round = |cell| {
            if let Cell::Float(float) = cell { Cell::Text(format!("{float:.12e}")) } else { cell }
        };
        sorted(rows.into_iter().map(|row| row.into_iter().map(round).collect()).collect())
    };
    let mut released = [0; 5];
    for (rules, released) in all_rules.iter().zip(&mut released) {
        for ((select, clause), from) in
            shapes.into_iter().flat_map(|shape| joins.map(|from| (shape, from)))
        {
            let sql = format!("SELECT {select} FROM {from} {clause}");
            let expected = query_under(&tables(), rules, &sql, Settings::new(&Context::default()));
            let expected = expected.map(rounded).map_err(|error| error.to_string());
            for padded_rows in [None, Some(700)] {
                let found = run_under(rules, &sql, padded_rows);
                if let (Ok((rows, all)), false) = (&found, clause.is_empty()) {
                    assert_eq!(*all, padded_rows.unwrap_or(rows.len()), "{sql}");
                }
                assert_eq!(found.map(|found| rounded(found.0)), expected, "{sql}, {rules:?}");
            }
            *released += expected.map_or(0, |rows| rows.len());
        }
    }
    assert!(released[1..].iter().all(|&rows| rows > 10 && rows < released[0]), "{released:?}");
}

#[test]
fn a_sum_that_does_not_fit_is_an_error() {
    let context = Context::default();
    for (kind, cell) in [
        (Type::Decimal(0), Cell::Exact(-6 * 10_i128.pow(37))),
        (Type::Float, Cell::Float(f64::MAX)),
    ] {
        let fails = [1, 2, 6].map(|rows| {
            let tables = [table(
                "t",
                vec![
                    ("k", Type::Integer, crate::tables::exact(0..rows)),
                    ("v", kind, vec![cell.clone(); rows as usize]),
                ],
            )];
            let sql = "SELECT sum(a.v) FROM t a JOIN t b USING (k)".into();
            FixedRows::of(
                &sql,
                &erased(&tables),
                &[&Rules::default()],
                None,
                Settings::new(&context),
            )
            .is_err()
        });
        assert_eq!(fails, [false, true, true], "{kind}");
    }
}

#[test]
fn their_order_says_nothing_of_the_key() {
    let [one, other] = [(); 2].map(|()| run("SELECT k FROM l JOIN r USING (k)", None).unwrap().0);
    assert!(one.len() > 100 && one != other);
    let [one, other] = [(); 2]
        .map(|()| run("SELECT count(*) FROM l JOIN r USING (k) GROUP BY k, l.s", None).unwrap().0);
    assert!(one.len() > 20 && one != other);
}

#[test]
fn they_can_be_cancelled() {
    let context = Context::default();
    let settings = Settings { is_cancelled: &|| true, ..Settings::new(&context) };
    let result = FixedRows::of(
        &"SELECT k FROM l JOIN r USING (k)".into(),
        &erased(&tables()),
        &[&Rules::default(); 3],
        None,
        settings,
    );
    assert!(result.is_err_and(|error| error.to_string().contains("cancelled")));
}

#[test]
fn all_else_is_refused() {
    for sql in [
        "SELECT * FROM l",
        "SELECT * FROM l, r",
        "SELECT l.k FROM l JOIN r USING (k) JOIN none n ON n.k = l.k",
        "SELECT l.k + 1 FROM l JOIN r USING (k)",
        "SELECT sum(l.k + 1) FROM l JOIN r USING (k)",
        "SELECT sum(l.k) / count(*) FROM l JOIN r USING (k)",
        "SELECT count(DISTINCT l.s) FROM l JOIN r USING (k)",
        "SELECT median(l.k) FROM l JOIN r USING (k)",
        "SELECT l.f FROM l JOIN r USING (k) GROUP BY l.f",
        "SELECT l.s, count(*) FROM l JOIN r USING (k) GROUP BY ROLLUP (l.s)",
        "SELECT count(*) FROM l JOIN r USING (k) HAVING count(*) > 1",
        "SELECT l.k FROM l JOIN r USING (k) ORDER BY 1",
        "SELECT l.k FROM l JOIN (SELECT k FROM r LIMIT 3) x USING (k)",
        "SELECT l.k FROM l JOIN r USING (f)",
        "SELECT l.k FROM l JOIN r ON l.k = r.k AND l.d < r.d",
        "SELECT l.k FROM l JOIN r USING (k) WHERE l.s LIKE 'a%'",
        "SELECT l.k FROM l LEFT JOIN r USING (k) WHERE r.s IS NULL",
        "SELECT l.k FROM l LEFT JOIN r USING (k) WHERE r.s = l.s",
        "SELECT l.k FROM l LEFT JOIN r ON l.k = r.k AND l.k > 0",
        "SELECT l.k FROM l WHERE k IN (SELECT k FROM r)",
        "SELECT l.k FROM l JOIN r USING (k) WHERE EXISTS (SELECT * FROM none)",
        "WITH x AS (SELECT k FROM r) SELECT l.k FROM l JOIN x USING (k)",
        "EXPLAIN SELECT l.k FROM l JOIN r USING (k)",
    ] {
        assert!(
            run(sql, None)
                .is_err_and(|error| error.starts_with("an owner demands an oblivious join")),
            "{sql}"
        );
    }
    assert!(
        run("SELECT l.k FROM l JOIN r USING (k)", Some(3))
            .unwrap_err()
            .contains("than the 3 that it is padded to")
    );
}
