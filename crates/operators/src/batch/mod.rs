//! The operators for an engine, whose rows come a batch at a time and as columns.
//!
//! A [`JoinTable`] is built once, from key [`Column`]s. Any thread can then [`probe`](JoinTable::probe) it
//! with a batch, and take the result in pieces as large as its buffers.
//!
//! ```
//! use sealstone_operators::Context;
//! use sealstone_operators::batch::{Column, JoinTable, JoinType, NO_ROW};
//!
//! let (wards, floors) = (["north", "south", "east"], [1_i32, 2, 2]);
//! let table = JoinTable::new(JoinType::Full, &[Column::strings(&wards), Column::new(&floors)], &Context::default())?;
//!
//! // The floor of the last row is NULL.
//! let (wards, floors) = (["south", "north", "east"], [2_i64, 1, 2]);
//! let mut probe = table.probe(&[Column::strings(&wards), Column::new(&floors).with_validity(&[0b011], 0)])?;
//! let (mut left, mut right, mut rows) = ([0; 2], [0; 2], Vec::new());
//! while let len @ 1.. = probe.next(&mut left, &mut right) {
//!     rows.extend(left.into_iter().zip(right).take(len));
//! }
//! assert_eq!(rows, [(0, 1), (1, 0), (2, NO_ROW)]);
//! assert_eq!(Vec::from_iter(table.finish()), [2]);
//! # Ok::<(), sealstone_operators::Error>(())
//! ```
//!
//! An engine that has its own idea of a column can use the parts, as Sealstone's does. Each runs on the
//! calling thread unless it takes a [`Context`].
//!
//! | For | Use |
//! |---|---|
//! | Joining | [`Coding`], [`LookupTable`] and [`Prober`] |
//! | Grouping | [`add_to_groups`], [`add_floats_to_groups`], [`min_of_groups`], [`store_at`] and [`set_bits`] |
//! | Ordering | [`sort`] and [`partition`] |
//! | Scanning | [`mark_between`], [`positions`], [`unpack`] and [`prefetch`] |

mod coding;
mod column;
mod dictionary;
mod groups;
mod index;
mod join_table;
mod masks;
mod probe;
mod ranks;
mod repeats;

use crate::partition::{Radix, histogram, scatter};
use crate::unroll::with_factor;
use crate::{Context, Isa, Key, Result, Tuple, Unroll};

pub use crate::join::lookup_table::{LookupTable, Prober};
pub use crate::prefetch::prefetch;
pub use coding::Coding;
pub use column::{Column, Integer, Strings};
pub use groups::{add_floats_to_groups, add_to_groups, min_of_groups, set_bits, store_at};
pub use join_table::{JoinTable, JoinType};
pub use masks::{mark_between, positions, unpack};
pub use probe::Probe;

/// Stands for the row of one side where an outer join has none.
pub const NO_ROW: u32 = u32::MAX;

/// Sorts `tuples` by key, in parallel. Those with equal keys come in any order.
pub fn sort<K: Key>(tuples: &mut [Tuple<K>], context: &Context<'_>) -> Result<()> {
    crate::sort::in_parallel(tuples, context, "sort")
}

/// Copies `tuples` to `to` in the order of their keys' lowest bits, and sets `ends` to where each
/// partition ends there.
///
/// # Panics
///
/// Unless `to` is as long as `tuples`, and the length of `ends` is a power of two and at least 2.
pub fn partition(
    isa: Isa,
    unroll: Unroll,
    tuples: &[Tuple<u32>],
    to: &mut [Tuple<u32>],
    ends: &mut [u32],
) {
    assert!(to.len() == tuples.len() && ends.len().is_power_of_two() && ends.len() >= 2);
    let radix = Radix::low_bits(ends.len().ilog2());
    ends.fill(0);
    histogram(isa, unroll, tuples, radix, ends);
    ends.iter_mut().fold(0, |start, count| start + core::mem::replace(count, start));
    with_factor!(unroll.scatter, UNROLL => scatter::<u32, UNROLL>(tuples, radix, ends, to))
        .expect("the tuples were counted");
}
