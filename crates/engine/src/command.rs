//! A scan or a join of given columns, whose result is row ids.
//!
//! Whoever holds the other columns fetches them last, so these never enter the engine.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_operators::join::Tuned;
use sealstone_operators::{JoinKind, MAX_ROWS};
use sealstone_protocol::Bounds;
use sealstone_protocol::sql::{MAX_DIGITS, Type};

use crate::bind::JoinGraph;
use crate::error::require;
use crate::expr::number::{float_cell, power_of_ten};
use crate::expr::{Comparison, Expr, Op};
use crate::run::{View, WholeJoin, emit_rows};
use crate::store::{Heap, MadeText, Stored, Strings, Table};
use crate::{Column, Emit, Error, Result, Settings, Values, plan};

/// A question that is answered with row ids.
///
/// ```
/// use sealstone_engine::{Column, Command, Data, Settings, Values};
/// use sealstone_operators::join::Method;
/// use sealstone_operators::{Context, Input, JoinKind};
///
/// let context = Context::default();
/// let narrow = Values::U8(Data::Owned(Input::from(&[1_u8, 2, 2]).to_buffer(&context)?));
/// let wide = Values::I64(Data::Owned(Input::from(&[2_i64, -1]).to_buffer(&context)?));
/// let keys = vec![[Column::new(narrow, None)?, Column::new(wide, None)?]];
/// let join = Command::Join { kind: JoinKind::Inner, algorithm: Method::Auto.tuned(), keys };
/// assert_eq!(join.run(None, Settings::new(&context))?, 2);
/// # Ok::<(), sealstone_engine::Error>(())
/// ```
pub enum Command {
    /// The rows whose value is within bounds, in order. NULL and NaN are within none.
    Scan {
        /// The values.
        column: Column,
        /// They need not be values of the column's type.
        bounds: Bounds,
    },
    /// The join of two tables.
    Join {
        /// Which rows it returns.
        kind: JoinKind,
        /// How it finds them.
        algorithm: Tuned,
        /// The left and the right column of each part of the key. NULL equals nothing.
        keys: Vec<[Column; 2]>,
    },
}

impl Command {
    /// Returns the number of rows, and passes them to `emit` if there is one. The memory that a join
    /// takes does not depend on that number.
    pub fn run(self, emit: Option<Emit<'_>>, settings: Settings<'_>) -> Result<u64> {
        let mut loaded =
            Loaded { tables: Vec::new(), heaps: Vec::new(), made: MadeText::default() };
        match self {
            Self::Scan { column, bounds } => {
                let predicates = between(loaded.add(0, column, settings)?, bounds)?;
                let view = loaded.view(settings);
                emit_rows(
                    &plan::plan(JoinGraph { predicates, ..JoinGraph::of(0) }, view)?,
                    emit,
                    view,
                )
            }
            Self::Join { kind, algorithm, keys: columns } => {
                require(!columns.is_empty(), "a join needs a key")?;
                let mut keys = [Vec::new(), Vec::new()];
                for [left, right] in columns {
                    let pair = [loaded.add(0, left, settings)?, loaded.add(1, right, settings)?];
                    require(
                        pair[0].kind == pair[1].kind && pair[0].kind != Type::Float,
                        "key columns must both be integers, both be dates or both be text",
                    )?;
                    keys.iter_mut().zip(pair).for_each(|(keys, key)| keys.push(key));
                }
                WholeJoin { kind, algorithm, keys, emit }.run(loaded.view(settings))
            }
        }
    }
}

struct Loaded {
    tables: Vec<Table>,
    heaps: Vec<Heap>,
    made: MadeText,
}

impl Loaded {
    /// Adds `column` to a table, or starts the next table with it.
    fn add(&mut self, source: usize, column: Column, settings: Settings<'_>) -> Result<Expr> {
        let rows = column.values.rows();
        if rows > MAX_ROWS {
            return Err(sealstone_operators::Error::TooManyRows { rows }.into());
        }
        if source == self.tables.len() {
            self.tables.push(Table::unloaded(rows, 0));
        }
        let kind = match column.values {
            Values::Text(_) => Type::Text,
            Values::F32(_) | Values::F64(_) => Type::Float,
            Values::Date(_) => Type::Date,
            // The one type that holds integers of every width and sign.
            _ => Type::Decimal(0),
        };
        let table = &mut self.tables[source];
        let stored = Stored::load(column, kind, table.rows, &mut self.heaps, settings)?;
        table.columns.push(Some(Arc::new(stored)));
        Ok(Expr::column(source, table.columns.len() - 1, kind))
    }

    fn view<'a>(&'a self, settings: Settings<'a>) -> View<'a> {
        View::new(&self.tables, Strings { loaded: &self.heaps, made: &self.made }, settings)
    }
}

fn between(column: Expr, bounds: Bounds) -> Result<Vec<Expr>> {
    let [low, high] = match (bounds, column.kind) {
        (Bounds::Floats(low, high), Type::Float) if !low.is_nan() && !high.is_nan() => {
            [low, high].map(float_cell)
        }
        (Bounds::Integers(low, high), Type::Decimal(_) | Type::Date) => [low, high],
        _ => return Err(Error::Invalid("bounds must be numbers of their column's type")),
    };
    let beyond_all = power_of_ten(MAX_DIGITS);
    let test = |comparison, bound: i128| {
        let bound = Expr::of_cell(bound.clamp(-beyond_all, beyond_all), column.kind);
        Expr::test(Op::Compare(comparison), vec![column.clone(), bound])
    };
    // A bound of more than 64 bits cannot be tested with vectors, so a needless one is left out.
    let mut tests = Vec::from_iter((low > -beyond_all).then(|| test(Comparison::AT_LEAST, low)));
    if high < beyond_all || tests.is_empty() {
        tests.push(test(Comparison::AT_MOST, high));
    }
    Ok(tests)
}
