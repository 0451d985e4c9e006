//! Remarks that do not stop the work, such as that a line of a file was taken for its header.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::text::escape;

/// A remark on something that was decided or worked around, and that a person may want to check.
///
/// Control characters in it are spelled out, so it is safe to show on a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice(String);

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Where notices go. By default they are dropped.
#[derive(Clone, Default)]
pub struct Notices(Option<Arc<dyn Fn(Notice) + Send + Sync>>);

impl Notices {
    /// They are passed to `receive`, on any thread.
    pub fn to(receive: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(receive)))
    }

    /// Notices that go to the same place unless they have gone there before, and the record of them.
    pub fn without_repeats(&self) -> (Self, Said) {
        let (inner, said) = (self.0.clone(), Said::default());
        let record = said.clone();
        let receive = move |notice: Notice| {
            let is_new = record.lock().insert(notice.0.clone());
            if let Some(receive) = inner.as_ref().filter(|_| is_new) {
                receive(notice);
            }
        };
        (Self::to(receive), said)
    }

    /// Gives one notice.
    pub fn give(&self, message: impl fmt::Display) {
        if let Some(receive) = &self.0 {
            receive(Notice(escape(&message.to_string()).into_owned()));
        }
    }
}

/// The different notices that have been given.
#[derive(Clone, Default)]
pub struct Said(Arc<Mutex<BTreeSet<String>>>);

impl Said {
    /// Their texts, sorted.
    pub fn all(&self) -> Vec<String> {
        self.lock().iter().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Notices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notices").finish_non_exhaustive()
    }
}
