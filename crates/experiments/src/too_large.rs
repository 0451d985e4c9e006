//! Tells a benchmark that is too large for the machine or the image, which is no fault, from one that fails.
//!
//! An experiment runs each benchmark in a process of its own. It sets [`VARIABLE`], and such a
//! benchmark then prints a [`TooLarge`] as its result.

use anyhow::Error;
use sealstone_protocol::store::{RefusalKind, Refused};
use sealstone_runtime::NoRoom;
use serde::{Deserialize, Serialize};

pub(crate) const VARIABLE: &str = "SEALSTONE_IN_EXPERIMENT";

#[derive(Serialize, Deserialize)]
pub(crate) struct TooLarge {
    #[serde(rename = "too_large")]
    pub(crate) reason: String,
}

impl TooLarge {
    /// `None` for any other failure.
    pub(crate) fn of(error: &Error) -> Option<Self> {
        let lacks_room = error.is::<NoRoom>()
            || matches!(error.downcast_ref(), Some(sealstone_operators::Error::OutOfMemory { .. }))
            || matches!(error.downcast_ref(), Some(Refused { kind: RefusalKind::OutOfMemory, .. }));
        lacks_room.then(|| Self { reason: format!("{error:#}") })
    }
}
