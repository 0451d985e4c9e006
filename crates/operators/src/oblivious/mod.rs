//! Building blocks whose branches and addresses do not depend on the values that they work on.
//!
//! An enclave hides values, but not which instructions and cache lines it uses. Here those depend only
//! on lengths and widths, which are public, and on whatever is passed to [`reveal`].
//!
//! ```
//! use sealstone_operators::Context;
//! use sealstone_operators::oblivious::{Choice, Records};
//!
//! let context = Context::default();
//! let mut ages = Records::new(4, 2, context.memory())?;
//! for (row, age) in [65, 12, 40, 17].into_iter().enumerate() {
//!     ages.set(row, 0, age);
//!     ages.set(row, 1, Choice::less(17, age).bit());
//! }
//! ages.sort(1, &context)?;
//! assert_eq!(ages.compact(1, &context)?, 2);
//! assert_eq!([ages.get(0, 0), ages.get(1, 0)], [40, 65]);
//! # Ok::<(), sealstone_operators::Error>(())
//! ```
//!
//! This holds for optimised builds. Arithmetic on secrets must wrap, since a check is a branch.

mod choice;
mod join;
mod lanes;
mod oram;
mod random;
mod records;
mod routing;
mod sort;

pub use choice::{Choice, reveal};
pub use join::RecordJoin;
pub use oram::Oram;
pub(crate) use random::random_word;
pub use records::Records;
