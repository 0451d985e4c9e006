//! Random numbers that are a function of a seed and an index.

/// Value number `index` of the SplitMix64 generator started at a scrambled `seed`.
#[inline]
pub(super) fn random(seed: u64, index: u64) -> u64 {
    let mix = |mut z: u64| {
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    mix(mix(seed).wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// A random permutation of the numbers of `bits` bits, 2 to 64: a Feistel network.
#[inline]
pub(super) fn permute(seed: u64, bits: u32, value: u64) -> u64 {
    let low_bits = bits / 2;
    let (low_mask, high_mask) = ((1 << low_bits) - 1, (1 << (bits - low_bits)) - 1);
    let (mut low, mut high) = (value & low_mask, value >> low_bits);
    for round in [0, 2] {
        high ^= random(seed, low << 2 | round) & high_mask;
        low ^= random(seed, high << 2 | (round + 1)) & low_mask;
    }
    high << low_bits | low
}

/// A random permutation of `0..len`: walks a wider permutation's cycle until it is back in range.
#[inline]
pub(super) fn shuffle(seed: u64, len: u64, mut value: u64) -> u64 {
    let bits = len.next_power_of_two().ilog2().max(2);
    loop {
        value = permute(seed, bits, value);
        if value < len {
            return value;
        }
    }
}

/// A random number below `bound`.
#[inline]
pub(crate) fn below(seed: u64, index: u64, bound: u64) -> u64 {
    ((u128::from(random(seed, index)) * u128::from(bound)) >> 64) as u64
}
