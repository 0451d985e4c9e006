//! What an owner allows. The flags of `grant` and an agreement both compile to a [`Policy`].

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use sealstone_crypto::{Public, digest};
use serde::{Deserialize, Serialize};

use crate::cluster::Role;
use crate::rules::Rules;
use crate::sql::{Literal, TableInfo};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// A table's name in statements, and its id.
pub type Pin = (String, Public);

/// Which table is granted, and who may run what on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    /// What the server and statements call the table.
    pub name: String,
    /// The digest of its files.
    pub digest: Public,
    /// Who may query it.
    pub analysts: BTreeSet<Public>,
    /// The statements that they may run, or `None` for any.
    pub statements: Option<Vec<Approval>>,
    /// The other tables that such a statement may read.
    pub partners: Partners,
    /// What their results must keep to.
    pub rules: Rules,
    /// If given, a statement must be a join that can be run obliviously.
    pub oblivious: Option<Oblivious>,
    /// This enclave's part in running them.
    pub role: Role,
}

/// Which other tables may be read together with one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Partners {
    /// Exactly these versions.
    Pinned(Vec<Pin>),
    /// Those that their owners have granted under the same terms, each in the version that is first used.
    Agreed(Terms),
}

/// What every grant under an agreement repeats of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// Its name, which stays when it is amended.
    pub study: String,
    /// The hash of all that it says, but for where its server is.
    pub digest: Public,
    /// The last day on which a statement may run, in UTC and counted from 1970.
    pub last_day: Option<i32>,
    /// Its tables, by name.
    pub tables: BTreeMap<String, AgreedTable>,
}

/// One table of an agreement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgreedTable {
    /// Who must grant it.
    pub owner: Public,
    /// Its [`shape`]. A column more could change what a statement's names refer to.
    pub shape: Public,
}

/// An approved statement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    /// The hash of its canonical text.
    pub digest: Public,
    /// As much of that text as the frame has had room for. It is only shown to the owner.
    pub excerpt: String,
    /// What else an agreement says of it.
    pub conditions: Option<Box<Conditions>>,
}

/// How a statement of an agreement may be run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conditions {
    /// What it is called.
    pub name: String,
    /// By whom.
    pub analysts: BTreeSet<Public>,
    /// With which values, by the name of each parameter in lower case.
    pub parameters: BTreeMap<String, Bounds>,
    /// How often in all.
    pub max_runs: Option<u32>,
}

/// The values that a parameter may take.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Bounds {
    /// These.
    OneOf(Vec<Literal>),
    /// From the first to the second: integers, floats, or dates as text.
    Range([Literal; 2]),
}

/// How an oblivious join is to be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Oblivious {
    /// The rows that every result is to have, with its padding.
    pub padded_rows: Option<usize>,
}

impl Policy {
    /// Those of its agreement.
    pub fn terms(&self) -> Option<&Terms> {
        if let Partners::Agreed(terms) = &self.partners { Some(terms) } else { None }
    }

    /// The number of its statements, their parameters, the values that those list, and its columns that are only for joining.
    pub fn items(&self) -> usize {
        let approvals = self.statements.iter().flatten();
        let parameters = approvals
            .clone()
            .filter_map(|approval| approval.conditions.as_ref())
            .flat_map(|own| own.parameters.values());
        let values = parameters
            .map(|bounds| if let Bounds::OneOf(values) = bounds { 1 + values.len() } else { 1 });
        approvals.count() + values.sum::<usize>() + self.rules.join_only.len()
    }

    /// The name of its agreement, which is otherwise empty.
    pub fn study(&self) -> &str {
        self.terms().map_or("", |terms| &terms.study)
    }
}

impl Terms {
    /// Whether a clock that shows these microseconds since 1970 is past its last day.
    pub fn has_expired(&self, now_micros: i64) -> bool {
        self.last_day.is_some_and(|last| now_micros.div_euclid(MICROS_PER_DAY) > last.into())
    }
}

/// The hash of what others rely on in a table: the names and kinds of its columns, and how it is protected.
pub fn shape(table: &TableInfo<()>, rules: &Rules, oblivious: Option<Oblivious>) -> Public {
    let mut columns = Vec::from_iter(table.columns.iter().map(|column| {
        (
            column.name.to_lowercase(),
            column.contents.as_ref().ok().map(|(kind, ())| kind.to_string()),
        )
    }));
    columns.sort();
    digest::hash(&postcard::to_allocvec(&(columns, rules, oblivious)).expect("it can be encoded"))
}

impl Conditions {
    /// One value for each parameter, in its declared type, or why those that are `given` will not do.
    pub fn values(&self, given: &[(String, Literal)]) -> Result<Vec<(String, Literal)>, String> {
        let mut values = BTreeMap::new();
        for (name, value) in given {
            let name = name.trim_start_matches('$').to_lowercase();
            let bounds = self.parameters.get(&name);
            let bounds =
                bounds.ok_or_else(|| format!("{:?} has no parameter {name:?}", self.name))?;
            let value = bounds
                .admit(value)
                .ok_or_else(|| format!("the parameter {name} must be {bounds}"))?;
            if values.insert(name.clone(), value).is_some() {
                return Err(format!("the parameter {name} has more than one value"));
            }
        }
        match self.parameters.iter().find(|(name, _)| !values.contains_key(*name)) {
            Some((name, bounds)) => Err(format!("the parameter {name} needs a value, {bounds}")),
            None => Ok(values.into_iter().collect()),
        }
    }
}

impl Bounds {
    /// The value that `given` stands for, in the parameter's type, if it is one of these.
    ///
    /// ```
    /// use sealstone_protocol::policy::Bounds;
    /// use sealstone_protocol::sql::Literal::{Integer, Text};
    ///
    /// let years = Bounds::Range([Integer(2020), Integer(2025)]);
    /// assert_eq!(years.admit(&Text("2024".into())), Some(Integer(2024)));
    /// assert_eq!(years.admit(&Text("2024.5".into())), None);
    /// ```
    pub fn admit(&self, given: &Literal) -> Option<Literal> {
        let text = given.to_string();
        let read_like = |model: &Literal| match model {
            Literal::Null | Literal::Decimal(_) => None,
            Literal::Boolean(_) => text.parse().ok().map(Literal::Boolean),
            Literal::Integer(_) => text.parse().ok().map(Literal::Integer),
            Literal::Float(_) => text.parse().ok().map(Literal::Float),
            Literal::Text(_) => Some(Literal::Text(text.clone())),
        };
        let [min, max] = match self {
            Self::OneOf(values) => {
                return values.iter().find(|&one| read_like(one).as_ref() == Some(one)).cloned();
            }
            Self::Range(ends) => ends,
        };
        read_like(min).filter(|value| match (min, value, max) {
            (Literal::Integer(min), Literal::Integer(value), Literal::Integer(max)) => {
                (min..=max).contains(&value)
            }
            (Literal::Float(min), Literal::Float(value), Literal::Float(max)) => {
                (min..=max).contains(&value)
            }
            (Literal::Text(min), Literal::Text(value), Literal::Text(max)) => {
                is_date(value) && (min..=max).contains(&value)
            }
            _ => false,
        })
    }
}

/// Whether it is written as `2024-02-29` is. Only such dates sort as their text does.
fn is_date(text: &str) -> bool {
    text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).eq(*b"0000-00-00")
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf(values) => write!(
                f,
                "one of {}",
                Vec::from_iter(values.iter().map(Literal::to_string)).join(", ")
            ),
            Self::Range([min, max]) => write!(f, "from {min} to {max}"),
        }
    }
}
