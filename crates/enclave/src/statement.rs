//! Runs a statement of SQL for the host, and posts its result.

use alloc::vec::Vec;

use sealstone_engine::{Cache, Settings, Table, bind_with_rules};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::Statement;
use sealstone_protocol::{Answer, Response};

use crate::acceptor;
use crate::columns::HostTable;
use crate::disk::HostDisk;
use crate::files::HostFile;
use crate::job::Job;
use crate::mailbox::Mailbox;
use crate::query::failure;
use crate::result_encoder::send_rows;

/// Takes the next bytes of a result.
type Post<'a> = &'a (dyn Fn(&[u8]) -> sealstone_operators::Result<()> + Sync);

pub(crate) fn run(
    job: &Job<'_>,
    statement: &Statement,
    cache: &Cache,
    mailbox: &Mailbox<'_>,
) -> Response {
    let id_of =
        |name: &str| statement.versions.iter().find(|(own, _)| own == name).map(|&(_, id)| id);
    let mut in_memory = Vec::new();
    for table in &statement.tables {
        in_memory.push_mut(HostTable::new(table, job.platform)?).id = id_of(&table.name);
    }
    let parts = statement.files.iter().map(|table| HostFile::all(&table.parts, job));
    let (parts, mut in_files) = (parts.collect::<Result<Vec<_>, _>>()?, Vec::new());
    for (table, parts) in statement.files.iter().zip(&parts) {
        let opened = in_files.push_mut(parts.open(&table.name, &table.keys, job).map_err(failure)?);
        (opened.id, opened.allows_unauthenticated) =
            (id_of(&table.name), statement.allows_unauthenticated);
    }
    let tables = in_memory.iter().map(|table| table as &dyn Table);
    let tables = Vec::from_iter(tables.chain(in_files.iter().map(|table| table as &dyn Table)));
    let no_rules = Rules::default();
    let rules = Vec::from_iter(tables.iter().map(|table| {
        let own = statement.rules.iter().find(|(name, _)| *name == table.info().name);
        own.map_or(&no_rules, |(_, rules)| rules)
    }));

    let (disk, mut randomness) =
        (HostDisk::new(mailbox), acceptor::randomness(statement.entropy.bytes(), job.platform)?);
    let mut run = |send: Option<Post<'_>>| {
        let secret = randomness.draw();
        let settings = Settings {
            clock: &job.clock(statement.ticks_per_second),
            is_cancelled: &|| mailbox.is_cancelled(),
            ..job.engine_settings(cache, &disk, &secret)
        };
        let planned = bind_with_rules(&statement.sql, &tables, &rules)
            .and_then(|query| sealstone_engine::Statement::of(query, &tables, settings))
            .map_err(failure)?;
        let mut rows = 0;
        let ran = match send {
            Some(send) => {
                let (fields, memory) = (planned.fields(), job.context.memory());
                send_rows(&fields, |sink| planned.run(sink), memory, &mut rows, &mut |part| {
                    send(part)
                })
            }
            None => planned.run(&mut |chunk| {
                rows += chunk.rows as u64;
                Ok(())
            }),
        };
        ran.map(|()| rows).map_err(failure)
    };
    let post = |part: &[u8]| mailbox.post_bytes(part);
    match statement.runs {
        None => run(Some(&post)).map(|_| Answer::Statement),
        #[cfg(feature = "benchmarks")]
        Some(runs) => {
            crate::bench::statement::run(job, runs, &mut |is_first| run(is_first.then_some(&post)))
        }
        #[cfg(not(feature = "benchmarks"))]
        Some(_) => Err(sealstone_protocol::Failure::NoBenchmarks),
    }
}
