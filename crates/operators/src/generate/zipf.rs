//! Zipf's distribution by rejection-inversion (Hörmann and Derflinger, 1996), which needs no table.

use super::random::random;

/// Ranks from 1 to `ranks`, with probabilities in proportion to `rank^-exponent`.
pub(super) struct Zipf {
    ranks: f64,
    exponent: f64,
    /// The range of the integral of `x^-exponent` that is sampled.
    areas: (f64, f64),
}

impl Zipf {
    pub(super) fn new(ranks: u32, exponent: f64) -> Self {
        let zipf = Self { ranks: ranks.into(), exponent, areas: (0.0, 0.0) };
        Self { areas: (zipf.integral(1.5) - 1.0, zipf.integral(zipf.ranks + 0.5)), ..zipf }
    }

    /// A rank less one.
    pub(super) fn sample(&self, seed: u64) -> u64 {
        let accepted = (0..).find_map(|attempt| {
            let (area, x, rank) =
                self.invert((random(seed, attempt) >> 11) as f64 / (1_u64 << 53) as f64);
            // The upper half of a rank's interval is always accepted, which saves half the work.
            let is_accepted =
                x >= rank || area >= self.integral(rank + 0.5) - libm::pow(rank, -self.exponent);
            is_accepted.then_some(rank as u64 - 1)
        });
        accepted.expect("the attempts never end")
    }

    /// The rank, less one, below which about `share` of the samples lie.
    pub(super) fn quantile(&self, share: f64) -> u64 {
        self.invert(share).2 as u64 - 1
    }

    /// The area at `share` of the range, the point where the integral has it, and its rank.
    fn invert(&self, share: f64) -> (f64, f64, f64) {
        let area = self.areas.0 + share * (self.areas.1 - self.areas.0);
        let power = 1.0 - self.exponent;
        let x = libm::exp(if power == 0.0 {
            area
        } else {
            libm::log1p((area * power).max(-1.0)) / power
        });
        (area, x, libm::round(x).clamp(1.0, self.ranks))
    }

    /// The integral of `x^-exponent` from 1 to `x`.
    fn integral(&self, x: f64) -> f64 {
        let (power, log) = (1.0 - self.exponent, libm::log(x));
        if power == 0.0 { log } else { libm::expm1(power * log) / power }
    }
}
