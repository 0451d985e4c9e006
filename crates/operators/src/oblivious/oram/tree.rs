//! The tree of a Path ORAM. Each block lies on the path to its leaf, or in the stash.

use core::array;

use chacha20::ChaCha20Rng;
use chacha20::rand_core::Rng;

use super::Oram;
use crate::oblivious::lanes::Eight;
use crate::oblivious::random::generator;
use crate::oblivious::{Choice, Records, reveal};
use crate::{Buffer, Context, Error, Isa, Result};

const BUCKET_BLOCKS: usize = 4;
/// With buckets of four, the chance that the stash needs another block halves with each.
const STASH_BLOCKS: usize = 95;

/// The columns of a block that is at hand. Its name is its leaf above its address plus one, or 0 if
/// it is no block.
const PLACE: usize = 0;
const NAME: usize = 1;
const DATA: usize = 2;
const WIDTH: usize = DATA + 8;

pub(super) struct Tree {
    /// The children of bucket `i` are `2i` and `2i + 1`. The lowest bit of a leaf chooses first.
    buckets: Buffer<[[u64; WIDTH - NAME]; BUCKET_BLOCKS]>,
    levels: usize,
    /// For each block that has been used, its leaf plus one.
    positions: Oram<u32>,
    /// One path from its root on, the stash, and a place for the block that is accessed.
    at_hand: Records,
    random: ChaCha20Rng,
    isa: Isa,
    has_overflowed: bool,
    #[cfg(test)]
    leaves_read: alloc::vec::Vec<u64>,
}

impl Tree {
    pub(super) fn new(blocks: usize, context: &Context<'_>) -> Result<Self> {
        let levels = blocks.next_power_of_two().ilog2() as usize + 1;
        Ok(Self {
            buckets: context.memory().zeroed(1 << levels)?,
            levels,
            positions: Oram::new(blocks, context)?,
            at_hand: Records::new(
                levels * BUCKET_BLOCKS + STASH_BLOCKS + 1,
                WIDTH,
                context.memory(),
            )?,
            random: generator(context)?,
            isa: context.isa(),
            has_overflowed: false,
            #[cfg(test)]
            leaves_read: alloc::vec::Vec::new(),
        })
    }

    pub(super) fn access(
        &mut self,
        address: u64,
        change: &mut dyn FnMut(&mut Eight),
    ) -> Result<()> {
        if self.has_overflowed {
            return Err(Error::StashOverflow);
        }
        let [new_leaf, unused_leaf] =
            array::from_fn(|_| self.random.next_u32() & ((1 << (self.levels - 1)) - 1));
        let position =
            u64::from(self.positions.update(address as usize, |_| new_leaf.wrapping_add(1))?);
        // It was drawn at random, and has not been revealed before.
        let leaf =
            reveal(Choice::equal(position, 0).select(unused_leaf.into(), position.wrapping_sub(1)));
        #[cfg(test)]
        self.leaves_read.push(leaf);

        self.along_path(leaf, |stored, at_hand, row, column| at_hand.set(row, column, *stored));
        let (mut block, spare) = (self.take(address), self.at_hand.rows - 1);
        change(&mut block);
        self.at_hand.set(spare, NAME, u64::from(new_leaf) << 32 | address.wrapping_add(1));
        (DATA..).zip(block).for_each(|(column, word)| self.at_hand.set(spare, column, word));

        self.assign_places(leaf);
        self.at_hand.sort_here(1, self.isa)?;
        self.along_path(leaf, |stored, at_hand, row, column| *stored = at_hand.get(row, column));
        self.has_overflowed = Choice::less(0, self.at_hand.get(spare, NAME)).reveal();
        if self.has_overflowed { Err(Error::StashOverflow) } else { Ok(()) }
    }

    /// Visits each word of the path, with its row and column among those at hand.
    fn along_path(
        &mut self,
        leaf: u64,
        mut visit: impl FnMut(&mut u64, &mut Records, usize, usize),
    ) {
        let mut bucket = 1;
        for level in 0..self.levels {
            for (row, block) in (level * BUCKET_BLOCKS..).zip(&mut self.buckets[bucket]) {
                (NAME..)
                    .zip(block)
                    .for_each(|(column, word)| visit(word, &mut self.at_hand, row, column));
            }
            bucket = 2 * bucket + (leaf >> level & 1) as usize;
        }
    }

    /// Removes the block from those at hand. One that has never been used is all zeros.
    fn take(&mut self, address: u64) -> Eight {
        let mut block = [0; 8];
        for group in self.at_hand.words.as_chunks_mut::<WIDTH>().0 {
            let is_it =
                group[NAME].map(|name| Choice::equal(name & 0xffff_ffff, address.wrapping_add(1)));
            group[NAME] = array::from_fn(|lane| (!is_it[lane]).keep(group[NAME][lane]));
            for (word, lanes) in block.iter_mut().zip(&group[DATA..]) {
                *word = (0..8).fold(*word, |word, lane| word | is_it[lane].keep(lanes[lane]));
            }
        }
        block
    }

