//! Runs a statement of SQL for the host, and posts its result.

use alloc::string::ToString;
use alloc::vec::Vec;

use sealstone_engine::{Database, Error, FileColumn, Files, Rows, Settings};
use sealstone_protocol::sql::{FileTable, Statement, TableInfo};
use sealstone_protocol::{Answer, ColumnData, Failure, Placement, Response};

use crate::files::HostFile;
use crate::job::Job;
use crate::mailbox::Mailbox;
use crate::query::{failure, load_column};
use crate::result_encoder::send_rows;

#[derive(Clone, Copy)]
enum Origin {
    Memory(ColumnData),
    File(FileColumn),
}

pub(crate) fn run(job: &Job<'_>, statement: &Statement, mailbox: &Mailbox<'_>) -> Response {
    // The engine makes its own, narrower copy of each column, and needs no other.
    let in_place = sealstone_protocol::Settings { placement: Placement::Outside, ..*job.settings };
    let (job, platform) = (job.with(&in_place), job.platform);
    let parts = statement.files.iter().map(|table| HostFile::all(&table.parts, &job));
    let parts = parts.collect::<Result<Vec<_>, _>>()?;
    let mut files = Files::new(&job.context);
    for (FileTable { name, keys, .. }, parts) in statement.files.iter().zip(&parts) {
        parts.add_to(&mut files, name, keys).map_err(failure)?;
    }
    let in_memory = |table: &TableInfo<ColumnData>| table.map(|&data| Origin::Memory(data));
    let mut tables = statement.tables.iter().map(in_memory).collect();
    files.describe(Some(&statement.text), &mut tables, Origin::File).map_err(failure)?;
    let open = |origin: &Origin| match *origin {
        Origin::File(column) if statement.allows_unauthenticated => files.open(column),
        Origin::File(column) => match files.weakness(column)? {
            Some(weakness) => Err(Error::File(weakness.refusal(files.name(column)))),
            None => files.open(column),
        },
        Origin::Memory(data) => load_column(&job, data).map_err(|failure| match failure {
            Failure::Operator(error) => error.into(),
            other => Error::Sql(other.to_string()),
        }),
    };
    let settings = Settings {
        context: &job.context,
        unroll: in_place.unroll,
        seed: platform.random()?,
        clock: &job.clock(statement.ticks_per_second),
        is_cancelled: &|| mailbox.is_cancelled(),
    };
    let mut database = Database::new(&tables, &open, settings);

    let send = |rows: &Rows<'_>| {
        send_rows(rows, job.context.memory(), &mut |part| mailbox.post_bytes(part))
    };
    match statement.runs {
        None => {
            database.query(&statement.text).and_then(|rows| send(&rows)).map_err(failure)?;
            Ok(Answer::Statement)
        }
        #[cfg(feature = "benchmarks")]
        Some(runs) => {
            crate::bench::statement::run(&job, &mut database, &statement.text, runs, &send)
        }
        #[cfg(not(feature = "benchmarks"))]
        Some(_) => Err(Failure::NoBenchmarks),
    }
}
