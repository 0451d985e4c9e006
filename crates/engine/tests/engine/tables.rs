//! Small tables, and results as text.

use sealstone_engine::{Column, Data, Error, Text, Values};
use sealstone_engine::{Database, Settings};
use sealstone_operators::{BitVector, Context, Input};
use sealstone_protocol::sql::{ColumnInfo, TableInfo, Type, Value};

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(crate) enum Cell {
    Null,
    /// The integer behind it, for any exact type.
    Exact(i128),
    Float(f64),
    Text(String),
}

pub(crate) type Table = TableInfo<Vec<Cell>>;

pub(crate) fn table(name: &str, columns: Vec<(&str, Type, Vec<Cell>)>) -> Table {
    let rows = columns[0].2.len();
    let column = |(name, kind, cells): (&str, _, _)| ColumnInfo::new(name, Ok((kind, cells)));
    TableInfo { name: name.into(), rows, columns: columns.into_iter().map(column).collect() }
}

pub(crate) fn open(cells: &[Cell], kind: Type) -> Result<Column, Error> {
    fn buffer<T: bytemuck::Pod + Send + Sync>(
        values: impl Iterator<Item = T>,
    ) -> sealstone_operators::Buffer<T> {
        Input::from(&values.collect::<Vec<_>>()).to_buffer(&Context::default()).unwrap()
    }
    let texts = cells.iter().map(|cell| if let Cell::Text(text) = cell { &text[..] } else { "" });
    let values = match kind {
        Type::Text => {
            let ends = texts
                .clone()
                .scan(0, |end, text| Some(*end + text.len() as u64).inspect(|next| *end = *next));
            Values::Text(Text::new(
                buffer([0].into_iter().chain(ends)),
                buffer(texts.flat_map(str::bytes)),
            )?)
        }
        Type::Float => Values::F64(Data::Owned(buffer(
            cells.iter().map(|cell| if let Cell::Float(x) = cell { *x } else { 0.0 }),
        ))),
        // A NULL may hide any value.
        _ => Values::I128(Data::Owned(buffer(
            cells.iter().map(|cell| if let Cell::Exact(x) = cell { *x } else { i128::MAX }),
        ))),
    };
    let word = |cells: &[Cell]| {
        cells.iter().rev().fold(0, |word, cell| word << 1 | u64::from(*cell != Cell::Null))
    };
    Column::new(
        values,
        Some(BitVector::from_words(buffer(cells.chunks(64).map(word)), cells.len())),
    )
}

/// Runs a statement, and gives each column's type and the rows.
impl From<Value<'_>> for Cell {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Exact(cell) => Self::Exact(cell),
            Value::Float(float) => Self::Float(float),
            Value::Text(bytes) => Self::Text(str::from_utf8(bytes).unwrap().into()),
        }
    }
}

/// With each column's type beside its cells.
pub(crate) fn typed(tables: &[Table]) -> Vec<TableInfo<(Type, Vec<Cell>)>> {
    let column = |one: &ColumnInfo<Vec<Cell>>| ColumnInfo {
        name: one.name.clone(),
        number: one.number,
        doubt: one.doubt.clone(),
        contents: one.contents.clone().map(|(kind, cells)| (kind, (kind, cells))),
    };
    let typed = |table: &Table| TableInfo {
        name: table.name.clone(),
        rows: table.rows,
        columns: table.columns.iter().map(column).collect(),
    };
    tables.iter().map(typed).collect()
}

pub(crate) type Query<'a> = &'a mut dyn FnMut(&str) -> Result<(Vec<Type>, Vec<Vec<Cell>>), Error>;

pub(crate) fn with_database<R>(
    tables: &[Table],
    settings: Settings<'_>,
    body: impl FnOnce(Query<'_>) -> R,
) -> R {
    let (tables, open) = (typed(tables), |(kind, cells): &(Type, Vec<Cell>)| open(cells, *kind));
    let mut database = Database::new(&tables, &open, settings);
    body(&mut |sql| {
        let (result, mut cells) = (database.query(sql)?, Vec::new());
        result.for_each_value(&mut |value| {
            cells.push(Cell::from(value));
            Ok(())
        })?;
        let kinds: Vec<_> = result.fields().iter().map(|field| field.kind).collect();
        let rows = cells.chunks(kinds.len()).map(<[_]>::to_vec).collect();
        Ok((kinds, rows))
    })
}

/// Values separated by `|` and rows by `;`, or the message of the error.
pub(crate) fn answer(tables: &[Table], sql: &str) -> String {
    let show = |cell: &Cell| match cell {
        Cell::Null => "NULL".into(),
        Cell::Exact(cell) => cell.to_string(),
        Cell::Float(float) => format!("{float:?}"),
        Cell::Text(text) => text.clone(),
    };
    match with_database(tables, Settings::new(&Context::default()), |query| query(sql)) {
        Ok((_, rows)) => rows
            .iter()
            .map(|row| row.iter().map(show).collect::<Vec<_>>().join("|"))
            .collect::<Vec<_>>()
            .join(";"),
        Err(error) => error.to_string(),
    }
}
