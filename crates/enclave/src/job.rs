//! What every task works with: its operators' context, its settings, and the way to its input.

use bytemuck::Pod;
use sealstone_crypto::Key;
use sealstone_engine::{Cache, Disk};
use sealstone_operators::join::Tuned;
use sealstone_operators::{Buffer, Context, Input};
use sealstone_protocol::{Failure, Settings, Span};

use crate::Platform;
use crate::untrusted::UntrustedSlice;

pub(crate) struct Job<'a> {
    pub(crate) context: Context<'a>,
    pub(crate) platform: &'a dyn Platform,
    pub(crate) settings: &'a Settings,
}

impl<'a> Job<'a> {
    pub(crate) fn copy_in<T: Pod + Send + Sync>(&self, span: Span) -> Result<Buffer<T>, Failure> {
        Ok(Input::from(&untrusted(span, self.platform)?).to_buffer(&self.context)?)
    }

    /// For one statement, whose `secret` is its own. Its clock stands still, and it is never cancelled.
    pub(crate) fn engine_settings<'s>(
        &'s self,
        cache: &'s Cache,
        disk: &'s dyn Disk,
        secret: &'s Key,
    ) -> sealstone_engine::Settings<'s> {
        sealstone_engine::Settings {
            unroll: self.settings.unroll,
            seed: sealstone_engine::Settings::seed_of(secret),
            cache: Some(cache),
            spill: Some((disk, secret)),
            ..sealstone_engine::Settings::new(&self.context)
        }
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
