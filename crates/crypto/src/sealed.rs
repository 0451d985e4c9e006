//! A stream of bytes, sealed in chunks that fit in a cache.
//!
//! Each stream has a key of its own, and a chunk's position is its nonce. So a chunk opens only in
//! its own stream and place, and the last one says that it is the last.
//!
//! ```
//! use sealstone_crypto::Key;
//! use sealstone_crypto::sealed::Stream;
//!
//! let (stream, mut chunk) = (Stream::new(&Key::new(&[1; 32]).unwrap(), &[2; 32]), *b"rows");
//! let header = stream.seal(0, true, &mut chunk);
//! assert!(stream.open(1, &header, &mut chunk.clone()).is_err());
//! assert!(stream.open(0, &header, &mut chunk).is_ok() && header.is_last() && chunk == *b"rows");
//! ```

use alloc::vec::Vec;

use bytemuck::{Pod, Zeroable};

use crate::{Cipher, Forged, Key, NONCE_BYTES, TAG_BYTES};

/// Tells a stream from all others under its key. It is random, and no secret.
pub type StreamId = [u8; 32];

/// What goes with a chunk. Nothing in it can be trusted before the chunk has been opened.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    len: u32,
    is_last: u32,
    tag: [u8; TAG_BYTES],
}

impl Header {
    /// The length of the chunk.
    pub fn chunk_bytes(&self) -> usize {
        self.len as usize
    }

    /// Whether the stream ends with the chunk.
    pub fn is_last(&self) -> bool {
        self.is_last == 1
    }

    fn context(&self) -> [u8; 8] {
        bytemuck::cast([self.len, self.is_last].map(u32::to_le_bytes))
    }
}

/// How a stream is laid out in memory: its id, and then a slot of equal size for each chunk, which
/// holds its header and its bytes.
#[derive(Clone, Copy)]
pub struct Slots {
    /// The room for a chunk.
    pub chunk_bytes: usize,
}

impl Slots {
    /// Where the slot at `position` starts.
    pub fn start(self, position: usize) -> usize {
        size_of::<StreamId>() + position * (size_of::<Header>() + self.chunk_bytes)
    }

    /// The length of a stream of `plain_bytes` whose chunks are all full but the last, which never is
    /// and which ends it.
    pub fn sealed_bytes(self, plain_bytes: usize) -> usize {
        self.start(plain_bytes / self.chunk_bytes)
            + size_of::<Header>()
            + plain_bytes % self.chunk_bytes
    }

    /// Seals all of `plain` in this layout. No two streams may have the same `key` and `id`.
    pub fn seal(self, plain: &[u8], key: &Key, id: &StreamId) -> Vec<u8> {
        let stream = Stream::new(key, id);
        let last = plain.len() / self.chunk_bytes;
        let mut sealed = Vec::with_capacity(self.sealed_bytes(plain.len()));
        sealed.extend(id);
        let chunks = plain.chunks(self.chunk_bytes).chain([&[][..]]).take(last + 1);
        for (position, chunk) in chunks.enumerate() {
            sealed.extend([0; size_of::<Header>()].iter().chain(chunk));
            let (room, chunk) = sealed[self.start(position)..].split_at_mut(size_of::<Header>());
            let header = stream.seal(position as u64, position == last, chunk);
            room.copy_from_slice(bytemuck::bytes_of(&header));
        }
        sealed
    }

    /// The inverse of [`sealed_bytes`](Self::sealed_bytes).
    pub fn plain_bytes(self, sealed_bytes: usize) -> Option<usize> {
        let (rest, slot) =
            (sealed_bytes.checked_sub(self.sealed_bytes(0))?, self.start(1) - self.start(0));
        (rest % slot < self.chunk_bytes).then(|| rest / slot * self.chunk_bytes + rest % slot)
    }
}

/// Seals or opens the chunks of one stream, in any order and on any thread.
pub struct Stream(Cipher);

impl Stream {
    /// No two streams may be sealed with the same `key` and `id`.
    pub fn new(key: &Key, id: &StreamId) -> Self {
        Self(Cipher::new(&key.derive("sealstone sealed stream 1", id)))
    }

    /// Each `position` may be sealed once.
    ///
    /// # Panics
    ///
    /// If `chunk` has 4 GiB or more.
    pub fn seal(&self, position: u64, is_last: bool, chunk: &mut [u8]) -> Header {
        let len = chunk.len().try_into().expect("a chunk is shorter than 4 GiB");
        let header = Header { len, is_last: is_last.into(), tag: [0; TAG_BYTES] };
        Header { tag: self.0.seal(&nonce(position), &header.context(), chunk), ..header }
    }

    /// Decrypts `chunk`, if it and `header` were sealed at `position`.
    pub fn open(&self, position: u64, header: &Header, chunk: &mut [u8]) -> Result<(), Forged> {
        self.0.open(&nonce(position), &header.context(), chunk, &header.tag)
    }
}

pub(crate) fn nonce(position: u64) -> [u8; NONCE_BYTES] {
    let mut nonce = [0; NONCE_BYTES];
    nonce[4..].copy_from_slice(&position.to_be_bytes());
    nonce
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_opens_only_with_its_key_stream_place_and_end() {
        let stream = |key, id| Stream::new(&Key::new(&[key; 16]).unwrap(), &[id; 32]);
        let mut sealed = *b"eight by";
        let header = stream(1, 1).seal(5, false, &mut sealed);
        let opens = |stream: Stream, position, header: Header, len| {
            stream.open(position, &header, &mut { sealed }[..len]).is_ok()
        };
        assert!(opens(stream(1, 1), 5, header, 8));
        assert!(!opens(stream(2, 1), 5, header, 8));
        assert!(!opens(stream(1, 2), 5, header, 8));
        assert!(!opens(stream(1, 1), 4, header, 8));
        assert!(!opens(stream(1, 1), 5, Header { is_last: 1, ..header }, 8));
        assert!(!opens(stream(1, 1), 5, Header { len: 7, ..header }, 7));
    }
}
