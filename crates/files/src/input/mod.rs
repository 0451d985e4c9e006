//! Reads tables from text and Parquet files. `docs/files.md` has the rules.

mod block;
mod bounds;
mod column;
mod delimited;
mod encoding;
mod fields;
pub mod folders;
mod keys;
mod mapped;
mod names;
mod options;
mod own_reader;
mod parquet;
mod parsing;
mod shared;
mod source;
mod sql_types;
mod streaming;
mod table;
mod type_evidence;
mod watched;

#[cfg(feature = "cli")]
pub(crate) use block::Neighbours;
pub use bounds::scan_column;
pub use column::Column;
#[cfg(feature = "cli")]
pub(crate) use column::{Values, is_uuid};
#[cfg(feature = "cli")]
pub(crate) use fields::Fields;
pub use keys::key_pair;
pub use mapped::Mapped;
pub use names::{Names, fold, key_names};
pub use options::{Kind, ReadOptions};
pub use shared::Shared;
pub use sql_types::{Contents, ForSql};
pub use streaming::{Batches, stream_encrypted};
pub use table::{Table, TableFile};
pub use watched::Stamp;
