//! What each window function gives.

use alloc::sync::Arc;

use sealstone_columnar::cell::{NULL, float_cell};
use sealstone_columnar::{Growing, Span, Text, Type};
use sealstone_sql::expr::moments::Precise;
use sealstone_sql::expr::number::calculate;
use sealstone_sql::expr::window::{WindowCall, WindowFunction};
use sealstone_sql::expr::{Arithmetic, Function};

use super::frames::Frame;
use super::{Argument, NEW_PEERS, Rows};
use crate::{Error, Result};

impl Argument<'_> {
    /// Empty unless it is text.
    pub(super) fn string(&self, cell: i128) -> &[u8] {
        self.text.filter(|_| cell != NULL).map_or(&[], |text| text.get(cell as usize))
    }
}

impl Rows<'_> {
    /// Writes each row's cell, of the type `kind`. Returns what those refer to, if they are text.
    pub(super) fn apply(
        &self,
        call: WindowCall,
        kind: Type,
        results: &mut [i128],
    ) -> Result<Option<Arc<Text>>> {
        use WindowFunction::*;
        let frames = || self.frames(call.frame);
        match call.function {
            RowNumber | Rank | DenseRank | PercentRank | CumeDist => {
                self.rank(call.function, results)
            }
            Ntile => self.ntile(results)?,
            Lag => self.shift(-1, results),
            Lead => self.shift(1, results),
            NthValue | LastValue => self.pick(call.function == LastValue, &frames()?, results),
            FirstKnown => {
                self.slide(&frames()?, &self.args[0].cells, |first, _| Ok(first), results)?
            }
            LastKnown => {
                self.slide(&frames()?, &self.args[0].cells, |_, last| Ok(last), results)?
            }
            Aggregate(function) => self.aggregate(function, kind, &frames()?, results)?,
            PercentileDisc | PercentileCont => {
                self.percentile(call.function == PercentileCont, call.frame, results)?
            }
            StringAgg => return self.concatenate(results).map(Some),
        }
        Ok(self.args.first().and_then(|values| values.text.cloned()))
    }

    fn rank(&self, function: WindowFunction, results: &mut [i128]) {
        for partition in self.partitions() {
            let (first, rows) = (partition.start, partition.len() as f64);
            for (peers, number) in self.runs(partition, NEW_PEERS).zip(1..) {
                let (before, through) = (peers.start - first, peers.end - first);
                let results = &mut results[peers];
                match function {
                    WindowFunction::Rank => results.fill(before as i128 + 1),
                    WindowFunction::DenseRank => results.fill(number),
                    WindowFunction::PercentRank => {
                        results.fill(float_cell(before as f64 / (rows - 1.0).max(1.0)))
                    }
                    WindowFunction::CumeDist => results.fill(float_cell(through as f64 / rows)),
                    _ => {
                        results.iter_mut().zip(before as i128 + 1..).for_each(|(to, row)| *to = row)
                    }
                }
            }
        }
    }

    /// The first buckets take one row more than the others.
    fn ntile(&self, results: &mut [i128]) -> Result<()> {
        for partition in self.partitions() {
            let rows = partition.len() as i64;
            for (row, position) in partition.zip(0..) {
                results[row] = match self.args[0].cells[row] {
                    NULL => NULL,
                    buckets @ 1.. => {
                        let (size, larger) = (rows / buckets as i64, rows % buckets as i64);
                        let in_larger = larger * (size + 1);
                        let bucket = match position < in_larger {
                            true => position / (size + 1),
                            false => larger + (position - in_larger) / size,
                        };
                        i128::from(bucket) + 1
                    }
                    _ => return Err(Error::Value("ntile needs at least one bucket".into())),
                };
            }
        }
        Ok(())
    }

    fn shift(&self, direction: i128, results: &mut [i128]) {
        let (values, offsets) = (&*self.args[0].cells, &*self.args[1].cells);
        for partition in self.partitions() {
            for row in partition.clone() {
                let other = (offsets[row] != NULL).then(|| row as i128 + direction * offsets[row]);
                let other = other.and_then(|other| usize::try_from(other).ok());
                results[row] = other
                    .filter(|other| partition.contains(other))
                    .map_or(NULL, |other| values[other]);
            }
        }
    }

    fn pick(&self, is_last: bool, frames: &[Frame], results: &mut [i128]) {
        for (row, (result, &[start, end])) in results.iter_mut().zip(frames).enumerate() {
            let frame = self.args[0].cells.get(start as usize..end as usize).unwrap_or_default();
            let number = if is_last { frame.len() as i128 } else { self.args[1].cells[row] };
            let index = usize::try_from(number).ok().and_then(|number| number.checked_sub(1));
            *result = index.and_then(|index| frame.get(index)).copied().unwrap_or(NULL);
        }
    }

    fn aggregate(
        &self,
        function: Function,
        kind: Type,
        frames: &[Frame],
        results: &mut [i128],
    ) -> Result<()> {
        let input = &self.args[0];
        let is_before = |a, b| match input.text {
            Some(_) => input.string(a) < input.string(b),
            None => a < b,
        };
        match function {
            Function::Count => {
                let mut before = self.context.memory().zeroed::<u32>(results.len() + 1)?;
                for (row, &cell) in input.cells.iter().enumerate() {
                    before[row + 1] = before[row] + u32::from(cell != NULL);
                }
                for (result, &[start, end]) in results.iter_mut().zip(frames) {
                    *result = before[end as usize].saturating_sub(before[start as usize]).into();
                }
                Ok(())
            }
            Function::Sum | Function::Total => self.slide(
                frames,
                &input.cells,
                |a, b| Ok(calculate(Arithmetic::Add, [a, b], kind)?),
                results,
            ),
            Function::PreciseSum => {
                self.slide(frames, &input.cells, |a, b| Ok(Precise::add_cells(a, b)), results)
            }
            Function::Min => self.slide(
                frames,
                &input.cells,
                |a, b| Ok(if is_before(b, a) { b } else { a }),
                results,
            ),
            Function::Max => self.slide(
                frames,
                &input.cells,
                |a, b| Ok(if is_before(a, b) { b } else { a }),
                results,
            ),
            Function::People(_) | Function::AllPeople(_) => unreachable!("only groups have people"),
        }
    }

    fn concatenate(&self, results: &mut [i128]) -> Result<Arc<Text>> {
        let (memory, values, separators) = (self.context.memory(), &self.args[0], &self.args[1]);
        let (mut spans, mut bytes) = (Growing::new(memory)?, Growing::new(memory)?);
        for partition in self.partitions() {
            let (start, mut result) = (bytes.len(), NULL);
            for row in partition.clone().filter(|&row| values.cells[row] != NULL) {
                if result != NULL {
                    bytes.extend(separators.string(separators.cells[row]))?;
                }
                bytes.extend(values.string(values.cells[row]))?;
                result = spans.len() as i128;
            }
            spans.push(Span::new(start, bytes.len() - start)?)?;
            results[partition].fill(result);
        }
        Ok(Arc::new(Text::new(spans, bytes)))
    }
}
