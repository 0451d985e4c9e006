//! Progress bars, on a terminal only, and only for work that has turned out to be long.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle, WeakProgressBar};

use crate::text::escape;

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
pub fn enable() {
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
pub fn disable() {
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

/// A bar with the template `counts`, which stays hidden unless it lives for long.
pub(crate) fn add(label: &str, total: Option<u64>, counts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{spinner}} {{msg}} {counts}"));
    let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
        .with_style(style.expect("the templates are valid"))
        .with_message(escape(label).into_owned());
    board().iter_mut().for_each(|board| board.bars.push(bar.downgrade()));
    bar
}
