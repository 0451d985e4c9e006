//! An agreement: one file, the same for every party, that says who may run what on whose tables.

mod file;
mod parse;
mod review;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chrono::NaiveDate;
pub(crate) use review::review;
use sealstone_crypto::{IdKind, Public, digest};
use sealstone_files::input::{Batches, Kind, ReadOptions, TableFile};
use sealstone_protocol::client::{OwnedTable, Query, Tables};
use sealstone_protocol::cluster::Role;
use sealstone_protocol::policy::{
    self, AgreedTable, Approval, Conditions, Oblivious, Partners, Policy, Terms,
};
use sealstone_protocol::rules::{self, Rules};
use sealstone_protocol::sql::{Literal, Sql, TableInfo};
use sealstone_sql::disclosure::Lineage;
use sealstone_sql::hint;
use sealstone_terminal::quote;

use crate::{clock, text_file};

const MAX_FILE_BYTES: usize = 1 << 20;

pub(crate) struct Agreement {
    pub(crate) name: String,
    /// Its last day.
    pub(crate) expires: Option<NaiveDate>,
    pub(crate) address: Option<String>,
    pub(crate) mrenclave: Option<Public>,
    /// The servers that run the tasks of a cluster. That of `address` is its lead, and may be one of them.
    pub(crate) workers: Vec<String>,
    small_rows: u64,
    pub(crate) parties: BTreeMap<String, Public>,
    /// In the order of the file, as are the statements.
    pub(crate) tables: Vec<Table>,
    pub(crate) statements: Vec<Statement>,
}

pub(crate) struct Table {
    /// Its name, and its columns as statements see them.
    pub(crate) info: TableInfo<()>,
    /// The type of each, as a file is read.
    kinds: Vec<Kind>,
    /// The party.
    pub(crate) owner: String,
    pub(crate) rules: Rules,
    pub(crate) oblivious: Option<Oblivious>,
}

pub(crate) struct Statement {
    /// In its canonical form.
    pub(crate) sql: String,
    pub(crate) conditions: Conditions,
    /// The positions of those that it names.
    tables: Vec<usize>,
    /// The names of its result's columns.
    fields: Vec<String>,
    lineage: Lineage,
}

