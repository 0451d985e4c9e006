//! A bitonic sort in which every comparison puts the lesser row first.
//!
//! Two sorted runs are merged by comparing one with the other reversed, and then cleaning each half.
//! Rows beyond the end would be the greatest and never move, so their comparisons are left out, and
//! any length will do. The recursion is depth first, so that a run is finished while it is in a cache.

use chacha20::rand_core::Rng;

use super::Records;
use super::lanes::{Eight, Lanes};
use super::random::generator;
use crate::vector::vectorise;
use crate::{Context, Isa, Result};

/// Half of the L1 cache. Within this much, a kernel goes through the network layer by layer.
const LEAF_BYTES: usize = 16 << 10;

impl Records {
    /// Puts the rows in the order of their first `key_words` words, the first of which counts most.
    /// Rows with equal keys come in no particular order.
    ///
    /// # Panics
    ///
    /// Unless `key_words` is from 1 to the width.
    pub fn sort(&mut self, key_words: usize, context: &Context<'_>) -> Result<()> {
        let (network, width) = (self.network(key_words, context.isa()), self.width);
        let groups = self.words.len() / width;
        let task =
            (groups / (8 * context.threads())).max(4 * network.leaf_groups).next_power_of_two();
        context
            .for_each_in("sort", self.words.chunks_mut(task * width), |run| network.sort(run))?;
        for run in (0..).map(|level| task << level).take_while(|&run| run < groups) {
            for half in (0..).map(|level| run >> level).take_while(|&half| half >= task) {
                let pairs = halves(&mut self.words, half * width).flat_map(|(lower, upper)| {
                    let mut lower = lower.chunks_mut(task / 2 * width);
                    let partner =
                        move || if half == run { lower.next_back() } else { lower.next() };
                    core::iter::from_fn(partner).zip(upper.chunks_mut(task / 2 * width))
                });
                context.for_each_in("sort", pairs, |(lower, upper)| {
                    network.order(lower, upper, half == run)
                })?;
            }
            context.for_each_in("sort", self.words.chunks_mut(task * width), |run| {
                network.clean(run)
            })?;
        }
        Ok(())
    }

    /// Puts the rows in a secret, random order, by sorting them on words that replace their first.
    pub fn shuffle(&mut self, context: &Context<'_>) -> Result<()> {
        let mut random = generator(context)?;
        self.change_column(0, |_, word| *word = random.next_u64());
        self.sort(1, context)
    }

    /// As [`sort`](Self::sort), on this thread.
    pub(super) fn sort_here(&mut self, key_words: usize, isa: Isa) -> Result<()> {
        self.network(key_words, isa).sort(&mut self.words)
    }

    fn network(&mut self, key_words: usize, isa: Isa) -> Network {
        assert!(key_words > 0, "a key has a word");
        (0..key_words).for_each(|column| self.pad(column, u64::MAX));
        let leaf_groups = 1 << (LEAF_BYTES / size_of::<Eight>() / self.width).max(1).ilog2();
        Network { isa, shape: Shape { width: self.width, key_words }, leaf_groups }
    }
}

/// Both halves of each run of twice `half` vectors that has a second.
#[inline(always)]
fn halves(words: &mut [Eight], half: usize) -> impl Iterator<Item = (&mut [Eight], &mut [Eight])> {
    words.chunks_mut(2 * half).filter_map(move |run| run.split_at_mut_checked(half))
}

struct Network {
    isa: Isa,
    shape: Shape,
    leaf_groups: usize,
}

/// Calls a method of [`Shape`]. The loops over a row's words vanish for that of 32-bit tuples.
macro_rules! kernel {
    ($network:expr, $method:ident($($argument:expr),+)) => {
        Ok(match $network.shape {
            Shape::NARROW => vectorise!($network.isa, |lanes| Shape::NARROW.$method(lanes, $($argument),+)),
            shape => vectorise!($network.isa, |lanes| shape.$method(lanes, $($argument),+)),
        })
    };
}

