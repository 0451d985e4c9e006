//! Runs of one value, and runs of values packed in a few bits each.

use sealstone_operators::Isa;
use sealstone_operators::pipelined::unpack;

use super::varint;

/// Fills `to` with values of `width` bits.
pub(crate) fn decode(isa: Isa, mut data: &[u8], width: u8, to: &mut [u32]) -> Option<()> {
    let (width, mut done) = (usize::from(width), 0);
    (width <= 32).then_some(())?;
    while done < to.len() {
        let (header, rest) = (varint(&mut data)?, &mut to[done..]);
        let count = usize::try_from(header >> 1).ok()?;
        if header & 1 == 0 {
            let bytes = data.split_off(..width.div_ceil(8))?;
            let value = bytes.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte));
            let len = count.min(rest.len());
            (value.unbounded_shr(width as u32) == 0).then(|| rest[..len].fill(value))?;
            done += len;
            continue;
        }
        let len = count.saturating_mul(8).min(rest.len());
        // Some writers leave out the bytes of values that are not there.
        (data.len() >= (len * width).div_ceil(8)).then_some(())?;
        // What is written past the run is overwritten by the next.
        let (groups, tail) = rest.as_chunks_mut();
        let whole = groups.len().min(len.div_ceil(64));
        unpack(isa, data, width, &mut groups[..whole]);
        if len > 64 * whole {
            let mut last = [[0; 64]];
            unpack(isa, &data[8 * width * whole..], width, &mut last);
            tail.copy_from_slice(&last[0][..tail.len()]);
        }
        data = &data[data.len().min(len.div_ceil(8) * width)..];
        done += len;
    }
    Some(())
}
