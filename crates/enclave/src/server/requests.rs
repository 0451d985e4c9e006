//! Carries out a request that is allowed, on the files that the host has offered for it.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use sealstone_engine::{Database, Error, FileColumn, Files, FixedRows, Settings};
use sealstone_parquet::Weakness;
use sealstone_protocol::client::{Grant, Policy, Reply};
use sealstone_protocol::relay::Offer;

use super::policy::Permit;
use crate::files::{CheckedFile, PartFiles};
use crate::job::Job;
use crate::mailbox::Mailbox;
use crate::result_encoder::{send_fixed_rows, send_rows};

pub(crate) struct Work<'a> {
    pub(crate) job: &'a Job<'a>,
    pub(crate) mailbox: &'a Mailbox<'a>,
    pub(crate) tables: &'a [Option<Offer>],
    pub(crate) ticks_per_second: f64,
}

/// Fails if the host could watch `column` being decompressed or decoded.
fn check_stored_plainly(files: &Files<'_>, column: FileColumn) -> Result<(), Error> {
    // A column whose key has not been granted fails when it is read.
    if files.is_stored_plainly(column) != Ok(false) {
        return Ok(());
    }
    Err(Error::Oblivious(format!(
        "an oblivious join cannot read {}, which is compressed or coded, or differs in type \
         between parts, since decoding it would show the host its values; its owner must encrypt \
         the table with --compression none",
        files.name(column)
    )))
}

impl Work<'_> {
    /// Whether the host has the table, the key opens it, and it can be kept as secret as is promised.
    pub(super) fn check(&self, grant: &Grant) -> Result<(), String> {
        let parts = self.parts(&[grant])?;
        let files = self.open(&[grant], &parts)?;
        let check = |column| {
            // Pages under AES-CTR are secret, and the digest vouches for them.
            if files.weakness(column)? == Some(Weakness::InTheClear) {
                return Err(Error::File(format!(
                    "{} is not encrypted, so the server can read it; write the table again with \
                     decrypt --allow-unauthenticated and encrypt",
                    files.name(column)
                )));
            }
            grant.policy.oblivious.map_or(Ok(()), |_| check_stored_plainly(&files, column))
        };
        files.columns().try_for_each(check).map_err(|error| error.to_string())
    }

    pub(super) fn query(
        &self,
        permit: &Permit,
        seed: u64,
        send: &mut dyn FnMut(Reply<'_>) -> sealstone_operators::Result<()>,
    ) -> Result<(), String> {
        let text = &permit.text;
        let grants = &permit.grants();
        let (parts, mut tables, context) = (self.parts(grants)?, Vec::new(), &self.job.context);
        let mut files = self.open(grants, &parts)?;
        let settings = Settings {
            context,
            unroll: self.job.settings.unroll,
            seed,
            clock: &self.job.clock(self.ticks_per_second),
            is_cancelled: &|| self.mailbox.is_cancelled() || permit.is_revoked(),
        };
        let demands = || grants.iter().filter_map(|grant| grant.policy.oblivious);
        if demands().next().is_some() {
            let padded_rows = demands().filter_map(|demand| demand.padded_rows).max();
            // Every row group is read, since the choice would show what the conditions let through.
            let sent = files.describe(None, &mut tables, |column| column).and_then(|()| {
                let rows = FixedRows::of(
                    text,
                    &tables,
                    &|&column| {
                        check_stored_plainly(&files, column).and_then(|()| files.open(column))
                    },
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
        let may_see_values = grants.iter().all(|grant| grant.policy.statements.is_none());
        sent.map_err(|error| match error {
            // The statement has been bound, so this is about a value, and may quote it.
            Error::Sql(_) if !may_see_values => {
                "the statement has failed on a value, which its approval does not let you see"
                    .into()
            }
            error => error.to_string(),
        })
    }

    fn parts(&self, grants: &[&Grant]) -> Result<Vec<PartFiles<CheckedFile>>, String> {
        let parts = |(index, grant): (usize, &Grant)| {
            let Policy { name, digest, .. } = &grant.policy;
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
        grants: &[&'a Grant],
        parts: &'a [PartFiles<CheckedFile>],
    ) -> Result<Files<'a>, String> {
        let mut files = Files::new(&self.job.context);
        for (Grant { keys, policy }, parts) in grants.iter().zip(parts) {
            // Without keys, the files would be taken for plain ones.
            if keys.is_empty() {
                return Err("a grant must have keys".into());
            }
            parts.add_to(&mut files, &policy.name, keys).map_err(|error| error.to_string())?;
        }
        Ok(files)
    }
}
