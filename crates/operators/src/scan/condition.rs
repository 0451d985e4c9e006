//! What a scan asks of each value.

use core::cmp::Ordering;

use super::Value;
use crate::Input;
use crate::vector::Vector;

/// How a value must relate to the one in the same row of another column.
///
/// As in IEEE 754, NaN is unequal to everything, and neither less nor greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `==`
    Equal,
    /// `!=`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

#[derive(Clone, Copy)]
pub(super) enum Condition<'a, T> {
    Between(T, T),
    OneOf(&'a [T]),
    Compare(Comparison, Input<'a, T>),
}

/// Whether any value lies between the two.
pub(super) fn is_range<T: Value>(low: T, high: T) -> bool {
    low.partial_cmp(&high).is_some_and(Ordering::is_le)
}

#[inline(always)]
pub(super) fn one_of<T: Value>(vector: impl Vector, values: &[T; 64], set: &[T]) -> u64 {
    let mut mask = 0;
    for &member in set {
        mask |= if is_range(member, member) { vector.between(values, member, member) } else { 0 };
    }
    mask
}

#[inline(always)]
pub(super) fn compare<T: Value>(
    vector: impl Vector,
    values: &[T; 64],
    how: Comparison,
    others: &[T; 64],
) -> u64 {
    macro_rules! mask_where {
        ($operator:tt) => {{
            let mut flags = [0_u8; 64];
            for index in 0..64 {
                flags[index] = u8::from(values[index] $operator others[index]);
            }
            vector.between(&flags, 1, 1)
        }};
    }
    match how {
        Comparison::Equal => mask_where!(==),
        Comparison::NotEqual => mask_where!(!=),
        Comparison::Less => mask_where!(<),
        Comparison::LessOrEqual => mask_where!(<=),
        Comparison::Greater => mask_where!(>),
        Comparison::GreaterOrEqual => mask_where!(>=),
    }
}
