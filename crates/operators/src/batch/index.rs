//! Finds, for the key of each row of a batch, the build rows that have it.
//!
//! A key becomes a code, and a table of the distinct codes gives its *group*. So a batch has at most one
//! match for each row, whatever repeats, and its pairs can be spelt out later.

use alloc::vec::Vec;

use super::column::{Column, match_values};
use super::dictionary::Dictionary;
use super::ranks::Ranks;
use super::repeats::Repeats;
use super::{Coding, LookupTable, NO_ROW, Prober, mark_between, positions};
use crate::{Buffer, Context, Error, Isa, Key, Memory, Result, Tuple, Unroll};

/// The rows that go through each step together, within the L1 cache.
const CHUNK_ROWS: usize = 1024;

pub(super) struct Index {
    are_text: Vec<bool>,
    coder: Coder,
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
    /// With the row of each rank, unless keys repeat.
    Ranked(Ranks, Option<Buffer<u32>>),
    Narrow(LookupTable<u32>),
    Wide(LookupTable<u64>),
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

impl Coder {
    /// A code and a row for each row of `keys` that has no NULL, and their number.
    fn enter<K: Key>(
        &mut self,
        keys: &[Column<'_>],
        context: &Context<'_>,
    ) -> Result<(Buffer<Tuple<K>>, usize)> {
        let (rows, isa, memory) = (Column::rows_of(keys)?, context.isa(), context.memory());
        let (mut tuples, mut len, mut chunk) = (memory.buffer(rows)?, 0, Codes::EMPTY);
        for first in (0..rows).step_by(CHUNK_ROWS) {
            let (codes, found) = chunk.start(keys, first, rows);
            match self {
                Self::Digits(coding) => encode(coding, isa, keys, first, codes, found),
                Self::Dictionary(dictionary) => {
                    dictionary.insert(keys, first, codes, found, memory)?
                }
            }
            len += chunk.write(isa, &mut tuples[len..]);
        }
        Ok((tuples, len))
    }

    fn codes(&self) -> u128 {
        match self {
            Self::Digits(coding) => coding.codes(),
            Self::Dictionary(dictionary) => dictionary.len() as u128,
        }
    }
}

fn ranked(
    tuples: &mut [Tuple<u32>],
    codes: u128,
    context: &Context<'_>,
) -> Result<(Table, Option<Repeats>)> {
    let (isa, memory) = (context.isa(), context.memory());
    let ranks = isa.enable(
        #[inline(always)]
        || Ranks::new(tuples, codes, memory),
    )?;
    isa.enable(
        #[inline(always)]
        || {
            let rank = ranks.rank();
            tuples.iter_mut().for_each(|tuple| tuple.key = rank(tuple.key));
        },
    );
    if ranks.len() < tuples.len() {
        let repeats = Repeats::by_counting(tuples, ranks.len(), memory)?;
        return Ok((Table::Ranked(ranks, None), Some(repeats)));
    }
    let mut rows = memory.buffer(tuples.len())?;
    let to = &mut *rows;
    tuples.iter().for_each(|tuple| to[tuple.key as usize] = tuple.payload);
    Ok((Table::Ranked(ranks, Some(rows)), None))
}

fn hashed<K: Key>(
    tuples: &mut [Tuple<K>],
    wrap: fn(LookupTable<K>) -> Table,
    context: &Context<'_>,
) -> Result<(Table, Option<Repeats>)> {
    let table = LookupTable::new(tuples, Unroll::default(), context)?;
    if !table.has_more_matches(tuples, tuples.len(), context)? {
        return Ok((wrap(table), None));
    }
    drop(table);
    let (groups, repeats) = Repeats::by_sorting(tuples, context)?;
    Ok((wrap(LookupTable::new(groups, Unroll::default(), context)?), Some(repeats)))
}

impl Index {
    pub(super) fn new(keys: &[Column<'_>], context: &Context<'_>) -> Result<Self> {
        let ranges = keys.iter().map(|key| key.range(context.isa())).collect::<Option<Vec<_>>>();
        let mut coder = match ranges.and_then(Coding::new) {
            Some(coding) => Coder::Digits(coding),
            None => Coder::Dictionary(Dictionary::new(Column::rows_of(keys)?, context)?),
        };
        let (table, repeats) = if coder.codes() > 1 << 32 {
            let (mut tuples, len) = coder.enter(keys, context)?;
            hashed(&mut tuples[..len], Table::Wide, context)?
        } else {
            let (mut tuples, len) = coder.enter(keys, context)?;
            match Ranks::takes(coder.codes(), len) {
                true => ranked(&mut tuples[..len], coder.codes(), context),
                false => hashed(&mut tuples[..len], Table::Narrow, context),
            }?
        };
        let are_text = keys.iter().map(Column::is_text).collect();
        Ok(Self {
            are_text,
            coder,
            table,
            repeats,
            isa: context.isa(),
            memory: context.memory().clone(),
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
        self.repeats.as_ref().map_or(core::slice::from_ref(group), |repeats| repeats.rows(*group))
    }

    pub(super) fn find(&self, keys: &[Column<'_>]) -> Result<Hits> {
        if !keys.iter().map(Column::is_text).eq(self.are_text.iter().copied()) {
            return Err(Error::KeysDiffer);
        }
        match &self.table {
            Table::Ranked(ranks, rows) => self.for_each_chunk(keys, |chunk, hits| {
                self.isa.enable(
                    #[inline(always)]
                    || hits.add_ranked(self.isa, chunk, ranks, rows.as_deref()),
                );
                Ok(())
            }),
            Table::Narrow(table) => self.find_in(table, keys),
            Table::Wide(table) => self.find_in(table, keys),
        }
    }

    fn find_in<K: Key>(&self, table: &LookupTable<K>, keys: &[Column<'_>]) -> Result<Hits> {
        let (mut prober, mut probes) =
            (Prober::new(&self.memory)?, self.memory.buffer(CHUNK_ROWS)?);
        self.for_each_chunk(keys, |chunk, hits| {
            let (len, start) = (chunk.write(self.isa, &mut probes), hits.len);
            prober.find(self.isa, table, &probes[..len], |rows, groups| {
                hits.extend(rows, groups);
                Ok::<_, Error>(())
            })?;
            hits.restore_order(self.isa, start, chunk.first);
            Ok(())
        })
    }

    /// Has `add` add the hits of each chunk of `keys`.
    fn for_each_chunk(
        &self,
        keys: &[Column<'_>],
        mut add: impl FnMut(&mut Codes, &mut Hits) -> Result<()>,
    ) -> Result<Hits> {
        let (rows, mut chunk) = (Column::rows_of(keys)?, Codes::EMPTY);
        // A list of positions is written 64 at a time.
        let mut hits = Hits {
            rows: self.memory.buffer(rows + 64)?,
            groups: self.memory.buffer(rows)?,
            len: 0,
        };
        for first in (0..rows).step_by(CHUNK_ROWS) {
            let (codes, found) = chunk.start(keys, first, rows);
            match &self.coder {
                Coder::Digits(coding) => encode(coding, self.isa, keys, first, codes, found),
                Coder::Dictionary(dictionary) => dictionary.look_up(keys, first, codes, found),
            }
            add(&mut chunk, &mut hits)?;
        }
        Ok(hits)
    }
}

impl Hits {
    #[inline(always)]
    fn add_ranked(
        &mut self,
        isa: Isa,
        chunk: &mut Codes,
        ranks: &Ranks,
        row_of_rank: Option<&[u32]>,
    ) {
        let (contains, rank, found) =
            (ranks.contains(), ranks.rank(), &mut chunk.found[..chunk.len]);
        for (found, &code) in found.iter_mut().zip(&chunk.codes) {
            *found &= contains(code as u32);
        }
        let mut words = [0; CHUNK_ROWS / 64];
        mark_between(isa, found, [1, 1], &mut words);
        let len = positions(
            isa,
            &words[..chunk.len.div_ceil(64)],
            chunk.first as u32,
            &mut self.rows[self.len..],
        );
        let (rows, groups) = (&self.rows[self.len..][..len], &mut self.groups[self.len..][..len]);
        for (group, &row) in groups.iter_mut().zip(rows) {
            *group = rank(chunk.codes[row as usize % CHUNK_ROWS] as u32);
        }
        if let Some(row_of_rank) = row_of_rank {
            groups.iter_mut().for_each(|group| *group = row_of_rank[*group as usize]);
        }
        self.len += len;
    }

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
