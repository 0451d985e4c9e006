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
        let result =
            unsafe { run(runtime, Statement { sql: self.text.as_str().into(), ..tables }) };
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
