//! Turns SQL into a logical plan. It sees schemas and statistics, and never a row.
//!
//! | Module | Turns | Into |
//! |---|---|---|
//! | `syntax` | Text | A syntax tree of bounded depth |
//! | `approval` | Text | The form in which an owner approves it |
//! | `mentions` | Text | The names that a host need not read past |
//! | `bind` | The tree | A [`Query`]: a [`plan`] of typed [`expr`]essions over numbered columns |
//! | `disclosure` | That plan, and the owners' rules | One that withholds small groups, or a refusal |
//! | `rewrite` | That plan | One without correlation, with predicates pushed down and joins in order |
//! | `stages` | That plan | Stages for a cluster, which exchange rows |
//!
//! ```
//! use sealstone_columnar::Type;
//! use sealstone_protocol::sql::{ColumnInfo, TableInfo};
//! use sealstone_sql::Query;
//! use sealstone_sql::plan::Node;
//!
//! let age = ColumnInfo::new("age", Ok((Type::Integer, ())));
//! let people = TableInfo { name: "people".into(), rows: 3, columns: vec![age] };
//! let mut query = Query::bind(&"SELECT age + 1 FROM people WHERE age >= 18".into(), &[&people])?;
//! query.normalise();
//! assert!(matches!(&query.plan.node, Node::Scan(scan) if scan.filters.len() == 1));
//! # Ok::<(), sealstone_sql::Error>(())
//! ```
//!
//! This crate is part of the enclave, not a stable interface.

#![no_std]

extern crate alloc;

mod approval;
mod bind;
pub mod disclosure;
mod error;
pub mod expr;
mod mentions;
pub mod plan;
mod query;
mod rewrite;
pub mod stages;
mod syntax;

pub use approval::{Checked, canonical_statement, check_statement};
pub use bind::function_names;
pub use bind::scope::hint;
pub use error::{Error, Missing, Result};
pub use mentions::Mentions;
pub use query::{Columns, Query};
pub use syntax::{MAX_STATEMENT_BYTES, Mode};
