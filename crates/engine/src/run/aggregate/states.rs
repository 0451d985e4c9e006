//! What has been accumulated for each group.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cmp::Ordering;

use bytemuck::{cast_slice, cast_slice_mut};
use sealstone_columnar::cell::{NULL, fits, float_of};
use sealstone_columnar::{
    Array, Cells, Column, Growing, Text, TextBuilder, Type, Values, Vector, vectorise,
};
use sealstone_operators::batch::{add_floats_to_groups, add_to_groups, min_of_groups};
use sealstone_operators::{Context, Memory, Unroll};
use sealstone_sql::expr::moments::Precise;
use sealstone_sql::expr::number::{calculate, overflow};
use sealstone_sql::expr::{Arithmetic, Expr, Function};

use super::people::People;
use crate::evaluate::{Batch, Evaluator};
use crate::{Result, Settings};

/// With at most this many groups, neighbouring rows would often wait for each other's sums.
const FEW_GROUPS: usize = 32;
/// So each group then has this many, which take its rows in turn.
const COPIES: usize = 4;
/// A batch whose sum can be larger is added in 128 bits, so that sums of 64 are seldom carried.
const MAX_BATCH_SUM: u64 = 1 << 56;
const SUMS: Type = Type::Decimal(0);

pub(super) struct States {
    /// The rows of each group. Until a count or a NULL needs them, they are not counted.
    rows: Growing<i64>,
    counts_rows: bool,
    accumulators: Vec<State>,
    groups: usize,
    unroll: Unroll,
    spare_tasks: usize,
}

/// That of one aggregate.
enum State {
    Values(Accumulator),
    People(People),
}

struct Accumulator {
    function: Function,
    is_float: bool,
    /// Sums, the bits of sums of floats, least cells, or the complements of the greatest.
    narrow: Growing<i64>,
    /// How much more can be added to any narrow sum.
    headroom: u64,
    /// Whatever has not fitted there. An extreme is [`NULL`] until there is one.
    wide: Growing<i128>,
    /// What the wide cells refer to, if they are text.
    strings: Option<TextBuilder>,
    /// The NULLs of each group, once there has been one.
    nulls: Growing<i64>,
    has_infinite_input: bool,
}

/// The groups of a batch.
struct Target<'a> {
    ids: &'a [u32],
    groups: usize,
    /// If the groups are few, for each row its copy of its group's sum.
    copies: Option<&'a [u32]>,
    unroll: Unroll,
    evaluator: &'a Evaluator,
}

impl Target<'_> {
    /// Adds each of `values` to the sum of its group.
    fn add(&self, values: &[i64], sums: &mut [i64]) {
        match self.copies {
            _ if self.groups == 1 => {
                sums[0] += vectorise!(self.evaluator.isa, values.iter().sum::<i64>())
            }
            Some(copies) => {
                let mut parts = [[0; COPIES]; FEW_GROUPS];
                add_to_groups(self.unroll, copies, values, parts.as_flattened_mut());
                sums.iter_mut()
                    .zip(parts)
                    .for_each(|(sum, parts)| *sum += parts.iter().sum::<i64>());
            }
            None => add_to_groups(self.unroll, self.ids, values, sums),
        }
    }
}

impl States {
    /// With `is_total`, there is one group, which may get no row.
    pub(super) fn new(
        aggregates: &[(Function, Expr)],
        is_total: bool,
        settings: Settings<'_>,
    ) -> Result<Self> {
        let memory = settings.context.memory();
        let accumulators = aggregates.iter().map(|(function, input)| match *function {
            Function::People(threshold) => People::new(threshold, false, memory).map(State::People),
            Function::AllPeople(threshold) => {
                People::new(threshold, true, memory).map(State::People)
            }
            function => Accumulator::new(function, input.kind, memory).map(State::Values),
        });
        Ok(Self {
            rows: Growing::new(memory)?,
            counts_rows: is_total
                || aggregates.iter().any(|(function, _)| *function == Function::Count),
            accumulators: accumulators.collect::<Result<_>>()?,
            groups: 0,
            spare_tasks: settings.tasks_per_share(),
            unroll: settings.unroll,
        })
    }

