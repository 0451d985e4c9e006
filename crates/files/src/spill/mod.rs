//! Keeps what a command holds of its tables in memory up to an allowance, and the rest in temporary files.
//!
//! Those files have no name, and are mapped. Their contents are ordinary Arrow buffers to every reader,
//! the enclave included, while the system can take their pages back at any time.
//!
//! | Module | Job |
//! |---|---|
//! | `file` | Writes bytes to such files, and maps them |
//! | `columns`, `appender` | Makes whole Arrow arrays, in memory or in files |
//! | `runs` | Sorts more records than fit |

mod appender;
mod columns;
mod file;
mod runs;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{env, io};

use anyhow::{Result, bail};
use arrow_buffer::Buffer;
use sealstone_runtime::default_memory_bytes;

use file::Slab;
pub(crate) use file::{BufferWriter, PADDING_BYTES};
pub(crate) use runs::SortedRuns;

/// The allowance is the operators' budget divided by this.
const BUDGET_DIVISOR: usize = 8;
/// The allowance comes on top of the budget, so under `--memory` it is at most a constant.
const MAX_ALLOWANCE_BYTES: usize = 64 << 20;

/// One allowance, which its clones share. The default is endless, and so never writes a file.
#[derive(Clone)]
pub(crate) struct Spill(Arc<State>);

struct State {
    left_bytes: AtomicUsize,
    /// Where small buffers go next.
    slab: Mutex<Option<Slab>>,
    /// The first failure, which every later write repeats. Typing takes some errors to mean that a column
    /// has another type, and must not get further that way.
    failure: OnceLock<String>,
}

impl Default for Spill {
    fn default() -> Self {
        Self::after(usize::MAX)
    }
}

impl Spill {
    /// For a command whose operators may use `memory_bytes`.
    pub(crate) fn for_budget(memory_bytes: usize) -> Self {
        let share = memory_bytes / BUDGET_DIVISOR;
        // The default budget leaves a quarter of the machine free.
        let is_default = memory_bytes == default_memory_bytes();
        Self::after(if is_default { share } else { share.min(MAX_ALLOWANCE_BYTES) })
    }

    pub(crate) fn after(allowance_bytes: usize) -> Self {
        Self(Arc::new(State {
            left_bytes: allowance_bytes.into(),
            slab: Mutex::default(),
            failure: OnceLock::new(),
        }))
    }

    /// Whether `bytes` more may stay in memory. Nothing is given back, and the first refusal is final.
    pub(crate) fn reserve(&self, bytes: usize) -> bool {
        self.0.left_bytes.update(Relaxed, Relaxed, |left| left.saturating_sub(bytes)) > bytes
    }

    /// A copy of `bytes` in a file, with [`PADDING_BYTES`] zeros after them.
    pub(crate) fn write_padded(&self, bytes: &[u8]) -> Result<Buffer> {
        self.attempt(|| {
            let mut slab = self.0.slab.lock().unwrap_or_else(PoisonError::into_inner);
            match slab.as_mut().filter(|slab| slab.has_room(bytes.len())) {
                Some(slab) => slab.append(bytes),
                None => slab.insert(Slab::with_room(bytes.len())?).append(bytes),
            }
        })
    }

    /// A copy of `bytes` in a file.
    pub(crate) fn write(&self, bytes: &[u8]) -> Result<Buffer> {
        Ok(self.write_padded(bytes)?.slice_with_length(0, bytes.len()))
    }

    /// Does `work` on a temporary file.
    fn attempt<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Result<T> {
        let explain = |error: io::Error| {
            format!(
                "cannot write a temporary file in {}: {error}; make room there, or set TMPDIR",
                env::temp_dir().display()
            )
        };
        match self.0.failure.get() {
            Some(failure) => bail!("{failure}"),
            None => {
                work().or_else(|error| bail!("{}", self.0.failure.get_or_init(|| explain(error))))
            }
        }
    }
}
