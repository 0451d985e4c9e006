//! Runs TPC-H's queries, and checks what they give.

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use sealstone_protocol::sql::Statement;
use sealstone_runtime::{Outcome, Runtime};

/// One form of a query, and the answer that it must give however it is run.
pub(super) struct Query {
    pub(super) number: i32,
    pub(super) form: &'static str,
    pub(super) text: String,
    pub(super) rows: Vec<Vec<String>>,
    pub(super) is_published: bool,
}

impl Query {
    /// # Safety
    ///
    /// What `tables` points to must be alive.
    pub(super) unsafe fn run(&self, runtime: &Runtime, tables: Statement) -> Result<Outcome> {
        // SAFETY: the caller vouches for the tables.
        let result = unsafe { run(runtime, Statement { text: self.text.clone(), ..tables }) };
        let (rows, outcome) = result.with_context(|| format!("query {}", self.number))?;
        ensure!(rows == self.rows, "query {}: wrong answer: two runs differ", self.number);
        Ok(outcome)
    }
}

/// # Safety
///
/// What `statement` points to must be alive.
pub(super) unsafe fn run(
    runtime: &Runtime,
    statement: Statement,
) -> Result<(Vec<Vec<String>>, Outcome)> {
    let mut rows = Vec::new();
    // SAFETY: the caller vouches for the statement.
    let outcome =
        unsafe { runtime.query(statement, &mut |batch| spell(&batch, &mut rows), &|| Ok(())) }?;
    Ok((rows, outcome))
}

fn spell(batch: &RecordBatch, rows: &mut Vec<Vec<String>>) -> Result<()> {
    for row in 0..batch.num_rows() {
        rows.push(
            batch
                .columns()
                .iter()
                .map(|column| array_value_to_string(column, row))
                .collect::<Result<_, _>>()?,
        );
    }
    Ok(())
}

/// `published` is a table with a heading, whose numbers are rounded to two places.
pub(super) fn check(rows: &[Vec<String>], published: &str) -> Result<()> {
    let lines: Vec<Vec<_>> =
        published.trim().lines().skip(1).map(|line| line.split('|').collect()).collect();
    ensure!(
        rows.len() == lines.len(),
        "wrong answer: {} rows instead of {}",
        rows.len(),
        lines.len()
    );
    let is_same = |(ours, theirs): (&String, &&str)| match [ours.trim(), theirs.trim()]
        .map(str::parse::<f64>)
    {
        [Ok(ours), Ok(theirs)] => (ours - theirs).abs() < 0.0051,
        _ => ours.trim() == theirs.trim(),
    };
    for (row, line) in rows.iter().zip(&lines) {
        ensure!(
            row.len() == line.len() && row.iter().zip(line).all(is_same),
            "wrong answer: {row:?} instead of {line:?}"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_must_be_right_to_the_cent() {
        let checked = |number: &str| {
            check(&[vec!["MAIL".into(), number.into()]], "\nmode|sum\nMAIL  | 12.35\n")
        };
        assert!(checked("12.3456").is_ok() && checked("12.3412").is_err());
    }
}
