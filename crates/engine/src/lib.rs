//! Sealstone's query engine: typed, nullable columns, and [`sql`] or plans over them.
//!
//! A plan's result is row ids, one in each table that it covers. Whoever holds the other columns
//! fetches them last, so only the columns that a plan tests are ever read.
//!
//! ```
//! use sealstone_engine::{Column, ColumnId, Data, Executor, Plan, Table, Values};
//! use sealstone_operators::{Context, Input, JoinKind};
//!
//! let context = Context::default();
//! let narrow = Data::Owned(Input::from(&[1_u8, 2, 2]).to_buffer(&context)?);
//! let wide = Data::Owned(Input::from(&[2_i64, -1]).to_buffer(&context)?);
//! let tables = [
//!     Table::new(vec![Column::new(Values::U8(narrow), None)?])?,
//!     Table::new(vec![Column::new(Values::I64(wide), None)?])?,
//! ];
//! let plan = Plan::Join {
//!     kind: JoinKind::Inner,
//!     inputs: Box::new([Plan::all(0), Plan::all(1)]),
//!     on: vec![[0, 1].map(|table| ColumnId { table, column: 0 })],
//! };
//! assert_eq!(Executor::new(&tables, &context).count(&plan)?, 2);
//! # Ok::<(), sealstone_engine::Error>(())
//! ```
//!
//! This crate is part of the enclave, not a stable interface.

#![no_std]

extern crate alloc;

mod atomic_words;
mod column;
mod emit;
mod error;
mod executor;
mod filter;
mod key;
mod plan;
mod relation;
pub mod sql;

pub use column::{Column, Data, Table, Text, Values};
pub use emit::{Emit, MAX_BATCH_IDS};
pub use error::{Error, Result};
pub use executor::Executor;
pub use filter::Range;
pub use plan::{ColumnId, Filter, Plan};
pub use relation::NO_ROW;
