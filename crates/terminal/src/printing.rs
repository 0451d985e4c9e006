//! Standard output and standard error, which progress bars must make way for.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::bars;
use crate::notices::Notices;
use crate::text::escape;

/// Prints one line on standard error. If that is closed, there is nobody to tell.
pub fn notice(message: impl Display) {
    let message = message.to_string();
    bars::suspend(|| _ = writeln!(io::stderr(), "sealstone: {}", escape(&message)));
}

impl Notices {
    /// They are printed on standard error.
    pub fn printed() -> Self {
        Self::to(notice)
    }
}

/// Writes to standard output. Unlike `print!`, this does not panic on a closed pipe.
pub fn print(bytes: &[u8]) -> Result<()> {
    bars::disable();
    Ok(io::stdout().write_all(bytes)?)
}

/// Prints one line on standard output.
pub fn print_line(line: impl Display) -> Result<()> {
    print(format!("{line}\n").as_bytes()).context("cannot write the output")
}
