//! From the text of a statement to its rows.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_operators::{Error, MAX_ROWS};
use sealstone_protocol::sql::{Field, TableInfo, Value};

use crate::bind::{self, Bound, Source};
use crate::run::{Execution, Output};
use crate::store::{Heap, Stored, Table};
use crate::{Column, Result, Settings};

/// Tables, each column of which is loaded when a statement first uses it.
pub struct Database<'a, C> {
    tables: &'a [TableInfo<C>],
    open: &'a dyn Fn(&C) -> Result<Column>,
    settings: Settings<'a>,
    loaded: Vec<Table>,
    heaps: Vec<Heap>,
}

impl<'a, C> Database<'a, C> {
    /// `open` gives the values of a column of `tables`.
    pub fn new(
        tables: &'a [TableInfo<C>],
        open: &'a dyn Fn(&C) -> Result<Column>,
        settings: Settings<'a>,
    ) -> Self {
        let unloaded = |table: &TableInfo<C>| Table::unloaded(table.rows, table.columns.len());
        Self {
            tables,
            open,
            settings,
            loaded: tables.iter().map(unloaded).collect(),
            heaps: Vec::new(),
        }
    }

    /// Runs a statement as far as the ids of its rows. Their values are computed as they are read.
    pub fn query(&mut self, text: &str) -> Result<Rows<'_>> {
        if let Some(&TableInfo { rows, .. }) = self.tables.iter().find(|t| t.rows > MAX_ROWS) {
            return Err(Error::TooManyRows { rows }.into());
        }
        let bound = bind::statement(text, self.tables, self.settings)?;
        self.load(&bound)?;
        let output = Execution::new(&self.heaps, self.settings).run(bound, &self.loaded)?;
        Ok(Rows(output))
    }

    fn load(&mut self, bound: &Bound) -> Result<()> {
        for &(source, column) in &bound.used {
            let Source::Table { table, .. } = bound.sources[source] else { continue };
            let (info, loaded) = (&self.tables[table], &mut self.loaded[table]);
            if let (Ok((kind, contents)), None) =
                (&info.columns[column].contents, &loaded.columns[column])
            {
                self.settings.check_cancelled()?;
                let values = (self.open)(contents)?;
                let stored =
                    Stored::load(values, *kind, info.rows, &mut self.heaps, self.settings)?;
                loaded.columns[column] = Some(Arc::new(stored));
            }
        }
        Ok(())
    }
}

/// The result of a statement.
pub struct Rows<'a>(Output<'a>);

impl Rows<'_> {
    /// Its columns.
    pub fn fields(&self) -> &[Field] {
        &self.0.fields
    }

    /// The number of its rows.
    pub fn count(&self) -> usize {
        self.0.rows()
    }

    /// Calls `visit` with each value of each row. An error ends this, and can be one of a value.
    pub fn for_each_value(&self, visit: &mut dyn FnMut(Value<'_>) -> Result<()>) -> Result<()> {
        self.0.for_each_value(visit)
    }
}
