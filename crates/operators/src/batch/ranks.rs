//! A bitmap of the codes that occur, which numbers them by their rank.
//!
//! It needs no hash, and keys that come in order, as those of stored tables often do, are read and
//! written in order.

use crate::{Buffer, Memory, Result, Tuple};

/// It is used if it has at most this many codes for each row, or fits in an L2 cache anyway.
const MAX_CODES_PER_ROW: u128 = 256;
const FEW_CODES: u128 = 1 << 20;

pub(super) struct Ranks {
    /// For every 32 codes, a bit for each, and above those the number of bits before. The last has no bit.
    words: Buffer<u64>,
    len: usize,
}

impl Ranks {
    pub(super) fn takes(codes: u128, rows: usize) -> bool {
        codes <= (MAX_CODES_PER_ROW * rows as u128).clamp(FEW_CODES, 1 << 32)
    }

    /// Of the keys of `tuples`, which are below `codes`.
    pub(super) fn new(tuples: &[Tuple<u32>], codes: u128, memory: &Memory) -> Result<Self> {
        let (mut buffer, mut len) = (memory.zeroed::<u64>(codes.div_ceil(32) as usize + 1)?, 0);
        let words = &mut *buffer;
        tuples.iter().for_each(|tuple| words[tuple.key as usize / 32] |= 1 << (tuple.key % 32));
        for word in words {
            let bits = word.count_ones() as usize;
            *word |= (len as u64) << 32;
            len += bits;
        }
        Ok(Self { words: buffer, len })
    }

    /// The number of codes that occur.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether a code occurs, as 0 or 1.
    #[inline(always)]
    pub(super) fn contains(&self) -> impl Fn(u32) -> u8 {
        let word = self.word();
        #[inline(always)]
        move |code| (word(code) as u32 >> (code % 32)) as u8 & 1
    }

    /// The number of codes below one.
    #[inline(always)]
    pub(super) fn rank(&self) -> impl Fn(u32) -> u32 {
        let word = self.word();
        #[inline(always)]
        move |code| {
            (word(code) >> 32) as u32 + (word(code) as u32 & ((1 << (code % 32)) - 1)).count_ones()
        }
    }

    #[inline(always)]
    fn word(&self) -> impl Fn(u32) -> u64 {
        let (words, last) = (&*self.words, self.words.len() - 1);
        #[inline(always)]
        move |code| words[last.min(code as usize / 32)]
    }
}
