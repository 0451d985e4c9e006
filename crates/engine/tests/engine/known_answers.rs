//! What SQLite cannot check: exact decimals, the calendar, overflow, plans and messages.

use sealstone_protocol::sql::Type;

use crate::tables::{Cell, Table, answer, exact, table};

fn tables() -> Vec<Table> {
    let (most, wide) = (i64::MAX.into(), 10_i128.pow(37));
    let mut numbers = table(
        "numbers",
        vec![
            ("n", Type::Integer, exact([most, most, 0, -most - 1])),
            ("wide", Type::Decimal(2), exact([9 * wide, 9 * wide, 5, -wide])),
            ("x", Type::Float, [f64::NAN, -0.0, 0.0, f64::INFINITY].map(Cell::Float).into()),
            ("code", Type::Text, ["7", "x", "07", "7"].map(|text| Cell::Text(text.into())).into()),
            ("list", Type::Null, vec![Cell::Null; 4]),
        ],
    );
    numbers.info.columns[4].contents = Err("the list cannot be used".into());
    let facts = table(
        "facts",
        vec![
            ("k", Type::Integer, exact((0..90_000).map(|row| row % 1000))),
            ("id", Type::Integer, exact(0..90_000)),
        ],
    );
    vec![
        numbers,
        facts,
        table(
            "keys",
            vec![
                ("k", Type::Integer, exact(0..1000)),
                ("size", Type::Integer, exact((0..1000).map(|k| k % 50))),
            ],
        ),
    ]
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let tables = tables();
    for (sql, expected) in cases {
        let found = answer(&tables, sql);
        assert!(
            found == *expected
                || expected.strip_suffix('…').is_some_and(|start| found.starts_with(start)),
            "{sql}\ngave {found}"
        );
    }
}

#[test]
fn decimals_are_exact_and_overflow_is_an_error() {
    check(&[
        ("SELECT 0.1 + 0.2 = 0.3, CAST(1.10 * 2.5 AS TEXT), 7 / 2, -7 % 2", "1|2.750|3.5|-1"),
        (
            "SELECT CAST(2.5 AS INT), CAST(-2.5 AS INT), CAST(1.005e0 AS DECIMAL(4, 2)), round(2.345, 2)",
            "3|-3|101|235",
        ),
        ("SELECT sum(n) FROM numbers WHERE n > 0", "18446744073709551614"),
        ("SELECT n + 1 FROM numbers", "integer overflow…"),
        ("SELECT -n FROM numbers", "integer overflow…"),
        ("SELECT n * 2 FROM numbers", "integer overflow…"),
        ("SELECT n * 2.0 FROM numbers LIMIT 1", "184467440737095516140"),
        ("SELECT sum(wide) FROM numbers", "decimal overflow…"),
        ("SELECT wide * 2 FROM numbers", "decimal overflow…"),
        ("SELECT CAST(1000 AS DECIMAL(4, 2))", "overflow: 1000 does not fit in a decimal(4, 2)"),
        ("SELECT 1e308 * 10", "float overflow…"),
        ("SELECT 1 / n FROM numbers", "division by zero…"),
        ("SELECT count(*), count(DISTINCT wide) FROM numbers a JOIN numbers b USING (wide)", "6|3"),
        ("SELECT count(*) FROM numbers a JOIN numbers b USING (n)", "6"),
        ("SELECT count(*) FROM numbers WHERE n > '-0.5'", "3"),
        ("SELECT x, count(*) FROM numbers GROUP BY x ORDER BY x", "0.0|2;inf|1;NaN|1"),
    ]);
}

#[test]
fn a_guarded_expression_does_not_fail() {
    check(&[
        ("SELECT CASE WHEN n = 0 THEN n + 1 END FROM numbers", "NULL;NULL;1;NULL"),
        ("SELECT count(*) FROM numbers WHERE n <> 0 AND 1 / n > 0", "2"),
        ("SELECT count(*) FROM numbers WHERE n = 0 OR 1 / n > 0", "3"),
        ("SELECT COALESCE(n, 1 / 0) FROM numbers LIMIT 1 OFFSET 2", "0.0"),
        ("SELECT sum(CAST(code AS INT)) FROM numbers WHERE code <> 'x'", "21"),
        ("SELECT count(*) FROM keys a JOIN keys b ON a.k = b.k + 1 WHERE 1 / a.k > 0.4", "2"),
        ("SELECT CAST(code AS INT) FROM numbers", "cannot read 'x' as an integer"),
    ]);
}