    /// Gives each block the deepest bucket with room that is on both its path and that to `leaf`, or
    /// else the stash. Then gives the empty rows what is left. A level is written as its bit.
    fn assign_places(&mut self, leaf: u64) {
        // For each number from 0 on, the levels that have more room than that.
        let mut room = [(1_u64 << self.levels) - 1; BUCKET_BLOCKS];
        for places_blocks in [true, false] {
            for row in 0..self.at_hand.rows {
                let name = self.at_hand.get(row, NAME);
                let (is_empty, apart) = (Choice::equal(name, 0), name >> 32 ^ leaf);
                let (is_due, reach, otherwise) = match places_blocks {
                    true => (!is_empty, apart ^ apart.wrapping_sub(1), u64::MAX - 1),
                    false => (is_empty, u64::MAX, u64::MAX),
                };
                let open = is_due.keep(room[0] & reach);
                let smeared =
                    [1, 2, 4, 8, 16].iter().fold(open, |bits, shift| bits | bits >> shift);
                let level = smeared ^ smeared >> 1;
                room = array::from_fn(|at| room[at] & (!level | room.get(at + 1).unwrap_or(&0)));
                let place = Choice::equal(level, 0).select(otherwise, level);
                self.at_hand.set(row, PLACE, is_due.select(place, self.at_hand.get(row, PLACE)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;
    use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

    use chacha20::rand_core::SeedableRng;

    use super::super::Blocks;
    use super::*;

    fn tree<T>(oram: &mut Oram<T>) -> &mut Tree {
        let Blocks::Tree(tree) = &mut oram.blocks else { panic!("it is scanned") };
        tree
    }

    fn seeded<T: bytemuck::Pod>(len: usize, isa: Isa) -> Oram<T> {
        let draws = AtomicU8::new(0);
        let entropy = || Some([draws.fetch_add(1, Relaxed); 32]);
        Oram::new(len, &Context::default().with_isa(isa).with_entropy(&entropy)).unwrap()
    }

    #[test]
    fn it_behaves_as_an_array_and_its_stash_stays_small() {
        for isa in Isa::available() {
            let (mut oram, mut plain) = (seeded::<[u64; 4]>(1024, isa), vec![[0; 4]; 1024]);
            assert!(matches!(tree(&mut oram).positions.blocks, Blocks::Tree(_)), "it is recursive");
            let (mut random, mut fullest) = (ChaCha20Rng::from_seed([9; 32]), 0);
            for step in 0..5000 {
                // Going round and round is the worst for a stash.
                let index = if step < 3000 { 2 * step } else { random.next_u32() as usize } % 1024;
                let item = array::from_fn(|_| random.next_u64());
                assert_eq!(
                    oram.update(index, |_| item),
                    Ok(core::mem::replace(&mut plain[index], item))
                );
                let Tree { at_hand, levels, .. } = tree(&mut oram);
                let stash = *levels * BUCKET_BLOCKS..at_hand.rows;
                fullest = fullest.max(stash.filter(|&row| at_hand.get(row, NAME) != 0).count());
            }
            assert!((1..16).contains(&fullest), "{fullest}");
        }
    }

    #[test]
    fn the_leaves_of_a_repeated_access_are_uniform_and_independent() {
        let mut oram = seeded::<[u64; 8]>(16, Isa::best());
        (0..8192).for_each(|_| _ = oram.get(5).unwrap());
        let mut counts = [0.0_f64; 256];
        tree(&mut oram)
            .leaves_read
            .chunks(2)
            .for_each(|pair| counts[(16 * pair[0] + pair[1]) as usize] += 1.0);
        let chi_squared: f64 = counts.iter().map(|count| (count - 16.0).powi(2) / 16.0).sum();
        // Four deviations to either side of its 255 degrees of freedom.
        assert!((165.0..345.0).contains(&chi_squared), "{chi_squared}");
    }

    #[test]
    fn a_full_stash_is_an_error_for_good() {
        let mut oram = seeded::<[u64; 8]>(4096, Isa::best());
        // With the same randomness each time, all blocks have one leaf.
        let failed = (0..4096).position(|index| {
            tree(&mut oram).random = ChaCha20Rng::from_seed([0; 32]);
            oram.set(index, [1; 8]).is_err()
        });
        assert!(failed.is_some_and(|blocks| {
            (STASH_BLOCKS..=STASH_BLOCKS + 13 * BUCKET_BLOCKS).contains(&blocks)
        }));
        assert_eq!(oram.get(0), Err(Error::StashOverflow));
    }
}
