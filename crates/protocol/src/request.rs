//! What the host can ask for.

use alloc::vec::Vec;

use sealstone_operators::join::Tuned;
use sealstone_operators::{InstructionSet, JoinKind, Unroll};
use serde::{Deserialize, Serialize};

use crate::relay::Relay;
use crate::sql::Statement;
use crate::store::switchless::Setup;
use crate::{Benchmark, Span};

/// One job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// How to run it.
    pub settings: Settings,
    /// What to do.
    pub task: Task,
}

/// How a job runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The kernels to use. An enclave cannot ask the processor.
    pub instruction_set: InstructionSet,
    /// The threads that take part, the leader included.
    pub threads: usize,
    /// The budget for everything that grows with the data.
    pub memory_bytes: usize,
    /// The private cache of one core.
    pub cache_bytes: usize,
    /// Whether the job's memory is, or is to be, made of huge pages.
    pub has_huge_pages: bool,
    /// Where the input is read.
    pub placement: Placement,
    /// The unroll factors.
    pub unroll: Unroll,
}

/// Where a job reads its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// From a copy in the enclave's memory.
    Inside,
    /// From the host's memory, a block at a time.
    Outside,
}

/// The work of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// Answers [`Answer::Identity`](crate::Answer::Identity).
    Identify,
    /// Answers [`Answer::Rows`](crate::Answer::Rows).
    Query {
        /// The rows wanted.
        query: Query,
        /// Whether to count them without posting them.
        count_only: bool,
    },
    /// Posts a statement's result, and answers [`Answer::Statement`](crate::Answer::Statement), or
    /// if it is timed [`Answer::Runs`](crate::Answer::Runs).
    Sql(Statement),
    /// Answers [`Answer::Relayed`](crate::Answer::Relayed). An enclave that serves takes no other.
    Serve(Relay),
    /// Answers the same. An enclave that holds a database takes no task at all.
    Store(Setup),
    /// Answers [`Answer::Runs`](crate::Answer::Runs).
    Bench(Benchmark),
}

/// A question about columns in host memory. Its rows are row ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    /// The rows of one table whose value is within `bounds`, in order.
    Scan {
        /// The values.
        column: ColumnData,
        /// The range wanted.
        bounds: Bounds,
    },
    /// The join of two tables.
    Join {
        /// Which rows it returns.
        kind: JoinKind,
        /// How it finds them.
        algorithm: Tuned,
        /// The left and right column of each part of the key.
        keys: Vec<[ColumnData; 2]>,
    },
}

/// The lowest and the highest value that a scan selects.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Bounds {
    /// For integers and dates.
    Integers(i128, i128),
    /// For floats.
    Floats(f64, f64),
}

/// A column in host memory, laid out as in Arrow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ColumnData {
    /// How to read `values`.
    pub layout: Layout,
    /// The values, or for text the bytes of them all.
    pub values: Span,
    /// A bit for each row, in whole 64-bit words, that is clear for NULL. Absent if none is NULL.
    pub validity: Option<Span>,
}

/// The type of a column's values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the numbers are named as in Rust")]
pub enum Layout {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    /// Days since 1970 as `i32`.
    Date,
    /// Strings of bytes.
    Text {
        /// Where each starts, and where the last one ends, as `u64`.
        offsets: Span,
    },
}
