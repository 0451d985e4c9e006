//! Generated statements under a threshold, against a naive count of the people behind each row.
//!
//! Each relation is built twice: as SQL, and by nested loops whose rows remember everyone that they come from.

use std::collections::{BTreeMap, BTreeSet};

use sealstone_columnar::Type;
use sealstone_engine::{Settings, Shares};
use sealstone_operators::Context;
use sealstone_protocol::rules::Rules;

use crate::cluster::Cluster;
use crate::spilling::TestDisk;
use crate::statements::Random;
use crate::tables::{Cell, Table, query, query_under, sorted, table, threshold};

type Cells = [Option<i128>; 3];

/// A person, a key to group by, and a value.
const COLUMNS: [&str; 3] = ["p", "g", "v"];

#[derive(Clone, Default)]
struct Row {
    cells: Cells,
    /// For each use of a table, the people who are behind it. `None` is a row without one.
    behind: BTreeMap<usize, BTreeSet<Option<i128>>>,
}

impl Row {
    fn add_people_of(&mut self, other: &Self) {
        other
            .behind
            .iter()
            .for_each(|(&scan, people)| self.behind.entry(scan).or_default().extend(people));
    }

    fn covering<'a>(cells: Cells, rows: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut row = Self { cells, ..Self::default() };
        rows.into_iter().for_each(|other| row.add_people_of(other));
        row
    }

    fn has_no_small_source(&self, people: usize) -> bool {
        self.behind.values().all(|all| all.iter().flatten().count() >= people)
    }
}

fn groups(rows: &[Row], key: usize) -> BTreeMap<Option<i128>, Vec<Row>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| groups.entry(row.cells[key]).or_default().push(row.clone()));
    groups
}

struct Generator<'a> {
    random: &'a mut Random,
    tables: &'a [Table],
    rules: &'a [Rules],
    scans: usize,
}

