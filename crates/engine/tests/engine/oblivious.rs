//! Oblivious statements against the same ones run as usual.

use sealstone_engine::{FixedRows, Settings};
use sealstone_operators::Context;
use sealstone_protocol::fixed::decode;
use sealstone_protocol::sql::{Type, Value};

use crate::tables::{Cell, Table, erased, query, table};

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
    let context = Context::default();
    let result =
        FixedRows::of(&sql.into(), &erased(&tables()), padded_rows, Settings::new(&context));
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
        let sorted = |mut rows: Vec<Vec<Cell>>| {
            rows.sort_by_cached_key(|row| format!("{row:?}"));
            rows
        };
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
fn their_order_says_nothing_of_the_key() {
    let [one, other] = [(); 2].map(|()| run("SELECT k FROM l JOIN r USING (k)", None).unwrap().0);
    assert!(one.len() > 100 && one != other);
}

#[test]
fn they_can_be_cancelled() {
    let context = Context::default();
    let settings = Settings { is_cancelled: &|| true, ..Settings::new(&context) };
    let result = FixedRows::of(
        &"SELECT k FROM l JOIN r USING (k)".into(),
        &erased(&tables()),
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
        "SELECT sum(l.k) FROM l JOIN r USING (k)",
        "SELECT DISTINCT l.k FROM l JOIN r USING (k)",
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
