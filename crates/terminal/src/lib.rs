//! What Sealstone tells people beside its results: notices, progress, and their own text quoted back.
//!
//! Only the feature `cli` can print. Without it, notices go where the caller has them go, and progress
//! is not shown.
//!
//! This crate is part of `sealstone`, not a stable interface.

#[cfg(feature = "cli")]
pub mod bars;
mod notices;
#[cfg(feature = "cli")]
mod printing;
mod progress;
mod text;

pub use notices::{Notice, Notices, Said};
#[cfg(feature = "cli")]
pub use printing::{notice, print, print_line};
pub use progress::Progress;
pub use text::{escape, quote};
