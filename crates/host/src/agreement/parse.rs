//! Checks all that an agreement says, and finds where it is mistaken.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use chrono::NaiveDate;
use sealstone_crypto::channel::MAX_PAYLOAD_BYTES;
use sealstone_crypto::{IdKind, Public};
use sealstone_engine::FixedRows;
use sealstone_files::input::{Kind, fold};
use sealstone_operators::oblivious::Records;
use sealstone_parquet::MAX_FIELDS;
use sealstone_protocol::client::Grant;
use sealstone_protocol::cluster::{DEFAULT_SMALL_ROWS, MAX_PARTITIONS};
use sealstone_protocol::policy::{Bounds, Conditions, Oblivious};
use sealstone_protocol::rules::{DEFAULT_MIN_GROUP, MAX_MIN_GROUP, Rules};
use sealstone_protocol::sql::{ColumnInfo, Literal, Sql, TableInfo, Type};
use sealstone_sql::disclosure::{self, Lineage};
use sealstone_sql::{Mentions, Query, canonical_statement, hint};
use sealstone_terminal::{escape, quote};
use toml::value::Datetime;
use toml::{Spanned, Value};

use super::file::{self, Name};
use super::{Agreement, Statement, Table};

const MAX_NAME_BYTES: usize = 200;
/// Each grant repeats something of every table.
const MAX_TABLES: usize = 128;

pub(super) struct Mistake {
    /// In the text.
    pub(super) offset: usize,
    pub(super) message: String,
}

type Result<T> = std::result::Result<T, Mistake>;
type Parties = BTreeMap<String, Public>;

fn at<T>(place: &Spanned<T>, message: impl Display) -> Mistake {
    Mistake { offset: place.span().start, message: message.to_string() }
}

fn require<T>(holds: bool, place: &Spanned<T>, message: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(at(place, message)) }
}

/// In the order of the file. Fails if two names could be taken for one.
fn in_order<T>(entries: &BTreeMap<Name, T>) -> Result<Vec<(&Name, &T)>> {
    let (mut entries, mut seen) = (Vec::from_iter(entries), BTreeSet::new());
    entries.sort_by_key(|(name, _)| name.span().start);
    for (name, _) in &entries {
        check_name(name)?;
        require(
            seen.insert(fold(name.as_ref())),
            name,
            format_args!("{} comes twice", quote(name.as_ref())),
        )?;
    }
    Ok(entries)
}

fn check_name(name: &Name) -> Result<()> {
    let text = name.as_ref();
    let is_fit = !text.trim().is_empty() && text.len() <= MAX_NAME_BYTES && escape(text) == *text;
    require(
        is_fit,
        name,
        format_args!("a name must have from 1 to {MAX_NAME_BYTES} bytes, and no control character"),
    )
}

pub(super) fn agreement(text: &str) -> Result<Agreement> {
    let file: file::Agreement = toml::from_str(text).map_err(|error| Mistake {
        offset: error.span().map_or(0, |span| span.start),
        message: error.message().into(),
    })?;
    if let Some(format) = &file.format {
        require(*format.as_ref() == 1, format, "this version of Sealstone knows only format 1")?;
    }
    check_name(&file.name)?;
    let expires = file
        .expires
        .as_ref()
        .map(|day| date(day.as_ref()).ok_or_else(|| at(day, "expected a date without a time")));
    let mrenclave = file
        .server
        .mrenclave
        .as_ref()
        .map(|hex| hex.as_ref().trim().parse().map_err(|error| at(hex, error)));

    for address in file.server.address.iter().chain(&file.server.workers) {
        let has_port = address
            .as_ref()
            .rsplit_once(':')
            .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
        require(has_port, address, "expected a host and a port, as in 10.0.0.5:7343")?;
    }
    let mut workers = Vec::new();
    for worker in &file.server.workers {
        require(!workers.contains(worker.as_ref()), worker, "this worker comes twice")?;
        require(
            workers.len() < MAX_PARTITIONS,
            worker,
            format_args!("there are more workers than the limit of {MAX_PARTITIONS}"),
        )?;
        workers.push(worker.as_ref().clone());
    }
    if let Some(rows) = &file.server.small_rows {
        require(!workers.is_empty(), rows, "small_rows needs workers")?;
    }

    let mut parties = Parties::new();
    for (name, text) in in_order(&file.parties)? {
        let identity = IdKind::Identity.parse(text.as_ref()).map_err(|error| at(text, error))?;
        // Without its prefix, it could be a key that is about to be sent to every party.
        require(
            IdKind::of(text.as_ref().trim()).is_some(),
            text,
            "expected an identity as `sealstone identity` prints it, with its prefix",
        )?;
        require(
            !parties.values().any(|&other| other == identity),
            text,
            "another party has this identity",
        )?;
        parties.insert(name.as_ref().clone(), identity);
    }
    let mut tables = Vec::new();
    for (name, declared) in in_order(&file.tables)? {
        require(
            tables.len() < MAX_TABLES,
            name,
            format_args!("there are more tables than the limit of {MAX_TABLES}"),
        )?;
        tables.push(table(name, declared, &parties)?);
    }
    let statements = in_order(&file.statements)?
        .into_iter()
        .map(|(name, own)| statement(name, own, &parties, &tables));
    let agreement = Agreement {
        statements: statements.collect::<Result<_>>()?,
        name: file.name.into_inner(),
        expires: expires.transpose()?,
        mrenclave: mrenclave.transpose()?,
        address: file.server.address.map(Spanned::into_inner),
        workers,
        small_rows: file.server.small_rows.map_or(DEFAULT_SMALL_ROWS, Spanned::into_inner),
        parties,
        tables,
    };
    for ((name, _), table) in in_order(&file.tables)?.into_iter().zip(&agreement.tables) {
        require(
            fits_in_grant(&agreement, table),
            name,
            "the statements on this table, with their values and analysts, are too many for one grant",
        )?;
    }
    Ok(agreement)
}

