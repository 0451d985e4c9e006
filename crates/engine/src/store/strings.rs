//! Text, as references that fit in a cell: the number of a heap above the position in it.
//!
//! A statement moves only these references, and looks at bytes when it must compare or return them.

use alloc::boxed::Box;
use core::iter;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use sealstone_operators::{Buffer, Memory};
use spin::Once;

use crate::error::require;
use crate::{Result, Text};

/// Heaps that a statement makes have numbers from this on, after those of loaded columns.
const FIRST_MADE: usize = 1 << LEVELS;
const LEVELS: usize = 30;

/// The strings of a loaded column.
pub(crate) struct Heap {
    pub(super) text: Text,
    /// Whether they are distinct and in order, so that references compare as their strings do.
    pub(super) is_dictionary: bool,
}

/// The reference to the first string of heap `number`.
pub(super) fn first_of(number: usize) -> i64 {
    (number as i64) << 32
}

/// The strings that a statement spells out or computes. Any worker can add some while others read.
#[derive(Default)]
pub(crate) struct MadeText {
    /// Each has room for twice as many heaps as the one before.
    levels: [Once<Box<[Once<Text>]>>; LEVELS],
    len: AtomicU32,
}

impl MadeText {
    /// Returns the reference to the first string of `text`.
    pub(crate) fn add(&self, text: Text) -> Result<i64> {
        let number = self.len.fetch_add(1, Relaxed) as usize + 1;
        require(number < FIRST_MADE, "the statement computes too many strings")?;
        let level = number.ilog2() as usize;
        let heaps = self.levels[level]
            .call_once(|| iter::repeat_with(Once::new).take(1 << level).collect());
        heaps[number - (1 << level)].call_once(|| text);
        Ok(first_of(FIRST_MADE + number))
    }

    fn get(&self, number: usize) -> Option<&Text> {
        let level = number.checked_ilog2()? as usize;
        self.levels.get(level)?.get()?[number - (1 << level)].get()
    }
}

/// All the text that a statement can refer to.
#[derive(Clone, Copy)]
pub(crate) struct Strings<'a> {
    pub(crate) loaded: &'a [Heap],
    pub(crate) made: &'a MadeText,
}

impl Strings<'static> {
    /// For work on anything but text.
    pub(crate) fn none() -> Self {
        static NONE: MadeText =
            MadeText { levels: [const { Once::new() }; LEVELS], len: AtomicU32::new(0) };
        Self { loaded: &[], made: &NONE }
    }
}

impl<'a> Strings<'a> {
    /// The string of `cell`. A NULL can have any cell, so one that refers to nothing is empty.
    #[inline]
    pub(crate) fn get(self, cell: i128) -> &'a [u8] {
        let (number, position) = ((cell >> 32) as u32 as usize, cell as u32 as usize);
        let text = match self.loaded.get(number) {
            Some(heap) => Some(&heap.text),
            None => number.checked_sub(FIRST_MADE).and_then(|number| self.made.get(number)),
        };
        text.filter(|text| position < text.len()).map_or(&[], |text| text.get(position))
    }

    /// Whether all references from `min` to `max` lead into one dictionary.
    pub(crate) fn is_ordered(self, [min, max]: [i64; 2]) -> bool {
        let heap = self.loaded.get((min >> 32) as usize);
        min >> 32 == max >> 32
            && heap
                .is_some_and(|heap| heap.is_dictionary && (max as u32 as usize) < heap.text.len())
    }
}

/// Makes a [`Text`] of a known number of strings, whose length has a known bound.
pub(crate) struct TextBuilder {
    offsets: Buffer<u64>,
    bytes: Buffer<u8>,
    len: usize,
}

impl TextBuilder {
    pub(crate) fn new(strings: usize, bytes: usize, memory: &Memory) -> Result<Self> {
        Ok(Self { offsets: memory.zeroed(strings + 1)?, bytes: memory.buffer(bytes)?, len: 0 })
    }

    /// The text of `strings`.
    pub(crate) fn collect<'s>(
        strings: impl ExactSizeIterator<Item = &'s [u8]> + Clone,
        memory: &Memory,
    ) -> Result<Text> {
        let mut builder = Self::new(strings.len(), strings.clone().map(<[_]>::len).sum(), memory)?;
        strings.for_each(|string| builder.push(string));
        builder.finish()
    }

    pub(crate) fn push(&mut self, string: &[u8]) {
        let start = self.offsets[self.len] as usize;
        self.bytes[start..][..string.len()].copy_from_slice(string);
        self.len += 1;
        self.offsets[self.len] = (start + string.len()) as u64;
    }

    pub(crate) fn finish(self) -> Result<Text> {
        Text::new(self.offsets, self.bytes)
    }
}
