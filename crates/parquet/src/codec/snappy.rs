//! Snappy's raw format: literals, and copies of what came before.

use core::hint::select_unpredictable;

use crate::encoding::varint;

/// The output must have this much to spare, so that copies can be of fixed lengths.
pub(super) const SLACK_BYTES: usize = 64;
const STEP: usize = 16;
/// The input that is looked at at once.
const BLOCK: usize = 256;

/// What a tag says of a short element.
#[derive(Clone, Copy)]
struct Short {
    /// That of any other element is greater than its distance.
    len: u32,
    /// The bits of the distance that are in the next two bytes, and the others. A literal has a
    /// made-up distance that is long enough.
    mask: u16,
    high: u16,
}

static SHORT: [Short; 256] = {
    let (mut all, mut tag) = ([Short { len: u32::MAX, mask: 0, high: 0 }; 256], 0);
    while tag < 256 {
        let upper = tag as u32 >> 2;
        all[tag] = match tag & 3 {
            0 if upper < STEP as u32 => Short { len: upper + 1, mask: 0, high: STEP as u16 },
            1 => Short { len: 4 + (upper & 7), mask: 0xff, high: (upper as u16 >> 3) << 8 },
            2 if upper < STEP as u32 => Short { len: upper + 1, mask: 0xffff, high: 0 },
            _ => all[tag],
        };
        tag += 1;
    }
    all
};

/// Returns the length of the data, which must be that of `output` without its slack.
pub(super) fn decompress(mut input: &[u8], output: &mut [u8]) -> Option<usize> {
    let end = output.len().checked_sub(SLACK_BYTES)?;
    (varint(&mut input)? == end as u64).then_some(())?;
    let (mut read, mut written) = (0, 0);
    while read < input.len() {
        (read, written) = match input[read..].first_chunk() {
            Some(block) => elements_of(block, input, read, output, written)?,
            None => element(input, read, output, written)?,
        };
        (written <= end).then_some(())?;
    }
    Some(written)
}

/// The elements that start in `block`, which is at `start`.
///
/// Most have at most 16 bytes and do not overlap themselves. Literals and copies alternate at random,
/// so both take the same path, without a branch between them.
#[inline]
fn elements_of(
    block: &[u8; BLOCK + STEP],
    input: &[u8],
    start: usize,
    output: &mut [u8],
    mut written: usize,
) -> Option<(usize, usize)> {
    // Each byte is taken for a tag, by vectors. From one element to the next is then only a load.
    let steps: [u8; BLOCK] = core::array::from_fn(|at| match block[at] & 3 {
        0 => (block[at] >> 2) + 2,
        kind => kind + 1,
    });
    let (last, mut at) = (output.len().checked_sub(STEP)?, 0);
    while at < BLOCK {
        let (tag, literal) = (block[at], block[at + 1..].first_chunk::<STEP>()?);
        let Short { len, mask, high } = SHORT[usize::from(tag)];
        let distance = usize::from(high | mask & u16::from_le_bytes([literal[0], literal[1]]));
        if written > last || distance > written || distance < len as usize {
            let read;
            (read, written) = element(input, start + at, output, written)?;
            at = read - start;
            continue;
        }
        let earlier = output[written - distance..].first_chunk()?;
        let bytes = *select_unpredictable(tag & 3 == 0, literal, earlier);
        *output[written..].first_chunk_mut()? = bytes;
        (at, written) = (at + usize::from(steps[at]), written + len as usize);
    }
    Some((start + at, written))
}

/// Any one element.
#[inline]
fn element(input: &[u8], read: usize, output: &mut [u8], written: usize) -> Option<(usize, usize)> {
    let (tag, rest) = input[read..].split_first()?;
    let (kind, upper) = (usize::from(tag & 3), usize::from(tag >> 2));
    let (len, high) = if kind == 1 { (4 + (upper & 7), upper >> 3 << 8) } else { (upper + 1, 0) };
    let number = |bytes: usize| {
        Some(rest.get(..bytes)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    if kind == 0 {
        let extra = len.saturating_sub(60);
        let len = if extra > 0 { number(extra)? + 1 } else { len };
        output.get_mut(written..written + len)?.copy_from_slice(rest.get(extra..extra + len)?);
        return Some((read + 1 + extra + len, written + len));
    }
    let extra = [0, 1, 2, 4][kind];
    let distance = Some(high | number(extra)?).filter(|&distance| distance > 0)?;
    let span = output.get_mut(written.checked_sub(distance)?..written + SLACK_BYTES)?;
    if distance >= STEP {
        for start in (0..len).step_by(STEP) {
            let bytes: [u8; STEP] = *span[start..].first_chunk()?;
            *span[start + distance..].first_chunk_mut()? = bytes;
        }
    } else {
        (0..len).for_each(|at| span[at + distance] = span[at]);
    }
    Some((read + 1 + extra, written + len))
}

#[cfg(test)]
mod tests {
    use alloc::vec;
    use alloc::vec::Vec;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn ours(input: &[u8], len: usize) -> Option<Vec<u8>> {
        let mut output = vec![0xee; len + SLACK_BYTES];
        (decompress(input, &mut output)? == len).then(|| output[..len].into())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_agrees_with_snap_on_good_and_damaged_input(
            words in vec(vec(any::<u8>(), 1..80), 1..6),
            picks in vec((any::<prop::sample::Index>(), 1..40_usize, 1..4_usize), 0..40),
            damage in vec(any::<(prop::sample::Index, u8)>(), 0..3),
        ) {
            let piece = |&(word, len, times): &(prop::sample::Index, usize, usize)| {
                let word = word.get(&words);
                word[..word.len().min(len * len / 16 + 1)].repeat(times)
            };
            let plain: Vec<u8> = picks.iter().flat_map(piece).collect();
            let mut packed = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut packed) = *byte);
            let mut theirs = vec![0; plain.len()];
            let len = snap::raw::Decoder::new().decompress(&packed, &mut theirs).ok();
            prop_assert_eq!(ours(&packed, plain.len()), (len == Some(plain.len())).then_some(theirs));
        }
    }
}
