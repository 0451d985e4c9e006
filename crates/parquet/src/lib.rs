//! Reads the flat columns of Parquet files, plain or under the standard's modular encryption.
//!
//! Every byte is copied from its [`Storage`] before it is checked. All that grows with a file, or
//! with a size that it declares, comes from the budget.
//!
//! | Module | Turns | Into |
//! |---|---|---|
//! | `footer`, `schema` | The end of a file | Fields, and where each row group's chunks are |
//! | `pages`, `encryption`, `codec` | A chunk | Plain pages |
//! | `rows`, `encoding` | One of those | Values or codes, and which are NULL |
//! | `reader` | Any stretch of a chunk's rows | An [`Array`](sealstone_columnar::Array) |
//!
//! This crate is part of the enclave, not a stable interface.

#![no_std]

extern crate alloc;

mod codec;
mod encoding;
mod encryption;
mod error;
mod footer;
mod metadata;
mod numbers;
mod pages;
mod reader;
mod rows;
mod schema;
mod table;
mod thrift;

pub use codec::Decompressor;
pub use error::{Error, Result};
pub use footer::{Storage, footer_key_metadata};
pub use reader::ChunkReader;
pub use schema::{Field, Kind, MAX_FIELDS, MAX_NAME_BYTES};
pub use table::{ColumnKey, MAX_PARTS, RowGroup, Table, Weakness};
