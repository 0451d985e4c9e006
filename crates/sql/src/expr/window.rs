//! Window functions and their frames.

use alloc::vec::Vec;
use core::fmt;

use super::Function;

/// What a window function gives for a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFunction {
    /// Its position in its partition, from 1.
    RowNumber,
    /// That of its first peer.
    Rank,
    /// The number of its group of peers.
    DenseRank,
    /// Its rank, scaled to lie from 0 to 1.
    PercentRank,
    /// The fraction of the rows that do not come after its peers.
    CumeDist,
    /// Its bucket, among as many as the argument says.
    Ntile,
    /// The first argument, as many rows before it as the second says.
    Lag,
    /// The same after it.
    Lead,
    /// The first argument, in the row of the frame that the second gives the number of.
    NthValue,
    /// The argument in the last row of the frame.
    LastValue,
    /// The first value in the frame that is not NULL.
    FirstKnown,
    /// The last such value.
    LastKnown,
    /// An aggregate of the frame.
    Aggregate(Function),
    /// The value that is a fraction of the way through the frame's. If that is the whole partition,
    /// its rows must be in the order of their values, with NULLs last.
    PercentileDisc,
    /// The same of floats, interpolated.
    PercentileCont,
    /// The strings of the partition, each but the first after its row's second argument.
    StringAgg,
}

impl fmt::Display for WindowFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Aggregate(function) => write!(f, "{function:?}"),
            other => write!(f, "{other:?}"),
        }
    }
}

/// Where a frame starts or ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// With the partition.
    Unbounded,
    /// This many rows after the current one.
    Rows(i64),
    /// With the peers of the current row.
    Peers,
    /// Where this argument, which is in the window's order, has the current row's value of the next.
    Value(usize),
}

/// A function, and the rows that it sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowCall {
    /// What it computes.
    pub function: WindowFunction,
    /// The start and the end.
    pub frame: [Bound; 2],
    /// Whether only the first row of a partition gets the result, and the others NULL.
    pub is_once: bool,
}

/// A call with its window. In an expression, the keys of the partition and then those of the order
/// follow its own arguments.
#[derive(Debug, PartialEq)]
pub struct Over {
    pub(crate) call: WindowCall,
    /// The number of its own arguments.
    pub(crate) arity: usize,
    /// For each key of the order, whether it descends and whether NULL comes first.
    pub(crate) directions: Vec<[bool; 2]>,
    /// Whether it serves an aggregate, whose groups divide its partitions further.
    pub(crate) is_per_group: bool,
}