fn fits_in_grant(agreement: &Agreement, table: &Table) -> bool {
    /// For its keys, and what the owner has found in the log.
    const OTHER_BYTES: usize = 12 << 10;
    let mut policy = agreement.policy(table, Public([0; 32]));
    policy.statements.iter_mut().flatten().for_each(|approval| approval.excerpt.clear());
    let runs = Vec::from_iter(
        agreement.statements.iter().map(|statement| (&statement.conditions.name, u32::MAX)),
    );
    let bytes =
        postcard::experimental::serialized_size(&(&policy, &runs)).expect("it can be encoded");
    bytes + OTHER_BYTES <= MAX_PAYLOAD_BYTES && policy.items() + runs.len() <= Grant::MAX_ITEMS
}

fn date(value: &Datetime) -> Option<NaiveDate> {
    let date = value.date.filter(|_| value.time.is_none())?;
    NaiveDate::from_ymd_opt(date.year.into(), date.month.into(), date.day.into())
}

fn party(name: &Name, parties: &Parties) -> Result<Public> {
    parties.get(name.as_ref()).copied().ok_or_else(|| {
        let hint = hint(name.as_ref(), parties.keys().map(|name| &**name));
        at(name, format_args!("there is no party {}; {hint}", quote(name.as_ref())))
    })
}

fn table(name: &Name, declared: &file::Table, parties: &Parties) -> Result<Table> {
    let file::Table { owner, columns, person, min_group, join_only, allow_rows, oblivious, pad } =
        declared;
    party(owner, parties)?;
    require(
        (1..=MAX_FIELDS).contains(&columns.len()),
        name,
        format_args!("a table must have from 1 to {MAX_FIELDS} columns"),
    )?;
    let (mut info, mut kinds) =
        (TableInfo { name: name.as_ref().clone(), rows: 0, columns: Vec::new() }, Vec::new());
    for (column, text) in in_order(columns)? {
        let kind = *kinds.push_mut(text.as_ref().parse().map_err(|error| at(text, error))?);
        let kind = match kind {
            Kind::Text | Kind::Identifier => Type::Text,
            Kind::Integer => Type::Integer,
            Kind::Decimal(Some([_, places])) => Type::Decimal(places),
            Kind::Decimal(None) | Kind::Number => {
                return Err(at(text, "a decimal needs its digits and places, as in decimal(12,2)"));
            }
            Kind::Float => Type::Float,
            Kind::Date => Type::Date,
            Kind::Timestamp => Type::TIMESTAMP,
            Kind::Boolean => Type::Boolean,
        };
        info.columns.push(ColumnInfo::new(column.as_ref(), Ok((kind, ()))));
    }
    let column = |name: &Name| {
        let position =
            disclosure::position(&info, name.as_ref()).map_err(|error| at(name, error))?;
        Ok(info.columns[position].name.clone())
    };
    if let Some(people) = min_group {
        require(!allow_rows, people, "a table with allow_rows has no min_group")?;
        let range = 1..=MAX_MIN_GROUP;
        require(
            range.contains(people.as_ref()),
            people,
            format_args!("min_group must be from 1 to {MAX_MIN_GROUP}"),
        )?;
    }
    if let Some(rows) = pad {
        require(*oblivious, rows, "pad needs oblivious = true")?;
        let most = Records::MAX_ROWS;
        require(
            (1..=most).contains(rows.as_ref()),
            rows,
            format_args!("pad must be from 1 to {most}"),
        )?;
    }
    let rules = Rules {
        min_group: (!allow_rows)
            .then(|| min_group.as_ref().map_or(DEFAULT_MIN_GROUP, |people| *people.as_ref())),
        person: person.as_ref().map(column).transpose()?,
        join_only: Vec::from_iter(join_only.iter().map(column).collect::<Result<BTreeSet<_>>>()?),
    };
    let oblivious =
        oblivious.then(|| Oblivious { padded_rows: pad.as_ref().map(|rows| *rows.as_ref()) });
    Ok(Table { info, kinds, owner: owner.as_ref().clone(), rules, oblivious })
}

