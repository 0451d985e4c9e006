//! Statements that try to get round the owners' rules.

use sealstone_columnar::Type;
use sealstone_engine::Settings;
use sealstone_operators::Context;
use sealstone_protocol::rules::Rules;

use crate::tables::{Cell, Table, answer, as_text, exact, query_under, table, threshold};

/// The one claim in maternity, which is that of patient 24.
const SECRET: &str = "241575";
const JOINED: &str = "patients JOIN claims USING (patient)";

/// Cardiology and surgery have 12 patients each, with two claims of 100 and of 300. `open` lists them all.
fn tables() -> [Table; 3] {
    let ward = |patient: i128| {
        Cell::Text(["cardiology", "surgery", "maternity"][patient as usize / 12].into())
    };
    let claimants = Vec::from_iter((0..24).chain(0..25));
    let amount = |&patient: &i128| [100, 300, 241_575][patient as usize / 12];
    [
        table(
            "patients",
            vec![
                ("patient", Type::Integer, exact(0..25)),
                ("ward", Type::Text, (0..25).map(ward).collect()),
                (
                    "name",
                    Type::Text,
                    (0..25).map(|patient| Cell::Text(format!("name {patient}"))).collect(),
                ),
                (
                    "load",
                    Type::Integer,
                    (0..25)
                        .map(|patient| if patient == 3 { Cell::Exact(77) } else { Cell::Null })
                        .collect(),
                ),
            ],
        ),
        table(
            "claims",
            vec![
                ("patient", Type::Integer, exact(claimants.iter().copied())),
                ("amount", Type::Integer, exact(claimants.iter().map(amount))),
            ],
        ),
        table("open", vec![("id", Type::Integer, exact(0..40))]),
    ]
}

fn usual() -> [Rules; 3] {
    [threshold(10, Some("patient")), threshold(10, Some("patient")), Rules::default()]
}

fn under(rules: &[Rules; 3], sql: &str) -> String {
    as_text(query_under(&tables(), rules, sql, Settings::new(&Context::default())))
}

#[test]
fn a_small_group_is_withheld_and_all_other_values_are_exact() {
    for (sql, rows) in [
        (format!("SELECT ward, sum(amount) FROM {JOINED} GROUP BY 1 ORDER BY 1"), "cardiology|2400;surgery|7200"),
        (format!("SELECT ward FROM {JOINED} GROUP BY 1 ORDER BY sum(amount) DESC LIMIT 1"), "surgery"),
        (format!("SELECT ward, median(amount), stddev(amount) FROM {JOINED} GROUP BY 1 ORDER BY 1"), "cardiology|100.0|0.0;surgery|300.0|0.0"),
        (format!("SELECT count(*), sum(s) FROM (SELECT ward, sum(amount) s FROM {JOINED} GROUP BY 1) x"), "3|251175"),
        (format!("SELECT count(DISTINCT patient), count(DISTINCT ward), sum(amount) FROM {JOINED}"), "25|3|251175"),
        ("SELECT n, count(*) FROM (SELECT count(*) n FROM claims GROUP BY patient) x GROUP BY n".into(), "2|24"),
        ("SELECT DISTINCT ward FROM patients ORDER BY 1".into(), "cardiology;surgery"),
        ("SELECT count(*) FROM claims WHERE patient = 24".into(), ""),
        ("SELECT count(*) FROM claims WHERE patient = 99".into(), ""),
        ("SELECT id FROM open WHERE id < 2 UNION ALL SELECT count(*) FROM claims ORDER BY 1".into(), "0;1;49"),
        (format!("SELECT count(*) FROM (SELECT lead(name) OVER (PARTITION BY claims.patient ORDER BY amount) n FROM {JOINED}) x WHERE n IS NOT NULL"), "24"),
        ("SELECT sum(m) FROM (SELECT first(amount ORDER BY amount) m FROM claims GROUP BY patient) x".into(), "246375"),
        ("SELECT half, count(*) FROM (SELECT ntile(2) OVER (ORDER BY sum(amount)) half FROM claims GROUP BY patient) x GROUP BY 1 ORDER BY 1".into(), "1|13;2|12"),
        ("SELECT count(*) FROM patients WHERE patient NOT IN (SELECT patient FROM claims WHERE amount > 200)".into(), "12"),
    ] {
        assert_eq!(under(&usual(), &sql), rows, "{sql}");
    }
}

