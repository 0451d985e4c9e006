//! A lock under which Python's code can run, such as a signal handler that asks for the lock again.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use crate::actor::lock;
use crate::errors::ProgrammingError;

pub(crate) struct Exclusive<T> {
    value: Mutex<T>,
    holder: Mutex<Option<ThreadId>>,
}

pub(crate) struct Guard<'e, T> {
    value: MutexGuard<'e, T>,
    holder: &'e Mutex<Option<ThreadId>>,
}

impl<T> From<T> for Exclusive<T> {
    fn from(value: T) -> Self {
        Self { value: value.into(), holder: None.into() }
    }
}

impl<T> Exclusive<T> {
    /// Waits without the GIL. Fails if this very thread holds the lock.
    pub(crate) fn lock(&self, py: Python<'_>) -> PyResult<Guard<'_, T>> {
        let own = Some(thread::current().id());
        if *lock(&self.holder) == own {
            return Err(ProgrammingError::new_err("this thread is in the middle of a fetch"));
        }
        let value = self.value.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        *lock(&self.holder) = own;
        Ok(Guard { value, holder: &self.holder })
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        *lock(self.holder) = None;
    }
}
