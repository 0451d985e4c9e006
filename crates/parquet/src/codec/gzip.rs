//! The frame that RFC 1952 puts around deflated data.

use alloc::boxed::Box;

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
use miniz_oxide::inflate::core::{self as inflate, DecompressorOxide};

/// Returns the length of all members' data.
pub(super) fn decompress(mut input: &[u8], output: &mut [u8]) -> Option<usize> {
    let mut written = 0;
    while !input.is_empty() {
        skip_header(&mut input)?;
        let (mut state, room) = (Box::<DecompressorOxide>::default(), &mut output[written..]);
        let flags = TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
        let (TINFLStatus::Done, read, len) = inflate::decompress(&mut state, input, room, 0, flags)
        else {
            return None;
        };
        let checksum = &input.split_off(..read + 8)?[read..][..4];
        (checksum == crc32fast::hash(&room[..len]).to_le_bytes()).then_some(())?;
        written += len;
    }
    Some(written)
}

fn skip_header(input: &mut &[u8]) -> Option<()> {
    const HAS_CHECKSUM: u8 = 2;
    const HAS_EXTRA: u8 = 4;
    const HAS_NAME: u8 = 8;
    const HAS_COMMENT: u8 = 16;
    let &[0x1f, 0x8b, 8, flags, ..] = input.split_off(..10)? else { return None };
    if flags & HAS_EXTRA != 0 {
        input.split_off(..2 + usize::from(u16::from_le_bytes(*input.first_chunk()?)))?;
    }
    for _ in 0..(flags & (HAS_NAME | HAS_COMMENT)).count_ones() {
        input.split_off(..=input.iter().position(|&byte| byte == 0)?)?;
    }
    input.split_off(..usize::from(flags & HAS_CHECKSUM)).map(drop)
}
