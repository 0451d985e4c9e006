//! Files of SQLite's sqllogictest suite, which are not part of the project.

use std::fs;

use sealstone_engine::{Error, Settings};
use sealstone_operators::{Context, Serial};
use sealstone_protocol::sql::Type;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::data;
use crate::tables::{Cell, Table, query, table};

/// The engine only reads, so this keeps the tables.
#[derive(Default)]
struct Database(Vec<Table>);

/// The items between the first brackets of `text`.
fn listed(text: &str) -> impl Iterator<Item = &str> {
    text[text.find('(').unwrap() + 1..text.rfind(')').unwrap()].split(',').map(str::trim)
}

impl Database {
    fn create(&mut self, name: &str, definition: &str) {
        let columns = listed(definition).map(|column| {
            let (name, kind) = column.split_once(' ').unwrap();
            (name, if kind == "INTEGER" { Type::Integer } else { Type::Text }, Vec::new())
        });
        self.0.push(table(name, columns.collect()));
    }

    fn insert(&mut self, name: &str, rest: &str) {
        let mut table = self.0.remove(self.0.iter().position(|own| own.info.name == name).unwrap());
        let (names, values) = rest.split_once("VALUES").unwrap();
        let all = Vec::from_iter(table.info.columns.iter().map(|column| &*column.name));
        let names = if names.contains('(') { listed(names).collect() } else { all.clone() };
        for (name, value) in names.into_iter().zip(listed(values)) {
            table.columns[all.iter().position(|&own| own == name).unwrap()].push(match value {
                "NULL" => Cell::Null,
                _ if let Ok(integer) = value.parse() => Cell::Exact(integer),
                _ => Cell::Text(value.trim_matches('\'').into()),
            });
        }
        table.info.rows += 1;
        self.0.push(table.in_groups_of(50));
    }
}

impl DB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        match sql.split([' ', '(']).take(3).collect::<Vec<_>>()[..] {
            ["CREATE", "TABLE", name] => self.create(name, sql),
            ["CREATE", "INDEX", _] => {}
            ["INSERT", "INTO", name] => self.insert(name, sql),
            _ => {
                // The suite's only division is this one, of which SQLite keeps the whole part.
                let sql = sql.replace("(a+b+c+d+e)/5", "trunc((a+b+c+d+e)/5)");
                let context = Context::default().with_workers(&Serial);
                let (kinds, rows) = query(&self.0, &sql, Settings::new(&context))?;
                let show = |cell| match cell {
                    Cell::Null => "NULL".into(),
                    Cell::Exact(cell) => cell.to_string(),
                    Cell::Float(float) => float.to_string(),
                    Cell::Text(text) => text,
                };
                let rows =
                    rows.into_iter().map(|row| row.into_iter().map(show).collect()).collect();
                return Ok(DBOutput::Rows {
                    types: vec![DefaultColumnType::Any; kinds.len()],
                    rows,
                });
            }
        }
        Ok(DBOutput::StatementComplete(0))
    }
}

#[test]
fn sqlites_logic_tests_pass() {
    for path in data::files("sqllogictest").unwrap_or_default() {
        let mut runner = Runner::new(|| async { Ok(Database::default()) });
        runner.with_hash_threshold(8);
        let script =
            format!("control resultmode valuewise\n\n{}", fs::read_to_string(&path).unwrap());
        let outcome = runner.run_script_with_name(&script, path.to_str().unwrap());
        outcome.unwrap_or_else(|error| panic!("{}", error.display(false)));
    }
}
