//! Strings, which cells refer to by their position.

use bytemuck::{Pod, Zeroable};
use sealstone_operators::{Buffer, Error, Memory, Result};

use crate::Growing;

/// Where a string is among some bytes: its start above its length.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Span(u64);

impl Span {
    const LEN_BITS: u32 = 28;
    /// The longest string.
    pub const MAX_BYTES: usize = (1 << Self::LEN_BITS) - 1;

    /// Fails if the string is too long, or starts after 64 GiB.
    #[inline]
    pub fn new(start: usize, len: usize) -> Result<Self> {
        if len > Self::MAX_BYTES || start as u64 >> (u64::BITS - Self::LEN_BITS) > 0 {
            return Err(Error::OutOfMemory { requested_bytes: len, used_bytes: start });
        }
        Ok(Self((start as u64) << Self::LEN_BITS | len as u64))
    }

    /// The same string, `bytes` further on.
    #[inline]
    #[must_use]
    pub fn shifted(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add((bytes as u64) << Self::LEN_BITS))
    }

    /// Its string, or an empty one if it is not within `bytes`.
    #[inline]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        let start = (self.0 >> Self::LEN_BITS) as usize;
        bytes.get(start..start + (self.0 as usize & Self::MAX_BYTES)).unwrap_or_default()
    }
}

/// Strings of bytes. They need not be distinct, in order, or next to each other.
pub struct Text {
    spans: Buffer<Span>,
    bytes: Buffer<u8>,
    /// How much of each buffer is used.
    lens: [usize; 2],
}

impl Text {
    /// The strings that `spans` find in `bytes`.
    pub fn new(spans: Growing<Span>, bytes: Growing<u8>) -> Self {
        let lens = [spans.len(), bytes.len()];
        Self { spans: spans.into_buffer(), bytes: bytes.into_buffer(), lens }
    }

    /// A copy of `strings`.
    pub fn collect<'s>(strings: impl Iterator<Item = &'s [u8]>, memory: &Memory) -> Result<Self> {
        let mut builder = TextBuilder::new(memory)?;
        for string in strings {
            builder.push(string)?;
        }
        Ok(builder.finish())
    }

    /// The number of strings.
    #[inline]
    pub fn len(&self) -> usize {
        self.lens[0]
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it has so few strings that it pays to deal with each once, whatever the rows.
    #[inline]
    pub fn is_dictionary(&self) -> bool {
        self.len() <= 4096
    }

    /// Where each string is.
    #[inline]
    pub fn spans(&self) -> &[Span] {
        &self.spans[..self.lens[0]]
    }

    /// What they are in.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.lens[1]]
    }

    /// The same, to be changed in place.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// The memory that it takes.
    pub fn reserved_bytes(&self) -> usize {
        size_of_val(&*self.spans) + self.bytes.len()
    }

    /// The string of `cell`. A NULL can have any cell, so one that refers to nothing is empty.
    #[inline]
    pub fn get(&self, cell: usize) -> &[u8] {
        self.spans().get(cell).map_or(&[], |span| span.of(self.bytes()))
    }

    /// Each string.
    pub fn strings(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        let bytes = self.bytes();
        self.spans().iter().map(move |span| span.of(bytes))
    }

    pub(crate) fn wipe(&mut self) {
        self.spans.fill(Span(0));
        self.bytes.fill(0);
    }
}

/// Makes a [`Text`] one string at a time.
pub struct TextBuilder {
    spans: Growing<Span>,
    bytes: Growing<u8>,
}

impl TextBuilder {
    /// One without strings.
    pub fn new(memory: &Memory) -> Result<Self> {
        Ok(Self { spans: Growing::new(memory)?, bytes: Growing::new(memory)? })
    }

    /// One that has room for exactly so much.
    pub fn with_capacity(strings: usize, bytes: usize, memory: &Memory) -> Result<Self> {
        Ok(Self {
            spans: Growing::with_capacity(strings, memory)?,
            bytes: Growing::with_capacity(bytes, memory)?,
        })
    }

    /// The number of strings so far, and the memory that they need.
    pub fn size(&self) -> (usize, usize) {
        (self.spans.len(), size_of_val(&*self.spans) + self.bytes.len())
    }

    /// As [`Text::get`].
    #[inline]
    pub fn get(&self, cell: usize) -> &[u8] {
        self.spans.get(cell).map_or(&[], |span| span.of(&self.bytes))
    }

    /// Returns the cell of the string.
    #[inline]
    pub fn push(&mut self, string: &[u8]) -> Result<usize> {
        self.spans.push(Span::new(self.bytes.len(), string.len())?)?;
        self.bytes.extend(string)?;
        Ok(self.spans.len() - 1)
    }

    /// Adds the strings that `spans` find in `bytes`, and returns the cell of the first.
    pub fn append(&mut self, spans: &[Span], bytes: &[u8]) -> Result<usize> {
        let (first, shift) = (self.spans.len(), self.bytes.len());
        Span::new(shift + bytes.len(), 0)?;
        let to = self.spans.append(spans.len())?;
        to.iter_mut().zip(spans).for_each(|(to, span)| *to = span.shifted(shift));
        self.bytes.extend(bytes)?;
        Ok(first)
    }

    /// The text, with whatever room is left over.
    pub fn finish(self) -> Text {
        Text::new(self.spans, self.bytes)
    }

    /// A copy without room to spare. This is left empty, and keeps its memory.
    pub fn take(&mut self, memory: &Memory) -> Result<Text> {
        let mut exact = Self::with_capacity(self.spans.len(), self.bytes.len(), memory)?;
        exact.append(&self.spans, &self.bytes)?;
        self.spans.truncate(0);
        self.bytes.truncate(0);
        Ok(exact.finish())
    }
}
