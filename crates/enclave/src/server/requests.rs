//! Carries out a request that is allowed, on the files that the host has offered for it.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use sealstone_crypto::Key;
use sealstone_engine::{Cache, Error, FileTable, FixedRows, Settings, Statement, Table};
use sealstone_parquet::Weakness;
use sealstone_protocol::client::{Grant, Policy, Reply};
use sealstone_protocol::relay::Offer;

use super::policy::Permit;
use crate::disk::HostDisk;
use crate::files::{CheckedFile, PartFiles};
use crate::job::Job;
use crate::mailbox::Mailbox;
use crate::result_encoder::{send_fixed_rows, send_rows};

pub(crate) struct Work<'a> {
    pub(crate) job: &'a Job<'a>,
    pub(crate) mailbox: &'a Mailbox<'a>,
    pub(crate) cache: &'a Cache,
    pub(crate) tables: &'a [Option<Offer>],
    pub(crate) ticks_per_second: f64,
}

impl Work<'_> {
    /// Whether the host has the table, the key opens it, and it can be kept as secret as is promised.
    pub(super) fn check(&self, grant: &Grant) -> Result<(), String> {
        let parts = self.parts(&[grant])?;
        let table = self.open(&[grant], &parts)?.remove(0);
        let check = |column| {
            // Pages under AES-CTR are secret, and the digest vouches for them.
            if table.weakness(column)? == Some(Weakness::InTheClear) {
                return Err(Error::File(format!(
                    "{} is not encrypted, so the server can read it; write the table again with \
                     decrypt --allow-unauthenticated and encrypt",
                    table.column_name(column)
                )));
            }
            grant.policy.oblivious.map_or(Ok(()), |_| table.check_oblivious(column))
        };
        (0..table.info().columns.len()).try_for_each(check).map_err(|error| error.to_string())
    }

    /// `secret` is this statement's own.
    pub(super) fn query(
        &self,
        permit: &Permit,
        secret: &Key,
        send: &mut (dyn FnMut(Reply<'_>) -> sealstone_operators::Result<()> + Send),
    ) -> Result<(), String> {
        let (grants, memory) = (&permit.grants(), self.job.context.memory());
        let parts = self.parts(grants)?;
        let mut files = self.open(grants, &parts)?;
        files.iter_mut().zip(permit.ids()).for_each(|(table, id)| table.id = Some(id));
        let tables = Vec::from_iter(files.iter().map(|table| table as &dyn Table));
        let disk = HostDisk::new(self.mailbox);
        let settings = Settings {
            clock: &self.job.clock(self.ticks_per_second),
            is_cancelled: &|| self.mailbox.is_cancelled() || permit.is_revoked(),
            ..self.job.engine_settings(self.cache, &disk, secret)
        };
        let demands = || grants.iter().filter_map(|grant| grant.policy.oblivious);
        if demands().next().is_some() {
            // It reads nothing from the cache and cannot spill, so it may have all of the budget.
            self.cache.retain(|_| false);
            let padded_rows = demands().filter_map(|demand| demand.padded_rows).max();
            let sent =
                FixedRows::of(&permit.sql, &tables, padded_rows, settings).and_then(|rows| {
                    send_fixed_rows(&rows, memory, &mut |part| send(Reply::FixedRows(part)))
                });
            return sent.map_err(|error| error.to_string());
        }
        let sent = Statement::new(&permit.sql, &tables, settings).and_then(|statement| {
            send_rows(statement, memory, &mut |part| send(Reply::Rows(part)))
        });
        let may_see_values = grants.iter().all(|grant| grant.policy.statements.is_none());
        sent.map(drop).map_err(|error| match error {
            Error::Value(_) if !may_see_values => {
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
    ) -> Result<Vec<FileTable<'a>>, String> {
        let open = |(Grant { keys, policy }, parts): (&'a Grant, &'a PartFiles<CheckedFile>)| {
            // Without keys, the files would be taken for plain ones.
            if keys.is_empty() {
                return Err("a grant must have keys".into());
            }
            let mut table =
                parts.open(&policy.name, keys, self.job).map_err(|error| error.to_string())?;
            // The digest vouches for every byte.
            table.allows_unauthenticated = true;
            Ok(table)
        };
        grants.iter().copied().zip(parts).map(open).collect()
    }
}