impl Generator<'_> {
    fn scan(&mut self) -> (String, Vec<Row>) {
        let index = self.random.below(self.tables.len());
        let table = &self.tables[index];
        self.scans += 1;
        let rows = (0..table.info.rows).map(|at| {
            let cells = [0, 1, 2].map(|column| match &table.columns[column][at] {
                &Cell::Exact(cell) => Some(cell),
                _ => None,
            });
            let person =
                if self.rules[index].person.is_some() { cells[0] } else { Some(at as i128) };
            Row { cells, behind: [(self.scans, [person].into())].into() }
        });
        (format!("SELECT p, g, v FROM {}", table.info.name), rows.collect())
    }

    fn relation(&mut self, depth: usize) -> (String, Vec<Row>) {
        if depth == 0 {
            return self.scan();
        }
        let ((sql, mut rows), key) = (self.relation(depth - 1), self.random.below(2));
        match self.random.below(12) {
            0 | 1 => {
                let least = self.random.below(12) as i128;
                rows.retain(|row| row.cells[2] > Some(least));
                (format!("SELECT * FROM ({sql}) x WHERE v > {least}"), rows)
            }
            2 => (format!("WITH w AS ({sql}) SELECT * FROM w"), rows),
            3 => {
                let group = |(key, all): (_, Vec<Row>)| {
                    Row::covering([key, key.map(|key| key % 3), Some(all.len() as i128)], &all)
                };
                let key_name = COLUMNS[key];
                let sql = format!(
                    "SELECT {key_name} p, {key_name} % 3 g, count(*) v FROM ({sql}) x GROUP BY x.{key_name}"
                );
                (sql, groups(&rows, key).into_iter().map(group).collect())
            }
            4 => {
                let (other, more) = self.relation(depth - 1);
                (format!("({sql}) UNION ALL ({other})"), [rows, more].concat())
            }
            5 => {
                let mut distinct = BTreeMap::<_, Row>::new();
                for row in &rows {
                    distinct.entry(row.cells).or_insert_with(|| row.clone()).add_people_of(row);
                }
                (format!("SELECT DISTINCT * FROM ({sql}) x"), distinct.into_values().collect())
            }
            _ => self.join((sql, rows), key, depth),
        }
    }

    fn join(
        &mut self,
        (left, lefts): (String, Vec<Row>),
        key: usize,
        depth: usize,
    ) -> (String, Vec<Row>) {
        let (right, rights) = self.relation(depth.saturating_sub(2));
        let is_ordered = self.random.below(3) == 0;
        let on = format!(
            "a.{0} = b.{0}{1}",
            COLUMNS[key],
            if is_ordered { " AND a.v < b.v" } else { "" }
        );
        let is_match = |a: &Row, b: &Row| {
            a.cells[key].is_some()
                && a.cells[key] == b.cells[key]
                && (!is_ordered || a.cells[2].is_some() && a.cells[2] < b.cells[2])
        };
        let matches = |a: &Row| Vec::from_iter(rights.iter().filter(|b| is_match(a, b)));
        let (subquery, kind) = (format!("FROM ({right}) b WHERE {on}"), self.random.below(7));
        let each = |cells: &dyn Fn(&Row, usize) -> Option<Cells>| {
            let row = |a| {
                Some(Row::covering(cells(a, matches(a).len())?, matches(a).into_iter().chain([a])))
            };
            lefts.iter().filter_map(row).collect()
        };
        match kind {
            0 => (
                format!("SELECT * FROM ({left}) a WHERE EXISTS (SELECT * {subquery})"),
                each(&|a, n| (n > 0).then_some(a.cells)),
            ),
            1 => (
                format!("SELECT * FROM ({left}) a WHERE NOT EXISTS (SELECT * {subquery})"),
                each(&|a, n| (n == 0).then_some(a.cells)),
            ),
            2 => (
                format!(
                    "SELECT p, CASE WHEN EXISTS (SELECT * {subquery}) THEN 1 ELSE 0 END g, v FROM ({left}) a"
                ),
                each(&|a, n| Some([a.cells[0], Some((n > 0).into()), a.cells[2]])),
            ),
            3 => (
                format!("SELECT p, g, (SELECT count(*) {subquery}) v FROM ({left}) a"),
                each(&|a, n| Some([a.cells[0], a.cells[1], Some(n as i128)])),
            ),
            _ => {
                let pair =
                    |a: &Row, b: &Row| Row::covering([a.cells[0], a.cells[1], b.cells[2]], [a, b]);
                let mut rows = Vec::from_iter(
                    lefts.iter().flat_map(|a| matches(a).into_iter().map(move |b| pair(a, b))),
                );
                let nobody = Row::default();
                if kind > 4 {
                    rows.extend(
                        lefts.iter().filter(|a| matches(a).is_empty()).map(|a| pair(a, &nobody)),
                    );
                }
                if kind > 5 {
                    let lone = rights.iter().filter(|b| !lefts.iter().any(|a| is_match(a, b)));
                    rows.extend(lone.map(|b| pair(&nobody, b)));
                }
                let how = ["INNER", "LEFT", "FULL"][kind - 4];
                (
                    format!("SELECT a.p, a.g, b.v FROM ({left}) a {how} JOIN ({right}) b ON {on}"),
                    rows,
                )
            }
        }
    }

    /// A statement, all its rows, and those of them that cover enough `people`.
    fn statement(&mut self, people: usize) -> (String, [Vec<Vec<Cell>>; 2]) {
        let depth = self.random.below(4);
        let ((from, rows), least) = (self.relation(depth), self.random.below(8) as i128);
        let (shape, has_sum) = (self.random.below(3), self.random.below(2) == 0);
        let mut all = Vec::from_iter(groups(&rows, 1).into_iter().filter(|_| shape > 0));
        all.extend((shape != 1).then_some((None, rows)));
        let (mut every, mut released) = (Vec::new(), Vec::new());
        for (key, rows) in all {
            let summed =
                Vec::from_iter(rows.iter().filter(|row| has_sum && row.cells[2] > Some(least)));
            let sum = summed.iter().filter_map(|row| row.cells[2]).reduce(|a, b| a + b);
            let cells = [key, Some(rows.len() as i128), sum]
                .map(|cell| cell.map_or(Cell::Null, Cell::Exact));
            let sets = [Row::covering([None; 3], &rows), Row::covering([None; 3], summed)];
            if !rows.is_empty() && sets.iter().all(|set| set.has_no_small_source(people)) {
                released.push(cells.to_vec());
            }
            every.push(cells.to_vec());
        }
        let sum =
            if has_sum { format!("sum(v) FILTER (WHERE v > {least})") } else { "NULL".into() };
        let (key, clause) =
            [("NULL", ""), ("g", "GROUP BY g"), ("g", "GROUP BY ROLLUP (g)")][shape];
        (
            format!("SELECT {key}, count(*), {sum} FROM ({from}) t {clause}"),
            [every, released].map(sorted),
        )
    }
}

