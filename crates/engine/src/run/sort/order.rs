//! Puts the rows of a chunk in order.
//!
//! Keys are read as a series of 64-bit *words*, such as seven bytes of a string. Rows are sorted by
//! their first word, then each run of ties by its second, and so on. Only short runs are compared in full.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Ordering;

use sealstone_columnar::cell::NULL;
use sealstone_columnar::{Chunk, Column, Text};
use sealstone_operators::batch::sort;
use sealstone_operators::{Buffer, Context, Tuple};

use super::Sorting;
use crate::Result;

/// A run of at most this many rows is sorted by comparing them.
const SHORT_RUN: usize = 12;
/// So is one of strings that are equal for this many words.
const MAX_TEXT_WORDS: usize = 64;
/// A longer run is sorted by all workers, with the operators' sort.
const LONG_RUN: usize = 1 << 13;
const TEXT_WORD_BYTES: usize = 7;

/// One column to sort by.
#[derive(Clone, Copy)]
pub(in crate::run) struct Key {
    pub(in crate::run) column: usize,
    pub(in crate::run) is_descending: bool,
    pub(in crate::run) nulls_first: bool,
}

/// A cell, which can be [`NULL`], and its string if it is text.
#[derive(Clone, Copy)]
pub(in crate::run) struct Value<'a>(pub(in crate::run) i128, pub(in crate::run) Option<&'a [u8]>);

impl<'a> Value<'a> {
    #[inline]
    pub(in crate::run) fn new(cell: i128, text: Option<&'a Text>) -> Self {
        Self(cell, text.map(|text| text.get(cell as usize)))
    }
}

impl Key {
    #[inline]
    pub(super) fn value(self, chunk: &Chunk, row: usize) -> Value<'_> {
        let column = &chunk.columns[self.column];
        Value::new(column.cell(row), column.text().map(AsRef::as_ref))
    }

    #[inline]
    pub(in crate::run) fn compare(self, a: Value<'_>, b: Value<'_>) -> Ordering {
        let (order, is_reversed) = match (a, b) {
            (Value(NULL, _), _) | (_, Value(NULL, _)) => {
                ((a.0 != NULL).cmp(&(b.0 != NULL)), !self.nulls_first)
            }
            (Value(_, Some(a)), Value(_, Some(b))) => (a.cmp(b), self.is_descending),
            _ => (a.0.cmp(&b.0), self.is_descending),
        };
        if is_reversed { order.reverse() } else { order }
    }
}

/// The order of two rows, each in its chunk.
#[inline]
pub(in crate::run) fn compare_rows(
    keys: &[Key],
    a: (&Chunk, usize),
    b: (&Chunk, usize),
) -> Ordering {
    let mut orders = keys.iter().map(|key| key.compare(key.value(a.0, a.1), key.value(b.0, b.1)));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Which word of which key. Word 0 of each says whether it is NULL. After the last key comes the row's position.
#[derive(Clone, Copy, Default)]
struct Level {
    key: usize,
    word: usize,
}

struct Words<'a> {
    keys: &'a [Key],
    chunk: &'a Chunk,
    /// For each key of text with a dictionary, the rank of each string.
    ranks: Vec<Option<Buffer<u32>>>,
}

