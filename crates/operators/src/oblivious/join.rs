//! The many-to-many join of Krastnikov, Kerschbaum and Stebila (VLDB 2020).
//!
//! 1. Sort both sides together, and count each key's rows of each side in two scans.
//! 2. Expand each side, so that a row occurs once for each of its partners.
//! 3. Sort the right side's copies to the places of those partners.
//!
//! Their algorithm has three more sorts, which compaction replaces here.

use core::{array, mem};

use bytemuck::{Pod, Zeroable};

use super::{Choice, Records};
use crate::{Buffer, Context, JoinKind, Result};

/// A join whose payloads have any fixed width. It reveals only the lengths that it is given.
///
/// ```
/// use sealstone_operators::oblivious::{RecordJoin, Records};
/// use sealstone_operators::{Context, JoinKind};
///
/// let context = Context::default();
/// let rows = [[7, 0, 100], [8, 0, 200], [7, RecordJoin::RIGHT, 300]];
/// let mut both = Records::new(rows.len(), 3, context.memory())?;
/// for (row, words) in rows.iter().enumerate() {
///     (0..3).for_each(|column| both.set(row, column, words[column]));
/// }
/// let join = RecordJoin::new(both, 1, &context)?;
/// assert_eq!(join.count(JoinKind::Inner), 1);
///
/// // Padded to three rows.
/// let [left, right] = join.rows(JoinKind::Inner, 3, &context)?;
/// assert_eq!([left.get(0, 2), right.get(0, 2)], [100, 300]);
/// assert_eq!([0, 1, 2].map(|row| left.get(row, 0)), [1, 0, 0]);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
pub struct RecordJoin {
    sorted: Records,
    /// The column of the tags, which follows the keys.
    tag: usize,
    notes: Buffer<Note>,
}

/// What the scans have found of one row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Note {
    /// How many left and right rows have its key.
    counts: [u32; 2],
    /// Whether it is a left row, whether a right one, and whether the one before has its key.
    flags: [u8; 4],
}

impl Note {
    #[inline(always)]
    fn flags(self) -> [Choice; 3] {
        [0, 1, 2].map(|index| Choice::of_bit(self.flags[index].into()))
    }

    #[inline(always)]
    fn left_copies(self, kind: JoinKind) -> u64 {
        let partners = u64::from(self.counts[1]);
        let is_lone = Choice::equal(partners, 0);
        Choice::of_bit(self.flags[0].into()).keep(match kind {
            JoinKind::Inner => partners,
            JoinKind::Left => partners | is_lone.bit(),
            JoinKind::Semi => (!is_lone).bit(),
            JoinKind::Anti => is_lone.bit(),
        })
    }
}

impl RecordJoin {
    /// In a tag: the row is of the right side.
    pub const RIGHT: u64 = 1;
    /// In a tag: the row is to be treated as if it were not there.
    pub const DROPPED: u64 = 2;

    /// Each row of `both` has `key_words` words of key, a *tag*, and any words of payload. The bits of
    /// a tag above the lowest two are payload too.
    ///
    /// # Panics
    ///
    /// If the rows have no key or no tag.
    pub fn new(mut both: Records, key_words: usize, context: &Context<'_>) -> Result<Self> {
        assert!(key_words < both.width, "a row has a tag");
        both.sort(key_words, context)?;
        let _phase = context.phase(0, "count");
        let mut notes = context.memory().buffer::<Note>(both.rows)?;
        let (mut counts, mut earlier) = ([0_u64; 2], context.memory().zeroed::<u64>(key_words)?);
        for (notes, group) in notes.chunks_mut(8).zip(both.words.chunks_exact(both.width)) {
            let mut differences = [0; 8];
            for (keys, earlier) in group.iter().zip(&mut *earlier) {
                for (difference, &key) in differences.iter_mut().zip(keys) {
                    *difference |= key ^ mem::replace(earlier, key);
                }
            }
            for ((note, difference), tag) in notes.iter_mut().zip(differences).zip(group[key_words])
            {
                let (goes_on, side) =
                    (Choice::equal(difference, 0), tag & (Self::RIGHT | Self::DROPPED));
                let is_of = [0, Self::RIGHT].map(|wanted| Choice::equal(side, wanted).bit());
                counts = [0, 1].map(|side| goes_on.keep(counts[side]).wrapping_add(is_of[side]));
                let flags = [is_of[0], is_of[1], goes_on.bit(), 0].map(|flag| flag as u8);
                *note = Note { counts: counts.map(|count| count as u32), flags };
            }
        }
        let (mut totals, mut goes_on) = (0, Choice::NO);
        for note in notes.iter_mut().rev() {
            totals = goes_on.select(totals, bytemuck::must_cast(note.counts));
            (note.counts, goes_on) = (bytemuck::must_cast(totals), note.flags()[2]);
        }
        Ok(Self { sorted: both, tag: key_words, notes })
    }