#[test]
fn dates_follow_the_calendar() {
    let shown = |expression: &str| answer(&[], &format!("SELECT CAST({expression} AS TEXT)"));
    for (expression, expected) in [
        ("DATE '2024-01-31' + INTERVAL '1' MONTH", "2024-02-29"),
        ("DATE '2024-02-29' - INTERVAL '1 year 1 day'", "2023-02-27"),
        ("INTERVAL 36 HOUR + DATE '1969-12-30'", "1969-12-31 12:00:00"),
        ("CAST(TIMESTAMP '1969-12-31 23:59:59.5' AS DATE)", "1969-12-31"),
        ("TIMESTAMP '2024-03-01T00:30:00+01:00'", "2024-02-29 23:30:00"),
        ("DATE '2000-03-01' - DATE '1900-03-01'", "36525"),
        ("DATE '2024-12-31' + 1", "2025-01-01"),
        ("DATE '2024-02-29' < '2024-02-29 00:00:01'", "true"),
        ("EXTRACT(WEEK FROM DATE '2021-01-03') * 10 + EXTRACT(DOW FROM DATE '2021-01-03')", "530"),
        ("DATE '2023-02-29'", "cannot read '2023-02-29' as a date such as 2024-02-29"),
        ("DATE '2024-01-01' + INTERVAL '9999999' YEAR", "date overflow: a result is out of range"),
    ] {
        assert_eq!(shown(expression), expected, "{expression}");
    }
}

