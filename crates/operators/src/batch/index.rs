//! Finds, for the key of each row of a batch, the build rows that have it.
//!
//! A key becomes a code, and a table of the distinct codes gives its *group*. So a batch has at most one
//! match for each row, whatever repeats, and its pairs can be spelt out later.

use alloc::vec::Vec;

use super::column::{Column, match_values};
use super::dictionary::Dictionary;
use super::{Coding, LookupTable, NO_ROW, Prober, mark_between, positions, set_bits, sort};
use crate::{Buffer, Context, Error, Isa, Key, Memory, Result, Tuple, Unroll};

/// The rows that go through each step together, within the L1 cache.
const CHUNK_ROWS: usize = 1024;
/// A bitmap of the codes is kept if it has at most this many bits for each build row, or fits in an L1 cache.
const MAX_BITS_PER_ROW: u128 = 256;
const FEW_BITS: u128 = 1 << 18;

pub(super) struct Index {
    are_text: Vec<bool>,
    coder: Coder,
    /// A bit for each code that occurs. Most misses end here, and for probes in order it is read in order.
    present: Option<Buffer<u32>>,
    table: Table,
    /// Absent if the keys are distinct. A group is then a row.
    repeats: Option<Repeats>,
    isa: Isa,
    memory: Memory,
}

enum Coder {
    Digits(Coding),
    Dictionary(Dictionary),
}

enum Table {
    Narrow(LookupTable<u32>),
    Wide(LookupTable<u64>),
}

/// Group `i` has the `rows` from `starts[i]` to `starts[i + 1]`.
struct Repeats {
    starts: Buffer<u32>,
    rows: Buffer<u32>,
}

/// The rows of a batch whose keys occur, in order, and the group of each.
pub(super) struct Hits {
    pub(super) rows: Buffer<u32>,
    pub(super) groups: Buffer<u32>,
    pub(super) len: usize,
}

/// The codes of some consecutive rows, and a 1 for each that has one.
struct Codes {
    first: usize,
    len: usize,
    codes: [u64; CHUNK_ROWS],
    found: [u8; CHUNK_ROWS],
}

impl Codes {
    const EMPTY: Self = Self { first: 0, len: 0, codes: [0; CHUNK_ROWS], found: [0; CHUNK_ROWS] };

