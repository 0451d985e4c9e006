//! The operator's log: connections, load and failures, on standard error.

use std::sync::mpsc;
use std::thread;

use chrono::DateTime;
use sealstone_terminal::{Notices, notice};

use crate::clock;

/// If nobody reads standard error, lines beyond these are dropped, and the server goes on.
const MAX_WAITING_LINES: usize = 4096;

pub(crate) fn activity_log() -> Notices {
    let (sender, lines) = mpsc::sync_channel::<String>(MAX_WAITING_LINES);
    thread::spawn(move || lines.into_iter().for_each(notice));
    Notices::to(move |line| {
        let now = DateTime::from_timestamp_micros(clock::now_micros()).unwrap_or_default();
        _ = sender.try_send(format!("{} {line}", now.format("%FT%TZ")));
    })
}
