//! Parquet files as tables.

pub mod annotations;
mod layout;
mod partitions;
mod reader;
mod table;
mod types;

pub use layout::{Layout, PartInfo, Place, widen};
pub use partitions::{Partition, folder_name};
pub use table::FileTable;