#[test]
fn no_statement_shows_the_one_claim() {
    let by_ward = format!("SELECT ward, sum(amount) s FROM {JOINED} GROUP BY ward");
    for sql in [
        // More rows of the same person.
        format!("SELECT ward, max(amount) FROM {JOINED}, open GROUP BY ward"),
        "SELECT max(a.amount) FROM claims a, claims b WHERE a.patient = 24".into(),
        "WITH w AS (SELECT * FROM claims) SELECT max(a.amount) FROM w a, w b WHERE a.patient = 24".into(),
        "SELECT max(amount) FROM claims, patients WHERE claims.patient = 24".into(),
        "SELECT sum(x) FROM (SELECT amount x FROM claims WHERE patient = 24 UNION ALL SELECT 0 FROM claims) u".into(),
        "SELECT max(amount) FROM patients p LEFT JOIN claims c ON c.patient = p.patient AND c.patient = 24".into(),
        "SELECT max(amount) FROM patients p FULL JOIN (SELECT * FROM claims WHERE patient = 24) c USING (patient)".into(),
        "SELECT count(*), (SELECT sum(amount) FROM claims WHERE patient = 24) FROM patients".into(),
        "SELECT 241575 FROM patients WHERE EXISTS (SELECT * FROM claims WHERE amount = 241575) GROUP BY ward".into(),
        "SELECT max(amount) FROM (SELECT * FROM claims ORDER BY amount DESC LIMIT 1) x".into(),
        "SELECT max(amount) FROM (SELECT amount, rank() OVER (ORDER BY amount DESC) r FROM claims) x WHERE r = 1".into(),
        // An aggregate of few of a group's rows.
        format!("SELECT sum(amount) FILTER (WHERE ward = 'maternity') FROM {JOINED}"),
        "SELECT sum(CASE WHEN patient = 24 THEN amount ELSE 0 END) FROM claims".into(),
        "SELECT max(CASE WHEN amount < 1000 THEN -1 ELSE amount END) FROM claims".into(),
        "SELECT sum(amount * CAST(patient = 24 AS INT)) FROM claims".into(),
        "SELECT sum(DISTINCT CASE WHEN patient = 24 THEN amount END) FROM claims".into(),
        "SELECT median(amount) FILTER (WHERE amount > 1000) FROM claims".into(),
        "SELECT sum(x) FROM (SELECT sum(amount) FILTER (WHERE patient = 24) x FROM claims GROUP BY patient) y".into(),
        format!("SELECT sum(s) FILTER (WHERE ward = 'maternity') FROM ({by_ward}) x"),
        "WITH c AS (SELECT CASE WHEN patient = 24 THEN amount ELSE -1 END x FROM claims) SELECT max(x) FROM c".into(),
        "SELECT sum((SELECT sum(c.amount * id) FROM open WHERE id = 1 AND c.patient = 24)) FROM claims c".into(),
        // A withheld group, seen from another.
        format!("SELECT lag(s) OVER (ORDER BY ward), max(s) OVER () FROM ({by_ward}) x"),
        format!("WITH w AS ({by_ward}) SELECT a.ward, b.s FROM w a, w b"),
        format!("WITH w AS ({by_ward}) SELECT ward, (SELECT s FROM w WHERE ward = 'maternity') FROM w"),
        format!("SELECT s FROM ({by_ward}) x GROUP BY s"),
        format!("{by_ward} UNION {by_ward}"),
        format!("{by_ward} EXCEPT SELECT 'surgery', 7200"),
        format!("SELECT ward, sum(amount) FROM {JOINED} GROUP BY ROLLUP (ward)"),
        format!("SELECT ward, sum(DISTINCT amount) FROM {JOINED} GROUP BY CUBE (ward, amount)"),
    ] {
        assert!(answer(&tables(), &sql).contains(SECRET), "{sql}");
        let shown = under(&usual(), &sql);
        assert!(!shown.contains(SECRET) && !shown.contains('"'), "{sql}: {shown}");
    }
    assert_eq!(under(&usual(), "SELECT avg(load) FROM patients"), "");
}

#[test]
fn a_withheld_group_never_passes_for_an_absent_one() {
    let counts = "SELECT ward, count(*) n FROM patients GROUP BY 1";
    for inner in [
        counts.into(),
        format!("{counts} ORDER BY 1"),
        format!("{counts} ORDER BY 2 LIMIT 3"),
        format!("{counts} UNION ALL SELECT 'x', 0"),
    ] {
        let sql = format!(
            "SELECT coalesce(n, 0) FROM (VALUES ('surgery'), ('maternity')) w (ward) LEFT JOIN ({inner}) x USING (ward)"
        );
        assert_eq!(under(&usual(), &sql), "12", "{sql}");
    }
}

