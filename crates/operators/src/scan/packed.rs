//! Columns of unsigned integers of 1 to 32 bits, packed without gaps.

use crate::vector::Vector;
use crate::{Buffer, Memory, Result};

/// Values of `bits` bits each, the first in the lowest bits of the first byte, as Parquet has them.
///
/// A scan unpacks them in registers only (Willhalm et al., 2009).
///
/// ```
/// use sealstone_operators::scan::Packed;
/// use sealstone_operators::{Memory, Scan};
///
/// let months = [1, 12, 7, 3, 9];
/// let bytes = Packed::pack(&months, 4, &Memory::unlimited()).expect("they fit in 4 bits")?;
/// let column = Packed::new(&bytes, 4, months.len()).expect("the bytes hold 5 values");
/// assert_eq!(*Scan::packed(column).between(6, 9).row_ids()?, [2, 4]);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Packed<'a> {
    bytes: &'a [u8],
    bits: usize,
    pub(super) rows: usize,
}

impl<'a> Packed<'a> {
    /// Returns `None` unless `bits` is 1 to 32 and `bytes` holds at least `rows` values.
    pub fn new(bytes: &'a [u8], bits: u32, rows: usize) -> Option<Self> {
        let fits = rows.checked_mul(bits as usize)?.div_ceil(8) <= bytes.len();
        (fits && (1..=32).contains(&bits)).then_some(Self { bytes, bits: bits as usize, rows })
    }

    /// Packs `values`. Returns `None` unless `bits` is 1 to 32 and every value fits in it.
    pub fn pack(values: &[u32], bits: u32, memory: &Memory) -> Option<Result<Buffer<u8>>> {
        let fits =
            (1..=32).contains(&bits) && values.iter().all(|&value| u64::from(value) >> bits == 0);
        let pack = |mut bytes: Buffer<u8>| {
            // Eight values are a whole number of bytes.
            for (values, bytes) in values.chunks(8).zip(bytes.chunks_mut(bits as usize)) {
                let mut window = [0; 40];
                for (&value, first_bit) in values.iter().zip((0..).step_by(bits as usize)) {
                    let shifted = (u64::from(value) << (first_bit % 8)).to_le_bytes();
                    window[first_bit / 8..]
                        .iter_mut()
                        .zip(shifted)
                        .for_each(|(to, byte)| *to |= byte);
                }
                bytes.copy_from_slice(&window[..bytes.len()]);
            }
            bytes
        };
        fits.then(|| memory.buffer((values.len() * bits as usize).div_ceil(8)).map(pack))
    }

    /// The 64 values from `row` on, a multiple of 64. Those past the end are unspecified.
    #[inline(always)]
    pub(super) fn group(&self, vector: impl Vector, row: usize) -> [u32; 64] {
        vector.unpack_first(&self.bytes[row / 8 * self.bits..], self.bits)
    }
}
