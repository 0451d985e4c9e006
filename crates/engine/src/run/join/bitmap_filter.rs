//! A bit for each value of one part of a join key, set if the build side has it.
//!
//! A filtered build side usually has few of its column's values. Their bitmap is exact, far smaller
//! than a hash table, and read in order if the probes come in order.

use alloc::vec;
use core::sync::atomic::Ordering::Relaxed;

use super::atomic_words::AtomicWords;
use super::keys::{Coding, Digit};
use super::mark;
use crate::Result;
use crate::expr::Expr;
use crate::plan::{Join, PreservedSide};
use crate::run::evaluate::Flags;
use crate::run::lanes::Lanes;
use crate::run::relation::Relation;
use crate::run::{Batch, Evaluator, View};

/// A larger bitmap misses the cache as a table does.
const MAX_BITS: u64 = 1 << 27;

pub(super) struct BitmapFilter<'a> {
    /// Of the probe side.
    key: &'a Expr,
    digit: Digit,
    bits: AtomicWords,
}

impl<'a> BitmapFilter<'a> {
    /// There is one if at most half of the bits can be set, and there are probes enough to repay it.
    pub(super) fn new(
        join: &'a Join,
        coding: &Coding,
        build: &Relation,
        view: View<'_>,
    ) -> Result<Option<Self>> {
        let pays = |span: u64| {
            (2 * build.rows() as u64..MAX_BITS).contains(&span)
                && (span / 64) as f64 <= join.probe.rows
        };
        let digits =
            coding.digits.iter().enumerate().filter_map(|(part, digit)| Some((part, (*digit)?)));
        let best = digits.filter(|(_, digit)| pays(digit.span)).max_by_key(|(_, digit)| digit.span);
        let Some((part, digit)) = best.filter(|_| join.preserved != PreservedSide::Probe) else {
            return Ok(None);
        };

        let bits = AtomicWords::zeroed(digit.span as usize / 64 + 1, view.memory())?;
        build.in_parallel(&mut vec![(); build.rows()], view, |evaluator, _, batch, _| {
            let (offsets, found) = offsets(digit, &join.keys[1][part], batch, evaluator)?;
            mark(
                &bits,
                offsets.iter().zip(&*found).filter(|(_, found)| **found == 1).map(|(&bit, _)| bit),
            );
            Ok(())
        })?;
        Ok(Some(Self { key: &join.keys[0][part], digit, bits }))
    }

    /// Drops the rows that can have no match.
    pub(super) fn filter(&self, batch: &mut Batch, evaluator: &Evaluator<'_>) -> Result<()> {
        let ((offsets, mut found), words) =
            (offsets(self.digit, self.key, batch, evaluator)?, &*self.bits);
        let last = words.len().checked_sub(1).expect("there is a word");
        for (found, &bit) in found.iter_mut().zip(&*offsets) {
            *found &= (words[last.min((bit / 64) as usize)].load(Relaxed) >> (bit % 64)) as u8;
        }
        batch.keep(&evaluator.positions(&found)?);
        Ok(())
    }
}

fn offsets<'p>(
    digit: Digit,
    key: &Expr,
    batch: &Batch,
    evaluator: &'p Evaluator<'_>,
) -> Result<(Lanes<'p, u64>, Flags<'p>)> {
    let (mut offsets, mut found) =
        (evaluator.pool.filled(batch.len(), 0)?, evaluator.pool.filled(batch.len(), 1)?);
    digit.append(key, batch, &mut offsets, &mut found, evaluator)?;
    Ok((offsets, found))
}
