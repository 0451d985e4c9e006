//! Small tables, and results as text.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sealstone_columnar::cell::{NULL, float_of};
use sealstone_columnar::{Array, Field, Text, Type, Value, Values};
use sealstone_engine::{
    Error, OnChunk, Reader, Settings, Statement, TableId, Zone, bind_with_rules,
};
use sealstone_operators::{Context, Memory};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::{ColumnInfo, TableInfo};

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(crate) enum Cell {
    Null,
    /// The integer behind it, for any exact type.
    Exact(i128),
    Float(f64),
    Text(String),
}

/// Every other row group has dictionaries, and two in three have statistics.
pub(crate) struct Table {
    pub(crate) info: TableInfo<()>,
    pub(crate) columns: Vec<Vec<Cell>>,
    pub(crate) id: Option<TableId>,
    /// The values that have been decoded.
    pub(crate) decoded: AtomicUsize,
    groups: Vec<usize>,
}

pub(crate) fn table(name: &str, columns: Vec<(&str, Type, Vec<Cell>)>) -> Table {
    let rows = columns[0].2.len();
    let infos = columns.iter().map(|(name, kind, _)| ColumnInfo::new(name, Ok((*kind, ()))));
    let info = TableInfo { name: name.into(), rows, columns: infos.collect() };
    let columns = columns.into_iter().map(|column| column.2).collect();
    Table { info, columns, id: None, decoded: 0.into(), groups: Vec::new() }.in_groups_of(25_000)
}

impl Table {
    pub(crate) fn in_groups_of(self, rows: usize) -> Self {
        Self { groups: self.columns[0].chunks(rows).map(<[_]>::len).collect(), ..self }
    }

    fn cells(&self, group: usize, column: usize) -> &[Cell] {
        &self.columns[column][group * self.groups[0]..][..self.groups[group]]
    }
}

impl sealstone_engine::Table for Table {
    fn info(&self) -> &TableInfo<()> {
        &self.info
    }

    fn groups(&self) -> &[usize] {
        &self.groups
    }

    fn open(
        &self,
        group: usize,
        column: usize,
        _: &Context<'_>,
    ) -> Result<Box<dyn Reader + '_>, Error> {
        let (cells, kind) =
            (self.cells(group, column), self.info.columns[column].contents.clone().unwrap().0);
        let (mut values, mut known) = (Vec::new(), HashMap::new());
        let codes = cells.iter().enumerate().map(|(row, cell)| {
            let key = if group % 2 == 1 { format!("{cell:?}") } else { row.to_string() };
            *known.entry(key).or_insert_with(|| (values.len() as u32, values.push(cell)).0)
        });
        let codes = codes.collect();
        let strings = values
            .iter()
            .map(|cell| if let Cell::Text(text) = cell { text.as_bytes() } else { b"hidden" });
        Ok(Box::new(GroupReader {
            kind,
            text: Arc::new(Text::collect(strings, &Memory::unlimited())?),
            // A NULL may hide any value, but in a dictionary every value counts.
            exact: values
                .iter()
                .map(|cell| if let Cell::Exact(x) = cell { *x } else { [i128::MAX, 0][group % 2] })
                .collect(),
            floats: values
                .iter()
                .map(|cell| if let Cell::Float(x) = cell { *x } else { 0.0 })
                .collect(),
            is_coded: group % 2 == 1 || kind == Type::Text,
            codes,
            validity: cells.iter().map(|cell| (*cell != Cell::Null).into()).collect(),
            decoded: &self.decoded,
        }))
    }

    fn id(&self) -> Option<TableId> {
        self.id
    }

    fn zone(&self, group: usize, column: usize) -> Zone<'_> {
        let strings = self.cells(group, column).iter().filter_map(|cell| {
            if let Cell::Text(text) = cell { Some(text.as_bytes()) } else { None }
        });
        if let (Some(min), Some(max), 0 | 1) = (strings.clone().min(), strings.max(), group % 3) {
            return Zone::Strings([min, max].map(Vec::from));
        }
        let exact = self
            .cells(group, column)
            .iter()
            .filter_map(|cell| if let Cell::Exact(x) = cell { Some(*x) } else { None });
        let range = exact.clone().min().zip(exact.max()).filter(|_| group % 3 < 2);
        range.map_or(Zone::Unknown, |range| Zone::Range(range.into()))
    }
}

struct GroupReader<'a> {
    kind: Type,
    text: Arc<Text>,
    exact: Vec<i128>,
    floats: Vec<f64>,
    is_coded: bool,
    codes: Vec<u32>,
    validity: Vec<u8>,
    decoded: &'a AtomicUsize,
}

