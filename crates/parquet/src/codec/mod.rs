//! Decompresses pages, whose length is known.

mod gzip;
mod snappy;

use alloc::boxed::Box;
use alloc::vec::Vec;

use ruzstd::decoding::FrameDecoder;
use ruzstd::decoding::errors::FrameDecoderError;
use sealstone_columnar::Growing;
use sealstone_operators::Memory;

use crate::error::OrDamaged;
use crate::{Error, Result};

const PART: &str = "a compressed page";
/// Zstd keeps its window outside the budget. Levels up to 19 need no more than this.
const MAX_WINDOW_BYTES: usize = 8 << 20;

/// Whether the `CompressionCodec` of this number can be undone.
pub(crate) fn is_supported(codec: u8) -> bool {
    greatest_ratio(codec).is_some()
}

/// The most bytes that one byte can stand for.
fn greatest_ratio(codec: u8) -> Option<usize> {
    match codec {
        0 => Some(1),
        1 => Some(22),
        2 => Some(1032),
        5 | 7 => Some(255),
        6 => Some(32_768),
        _ => None,
    }
}

/// Keeps its buffers from one page to the next.
pub struct Decompressor {
    page: Growing<u8>,
    zstd: Option<Box<FrameDecoder>>,
    memory: Memory,
}

impl Decompressor {
    /// One that has no buffers yet.
    pub fn new(memory: &Memory) -> Result<Self> {
        Ok(Self { page: Growing::new(memory)?, zstd: None, memory: memory.clone() })
    }

    /// The `len` bytes that `input` stands for under the `CompressionCodec` of this number.
    pub fn run<'a>(&'a mut self, codec: u8, input: &'a [u8], len: usize) -> Result<&'a [u8]> {
        if codec == 0 {
            return (input.len() == len).or_damaged("a page").map(|()| input);
        }
        let greatest_ratio = greatest_ratio(codec)
            .ok_or(Error::Unsupported("pages compressed with Brotli, LZO or something newer"))?;
        // No memory is taken for a length that the format cannot reach.
        (len / greatest_ratio <= input.len()).or_damaged(PART)?;
        if codec == 6 && self.zstd.is_none() {
            self.zstd = Some(new_zstd(&self.memory)?);
        }
        let page = self.page.reset(len + snappy::SLACK_BYTES)?;
        let written = match (codec, &mut self.zstd) {
            (1, _) => snappy::decompress(input, page),
            (2, _) => gzip::decompress(input, &mut page[..len]),
            (6, Some(zstd)) => match zstd.decode_all(input, &mut page[..len]) {
                Err(FrameDecoderError::WindowSizeTooBig { .. }) => {
                    return Err(Error::Unsupported("a Zstd window of over 8 MiB"));
                }
                result => result.ok(),
            },
            // The old name stands for Hadoop's frames, or for none.
            (5, _) if hadoop_lz4(input, &mut page[..len]) == Some(len) => Some(len),
            _ => lz4_flex::decompress_into(input, &mut page[..len]).ok(),
        };
        (written == Some(len)).or_damaged(PART).map(|()| &page[..len])
    }
}

/// Fails if the heap has no room for a window, since the decoder itself would abort.
fn new_zstd(memory: &Memory) -> Result<Box<FrameDecoder>> {
    let (requested_bytes, used_bytes) = (2 * MAX_WINDOW_BYTES, memory.used_bytes());
    let mut probe = Vec::<u8>::new();
    let refusal = sealstone_operators::Error::OutOfMemory { requested_bytes, used_bytes };
    probe.try_reserve_exact(requested_bytes).map_err(|_| refusal)?;
    core::hint::black_box(probe);
    let mut decoder = Box::new(FrameDecoder::new());
    decoder.set_max_window_size(MAX_WINDOW_BYTES as u64);
    Ok(decoder)
}

/// Blocks, each after its plain and its compressed length.
fn hadoop_lz4(mut input: &[u8], output: &mut [u8]) -> Option<usize> {
    let mut written = 0;
    while !input.is_empty() {
        let mut len = || Some(u32::from_be_bytes(*input.split_off(..4)?.first_chunk()?) as usize);
        let (plain, compressed) = (len()?, len()?);
        let block = output.get_mut(written..written + plain)?;
        written += lz4_flex::decompress_into(input.split_off(..compressed)?, block).ok()?;
    }
    Some(written)
}
