//! This machine's time.

use std::time::SystemTime;

/// The microseconds since 1970.
pub(crate) fn now_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}
