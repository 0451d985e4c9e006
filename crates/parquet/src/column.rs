//! Reads one column, with a task for each row group.

use alloc::vec::Vec;

use bytemuck::Pod;
use sealstone_operators::{BitVector, Buffer, Context, MAX_ROWS};
use spin::mutex::SpinMutex;

use crate::chunk::{Decode, Scratch};
use crate::error::OrDamaged;
use crate::growing::Growing;
use crate::numbers::{big_endian, half_float, int96_micros};
use crate::schema::Physical;
use crate::{Error, Field, Kind, Result, RowGroup, Table, encoding};

/// The values of some row groups.
pub struct Column {
    /// A NULL has some value too.
    pub values: Values,
    /// The rows that are not NULL, if any is.
    pub validity: Option<BitVector>,
}

/// A value for each row. A decimal is an integer, which its field says how to scale.
#[expect(missing_docs, reason = "the numbers are named as in Rust")]
pub enum Values {
    /// 0 or 1.
    Boolean(Buffer<u8>),
    I32(Buffer<i32>),
    I64(Buffer<i64>),
    I128(Buffer<i128>),
    U32(Buffer<u32>),
    U64(Buffer<u64>),
    F32(Buffer<f32>),
    F64(Buffer<f64>),
    Strings(Strings),
}

/// Strings of bytes, as they were stored: those of a dictionary are there once for each row group.
pub struct Strings {
    /// For each row, the number of its string, unless that is the row's own.
    pub codes: Option<Buffer<u32>>,
    /// String `i` is `bytes[offsets[i]..offsets[i + 1]]`.
    pub offsets: Buffer<u64>,
    /// They need not be UTF-8.
    pub bytes: Buffer<u8>,
}

/// The strings of one chunk.
struct Heap {
    ends: Growing<u64>,
    bytes: Growing<u8>,
}

struct Reading<'a> {
    table: &'a Table<'a>,
    column: usize,
    physical: Physical,
    groups: &'a [RowGroup],
    rows: usize,
    context: &'a Context<'a>,
}

/// Reads one chunk with the given way of decoding its pages.
type Read<'a, T> = &'a mut dyn FnMut(Decode<'_, T>) -> Result<()>;

impl Table<'_> {
    /// Reads the field at the position `column` of `schema`, in `groups`, which all have that schema.
    pub fn read(
        &self,
        schema: usize,
        column: usize,
        groups: &[RowGroup],
        context: &Context<'_>,
    ) -> Result<Column> {
        let rows = groups.iter().fold(0_usize, |rows, group| rows.saturating_add(group.rows));
        if rows > MAX_ROWS {
            return Err(sealstone_operators::Error::TooManyRows { rows }.into());
        }
        let Field { kind, physical, .. } = self.schemas()[schema][column];
        let reading = Reading { table: self, column, physical, groups, rows, context };
        match (physical, kind) {
            (_, Kind::Nested) => Err(Error::Unsupported("nested values")),
            (_, Kind::Null) => Ok(Column {
                values: Values::Boolean(context.memory().zeroed(rows)?),
                validity: Some(BitVector::from_words(
                    context.memory().zeroed(rows.div_ceil(64))?,
                    rows,
                )),
            }),
            (Physical::Boolean, _) => reading.numbers::<1, _>(Values::Boolean),
            (Physical::Int32, Kind::Unsigned { .. }) => reading.numbers::<4, _>(Values::U32),
            (Physical::Int64, Kind::Unsigned { .. }) => reading.numbers::<8, _>(Values::U64),
            (Physical::Int32, _) => reading.numbers::<4, _>(Values::I32),
            (Physical::Int64, _) => reading.numbers::<8, _>(Values::I64),
            (Physical::Float, _) => reading.numbers::<4, _>(Values::F32),
            (Physical::Double, _) => reading.numbers::<8, _>(Values::F64),
            (Physical::Int96, _) => {
                reading.converted(Values::I64, |bytes| Some(int96_micros(bytes.try_into().ok()?)))
            }
            (_, Kind::Float { .. }) => {
                reading.converted(Values::F32, |bytes| Some(half_float(bytes.try_into().ok()?)))
            }
            (_, Kind::Decimal { precision: ..=18, .. }) => {
                reading.converted(Values::I64, |bytes| big_endian(bytes)?.try_into().ok())
            }
            (_, Kind::Decimal { .. }) => reading.converted(Values::I128, big_endian),
            _ => reading.strings(),
        }
    }
}

