//! `oblivious`: a [`RecordJoin`] of tuples.

use super::{Job, for_each_tuple};
use crate::oblivious::{Choice, RecordJoin, Records, reveal};
use crate::{Error, JoinKind, Key, Result};

pub(in super::super) fn join<K: Key>(mut job: Job<'_, '_, K>) -> Result<()> {
    // A narrow payload is the upper half of its tag.
    let (last, shift) = if K::BITS == 32 { (1, 32) } else { (2, 0) };
    let mut both = Records::new(job.probe.len() + job.build.len(), last + 1, job.context.memory())?;
    for (first, side, tag) in [(0, job.probe, 0), (job.probe.len(), job.build, RecordJoin::RIGHT)] {
        for_each_tuple(side, |row, key, payload| {
            both.set(first + row, 0, key);
            both.set(first + row, 1, tag);
            both.set(first + row, last, both.get(first + row, last) | payload << shift);
        });
    }
    let (join, bound) = (RecordJoin::new(both, 1, job.context)?, job.settings.padded_rows);
    let total = join.count(job.kind());
    if let Some(bound) = bound.filter(|&bound| Choice::less(bound as u64, total).reveal()) {
        return Err(Error::OverPadding { bound });
    }
    if let Some(count) = job.outputs[0].tally() {
        *count = count.wrapping_add(total);
        return Ok(());
    }
    let parts = if job.kind() == JoinKind::Left {
        &[JoinKind::Inner, JoinKind::Anti][..]
    } else {
        &[job.kind()]
    };
    parts.iter().try_for_each(|&kind| {
        let count = if kind == job.kind() { total } else { join.count(kind) };
        let count = || reveal(count).try_into().unwrap_or(usize::MAX);
        let sides = join.rows(kind, bound.unwrap_or_else(count), job.context)?;
        job.emit(count(), kind.keeps_right(), |row| {
            sides.each_ref().map(|side| side.get(row, last) >> shift)
        })
    })
}
