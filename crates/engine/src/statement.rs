//! From the text of a statement to its rows.

use alloc::vec::Vec;

use sealstone_columnar::Field;
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::Sql;
use sealstone_sql::{Mode, Query, disclosure};

use crate::run::{Execution, Loader, OnChunk, explain};
use crate::{Error, Result, Settings, Table};

/// A statement that has been planned.
pub struct Statement<'a> {
    pub(crate) query: Query,
    pub(crate) loader: Loader<'a>,
}

impl<'a> Statement<'a> {
    /// Plans `sql`. This reads a sample of each of `tables` that it joins.
    pub fn new(sql: &Sql, tables: &'a [&'a dyn Table], settings: Settings<'a>) -> Result<Self> {
        Self::of(bind(sql, tables)?, tables, settings)
    }

    /// The same for a `query` that has been bound to them, as by [`bind_with_rules`].
    pub fn of(
        mut query: Query,
        tables: &'a [&'a dyn Table],
        settings: Settings<'a>,
    ) -> Result<Self> {
        let loader = Loader::new(tables, settings);
        query.normalise();
        loader.describe(&mut query)?;
        query.optimise();
        Ok(Self { query, loader })
    }

    /// The columns of its result.
    pub fn fields(&self) -> Vec<Field> {
        match self.query.mode {
            Mode::Run => self.query.fields.clone(),
            mode => explain::fields(mode),
        }
    }

    /// Passes on its rows as they come.
    pub fn run(self, on_chunk: OnChunk<'_>) -> Result<()> {
        self.run_in(&self.execution(), on_chunk)
    }

    pub(crate) fn run_in(&self, execution: &Execution<'_>, on_chunk: OnChunk<'_>) -> Result<()> {
        match self.query.mode {
            Mode::Run => return execution.run(on_chunk),
            Mode::Analyse => execution.run(&mut |_| Ok(()))?,
            Mode::Explain => {}
        }
        on_chunk(&execution.explain()?)
    }

    pub(crate) fn execution(&self) -> Execution<'_> {
        Execution::new(&self.query, &self.loader)
    }
}

pub(crate) fn bind(sql: &Sql, tables: &[&dyn Table]) -> Result<Query> {
    Query::bind(sql, &Vec::from_iter(tables.iter().map(|table| table.info())))
        .map_err(Error::of_statement)
}

/// Binds `sql` so that it keeps to the `rules` of each of `tables`. This reads no row.
pub fn bind_with_rules(sql: &Sql, tables: &[&dyn Table], rules: &[&Rules]) -> Result<Query> {
    let (mut query, infos) =
        (bind(sql, tables)?, Vec::from_iter(tables.iter().map(|table| table.info())));
    disclosure::enforce(&mut query, &infos, rules).map_err(Error::of_statement)?;
    Ok(query)
}
