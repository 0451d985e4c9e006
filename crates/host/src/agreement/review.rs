//! What an agreement lets each statement read and reveal, and what its thresholds leave open.

use std::collections::BTreeSet;

use sealstone_protocol::policy::Bounds;
use sealstone_sql::disclosure::{Clause, Origin, Origins, Value};

use super::{Agreement, Statement, Table};

/// A heading, and its facts, each after a word for its kind.
pub(crate) type Section = (String, Vec<(&'static str, String)>);

pub(crate) fn review(agreement: &Agreement) -> Vec<Section> {
    let unset = |what: &str| format!("not given: {what}");
    let mut overview = vec![
        ("digest", agreement.terms().digest.to_string()),
        ("last day", agreement.expires.map_or(unset("it never expires"), |day| day.to_string())),
        ("server", agreement.address.clone().unwrap_or(unset("each command needs --connect"))),
        (
            "mrenclave",
            agreement
                .mrenclave
                .map_or(unset("each command needs --mrenclave"), |hash| hash.to_string()),
        ),
    ];
    if !agreement.workers.is_empty() {
        let risk = "whoever schedules the workers, the analyst included, sees to within 1 KiB how \
            much each step sends on, before small groups are withheld";
        overview.extend([("workers", agreement.workers.join(", ")), ("risk", risk.into())]);
    }
    let tables = agreement
        .tables
        .iter()
        .map(|table| (format!("table {}", table.info.name), of_table(table)));
    let statements = agreement.statements.iter().map(|statement| {
        let review = Review { agreement, statement };
        (
            format!("statement {}", statement.conditions.name),
            [review.facts(), review.risks()].concat(),
        )
    });
    [(format!("agreement {}", agreement.name), overview)]
        .into_iter()
        .chain(tables)
        .chain(statements)
        .collect()
}

fn of_table(Table { owner, rules, oblivious, .. }: &Table) -> Vec<(&'static str, String)> {
    let rule = match (rules.min_group, &rules.person) {
        (None, _) => "none: single rows can be shown".into(),
        (Some(people), Some(person)) => {
            format!("groups of {people} or more different values of {person}")
        }
        (Some(rows), None) => {
            format!("groups of {rows} or more rows, which can all be of one person")
        }
    };
    let mut facts = vec![("owner", owner.clone()), ("rule", rule)];
    facts.extend((!rules.join_only.is_empty()).then(|| ("join only", rules.join_only.join(", "))));
    facts.extend(oblivious.map(|demand| {
        (
            "oblivious",
            demand.padded_rows.map_or("not padded".into(), |rows| format!("padded to {rows} rows")),
        )
    }));
    facts
}

struct Review<'a> {
    agreement: &'a Agreement,
    statement: &'a Statement,
}

impl Review<'_> {
    fn table(&self, origin: Origin) -> &Table {
        &self.agreement.tables[origin.0]
    }

    fn names<'o>(&self, origins: impl IntoIterator<Item = &'o Origin>) -> String {
        let name = |&origin: &Origin| {
            let info = &self.table(origin).info;
            format!("{}.{}", info.name, info.columns[origin.1].name)
        };
        Vec::from_iter(origins.into_iter().map(name)).join(", ")
    }

    fn used_in(&self, clause: Clause) -> Origins {
        self.statement.lineage.uses.get(&clause).cloned().unwrap_or_default()
    }

    /// The tables with a threshold that `statement` reads.
    fn protected(&self, statement: &Statement) -> BTreeSet<usize> {
        let tables = statement.lineage.tables.iter().copied();
        tables.filter(|&table| self.agreement.tables[table].rules.min_group.is_some()).collect()
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let Statement { sql, conditions, fields, lineage, .. } = self.statement;
        let analysts = Vec::from_iter(
            conditions.analysts.iter().map(|&analyst| self.agreement.name_of(analyst)),
        );
        let mut facts = vec![("sql", sql.clone()), ("analysts", analysts.join(", "))];
        facts.push((
            "runs",
            conditions.max_runs.map_or("any number".into(), |runs| format!("at most {runs}")),
        ));
        facts.extend(
            conditions
                .parameters
                .iter()
                .map(|(name, bounds)| ("parameter", format!("${name}: {bounds}"))),
        );
        let tables = Vec::from_iter(
            self.agreement.tables_read_by(self.statement).map(|table| &*table.info.name),
        );
        facts.push(("reads", tables.join(", ")));
        facts.extend(
            lineage
                .joins
                .iter()
                .map(|[a, b]| ("joins", format!("{} with {}", self.names(a), self.names(b)))),
        );
        for (word, clause) in
            [("tests", Clause::Condition), ("groups by", Clause::Key), ("orders by", Clause::Order)]
        {
            facts.extend(
                Some(self.used_in(clause))
                    .filter(|used| !used.is_empty())
                    .map(|used| (word, self.names(&used))),
            );
        }
        facts.extend(
            fields
                .iter()
                .zip(&lineage.outputs)
                .map(|(name, value)| ("reveals", format!("{name}: {}", self.describe(value)))),
        );
        let withheld = self
            .agreement
            .threshold(self.statement)
            .map(|people| format!("rows that cover fewer than {people} people"));
        facts.push(("withholds", withheld.unwrap_or("nothing".into())));
        facts
    }

    fn describe(&self, Value { shown, aggregated, has_aggregate, .. }: &Value) -> String {
        let values = (!shown.is_empty()).then(|| format!("values of {}", self.names(shown)));
        let aggregate = match aggregated.is_empty() {
            true => has_aggregate.then(|| "a count of rows".into()),
            false => Some(format!("an aggregate of {}", self.names(aggregated))),
        };
        values
            .into_iter()
            .chain(aggregate)
            .reduce(|a, b| format!("{a}, and {b}"))
            .unwrap_or("no column's values".into())
    }

    fn risks(&self) -> Vec<(&'static str, String)> {
        let protected = self.protected(self.statement);
        if protected.is_empty() {
            return Vec::new();
        }
        let is_protected = |origin: &&Origin| protected.contains(&origin.0);
        let is_person = |&&origin: &&Origin| {
            let table = self.table(origin);
            table.rules.person.as_ref() == Some(&table.info.columns[origin.1].name)
        };
        let chosen = self.names(self.used_in(Clause::Choice).iter().filter(is_protected));
        let singled = self
            .names(self.used_in(Clause::Condition).iter().filter(is_protected).filter(is_person));
        let risks = self.crafting(&protected).chain(self.differencing(&protected));
        let risks = risks
            .chain((!chosen.is_empty()).then(|| {
                format!(
                    "one value: a minimum, maximum or percentile of {chosen} is that of one person"
                )
            }))
            .chain(
                (!singled.is_empty()).then(|| {
                    format!("one person: a condition on {singled} can single someone out")
                }),
            );
        risks.map(|risk| ("open to", risk)).collect()
    }

    /// An owner knows its own rows, and can choose them so that an aggregate tells of another's.
    fn crafting(&self, protected: &BTreeSet<usize>) -> impl Iterator<Item = String> {
        let tables = &self.agreement.tables;
        let owners = BTreeSet::from_iter(
            self.statement.lineage.tables.iter().map(|&table| &tables[table].owner),
        );
        owners.into_iter().filter_map(move |owner| {
            let victims = protected.iter().map(|&table| &tables[table]).filter(|table| table.owner != *owner);
            let victims = Vec::from_iter(victims.map(|table| &*table.info.name)).join(", ");
            let summed = self.names(self.used_in(Clause::Sum).iter().filter(|&&origin| self.table(origin).owner == *owner));
            let means = if summed.is_empty() { "invent or repeat rows".into() } else { format!("set {summed} to 1, 2, 4, …") };
            (!victims.is_empty()).then(|| format!("crafted values: {owner} could {means}, so that the result tells of single people in {victims}"))
        })
    }

    /// The difference between two large groups can be a small one.
    fn differencing(&self, protected: &BTreeSet<usize>) -> impl Iterator<Item = String> {
        let Statement { conditions, lineage, .. } = self.statement;
        let varies =
            |bounds: &Bounds| !matches!(bounds, Bounds::OneOf(values) if values.len() == 1);
        let varying = conditions
            .parameters
            .iter()
            .filter(|(_, bounds)| varies(bounds))
            .map(|(name, _)| format!("${name}"));
        let varying = Vec::from_iter(varying.filter(|_| conditions.max_runs != Some(1))).join(", ");
        let others = self.agreement.statements.iter().filter(|other| {
            other.conditions.name != conditions.name
                && !self.protected(other).is_disjoint(protected)
        });
        let others = Vec::from_iter(others.map(|other| &*other.conditions.name)).join(", ");
        let causes = [
            (lineage.groupings > 1).then(|| "it groups in more than one way, and a total less its shown parts is the withheld ones".into()),
            (!varying.is_empty()).then(|| format!("if runs with two values of {varying} overlap, they can differ in a few people")),
            (!others.is_empty()).then(|| format!("its groups can differ in a few people from those of {others}")),
        ];
        causes.into_iter().flatten().map(|cause: String| format!("differencing: {cause}"))
    }
}
