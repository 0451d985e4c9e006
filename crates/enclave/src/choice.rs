//! Notes the plan that an operator chooses.

use alloc::string::{String, ToString};
use core::fmt;

use sealstone_operators::Observer;
use spin::mutex::SpinMutex;

/// The last plan that was chosen. This never reads the clock.
#[derive(Default)]
pub(crate) struct Choice(SpinMutex<Option<String>>);

impl Choice {
    pub(crate) fn take(&self) -> Option<String> {
        self.0.lock().take()
    }
}

impl Observer for Choice {
    fn chose(&self, plan: fmt::Arguments<'_>) {
        *self.0.lock() = Some(plan.to_string());
    }
}
