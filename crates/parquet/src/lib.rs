//! Reads the flat columns of Parquet files, plain or under the standard's modular encryption.
//!
//! Every byte is copied from its [`Storage`] before it is checked. All that grows with a file, or
//! with a size that it declares, comes from the budget.
//!
//! | Module | Turns | Into |
//! |---|---|---|
//! | `footer`, `schema` | The end of a file | Fields, and where each row group's chunks are |
//! | `pages`, `encryption`, `codec` | A chunk | Plain pages |
//! | `chunk`, `encoding` | Those | Values, and a bit for each NULL |
//! | `column` | The chunks of all parts, in parallel | A [`Column`] |
//!
//! This crate is part of the enclave, not a stable interface.

#![no_std]

extern crate alloc;

mod chunk;
mod codec;
mod column;
mod encoding;
mod encryption;
mod error;
mod footer;
mod growing;
mod metadata;
mod numbers;
mod pages;
mod schema;
mod table;
mod thrift;

pub use column::{Column, Strings, Values};
pub use error::{Error, Result};
pub use footer::{Storage, footer_key_metadata};
pub use schema::{Field, Kind, MAX_FIELDS, MAX_NAME_BYTES};
pub use table::{ColumnKey, MAX_PARTS, RowGroup, Table, Weakness};
