//! What every task works with: its operators' context, its settings, and the way to its input.

use alloc::boxed::Box;

use bytemuck::Pod;
use sealstone_engine::Data;
use sealstone_operators::join::Tuned;
use sealstone_operators::{Buffer, Context, Input};
use sealstone_protocol::{Failure, Placement, Settings, Span};

use crate::Platform;
use crate::untrusted::UntrustedSlice;

pub(crate) struct Job<'a> {
    pub(crate) context: Context<'a>,
    pub(crate) platform: &'a dyn Platform,
    pub(crate) settings: &'a Settings,
}

impl<'a> Job<'a> {
    /// The same job under other settings.
    pub(crate) fn with(&self, settings: &'a Settings) -> Self {
        Self { context: self.context.clone(), platform: self.platform, settings }
    }

    /// The values of `span`, copied in or left in place as the request has it.
    pub(crate) fn data<T: Pod + Send + Sync>(&self, span: Span) -> Result<Data<T>, Failure> {
        Ok(match self.settings.placement {
            Placement::Inside => Data::Owned(self.copy_in(span)?),
            Placement::Outside => Data::External(Box::new(untrusted(span, self.platform)?)),
        })
    }

    pub(crate) fn copy_in<T: Pod + Send + Sync>(&self, span: Span) -> Result<Buffer<T>, Failure> {
        Ok(Input::from(&untrusted(span, self.platform)?).to_buffer(&self.context)?)
    }

    /// Tells nanoseconds.
    pub(crate) fn clock(&self, ticks_per_second: f64) -> impl Fn() -> u64 + Sync {
        move || (self.platform.ticks() as f64 * (1e9 / ticks_per_second)) as u64
    }

    pub(crate) fn tune(&self, algorithm: Tuned) -> Tuned {
        algorithm.with_unroll(self.settings.unroll)
    }
}

pub(crate) fn untrusted<T: Pod + Sync>(
    span: Span,
    platform: &dyn Platform,
) -> Result<UntrustedSlice<T>, Failure> {
    UntrustedSlice::new(span, platform)
        .ok_or_else(|| Failure::invalid("it points to something other than values in host memory"))
}