    /// What they weigh against the size of a table. Sets of people may fill the memory that tasks leave
    /// unused, since emptying a table makes all its groups collect their people again.
    pub(super) fn bytes(&self) -> usize {
        let bytes = self.accumulators.iter().map(|state| match state {
            State::Values(accumulator) => accumulator.bytes(),
            State::People(people) => people.bytes() / self.spare_tasks,
        });
        size_of_val(&*self.rows) + bytes.sum::<usize>()
    }

    /// Gives the rows of `batch` to the groups `ids`, which are below `groups`.
    pub(super) fn add(
        &mut self,
        ids: &[u32],
        groups: usize,
        aggregates: &[(Function, Expr)],
        batch: &Batch<'_>,
        evaluator: &Evaluator,
    ) -> Result<()> {
        let pool = &evaluator.pool;
        let copy = |(row, &id): (usize, &u32)| id * COPIES as u32 + (row % COPIES) as u32;
        let copies = (2..=FEW_GROUPS)
            .contains(&groups)
            .then(|| pool.collect(ids.iter().enumerate().map(copy)))
            .transpose()?;
        let target =
            Target { ids, groups, copies: copies.as_deref(), unroll: self.unroll, evaluator };
        for (state, (function, input)) in self.accumulators.iter_mut().zip(aggregates) {
            let accumulator = match state {
                State::Values(accumulator) => accumulator,
                State::People(people) => {
                    people.add(ids, groups, input, batch, evaluator)?;
                    continue;
                }
            };
            if *function == Function::Count && input.is_literal() && !input.is_null() {
                continue;
            }
            let values = evaluator.evaluate(input, batch)?;
            if let Some(valid) = &values.valid {
                // Until now, a group has had a value if it has been there at all.
                self.rows.pad(self.groups, 1)?;
                self.counts_rows = true;
                accumulator.nulls.pad(groups, 0)?;
                target.add(
                    &pool.collect(valid.iter().map(|&valid| i64::from(valid ^ 1)))?,
                    &mut accumulator.nulls,
                );
            }
            accumulator.add(values, &target)?;
        }
        if self.counts_rows {
            self.rows.pad(groups, 0)?;
            target.add(&pool.filled(ids.len(), 1)?, &mut self.rows);
        }
        self.groups = groups;
        Ok(())
    }

    /// A column of `groups` values for each aggregate. This is left empty.
    pub(super) fn finish(
        &mut self,
        groups: usize,
        context: &Context<'_>,
    ) -> Result<Vec<Arc<Column>>> {
        self.rows.pad(groups, (!self.counts_rows).into())?;
        let finish = |state: &mut State| match state {
            State::Values(accumulator) => accumulator.finish(&self.rows, context).map(Arc::new),
            State::People(people) => people.finish(groups, context).map(Arc::new),
        };
        let columns = self.accumulators.iter_mut().map(finish).collect();
        self.rows.truncate(0);
        self.groups = 0;
        columns
    }
}

impl Accumulator {
    fn new(function: Function, kind: Type, memory: &Memory) -> Result<Self> {
        let keeps_text = kind == Type::Text && matches!(function, Function::Min | Function::Max);
        Ok(Self {
            function,
            is_float: kind.is_float() && function == Function::Sum,
            narrow: Growing::new(memory)?,
            headroom: i64::MAX as u64,
            wide: Growing::new(memory)?,
            strings: keeps_text.then(|| TextBuilder::new(memory)).transpose()?,
            nulls: Growing::new(memory)?,
            has_infinite_input: false,
        })
    }

    fn bytes(&self) -> usize {
        let text_bytes = self.strings.as_ref().map_or(0, |strings| strings.size().1);
        size_of_val(&*self.narrow)
            + size_of_val(&*self.wide)
            + size_of_val(&*self.nulls)
            + text_bytes
    }

    fn add(&mut self, values: Vector<'_>, target: &Target<'_>) -> Result<()> {
        match self.function {
            Function::Count => Ok(()),
            Function::Min | Function::Max => self.add_extremes(values, target),
            Function::PreciseSum => self.add_precisely(&values, target),
            _ if self.is_float => self.add_floats(values, target),
            _ => self.add_exactly(values, target),
        }
    }

