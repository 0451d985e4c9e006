//! Carries out a request that is allowed, on the files that the host has offered for it.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use sealstone_crypto::Key;
use sealstone_engine::{Cache, Error, FileTable, FixedRows, Settings, Statement, Table};
use sealstone_parquet::Weakness;
use sealstone_protocol::client::{Grant, Reply};
use sealstone_protocol::policy::{self, Policy};
use sealstone_protocol::relay::Offer;
use sealstone_protocol::sql::Keys;
use sealstone_protocol::{Span, rules};
use sealstone_sql::disclosure;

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
    pub(crate) packets: Span,
    pub(crate) ticks_per_second: f64,
    pub(crate) now_micros: i64,
}

/// Seals a reply for the client, and posts it.
pub(super) type SendReply<'a> =
    &'a mut (dyn FnMut(Reply<'_>) -> sealstone_operators::Result<()> + Send);

/// A table's policy and its keys.
type Access<'a> = (&'a Policy, &'a [Keys]);

impl Work<'_> {
    /// Returns the table's length, if the host has it, the key opens it, and it can be kept as secret as is promised.
    pub(super) fn check(&self, Grant { policy, keys, .. }: &Grant) -> Result<usize, String> {
        let parts = self.parts(&[(policy, keys)])?;
        let table = self.open(&[(policy, keys)], &parts)?.remove(0);
        for name in policy.rules.person.iter().chain(&policy.rules.join_only) {
            disclosure::position(table.info(), name).map_err(|error| error.to_string())?;
        }
        let shape = policy::shape(table.info(), &policy.rules, policy.oblivious);
        if policy.terms().is_some_and(|terms| {
            terms.tables.get(&policy.name).is_none_or(|own| own.shape != shape)
        }) {
            return Err(format!(
                "{:?} has not the columns and rules that its agreement declares",
                policy.name
            ));
        }
        let check = |column| {
            // Pages under AES-CTR are secret, and the digest vouches for them.
            if table.weakness(column)? == Some(Weakness::InTheClear) {
                return Err(Error::File(format!(
                    "{} is not encrypted, so the server can read it; write the table again with \
                     decrypt --allow-unauthenticated and encrypt",
                    table.column_name(column)
                )));
            }
            policy.oblivious.map_or(Ok(()), |_| table.check_oblivious(column))
        };
        (0..table.info().columns.len()).try_for_each(check).map_err(|error| error.to_string())?;
        Ok(table.info().rows)
    }

    /// Calls `run` with the tables of `permit`, and with settings whose `secret` is this statement's own.
    pub(super) fn with_tables<T>(
        &self,
        permit: &Permit,
        secret: &Key,
        run: impl for<'t> FnOnce(&'t [&'t dyn Table], Settings<'t>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let access =
            Vec::from_iter(permit.held.iter().map(|held| (&held.granted.policy, &*held.keys)));
        let parts = self.parts(&access).map_err(Error::File)?;
        let mut files = self.open(&access, &parts).map_err(Error::File)?;
        files.iter_mut().zip(&permit.held).for_each(|(table, held)| table.id = Some(held.cache_id));
        let disk = HostDisk::new(self.mailbox);
        let settings = Settings {
            clock: &self.job.clock(self.ticks_per_second),
            is_cancelled: &|| self.mailbox.is_cancelled() || permit.is_revoked(),
            ..self.job.engine_settings(self.cache, &disk, secret)
        };
        run(&Vec::from_iter(files.iter().map(|table| table as &dyn Table)), settings)
    }

    /// Counts the `rows` that it sends. It calls `start` before it reads any row, and
    /// only if the statement is fit to run.
    pub(super) fn query(
        &self,
        permit: &Permit,
        secret: &Key,
        start: &mut dyn FnMut(),
        rows: &mut u64,
        send: SendReply<'_>,
    ) -> Result<(), Error> {
        self.with_tables(permit, secret, |tables, settings| {
            let (query, memory) = (permit.bind(tables)?, self.job.context.memory());
            if permit.is_oblivious() {
                let infos = Vec::from_iter(tables.iter().map(|table| table.info()));
                FixedRows::check(&permit.sql, &infos)?;
            }

            start();
            announce_threshold(permit, send)?;
            if !permit.is_oblivious() {
                let statement = Statement::of(query, tables, settings)?;
                let send = &mut |part: &[u8]| send(Reply::Rows(part));
                return send_rows(&statement.fields(), |to| statement.run(to), memory, rows, send);
            }
            // It reads nothing from the cache and cannot spill, so it may have all of the budget.
            self.cache.retain(|_| false);
            let padded = permit.policies().filter_map(|policy| policy.oblivious?.padded_rows).max();
            let result = FixedRows::of(&permit.sql, tables, &permit.rules(), padded, settings)?;
            *rows = result.rows() as u64;
            send_fixed_rows(&result, memory, &mut |part| send(Reply::FixedRows(part)))
        })
    }

    fn parts(&self, grants: &[Access<'_>]) -> Result<Vec<PartFiles<CheckedFile>>, String> {
        let parts = |(index, (Policy { name, digest, .. }, _)): (usize, Access<'_>)| {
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
        grants: &[Access<'a>],
        parts: &'a [PartFiles<CheckedFile>],
    ) -> Result<Vec<FileTable<'a>>, String> {
        let open = |((policy, keys), parts): (Access<'a>, &'a PartFiles<CheckedFile>)| {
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

pub(super) fn announce_threshold(permit: &Permit, send: SendReply<'_>) -> Result<(), Error> {
    Ok(rules::threshold(permit.rules()).map_or(Ok(()), |people| send(Reply::Threshold(people)))?)
}