fn random_table(name: &str, rows: usize, random: &mut Random) -> Table {
    let column = |(name, spread)| {
        // Small values are the most frequent, so that groups have all sizes.
        let cell = |_| match random.below(12) {
            0 => Cell::Null,
            _ => Cell::Exact(random.below(spread).min(random.below(spread)) as i128),
        };
        (name, Type::Integer, (0..rows).map(cell).collect())
    };
    table(name, COLUMNS.into_iter().zip([24, 6, 20]).map(column).collect()).in_groups_of(7)
}

#[test]
fn just_the_rows_that_cover_enough_people_are_released() {
    let (context, mut totals) = (Context::default(), [0; 2]);
    for seed in 0..60 {
        let random = &mut Random(seed);
        let tables =
            [("a", 30), ("b", 45), ("c", 12)].map(|(name, rows)| random_table(name, rows, random));
        let people = 2 + random.below(5) as u32;
        let rules = [threshold(people, Some("p")), threshold(2, Some("p")), threshold(1, None)];
        let shares = (seed % 3 == 0).then_some(Shares { retained_bytes: 0, task_bytes: 256 });
        let settings = Settings { seed, shares, ..Settings::new(&context) };
        for _ in 0..25 {
            let mut generator = Generator { random, tables: &tables, rules: &rules, scans: 0 };
            let (sql, [every, released]) = generator.statement(people as usize);
            let disk = TestDisk::default();
            let ours = query_under(&tables, &rules, &sql, disk.under(settings))
                .unwrap_or_else(|error| panic!("{sql}: {error}"));
            assert_eq!(
                sorted(query(&tables, &sql, Settings::new(&context)).unwrap().1),
                every,
                "{sql}"
            );
            assert_eq!(sorted(ours), released, "seed {seed}: {sql}");
            let small_rows = [0, 12, 30][seed as usize / 3 % 3];
            let cluster = Cluster { rules: &rules, small_rows, ..Cluster::new(&tables, settings) };
            assert_eq!(sorted(cluster.query(&sql).unwrap().1), released, "seed {seed}: {sql}");
            totals = [totals[0] + every.len(), totals[1] + released.len()];
        }
    }
    assert!(totals[1] > 500 && totals[0] - totals[1] > 500, "{totals:?}");
}

#[test]
fn many_groups_and_large_thresholds_are_counted_exactly_across_workers_and_spills() {
    const ROWS: i128 = 60_000;
    let context = Context::default();
    for (people, groups, task_bytes) in
        [(3, 9000, 8 << 20), (10, 2500, 64 << 10), (11, 2300, 64 << 10), (1000, 24, 64 << 10)]
    {
        let random = &mut Random(people.into());
        let rows = Vec::from_iter((0..ROWS).map(|_| {
            let group = random.below(groups);
            (
                group as i128,
                group % 7 + random.below(people as usize + people as usize / 10 - group % 2),
            )
        }));
        let columns = vec![
            ("g", Type::Integer, rows.iter().map(|row| Cell::Exact(row.0)).collect()),
            (
                "p",
                Type::Text,
                rows.iter().map(|row| Cell::Text(format!("person {}", row.1))).collect(),
            ),
        ];
        let mut counts = BTreeMap::<_, BTreeSet<_>>::new();
        rows.iter()
            .for_each(|&(group, person)| _ = counts.entry(group).or_default().insert(person));
        let enough = counts.iter().filter(|(_, all)| all.len() >= people as usize);
        let expected = Vec::from_iter(enough.map(|(&group, _)| vec![Cell::Exact(group)]));
        assert!(!expected.is_empty() && expected.len() < groups, "{people}: {}", expected.len());

        let (disk, shares) = (TestDisk::default(), Some(Shares { retained_bytes: 0, task_bytes }));
        let settings = disk.under(Settings { shares, ..Settings::new(&context) });
        let (tables, rules) =
            ([table("t", columns).in_groups_of(5000)], [threshold(people, Some("p"))]);
        assert!(
            query_under(&tables, &rules, "SELECT g FROM t GROUP BY g ORDER BY g", settings)
                .unwrap()
                == expected,
            "{people}"
        );
    }
}
