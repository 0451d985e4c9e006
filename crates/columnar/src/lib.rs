//! The data of Sealstone's engine: its types, and the forms that values take on their way.
//!
//! Every value is an integer, called its [cell]. Grouping, joining and sorting thus hardly
//! need to know of types.
//!
//! | Form | Holds | Is |
//! |---|---|---|
//! | [`Array`] | Values as a table stores them | Borrowed from a reader |
//! | [`Column`] | Frame-of-reference offsets, as narrow as they can be | Shared, and never changed |
//! | [`Vector`] | The cells of one batch | Computed on, in a worker's [`Pool`] |
//! | [`Builder`] | Cells copied from vectors | Made into a column |
//! | [`Chunk`] | Columns of one length | Kept, or encoded as bytes |
//!
//! ```
//! use sealstone_columnar::{Array, Column, Values};
//! use sealstone_operators::Context;
//!
//! let years = Array::of(Values::I32(&[2024, 1999, 2001]));
//! let column = Column::pack(years, &Context::default())?;
//! assert_eq!((column.range(), column.bytes(), column.cell(2)), (Some([1999, 2024]), 3, 2001));
//! # Ok::<(), sealstone_operators::Error>(())
//! ```
//!
//! This crate is part of the enclave, not a stable interface.

#![no_std]

extern crate alloc;

mod array;
mod builder;
pub mod cell;
mod chunk;
mod column;
mod growing;
mod lanes;
mod text;
mod types;
mod vector;

pub use array::{Array, Values};
pub use builder::Builder;
pub use chunk::{Chunk, DecodeError};
pub use column::{Column, Packed};
pub use growing::Growing;
pub use lanes::{BATCH_ROWS, Lanes, Pool};
pub use text::{Span, Text, TextBuilder};
pub use types::{Field, MAX_DIGITS, Type, Value};
pub use vector::{Cells, Flags, Vector, and, range_of};
