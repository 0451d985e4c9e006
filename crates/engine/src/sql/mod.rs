//! SQL: from the text of a statement to its rows.
//!
//! | Module | Turns | Into |
//! |---|---|---|
//! | `syntax` | Text | A syntax tree of bounded depth |
//! | `bind` | That tree | Stages of typed expressions over numbered sources |
//! | `store` | The columns that those use | Narrow integers, with text in dictionaries |
//! | `plan` | A stage's tables and conditions | A tree of scans and joins |
//! | `run` | That tree | Row ids or groups, in parallel, a batch at a time |
//!
//! ```
//! use sealstone_engine::sql::{Database, Settings};
//! use sealstone_engine::{Column, Data, Values};
//! use sealstone_operators::{Context, Input};
//! use sealstone_protocol::sql::{ColumnInfo, TableInfo, Type, Value};
//!
//! let context = Context::default();
//! let ages = ColumnInfo { name: "age".into(), contents: Ok((Type::Integer, [12_u8, 40, 65])) };
//! let open = |ages: &[u8; 3]| {
//!     Column::new(Values::U8(Data::Owned(Input::from(ages).to_buffer(&context)?)), None)
//! };
//! let tables = [TableInfo { name: "people".into(), rows: 3, columns: vec![ages] }];
//! let mut database = Database::new(&tables, &open, Settings::new(&context));
//!
//! let result = database.query("SELECT sum(age) FROM people WHERE age >= 18")?;
//! result.for_each_value(&mut |value| Ok(assert_eq!(value, Value::Exact(105))))?;
//! # Ok::<(), sealstone_engine::Error>(())
//! ```

mod bind;
mod expr;
mod plan;
mod run;
mod store;
mod syntax;

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_operators::{Context, Error, MAX_ROWS, Unroll};
use sealstone_protocol::sql::{Field, TableInfo, Value};

use crate::{Column, Result};
use bind::{Bound, Source};
use run::{Execution, Output};
use store::{Heap, Stored, Table};
pub use syntax::{MAX_STATEMENT_BYTES, Mentions};

/// How statements run.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// The threads, memory and instruction set.
    pub context: &'a Context<'a>,
    /// The unroll factors.
    pub unroll: Unroll,
    /// Chooses the hashes. If it is secret, nobody can prepare keys that collide.
    pub seed: u64,
    /// Nanoseconds since any moment. Only `EXPLAIN ANALYZE` asks.
    pub clock: &'a (dyn Fn() -> u64 + Sync),
}

impl<'a> Settings<'a> {
    /// The default factors, a fixed seed and a clock that stands still.
    pub fn new(context: &'a Context<'a>) -> Self {
        Self { context, unroll: Unroll::default(), seed: 0, clock: &|| 0 }
    }
}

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
        let bound = bind::bind(&syntax::parse(text)?, self.tables, self.settings)?;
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