    /// Moves on to the rows from `first`, of `rows` in all, and leaves out those that have a NULL.
    fn start(&mut self, keys: &[Column<'_>], first: usize, rows: usize) -> (&mut [u64], &mut [u8]) {
        (self.first, self.len) = (first, CHUNK_ROWS.min(rows - first));
        self.found.fill(1);
        keys.iter().for_each(|key| key.clear_nulls(first, &mut self.found[..self.len]));
        (&mut self.codes[..self.len], &mut self.found[..self.len])
    }

    /// Writes a code and a row for each that is found, and returns their number.
    fn write<K: Key>(&self, isa: Isa, to: &mut [Tuple<K>]) -> usize {
        let tuple = |row: u32| Tuple {
            key: K::truncate(self.codes[row as usize % CHUNK_ROWS]),
            payload: (self.first as u32 + row).into(),
        };
        let (mut words, mut rows) = ([0; CHUNK_ROWS / 64], [0; CHUNK_ROWS + 64]);
        mark_between(isa, &self.found[..self.len], [1, 1], &mut words);
        let len = positions(isa, &words, 0, &mut rows);
        if len == self.len {
            let all = to[..len].iter_mut().zip(&self.codes).zip(self.first as u32..);
            isa.enable(
                #[inline(always)]
                || {
                    all.for_each(|((to, &code), row)| {
                        *to = Tuple { key: K::truncate(code), payload: row.into() }
                    })
                },
            );
        } else {
            to.iter_mut().zip(&rows[..len]).for_each(|(to, &row)| *to = tuple(row));
        }
        len
    }
}

fn encode(
    coding: &Coding,
    isa: Isa,
    keys: &[Column<'_>],
    first: usize,
    codes: &mut [u64],
    found: &mut [u8],
) {
    codes.fill(0);
    for (part, key) in keys.iter().enumerate() {
        match_values!(key.values,
            values => coding.append(isa, part, &values[first..][..codes.len()], codes, found),
            _ => unreachable!("text has no range")
        );
    }
}

impl Index {
    pub(super) fn new(keys: &[Column<'_>], context: &Context<'_>) -> Result<Self> {
        let ranges = keys.iter().map(|key| key.range(context.isa())).collect::<Option<Vec<_>>>();
        match ranges.and_then(Coding::new) {
            Some(coding) if coding.codes() > 1 << 32 => {
                Self::build(keys, Coder::Digits(coding), Table::Wide, context)
            }
            Some(coding) => Self::build(keys, Coder::Digits(coding), Table::Narrow, context),
            None => {
                let dictionary = Dictionary::new(Column::rows_of(keys)?, context)?;
                Self::build(keys, Coder::Dictionary(dictionary), Table::Narrow, context)
            }
        }
    }

    fn build<K: Key>(
        keys: &[Column<'_>],
        mut coder: Coder,
        wrap: fn(LookupTable<K>) -> Table,
        context: &Context<'_>,
    ) -> Result<Self> {
        let (rows, isa, memory, unroll) =
            (Column::rows_of(keys)?, context.isa(), context.memory(), Unroll::default());
        let (mut tuples, mut len, mut chunk) = (memory.buffer::<Tuple<K>>(rows)?, 0, Codes::EMPTY);
        for first in (0..rows).step_by(CHUNK_ROWS) {
            let (codes, found) = chunk.start(keys, first, rows);
            match &mut coder {
                Coder::Digits(coding) => encode(coding, isa, keys, first, codes, found),
                Coder::Dictionary(dictionary) => {
                    dictionary.insert(keys, first, codes, found, memory)?
                }
            }
            len += chunk.write(isa, &mut tuples[len..]);
        }
        let tuples = &mut tuples[..len];
        let (present, distinct) = match &coder {
            Coder::Dictionary(dictionary) => (None, Some(dictionary.len())),
            Coder::Digits(coding)
                if coding.codes() <= (MAX_BITS_PER_ROW * len as u128).clamp(FEW_BITS, 1 << 32) =>
            {
                let present = bitmap_of(tuples, coding.codes(), memory)?;
                let distinct = present.iter().map(|word| word.count_ones() as usize).sum();
                (Some(present), Some(distinct))
            }
            Coder::Digits(_) => (None, None),
        };
        let table = distinct
            .is_none_or(|distinct| distinct == len)
            .then(|| LookupTable::new(tuples, unroll, context))
            .transpose()?;
        let (table, repeats) = match table {
            Some(table)
                if distinct.is_some() || !table.has_more_matches(tuples, len, context)? =>
            {
                (table, None)
            }
            table => {
                drop(table);
                let (groups, repeats) = Repeats::of(tuples, context)?;
                (LookupTable::new(groups, unroll, context)?, Some(repeats))
            }
        };
        let present = present.filter(|_| !table.is_direct());
        let are_text = keys.iter().map(Column::is_text).collect();
        Ok(Self {
            are_text,
            coder,
            present,
            table: wrap(table),
            repeats,
            isa,
            memory: memory.clone(),
        })
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    pub(super) fn has_repeats(&self) -> bool {
        self.repeats.is_some()
    }

    /// The build rows of `group`.
    #[inline]
    pub(super) fn rows<'a>(&'a self, group: &'a u32) -> &'a [u32] {
        match &self.repeats {
            Some(Repeats { starts, rows }) => {
                &rows[starts[*group as usize] as usize..starts[*group as usize + 1] as usize]
            }
            None => core::slice::from_ref(group),
        }
    }

    pub(super) fn find(&self, keys: &[Column<'_>]) -> Result<Hits> {
        if !keys.iter().map(Column::is_text).eq(self.are_text.iter().copied()) {
            return Err(Error::KeysDiffer);
        }
        match &self.table {
            Table::Narrow(table) => self.find_in(table, keys),
            Table::Wide(table) => self.find_in(table, keys),
        }
    }

    fn find_in<K: Key>(&self, table: &LookupTable<K>, keys: &[Column<'_>]) -> Result<Hits> {
        let (rows, isa, memory) = (Column::rows_of(keys)?, self.isa, &self.memory);
        let mut hits = Hits { rows: memory.buffer(rows)?, groups: memory.buffer(rows)?, len: 0 };
        let (mut prober, mut chunk, mut probes) =
            (Prober::new(memory)?, Codes::EMPTY, memory.buffer(CHUNK_ROWS)?);
        for first in (0..rows).step_by(CHUNK_ROWS) {
            let (codes, found) = chunk.start(keys, first, rows);
            match &self.coder {
                Coder::Digits(coding) => encode(coding, isa, keys, first, codes, found),
                Coder::Dictionary(dictionary) => dictionary.look_up(keys, first, codes, found),
            }
            if let Some(words) = self.present.as_deref() {
                let bit = |code: u32| {
                    (words[(code as usize / 32).min(words.len() - 1)] >> (code % 32)) as u8
                };
                isa.enable(
                    #[inline(always)]
                    || {
                        found
                            .iter_mut()
                            .zip(&*codes)
                            .for_each(|(found, &code)| *found &= bit(code as u32))
                    },
                );
            }
            let (len, start) = (chunk.write(isa, &mut probes), hits.len);
            prober.find(isa, table, &probes[..len], |rows, groups| {
                hits.extend(rows, groups);
                Ok::<_, Error>(())
            })?;
            hits.restore_order(isa, start, first);
        }
        Ok(hits)
    }
}

fn bitmap_of<K: Key>(tuples: &[Tuple<K>], codes: u128, memory: &Memory) -> Result<Buffer<u32>> {
    let (mut words, mut bits) = (memory.zeroed(codes.div_ceil(32) as usize)?, [0; CHUNK_ROWS]);
    for chunk in tuples.chunks(CHUNK_ROWS) {
        bits.iter_mut().zip(chunk).for_each(|(bit, tuple)| *bit = tuple.key.into() as u32);
        set_bits(Unroll::default(), &bits[..chunk.len()], &mut words);
    }
    Ok(words)
}

impl Repeats {
    /// Also returns the front of `tuples`, which now has each key once, with the number of its group.
    fn of<'t, K: Key>(
        tuples: &'t mut [Tuple<K>],
        context: &Context<'_>,
    ) -> Result<(&'t [Tuple<K>], Self)> {
        if !tuples.is_sorted_by_key(|tuple| tuple.key) {
            sort(tuples, context)?;
        }
        let memory = context.memory();
        let (mut starts, mut rows, mut groups) =
            (memory.buffer(tuples.len() + 1)?, memory.buffer(tuples.len())?, 0);
        let mut last = None;
        for position in 0..tuples.len() {
            let Tuple { key, payload } = tuples[position];
            rows[position] = payload.into() as u32;
            // Written each time, and kept only if the key is new.
            starts[groups] = position as u32;
            tuples[groups] = Tuple { key, payload: (groups as u32).into() };
            groups += usize::from(last.replace(key) != Some(key));
        }
        starts[groups] = tuples.len() as u32;
        Ok((&tuples[..groups], Self { starts, rows }))
    }
}

impl Hits {
    fn extend<K: Key>(&mut self, rows: &[K], groups: &[K]) {
        for (to, from) in [(&mut self.rows, rows), (&mut self.groups, groups)] {
            to[self.len..].iter_mut().zip(from).for_each(|(to, &from)| *to = from.into() as u32);
        }
        self.len += rows.len();
    }

    /// Sorts those from `start` on, which are of the chunk that begins with row `first`.
    fn restore_order(&mut self, isa: Isa, start: usize, first: usize) {
        let (rows, groups) = (&mut self.rows[start..self.len], &mut self.groups[start..self.len]);
        if isa.enable(
            #[inline(always)]
            || rows.windows(2).fold(true, |ascend, pair| ascend & (pair[0] < pair[1])),
        ) {
            return;
        }
        let (mut of_row, mut words, mut sorted) =
            ([NO_ROW; CHUNK_ROWS], [0; CHUNK_ROWS / 64], [0; CHUNK_ROWS + 64]);
        rows.iter()
            .zip(&*groups)
            .for_each(|(&row, &group)| of_row[row as usize % CHUNK_ROWS] = group);
        mark_between(isa, &of_row, [0, NO_ROW - 1], &mut words);
        positions(isa, &words, first as u32, &mut sorted);
        rows.copy_from_slice(&sorted[..rows.len()]);
        groups
            .iter_mut()
            .zip(&*rows)
            .for_each(|(group, &row)| *group = of_row[row as usize % CHUNK_ROWS]);
    }
}