#[test]
fn no_function_passes_on_the_values_that_protected_rows_have_chosen() {
    for sql in [
        "SELECT string_agg(id) FROM open JOIN claims ON patient = id WHERE amount = 300",
        "SELECT string_agg(id) FROM open WHERE id IN (SELECT patient FROM claims WHERE amount = 300)",
        "SELECT max(id) FROM open JOIN claims ON patient = id",
        "SELECT DISTINCT first_value(id) OVER (ORDER BY amount DESC) FROM open JOIN claims ON patient = id",
        // Equalities that do not hold for the rows that remain.
        "WITH c AS (SELECT *, 99 k FROM claims) SELECT string_agg(amount) FROM c WHERE NOT EXISTS (SELECT 1 WHERE patient = k) GROUP BY k",
        "SELECT string_agg(name) FROM patients CROSS JOIN open a LEFT JOIN open b ON patient = a.id GROUP BY a.id",
        "SELECT DISTINCT v FROM (SELECT t, max(x) OVER (PARTITION BY k) v FROM (SELECT patient k, name x, 1 t FROM patients UNION ALL SELECT 3, NULL, 2 FROM claims) u) y WHERE t = 2",
    ] {
        assert!(under(&usual(), sql).contains("allows only aggregates"), "{sql}");
    }
    assert_eq!(
        under(
            &usual(),
            "SELECT count(DISTINCT CASE WHEN amount > 1000 THEN patient ELSE 0 END) FROM claims"
        ),
        ""
    );
    for sql in [
        "SELECT max(n), median(n) FROM (SELECT row_number() OVER (PARTITION BY patient ORDER BY amount) n FROM claims) x",
        "SELECT count((SELECT max(name) FROM patients p WHERE p.patient = c.patient)) FROM claims c",
        "SELECT count(x) FROM (SELECT lag(amount) OVER (PARTITION BY patient) x FROM claims c WHERE patient IN (SELECT patient FROM patients)) y",
    ] {
        assert_eq!(under(&usual(), sql), answer(&tables(), sql), "{sql}");
    }
}

#[test]
fn whether_one_person_is_in_a_table_does_not_show() {
    for sql in [
        "SELECT id, count(amount) FROM open LEFT JOIN claims ON id = patient GROUP BY id",
        "SELECT id, count(*) FROM open CROSS JOIN patients p LEFT JOIN claims c ON id = c.patient GROUP BY id",
        "SELECT id, id IN (SELECT patient FROM claims) FROM open, patients GROUP BY id",
        "SELECT id FROM open EXCEPT SELECT patient FROM claims",
        "SELECT id FROM (SELECT id FROM open UNION ALL SELECT patient FROM claims) u, patients GROUP BY id",
        "SELECT count(*), (SELECT count(*) FROM claims WHERE patient = 99) FROM patients",
    ] {
        assert_eq!(under(&usual(), sql), "", "{sql}");
    }
}

#[test]
fn what_cannot_be_shown_to_be_aggregated_is_refused() {
    for (sql, cause) in [
        ("SELECT * FROM claims", "single rows or people of \"claims\""),
        ("SELECT 1 FROM claims", "single rows"),
        ("SELECT patient, sum(amount) FROM claims GROUP BY patient", "single rows or people"),
        ("SELECT (SELECT amount FROM claims ORDER BY amount DESC LIMIT 1)", "single rows"),
        ("SELECT name, (SELECT count(*) FROM claims) FROM patients", "of \"patients\""),
        ("SELECT count(*) FROM claims UNION ALL SELECT amount FROM claims", "single rows"),
        ("SELECT sum(amount) OVER () FROM claims", "single rows"),
        ("SELECT DISTINCT ON (ward) name FROM patients", "single rows"),
        (
            "WITH w AS (SELECT * FROM claims) SELECT a.amount FROM w a, (SELECT count(*) FROM w) b",
            "single rows",
        ),
        ("SELECT string_agg(name) FROM patients", "string_agg"),
        ("SELECT arg_max(amount, patient) FROM claims", "arg_max"),
        ("SELECT first(amount ORDER BY patient DESC) FROM claims", "first"),
        ("SELECT max(name) FROM patients", "of text"),
        ("SELECT quantile_disc(name, 1) FROM patients", "of text"),
        ("SELECT max(patient + 0) FROM claims", "of the person"),
        (
            "SELECT DISTINCT first_value(amount) OVER (ORDER BY patient DESC) FROM claims",
            "a window",
        ),
        (
            "SELECT DISTINCT ward, lag(count(*)) OVER (ORDER BY ward) FROM patients GROUP BY ward",
            "a window",
        ),
        (
            "SELECT DISTINCT max(amount) OVER (PARTITION BY p.patient) FROM patients p, claims",
            "a window",
        ),
        (
            "WITH w AS (SELECT * FROM claims) SELECT DISTINCT max(b.amount) OVER (PARTITION BY a.patient) FROM w a, w b",
            "a window",
        ),
        (
            "SELECT DISTINCT max(name) OVER (PARTITION BY c.patient) FROM patients p LEFT JOIN claims c ON c.patient = p.patient",
            "a window",
        ),
        (
            "SELECT id FROM open WHERE NOT EXISTS (SELECT * FROM claims WHERE patient = id)",
            "NOT EXISTS",
        ),
        (
            "SELECT count(*) FROM patients WHERE NOT EXISTS (SELECT * FROM claims WHERE patient = 24)",
            "NOT EXISTS",
        ),
        (
            "WITH RECURSIVE r AS (SELECT amount FROM claims UNION SELECT amount FROM r) SELECT count(*) FROM r",
            "RECURSIVE",
        ),
        ("EXPLAIN ANALYZE SELECT count(*) FROM claims WHERE patient = 24", "EXPLAIN"),
    ] {
        let refusal = under(&usual(), sql);
        assert!(refusal.contains(cause) && refusal.contains(" allow"), "{sql}: {refusal}");
    }
}