impl Network {
    fn split<'a>(&self, run: &'a mut [Eight]) -> Result<[&'a mut [Eight]; 2], &'a mut [Eight]> {
        match run.len() / self.shape.width {
            groups if groups <= self.leaf_groups => Err(run),
            groups => {
                Ok(run.split_at_mut(groups.next_power_of_two() / 2 * self.shape.width).into())
            }
        }
    }

    fn sort(&self, run: &mut [Eight]) -> Result<()> {
        match self.split(run) {
            Err(leaf) => self.leaf(leaf, true),
            Ok([lower, upper]) => {
                self.sort(lower).and(self.sort(upper)).and(self.order(lower, upper, true))?;
                self.clean(lower).and(self.clean(upper))
            }
        }
    }

    /// Sorts a bitonic run.
    fn clean(&self, run: &mut [Eight]) -> Result<()> {
        match self.split(run) {
            Err(leaf) => self.leaf(leaf, false),
            Ok([lower, upper]) => {
                self.order(lower, upper, false).and(self.clean(lower)).and(self.clean(upper))
            }
        }
    }

    fn leaf(&self, run: &mut [Eight], is_unsorted: bool) -> Result<()> {
        kernel!(self, leaf(run, is_unsorted))
    }

    fn order(&self, lower: &mut [Eight], upper: &mut [Eight], is_reversed: bool) -> Result<()> {
        kernel!(self, order(lower, upper, is_reversed))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Shape {
    width: usize,
    key_words: usize,
}

impl Shape {
    const NARROW: Self = Self { width: 2, key_words: 1 };

    #[inline(always)]
    fn leaf(self, lanes: impl Lanes, run: &mut [Eight], is_unsorted: bool) {
        let last = (run.len() / self.width).next_power_of_two();
        if is_unsorted {
            for group in run.chunks_exact_mut(self.width) {
                self.within::<1>(lanes, group);
                self.within::<3>(lanes, group);
                self.within::<1>(lanes, group);
                self.within::<7>(lanes, group);
                self.within::<2>(lanes, group);
                self.within::<1>(lanes, group);
            }
        }
        let mut merged = if is_unsorted { 2 } else { last };
        while merged <= last {
            let mut half = merged / 2;
            while half > 0 {
                for (lower, upper) in halves(run, half * self.width) {
                    self.order(lanes, lower, upper, is_unsorted && 2 * half == merged);
                }
                half /= 2;
            }
            for group in run.chunks_exact_mut(self.width) {
                self.within::<4>(lanes, group);
                self.within::<2>(lanes, group);
                self.within::<1>(lanes, group);
            }
            merged *= 2;
        }
    }

    /// Compares each row of `upper` with the one as far from the start of `lower`, or from its end.
    #[inline(always)]
    fn order<L: Lanes>(
        self,
        lanes: L,
        lower: &mut [Eight],
        upper: &mut [Eight],
        is_reversed: bool,
    ) {
        let mut start = 0;
        while start < upper.len() {
            let upper = &mut upper[start..][..self.width];
            if is_reversed {
                let end = lower.len() - start;
                self.between::<L, true>(lanes, &mut lower[end - self.width..end], upper);
            } else {
                self.between::<L, false>(lanes, &mut lower[start..][..self.width], upper);
            }
            start += self.width;
        }
    }

    /// Compare-and-swap, of eight rows with eight others.
    #[inline(always)]
    fn between<L: Lanes, const IS_REVERSED: bool>(
        self,
        lanes: L,
        lower: &mut [Eight],
        upper: &mut [Eight],
    ) {
        macro_rules! turned {
            ($words:expr) => {
                if IS_REVERSED { lanes.partners::<7>($words) } else { $words }
            };
        }
        let mut column = self.key_words - 1;
        let mut swaps = lanes.less(turned!(lanes.load(&upper[column])), lanes.load(&lower[column]));
        while column > 0 {
            column -= 1;
            swaps = lanes.less_or(
                turned!(lanes.load(&upper[column])),
                lanes.load(&lower[column]),
                swaps,
            );
        }
        for (lower, upper) in lower.iter_mut().zip(upper) {
            let (a, b) = (lanes.load(lower), turned!(lanes.load(upper)));
            (*lower, *upper) = (
                lanes.store(lanes.select(swaps, b, a)),
                lanes.store(turned!(lanes.select(swaps, a, b))),
            );
        }
    }

    /// Compare-and-swap, of each row `i` of a group with row `i ^ PARTNER`.
    #[inline(always)]
    fn within<const PARTNER: usize>(self, lanes: impl Lanes, group: &mut [Eight]) {
        // Both lanes of a pair make the same comparison.
        macro_rules! upper_and_lower {
            ($column:expr) => {{
                let own = lanes.load(&group[$column]);
                let other = lanes.partners::<PARTNER>(own);
                (lanes.interleave::<PARTNER>(other, own), lanes.interleave::<PARTNER>(own, other))
            }};
        }
        let mut column = self.key_words - 1;
        let (upper, lower) = upper_and_lower!(column);
        let mut swaps = lanes.less(upper, lower);
        while column > 0 {
            column -= 1;
            let (upper, lower) = upper_and_lower!(column);
            swaps = lanes.less_or(upper, lower, swaps);
        }
        for words in group {
            let own = lanes.load(words);
            *words = lanes.store(lanes.select(swaps, lanes.partners::<PARTNER>(own), own));
        }
    }
}
