//! Text for people: a user's data must never act on the terminal that shows it.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};

thread_local! {
    static IS_QUIET: Cell<bool> = const { Cell::new(false) };
}

/// Spells out control characters, and those that reverse the direction of what follows.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_active) {
        return text.into();
    }
    let spell = |c: char| if is_active(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect()
}

/// Quotes a value for a message, cutting a long one short.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("\"{}…\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}

/// Prints one line on standard error. If that is closed, there is nobody to tell.
pub(crate) fn notice(message: impl Display) {
    if IS_QUIET.get() {
        return;
    }
    let message = message.to_string();
    crate::progress::suspend(|| _ = writeln!(io::stderr(), "sealstone: {}", escape(&message)));
}

/// Runs `work`, whose notices have been given before.
pub(crate) fn quietly<T>(work: impl FnOnce() -> T) -> T {
    let outer = IS_QUIET.replace(true);
    let result = work();
    IS_QUIET.set(outer);
    result
}