impl Reading<'_> {
    fn numbers<const N: usize, T: Pod>(&self, wrap: fn(Buffer<T>) -> Values) -> Result<Column>
    where
        [u8; N]: Pod,
    {
        let mut values = self.context.memory().buffer::<T>(self.rows)?;
        let validity =
            self.chunks::<[u8; N]>(bytemuck::cast_slice_mut(&mut values), &|_, read| {
                read(&mut |encoding, data, to| encoding::numbers(encoding, self.physical, data, to))
            })?;
        Ok(Column { values: wrap(values), validity })
    }

    /// Numbers that are stored as strings of bytes.
    fn converted<T: Pod + Send>(
        &self,
        wrap: fn(Buffer<T>) -> Values,
        convert: impl Fn(&[u8]) -> Option<T> + Sync,
    ) -> Result<Column> {
        let (memory, width) = (self.context.memory(), self.physical.width());
        let convert =
            |bytes: &[u8]| convert(bytes).ok_or(Error::Unsupported("a number that is too long"));
        let mut values = memory.buffer(self.rows)?;
        let validity = self.chunks(&mut values, &|_, read| {
            read(&mut |encoding, data, to| {
                encoding::strings(encoding, width, data, to, memory, convert)
            })
        })?;
        Ok(Column { values: wrap(values), validity })
    }

    fn strings(&self) -> Result<Column> {
        let (memory, width) = (self.context.memory(), self.physical.width());
        let heaps: Vec<_> = self.groups.iter().map(|_| SpinMutex::<_>::new(None)).collect();
        let mut codes = memory.buffer::<u32>(self.rows)?;
        let validity = self.chunks(&mut codes, &|index, read| {
            let mut heap = Heap { ends: Growing::new(memory)?, bytes: Growing::new(memory)? };
            read(&mut |encoding, data, to| {
                heap.ends.room(to.len())?;
                heap.bytes.room(data.len())?;
                encoding::strings(encoding, width, data, to, memory, |bytes| heap.add(bytes))
            })?;
            // The code of a NULL must lead somewhere.
            if heap.ends.is_empty() {
                heap.add(&[])?;
            }
            *heaps[index].lock() = Some(heap);
            Ok(())
        })?;
        let heaps: Vec<_> = heaps.into_iter().flat_map(SpinMutex::into_inner).collect();
        Ok(Column { values: Values::Strings(self.concatenate(&heaps, codes)?), validity })
    }

    /// `codes` count within the heap of their row group.
    fn concatenate(&self, heaps: &[Heap], mut codes: Buffer<u32>) -> Result<Strings> {
        let (memory, count) =
            (self.context.memory(), heaps.iter().map(|heap| heap.ends.len()).sum::<usize>());
        (count <= MAX_ROWS).or_damaged("its dictionaries")?;
        let mut bytes = memory.buffer(heaps.iter().map(|heap| heap.bytes.len()).sum())?;
        let mut offsets = memory.buffer::<u64>(count + 1)?;
        offsets[0] = 0;
        let (mut rest, mut firsts) = ((&mut *codes, &mut offsets[1..], &mut *bytes), [0; 2]);
        let tasks = heaps.iter().zip(self.groups).filter_map(|(heap, group)| {
            let own = firsts;
            firsts = [own[0] + heap.ends.len(), own[1] + heap.bytes.len()];
            let (codes, ends) =
                (rest.0.split_off_mut(..group.rows)?, rest.1.split_off_mut(..heap.ends.len())?);
            Some((heap, own, codes, ends, rest.2.split_off_mut(..heap.bytes.len())?))
        });
        self.context.for_each(tasks, |(heap, [first, first_byte], codes, ends, bytes)| {
            codes.iter_mut().for_each(|code| *code += first as u32);
            ends.iter_mut().zip(&*heap.ends).for_each(|(to, end)| *to = first_byte as u64 + end);
            bytes.copy_from_slice(&heap.bytes);
            Ok(())
        })?;
        let is_direct = count == codes.len() && codes.iter().copied().eq(0..count as u32);
        Ok(Strings { codes: (!is_direct).then_some(codes), offsets, bytes })
    }

    /// Fills `values`, and returns which are not NULL. `run` takes the number of a row group among
    /// those read, and must pass a way of decoding to its other argument.
    fn chunks<T: Pod + Send>(
        &self,
        mut values: &mut [T],
        run: &(dyn Fn(usize, Read<'_, T>) -> Result<()> + Sync),
    ) -> Result<Option<BitVector>> {
        let Self { table, column, groups, context, .. } = *self;
        let mut outcomes: Vec<_> = groups.iter().map(|_| Ok(None)).collect();
        let parts =
            groups.iter().filter_map(|group| Some((*group, values.split_off_mut(..group.rows)?)));
        let scratches =
            (0..context.threads().min(groups.len())).map(|_| Scratch::new(context.memory()));
        let (scratches, tasks) =
            (scratches.collect::<Result<Vec<_>>>()?, parts.zip(&mut outcomes).enumerate());
        let finished = context.for_each_with(
            scratches,
            tasks,
            |scratch, (index, ((group, rows), outcome))| {
                let part = &table.parts[group.part];
                let read = run(index, &mut |decode| {
                    let chunk = table.locate(group, column)?;
                    *outcome = Ok(scratch.read(
                        part.storage,
                        &chunk,
                        part.is_optional(column),
                        rows,
                        decode,
                    )?);
                    Ok(())
                });
                read.map_err(|error| {
                    *outcome = Err(error);
                    sealstone_operators::Error::Stopped
                })
            },
        );
        let nulls = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
        finished?;
        nulls.iter().any(Option::is_some).then(|| self.validity(&nulls)).transpose()
    }

    fn validity(&self, nulls: &[Option<Buffer<u64>>]) -> Result<BitVector> {
        let (mut words, mut first) =
            (self.context.memory().zeroed::<u64>(self.rows.div_ceil(64))?, 0);
        for (group, nulls) in self.groups.iter().zip(nulls) {
            for (at, &word) in (first / 64..).zip(nulls.as_deref().unwrap_or_default()) {
                let shifted = u128::from(word) << (first % 64);
                words[at] |= shifted as u64;
                words.get_mut(at + 1).into_iter().for_each(|next| *next |= (shifted >> 64) as u64);
            }
            first += group.rows;
        }
        Ok(!BitVector::from_words(words, self.rows))
    }
}

impl Heap {
    /// Returns the number of the string.
    #[inline]
    fn add(&mut self, bytes: &[u8]) -> Result<u32> {
        self.bytes.extend(bytes)?;
        self.ends.extend(&[self.bytes.len() as u64])?;
        Ok(self.ends.len() as u32 - 1)
    }
}
