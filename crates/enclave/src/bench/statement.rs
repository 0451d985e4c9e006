//! Times a statement of SQL.

use core::hint::black_box;

use sealstone_engine::{Database, Result, Rows};
use sealstone_operators::join::Summary;
use sealstone_protocol::{Response, Run};

use super::timing::repeat;
use crate::job::Job;
use crate::query::failure;

/// The first run passes its rows to `send`. The others only compute their values.
pub(crate) fn run<H>(
    job: &Job<'_>,
    database: &mut Database<'_, H>,
    sql: &str,
    runs: u32,
    send: &dyn Fn(&Rows<'_>) -> Result<()>,
) -> Response {
    let mut send = Some(send);
    repeat(runs, || {
        let start = job.platform.ticks();
        let rows = database.query(sql).map_err(failure)?;
        let consumed = match send.take() {
            Some(send) => send(&rows),
            None => rows.for_each_value(&mut |value| Ok(_ = black_box(value))),
        };
        consumed.map_err(failure)?;
        let summary = Summary { rows: rows.count() as u64, checksum: 0 };
        Ok(Run { summary, ticks: job.platform.ticks().wrapping_sub(start), ..Run::default() })
    })
}
