//! The aggregates of an oblivious grouping, none of which branches on a value.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::{MAX_DIGITS, Type};
use sealstone_operators::oblivious::Choice;
use sealstone_protocol::fixed::{decode_exact, encode_exact};

const SIGN: u64 = 1 << 63;
const MAX_SUM: u128 = 10_u128.pow(MAX_DIGITS as u32) - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    Count,
    Sum,
    Mean,
    Min,
    Max,
}

/// The aggregate of the rows of one group so far.
pub(super) struct Accumulator {
    function: Function,
    is_float: bool,
    /// What an exact cell is divided by, to give its value.
    unit: f64,
    count: u64,
    /// An extreme, the bits of a sum of floats, or the halves of an exact sum.
    state: Vec<u64>,
    has_overflowed: Choice,
}

#[inline]
fn halves(cell: i128) -> [u64; 2] {
    [(cell >> 64) as u64, cell as u64]
}

#[inline]
fn is_finite(bits: u64) -> Choice {
    Choice::less(bits & !SIGN, f64::INFINITY.to_bits())
}

/// A word that sorts as a float does, with NaN above all numbers.
#[inline]
fn rank_of_float(bits: u64) -> u64 {
    let is_nan = Choice::less(f64::INFINITY.to_bits(), bits & !SIGN);
    (Choice::of_bit(bits >> 63) & !is_nan).select(!bits, bits | SIGN)
}

/// The compiler's own conversions from 128 bits, and from 64 without a sign, may branch.
#[inline]
fn float_of_exact(cell: i128) -> f64 {
    let sign = cell >> 127;
    let magnitude = (cell ^ sign).wrapping_sub(sign);
    let quarters = [96, 64, 32, 0].map(|shift| f64::from((magnitude >> shift) as u32));
    let float = quarters.iter().fold(0.0, |high, low| high * (1_u64 << 32) as f64 + low);
    f64::from_bits(float.to_bits() | sign as u64 & SIGN)
}

impl Accumulator {
    /// Its input has this `kind`, and so many `words`.
    pub(super) fn new(function: Function, kind: Type, words: usize) -> Self {
        let words = match function {
            Function::Count => 0,
            Function::Sum | Function::Mean if !kind.is_float() => 2,
            _ => words,
        };
        let scale = if let Type::Decimal(scale) = kind { scale } else { 0 };
        Self {
            function,
            is_float: kind.is_float(),
            unit: 10_u128.pow(scale.into()) as f64,
            count: 0,
            state: vec![0; words],
            has_overflowed: Choice::NO,
        }
    }

    /// The length of its result.
    pub(super) fn words(&self) -> usize {
        if matches!(self.function, Function::Count | Function::Mean) { 1 } else { self.state.len() }
    }

    /// Takes the next row, with which a new group starts unless the last one `goes_on`.
    #[inline]
    pub(super) fn add(&mut self, goes_on: Choice, has_value: Choice, value: &[u64]) {
        self.count = goes_on.keep(self.count);
        self.state.iter_mut().for_each(|word| *word = goes_on.keep(*word));
        self.has_overflowed = goes_on & self.has_overflowed;
        match self.function {
            Function::Count => {}
            Function::Sum | Function::Mean if self.is_float => {
                let sum = (f64::from_bits(self.state[0]) + f64::from_bits(value[0])).to_bits();
                let overflows = is_finite(self.state[0]) & is_finite(value[0]) & !is_finite(sum);
                (self.state[0], self.has_overflowed) = (sum, self.has_overflowed | overflows);
            }
            Function::Sum | Function::Mean => {
                let [high, low] = halves(decode_exact(value)).map(|half| has_value.keep(half));
                let sum = halves(self.sum().wrapping_add(i128::from(high) << 64 | i128::from(low)));
                let overflows = Choice::of_bit(((self.state[0] ^ sum[0]) & (high ^ sum[0])) >> 63);
                self.has_overflowed = self.has_overflowed | overflows;
                self.state.copy_from_slice(&sum);
            }
            Function::Min | Function::Max => {
                let rank = |word| if self.is_float { rank_of_float(word) } else { word };
                let decide = |later, (&new, &old): (&u64, &u64)| {
                    let [a, b] =
                        if self.function == Function::Min { [new, old] } else { [old, new] }
                            .map(rank);
                    Choice::less(a, b) | Choice::equal(a, b) & later
                };
                let is_better = value.iter().zip(&self.state).rfold(Choice::NO, decide);
                let replaces = has_value & (is_better | Choice::equal(self.count, 0));
                self.state
                    .iter_mut()
                    .zip(value)
                    .for_each(|(old, &new)| *old = replaces.select(new, *old));
            }
        }
        self.count = self.count.wrapping_add(has_value.bit());
    }

    #[inline]
    fn sum(&self) -> i128 {
        i128::from(self.state[0]) << 64 | i128::from(self.state[1])
    }

    /// Whether its type has no room for its sum.
    #[inline]
    pub(super) fn overflows(&self) -> Choice {
        if self.is_float || !matches!(self.function, Function::Sum | Function::Mean) {
            return self.has_overflowed;
        }
        let [high, low] = halves(self.sum().wrapping_add_unsigned(MAX_SUM));
        let [max_high, max_low] = halves((2 * MAX_SUM) as i128);
        self.has_overflowed
            | Choice::less(max_high, high)
            | Choice::equal(max_high, high) & Choice::less(max_low, low)
    }

    /// Writes its result, and tells whether that is other than NULL.
    #[inline]
    pub(super) fn write(&self, to: &mut [u64]) -> Choice {
        match self.function {
            Function::Count => {
                encode_exact(self.count.into(), to);
                return !Choice::NO;
            }
            Function::Sum if !self.is_float => encode_exact(self.sum(), to),
            Function::Mean => {
                let sum = if self.is_float {
                    f64::from_bits(self.state[0])
                } else {
                    float_of_exact(self.sum()) / self.unit
                };
                to[0] = (sum / f64::from(self.count as u32)).to_bits();
            }
            _ => to.copy_from_slice(&self.state),
        }
        Choice::less(0, self.count)
    }
}
