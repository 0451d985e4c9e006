//! A benchmark's input, where `--data` puts it.

use bytemuck::Pod;
use sealstone_operators::{Buffer, Input};
use sealstone_protocol::{Failure, Placement, Span};

use crate::job::{Job, untrusted};
use crate::untrusted::UntrustedSlice;

pub(super) enum Placed<T> {
    Inside(Buffer<T>),
    /// There it may change between two reads.
    Outside(UntrustedSlice<T>),
}

impl<T: Pod + Send + Sync> Placed<T> {
    pub(super) fn new(span: Span, job: &Job<'_>) -> Result<Self, Failure> {
        match job.settings.placement {
            Placement::Inside => job.copy_in(span).map(Self::Inside),
            Placement::Outside => untrusted(span, job.platform).map(Self::Outside),
        }
    }

    pub(super) fn input(&self) -> Input<'_, T> {
        match self {
            Self::Inside(buffer) => buffer.into(),
            Self::Outside(slice) => slice.into(),
        }
    }
}
