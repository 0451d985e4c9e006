//! Estimates how much slower a phase is in an enclave, from its accesses and its working set.
//!
//! Section 7 of Lutsch et al. tabulates that for data within and beyond the cache. Here the table
//! is filled in between from their micro-benchmarks. Their joins play no part in it, and so show
//! its error.

use super::results::{Point, Source};
use super::setting::Setting;

/// The size of the paper's shared hash table, from its section 4.1.
const PUBLISHED_TABLE_BYTES: u64 = 256 << 20;
/// The radix join keeps what it touches at random within the L2 cache.
const CACHED_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pattern {
    /// Reads whose places do not depend on one another.
    RandomRead,
    /// Each write goes where the preceding read says.
    DependentWrite,
    /// The same, with the reads of a group before its writes.
    UnrolledWrite,
}

impl Pattern {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::RandomRead => "random reads",
            Self::DependentWrite => "dependent writes",
            Self::UnrolledWrite => "unrolled writes",
        }
    }
}

/// The estimate for one phase that was measured without an enclave.
pub(super) struct Estimate<'a> {
    pub(super) source: &'a Source,
    pub(super) plain: &'a Point,
    pub(super) join: &'static str,
    pub(super) pattern: Pattern,
    pub(super) working_set_bytes: u64,
    pub(super) slowdown: f64,
    /// Known only from SGX hardware.
    pub(super) measured: Option<f64>,
}

impl Estimate<'_> {
    /// As a percentage of what was measured.
    pub(super) fn error(&self) -> Option<f64> {
        self.measured.map(|measured| 100.0 * (self.slowdown / measured - 1.0))
    }
}

/// Those of every phase of `rho` and `pht` that `source` has.
pub(super) fn estimates<'a>(source: &'a Source, published: &Source) -> Vec<Estimate<'a>> {
    let mut all = Vec::new();
    for (experiment, join) in [("radix-phases", "rho"), ("shared-hash-phases", "pht")] {
        for plain in
            source.points_of(experiment).filter(|point| point.place.setting == Setting::Plain)
        {
            let pattern = match (&*plain.place.x, &*plain.place.series) {
                ("probe", _) => Pattern::RandomRead,
                (_, "unrolled") => Pattern::UnrolledWrite,
                _ => Pattern::DependentWrite,
            };
            let table_bytes = plain.scratch_bytes.unwrap_or(PUBLISHED_TABLE_BYTES);
            let working_set_bytes = if join == "pht" { table_bytes } else { CACHED_BYTES };
            let slowdown = slowdown(pattern, working_set_bytes, published);
            let measured = measured(source, plain).filter(|_| source.runtime == "hw");
            all.push(Estimate {
                source,
                plain,
                join,
                pattern,
                working_set_bytes,
                slowdown,
                measured,
            });
        }
    }
    all
}

/// Store bypass and encrypted memory are taken to slow a loop independently.
fn slowdown(pattern: Pattern, working_set_bytes: u64, published: &Source) -> f64 {
    let memory = |access| along(published, "random-access", access, working_set_bytes as f64);
    let stores = |factor| along(published, "histogram", "scalar", factor);
    match pattern {
        Pattern::RandomRead => memory("read"),
        Pattern::DependentWrite => memory("write") * stores(1.0),
        Pattern::UnrolledWrite => memory("write") * stores(9.0),
    }
}

fn measured(source: &Source, plain: &Point) -> Option<f64> {
    Some(source.beside(&plain.place, Setting::Inside)?.mean() / plain.mean())
}

/// The published slowdown of a series at `x`: linear in log x between its points, level beyond
/// them, and never a gain.
fn along(published: &Source, experiment: &str, series: &str, x: f64) -> f64 {
    let knots: Vec<(f64, f64)> = published
        .points_of(experiment)
        .filter(|point| point.place.series == series && point.place.setting == Setting::Plain)
        .filter_map(|point| {
            Some((point.place.x.parse::<f64>().ok()?.ln(), measured(published, point)?.max(1.0)))
        })
        .collect();
    let x = x.ln().clamp(knots[0].0, knots[knots.len() - 1].0);
    let after = knots.partition_point(|knot| knot.0 < x).max(1);
    let [(x0, y0), (x1, y1)] = [knots[after - 1], knots[after]];
    y0 + (y1 - y0) * (x - x0) / (x1 - x0)
}

#[cfg(test)]
mod tests {
    use super::super::published;
    use super::*;

    /// The paper's table: nothing, nothing and 225% in the cache, and up to 200% and 800% beyond it.
    #[test]
    fn the_model_agrees_with_the_papers_table() {
        let published = published::source();
        for (pattern, bytes, expected) in [
            (Pattern::RandomRead, 0, 1.0..1.01),
            (Pattern::UnrolledWrite, 32 << 10, 1.0..1.05),
            (Pattern::DependentWrite, 32 << 10, 2.9..3.25),
            (Pattern::RandomRead, 8 << 30, 2.8..3.0),
            (Pattern::DependentWrite, 8 << 30, 8.0..9.0),
            // Halfway between 1.46 and 1.99.
            (Pattern::RandomRead, 128 << 20, 1.72..1.73),
        ] {
            let estimate = slowdown(pattern, bytes, &published);
            assert!(expected.contains(&estimate), "{}: {estimate}", pattern.name());
        }
    }
}