impl Reader for GroupReader<'_> {
    fn read(&mut self, rows: Range<usize>) -> Result<Array<'_>, Error> {
        self.decoded.fetch_add(rows.len(), Relaxed);
        let own = if self.is_coded { 0..self.exact.len() } else { rows.clone() };
        let values = match self.kind {
            Type::Text => Values::Text(&self.text),
            Type::Float => Values::F64(&self.floats[own]),
            _ => Values::I128(&self.exact[own]),
        };
        let codes = self.is_coded.then(|| &self.codes[rows.clone()]);
        Ok(Array { values, codes, validity: Some(&self.validity[rows]) })
    }
}

impl From<Value<'_>> for Cell {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Exact(cell) => Self::Exact(cell),
            Value::Float(float) => Self::Float(float),
            Value::Text(bytes) => Self::Text(String::from_utf8_lossy(bytes).into()),
        }
    }
}

pub(crate) fn erased(tables: &[Table]) -> Vec<&dyn sealstone_engine::Table> {
    tables.iter().map(|table| table as _).collect()
}

/// Runs a statement, and gives each column's type and the rows.
pub(crate) fn query(
    tables: &[Table],
    sql: &str,
    settings: Settings<'_>,
) -> Result<(Vec<Type>, Vec<Vec<Cell>>), Error> {
    rows_of(Statement::new(&sql.into(), &erased(tables), settings)?)
}

/// The rows of a statement under the `rules` of each table.
pub(crate) fn query_under(
    tables: &[Table],
    rules: &[Rules],
    sql: &str,
    settings: Settings<'_>,
) -> Result<Vec<Vec<Cell>>, Error> {
    let (tables, rules) = (erased(tables), Vec::from_iter(rules));
    Ok(rows_of(Statement::of(bind_with_rules(&sql.into(), &tables, &rules)?, &tables, settings)?)?
        .1)
}

pub(crate) fn threshold(people: u32, person: Option<&str>) -> Rules {
    Rules { min_group: Some(people), person: person.map(String::from), join_only: Vec::new() }
}

pub(crate) fn sorted(mut rows: Vec<Vec<Cell>>) -> Vec<Vec<Cell>> {
    rows.sort_by_cached_key(|row| format!("{row:?}"));
    rows
}

fn rows_of(statement: Statement<'_>) -> Result<(Vec<Type>, Vec<Vec<Cell>>), Error> {
    decode(&statement.fields(), |on_chunk| statement.run(on_chunk))
}

pub(crate) fn decode(
    fields: &[Field],
    run: impl FnOnce(OnChunk<'_>) -> Result<(), Error>,
) -> Result<(Vec<Type>, Vec<Vec<Cell>>), Error> {
    let mut rows = Vec::new();
    let kinds: Vec<_> = fields.iter().map(|field| field.kind).collect();
    run(&mut |chunk| {
        for row in 0..chunk.rows {
            let cells = chunk.columns.iter().zip(&kinds).map(|(column, kind)| {
                match (column.cell(row), kind) {
                    (NULL, _) => Cell::Null,
                    (cell, Type::Real | Type::Float) => Cell::Float(float_of(cell)),
                    (cell, Type::Text) => Value::Text(column.string(cell)).into(),
                    (cell, _) => Cell::Exact(cell),
                }
            });
            rows.push(cells.collect());
        }
        Ok(())
    })?;
    Ok((kinds, rows))
}

/// Values separated by `|` and rows by `;`, or the message of the error.
pub(crate) fn as_text(result: Result<Vec<Vec<Cell>>, Error>) -> String {
    let show = |cell: &Cell| match cell {
        Cell::Null => "NULL".into(),
        Cell::Exact(cell) => cell.to_string(),
        Cell::Float(float) => format!("{float:?}"),
        Cell::Text(text) => text.clone(),
    };
    match result {
        Ok(rows) => {
            Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(show)).join("|")))
                .join(";")
        }
        Err(error) => error.to_string(),
    }
}

pub(crate) fn answer_with(tables: &[Table], sql: &str, settings: Settings<'_>) -> String {
    as_text(query(tables, sql, settings).map(|(_, rows)| rows))
}

pub(crate) fn answer(tables: &[Table], sql: &str) -> String {
    answer_with(tables, sql, Settings::new(&Context::default()))
}

pub(crate) fn exact(cells: impl IntoIterator<Item = i128>) -> Vec<Cell> {
    cells.into_iter().map(Cell::Exact).collect()
}
