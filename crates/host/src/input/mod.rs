//! Reads tables from text and Parquet files. `docs/files.md` has the rules.

mod block;
mod bounds;
mod column;
mod delimited;
mod encoding;
mod fields;
pub(crate) mod folders;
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

pub(crate) use block::Neighbours;
pub(crate) use bounds::scan_column;
pub(crate) use column::{Column, Values, is_uuid};
pub(crate) use fields::Fields;
pub(crate) use keys::key_pair;
pub(crate) use mapped::Mapped;
pub(crate) use names::{Names, fold};
pub(crate) use options::{Kind, ReadOptions};
pub(crate) use shared::Shared;
pub(crate) use sql_types::{Contents, ForSql};
pub(crate) use streaming::{Batches, stream_encrypted};
pub(crate) use table::TableFile;
pub(crate) use watched::Stamp;