fn literal(value: &Value) -> Option<Literal> {
    Some(match value {
        Value::String(text) => Literal::Text(text.clone()),
        &Value::Integer(integer) => Literal::Integer(integer),
        &Value::Float(float) if float.is_finite() => Literal::Float(float),
        &Value::Boolean(truth) => Literal::Boolean(truth),
        Value::Datetime(day) => Literal::Text(date(day)?.to_string()),
        _ => return None,
    })
}

fn bounds(value: &Value) -> Option<Bounds> {
    match value {
        Value::Array(values) if values.iter().all(|one| one.same_type(&values[0])) => values
            .iter()
            .map(literal)
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
            .map(Bounds::OneOf),
        Value::Table(range) if range.len() == 2 => {
            let [min, max] = [range.get("min")?, range.get("max")?];
            let ends = [literal(min)?, literal(max)?];
            let bounds = Bounds::Range(ends.clone());
            (min.same_type(max) && ends.iter().all(|end| bounds.admit(end).is_some()))
                .then_some(bounds)
        }
        _ => None,
    }
}

fn statement(
    name: &Name,
    declared: &file::Statement,
    parties: &Parties,
    tables: &[Table],
) -> Result<Statement> {
    let file::Statement { sql, parameters, analysts, max_runs } = declared;
    require(!analysts.as_ref().is_empty(), analysts, "a statement must have an analyst")?;
    max_runs
        .iter()
        .try_for_each(|runs| require(*runs.as_ref() > 0, runs, "max_runs must be at least 1"))?;
    let mut conditions = Conditions {
        name: name.as_ref().clone(),
        analysts: analysts
            .as_ref()
            .iter()
            .map(|name| party(name, parties))
            .collect::<Result<_>>()?,
        parameters: BTreeMap::new(),
        max_runs: max_runs.as_ref().map(|runs| *runs.as_ref()),
    };
    for (parameter, value) in in_order(parameters)? {
        let expected = "expected values of one type, as in [2024, 2025], or an ascending range of numbers or dates, as in { min = 2020, max = 2025 }";
        let bounds = bounds(value.as_ref()).ok_or_else(|| at(value, expected))?;
        require(!parameter.as_ref().starts_with('$'), parameter, "write its name without the $")?;
        conditions.parameters.insert(parameter.as_ref().to_lowercase(), bounds);
    }
    check_statement(sql.as_ref(), conditions, tables)
        .map_err(|error| at(sql, format_args!("{}: {error}", quote(name.as_ref()))))
}

fn check_statement(
    text: &str,
    conditions: Conditions,
    tables: &[Table],
) -> anyhow::Result<Statement> {
    let text = canonical_statement(text)?;
    let mentions = Mentions::of(&text)?;
    let named =
        Vec::from_iter((0..tables.len()).filter(|&at| mentions.has_table(&tables[at].info.name)));
    let (infos, open) = (Vec::from_iter(tables.iter().map(|table| &table.info)), Rules::default());
    let rules = Vec::from_iter(
        (0..tables.len()).map(|at| if named.contains(&at) { &tables[at].rules } else { &open }),
    );
    let values = |bounds: &'_ Bounds| match bounds {
        Bounds::OneOf(values) => values.clone(),
        Bounds::Range(ends) => ends.to_vec(),
    };
    let all_values =
        Vec::from_iter(conditions.parameters.iter().map(|(name, bounds)| (name, values(bounds))));
    // Each listed value is tried once, since text can fail to be the date or the number that its place needs.
    let turns = all_values.iter().map(|(_, values)| values.len()).max().unwrap_or(1);
    let bind = |turn: usize| {
        let parameters = all_values
            .iter()
            .map(|&(name, ref values)| (name.clone(), values[turn % values.len()].clone()));
        let sql = Sql { text: text.clone(), parameters: parameters.collect(), now_micros: None };
        Query::bind(&sql, &infos).map(|query| (sql, query))
    };
    (1..turns).try_for_each(|turn| bind(turn).map(drop))?;
    let (sql, mut query) = bind(0)?;
    let lineage = Lineage::of(&query);
    anyhow::ensure!(!named.is_empty(), "a statement must read a table");
    disclosure::enforce(&mut query, &infos, &rules)?;
    if named.iter().any(|&at| tables[at].oblivious.is_some()) {
        FixedRows::check(&sql, &infos)?;
    }
    let fields = query.fields.into_iter().map(|field| field.name).collect();
    Ok(Statement { sql: text, conditions, tables: named, fields, lineage })
}
