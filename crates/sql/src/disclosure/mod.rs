//! Disclosure control: holds a statement to the [`Rules`] of the tables that it reads.
//!
//! | Module | Job |
//! |---|---|
//! | `lineage` | Finds which columns of tables reach each clause, and the result |
//! | `join_only` | Refuses any other use of a column that may only be joined on |
//! | `threshold` | Follows the people behind each row through the plan, and withholds rows of too few |
//! | `people` | Says whom the rows of one step cover |
//! | `trace` | Says whose values a column has |
//!
//! ```
//! use sealstone_columnar::Type;
//! use sealstone_protocol::rules::Rules;
//! use sealstone_protocol::sql::{ColumnInfo, TableInfo};
//! use sealstone_sql::{Query, disclosure};
//!
//! let columns = vec![ColumnInfo::new("age", Ok((Type::Integer, ())))];
//! let people = TableInfo { name: "people".into(), rows: 30, columns };
//! let rules = Rules { min_group: Some(10), ..Rules::default() };
//! let enforce = |text: &str| {
//!     disclosure::enforce(&mut Query::bind(&text.into(), &[&people])?, &[&people], &[&rules])
//! };
//! assert!(enforce("SELECT age, count(*) FROM people GROUP BY age").is_ok());
//! assert!(enforce("SELECT age, count(*) OVER () FROM people").is_err());
//! ```

mod join_only;
mod lineage;
mod people;
mod threshold;
mod trace;

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

pub use lineage::{Clause, Lineage, Origin, Origins, Value};
use sealstone_protocol::rules::{self, MAX_MIN_GROUP, Rules};
use sealstone_protocol::sql::TableInfo;

use crate::bind::scope::{hint, matching};
use crate::error::refuse;
use crate::{Error, Mode, Query, Result};

/// Changes a `query` that has just been bound to `tables`, each of which has its `rules`, so that it
/// keeps to them. Fails if that cannot be shown. With no rules at all, the query is left alone.
pub fn enforce(query: &mut Query, tables: &[&TableInfo<()>], rules: &[&Rules]) -> Result<()> {
    assert_eq!(tables.len(), rules.len(), "each table has rules");
    let (mut join_only, mut protections) = (BTreeSet::new(), Vec::new());
    for (index, (table, rules)) in tables.iter().zip(rules).enumerate() {
        for name in &rules.join_only {
            join_only.insert((index, position(table, name)?));
        }
        let person = rules.person.as_ref().map(|name| position(table, name)).transpose()?;
        protections.push(rules.min_group.map(|_| threshold::Protection { person }));
    }
    let threshold = rules::threshold(rules.iter().copied());
    if threshold.is_none() && join_only.is_empty() {
        return Ok(());
    }
    if query.mode != Mode::Run {
        refuse!("EXPLAIN shows counts of rows, which the owners' rules do not allow");
    }
    if !join_only.is_empty() {
        join_only::check(&Lineage::of(query), join_only, tables)?;
    }
    match threshold {
        None => Ok(()),
        Some(people @ 1..=MAX_MIN_GROUP) => threshold::apply(query, people, tables, &protections),
        Some(_) => refuse!("the size of a group must be from 1 to {MAX_MIN_GROUP}"),
    }
}

/// Where `table` has the column that a rule names.
pub fn position(table: &TableInfo<()>, name: &str) -> Result<usize> {
    let names = table.columns.iter().map(|column| &*column.name);
    match matching(name, names.clone().enumerate())[..] {
        [position] => table.columns[position]
            .contents
            .as_ref()
            .map(|_| position)
            .map_err(|cause| Error::Sql(cause.clone())),
        [] => refuse!("{:?} has no column {name:?}; {}", table.name, hint(name, names)),
        _ => refuse!("{:?} has more than one column {name:?}", table.name),
    }
}
