//! A statement, and the peers that run it.

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::Options;
use crate::answer::{Answer, Expected, Rows};
use crate::contest::{Contestant, Role, Run};
use crate::process::{Peer, Process};
use crate::task::{Kind, Task};

pub(super) struct Statement {
    /// The name of its workload.
    pub(super) name: String,
    pub(super) text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tables {
    /// Each statement reads the files.
    InFiles,
    Loaded,
}

/// A peer that keeps running from one statement to the next.
pub(super) struct Engine {
    peer: Peer,
    /// The ways in which it can fetch a result.
    variants: Vec<String>,
    process: RefCell<Process>,
}

impl Engine {
    /// Each Parquet file in `folder` becomes a table.
    pub(super) fn start(
        peer: Peer,
        folder: &Path,
        tables: Tables,
        threads: usize,
        options: &Options,
    ) -> Result<Self> {
        let kind = Kind::Sql { loads: tables == Tables::Loaded };
        let task = Task { threads, folder: folder.into(), bits: 0, kind };
        let (process, variants) = peer.start(&task, options)?.context("this needs Python")?;
        Ok(Self { peer, variants, process: process.into() })
    }

    pub(super) fn contestant<'a>(&'a self, sql: &'a str, expected: &Expected) -> Contestant<'a> {
        Contestant {
            name: self.peer.name(),
            role: Role::Peer,
            variants: self.variants.clone(),
            run: Box::new(move |variant| self.process.borrow_mut().run(&[variant, sql])),
            expected: expected.clone(),
        }
    }

    /// Runs the variant that `request` starts with.
    pub(super) fn run(&self, request: &[&str]) -> Result<Run> {
        self.process.borrow_mut().run(&request)
    }

    pub(super) fn rows(&self, statement: &Statement) -> Result<Rows> {
        let run = self.process.borrow_mut().run(&[&self.variants[0], &statement.text]);
        match run.with_context(|| format!("{}: {}", statement.name, self.peer.name()))?.answer {
            Answer::Rows(rows) => Ok(rows),
            Answer::Totals(_) => bail!("{} has not answered with rows", self.peer.name()),
        }
    }
}