    fn add_exactly(&mut self, mut values: Vector<'_>, target: &Target<'_>) -> Result<()> {
        let bound = |values: &Vector<'_>| {
            values
                .range
                .map(i64::unsigned_abs)
                .into_iter()
                .fold(0, u64::max)
                .saturating_mul(target.ids.len() as u64)
        };
        replace_nulls(&mut values, 0);
        if bound(&values) > MAX_BATCH_SUM {
            values.tighten(target.evaluator.isa);
        }
        let Some(cells) = values.as_narrow().filter(|_| bound(&values) <= MAX_BATCH_SUM) else {
            self.wide.pad(target.groups, 0)?;
            let sums = &mut *self.wide;
            for (row, &id) in
                target.ids.iter().enumerate().filter(|&(row, _)| values.cell(row) != NULL)
            {
                sums[id as usize] =
                    calculate(Arithmetic::Add, [sums[id as usize], values.cell(row)], SUMS)?;
            }
            return Ok(());
        };
        if bound(&values) > self.headroom {
            self.carry()?;
        }
        self.headroom -= bound(&values);
        self.narrow.pad(target.groups, 0)?;
        target.add(cells, &mut self.narrow);
        Ok(())
    }

    fn add_precisely(&mut self, values: &Vector<'_>, target: &Target<'_>) -> Result<()> {
        self.wide.pad(target.groups, 0)?;
        let (sums, mut cells) = (&mut *self.wide, target.evaluator.pool.lanes(target.ids.len())?);
        values.write_to(&mut cells);
        for (&id, &cell) in target.ids.iter().zip(&*cells).filter(|&(_, &cell)| cell != NULL) {
            sums[id as usize] = Precise::add_cells(sums[id as usize], cell);
        }
        Ok(())
    }

    /// Moves the narrow sums to the wide ones.
    fn carry(&mut self) -> Result<()> {
        self.wide.pad(self.narrow.len(), 0)?;
        self.wide
            .iter_mut()
            .zip(&mut *self.narrow)
            .for_each(|(wide, narrow)| *wide += i128::from(core::mem::take(narrow)));
        self.headroom = i64::MAX as u64;
        Ok(())
    }

    fn add_floats(&mut self, mut values: Vector<'_>, target: &Target<'_>) -> Result<()> {
        replace_nulls(&mut values, 0);
        let cells = values.as_narrow().expect("a float is never wide");
        let floats =
            target.evaluator.pool.collect(cells.iter().map(|&cell| float_of(cell.into())))?;
        self.has_infinite_input |= floats.iter().fold(false, |any, float| any | !float.is_finite());
        self.narrow.pad(target.groups, 0)?;
        add_floats_to_groups(target.unroll, target.ids, &floats, cast_slice_mut(&mut self.narrow));
        Ok(())
    }

    /// Narrow states are used only until the first wide value.
    fn add_extremes(&mut self, mut values: Vector<'_>, target: &Target<'_>) -> Result<()> {
        let is_max = self.function == Function::Max;
        // The least and the greatest cell stand for no value, and so are treated as wide.
        let is_narrow = |values: &Vector<'_>| {
            values.as_narrow().is_some() && values.range[0] > i64::MIN && values.range[1] < i64::MAX
        };
        if !is_narrow(&values) {
            values.tighten(target.evaluator.isa);
        }
        if is_narrow(&values) && self.strings.is_none() && self.wide.is_empty() {
            replace_nulls(&mut values, if is_max { i64::MIN } else { i64::MAX });
            let Cells::Narrow(cells) = &mut values.cells else { unreachable!("it is narrow") };
            cells.iter_mut().for_each(|cell| *cell ^= -i64::from(is_max));
            self.narrow.pad(target.groups, i64::MAX)?;
            match (&mut *self.narrow, &**cells) {
                ([least], cells) => {
                    *least = vectorise!(
                        target.evaluator.isa,
                        cells.iter().fold(*least, |least, &cell| least.min(cell))
                    )
                }
                (least, cells) => min_of_groups(target.unroll, target.ids, cells, least),
            }
            return Ok(());
        }
        for &state in &*self.narrow {
            self.wide.push(if state == i64::MAX {
                NULL
            } else {
                (state ^ -i64::from(is_max)).into()
            })?;
        }
        self.narrow.truncate(0);
        self.wide.pad(target.groups, NULL)?;
        let wanted = if is_max { Ordering::Greater } else { Ordering::Less };
        for (row, &id) in target.ids.iter().enumerate() {
            let (state, cell) = (&mut self.wide[id as usize], values.cell(row));
            match &mut self.strings {
                _ if cell == NULL => {}
                Some(strings)
                    if *state == NULL
                        || values.string(cell).cmp(strings.get(*state as usize)) == wanted =>
                {
                    *state = strings.push(values.string(cell))? as i128;
                }
                None if *state == NULL || cell.cmp(state) == wanted => *state = cell,
                _ => {}
            }
        }
        Ok(())
    }

    /// `rows` has those of each group.
    fn finish(&mut self, rows: &[i64], context: &Context<'_>) -> Result<Column> {
        let memory = context.memory();
        let mut counts = Growing::new(memory)?;
        counts.extend(rows)?;
        counts.iter_mut().zip(&*self.nulls).for_each(|(count, nulls)| *count -= nulls);
        let mut valid = Growing::new(memory)?;
        valid
            .append(rows.len())?
            .iter_mut()
            .zip(&*counts)
            .for_each(|(valid, &count)| *valid = u8::from(count > 0));
        let validity =
            (!matches!(self.function, Function::Count | Function::Total)).then_some(&*valid);
        let pack = |values| Column::pack(Array { values, codes: None, validity }, context);
        let column = match self.function {
            Function::Count => pack(Values::I64(&counts))?,
            Function::Min | Function::Max if self.strings.is_some() => {
                self.finish_text(&valid, context)?
            }
            Function::Min | Function::Max => pack(self.extremes(rows.len())?)?,
            Function::PreciseSum => {
                self.wide.pad(rows.len(), 0)?;
                pack(Values::I128(&self.wide))?
            }
            _ => pack(self.sums(rows.len())?)?,
        };
        [&mut self.narrow, &mut self.nulls].into_iter().for_each(|states| states.truncate(0));
        self.wide.truncate(0);
        self.headroom = i64::MAX as u64;
        Ok(column)
    }

    fn sums(&mut self, groups: usize) -> Result<Values<'_>> {
        self.narrow.pad(groups, 0)?;
        if self.is_float {
            let sums: &[f64] = cast_slice(&self.narrow);
            let is_sound = self.has_infinite_input || sums.iter().all(|sum| sum.is_finite());
            return if is_sound {
                Ok(Values::F64(sums))
            } else {
                Err(overflow(Type::Float).into())
            };
        }
        if self.wide.is_empty() {
            return Ok(Values::I64(&self.narrow));
        }
        self.carry()?;
        if self.wide.iter().all(|&sum| fits(sum, SUMS)) {
            Ok(Values::I128(&self.wide))
        } else {
            Err(overflow(SUMS).into())
        }
    }

    fn extremes(&mut self, groups: usize) -> Result<Values<'_>> {
        if !self.wide.is_empty() {
            return Ok(Values::I128(&self.wide));
        }
        let is_max = self.function == Function::Max;
        self.narrow.pad(groups, i64::MAX)?;
        self.narrow.iter_mut().for_each(|cell| *cell ^= -i64::from(is_max));
        Ok(Values::I64(&self.narrow))
    }

    fn finish_text(&mut self, valid: &[u8], context: &Context<'_>) -> Result<Column> {
        let (memory, strings) = (context.memory(), self.strings.as_mut().expect("it is text"));
        self.wide.pad(valid.len(), NULL)?;
        let text = Text::collect(
            self.wide
                .iter()
                .map(|&cell| if cell == NULL { &[] } else { strings.get(cell as usize) }),
            memory,
        )?;
        *strings = TextBuilder::new(memory)?;
        Ok(Column::pack(
            Array { validity: Some(valid), ..Array::of(Values::Text(&Arc::new(text))) },
            context,
        )?)
    }
}

/// Gives each NULL the narrow cell `filler`.
fn replace_nulls(values: &mut Vector<'_>, filler: i64) {
    if let (Cells::Narrow(cells), Some(valid)) = (&mut values.cells, &values.valid) {
        cells
            .iter_mut()
            .zip(&**valid)
            .for_each(|(cell, &valid)| *cell = if valid == 0 { filler } else { *cell });
    }
}