impl Words<'_> {
    fn column(&self, level: Level) -> &Column {
        &self.chunk.columns[self.keys[level.key].column]
    }

    fn has_strings(&self, level: Level) -> bool {
        self.column(level).text().is_some() && self.ranks[level.key].is_none()
    }

    /// Sets the key of each of `rows` to its word at `level`.
    fn load(&self, level: Level, rows: &mut [Tuple<u64>]) {
        fn set(rows: &mut [Tuple<u64>], flip: bool, word: impl Fn(usize) -> u64) {
            rows.iter_mut().for_each(|row| {
                row.key = word(row.payload as usize) ^ u64::from(flip).wrapping_neg()
            });
        }
        let Some(&Key { is_descending, nulls_first, .. }) = self.keys.get(level.key) else {
            return set(rows, false, |row| row as u64);
        };
        let column = self.column(level);
        match (level.word, &self.ranks[level.key], column.range()) {
            (0, ..) => set(rows, !nulls_first, |row| (column.cell(row) != NULL).into()),
            (_, Some(ranks), _) => {
                set(rows, is_descending, |row| ranks[column.cell(row) as usize].into())
            }
            (word, ..) if self.has_strings(level) => set(rows, is_descending, |row| {
                let rest = column
                    .string(column.cell(row))
                    .get((word - 1) * TEXT_WORD_BYTES..)
                    .unwrap_or_default();
                let first = rest.first_chunk().map(|&bytes| u64::from_be_bytes(bytes));
                let padded = || {
                    (0..)
                        .zip(rest)
                        .fold(0, |word, (at, &byte)| word | u64::from(byte) << (56 - 8 * at))
                };
                first.unwrap_or_else(padded) & !0xff | rest.len().min(8) as u64
            }),
            (_, _, Some([least, _])) => {
                set(rows, is_descending, |row| (column.cell(row) as i64).abs_diff(least))
            }
            (1, ..) => {
                set(rows, is_descending, |row| ((column.cell(row) >> 64) as i64).abs_diff(i64::MIN))
            }
            _ => set(rows, is_descending, |row| column.cell(row) as u64),
        }
    }

    /// The first level of `key` at which rows can differ.
    fn start_of(&self, key: usize) -> Level {
        let has_nulls = self
            .keys
            .get(key)
            .is_some_and(|key| self.chunk.columns[key.column].validity().is_some());
        Level { key, word: usize::from(!has_nulls) }
    }

    /// The level that can tell apart the rows that tie with `row` at `level`.
    fn after(&self, level: Level, row: Tuple<u64>) -> Level {
        let column = self.column(level);
        let goes_on = match level.word {
            0 => column.cell(row.payload as usize) != NULL,
            _ if self.has_strings(level) => {
                row.key as u8 == if self.keys[level.key].is_descending { !8 } else { 8 }
            }
            word => word == 1 && column.range().is_none(),
        };
        if goes_on { Level { word: level.word + 1, ..level } } else { self.start_of(level.key + 1) }
    }

    /// Sorts `rows`, which tie before `level`, on this thread.
    fn finish(&self, level: Level, rows: &mut [Tuple<u64>]) {
        let mut pending = vec![(level, rows)];
        while let Some((level, rows)) = pending.pop() {
            if rows.len() <= SHORT_RUN || level.word > MAX_TEXT_WORDS {
                self.sort_by_comparing(level, rows);
                continue;
            }
            self.load(level, rows);
            rows.sort_unstable_by_key(|row| row.key);
            for run in rows.chunk_by_mut(|a, b| a.key == b.key).filter(|run| run.len() > 1) {
                pending.push((self.after(level, run[0]), run));
            }
        }
    }

    fn sort_by_comparing(&self, level: Level, rows: &mut [Tuple<u64>]) {
        let (keys, at) =
            (&self.keys[level.key..], |row: &Tuple<u64>| (self.chunk, row.payload as usize));
        rows.sort_unstable_by(|a, b| {
            compare_rows(keys, at(a), at(b)).then(a.payload.cmp(&b.payload))
        });
    }
}

impl Sorting<'_> {
    /// The rows of `chunk` in order, as payloads. Rows that tie keep theirs.
    pub(super) fn order(&self, chunk: &Chunk, context: &Context<'_>) -> Result<Buffer<Tuple<u64>>> {
        let ranks = self
            .keys
            .iter()
            .map(|key| ranks(&chunk.columns[key.column], context))
            .collect::<Result<_>>()?;
        let words = Words { keys: &self.keys, chunk, ranks };
        let mut order = context.memory().buffer(chunk.rows)?;
        order.iter_mut().zip(0..).for_each(|(row, payload)| *row = Tuple { key: 0, payload });
        let mut pending = vec![(words.start_of(0), &mut *order)];
        while let Some((level, rows)) = pending.pop() {
            if rows.len() <= LONG_RUN || level.word > MAX_TEXT_WORDS {
                words.finish(level, rows);
                continue;
            }
            let step = context.task_rows(rows.len());
            self.execution.map(context, rows.chunks_mut(step), |_, rows| {
                words.load(level, rows);
                Ok(())
            })?;
            if !rows.is_sorted_by_key(|row| row.key) {
                sort(rows, context)?;
            }
            let long_runs = self.execution.map(context, parts(rows, step), |_, part| {
                let runs = part.chunk_by_mut(|a, b| a.key == b.key).filter(|run| run.len() > 1);
                let mut long = Vec::new();
                for (level, run) in runs.map(|run| (words.after(level, run[0]), run)) {
                    match run.len() {
                        ..=SHORT_RUN => words.sort_by_comparing(level, run),
                        len if len <= LONG_RUN => words.finish(level, run),
                        _ => long.push((level, run)),
                    }
                }
                Ok(long)
            })?;
            pending.extend(long_runs.into_iter().flatten());
        }
        Ok(order)
    }
}

/// Stretches of about `step` sorted `rows` that cut no run.
fn parts(mut rows: &mut [Tuple<u64>], step: usize) -> impl Iterator<Item = &mut [Tuple<u64>]> {
    core::iter::from_fn(move || {
        let end = step.min(rows.len());
        let key = rows[..end].last()?.key;
        rows.split_off_mut(..end + rows[end..].partition_point(|row| row.key == key))
    })
}

/// For each string of `column`, the number of lesser ones, if there are far fewer strings than rows.
fn ranks(column: &Column, context: &Context<'_>) -> Result<Option<Buffer<u32>>> {
    let Some(text) = column.text().filter(|text| text.len() <= column.rows() / 16) else {
        return Ok(None);
    };
    let (mut cells, mut ranks) =
        (context.memory().buffer::<u32>(text.len())?, context.memory().buffer(text.len())?);
    cells.iter_mut().zip(0..).for_each(|(to, cell)| *to = cell);
    cells.sort_unstable_by_key(|&cell| text.get(cell as usize));
    for (equal, rank) in
        cells.chunk_by(|&a, &b| text.get(a as usize) == text.get(b as usize)).zip(0..)
    {
        equal.iter().for_each(|&cell| ranks[cell as usize] = rank);
    }
    Ok(Some(ranks))
}
