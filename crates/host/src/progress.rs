//! Progress bars, on a terminal only, and only for work that has turned out to be long.

use std::fmt::Display;
use std::io::{self, IsTerminal, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle, WeakProgressBar};

use crate::terminal::escape;

const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

struct Board {
    shown: MultiProgress,
    bars: Vec<WeakProgressBar>,
}

/// Present while bars are drawn, which they never are for a program that uses the library.
static BOARD: Mutex<Option<Board>> = Mutex::new(None);

fn board() -> MutexGuard<'static, Option<Board>> {
    BOARD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Draws bars from now on, if standard error is a terminal.
pub(crate) fn enable() {
    if !io::stderr().is_terminal() {
        return;
    }
    *board() = Some(Board { shown: MultiProgress::new(), bars: Vec::new() });
    // Without a thread there are no bars, which is no reason to fail.
    _ = thread::Builder::new().spawn(|| {
        loop {
            thread::sleep(TICK);
            let Some(Board { shown, bars }) = &mut *board() else { return };
            bars.retain(|bar| bar.upgrade().is_some());
            for bar in bars.iter().filter_map(WeakProgressBar::upgrade) {
                if bar.is_hidden() && bar.elapsed() > DELAY {
                    shown.add(bar.clone());
                }
                bar.tick();
            }
        }
    });
}

/// Wipes the bars for good: what is printed next may go to the same terminal, or to a pager on it.
pub(crate) fn disable() {
    if let Some(Board { shown, .. }) = board().take() {
        _ = shown.clear();
        shown.set_draw_target(ProgressDrawTarget::hidden());
    }
}

/// Runs `print` with the bars out of its way.
pub(crate) fn suspend(print: impl FnOnce()) {
    match &*board() {
        Some(Board { shown, .. }) => shown.suspend(print),
        None => print(),
    }
}

/// One piece of work. Its bar goes when it is dropped.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn of_bytes(label: impl Display, total: Option<u64>) -> Self {
        Self::new(
            label,
            total,
            if total.is_some() { "{wide_bar} {bytes}/{total_bytes}" } else { "{bytes}" },
        )
    }

    pub(crate) fn of_rows(label: impl Display, total: Option<u64>) -> Self {
        let counts = if total.is_some() {
            "{wide_bar} {human_pos}/{human_len} rows"
        } else {
            "{human_pos} rows"
        };
        Self::new(label, total, counts)
    }

    pub(crate) fn of_steps(label: impl Display, total: usize) -> Self {
        Self::new(label, Some(total as u64), "{wide_bar} {pos}/{len}")
    }

    /// Work that cannot say how far it is.
    pub(crate) fn of_time(label: impl Display) -> Self {
        Self::new(label, None, "{elapsed}")
    }

    fn new(label: impl Display, total: Option<u64>, counts: &str) -> Self {
        let style = ProgressStyle::with_template(&format!("{{spinner}} {{msg}} {counts}"));
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
            .with_style(style.expect("the templates are valid"))
            .with_message(escape(&label.to_string()).into_owned());
        board().iter_mut().for_each(|board| board.bars.push(bar.downgrade()));
        Self(bar)
    }

    pub(crate) fn advance(&self, amount: usize) {
        self.0.inc(amount as u64);
    }

    /// Advances with each byte that is read from `source`.
    pub(crate) fn reader<R: Read>(self, source: R) -> impl Read + use<R> {
        self.0.wrap_read(source)
    }
}
