//! STANlite's microbenchmark: random rows of 1 KiB.

use super::{Driver, Phase, timed, untimed};

const BODY_BYTES: usize = 1024;

/// Three rows fit in a page.
fn rows(driver: &Driver<'_>) -> i64 {
    (driver.bytes as i64 * 3 / 4096).max(1)
}

pub(super) const PHASES: &[Phase] = &[
    untimed("fill", |driver| {
        driver.script(
            "CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, body TEXT)",
        )?;
        driver.repeat(rows(driver), |driver, _| {
            let mut room = [0; BODY_BYTES];
            let body = driver.letters(&mut room);
            driver.run("INSERT INTO items (body) VALUES (?)", &[body])
        })
    }),
    // The paper orders by `random()`, which reads the whole table as this does, but cannot be checked.
    timed("scan", |driver| {
        (0..10).try_for_each(|_| {
            let factor = driver.between(1, 1 << 20);
            driver.with("SELECT * FROM items ORDER BY id * ? % 1000003, id LIMIT 1", [factor])
        })
    }),
    timed("lookup", |driver| {
        (0..rows(driver).min(10_000) * 10).try_for_each(|_| {
            let id = driver.between(1, rows(driver));
            driver.with("SELECT * FROM items WHERE id = ?", [id])
        })
    }),
];
