//! An agreement as it is written. Users keep it, so this is a stored format, at version 1.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::value::Datetime;
use toml::{Spanned, Value};

pub(super) type Name = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Agreement {
    pub(super) format: Option<Spanned<u32>>,
    pub(super) name: Name,
    pub(super) expires: Option<Spanned<Datetime>>,
    #[serde(default)]
    pub(super) server: Server,
    pub(super) parties: BTreeMap<Name, Spanned<String>>,
    pub(super) tables: BTreeMap<Name, Table>,
    pub(super) statements: BTreeMap<Name, Statement>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Server {
    pub(super) address: Option<Spanned<String>>,
    pub(super) mrenclave: Option<Spanned<String>>,
    #[serde(default)]
    pub(super) workers: Vec<Spanned<String>>,
    pub(super) small_rows: Option<Spanned<u64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    pub(super) owner: Name,
    pub(super) columns: BTreeMap<Name, Spanned<String>>,
    pub(super) person: Option<Name>,
    pub(super) min_group: Option<Spanned<u32>>,
    #[serde(default)]
    pub(super) join_only: Vec<Name>,
    #[serde(default)]
    pub(super) allow_rows: bool,
    #[serde(default)]
    pub(super) oblivious: bool,
    pub(super) pad: Option<Spanned<usize>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Statement {
    pub(super) sql: Spanned<String>,
    #[serde(default)]
    pub(super) parameters: BTreeMap<Name, Spanned<Value>>,
    pub(super) analysts: Spanned<Vec<Name>>,
    pub(super) max_runs: Option<Spanned<u32>>,
}
