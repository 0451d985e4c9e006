//! Carries out an order that is allowed, on the files that the host has offered for it.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use sealstone_engine::{Database, Error, FileColumn, Files, FixedRows, Settings};
use sealstone_protocol::client::{Grant, Reply};
use sealstone_protocol::relay::Offer;

use crate::files::CheckedFile;
use crate::handler::Job;
use crate::mailbox::Mailbox;
use crate::outlet::{send_fixed_rows, send_rows};

pub(super) struct Work<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) mailbox: &'a Mailbox<'a>,
    pub(super) tables: &'a [Option<Offer>],
    pub(super) ticks_per_second: f64,
}

impl Work<'_> {
    /// Whether the host has the table, and the key opens it.
    pub(super) fn check(&self, grant: &Grant) -> Result<(), String> {
        self.open(&[grant], &self.parts(&[grant])?).map(drop)
    }

    pub(super) fn query(
        &self,
        text: &str,
        grants: &[&Grant],
        seed: u64,
        send: &mut dyn FnMut(Reply<'_>) -> sealstone_operators::Result<()>,
    ) -> Result<(), String> {
        let (parts, mut tables, context) = (self.parts(grants)?, Vec::new(), &self.job.context);
        let mut files = self.open(grants, &parts)?;
        let settings = Settings {
            context,
            unroll: self.job.settings.unroll,
            seed,
            clock: &self.job.clock(self.ticks_per_second),
            is_cancelled: &|| self.mailbox.is_cancelled(),
        };
        let demands = || grants.iter().filter_map(|grant| grant.oblivious);
        if demands().next().is_some() {
            let padded_rows = demands().filter_map(|demand| demand.padded_rows).max();
            // Every row group is read, since the choice would show what the conditions let through.
            let sent = files.describe(None, &mut tables, |column| column).and_then(|()| {
                let rows = FixedRows::of(
                    text,
                    &tables,
                    &|&column| files.open(column),
                    padded_rows,
                    settings,
                )?;
                send_fixed_rows(&rows, context.memory(), &mut |part| send(Reply::FixedRows(part)))
            });
            return sent.map_err(|error| error.to_string());
        }
        files
            .describe(Some(text), &mut tables, |column| column)
            .map_err(|error| error.to_string())?;
        let open = |&column: &FileColumn| files.open(column);
        let mut database = Database::new(&tables, &open, settings);
        let sent = database.query(text).and_then(|rows| {
            send_rows(&rows, context.memory(), &mut |part| send(Reply::Rows(part)))
        });
        let may_see_values = grants.iter().all(|grant| grant.statements.is_none());
        sent.map_err(|error| match error {
            // The statement has been bound, so this is about a value, and may quote it.
            Error::Sql(_) if !may_see_values => {
                "the statement has failed on a value, which its approval does not let you see"
                    .into()
            }
            error => error.to_string(),
        })
    }

    fn parts(&self, grants: &[&Grant]) -> Result<Vec<Vec<CheckedFile>>, String> {
        let parts = |(index, Grant { name, digest, .. }): (usize, &Grant)| {
            let parts = self
                .tables
                .get(index)
                .and_then(Option::as_ref)
                .map(|offer| CheckedFile::all(offer, *digest, self.job));
            // A stranger is not told which.
            let absent = || {
                format!("the server's files of {name:?} are missing, or are not those of its owner")
            };
            parts.transpose().map_err(|failure| failure.to_string())?.flatten().ok_or_else(absent)
        };
        grants.iter().copied().enumerate().map(parts).collect()
    }

    fn open<'a>(
        &'a self,
        grants: &[&Grant],
        parts: &'a [Vec<CheckedFile>],
    ) -> Result<Files<'a>, String> {
        let mut files = Files::new(&self.job.context);
        for (Grant { name, keys, .. }, parts) in grants.iter().zip(parts) {
            // The digest vouches for pages that their cipher does not.
            files
                .add(name, parts.iter().map(|part| part as _), Some(keys))
                .map_err(|error| error.to_string())?;
        }
        Ok(files)
    }
}
