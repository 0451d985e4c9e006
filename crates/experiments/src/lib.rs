//! The commands that measure: `sealstone bench`, `tune` and `experiment`.
//!
//! This crate is part of the `sealstone` command, not a stable interface.

mod bench;
mod experiment;
mod report;
mod too_large;

pub use bench::{Bench, Contestant, Route, StartContestant, Tune};
pub use experiment::Experiments;
pub use experiment::runner::LAUNCHER;
