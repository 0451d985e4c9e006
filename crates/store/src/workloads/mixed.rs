//! A workload with each kind of statement that the main test set of SQLite's `speedtest1` has, in about
//! its proportions: counts are fractions of the rows in one of three tables.

use alloc::format;
use alloc::string::String;

use super::{Driver, Phase, mix, timed};
use crate::sqlite::{Error, Result};

/// What one row of each table adds to the database when that is largest.
const BYTES_PER_ROW: i64 = 640;

const WORDS: [&str; 16] = [
    "alder ",
    "birch ",
    "cedar ",
    "chestnut ",
    "cypress ",
    "elder ",
    "hawthorn ",
    "hazel ",
    "juniper ",
    "larch ",
    "linden ",
    "magnolia ",
    "poplar ",
    "rowan ",
    "sycamore ",
    "willow ",
];

fn rows(driver: &Driver<'_>) -> i64 {
    (driver.bytes as i64 / BYTES_PER_ROW).max(100)
}

/// A permutation of 1 to `rows`: one of a power of two, applied until it gives one of those.
fn scattered(index: i64, rows: i64) -> i64 {
    let bits = rows.ilog2() + 1;
    let next = |number: &i64| {
        let product = number.wrapping_mul(0x2545_f491_4f6c_dd1d) & ((1 << bits) - 1);
        Some(product ^ product >> (bits / 2))
    };
    core::iter::successors(next(&index), next)
        .find(|&number| number <= rows)
        .expect("it is a cycle")
}

/// Some 60 bytes, which sort in no relation to `number`.
fn label(number: i64) -> String {
    let (digits, mut label) = (mix(number as u64), String::with_capacity(80));
    label.extend((0..8).map(|place| WORDS[(digits >> (4 * place)) as usize % 16]));
    label
}

/// Runs `sql` with each row's number, a random number and a label.
fn fill(driver: &mut Driver<'_>, is_ordered: bool, sql: &str) -> Result<()> {
    let rows = rows(driver);
    driver.repeat(rows, |driver, index| {
        let (id, weight) =
            (if is_ordered { index } else { scattered(index, rows) }, driver.between(1, rows));
        driver.run(sql, &[id.into(), weight.into(), label(id).into()])
    })
}

/// Runs `sql` with ranges of up to `width` numbers.
fn ranges(driver: &mut Driver<'_>, times: i64, width: i64, sql: &str) -> Result<()> {
    driver.repeat(times, |driver, _| {
        let (low, width) = (driver.between(1, rows(driver)), driver.between(0, width));
        driver.with(sql, [low, low + width])
    })
}

/// Runs `sql` with the numbers of rows.
fn points(driver: &mut Driver<'_>, times: i64, sql: &str) -> Result<()> {
    driver.repeat(times, |driver, _| {
        let number = driver.between(1, rows(driver));
        driver.with(sql, [number])
    })
}

/// Runs `sql` with the labels of rows.
fn labels(driver: &mut Driver<'_>, times: i64, sql: &str) -> Result<()> {
    driver.repeat(times, |driver, _| {
        let label = label(driver.between(1, rows(driver)));
        driver.run(sql, &[label.into()])
    })
}

/// Runs `sql` ten times, with a pattern that a few rows in a hundred match.
fn patterns(driver: &mut Driver<'_>, sql: &str) -> Result<()> {
    driver.repeat(10, |driver, _| {
        let [first, second] = [(); 2].map(|()| WORDS[driver.between(0, 15) as usize]);
        driver.run(sql, &[format!("%{first}{second}%").into()])
    })
}

