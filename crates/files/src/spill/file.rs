//! Buffers in unnamed temporary files.
//!
//! Bytes are written to the file, and only read through the mapping. A full disk is then an error, where
//! a store to the mapping would raise a signal.

use std::fs::File;
use std::io::{self, Write};
use std::ptr::NonNull;
use std::sync::Arc;

use anyhow::Result;
use arrow_buffer::Buffer;
use memmap2::{MmapOptions, MmapRaw};

use super::Spill;

/// The zeros after each buffer of a [`Slab`], and the alignment of each.
pub(crate) const PADDING_BYTES: usize = 64;
/// A slab's space on the disk is freed once all its buffers have been dropped.
const SLAB_BYTES: usize = 64 << 20;
/// A process can have only some 65,000 mappings, so a shorter buffer gets no file of its own.
const MIN_FILE_BYTES: usize = if cfg!(test) { 64 } else { 256 << 10 };

/// A file that many buffers share.
pub(super) struct Slab {
    file: File,
    mapping: Arc<MmapRaw>,
    used_bytes: usize,
}

fn padded(bytes: usize) -> usize {
    (bytes + PADDING_BYTES).next_multiple_of(PADDING_BYTES)
}

impl Slab {
    pub(super) fn with_room(bytes: usize) -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        file.set_len(padded(bytes).max(SLAB_BYTES) as u64)?;
        let mapping = Arc::new(MmapOptions::new().map_raw_read_only(&file)?);
        Ok(Self { file, mapping, used_bytes: 0 })
    }

    pub(super) fn has_room(&self, bytes: usize) -> bool {
        padded(bytes) <= self.mapping.len() - self.used_bytes
    }

    /// `bytes` and their padding, for which there must be room.
    pub(super) fn append(&mut self, bytes: &[u8]) -> io::Result<Buffer> {
        assert!(self.has_room(bytes.len()));
        let len = padded(bytes.len());
        // A write that fails leaves the file at no known position, and so the slab full.
        let start = std::mem::replace(&mut self.used_bytes, self.mapping.len());
        self.file.write_all(bytes)?;
        self.file.write_all(&[0; 2 * PADDING_BYTES][..len - bytes.len()])?;
        self.used_bytes = start + len;
        // SAFETY: there was room for the range. Later writes go after it, and the file has no name by
        // which anything else could open it.
        Ok(unsafe { view(&self.mapping, start, len) })
    }
}

/// # Safety
///
/// The range must lie within `mapping`, and that part of its file must never change again.
unsafe fn view(mapping: &Arc<MmapRaw>, start: usize, len: usize) -> Buffer {
    let first = NonNull::new(mapping.as_mut_ptr().wrapping_add(start)).expect("it is mapped");
    // SAFETY: the caller vouches for the range, which the buffer keeps mapped and never writes to.
    unsafe { Buffer::from_custom_allocation(first, len, mapping.clone()) }
}

/// Makes one buffer, whose length is not known beforehand, in a file.
pub(crate) struct BufferWriter<'a> {
    spill: &'a Spill,
    file: Option<File>,
    /// What comes after the contents of the file.
    pending: Vec<u8>,
}

impl<'a> BufferWriter<'a> {
    pub(crate) fn new(spill: &'a Spill) -> Self {
        Self { spill, file: None, pending: Vec::new() }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if self.pending.len() + bytes.len() < MIN_FILE_BYTES {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        self.spill.attempt(|| {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile()?),
            };
            file.write_all(&self.pending)?;
            self.pending.clear();
            file.write_all(bytes)
        })
    }

    pub(crate) fn finish(self) -> Result<Buffer> {
        let Some(mut file) = self.file else { return self.spill.write(&self.pending) };
        self.spill.attempt(|| {
            file.write_all(&self.pending)?;
            let mapping = Arc::new(MmapOptions::new().map_raw_read_only(&file)?);
            // SAFETY: the file has no name, and its only handle is closed here.
            Ok(unsafe { view(&mapping, 0, mapping.len()) })
        })
    }
}
