//! Sealstone's query engine. It runs a [`Statement`] of SQL, or a [`Command`] that needs none, on
//! [`Table`]s that it reads a row group at a time.
//!
//! | Module | Job |
//! |---|---|
//! | `files` | Makes a table of Parquet files |
//! | `evaluate` | Computes an expression for a batch of rows |
//! | `run` | Runs a plan as pipelines: scans, joins, grouping and sorting, which spill if they must |
//! | `staged` | Runs one task of a plan that has been cut for a cluster |
//! | `cache` | Keeps decoded columns for later statements |
//! | `oblivious` | Runs one plain join, and groups its rows, by a path that shows only sizes |
//!
//! ```
//! use sealstone_engine::{Settings, Statement};
//! use sealstone_operators::Context;
//!
//! let (context, mut answer) = (Context::default(), 0);
//! let text = "WITH t AS (SELECT 6 AS n) SELECT n * 7 FROM t WHERE n IN (SELECT 6)";
//! Statement::new(&text.into(), &[], Settings::new(&context))?.run(&mut |chunk| {
//!     answer = chunk.columns[0].cell(0);
//!     Ok(())
//! })?;
//! assert_eq!(answer, 42);
//! # Ok::<(), sealstone_engine::Error>(())
//! ```
//!
//! This crate is part of the enclave, not a stable interface.

#![no_std]

extern crate alloc;

mod cache;
mod command;
mod error;
mod evaluate;
mod files;
mod oblivious;
mod run;
mod settings;
mod staged;
mod statement;
mod table;

pub use cache::Cache;
pub use command::Command;
pub use error::{Error, Result};
pub use files::{FileTable, Layout, PartInfo, Partition, Place, annotations, folder_name, widen};
pub use oblivious::FixedRows;
pub use run::{Emit, MAX_BATCH_IDS, OnChunk, Packets, SendPacket};
use sealstone_protocol::mailbox::NO_ROW;
pub use settings::{Disk, Settings, Shares};
pub use staged::Staged;
pub use statement::{Statement, bind_with_rules};
pub use table::{Reader, Table, TableId, Zone};
