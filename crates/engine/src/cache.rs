//! Decoded columns, kept from one statement for the next.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::Column;
use spin::mutex::SpinMutex;

use crate::TableId;

/// The entries themselves are outside the budget.
const MAX_ENTRIES: usize = 20_000;

/// Some rows of a column.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slice {
    pub(crate) column: usize,
    pub(crate) group: usize,
    pub(crate) rows: [usize; 2],
}

/// Gives way to whatever a statement must retain, the least recently used first. A statement never
/// displaces what it has read itself, or a table that does not fit would gain nothing.
#[derive(Default)]
pub struct Cache(SpinMutex<State>);

#[derive(Default)]
struct State {
    entries: BTreeMap<(TableId, Slice), Entry>,
    bytes: usize,
    /// The number of the running statement.
    now: u64,
    /// The last statement that has found nothing older than itself to evict.
    full_at: Option<u64>,
}

struct Entry {
    column: Arc<Column>,
    used_at: u64,
}

impl Drop for Entry {
    /// One that a statement is still reading is only freed, as that statement's own copies are.
    fn drop(&mut self) {
        Arc::get_mut(&mut self.column).into_iter().for_each(Column::wipe);
    }
}

impl Cache {
    /// An empty one.
    pub const fn new() -> Self {
        Self(SpinMutex::new(State { entries: BTreeMap::new(), bytes: 0, now: 0, full_at: None }))
    }

    /// The memory that its columns take.
    pub fn bytes(&self) -> usize {
        self.0.lock().bytes
    }

    /// Wipes the columns of each table for which `is_kept` does not hold.
    pub fn retain(&self, is_kept: impl Fn(&TableId) -> bool) {
        let evicted = self.0.lock().evict(|table, _| !is_kept(table));
        drop(evicted);
    }

    pub(crate) fn start_statement(&self) {
        self.0.lock().now += 1;
    }

    pub(crate) fn get(&self, table: TableId, slice: Slice) -> Option<Arc<Column>> {
        let state = &mut *self.0.lock();
        let entry = state.entries.get_mut(&(table, slice))?;
        entry.used_at = state.now;
        Some(entry.column.clone())
    }

    /// Keeps `column`, if all then takes at most `limit_bytes`.
    pub(crate) fn offer(
        &self,
        table: TableId,
        slice: Slice,
        column: &Arc<Column>,
        limit_bytes: usize,
    ) {
        let (mut state, mut evicted) = (self.0.lock(), Vec::new());
        let has_room = |state: &State| {
            state.bytes + column.bytes() <= limit_bytes && state.entries.len() < MAX_ENTRIES
        };
        while !has_room(&state) && state.full_at != Some(state.now) {
            match state.oldest().filter(|&oldest| oldest < state.now) {
                Some(oldest) => evicted.extend(state.evict(|_, entry| entry.used_at == oldest)),
                None => state.full_at = Some(state.now),
            }
        }
        if has_room(&state) && !state.entries.contains_key(&(table, slice)) {
            let entry = Entry { column: column.clone(), used_at: state.now };
            state.bytes += column.bytes();
            state.entries.insert((table, slice), entry);
        }
        drop((state, evicted));
    }

    /// Evicts until it takes at most `limit_bytes`.
    pub(crate) fn shrink_to(&self, limit_bytes: usize) {
        let (mut state, mut evicted) = (self.0.lock(), Vec::new());
        while state.bytes > limit_bytes {
            // More than must go, so that the next call has nothing to do.
            let (oldest, mut excess) = (state.oldest(), state.bytes - limit_bytes / 8 * 7);
            evicted.extend(state.evict(|_, entry| {
                let goes = excess > 0 && Some(entry.used_at) == oldest;
                excess -= if goes { entry.column.bytes().min(excess) } else { 0 };
                goes
            }));
        }
        drop((state, evicted));
    }
}

impl State {
    fn oldest(&self) -> Option<u64> {
        self.entries.values().map(|entry| entry.used_at).min()
    }

    /// The entries are to be dropped once the lock has been released.
    fn evict(&mut self, mut goes: impl FnMut(&TableId, &Entry) -> bool) -> Vec<Entry> {
        let evicted = self.entries.extract_if(.., |(table, _), entry| goes(table, entry));
        let evicted: Vec<_> = evicted.map(|(_, entry)| entry).collect();
        self.bytes -= evicted.iter().map(|entry| entry.column.bytes()).sum::<usize>();
        evicted
    }
}
