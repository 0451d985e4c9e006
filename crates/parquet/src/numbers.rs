//! Numbers that are stored as strings of bytes.

/// A decimal's integer, if that has at most 128 bits.
#[inline]
pub(crate) fn big_endian(bytes: &[u8]) -> Option<i128> {
    let (padding, digits) = bytes.split_at(bytes.len().saturating_sub(16));
    let sign = *digits.first()? as i8 >> 7;
    let value = digits.iter().fold(i128::from(sign), |value, &byte| value << 8 | i128::from(byte));
    padding.iter().all(|&byte| byte == sign as u8).then_some(value)
}

/// The microseconds since 1970 of an `INT96`: nanoseconds of a day, and that day's Julian number.
/// Spark lets the sum wrap for its remotest years.
pub(crate) fn int96_micros([nanos @ .., a, b, c, d]: [u8; 12]) -> i64 {
    const JULIAN_1970: i64 = 2_440_588;
    let days = i64::from(i32::from_le_bytes([a, b, c, d])) - JULIAN_1970;
    days.wrapping_mul(86_400_000_000).wrapping_add(i64::from_le_bytes(nanos) / 1000)
}

/// A float of 16 bits.
pub(crate) fn half_float(bytes: [u8; 2]) -> f32 {
    let bits = u32::from(u16::from_le_bytes(bytes));
    let (sign, shifted) = (bits >> 15 << 31, (bits & 0x7fff) << 13);
    if bits & 0x7c00 == 0x7c00 {
        return f32::from_bits(sign | shifted | f32::INFINITY.to_bits());
    }
    // The biases of the exponents differ by 112.
    f32::from_bits(sign | shifted) * f32::from_bits((127 + 112) << 23)
}
