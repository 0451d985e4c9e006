//! A study on a server that sees neither keys nor rows, for its owners and its analysts.
//!
//! ```no_run
//! use sealstone::keys;
//! use sealstone::remote::{Study, Trust};
//!
//! let mut study = Study::open("study.toml", &keys::read("analyst.key")?, Trust::default(), None)?;
//! let answer = study.run("costs", &[("year", 2025.into())])?;
//! println!("{} rows", answer.batches[0].num_rows());
//! # Ok::<(), sealstone::Error>(())
//! ```

mod cluster;
mod granting;
mod log;
mod party;
pub(crate) mod report;
mod revocation;
mod trust;

use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use sealstone_runtime::OnBatch;

use crate::agreement::Agreement;
use crate::config::key_of;
use crate::database::with_values;
use crate::inbox::Inbox;
use crate::keys::TableKeys;
use crate::{Error, InterruptHandle, Notice, Parameter};
pub use cluster::{Block, Run, Stage, Task};
pub use log::Log;
pub(crate) use party::{Party, announce_threshold};
pub(crate) use trust::STATUSES;
pub use trust::Trust;

/// One party's side of an agreement. Each request attests the server anew, before anything is sent.
pub struct Study {
    party: Party,
    interrupt: InterruptHandle,
    inbox: Inbox,
}

/// The result of a statement, which has come whole.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer {
    /// There is at least one.
    pub batches: Vec<RecordBatch>,
    /// Rows that cover fewer people than this have been withheld, if there were any.
    pub threshold: Option<u32>,
}

impl Answer {
    fn of(run: impl FnOnce(OnBatch<'_>) -> anyhow::Result<Option<u32>>) -> anyhow::Result<Self> {
        let mut batches = Vec::new();
        let threshold = run(&mut |batch| {
            batches.push(batch);
            Ok(())
        })?;
        Ok(Self { batches, threshold })
    }
}

/// How [`Study::grant`] goes about it. By default it is as `sealstone grant` does.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct GrantOptions {
    /// What opens the files, if the owner's own key does not.
    pub keys: Option<TableKeys>,
    /// Goes on although the audit log is damaged, so that a limit counts only the runs that are left in it.
    pub accepts_log_loss: bool,
}

impl Study {
    /// Reads an `agreement`, for the holder of `key`. An `address` takes the place of its server's.
    pub fn open(
        agreement: impl AsRef<Path>,
        key: &[u8],
        trust: Trust,
        address: Option<&str>,
    ) -> Result<Self, Error> {
        let (key, inbox, interrupt) = (key_of(key)?, Inbox::default(), InterruptHandle::new());
        let party = Agreement::read(agreement.as_ref()).and_then(|agreement| {
            Party::new(key, trust, address, Some(agreement), inbox.notices())
        });
        let mut party = party.map_err(Error::of_setup)?;
        party.interrupt = Some(interrupt.clone());
        Ok(Self { party, interrupt, inbox })
    }

    /// Runs the agreement's statement `name`, with a value for each of its parameters.
    pub fn run(&mut self, name: &str, parameters: &[(&str, Parameter)]) -> Result<Answer, Error> {
        self.check_statement(name)?;
        let parameters = with_values("", parameters).parameters;
        self.request(|party| Answer::of(|on_batch| party.run(name, parameters, on_batch)))
    }

    /// The name and the path of each of your tables, which `folder` must have under their names.
    pub fn own_tables(&self, folder: impl AsRef<Path>) -> Result<Vec<(String, PathBuf)>, Error> {
        self.party.own_tables(folder.as_ref()).map_err(Error::of_setup)
    }

    /// Gives the server, and each worker, the keys of `tables`: their names, and your copies of their
    /// encrypted files. Returns the name and the id of each.
    pub fn grant(
        &mut self,
        tables: &[(String, PathBuf)],
        options: &GrantOptions,
    ) -> Result<Vec<(String, String)>, Error> {
        let own = TableKeys::new(self.party.key.bytes(), &[])?;
        let TableKeys(source) = options.keys.as_ref().unwrap_or(&own);
        let composed = self.party.compose_agreed(tables, source).map_err(Error::of_setup)?;
        let mut ids = Vec::new();
        let mut keep = |name: &str, id| {
            ids.push((name.into(), id));
            Ok(())
        };
        self.request(|party| party.grant(&composed, options.accepts_log_loss, &mut keep))?;
        Ok(ids)
    }

    /// Takes back the grant of one `table`, or of all of yours. Fails unless every enclave that was given
    /// it from this machine has confirmed.
    pub fn revoke(&mut self, table: Option<&str>) -> Result<(), Error> {
        self.request(|party| party.revoke_tables(table))
    }

    /// Has later grants and revocations take it that any other enclave has stopped, as after a restart.
    pub fn assume_stopped(&mut self) {
        self.party.assumes_stopped = true;
    }

    /// Reads and checks your audit log.
    pub fn log(&mut self) -> Result<Log, Error> {
        self.request(Party::log)
    }

    /// A handle with which another thread can end a wait for the server, which then cancels its statement.
    pub fn interrupt_handle(&self) -> InterruptHandle {
        self.interrupt.clone()
    }

    /// The notices since the last call, such as which version of a partner's table a grant is for.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.inbox.take()
    }

    fn check_statement(&self, name: &str) -> Result<(), Error> {
        self.party.agreed().and_then(|own| own.statement(name)).map(drop).map_err(Error::of_setup)
    }

    fn request<T>(&self, make: impl FnOnce(&Party) -> anyhow::Result<T>) -> Result<T, Error> {
        self.interrupt.reset();
        make(&self.party).map_err(Error::of_request)
    }
}
