//! An array that hides which of its items is used.

mod tree;

use alloc::boxed::Box;
use core::marker::PhantomData;

use bytemuck::Pod;

use super::Choice;
use super::lanes::{Eight, Lanes};
use crate::vector::vectorise;
use crate::{Buffer, Context, Error, Isa, Result};
use tree::Tree;

/// Up to this many blocks, going through all of them is quicker than going through a path.
const MAX_SCANNED_BLOCKS: usize = if cfg!(test) { 2 } else { 1024 };

/// An array of items of 4, 8, 16, 32 or 64 bytes, in Path ORAM (Stefanov et al., CCS 2013).
///
/// An access reads and writes one path of a tree, whose leaf is uniformly random. Where each block is
/// stands in a smaller `Oram`, and the smallest is scanned whole. The stash is scanned whole too, so no
/// memory need be private. It takes some 10 to 20 times the memory of its items.
///
/// ```
/// use sealstone_operators::Context;
/// use sealstone_operators::oblivious::Oram;
///
/// let mut visits = Oram::<u32>::new(100_000, &Context::default())?;
/// visits.set(70_000, 5)?;
/// assert_eq!(visits.update(70_000, |count| count.wrapping_add(1))?, 5);
/// assert_eq!([visits.get(70_000)?, visits.get(3)?], [6, 0]);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
pub struct Oram<T> {
    len: usize,
    blocks: Blocks,
    items: PhantomData<T>,
}

enum Blocks {
    Scanned(Buffer<Eight>, Isa),
    Tree(Box<Tree>),
}

impl<T: Pod> Oram<T> {
    /// A block is 16 lanes of 32 bits.
    const ITEM_LANES: usize = size_of::<T>() / 4;
    const BLOCK_ITEMS: usize = 16 / Self::ITEM_LANES;

    /// `len` items of zeros. Its randomness comes from the context's [entropy](Context::with_entropy).
    pub fn new(len: usize, context: &Context<'_>) -> Result<Self> {
        const { assert!(matches!(size_of::<T>(), 4 | 8 | 16 | 32 | 64)) };
        if len > super::Records::MAX_ROWS {
            return Err(Error::TooManyRecords { rows: len as u64 });
        }
        let blocks = match len.div_ceil(Self::BLOCK_ITEMS) {
            few @ ..=MAX_SCANNED_BLOCKS => {
                Blocks::Scanned(context.memory().zeroed(few)?, context.isa())
            }
            many => Blocks::Tree(Box::new(Tree::new(many, context)?)),
        };
        Ok(Self { len, blocks, items: PhantomData })
    }

    /// The item at `index`.
    pub fn get(&mut self, index: usize) -> Result<T> {
        self.update(index, |item| item)
    }

    /// Replaces it.
    pub fn set(&mut self, index: usize, item: T) -> Result<()> {
        self.update(index, |_| item).map(drop)
    }

    /// Replaces it by what `change` makes of it, and returns it as it was. All three methods look alike
    /// from outside. After an [`Error::StashOverflow`], every later access fails too.
    ///
    /// # Panics
    ///
    /// If `index` is out of range.
    pub fn update(&mut self, index: usize, change: impl FnOnce(T) -> T) -> Result<T> {
        assert!(Choice::less(index as u64, self.len as u64).reveal(), "the index is out of range");
        let (address, slot) =
            ((index / Self::BLOCK_ITEMS) as u64, (index % Self::BLOCK_ITEMS) as u64);
        let (mut change, mut old) = (Some(change), T::zeroed());
        let mut change_block = |block: &mut Eight| {
            let (lanes, mut item) = (bytemuck::must_cast_mut::<_, [u32; 16]>(block), [0_u32; 16]);
            let is_it = |lane: usize| Choice::equal((lane / Self::ITEM_LANES) as u64, slot);
            (0..16).for_each(|lane| {
                item[lane % Self::ITEM_LANES] |= is_it(lane).keep(lanes[lane].into()) as u32
            });
            let bytes = &mut bytemuck::bytes_of_mut(&mut item)[..size_of::<T>()];
            old = bytemuck::pod_read_unaligned(bytes);
            bytes.copy_from_slice(bytemuck::bytes_of(&change
                .take()
                .expect("a block is changed once")(
                old
            )));
            for lane in 0..16 {
                lanes[lane] = is_it(lane)
                    .select(item[lane % Self::ITEM_LANES].into(), lanes[lane].into())
                    as u32;
            }
        };
        match &mut self.blocks {
            Blocks::Scanned(blocks, isa) => scan(blocks, *isa, address, &mut change_block),
            Blocks::Tree(tree) => tree.access(address, &mut change_block)?,
        }
        Ok(old)
    }
}

fn scan(blocks: &mut [Eight], isa: Isa, address: u64, change: &mut dyn FnMut(&mut Eight)) {
    vectorise!(isa, |lanes| {
        let (address, mut found) = (lanes.load(&[address; 8]), lanes.load(&[0; 8]));
        for (index, block) in (0..).zip(&*blocks) {
            found =
                lanes.select(lanes.has_bits(address, u64::MAX, index), lanes.load(block), found);
        }
        let mut changed = lanes.store(found);
        change(&mut changed);
        for (index, block) in (0..).zip(blocks) {
            let is_it = lanes.has_bits(address, u64::MAX, index);
            *block = lanes.store(lanes.select(is_it, lanes.load(&changed), lanes.load(block)));
        }
    });
}
