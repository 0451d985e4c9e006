//! SQL, against SQLite and against answers worked out by hand.

mod commands;
mod differential;
mod known_answers;
mod limits;
mod oblivious;
mod ordered_input;
mod spilling;
mod statements;
mod streaming;
mod tables;