pub(super) const PHASES: &[Phase] = &[
    timed("insert", |d| {
        d.script("CREATE TABLE scans (id INTEGER, weight INTEGER, label TEXT)")?;
        fill(d, true, "INSERT INTO scans VALUES (?, ?, ?)")
    }),
    timed("insert_ordered", |d| {
        d.script("CREATE TABLE parcels (id INTEGER PRIMARY KEY, weight INTEGER, label TEXT)")?;
        fill(d, true, "INSERT INTO parcels VALUES (?, ?, ?)")
    }),
    timed("insert_scattered", |d| {
        d.script("CREATE TABLE returns (id INTEGER PRIMARY KEY, weight INTEGER, label TEXT)")?;
        fill(d, false, "INSERT INTO returns VALUES (?, ?, ?)")
    }),
    timed("scan_between", |d| {
        ranges(
            d,
            25,
            rows(d) / 10,
            "SELECT count(*), avg(weight), sum(length(label)) FROM scans WHERE weight BETWEEN ? AND ?",
        )
    }),
    timed("scan_like", |d| {
        patterns(d, "SELECT count(*), avg(weight), max(label) FROM scans WHERE label LIKE ?")
    }),
    timed("order_by", |d| {
        patterns(d, "SELECT * FROM scans WHERE label LIKE ? ORDER BY weight, id")
    }),
    timed("order_by_limit", |d| {
        patterns(d, "SELECT * FROM scans WHERE label LIKE ? ORDER BY weight, id LIMIT 10")
    }),
    timed("create_index", |d| {
        d.script(
            "BEGIN; CREATE UNIQUE INDEX scans_id ON scans (id); CREATE INDEX scans_label ON scans (label);
            CREATE INDEX parcels_weight ON parcels (weight); CREATE INDEX parcels_label ON parcels (label DESC);
            CREATE INDEX returns_both ON returns (weight, label); COMMIT",
        )
    }),
    timed("index_between", |d| {
        ranges(
            d,
            rows(d) / 5,
            10,
            "SELECT count(*), avg(id), sum(length(label)) FROM parcels WHERE weight BETWEEN ? AND ?",
        )
    }),
    timed("key_between", |d| {
        ranges(
            d,
            rows(d) / 5,
            10,
            "SELECT count(*), avg(weight), sum(length(label)) FROM parcels WHERE id BETWEEN ? AND ?",
        )
    }),
    timed("text_between", |d| {
        labels(
            d,
            rows(d) / 5,
            "SELECT count(*), avg(weight) FROM scans WHERE label BETWEEN ?1 AND ?1 || '~'",
        )
    }),
    timed("insert_indexed", |d| {
        d.script(
            "BEGIN; CREATE TABLE archive (id INTEGER PRIMARY KEY, weight INTEGER, label TEXT);
            CREATE INDEX archive_weight ON archive (weight); CREATE INDEX archive_label ON archive (label);
            INSERT INTO archive SELECT id, weight, label FROM scans; COMMIT",
        )
    }),
    timed("refill", |d| {
        d.script("DELETE FROM parcels; INSERT INTO parcels SELECT id, weight, label FROM scans")
    }),
    timed("vacuum", |d| d.script("VACUUM")),
    timed("add_column", |d| {
        d.script(
            "ALTER TABLE parcels ADD COLUMN fee INTEGER DEFAULT 3; SELECT sum(fee) FROM parcels",
        )
    }),
    timed("update_between", |d| {
        ranges(
            d,
            rows(d) / 5,
            10,
            "UPDATE parcels SET fee = weight * 2 WHERE weight BETWEEN ? AND ?",
        )
    }),
    timed("update_row", |d| points(d, rows(d), "UPDATE parcels SET fee = weight * 3 WHERE id = ?")),
    timed("update_all", |d| {
        d.script("UPDATE parcels SET fee = weight * 4; SELECT sum(fee) FROM parcels")
    }),
    timed("delete_between", |d| {
        ranges(d, rows(d) / 5, 5, "DELETE FROM parcels WHERE weight BETWEEN ? AND ?")
    }),
    timed("delete_row", |d| points(d, rows(d), "DELETE FROM returns WHERE id = ?")),
    timed("replace_all", |d| {
        d.script("REPLACE INTO parcels (id, weight, label) SELECT * FROM scans; REPLACE INTO returns SELECT * FROM scans")
    }),
    timed("refill", |d| {
        d.script(
            "DELETE FROM parcels; INSERT INTO parcels (id, weight, label) SELECT * FROM scans WHERE weight % 2 = 0;
            INSERT INTO parcels (id, weight, label) SELECT * FROM scans WHERE weight % 2 = 1",
        )
    }),
    timed("join", |d| {
        let sql = "SELECT scans.label FROM archive JOIN returns ON returns.id = archive.weight
            JOIN parcels ON parcels.id = returns.weight JOIN scans ON scans.label = parcels.label
            WHERE archive.id BETWEEN ? AND ?";
        ranges(d, rows(d) / 5, 10, sql)
    }),
    timed("subquery", |d| {
        let sql = "SELECT sum(weight), max(label), avg((SELECT id FROM parcels WHERE weight = scans.id + 5))
            FROM scans WHERE rowid < ?";
        d.with(sql, [rows(d) / 2])
    }),
    timed("replace_row", |d| {
        d.script("DROP TABLE archive; CREATE TABLE notes (id INTEGER PRIMARY KEY, note TEXT)")?;
        points(
            d,
            rows(d),
            "REPLACE INTO notes VALUES (?1, 'a note on the parcel with the number ' || ?1)",
        )
    }),
    timed("select_row", |d| points(d, rows(d), "SELECT note FROM notes WHERE id = ?")),
    timed("replace_text", |d| {
        d.script("CREATE TABLE names (label TEXT PRIMARY KEY, length INTEGER)")?;
        labels(d, rows(d), "REPLACE INTO names VALUES (?1, length(?1))")
    }),
    timed("select_text", |d| labels(d, rows(d), "SELECT length FROM names WHERE label = ?")),
    timed("distinct", |d| {
        d.script("SELECT DISTINCT note FROM notes; SELECT DISTINCT length FROM names")
    }),
    timed("integrity_check", |d| {
        let mut is_sound = true;
        d.each("PRAGMA integrity_check", &[], |verdict| is_sound &= verdict == "ok".into())?;
        is_sound
            .then_some(())
            .ok_or_else(|| Error::because("the database fails its integrity check"))
    }),
    timed("analyze", |d| d.script("ANALYZE")),
];
