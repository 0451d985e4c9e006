//! A scan or a join of given columns, whose result is row ids.
//!
//! Whoever holds the other columns fetches them last, so these never enter the engine.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sealstone_columnar::cell::float_cell;
use sealstone_operators::join::Tuned;
use sealstone_operators::{Error::TooManyRows, JoinKind, MAX_ROWS};
use sealstone_protocol::Bounds;
use sealstone_sql::expr::{Comparison, Expr, Function, Op};
use sealstone_sql::plan::{self, Aggregate, Node, Plan, ROW_ID, Scan};
use sealstone_sql::{Columns, Mode, Query};

use crate::error::require;
use crate::{Emit, Error, MAX_BATCH_IDS, Result, Settings, Statement, Table};

/// A question that is answered with row ids. It is planned and run as a statement is.
pub enum Command<'a> {
    /// The rows whose value is within bounds, in order. NULL and NaN are within none.
    Scan {
        /// It has one column.
        table: &'a dyn Table,
        /// They need not be values of the column's type.
        bounds: Bounds,
    },
    /// The join of two tables on all their columns. NULL equals nothing.
    Join {
        /// Which rows it returns.
        kind: JoinKind,
        /// How it finds them.
        algorithm: Tuned,
        /// The left and the right one.
        tables: [&'a dyn Table; 2],
    },
}

impl Command<'_> {
    /// Returns the number of rows, and passes them to `emit` if there is one. The memory that a join
    /// takes does not depend on that number.
    pub fn run(self, emit: Option<Emit<'_>>, settings: Settings<'_>) -> Result<u64> {
        match self {
            Self::Scan { table, bounds } => scan(table, bounds, emit, settings),
            Self::Join { kind, algorithm, tables } => {
                let query = join(kind, tables)?;
                Statement::of(query, &tables, settings)?.execution().join_whole(algorithm, emit)
            }
        }
    }
}

/// A scan of the table at `position`, and its columns.
fn scan_of(table: &dyn Table, position: usize, columns: &mut Columns) -> Result<(Scan, Vec<Expr>)> {
    let rows = table.info().rows;
    if rows > MAX_ROWS {
        return Err(TooManyRows { rows }.into());
    }
    let (mut scan, mut exprs) = (Scan { table: position, ..Scan::default() }, Vec::new());
    for (position, column) in table.info().columns.iter().enumerate() {
        let &(kind, ()) =
            column.contents.as_ref().map_err(|_| Error::Invalid("a column must have a type"))?;
        let id = columns.add(&column.name, kind);
        scan.columns.push((id, position));
        exprs.push(columns.expr(id));
    }
    Ok((scan, exprs))
}

fn query(plan: Plan, outputs: Vec<Expr>, columns: Columns) -> Query {
    Query { plan, outputs, fields: Vec::new(), ctes: Vec::new(), columns, mode: Mode::Run }
}

fn join(kind: JoinKind, tables: [&dyn Table; 2]) -> Result<Query> {
    let mut columns = Columns::default();
    let (left, left_keys) = scan_of(tables[0], 0, &mut columns)?;
    let (right, right_keys) = scan_of(tables[1], 1, &mut columns)?;
    require(!left_keys.is_empty() && left_keys.len() == right_keys.len(), "a join needs a key")?;
    let equality = |(left, right): (Expr, Expr)| {
        let rule = "key columns must both be integers, both be dates or both be text";
        require(left.kind == right.kind && !left.kind.is_float(), rule)?;
        Ok(Expr::test(Op::Compare(Comparison::EQUAL), vec![left, right]))
    };
    let predicates = left_keys.into_iter().zip(right_keys).map(equality).collect::<Result<_>>()?;
    let kind = match kind {
        JoinKind::Inner => plan::JoinKind::Inner,
        JoinKind::Left => plan::JoinKind::Left,
        JoinKind::Semi => plan::JoinKind::Semi,
        JoinKind::Anti => plan::JoinKind::Anti,
        _ => return Err(Error::Invalid("the kind of join is unknown")),
    };
    let [left, right] = [left, right].map(|scan| Plan::leaf(Node::Scan(scan)));
    Ok(query(left.join(kind, right, predicates), Vec::new(), columns))
}

fn scan(
    table: &dyn Table,
    bounds: Bounds,
    emit: Option<Emit<'_>>,
    settings: Settings<'_>,
) -> Result<u64> {
    let mut columns = Columns::default();
    let (mut scan, values) = scan_of(table, 0, &mut columns)?;
    let [value] = &values[..] else { return Err(Error::Invalid("a scan needs one column")) };
    let id = columns.add("", Type::Integer);
    scan.columns.extend(emit.map(|_| (id, ROW_ID)));
    let mut plan = Plan::leaf(Node::Scan(scan)).under(Node::Filter(vec![between(value, bounds)?]));
    if emit.is_none() {
        let input = Expr::of_cell(1, Type::Boolean);
        let aggregates =
            vec![Aggregate { id, function: Function::Count, input, is_distinct: false }];
        plan = plan.under(Node::Aggregate { keys: Vec::new(), aggregates });
    }
    let (mut count, mut ids, mut len) =
        (0, settings.context.memory().buffer::<u32>(MAX_BATCH_IDS)?, 0);
    Statement::of(query(plan, vec![columns.expr(id)], columns), &[table], settings)?.run(
        &mut |chunk| {
            let Some(emit) = emit else {
                count = chunk.columns[0].cell(0) as u64;
                return Ok(());
            };
            if len + chunk.rows > ids.len() {
                emit(&ids[..core::mem::take(&mut len)])?;
            }
            ids[len..][..chunk.rows]
                .iter_mut()
                .enumerate()
                .for_each(|(row, id)| *id = chunk.columns[0].cell(row) as u32);
            (count, len) = (count + chunk.rows as u64, len + chunk.rows);
            Ok(())
        },
    )?;
    emit.filter(|_| len > 0).map_or(Ok(()), |emit| emit(&ids[..len]))?;
    Ok(count)
}

fn between(column: &Expr, bounds: Bounds) -> Result<Expr> {
    let range = match (bounds, column.kind) {
        (Bounds::Floats(low, high), Type::Float) if !low.is_nan() && !high.is_nan() => {
            [low, high].map(float_cell)
        }
        (Bounds::Integers(low, high), Type::Decimal(_) | Type::Date) => [low, high],
        _ => return Err(Error::Invalid("bounds must be numbers of their column's type")),
    };
    let ranges = Vec::from_iter((range[0] <= range[1]).then_some(range));
    Ok(Expr::test(Op::Within(ranges), vec![column.clone()]))
}
