//! Sealstone's query engine. A [`Database`] runs SQL, and a [`Command`] is a scan or a join that
//! needs none. Both use the same columns, plans and steps.
//!
//! | Module | Turns | Into |
//! |---|---|---|
//! | `syntax` | Text | A syntax tree of bounded depth |
//! | `approval` | Text | The form in which an owner approves it |
//! | `bind` | That tree | Stages of typed expressions over numbered sources |
//! | `outline`, `files` | Those, and Parquet files | The columns and row groups that are needed |
//! | `store` | The columns that those use | Narrow integers, with text in dictionaries |
//! | `plan` | A stage's tables and predicates | A tree of scans and joins |
//! | `run` | That tree | Row ids or groups, in parallel, a batch at a time |
//! | `oblivious` | The stages of one plain join | Rows of fixed width, by a path that shows only sizes |
//!
//! ```
//! use sealstone_engine::{Column, Data, Database, Settings, Values};
//! use sealstone_operators::{Context, Input};
//! use sealstone_protocol::sql::{ColumnInfo, TableInfo, Type, Value};
//!
//! let context = Context::default();
//! let ages = ColumnInfo::new("age", Ok((Type::Integer, [12_u8, 40, 65])));
//! let open = |ages: &[u8; 3]| {
//!     Column::new(Values::U8(Data::Owned(Input::from(ages).to_buffer(&context)?)), None)
//! };
//! let tables = [TableInfo { name: "people".into(), rows: 3, columns: vec![ages] }];
//! let mut database = Database::new(&tables, &open, Settings::new(&context));
//!
//! let result = database.query("SELECT sum(age) FROM people WHERE age >= 18")?;
//! result.for_each_value(&mut |value| Ok(assert_eq!(value, Value::Exact(105))))?;
//! # Ok::<(), sealstone_engine::Error>(())
//! ```
//!
//! This crate is part of the enclave, not a stable interface.

#![no_std]

extern crate alloc;

mod approval;
mod bind;
mod column;
mod command;
mod database;
mod error;
mod expr;
mod files;
mod oblivious;
mod outline;
mod plan;
mod run;
mod settings;
mod store;
mod syntax;

pub use approval::{Checked, canonical_statement, check_statement};
pub use column::{Column, Data, Text, Values};
pub use command::Command;
pub use database::{Database, Rows};
pub use error::{Error, Missing, Result};
pub use files::{
    FileColumn, Files, Layout, PartInfo, Partition, Place, annotations, folder_name, widen,
};
pub use oblivious::FixedRows;
pub use run::{Emit, MAX_BATCH_IDS};
use sealstone_protocol::mailbox::NO_ROW;
pub use settings::Settings;
pub use syntax::{MAX_STATEMENT_BYTES, Mentions};
