//! Joins and scans of Arrow arrays. They give indices for `take`, and masks for `filter`.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, Date32Array, StringArray, UInt32Array};
//! use sealstone_operators::Context;
//! use sealstone_operators::arrow::{self, JoinTable, JoinType};
//!
//! let context = Context::default();
//! let patients: ArrayRef = Arc::new(StringArray::from(vec!["Ada", "Bo"]));
//! let visits: ArrayRef = Arc::new(StringArray::from(vec![Some("Bo"), None, Some("Ada")]));
//! let mut probe = JoinTable::new(JoinType::Left, &[patients], &context)?.probe(&[visits])?;
//! assert_eq!(probe.next(1024), Some([UInt32Array::from(vec![0, 2]), UInt32Array::from(vec![1, 0])]));
//! assert_eq!(probe.next(1024), Some([UInt32Array::from(vec![1]), UInt32Array::from(vec![None])]));
//!
//! let days = Date32Array::from(vec![Some(19_000), None, Some(20_000)]);
//! let [low, high] = [19_500, 20_500].map(Date32Array::new_scalar);
//! assert_eq!(arrow::between(&days, &low, &high, &context)?, vec![false, false, true].into());
//! # Ok::<(), arrow_schema::ArrowError>(())
//! ```
//!
//! | Arrays | Go with |
//! |---|---|
//! | Integers | Integers of any width and sign |
//! | Decimals of up to 128 bits | Those with the same scale |
//! | Dates, times, timestamps and durations | Those of the same type, in any time zone |
//! | Text and binary, with offsets or as views | Any of these |
//! | Dictionaries | Whatever their values go with |
//! | Floats, only in [`between`] | Those of the same type |
//!
//! Any array can be a slice. NULL matches nothing, and no mask has one.

mod join;
mod keys;
mod scan;

use alloc::boxed::Box;

use arrow_schema::ArrowError;

use crate::Error;
pub use crate::batch::JoinType;
pub use join::{JoinTable, Probe};
pub use scan::{between, one_of};

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}
