//! Times a statement of SQL.

use sealstone_operators::join::Summary;
use sealstone_protocol::{Failure, Response, Run};

use super::timing::repeat;
use crate::job::Job;

/// `statement` is told whether this is its first run, the only one to post its rows. It returns their number.
pub(crate) fn run(
    job: &Job<'_>,
    runs: u32,
    statement: &mut dyn FnMut(bool) -> Result<u64, Failure>,
) -> Response {
    let mut is_first = true;
    repeat(runs, || {
        let start = job.platform.ticks();
        let summary = Summary { rows: statement(core::mem::take(&mut is_first))?, checksum: 0 };
        Ok(Run { summary, ticks: job.platform.ticks().wrapping_sub(start), ..Run::default() })
    })
}
