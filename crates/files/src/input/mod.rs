//! Reads tables from text and Parquet files. `docs/files.md` has the rules.
//!
//! | Modules | Turn | Into |
//! |---|---|---|
//! | `folders`, `source`, `encoding` | A path | Parts, each of which is UTF-8 or Parquet |
//! | `delimited`, `parquet`, `part` | A part | Fields of text, or Arrow arrays |
//! | `table`, `selection`, `widening` | All parts | One table, with columns matched by name |
//! | `inference`, `parsing` | A column of text | Its one type |
//! | `column`, `conversion`, `streaming` | A table | Whole typed columns, or typed batches |
//! | `keys`, `bounds`, `sql_types`, `shared` | Such columns | What the enclave takes for a join, a scan or a statement |
//! | `mapped`, `key_source`, `kms` | Parquet parts | What it takes to read them itself |

mod appending;
mod block;
mod bounds;
mod column;
mod conversion;
mod delimited;
mod encoding;
mod fields;
pub mod folders;
mod inference;
mod key_source;
mod keys;
mod kms;
mod mapped;
mod names;
mod options;
mod parquet;
mod parsing;
mod part;
mod selection;
mod shared;
mod source;
mod sql_types;
mod streaming;
mod table;
mod watched;
mod widening;

pub use appending::Widenings;
#[cfg(feature = "cli")]
pub(crate) use block::Neighbours;
pub use bounds::scan_column;
#[cfg(feature = "cli")]
pub(crate) use column::Values;
pub use column::{Column, Table};
#[cfg(feature = "cli")]
pub(crate) use fields::Fields;
pub use key_source::KeySource;
pub use keys::key_pair;
pub use kms::Kms;
pub use mapped::Mapped;
pub use names::{Names, fold, key_names};
pub use options::{Kind, ReadOptions};
pub use parquet::MIDDLE_KEY_BYTES;
pub use shared::Shared;
pub use sql_types::ForSql;
pub use streaming::{Batches, Description};
pub use table::TableFile;
pub use watched::Stamp;
