//! How far an owner has seen each segment of an audit log go.

use std::path::PathBuf;

use anyhow::{Context, Result};
use sealstone_crypto::{Public, digest};
use sealstone_protocol::log::Mark;

use super::{State, cannot_keep, list, write};

pub(crate) struct Marks(PathBuf);

impl Marks {
    /// A study is the same wherever it is served. Other grants are told apart by their server's `address`.
    pub(crate) fn of(state: &State, owner: Public, study: &str, address: &str) -> Self {
        let name =
            if study.is_empty() { format!("server {address}") } else { format!("study {study}") };
        Self(state.folder("logs", owner).join(digest::hash(name.as_bytes()).to_string()))
    }

    pub(crate) fn all(&self) -> Result<Vec<Mark>> {
        let mark = |(segment, line): (Public, String)| {
            Ok(Mark { segment, entries: line.parse().with_context(|| cannot_keep(&self.0))? })
        };
        list(&self.0)?.into_iter().map(mark).collect()
    }

    /// No mark moves back.
    pub(crate) fn advance(&self, marks: &[Mark]) -> Result<()> {
        let known = self.all()?;
        let is_new = |mark: &&Mark| {
            !known.iter().any(|old| old.segment == mark.segment && old.entries >= mark.entries)
        };
        marks.iter().filter(is_new).try_for_each(|mark| {
            write(&self.0.join(mark.segment.to_string()), &mark.entries.to_string())
        })
    }
}
