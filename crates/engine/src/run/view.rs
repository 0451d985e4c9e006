//! What every step of a stage can see.

use alloc::vec::Vec;

use sealstone_operators::{Context, Memory};
use sealstone_protocol::sql::Type;
use spin::mutex::SpinMutex;

use super::meter::Stopwatch;
use crate::Settings;
use crate::expr::{Expr, Op};
use crate::store::{Stored, Strings, Table};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    /// One for each source so far.
    pub(crate) tables: &'a [Table],
    pub(crate) strings: Strings<'a>,
    pub(super) settings: Settings<'a>,
    pub(super) is_timed: bool,
}

impl<'a> View<'a> {
    /// One whose steps are not timed.
    pub(crate) fn new(tables: &'a [Table], strings: Strings<'a>, settings: Settings<'a>) -> Self {
        Self { tables, strings, settings, is_timed: false }
    }

    pub(super) fn context(self) -> &'a Context<'a> {
        self.settings.context
    }

    pub(crate) fn memory(self) -> &'a Memory {
        self.context().memory()
    }

    pub(super) fn stopwatch(self) -> Stopwatch<'a> {
        Stopwatch::start(self.is_timed.then_some(self.settings.clock))
    }

    /// The column that `expr` is, if it is one. A stage that is only explained has none.
    pub(super) fn stored(self, expr: &Expr) -> Option<&'a Stored> {
        let Op::Column { source, column } = expr.op else { return None };
        self.tables[source].columns.get(column)?.as_deref()
    }

    /// The least and the greatest cell of `expr`, if it is a column whose cells have 64 bits and
    /// compare as its values do.
    pub(crate) fn range_of(self, expr: &Expr) -> Option<[i64; 2]> {
        let range = self.stored(expr)?.narrow_range()?;
        (expr.kind != Type::Text || self.strings.is_ordered(range)).then_some(range)
    }

    /// Runs `work` on every task, in parallel. A worker makes its state when it gets its first task,
    /// in one of `states`.
    pub(super) fn for_each<S: Send, T: Send>(
        self,
        states: &mut Vec<Option<S>>,
        new_state: impl Fn() -> Result<S> + Sync,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(&mut S, T) -> Result<()> + Sync,
    ) -> Result<()> {
        states.resize_with(self.context().threads(), || None);
        let failure = SpinMutex::<_>::new(None);
        let outcome = self.context().for_each_with(states, tasks, |state, task| {
            let result = match state {
                Some(state) => work(state, task),
                None => new_state().and_then(|new| work(state.insert(new), task)),
            };
            result.map_err(|error| set_aside(error, &mut failure.lock()))
        });
        failure.into_inner().map_or_else(|| Ok(outcome?), Err)
    }
}

/// Gets an error of ours past an operator, which knows only its own.
pub(super) fn set_aside(error: Error, first: &mut Option<Error>) -> sealstone_operators::Error {
    first.get_or_insert(error);
    sealstone_operators::Error::Stopped
}