#[test]
fn mistakes_and_unsupported_sql_are_named() {
    check(&[
        ("SELECT szie FROM keys", r#"there is no column "szie"; did you mean "size"?"#),
        (
            "SELECT k FROM facts, keys",
            r#"column "k" is ambiguous; did you mean facts.k or keys.k?"#,
        ),
        ("SELECT 1 FROM fact", r#"there is no table "fact"; did you mean "facts"?"#),
        (
            "SELECT k, size FROM keys GROUP BY k",
            r#""size" must be in GROUP BY, or within an aggregate"#,
        ),
        ("SELECT 1 FROM keys WHERE sum(k) > 1", "the aggregate sum cannot be in WHERE"),
        ("SELECT 1 FROM numbers WHERE code = 7", "a comparison cannot mix text with integer…"),
        ("SELECT * FROM numbers", "the list cannot be used"),
        ("SELECT 1 FROM", "syntax error: Expected: identifier…"),
        ("SELECT 1_000", "syntax error: 1_000 is not a number"),
        ("SELECT * FROM (VALUES (1, 2), (2, 1)) t (n, \"all\") ORDER BY all", "2|1;1|2"),
        ("SELECT user FROM (SELECT 7 AS user)", "7"),
        ("SELECT 1; SELECT 2", "syntax error: Expected: one statement…"),
        ("DELETE FROM keys", "DELETE is not supported…"),
        ("SELECT 1 UNION SELECT 2, 3", "the sides of UNION have 1 and 2 columns"),
        (
            "SELECT k FROM keys EXCEPT SELECT code FROM numbers",
            "EXCEPT cannot mix integer with text…",
        ),
        (
            "SELECT 1,\n  code COLLATE de FROM numbers",
            "COLLATE is not supported (near line 2, column 3)",
        ),
        (
            "SELECT 1 FROM keys, range(9)",
            "the table function range is not supported (near line 1, column 21)",
        ),
        ("SELECT (SELECT TOP 1 k FROM keys)", "TOP is not supported (near line 1, column 9)"),
        (
            "SELECT code ~ '(' FROM numbers",
            "the regular expression '(' cannot be used: unclosed group",
        ),
        (
            "SELECT code ~ '(a{999}){999}' FROM numbers",
            "the regular expression '(a{999}){999}' cannot be used: it is too large",
        ),
        (
            "SELECT 'b' SIMILAR TO 'a)|(b'",
            "the regular expression 'a)|(b' cannot be used: unopened group",
        ),
        (
            "SELECT regexp_replace('a', 'a', '\\1')",
            "a replacement has a group that its regular expression lacks",
        ),
        (
            "SELECT strftime(DATE '2024-01-01', '%é')",
            "'%é' is not supported in the format of a date",
        ),
        ("SELECT strptime(code, '%d') FROM numbers", "cannot read 'x' in the format '%d'"),
        (
            "SELECT 1 FROM keys WHERE NOT ((k, size) IN (SELECT 1, NULL))",
            "a row value and a subquery, other than…",
        ),
        ("SELECT $year", "the parameter $year has no value"),
        (
            "SELECT $year, ?",
            "a statement can have parameters such as ? or such as $name, but not both",
        ),
        ("WITH a AS (SELECT 1), A AS (SELECT 2) SELECT 2", r#"WITH has more than one table "A""#),
        ("SELECT 1 FROM keys WHERE rank() OVER () = 1", "a window function cannot be in WHERE"),
        (
            "SELECT rank() OVER () AS r FROM keys HAVING r = 1",
            r#""r" is a window function, which cannot be in HAVING"#,
        ),
        ("SELECT sum(rank() OVER ()) FROM keys", "a window function cannot be in an aggregate"),
        (
            "SELECT rank() OVER () FROM keys GROUP BY 1",
            "an aggregate or a window function cannot be in GROUP BY",
        ),
        ("SELECT rank() FROM keys", "rank needs OVER, with its window"),
        ("SELECT rank() OVER w FROM keys WINDOW w AS (w)", r#"there is no window "w"…"#),
        (
            "SELECT arg_min(k, size) OVER (ORDER BY k) FROM keys",
            "arg_min over a frame that moves is not supported…",
        ),
        (
            "SELECT grouping(size) FROM keys GROUP BY ROLLUP (k)",
            "GROUPING takes only keys of GROUP BY",
        ),
        (
            "SELECT 1 FROM keys GROUP BY CUBE (k, k, k, k, k, k, k, k, k)",
            "GROUP BY has more grouping sets than the limit of 256",
        ),
        (
            "SELECT repeat(code, 300000000) FROM numbers",
            "a string would be longer than the limit of 256 MiB",
        ),
        ("SELECT ln(k) FROM keys", "ln(0.0) is undefined or too large"),
        ("SELECT count(CASE WHEN k > 0 THEN ln(k) END) FROM keys", "999"),
        (
            "SELECT 1 FROM keys WHERE k IN (SELECT 1, 2)",
            "a subquery in WHERE must have one column, not 2",
        ),
        (
            "SELECT (SELECT max(size) FROM facts) FROM keys",
            "an aggregate of only the columns of an outer query is not supported…",
        ),
        (
            "SELECT (SELECT max(id) FROM facts WHERE id = size) FROM keys GROUP BY k",
            r#""size" must be in GROUP BY, or within an aggregate"#,
        ),
        (
            "SELECT uper(code) FROM numbers",
            "the function uper is not supported (near line 1, column 8); did you mean upper?",
        ),
        ("SELECT upper(n) FROM numbers", "upper needs text, not integer; CAST it AS TEXT"),
    ]);
}

#[test]
fn subqueries_follow_the_standard() {
    check(&[
        (
            "SELECT (SELECT k FROM keys WHERE size = 1)",
            "a subquery that stands for one value has given more than one row",
        ),
        (
            "SELECT (SELECT k FROM keys WHERE k < 0), 1 IN (SELECT NULL), NULL NOT IN (SELECT k FROM keys WHERE k < 0)",
            "NULL|NULL|1",
        ),
        ("SELECT count(*) FROM keys WHERE EXISTS (SELECT * FROM numbers)", "1000"),
        (
            "SELECT size, (SELECT count(*) FROM facts WHERE id < size) FROM keys GROUP BY size ORDER BY 1 LIMIT 2",
            "0|0;1|1",
        ),
        (
            "SELECT count(*) FROM keys a LEFT JOIN keys b ON a.k = b.k AND b.size = (SELECT min(k) FROM facts) WHERE b.k >= 0",
            "20",
        ),
        (
            "WITH a (x) AS (SELECT k FROM keys), b AS (SELECT x + 1 AS x FROM a) SELECT count(*) FROM a JOIN b USING (x)",
            "999",
        ),
        (
            "SELECT substring('Zoë Smith' FROM 3 FOR 3), substr('abcde', -2), substring('abcde', 0, 2), substring('abcde', 4, -2)",
            "ë S|de|a|bc",
        ),
        ("SELECT substring(code, 2) FROM numbers", ";;7;"),
    ]);
}

/// As nested loops, these would have eight billion pairs.
#[test]
fn joins_on_inequalities_and_repeated_keys_are_not_quadratic() {
    check(&[
        ("SELECT count(*) FROM facts a JOIN facts b ON a.id BETWEEN b.id AND b.id + 1", "179999"),
        ("SELECT count(*) FROM facts a JOIN facts b ON b.id BETWEEN a.id AND a.id + 1", "179999"),
        (
            "SELECT count(*) FROM facts a JOIN facts b ON a.k % 2 = b.k % 2 AND a.id > b.id AND a.id < b.id + 3",
            "89998",
        ),
        (
            "SELECT count(*) FROM facts a WHERE EXISTS (SELECT * FROM facts b WHERE b.id > a.id)",
            "89999",
        ),
        (
            "SELECT count(*) FROM facts a WHERE k % 2 IN (SELECT k % 2 FROM facts b WHERE b.id <> a.id)",
            "90000",
        ),
    ]);
}

#[test]
fn many_groups_are_merged_and_rows_keep_their_order() {
    check(&[
        (
            "SELECT count(*), sum(c), max(m) FROM (SELECT count(*) c, min(id) m FROM facts GROUP BY id % 70000)",
            "70000|90000|69999",
        ),
        (
            "SELECT count(*), sum(c) FROM (SELECT count(DISTINCT k) c FROM facts GROUP BY id)",
            "90000|90000",
        ),
        ("SELECT id FROM facts WHERE k = 7 LIMIT 2 OFFSET 70", "70007;71007"),
        ("SELECT id FROM facts ORDER BY k LIMIT 0", ""),
        ("SELECT a.id FROM facts a, facts b LIMIT 1", "0"),
    ]);
}

#[test]
fn conditions_sink_and_the_smaller_side_is_built() {
    let sql = "SELECT count(*) FROM keys, facts WHERE (keys.k = facts.k AND size = 1 AND id < 500) OR (facts.k = keys.k AND size = 2 AND id < 9000)";
    let steps = answer(&tables(), &format!("EXPLAIN ANALYZE {sql}"));
    let steps: Vec<Vec<_>> =
        steps.split(';').map(|line| line.trim().split('|').collect()).collect();
    let [.., join, probe, build] = &steps[..] else { panic!("{steps:?}") };
    assert!(
        join[0].starts_with("join on facts.k") || join[0].starts_with("join on k = k"),
        "{join:?}"
    );
    assert_eq!([join[2], join[4]], ["190", "direct table of keys"]);
    assert_eq!([probe[0], probe[2]], ["probe: scan facts where id <= 8999", "360"]);
    assert_eq!([build[0], build[2]], ["build: scan keys where size BETWEEN 1 AND 2", "40"]);
    // Without ANALYZE nothing is run.
    assert!(answer(&tables(), "EXPLAIN SELECT sum(1 / n) FROM numbers").contains("scan numbers|4"));
}

/// In floats, the textbook formula would give nothing but noise for the first.
#[test]
fn variances_keep_their_digits() {
    check(&[
        (
            "SELECT var_pop(1e12 + id % 2), covar_pop(1e12 + id % 2, 1e9 - id % 2) FROM facts",
            "0.25|-0.25",
        ),
        ("SELECT stddev(0.1e0), corr(0.1e0, id) FROM facts", "0.0|NULL"),
        ("SELECT var_samp(k), var_pop(k) FROM keys WHERE k = 5", "NULL|0.0"),
        ("SELECT var_pop(k * 1e200) FROM keys", "float overflow…"),
    ]);
}

/// A frame that was summed again for each row would take 4 billion steps.
#[test]
fn wide_frames_are_right() {
    let sums = "SELECT id, sum(id) OVER (ORDER BY id ROWS BETWEEN 44999 PRECEDING AND CURRENT ROW) AS s, max(id) OVER (ORDER BY id RANGE BETWEEN CURRENT ROW AND 45000 FOLLOWING) AS m FROM facts";
    let expected = "2 * s = (id + greatest(id - 44999, 0)) * least(id + 1, 45000) AND m = least(id + 45000, 89999)";
    check(&[(&format!("SELECT count(*) FROM ({sums}) WHERE {expected}"), "90000")]);
}

#[test]
fn a_recursion_ends_or_is_stopped() {
    check(&[
        (
            "WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT n % 20000 + 1 FROM t) SELECT count(*), sum(n) FROM t",
            "20000|200010000",
        ),
        (
            "WITH RECURSIVE t (n) AS (SELECT k FROM facts UNION SELECT n + 500 FROM t WHERE n < 70000) SELECT count(*) FROM t",
            "70500",
        ),
        (
            "WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n FROM t) SELECT count(*) FROM t",
            "a recursive query has more rounds than the limit of 100000…",
        ),
        (
            "WITH RECURSIVE t AS (SELECT 1 AS n UNION SELECT 1), u AS (SELECT 2) SELECT * FROM t, u",
            "1|2",
        ),
        (
            "WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL (WITH u AS (SELECT n FROM t) SELECT a.n + b.n FROM u a, u b WHERE a.n < 5)) SELECT n FROM t",
            "1;2;4;8",
        ),
        (
            "WITH RECURSIVE t (n) AS (SELECT 8 UNION SELECT n / 2 FROM t) SELECT n FROM t",
            r#"column 1 of "t" starts as integer but goes on as float…"#,
        ),
        (
            "WITH RECURSIVE keys (k) AS (SELECT 1 UNION SELECT k FROM keys LIMIT 2) SELECT 1",
            "WITH, ORDER BY or LIMIT in a recursive query is not supported…",
        ),
    ]);
}

#[test]
fn intervals_are_shown_as_text_and_tables_described() {
    check(&[
        (
            "SELECT TIMESTAMP '2024-03-01' - TIMESTAMP '2024-03-05 01:02:03.5', INTERVAL 14 MONTH, INTERVAL '0' DAY, INTERVAL '36:00' + INTERVAL 1 MINUTE",
            "-4 days -01:02:03.5|1 year 2 months|00:00:00|1 day 12:01:00",
        ),
        ("SELECT INTERVAL '1 month 1 day'", "an INTERVAL of both months and smaller units…"),
        ("SELECT n * INTERVAL 1 DAY FROM numbers", "interval overflow…"),
        ("DESCRIBE numbers", "n|integer;wide|decimal(38,2);x|float;code|text;list|NULL"),
        (
            "DESCRIBE SELECT 1 / n AS share, code < 'a' AS early FROM numbers;",
            "share|float;early|boolean",
        ),
    ]);
}

/// The lines of the plan of `sql`, without their estimates.
fn steps(sql: &str) -> Vec<String> {
    let plan = answer(&tables(), &format!("EXPLAIN {sql}"));
    plan.split(';').map(|line| line.split('|').next().unwrap().trim().into()).collect()
}

#[test]
fn filters_reach_shared_rows_and_outer_joins() {
    let shared = "WITH t AS (SELECT k, count(*) AS n FROM facts GROUP BY k) SELECT a.n + b.n FROM t a, t b WHERE a.k = 1 AND b.k";
    assert!(steps(&format!("{shared} = 5")).contains(&"scan facts where k IN (1, 5)".into()));
    assert!(steps(&format!("{shared} = b.n")).contains(&"scan facts".into()));
    let is_outer = |filter| {
        let sql = format!("SELECT 1 FROM facts LEFT JOIN keys USING (k) WHERE {filter}");
        steps(&sql).iter().any(|step| step.starts_with("left join"))
    };
    assert!(
        !is_outer("size + id > 7")
            && is_outer("size > 7 OR id > 7")
            && is_outer("coalesce(size, 9) > 7")
    );
}

/// A search that backtracked would take 2^5000 steps.
#[test]
fn a_regular_expression_does_not_backtrack() {
    check(&[("SELECT count(*) FROM numbers WHERE repeat('a', 5000) || code ~ '^(a|aa)+x$'", "1")]);
}

#[test]
fn the_manual_lists_every_function() {
    let manual = include_str!("../../../../docs/sql-functions.md");
    let code = manual.split('`').skip(1).step_by(2);
    let words = Vec::from_iter(code.flat_map(|code| code.split([' ', '(', ')', ',', '\''])));
    let is_missing = |name: &&str| !words.iter().any(|word| word.replace('\\', "") == *name);
    assert_eq!(Vec::from_iter(sealstone_sql::function_names().filter(is_missing)), [""; 0]);
}
