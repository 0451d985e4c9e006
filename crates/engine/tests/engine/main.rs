//! SQL, against SQLite and against answers worked out by hand.

mod cluster;
mod commands;
#[path = "../../../../tests/support/data.rs"]
mod data;
mod differential;
mod disclosure;
mod known_answers;
mod limits;
mod logic_tests;
mod oblivious;
mod ordered_input;
mod spilling;
mod statements;
mod streaming;
mod tables;
mod thresholds;
