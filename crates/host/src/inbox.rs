//! Holds notices until the library's caller takes them.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sealstone_terminal::{Notice, Notices};

/// A notice that is waiting is not added again, so a caller that never looks does not fill it.
#[derive(Clone, Default)]
pub(crate) struct Inbox(Arc<Mutex<Vec<Notice>>>);

impl Inbox {
    /// Those that are given to it arrive here.
    pub(crate) fn notices(&self) -> Notices {
        let inbox = self.clone();
        Notices::to(move |notice| {
            let mut waiting = inbox.lock();
            if !waiting.contains(&notice) {
                waiting.push(notice);
            }
        })
    }

    pub(crate) fn take(&self) -> Vec<Notice> {
        mem::take(&mut self.lock())
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Notice>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
