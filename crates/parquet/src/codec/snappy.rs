//! Snappy's raw format: literals, and copies of what came before.

use crate::encoding::varint;

/// The output must have this much to spare, so that copies can be of fixed lengths.
pub(super) const SLACK_BYTES: usize = 64;
const STEP: usize = 16;

/// For each tag: its element's length, above the high bits of the distance of a short copy. A long
/// literal has 61 to 64.
const ELEMENTS: [(u8, u16); 256] = {
    let (mut elements, mut tag) = ([(0, 0); 256], 0);
    while tag < 256 {
        elements[tag] = match tag & 3 {
            1 => (4 + (tag as u8 >> 2 & 7), (tag as u16 >> 5) << 8),
            _ => (1 + (tag as u8 >> 2), 0),
        };
        tag += 1;
    }
    elements
};

/// Returns the length of the data, which must be that of `output` without its slack.
pub(super) fn decompress(mut input: &[u8], output: &mut [u8]) -> Option<usize> {
    let end = output.len().checked_sub(SLACK_BYTES)?;
    (varint(&mut input)? == end as u64).then_some(())?;
    let (mut read, mut written) = (0, 0);
    while read < input.len() {
        (read, written) = short_elements(input, read, &mut output[..end + STEP], written);
        if read < input.len() {
            (read, written) = element(input, read, output, written)?;
        }
        (written <= end).then_some(())?;
    }
    Some(written)
}

/// Goes on while elements have at most 16 bytes and do not overlap themselves, as most do. Literals
/// and copies alternate at random, so both take the same path, without a branch between them.
#[inline]
fn short_elements(
    input: &[u8],
    mut read: usize,
    output: &mut [u8],
    mut written: usize,
) -> (usize, usize) {
    while let Some(window) = input.get(read..).and_then(<[u8]>::first_chunk::<{ 1 + STEP }>)
        && let Some(last) = output.len().checked_sub(STEP).filter(|&last| written < last)
    {
        let (tag, literal) = (window[0], window.last_chunk::<STEP>().expect("it is longer"));
        let (kind, (len, high)) = (usize::from(tag & 3), ELEMENTS[usize::from(tag)]);
        let (len, low) = (usize::from(len), u16::from_le_bytes([window[1], window[2]]));
        let distance = usize::from(high | low & (0xffff_00ff_0000_u64 >> (16 * kind)) as u16);
        let is_literal = kind == 0;
        if (len > STEP) | (kind == 3) | (distance > written) | (!is_literal & (distance < len)) {
            break;
        }
        let earlier =
            output[(written - distance).min(last)..].first_chunk().expect("it is in range");
        let bytes = *core::hint::select_unpredictable(is_literal, literal, earlier);
        *output[written..].first_chunk_mut().expect("it is in range") = bytes;
        read += 1 + core::hint::select_unpredictable(is_literal, len, kind);
        written += len;
    }
    (read, written)
}

/// Any one element.
#[inline]
fn element(input: &[u8], read: usize, output: &mut [u8], written: usize) -> Option<(usize, usize)> {
    let (tag, rest) = input[read..].split_first()?;
    let (kind, (len, high)) = (usize::from(tag & 3), ELEMENTS[usize::from(*tag)]);
    let number = |bytes: usize| {
        Some(rest.get(..bytes)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let len = usize::from(len);
    if kind == 0 {
        let extra = len.saturating_sub(60);
        let len = if extra > 0 { number(extra)? + 1 } else { len };
        output.get_mut(written..written + len)?.copy_from_slice(rest.get(extra..extra + len)?);
        return Some((read + 1 + extra + len, written + len));
    }
    let extra = [0, 1, 2, 4][kind];
    let distance = Some(usize::from(high) | number(extra)?).filter(|&distance| distance > 0)?;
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
