//! Makes one integer of a key that has several.

use alloc::vec::Vec;

use super::Integer;
use crate::Isa;

/// Gives each key within some ranges its own *code*, from 0 on. Each part's offset from its least value
/// is a digit of that, so equal codes mean equal keys, and dense keys have dense codes.
///
/// ```
/// use sealstone_operators::Isa;
/// use sealstone_operators::batch::Coding;
///
/// let coding = Coding::new([[2020, 2029], [1, 12]]).expect("there are only 120 codes");
/// let (mut codes, mut found) = ([0; 3], [1; 3]);
/// coding.append(Isa::best(), 0, &[2020_i32, 2021, 1999], &mut codes, &mut found);
/// coding.append(Isa::best(), 1, &[3_u8, 1, 1], &mut codes, &mut found);
/// assert_eq!((&codes[..2], found), (&[2, 12][..], [1, 1, 0]));
/// ```
#[derive(Clone, Debug)]
pub struct Coding {
    ranges: Vec<[i128; 2]>,
    codes: u128,
}

impl Coding {
    /// For the least and the greatest value of each part. `None` if the codes would need over 64 bits.
    pub fn new(ranges: impl IntoIterator<Item = [i128; 2]>) -> Option<Self> {
        let ranges = Vec::from_iter(ranges);
        let codes = ranges.iter().try_fold(1_u128, |codes, &[min, max]| {
            codes.checked_mul(max.abs_diff(min).checked_add(1)?)
        });
        codes.filter(|&codes| codes <= 1 << 64).map(|codes| Self { ranges, codes })
    }

    /// The number of codes.
    pub fn codes(&self) -> u128 {
        self.codes
    }

    /// Appends the digit of `part` to each row's code, and clears `found` where its value is out of range.
    /// Start with codes of 0 and flags of 1, and take the parts in order.
    ///
    /// # Panics
    ///
    /// If there is no such part, or the slices differ in length.
    pub fn append<T: Integer>(
        &self,
        isa: Isa,
        part: usize,
        values: &[T],
        codes: &mut [u64],
        found: &mut [u8],
    ) {
        assert!(values.len() == codes.len() && values.len() == found.len());
        let [min, max] = self.ranges[part];
        let (Ok(low), Ok(high)) =
            (T::try_from(min.max(T::MIN.into())), T::try_from(max.min(T::MAX.into())))
        else {
            return found.fill(0);
        };
        let (least, base) = (min as u64, (max.abs_diff(min) as u64).wrapping_add(1));
        let rows = codes.iter_mut().zip(found).zip(values);
        isa.enable(
            #[inline(always)]
            move || {
                for ((code, found), &value) in rows {
                    *code = code
                        .wrapping_mul(base)
                        .wrapping_add((value.into() as u64).wrapping_sub(least));
                    *found &= u8::from((low <= value) & (value <= high));
                }
            },
        );
    }
}
