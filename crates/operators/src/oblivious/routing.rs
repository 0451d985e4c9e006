//! Compaction and expansion, each in log n passes.
//!
//! Every row that is to be kept knows how far it must move, and each pass moves it by one octal digit
//! of that. Rows keep their order, and so never collide, if the short moves come first on the way
//! together and last on the way apart. Memory bounds a pass, so one of eight ways beats three of two.

use core::{array, mem};

use super::lanes::{Eight, LANES, Lanes};
use super::{Choice, Records};
use crate::register::each;
use crate::vector::vectorise;
use crate::{Context, Result};

/// A row's control word has this bit if it is kept, and its distance above. Beyond that, an expansion
/// keeps the place of the row's first copy.
const KEPT: u64 = 1;
const PLACE_SHIFT: u32 = 32;
const DISTANCE: u64 = (1 << PLACE_SHIFT) - 1;

impl Records {
    /// Moves the rows that have a 1 in `column` to the front, in their order, and returns their number,
    /// which is as secret as they are. The other rows become zeros.
    pub fn compact(&mut self, column: usize, context: &Context<'_>) -> Result<u64> {
        let mut kept = 0;
        self.change_column(column, |row, control| {
            let is_kept = *control & KEPT;
            *control = (row as u64).wrapping_sub(kept) << 1 | is_kept;
            kept = kept.wrapping_add(is_kept);
        });
        self.route(column, true, "compact", context)?;
        self.write_groups("compact", context, |_, group| {
            group[column] = group[column].map(|control| control & KEPT)
        })?;
        Ok(kept)
    }

    /// Repeats each row as often as its `column` says, where the copies are then numbered from 1. Rows
    /// of zeros fill the result up to `rows`. If the copies are more than that, it means nothing.
    pub fn expand(mut self, column: usize, rows: usize, context: &Context<'_>) -> Result<Self> {
        let (mut kept, mut total) = (0, 0_u64);
        self.change_column(column, |row, control| {
            let (copies, is_kept) = (*control, Choice::less(0, *control).bit());
            *control = total << PLACE_SHIFT | (row as u64).wrapping_sub(kept) << 1 | is_kept;
            (kept, total) = (kept.wrapping_add(is_kept), total.wrapping_add(copies));
        });
        let mut all = Self::unwritten(rows, self.width, context.memory())?;
        self.route(column, true, "compact", context)?;
        all.write_groups("expand", context, |index, group| {
            match 8 * index < self.rows {
                true => group.copy_from_slice(self.group(index)),
                false => group.fill([0; 8]),
            }
            for (row, control) in (8 * index as u64..).zip(&mut group[column]) {
                *control = (*control >> PLACE_SHIFT).wrapping_sub(row) << 1 | *control & KEPT;
            }
        })?;
        drop(self);
        all.route(column, false, "expand", context)?;

        // The gaps are zeros, and take the row before them.
        let _phase = context.phase(0, "expand");
        let (mut last, width) = (context.memory().zeroed::<u64>(all.width)?, all.width);
        for (first, group) in (0..).step_by(8).zip(all.words.chunks_exact_mut(width)) {
            let are_gaps: [_; 8] = array::from_fn(|lane| {
                !Choice::of_bit(group[column][lane]) & Choice::less(first + lane as u64, total)
            });
            group[column] = array::from_fn(|lane| (group[column][lane] | are_gaps[lane].bit()) & 1);
            for (words, last) in group.iter_mut().zip(&mut *last) {
                *last = (0..8).fold(*last, |earlier, lane| {
                    words[lane] = words[lane].wrapping_add(are_gaps[lane].keep(earlier));
                    words[lane]
                });
            }
        }
        Ok(all)
    }

    fn route(
        &mut self,
        column: usize,
        is_inward: bool,
        phase: &'static str,
        context: &Context<'_>,
    ) -> Result<()> {
        self.pad(column, 0);
        let (memory, width) = (context.memory(), self.width);
        let (mut spare, zeros) = (memory.buffer(self.words.len())?, memory.zeroed(width)?);
        let (digits, task_groups) = (
            self.rows.next_power_of_two().ilog2().div_ceil(3).max(1),
            context.task_rows(self.rows) / 8,
        );
        for pass in 0..digits {
            let digit = if is_inward { pass } else { digits - 1 - pass };
            let pass = Pass { from: &self.words, zeros: &zeros, column, digit, is_inward };
            let tasks = (0..).step_by(task_groups).zip(spare.chunks_mut(task_groups * width));
            context.for_each_in(phase, tasks, |(first, to)| {
                vectorise!(context.isa(), |lanes| pass.run(lanes, first, to));
                Ok(())
            })?;
            mem::swap(&mut self.words, &mut spare);
        }
        Ok(())
    }
}

struct Pass<'a> {
    from: &'a [Eight],
    /// The group that lies beyond either end.
    zeros: &'a [Eight],
    column: usize,
    digit: u32,
    is_inward: bool,
}

impl Pass<'_> {
    /// Writes the groups from number `first` on.
    #[inline(always)]
    fn run(&self, lanes: impl Lanes, first: usize, to: &mut [Eight]) {
        let width = self.zeros.len();
        for (group, to) in (first..).zip(to.chunks_exact_mut(width)) {
            if self.digit > 0 {
                let sources =
                    each(&LANES, |steps| self.group(group, steps << (3 * self.digit - 3)));
                self.pick(
                    lanes,
                    to,
                    #[inline(always)]
                    |column, steps| lanes.load(&sources[steps][column]),
                );
                continue;
            }
            let [own, next] = [self.group(group, 0), self.group(group, 1)];
            if self.is_inward {
                self.pick(
                    lanes,
                    to,
                    #[inline(always)]
                    |column, steps| lanes.window(&own[column], &next[column], steps),
                );
            } else {
                self.pick(
                    lanes,
                    to,
                    #[inline(always)]
                    |column, steps| lanes.window(&next[column], &own[column], 8 - steps),
                );
            }
        }
    }

    /// `source` gives a column of the rows that are from 0 to 7 steps away.
    #[inline(always)]
    fn pick<L: Lanes>(
        &self,
        lanes: L,
        to: &mut [Eight],
        source: impl Fn(usize, usize) -> L::Register,
    ) {
        let shift = 3 * self.digit + 1;
        // Written out, so that each number of steps is a constant.
        macro_rules! ways {
            ($($steps:literal)+) => {
                let chosen = (7 << shift | KEPT) & DISTANCE;
                let arrive = [$(lanes.has_bits(source(self.column, $steps), chosen, ($steps as u64).wrapping_shl(shift) | KEPT)),+];
                for (column, to) in to.iter_mut().enumerate() {
                    let words = lanes.load(&[0; 8]);
                    $(let words = lanes.select(arrive[$steps], source(column, $steps), words);)+
                    *to = lanes.store(words);
                }
            };
        }
        ways!(0 1 2 3 4 5 6 7);
    }

    /// The group from which a row that moves by `groups` comes to `group`.
    #[inline(always)]
    fn group(&self, group: usize, groups: usize) -> &[Eight] {
        let (source, width) = (
            if self.is_inward { group + groups } else { group.wrapping_sub(groups) },
            self.zeros.len(),
        );
        let start = source.wrapping_mul(width);
        &self.from.get(start..start.wrapping_add(width)).unwrap_or(self.zeros)[..width]
    }
}
