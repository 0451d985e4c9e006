//! Where the rows of a join go.

use core::iter::Sum;
use core::num::Wrapping;

use crate::vector::vectorise;
use crate::{Isa, Key, Result, Tuple};

/// Receives one worker's rows of a join, in bounded chunks. An error ends the join.
///
/// ```
/// use sealstone_operators::join::Sink;
/// use sealstone_operators::{Join, Result, Tuple};
///
/// struct Revenue(u64);
///
/// impl Sink<u32> for Revenue {
///     fn pairs(&mut self, prices: &[u32], amounts: &[u32]) -> Result<()> {
///         self.0 += prices.iter().zip(amounts).map(|(&p, &a)| u64::from(p * a)).sum::<u64>();
///         Ok(())
///     }
///
///     fn lone(&mut self, _prices: &[u32]) -> Result<()> {
///         Ok(())
///     }
/// }
///
/// let parts = [Tuple { key: 1, payload: 250 }, Tuple { key: 2, payload: 40 }];
/// let sales = [Tuple { key: 2, payload: 3 }, Tuple { key: 1, payload: 1 }];
/// let sinks = Join::new(&parts, &sales).feed(|| Revenue(0))?;
/// assert_eq!(sinks.iter().map(|sink| sink.0).sum::<u64>(), 370);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
pub trait Sink<K: Key>: Send {
    /// Takes matches: payload `left[i]` belongs with payload `right[i]`.
    fn pairs(&mut self, left: &[K], right: &[K]) -> Result<()>;

    /// Takes the payloads of left rows that come without a right row: every row of a semi or anti
    /// join, and the unmatched rows of a left join.
    fn lone(&mut self, left: &[K]) -> Result<()>;

    /// Takes the matches of every tuple of `left` with every tuple of `right`, which is how a join
    /// reports a frequent key. The default spells them out to [`pairs`](Self::pairs).
    fn product(&mut self, left: &[Tuple<K>], right: &[Tuple<K>]) -> Result<()> {
        // Small, because this is also called for a single match.
        const CHUNK_ROWS: usize = 64;
        let (mut lefts, mut rights) = ([K::zeroed(); CHUNK_ROWS], [K::zeroed(); CHUNK_ROWS]);
        let mut len = 0;
        for left in left {
            for right in right {
                (lefts[len], rights[len]) = (left.payload, right.payload);
                len += 1;
                if len == CHUNK_ROWS {
                    self.pairs(&lefts, &rights)?;
                    len = 0;
                }
            }
        }
        self.pairs(&lefts[..len], &rights[..len])
    }

    #[doc(hidden)]
    fn tally(&mut self) -> Option<&mut u64> {
        None
    }
}

/// A function, and the state that it works on.
pub(super) struct Visit<S, F> {
    pub(super) state: S,
    pub(super) take: F,
}

impl<K: Key, S: Send, F: Fn(&mut S, &[K], Option<&[K]>) -> Result<()> + Send> Sink<K>
    for Visit<S, F>
{
    fn pairs(&mut self, left: &[K], right: &[K]) -> Result<()> {
        (self.take)(&mut self.state, left, Some(right))
    }

    fn lone(&mut self, left: &[K]) -> Result<()> {
        (self.take)(&mut self.state, left, None)
    }
}

#[derive(Default)]
pub(super) struct Count(pub(super) u64);

impl<K: Key> Sink<K> for Count {
    fn pairs(&mut self, left: &[K], _right: &[K]) -> Result<()> {
        self.lone(left)
    }

    fn lone(&mut self, left: &[K]) -> Result<()> {
        self.0 += left.len() as u64;
        Ok(())
    }

    fn product(&mut self, left: &[Tuple<K>], right: &[Tuple<K>]) -> Result<()> {
        self.0 += left.len() as u64 * right.len() as u64;
        Ok(())
    }

    fn tally(&mut self) -> Option<&mut u64> {
        Some(&mut self.0)
    }
}

/// The number of rows of a join, and a checksum of their payloads that ignores their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Summary {
    /// The number of rows.
    pub rows: u64,
    /// The sum, modulo 2^64, of `(left + 1) × (right + 2)` over the matches and of `left + 1` over
    /// the lone rows. Unlike a sum of payloads, it changes when two rows swap partners or sides.
    pub checksum: u64,
}

impl Summary {
    /// The summary of a single row.
    #[inline]
    pub fn of_row(left: u64, right: Option<u64>) -> Self {
        let right = right.map_or(1, |right| right.wrapping_add(2));
        Self { rows: 1, checksum: left.wrapping_add(1).wrapping_mul(right) }
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, checksum: self.checksum.wrapping_add(other.checksum) }
    }
}

impl Sum for Summary {
    #[inline]
    fn sum<I: Iterator<Item = Self>>(summaries: I) -> Self {
        summaries.fold(Self::default(), Self::plus)
    }
}

pub(super) struct Summarise {
    pub(super) isa: Isa,
    pub(super) summary: Summary,
}

impl Summarise {
    fn add(&mut self, summary: Summary) -> Result<()> {
        self.summary = self.summary.plus(summary);
        Ok(())
    }
}

impl<K: Key> Sink<K> for Summarise {
    fn pairs(&mut self, left: &[K], right: &[K]) -> Result<()> {
        let rows = left.len() as u64;
        let checksum = vectorise!(self.isa, |_| checksum(left, right));
        self.add(Summary { rows, checksum })
    }

    fn lone(&mut self, left: &[K]) -> Result<()> {
        self.add(left.iter().map(|&left| Summary::of_row(left.into(), None)).sum())
    }

    /// The sum of all products is the product of the sums.
    fn product(&mut self, left: &[Tuple<K>], right: &[Tuple<K>]) -> Result<()> {
        let left: Summary = left.iter().map(|l| Summary::of_row(l.payload.into(), None)).sum();
        let right: Summary = right.iter().map(|r| Summary::of_row(0, Some(r.payload.into()))).sum();
        let checksum = left.checksum.wrapping_mul(right.checksum);
        self.add(Summary { rows: left.rows * right.rows, checksum })
    }
}

/// The checksum of pairs, multiplied out so that 32-bit payloads need only a 32-bit multiplication.
#[inline(always)]
fn checksum<K: Key>(left: &[K], right: &[K]) -> u64 {
    let mut sums = [0, 0, 0].map(Wrapping);
    let mut add = |left: u64, right: u64| {
        sums[0] += left.wrapping_mul(right);
        sums[1] += left;
        sums[2] += right;
    };
    // Read as halves of 64-bit words, narrow payloads are widened without a shuffle.
    let paired = if K::BITS == 32 { left.len() / 2 * 2 } else { 0 };
    let words = |payloads| bytemuck::cast_slice::<K, u8>(payloads).as_chunks::<8>().0;
    for (&left, &right) in words(&left[..paired]).iter().zip(words(&right[..paired])) {
        let (left, right) = (u64::from_ne_bytes(left), u64::from_ne_bytes(right));
        add(left & 0xffff_ffff, right & 0xffff_ffff);
        add(left >> 32, right >> 32);
    }
    left.iter().zip(right).skip(paired).for_each(|(&left, &right)| add(left.into(), right.into()));
    let [products, lefts, rights] = sums;
    (products + (lefts + Wrapping(left.len() as u64)) * Wrapping(2) + rights).0
}
