//! Stops a statement from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use sealstone_runtime::switchless::Requester;

use crate::error::Interrupted;

/// Stops the statements of one [`Database`](crate::Database), store or study, from any thread.
#[derive(Clone, Debug)]
pub struct InterruptHandle(Arc<AtomicBool>);

impl InterruptHandle {
    /// Makes the running statement fail with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted).
    /// Later statements are not affected.
    ///
    /// A statement first finishes the text file, the row group or the phase of a sort that it is working on.
    pub fn interrupt(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn reset(&self) {
        self.0.store(false, Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(!self.0.load(Relaxed), Interrupted);
        Ok(())
    }
}

impl Requester for InterruptHandle {
    fn has_left(&self) -> bool {
        self.0.load(Relaxed)
    }
}
