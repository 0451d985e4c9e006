//! TPC-H's published answers for scale 1, from `tpchgen`. `cargo xtask peers` uses this file too.

use anyhow::{Result, ensure};
use tpchgen::q_and_a::answers_sf1::answer;

/// The published numbers are rounded to two places.
const TOLERANCE: f64 = 0.0051;
/// In `tpchgen`'s answer of query 11, each part key lacks its last digits.
const QUERY_11_LOST_DIGITS: usize = 2;
/// The published answer of query 17, and the exact one: its sum is 2,438,842.38, and is divided by 7.
/// The specification lets such a result be off by 1%.
const QUERY_17_CORRECTION: (&str, &str) = ("348406.02", "348406.05");

/// Fails unless `rows` are the answer of the query with this `number`.
pub(crate) fn check(number: i32, rows: &[Vec<String>]) -> Result<()> {
    let mut table = answer(number).expect("there are 22").trim().to_owned();
    let mut rows = rows.to_vec();
    if number == 11 {
        for key in rows.iter_mut().filter_map(|row| row.first_mut()) {
            key.truncate(key.len().saturating_sub(QUERY_11_LOST_DIGITS));
        }
    } else if number == 17 {
        table = table.replace(QUERY_17_CORRECTION.0, QUERY_17_CORRECTION.1);
    }
    let published = table.lines().skip(1).map(|line| line.split('|').map(String::from).collect());
    compare(&rows, &Vec::from_iter(published))
}

/// Fails unless both have the same rows in the same order, with numbers right to the cent.
pub(crate) fn compare(rows: &[Vec<String>], expected: &[Vec<String>]) -> Result<()> {
    ensure!(
        rows.len() == expected.len(),
        "wrong answer: {} rows instead of {}",
        rows.len(),
        expected.len()
    );
    for (row, expected) in rows.iter().zip(expected) {
        let mut fields = row.iter().zip(expected);
        ensure!(
            row.len() == expected.len() && fields.all(|(a, b)| is_same(a.trim(), b.trim())),
            "wrong answer: {row:?} instead of {expected:?}"
        );
    }
    Ok(())
}

fn is_same(field: &str, expected: &str) -> bool {
    match [field, expected].map(str::parse::<f64>) {
        [Ok(number), Ok(expected)] => (number - expected).abs() < TOLERANCE,
        _ => field == expected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_must_be_right_to_the_cent() {
        let is_right = |number, field: &str| check(number, &[vec![field.into()]]).is_ok();
        assert!(is_right(6, "123141078.2283") && !is_right(6, "123141078.2212"));
        assert!(is_right(17, "348406.0542857143") && !is_right(17, "348406.02"));
        assert!(check(6, &[]).is_err());
    }
}
