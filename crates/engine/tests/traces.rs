//! What a whole oblivious statement shows to someone who sees every instruction and address, from the
//! decoded columns to the words of its result. Run this with `--release` too.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

#[path = "../../operators/tests/traces/stepper.rs"]
mod stepper;
#[path = "../../operators/tests/traces/valgrind.rs"]
mod valgrind;

use std::env;
use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use sealstone_columnar::{Array, Text, Type, Values};
use sealstone_engine::{FixedRows, Reader, Result, Settings, Statement, Table};
use sealstone_operators::{Context, Isa, Memory, Serial};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::{ColumnInfo, TableInfo};
use stepper::Stepper;

/// Each with whether it is under a threshold.
const STATEMENTS: [(&str, bool); 5] = [
    (
        "SELECT a.s, sum(b.d), avg(b.k), max(b.f), count(b.s) FROM a LEFT JOIN b USING (k) WHERE a.d > 1 GROUP BY 1",
        true,
    ),
    ("SELECT count(*) FROM a JOIN b USING (s) WHERE b.k IN (1, 3) OR b.s < 'w3'", true),
    (
        "SELECT a.k, b.s, b.d, b.f FROM a JOIN b USING (k) WHERE a.s <> 'w1' AND b.d IS NOT NULL",
        false,
    ),
    (
        "SELECT min(a.s), avg(a.d), avg(a.f), min(b.d) FROM a JOIN b USING (k) GROUP BY b.s, a.k",
        false,
    ),
    ("SELECT sum(a.f), max(a.d) FROM a JOIN b USING (k)", true),
];

/// What decoding shows is the same in all: the lengths of the strings, and which rows are NULL.
struct Secrets {
    info: TableInfo<()>,
    groups: [usize; 1],
    integers: Vec<i64>,
    decimals: Vec<i128>,
    floats: Vec<f64>,
    text: Arc<Text>,
    validity: Vec<u8>,
}

impl Secrets {
    fn new(name: &str, rows: usize) -> Self {
        let kinds =
            [("k", Type::Integer), ("d", Type::Decimal(2)), ("f", Type::Float), ("s", Type::Text)];
        let columns = kinds.map(|(name, kind)| ColumnInfo::new(name, Ok((kind, ())))).into();
        Self {
            info: TableInfo { name: name.into(), rows, columns },
            groups: [rows],
            integers: vec![0; rows],
            decimals: vec![0; rows],
            floats: vec![0.0; rows],
            text: Arc::new(
                Text::collect((0..rows).map(|_| &b"w0"[..]), &Memory::unlimited()).unwrap(),
            ),
            validity: (0..rows).map(|row| u8::from(row % 5 != 2)).collect(),
        }
    }

    /// Gives it other values in the same places.
    fn fill(&mut self, value: impl Fn(usize) -> i64) {
        let bytes = Arc::get_mut(&mut self.text).unwrap().bytes_mut();
        for row in 0..self.info.rows {
            self.integers[row] = value(row);
            self.decimals[row] = i128::from(value(row + 1) - 1) << (20 * value(row).min(4));
            self.floats[row] = value(row + 2) as f64 - 1.5;
            bytes[2 * row + 1] = b'0' + value(row / 2) as u8;
        }
    }

    fn hide(&mut self) {
        valgrind::make_secret(&mut self.integers);
        valgrind::make_secret(&mut self.decimals);
        valgrind::make_secret(&mut self.floats);
        valgrind::make_secret(Arc::get_mut(&mut self.text).unwrap().bytes_mut());
    }
}

struct Column<'a>(&'a Secrets, usize);

impl Table for Secrets {
    fn info(&self) -> &TableInfo<()> {
        &self.info
    }

    fn groups(&self) -> &[usize] {
        &self.groups
    }

    fn open(&self, _: usize, column: usize, _: &Context<'_>) -> Result<Box<dyn Reader + '_>> {
        Ok(Box::new(Column(self, column)))
    }
}

impl Reader for Column<'_> {
    fn read(&mut self, rows: Range<usize>) -> Result<Array<'_>> {
        let Secrets { integers, decimals, floats, text, validity, .. } = self.0;
        assert_eq!(rows, 0..validity.len());
        let values = [
            Values::I64(integers),
            Values::I128(decimals),
            Values::F64(floats),
            Values::Text(text),
        ];
        Ok(Array { validity: Some(validity), ..Array::of(values[self.1]) })
    }
}

/// With `padded_rows`, nothing at all is revealed.
fn run(
    [a, b]: &[Secrets; 2],
    (sql, has_threshold): (&str, bool),
    padded_rows: Option<usize>,
    isa: Isa,
) {
    let memory = Memory::unlimited().with_huge_pages(false);
    let context = Context::default()
        .with_isa(isa)
        .with_workers(&Serial)
        .with_memory(memory)
        .with_entropy(&|| Some([7; 32]));
    let rules = [None, Some("s".into())].map(|person| Rules {
        min_group: has_threshold.then_some(2),
        person,
        join_only: Vec::new(),
    });
    let (sql, tables): (_, [&dyn Table; 2]) = (sql.into(), [a, b]);
    if env::var_os("SEALSTONE_METHOD").is_some_and(|method| method == "usual") {
        let statement = Statement::new(&sql, &tables, Settings::new(&context)).unwrap();
        return statement.run(&mut |_| Ok(())).unwrap();
    }
    let rows =
        FixedRows::of(&sql, &tables, &rules.each_ref(), padded_rows, Settings::new(&context))
            .unwrap();
    rows.for_each_row(&mut |words| Ok(_ = black_box(words))).unwrap();
}

#[test]
fn tables_of_equal_sizes_leave_the_same_trace() {
    let (mut stepper, mut tables) = (Stepper::new(), [Secrets::new("a", 5), Secrets::new("b", 6)]);
    // A step takes microseconds, and code that is not optimised has many.
    for statement in STATEMENTS.into_iter().take(if cfg!(debug_assertions) { 1 } else { 3 }) {
        let traces = [1, 4].map(|spread| {
            tables.iter_mut().for_each(|table| table.fill(|row| (row * 3 % spread) as i64));
            stepper.trace(&mut || run(&tables, statement, Some(32), Isa::best()))
        });
        assert!(traces[0].steps > 20_000 && traces[0] == traces[1], "{statement:?}: {traces:?}");
    }
}

#[test]
#[ignore = "the next test runs this under Valgrind"]
fn on_secrets() {
    let mut tables = [Secrets::new("a", 37), Secrets::new("b", 50)];
    for table in &mut tables {
        table.fill(|row| (row * 7 % 9) as i64);
        table.hide();
    }
    for (isa, statement) in
        Isa::available().flat_map(|isa| STATEMENTS.map(|statement| (isa, statement)))
    {
        [None, Some(400)]
            .into_iter()
            .for_each(|padded_rows| run(&tables, statement, padded_rows, isa));
    }
}

#[test]
fn no_branch_or_address_depends_on_a_secret() {
    if valgrind::is_installed() {
        assert_eq!(valgrind::faults("oblivious"), [""; 0]);
        assert!(!valgrind::faults("usual").is_empty());
    }
}