impl Agreement {
    /// Fails, with the line, unless every statement can run on the declared tables and keeps to their rules.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = text_file::read(path, MAX_FILE_BYTES)?;
        parse::agreement(&text).map_err(|mistake| {
            let line = 1 + text.bytes().take(mistake.offset).filter(|&byte| byte == b'\n').count();
            anyhow::anyhow!("{}, line {line}: {}", path.display(), mistake.message)
        })
    }

    pub(crate) fn table(&self, name: &str) -> Result<&Table> {
        let names = self.tables.iter().map(|table| &*table.info.name);
        let found =
            self.tables.iter().find(|table| table.info.name.to_lowercase() == name.to_lowercase());
        found.with_context(|| {
            format!("the agreement has no table {}; {}", quote(name), hint(name, names))
        })
    }

    /// The same, unless `owner` is not the one who is to encrypt and grant it.
    pub(crate) fn table_of(&self, owner: Public, name: &str) -> Result<&Table> {
        let table = self.table(name)?;
        ensure!(
            self.parties[&table.owner] == owner,
            "{} belongs to {}, but this is the key of {}",
            quote(&table.info.name),
            table.owner,
            self.name_of(owner)
        );
        Ok(table)
    }

    /// Fails if there is none.
    pub(crate) fn tables_of(&self, owner: Public) -> Result<Vec<&Table>> {
        let own =
            Vec::from_iter(self.tables.iter().filter(|table| self.parties[&table.owner] == owner));
        ensure!(
            !own.is_empty(),
            "this is the key of {}, who owns no table of the agreement",
            self.name_of(owner)
        );
        Ok(own)
    }

    pub(crate) fn statement(&self, name: &str) -> Result<&Statement> {
        let names = self.statements.iter().map(|statement| &*statement.conditions.name);
        let found = self.statements.iter().find(|statement| statement.conditions.name == name);
        found.with_context(|| {
            format!("the agreement has no statement {}; {}", quote(name), hint(name, names))
        })
    }

    pub(crate) fn tables_read_by(
        &self,
        statement: &Statement,
    ) -> impl Iterator<Item = &Table> + Clone {
        statement.tables.iter().map(|&position| &self.tables[position])
    }

    fn statements_reading(&self, table: &Table) -> impl Iterator<Item = &Statement> + Clone {
        self.statements
            .iter()
            .filter(|one| self.tables_read_by(one).any(|read| read.info.name == table.info.name))
    }

    /// Whether its owner demands that, or that of a table that it is read with.
    pub(crate) fn is_read_obliviously(&self, table: &Table) -> bool {
        let partners =
            self.statements_reading(table).flat_map(|statement| self.tables_read_by(statement));
        table.oblivious.is_some() || partners.into_iter().any(|partner| partner.oblivious.is_some())
    }

    /// The people that each row of `statement` must cover.
    pub(crate) fn threshold(&self, statement: &Statement) -> Option<u32> {
        rules::threshold(self.tables_read_by(statement).map(|table| &table.rules))
    }

    /// What it calls the holder of a key, or else their identity.
    pub(crate) fn name_of(&self, who: Public) -> String {
        let party = self.parties.iter().find(|&(_, &identity)| identity == who);
        party.map_or_else(|| IdKind::Identity.format(who), |(name, _)| name.clone())
    }

    /// Comments, spacing and the order of its tables and statements make no difference to their digest.
    pub(crate) fn terms(&self) -> Terms {
        let agreed = |table: &Table| {
            (
                table.info.name.clone(),
                AgreedTable { owner: self.parties[&table.owner], shape: table.shape(&table.info) },
            )
        };
        let tables = BTreeMap::from_iter(self.tables.iter().map(agreed));
        let statements = BTreeMap::from_iter(
            self.statements.iter().map(|one| (&one.conditions.name, (&one.sql, &one.conditions))),
        );
        let last_day = self.expires.map(|day| day.to_epoch_days());
        let all =
            postcard::to_allocvec(&(&self.name, last_day, &self.parties, &tables, statements));
        Terms {
            study: self.name.clone(),
            digest: digest::hash(&all.expect("it can be encoded")),
            last_day,
            tables,
        }
    }

    pub(crate) fn check_in_force(&self) -> Result<()> {
        match self.expires.filter(|_| self.terms().has_expired(clock::now_micros())) {
            Some(day) => {
                bail!("the agreement {} has expired: its last day was {day}", quote(&self.name))
            }
            None => Ok(()),
        }
    }

    /// What the owner of `table` grants its server, if its files have this `digest`.
    pub(crate) fn policy(&self, table: &Table, digest: Public) -> Policy {
        let statements = self.statements_reading(table);
        let approve = |Statement { sql, conditions, .. }: &Statement| Approval {
            digest: digest::hash(sql.as_bytes()),
            excerpt: sql.clone(),
            conditions: Some(conditions.clone().into()),
        };
        Policy {
            name: table.info.name.clone(),
            digest,
            analysts: statements
                .clone()
                .flat_map(|one| &one.conditions.analysts)
                .copied()
                .collect(),
            statements: Some(statements.map(approve).collect()),
            partners: Partners::Agreed(self.terms()),
            rules: table.rules.clone(),
            oblivious: table.oblivious,
            role: match self.workers.is_empty() {
                true => Role::Alone,
                false => Role::Lead { small_rows: self.small_rows },
            },
        }
    }

    /// The request to run `statement` with these `parameters`, which it is for the enclave to check.
    pub(crate) fn query(&self, statement: &Statement, parameters: Vec<(String, Literal)>) -> Query {
        let owned = |table: &Table| OwnedTable {
            name: table.info.name.clone(),
            owner: self.parties[&table.owner],
            party: table.owner.clone(),
        };
        Query {
            sql: Sql {
                text: statement.sql.clone(),
                parameters,
                now_micros: Some(clock::now_micros()),
            },
            tables: Tables::Agreed {
                study: self.name.clone(),
                digest: self.terms().digest,
                statement: statement.conditions.name.clone(),
                tables: self.tables_read_by(statement).map(owned).collect(),
            },
        }
    }
}

impl Table {
    /// That of a table with the columns of `info`, under these rules.
    fn shape(&self, info: &TableInfo<()>) -> Public {
        policy::shape(info, &self.rules, self.oblivious)
    }

    /// The declared columns of a plain file, in their order and with their types.
    pub(crate) fn read(&self, path: &Path, options: &ReadOptions) -> Result<Batches> {
        let names = self.info.columns.iter().map(|column| &*column.name);
        let options = options
            .declaring(names.clone().map(String::from).zip(self.kinds.iter().copied()).collect());
        let mut batches = Batches::new(TableFile::open_alone(path, &options)?)?;
        let left_out = batches.describe().len().saturating_sub(self.kinds.len());
        batches.select(names)?;
        if left_out > 0 {
            options.notices.give(format_args!(
                "{}: columns left out, since the agreement does not declare them: {left_out}",
                path.display()
            ));
        }
        Ok(batches)
    }

    /// Fails unless an encrypted table has just the declared columns.
    pub(crate) fn check_columns(&self, found: &TableInfo<()>) -> Result<()> {
        let columns = |info: &TableInfo<()>| {
            BTreeSet::from_iter(info.columns.iter().map(|column| {
                let kind = column
                    .contents
                    .as_ref()
                    .map_or("unreadable".into(), |(kind, ())| kind.to_string());
                format!("{} ({kind})", quote(&column.name.to_lowercase()))
            }))
        };
        let (declared, found) = (columns(&self.info), columns(found));
        let lacking =
            declared.difference(&found).map(|column| format!("it lacks the column {column}"));
        let extra = found
            .difference(&declared)
            .map(|column| format!("the agreement does not declare its column {column}"));
        match lacking.chain(extra).next() {
            Some(fault) => {
                bail!("{fault}; write it with encrypt --agreement FILE --as {}", self.info.name)
            }
            None => Ok(()),
        }
    }
}
