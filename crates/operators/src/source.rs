//! Where an operator's rows come from.

use alloc::vec::Vec;
use core::ops::{Deref, Range};

use bytemuck::Pod;

use crate::{Buffer, Context, Result};

/// The size of the blocks in which a [`Source`] is read: a quarter of the L1 cache or less.
const BLOCK_BYTES: usize = 8 << 10;

/// Rows that are not a slice: computed on demand, or kept where no reference may point, such as
/// the host's memory seen from an enclave.
///
/// Operators may read a row more than once. If it has changed in between, the answer is
/// unspecified or [`Error::InputChanged`](crate::Error::InputChanged), but no memory is corrupted.
///
/// ```
/// use sealstone_operators::{Scan, Source};
///
/// struct Squares;
///
/// impl Source for Squares {
///     type Item = u64;
///
///     fn rows(&self) -> usize {
///         1000
///     }
///
///     fn read(&self, start: usize, block: &mut [u64]) {
///         (start as u64..).zip(block).for_each(|(row, value)| *value = row * row);
///     }
/// }
///
/// assert_eq!(Scan::new(&Squares).between(10, 100).count()?, 7);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
pub trait Source: Sync {
    /// The type of a row.
    type Item;

    /// The number of rows.
    fn rows(&self) -> usize;

    /// Fills `block` with the rows from `start` on, all of which exist.
    fn read(&self, start: usize, block: &mut [Self::Item]);
}

/// An operator's input: a slice, which is used in place, or a [`Source`], read block by block.
///
/// References to slices, arrays, vectors, buffers and sources all convert into it.
#[derive(Clone, Copy)]
pub struct Input<'a, T>(Rows<'a, T>);

#[derive(Clone, Copy)]
enum Rows<'a, T> {
    Slice(&'a [T]),
    Source { source: &'a dyn Source<Item = T>, len: usize },
}

impl<'a, T: Pod + Send + Sync> Input<'a, T> {
    /// The number of rows.
    pub fn len(&self) -> usize {
        match self.0 {
            Rows::Slice(slice) => slice.len(),
            Rows::Source { len, .. } => len,
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows, if they are a slice.
    pub fn as_slice(&self) -> Option<&'a [T]> {
        match self.0 {
            Rows::Slice(slice) => Some(slice),
            Rows::Source { .. } => None,
        }
    }

    /// Calls `visit` with consecutive blocks that cover `rows`, each with its offset in `rows`.
    ///
    /// A slice is a single block. Every block but the last has a multiple of 512 rows.
    ///
    /// # Panics
    ///
    /// If `rows` reaches past the end.
    #[inline]
    pub fn for_each_block(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[T])) {
        #[repr(align(64))]
        struct Aligned([u8; BLOCK_BYTES]);
        const { assert!(BLOCK_BYTES.is_multiple_of(512 * size_of::<T>())) };

        match self.0 {
            Rows::Slice(slice) => visit(0, &slice[rows]),
            Rows::Source { source, len } => {
                assert!(rows.end <= len, "rows {rows:?} are outside a source of {len}");
                let mut storage = Aligned([0; BLOCK_BYTES]);
                let block: &mut [T] = bytemuck::cast_slice_mut(&mut storage.0);
                for part in split(rows.clone(), block.len()) {
                    let block = &mut block[..part.len()];
                    source.read(part.start, block);
                    visit(part.start - rows.start, block);
                }
            }
        }
    }

    /// Like [`for_each_block`](Self::for_each_block), but no block is visited after an error.
    pub(crate) fn try_for_each_block(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut(&[T]) -> Result<()>,
    ) -> Result<()> {
        let mut result = Ok(());
        self.for_each_block(rows, |_, block| result = result.and_then(|()| visit(block)));
        result
    }

    /// Fills `to` with the rows from `start` on, all of which must exist.
    pub(crate) fn read(&self, start: usize, to: &mut [T]) {
        match self.0 {
            Rows::Slice(slice) => to.copy_from_slice(&slice[start..][..to.len()]),
            Rows::Source { source, .. } => source.read(start, to),
        }
    }

    /// The rows as one slice: the input itself if it is one, and otherwise a copy.
    pub(crate) fn to_resident(self, context: &Context<'_>) -> Result<Resident<'a, T>> {
        Ok(match self.0 {
            Rows::Slice(slice) => Resident::Borrowed(slice),
            Rows::Source { .. } => Resident::Copied(self.to_buffer(context)?),
        })
    }

    /// Copies all rows into a new buffer, in parallel.
    pub fn to_buffer(&self, context: &Context<'_>) -> Result<Buffer<T>> {
        let mut buffer = context.memory().buffer(self.len())?;
        let task_rows = context.task_rows(self.len());
        let tasks = (0..).step_by(task_rows).zip(buffer.chunks_mut(task_rows));
        context.for_each_in("copy", tasks, |(start, to)| {
            self.read(start, to);
            Ok(())
        })?;
        Ok(buffer)
    }
}

/// Rows in our own memory, which cannot change.
pub(crate) enum Resident<'a, T> {
    Borrowed(&'a [T]),
    Copied(Buffer<T>),
}

impl<T: Pod> Deref for Resident<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Borrowed(rows) => rows,
            Self::Copied(rows) => rows,
        }
    }
}

/// Cuts `rows` into consecutive ranges of `step` rows; the last may be shorter.
pub(crate) fn split(
    rows: Range<usize>,
    step: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> {
    let end = rows.end;
    rows.step_by(step).map(move |start| start..end.min(start.saturating_add(step)))
}

impl<'a, T> From<&'a [T]> for Input<'a, T> {
    fn from(rows: &'a [T]) -> Self {
        Self(Rows::Slice(rows))
    }
}

impl<'a, T, const N: usize> From<&'a [T; N]> for Input<'a, T> {
    fn from(rows: &'a [T; N]) -> Self {
        Self(Rows::Slice(rows))
    }
}

impl<'a, T> From<&'a Vec<T>> for Input<'a, T> {
    fn from(rows: &'a Vec<T>) -> Self {
        Self(Rows::Slice(rows))
    }
}

impl<'a, T: Pod> From<&'a Buffer<T>> for Input<'a, T> {
    fn from(rows: &'a Buffer<T>) -> Self {
        Self(Rows::Slice(rows))
    }
}

impl<'a, S: Source> From<&'a S> for Input<'a, S::Item> {
    fn from(source: &'a S) -> Self {
        Self::from(source as &dyn Source<Item = S::Item>)
    }
}

impl<'a, T> From<&'a dyn Source<Item = T>> for Input<'a, T> {
    fn from(source: &'a dyn Source<Item = T>) -> Self {
        Self(Rows::Source { source, len: source.rows() })
    }
}