    /// The number of rows of the join, which is still a secret.
    pub fn count(&self, kind: JoinKind) -> u64 {
        self.notes.iter().fold(0, |total, note| total.wrapping_add(note.left_copies(kind)))
    }

    /// For each row that it was given, in the order of their keys: the number of rows of the join that
    /// it is part of, its tag and its payload. This reveals nothing, not even the size of the join.
    pub fn inputs(&self, kind: JoinKind, context: &Context<'_>) -> Result<Records> {
        let keeps_right = Choice::of_bit(kind.keeps_right().into());
        self.payloads(1, context, |note| {
            note.left_copies(kind) | (note.flags()[1] & keeps_right).keep(note.counts[0].into())
        })
    }

    /// The left and the right part of each row of the join, and then zeros up to `rows`. If that is
    /// less than [`count`](Self::count), they mean nothing.
    ///
    /// A part is a 1, a tag and the payload, or else all zeros.
    pub fn rows(&self, kind: JoinKind, rows: usize, context: &Context<'_>) -> Result<[Records; 2]> {
        let mut left =
            self.payloads(1, context, |note| note.left_copies(kind))?.expand(0, rows, context)?;
        left.write_groups("expand", context, |_, group| {
            group[0] = group[0].map(|copy| Choice::less(0, copy).bit())
        })?;
        let right = match kind.keeps_right() {
            true => align(&self.right_rows(kind, context)?.expand(0, rows, context)?, context)?,
            false => Records::new(rows, left.width, context.memory())?,
        };
        Ok([left, right])
    }

    /// Each row's copies, the place of its first and the step to its next, and its payload. A left row
    /// that is kept without a partner stands in for one.
    fn right_rows(&self, kind: JoinKind, context: &Context<'_>) -> Result<Records> {
        let keeps_lone = Choice::of_bit(kind.keeps_unmatched().into());
        let mut rights = self.payloads(2, context, |note| {
            let ([is_left, is_right, _], [lefts, partners]) =
                (note.flags(), note.counts.map(u64::from));
            is_right.keep(lefts) | (is_left & Choice::equal(partners, 0) & keeps_lone).bit()
        })?;
        let _phase = context.phase(0, "count");
        let (mut offset, mut next_right, notes) = (0_u64, 0, &*self.notes);
        rights.change_column(1, |row, link| {
            let (note, [_, is_right, goes_on]) = (notes[row], notes[row].flags());
            next_right = goes_on.select(next_right, offset);
            *link = is_right.select(next_right, offset) << 32 | u64::from(note.counts[1]);
            next_right = next_right.wrapping_add(is_right.bit());
            offset = offset.wrapping_add(note.left_copies(kind));
        });
        Ok(rights)
    }

    /// The tags and payloads, after `spare` columns, the first of which has the number of `copies`.
    fn payloads(
        &self,
        spare: usize,
        context: &Context<'_>,
        copies: impl Fn(Note) -> u64 + Sync,
    ) -> Result<Records> {
        let Self { sorted, tag, notes } = self;
        let mut payloads =
            Records::unwritten(sorted.rows, spare + sorted.width - tag, context.memory())?;
        payloads.write_groups("count", context, |index, group| {
            group[0].iter_mut().zip(&notes[8 * index..]).for_each(|(to, &note)| *to = copies(note));
            group[spare..].copy_from_slice(&sorted.group(index)[*tag..]);
        })?;
        Ok(payloads)
    }
}

/// Copy `i` of a key's right row `j` belongs with copy `j` of that key's left row `i`.
fn align(copies: &Records, context: &Context<'_>) -> Result<Records> {
    let mut aligned = Records::unwritten(copies.rows, copies.width - 1, context.memory())?;
    aligned.write_groups("align", context, |index, group| {
        let from = copies.group(index);
        let are_right = from[2].map(Choice::of_bit);
        group[0] = array::from_fn(|lane| {
            let (copy, link) = (from[0][lane], from[1][lane]);
            let place =
                (link >> 32).wrapping_add(copy.wrapping_sub(1).wrapping_mul(link & 0xffff_ffff));
            Choice::equal(copy, 0).select((8 * index + lane) as u64, place) << 1
                | are_right[lane].bit()
        });
        for (to, words) in group[1..].iter_mut().zip(&from[2..]) {
            *to = array::from_fn(|lane| are_right[lane].keep(words[lane]));
        }
    })?;
    aligned.sort(1, context)?;
    aligned
        .write_groups("align", context, |_, group| group[0] = group[0].map(|place| place & 1))?;
    Ok(aligned)
}
