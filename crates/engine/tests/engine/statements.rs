//! Random statements that mean the same to SQLite, over tables with the columns `i` and `j`
//! (integers), `d` (a decimal), `f` (a float) and `s` (text).

pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }
}

pub(crate) const WORDS: [&str; 8] = ["", "a", "ab", "abab", "b", "Ba", "é", "a%é"];

pub(crate) struct Generator<'a> {
    pub(crate) random: &'a mut Random,
    /// The tables that can be joined with any other, and one too large for that.
    pub(crate) small: &'a [&'a str],
    pub(crate) large: Option<&'a str>,
    pub(crate) aliases: Vec<String>,
    /// How many more subqueries there may be in expressions, and how many are around this point.
    pub(crate) subqueries: usize,
    pub(crate) level: usize,
}

impl Generator<'_> {
    fn column(&mut self, names: &[&str]) -> String {
        format!("{}.{}", self.random.pick(&self.aliases), self.random.pick(names))
    }

    /// Now and then what `finish` makes of the `FROM` and `WHERE` of a subquery. That may read the
    /// columns of all queries around it. `finish` gets those, and then the subquery's own.
    fn subquery(
        &mut self,
        finish: impl FnOnce(&mut Self, String, &[String]) -> String,
    ) -> Option<String> {
        if self.subqueries == 0 || self.random.below(5) > 0 {
            return None;
        }
        let (outer, large) = (std::mem::take(&mut self.aliases), self.large.take());
        (self.subqueries, self.level) = (self.subqueries - 1, self.level + 1);
        let from = self.from(0, 2);
        let own = self.aliases.clone();
        let mut terms = Vec::new();
        for _ in 0..self.random.below(3) {
            let (key, op) = (
                self.random.pick(&["i", "j", "s"]),
                self.random.pick(&["=", "=", "=", "<", ">=", "<>"]),
            );
            terms.push(format!("{} {op} {}.{key}", self.column(&[key]), self.random.pick(&outer)));
        }
        self.aliases.extend(outer.clone());
        terms.extend((0..self.random.below(2)).map(|_| self.condition(1)));
        terms.push("1 = 1".into());
        let joint = if from.contains(" WHERE ") { "AND" } else { "WHERE" };
        let text = finish(self, format!("{from} {joint} {}", terms.join(" AND ")), &own);
        (self.aliases, self.large, self.level) = (outer, large, self.level - 1);
        Some(text)
    }

    fn scalar_subquery(&mut self) -> Option<String> {
        self.subquery(|this, from, own| {
            let (alias, other) = (this.random.pick(own), this.column(&["i", "j"]));
            match this.random.below(9) {
                0 => format!("(SELECT count(*) + 1 {from})"),
                1 => format!("(SELECT count(DISTINCT {alias}.j) {from} HAVING count(*) < 3)"),
                2 => format!("(SELECT min({alias}.i + {other}) {from})"),
                3 => format!("(SELECT 7 {from} GROUP BY {alias}.i HAVING {alias}.i = 1)"),
                4 => format!("(SELECT {alias}.j {from} {} LIMIT 1 OFFSET {})", this.order(1), this.random.below(2)),
                5 => format!("(SELECT count({alias}.j) OVER () {from} LIMIT 1)"),
                6 => {
                    let operation = this.set_operation();
                    format!("(SELECT count(*) FROM (SELECT {alias}.j {from} {operation} SELECT {alias}.i {from}))")
                }
                _ => format!(
                    "(SELECT {}({alias}.j) {from})",
                    this.random.pick(&["sum", "max", "count"])
                ),
            }
        })
    }

    fn subquery_test(&mut self, not: &str) -> Option<String> {
        let key = self.random.pick(&["i", "j", "s"]);
        let value = self.column(&[key]);
        self.subquery(|this, from, own| {
            let (alias, distinct) =
                (this.random.pick(own), this.random.pick(&["", "", "DISTINCT "]));
            match this.random.below(5) {
                0 | 1 => format!("{not}EXISTS (SELECT {distinct}* {from})"),
                2 => {
                    format!("{value} {not}IN (SELECT max({alias}.{key}) {from} GROUP BY {alias}.d)")
                }
                _ => format!("{value} {not}IN (SELECT {distinct}{alias}.{key} {from})"),
            }
        })
    }

    fn integer(&mut self, depth: usize) -> String {
        if let Some(subquery) = (depth > 0).then(|| self.scalar_subquery()).flatten() {
            return subquery;
        }
        let next = depth.saturating_sub(1);
        match self.random.below(if depth == 0 { 4 } else { 11 }) {
            0 => self.random.pick(&["0", "1", "3", "(-2)", "7", "NULL"]).into(),
            1..4 => self.column(&["i", "j"]),
            4..7 => format!(
                "({} {} {})",
                self.integer(next),
                self.random.pick(&["+", "-", "*"]),
                self.integer(next)
            ),
            7 => format!("({} % NULLIF({}, 0))", self.integer(next), self.integer(next)),
            8 => format!("abs({})", self.integer(next)),
            _ => self.choice(next, Self::integer),
        }
    }

    /// Every value is a multiple of a power of two, so SQLite's floats are exact.
    fn number(&mut self, depth: usize) -> String {
        let next = depth.saturating_sub(1);
        match self.random.below(if depth == 0 { 5 } else { 10 }) {
            0 => self.random.pick(&["0.5", "1.25", "2e0", "(-0.75)"]).into(),
            1 | 2 => self.column(&["d", "f"]),
            3 | 4 => self.integer(depth),
            5..8 => format!(
                "({} {} {})",
                self.number(next),
                self.random.pick(&["+", "-", "*"]),
                self.number(next)
            ),
            8 => format!("({} / 4.0)", self.number(next)),
            _ => self.choice(next, Self::number),
        }
    }

    fn text(&mut self, depth: usize) -> String {
        match self.random.below(if depth == 0 { 3 } else { 6 }) {
            0 => format!("'{}'", self.random.pick(&WORDS)),
            1 | 2 => self.column(&["s"]),
            3 => format!("CAST({} AS TEXT)", self.integer(0)),
            4 => format!(
                "substring({}, {}, {})",
                self.text(0),
                self.random.below(4),
                self.random.pick(&["0", "1", "2", "9", "NULL"])
            ),
            _ => self.choice(depth - 1, Self::text),
        }
    }

    fn choice(&mut self, depth: usize, value: fn(&mut Self, usize) -> String) -> String {
        let [a, b, c] = [(); 3].map(|()| value(self, depth));
        match self.random.below(4) {
            0 => format!("COALESCE({a}, {b}, {c})"),
            1 => format!("CASE WHEN {} THEN {a} END", self.condition(depth)),
            2 => format!(
                "CASE {} WHEN 1 THEN {a} WHEN {} THEN {b} END",
                self.integer(0),
                self.integer(0)
            ),
            _ => format!(
                "CASE WHEN {} THEN {a} WHEN {} THEN {b} ELSE {c} END",
                self.condition(depth),
                self.condition(0)
            ),
        }
    }

    fn value(&mut self, depth: usize) -> String {
        self.random.pick(&[Self::integer, Self::number, Self::text])(self, depth)
    }

    fn condition(&mut self, depth: usize) -> String {
        let (next, not) = (depth.saturating_sub(1), self.random.pick(&["", "", "NOT "]));
        if let Some(test) = (0..3 * depth).find_map(|_| self.subquery_test(not)) {
            return test;
        }
        let value = self.random.pick(&[Self::integer, Self::number, Self::text]);
        match self.random.below(if depth == 0 { 7 } else { 12 }) {
            0..3 => format!(
                "{} {} {}",
                value(self, next),
                self.random.pick(&["=", "<>", "<", "<=", ">", ">="]),
                value(self, 0)
            ),
            3 => format!(
                "{} {not}BETWEEN {} AND {}",
                value(self, next),
                value(self, 0),
                value(self, 0)
            ),
            4 => format!(
                "{} {not}IN ({})",
                value(self, next),
                [(); 3].map(|()| value(self, 0)).join(", ")
            ),
            5 => format!("{} IS {not}NULL", value(self, next)),
            6 => {
                let pattern: String = (0..self.random.below(5))
                    .map(|_| self.random.pick(&["a", "b", "%", "%", "_", "é", "!%"]))
                    .collect();
                format!("{} {not}LIKE '{pattern}' ESCAPE '!'", self.text(next))
            }
            7 => {
                let [shared, a, b] = [(); 3].map(|()| self.condition(0));
                format!("(({shared} AND {a}) OR ({b} AND {shared}))")
            }
            _ => format!(
                "{not}({} {} {})",
                self.condition(next),
                self.random.pick(&["AND", "OR"]),
                self.condition(next)
            ),
        }
    }

    fn table(&mut self, depth: usize) -> String {
        if depth == 0 || self.random.below(4) > 0 {
            return self.large.take().unwrap_or_else(|| self.random.pick(self.small)).into();
        }
        let outer = std::mem::take(&mut self.aliases);
        let from = self.from(depth - 1, 2);
        let [i, j, d, f, s] =
            [self.integer(1), self.integer(0), self.number(0), self.number(0), self.text(1)];
        let query = match self.random.below(7) {
            4 => {
                let (operation, other) = (self.set_operation(), self.random.pick(self.small));
                format!(
                    "(SELECT {i} AS i, {j} AS j, 1 AS d, 2 AS f, {s} AS s {from} {operation} SELECT i, j, 1, 2, s FROM {other})"
                )
            }
            5 | 6 => {
                let [a, b, c] =
                    [["i", "j"], ["d", "f"], ["s", "s"]].map(|names| self.window(&names));
                format!(
                    "(SELECT i, {a} AS j, d, {b} AS f, {c} AS s FROM (SELECT {i} AS i, {j} AS j, {d} AS d, {f} AS f, {s} AS s {from}))"
                )
            }
            0 => format!(
                "(SELECT {i} + 0 AS i, count({j}) AS j, sum({d}) AS d, max({f}) AS f, min({s}) AS s {from} GROUP BY 1)"
            ),
            1 => format!("(SELECT DISTINCT {i} AS i, {j} AS j, 1 AS d, 2 AS f, {s} AS s {from})"),
            2 => format!(
                "(SELECT {i} AS i, {j} AS j, {d} AS d, {f} AS f, {s} AS s {from} {} LIMIT 9)",
                self.order(5)
            ),
            _ => format!("(SELECT {i} AS i, {j} AS j, {d} AS d, {f} AS f, {s} AS s {from})"),
        };
        self.aliases = outer;
        query
    }

    fn set_operation(&mut self) -> &'static str {
        self.random.pick(&["UNION", "UNION ALL", "INTERSECT", "EXCEPT"])
    }

    /// A window function of one of `names`, over a table with the usual columns. Where ties would
    /// leave it open, it is ordered by all of them.
    fn window(&mut self, names: &[&str]) -> String {
        let random = &mut *self.random;
        let value = random.pick(names);
        let partition = random.pick(&["", "PARTITION BY i", "PARTITION BY s", "PARTITION BY d, j"]);
        let direction =
            random.pick(&["NULLS FIRST", "NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST"]);
        let loose =
            format!("{partition} ORDER BY {} {direction}", random.pick(&["i", "j", "d", "f"]));
        let total = format!(
            "{loose}, {}",
            ["i", "j", "d", "f", "s"].map(|key| format!("{key} {direction}")).join(", ")
        );
        let bounds = [
            "UNBOUNDED PRECEDING",
            "7 PRECEDING",
            "1 PRECEDING",
            "CURRENT ROW",
            "2 FOLLOWING",
            "UNBOUNDED FOLLOWING",
        ];
        let start = random.below(5);
        let frame =
            format!("BETWEEN {} AND {}", bounds[start], random.pick(&bounds[start.max(1)..]));
        let aggregate = match value {
            "s" => random.pick(&["min", "max"]),
            _ => random.pick(&["min", "max", "sum", "count"]),
        };
        let filter = random.pick(&["", "", "FILTER (WHERE j > 6)"]);
        match random.below(if value == "s" { 6 } else { 9 }) {
            0 => format!(
                "{aggregate}({value}) {filter} OVER ({})",
                random.pick(&[partition, &loose])
            ),
            1 => format!("{aggregate}({value}) {filter} OVER ({loose} RANGE {frame})"),
            2 => format!("{aggregate}({value}) {filter} OVER ({total} ROWS {frame})"),
            3 => format!(
                "{}({value}, {}, {}) OVER ({total})",
                random.pick(&["lag", "lead"]),
                random.below(3),
                names[0]
            ),
            4 => format!(
                "{}({value}) OVER ({total} ROWS {frame})",
                random.pick(&["first_value", "last_value"])
            ),
            5 => format!("nth_value({value}, 2) OVER ({total} ROWS {frame})"),
            6 => format!("{}() OVER ({loose})", random.pick(&["rank", "dense_rank"])),
            7 => format!("row_number() OVER ({total})"),
            _ => format!("ntile({}) OVER ({total})", 1 + random.below(9)),
        }
    }

    /// `FROM` and `WHERE`.
    fn from(&mut self, depth: usize, most: usize) -> String {
        let letter = ["t", "u", "v", "w"][self.level];
        let (mut text, mut conditions) =
            (format!("FROM {} {letter}0", self.table(depth)), Vec::new());
        self.aliases = vec![format!("{letter}0")];
        for alias in (1..=self.random.below(most)).map(|number| format!("{letter}{number}")) {
            let table = self.table(depth);
            let keys =
                self.random.pick(&[&["i"][..], &["j"], &["s"], &["i", "j"], &["d", "s"], &["f"]]);
            let mut on: Vec<_> =
                keys.iter().map(|key| format!("{} = {alias}.{key}", self.column(&[key]))).collect();
            self.aliases.push(alias.clone());
            let subqueries = std::mem::take(&mut self.subqueries);
            match self.random.below(14) {
                0 => on = vec![format!("{alias}.i = 2"), self.condition(0)],
                1..4 => on.push(self.condition(1)),
                4 => {
                    on = vec![format!(
                        "{letter}0.i BETWEEN {alias}.j AND {alias}.{} + 1",
                        self.random.pick(&["i", "j"])
                    )]
                }
                5 => on.push(format!("{letter}0.s > {alias}.s AND {alias}.f <= {letter}0.f")),
                _ => {}
            }
            self.subqueries = subqueries;
            match self.random.pick(&[
                "JOIN",
                "LEFT JOIN",
                "LEFT JOIN",
                "RIGHT JOIN",
                "FULL JOIN",
                "CROSS JOIN",
            ]) {
                "CROSS JOIN" => {
                    text += &format!(" CROSS JOIN {table} {alias}");
                    conditions.extend(on);
                }
                join => text += &format!(" {join} {table} {alias} ON {}", on.join(" AND ")),
            }
        }
        conditions.extend((0..self.random.pick(&[0, 0, 0, 1, 1])).map(|_| self.condition(2)));
        if conditions.is_empty() {
            text
        } else {
            format!("{text} WHERE ({})", conditions.join(") AND ("))
        }
    }

    /// A total order of `columns`.
    fn order(&mut self, columns: usize) -> String {
        let key = |column| {
            format!(
                "{column} {} NULLS {}",
                self.random.pick(&["ASC", "DESC"]),
                self.random.pick(&["FIRST", "LAST"])
            )
        };
        format!("ORDER BY {}", (1..=columns).rev().map(key).collect::<Vec<_>>().join(", "))
    }

    fn aggregate(&mut self) -> String {
        let distinct = self.random.pick(&["", "", "DISTINCT "]);
        match self.random.pick(&["*", "count", "sum", "avg", "min", "max"]) {
            "*" if distinct.is_empty() => "count(*)".into(),
            "*" => format!("count(*) FILTER (WHERE {})", self.condition(0)),
            name @ ("sum" | "avg") => format!("{name}({distinct}{})", self.number(1)),
            name => format!("{name}({distinct}{})", self.value(1)),
        }
    }

    pub(crate) fn statement(&mut self) -> String {
        // It hides a table, for any number of uses.
        let with = self.random.pick(&["", "", "", "WITH few AS (SELECT j AS i, count(*) AS j, 0.5 AS d, max(f) AS f, s FROM several GROUP BY j, s) ", "WITH RECURSIVE few AS (SELECT i, j, d, f, s FROM several WHERE i = 2 UNION SELECT b.i, b.j, a.d, b.f, b.s FROM few a JOIN several b ON b.i = a.j AND b.s = a.s) "]);
        let (from, width) = (self.from(2, 4), 1 + self.random.below(3));
        let mut columns: Vec<_> = (0..width).map(|column| self.value(column)).collect();
        let mut grouping = String::new();
        if self.random.below(2) == 0 {
            columns.truncate(self.random.below(3));
            let keys: Vec<_> = (1..=columns.len()).map(|column| column.to_string()).collect();
            // A constant in a key's place would be read as its position.
            columns.iter_mut().for_each(|column| *column = format!("COALESCE({column}, NULL)"));
            for key in &mut columns {
                *key = if self.random.below(2) == 0 {
                    self.column(&["i", "j", "d", "f", "s"])
                } else {
                    key.clone()
                };
            }
            columns.extend((0..width).map(|_| self.aggregate()));
            let having = self.random.pick(&[
                "",
                "",
                " HAVING count(*) > 1",
                " HAVING max(t0.i) <> 2",
                " HAVING count(*) NOT IN (SELECT i FROM few)",
            ]);
            grouping = if keys.is_empty() {
                having.into()
            } else {
                format!(" GROUP BY {}{having}", keys.join(", "))
            };
        }
        let distinct = self.random.pick(&["", "", "", "DISTINCT "]);
        let limit = self.random.pick(&["", "", "", " LIMIT 5", " LIMIT 30 OFFSET 1"]);
        let order = if limit.is_empty() && self.random.below(2) == 0 {
            String::new()
        } else {
            self.order(columns.len())
        };
        format!("{with}SELECT {distinct}{} {from}{grouping} {order}{limit}", columns.join(", "))
    }
}