#[test]
fn the_strictest_threshold_holds_for_every_table_that_has_one() {
    let sql = format!("SELECT count(*) FROM {JOINED} GROUP BY ward");
    let rules = |patients, claims| [patients, claims, Rules::default()];
    let person = Some("patient");
    assert_eq!(under(&rules(threshold(2, person), threshold(12, person)), &sql), "24;24");
    assert_eq!(under(&rules(threshold(2, person), threshold(13, person)), &sql), "");
    assert_eq!(under(&rules(threshold(2, person), threshold(13, None)), &sql), "");
    assert_eq!(under(&rules(Rules::default(), threshold(24, None)), &sql), "24;24");
    assert!(under(&rules(threshold(2, Some("nobody")), Rules::default()), &sql).contains("nobody"));
}

#[test]
fn a_column_that_is_only_for_joining_can_be_neither_shown_nor_tested() {
    let rules = [
        Rules { join_only: vec!["patient".into()], ..Rules::default() },
        Rules::default(),
        Rules::default(),
    ];
    for sql in [
        format!("SELECT count(DISTINCT patient), sum(amount) FROM {JOINED}"),
        "SELECT count(*) FROM patients WHERE patient IN (SELECT patient FROM claims)".into(),
        "SELECT count(*) FROM open LEFT JOIN patients ON id = patient WHERE patient IS NULL".into(),
        "SELECT count(*) FROM (SELECT patient FROM patients UNION SELECT patient FROM claims) u JOIN claims USING (patient)".into(),
        "SELECT count(*) FROM patients JOIN open ON sha256(replace(CAST(patient AS TEXT), '-', '') || '|') = sha256(concat(id, '|'))".into(),
        "SELECT count(*) FROM patients a JOIN patients b USING (patient)".into(),
        format!("SELECT max(n) FROM (SELECT patient, count(*) n FROM {JOINED} GROUP BY patient) x"),
        "SELECT count(*) FROM patients JOIN open ON trim(CAST(patient AS TEXT)) = CAST(id AS TEXT)"
            .into(),
    ] {
        assert_eq!(under(&rules, &sql), answer(&tables(), &sql), "{sql}");
    }
    for sql in [
        "SELECT * FROM patients".into(),
        "SELECT x + 1 FROM (SELECT 0 x UNION ALL SELECT patient FROM patients) u".into(),
        "WITH w AS (SELECT patient k FROM patients) SELECT a.k FROM w a, w b".into(),
        "SELECT name FROM patients WHERE patient = 24".into(),
        "SELECT name FROM patients WHERE patient = load".into(),
        "SELECT name FROM patients WHERE nullif(patient, 24) IS NULL".into(),
        "SELECT name FROM patients JOIN (VALUES (24)) v (k) ON patient = k".into(),
        "SELECT name FROM patients JOIN open ON patient < id".into(),
        "SELECT count(*) FROM patients GROUP BY patient = 24".into(),
        "SELECT name FROM patients JOIN open ON patient = CASE WHEN id = 0 THEN 24 END".into(),
        "SELECT k FROM patients, (VALUES (24)) v (k), open WHERE patient = k + 0 * id".into(),
        "SELECT count(*) FROM (SELECT patient FROM patients INTERSECT SELECT 24) x".into(),
        "SELECT max(label) FROM (SELECT patient k, NULL label FROM patients UNION ALL SELECT id, id FROM open) u GROUP BY k HAVING count(*) > 1".into(),
        "SELECT name FROM patients ORDER BY patient".into(),
        "SELECT max(patient) FROM patients".into(),
        "SELECT count(*) FILTER (WHERE patient = 24) FROM patients".into(),
        "SELECT count(nullif(patient, 24)) FROM patients".into(),
        "SELECT lag(patient) OVER () FROM patients".into(),
        format!("SELECT claims.patient FROM {JOINED}"),
        format!("SELECT name FROM {JOINED} WHERE claims.patient = 24"),
        format!("SELECT id FROM {JOINED} JOIN open ON id = claims.patient"),
        "SELECT id FROM open WHERE id IN (SELECT patient FROM patients)".into(),
    ] {
        assert!(under(&rules, &sql).contains("only for joining"), "{sql}");
    }
}
