//! How far a piece of work has come.

use std::fmt::Display;
use std::io::Read;

/// One piece of work. Its bar, if the command shows one, goes when this is dropped.
pub struct Progress {
    #[cfg(feature = "cli")]
    bar: indicatif::ProgressBar,
}

#[cfg_attr(not(feature = "cli"), expect(unused_variables))]
impl Progress {
    /// Work that is counted in bytes.
    pub fn of_bytes(label: impl Display, total: Option<u64>) -> Self {
        let counts = if total.is_some() { "{wide_bar} {bytes}/{total_bytes}" } else { "{bytes}" };
        Self::new(label, total, counts)
    }

    /// Work that is counted in rows.
    pub fn of_rows(label: impl Display, total: Option<u64>) -> Self {
        let counts = match total {
            Some(_) => "{wide_bar} {human_pos}/{human_len} rows",
            None => "{human_pos} rows",
        };
        Self::new(label, total, counts)
    }

    /// Work that is counted in steps.
    pub fn of_steps(label: impl Display, total: usize) -> Self {
        Self::new(label, Some(total as u64), "{wide_bar} {pos}/{len}")
    }

    /// Work that cannot say how far it is.
    pub fn of_time(label: impl Display) -> Self {
        Self::new(label, None, "{elapsed}")
    }

    fn new(label: impl Display, total: Option<u64>, counts: &str) -> Self {
        Self {
            #[cfg(feature = "cli")]
            bar: crate::bars::add(&label.to_string(), total, counts),
        }
    }

    /// Counts `amount` more as done.
    pub fn advance(&self, amount: usize) {
        #[cfg(feature = "cli")]
        self.bar.inc(amount as u64);
    }

    /// Advances with each byte that is read from `source`.
    pub fn reader<R: Read>(self, source: R) -> impl Read + use<R> {
        #[cfg(feature = "cli")]
        let source = self.bar.wrap_read(source);
        source
    }
}
