//! Functions of text.

use alloc::sync::Arc;
use alloc::vec::Vec;

use foldhash::fast::FixedState;
use hashbrown::HashSet;

use super::like::starts;

/// The constants after `IN`.
#[derive(Debug, PartialEq)]
pub struct TextSet {
    /// In order.
    pub(super) strings: Vec<Arc<[u8]>>,
    set: HashSet<Arc<[u8]>, FixedState>,
}

impl TextSet {
    pub(crate) fn new(mut strings: Vec<Arc<[u8]>>) -> Self {
        strings.sort_unstable();
        Self { set: strings.iter().cloned().collect(), strings }
    }

    /// Its members, in order.
    pub fn strings(&self) -> impl Iterator<Item = &[u8]> {
        self.strings.iter().map(Arc::as_ref)
    }

    /// Whether `text` is one of them.
    #[inline]
    pub fn contains(&self, text: &[u8]) -> bool {
        self.set.contains(text)
    }
}

/// `len` characters from the one at `position`, counting from 1. As in DuckDB, a negative position
/// counts from the end, and a negative length goes back.
#[inline]
pub fn substring(text: &[u8], position: i128, len: i128) -> &[u8] {
    let is_ascii = text.is_ascii();
    let characters = if is_ascii { text.len() } else { starts(text).count() } as i128;
    let [start, end] = match position {
        0 => [0, (len - 1).max(0)],
        1.. => [0, len].map(|step| (position - 1).min(characters) + step),
        _ => [0, len].map(|step| (characters + position).max(0) + step),
    };
    let [start, end] = [start.min(end), start.max(end)].map(|at| at.clamp(0, characters) as usize);
    let byte = |at: usize| if is_ascii { at } else { starts(text).nth(at).unwrap_or(text.len()) };
    &text[byte(start)..byte(end)]
}
