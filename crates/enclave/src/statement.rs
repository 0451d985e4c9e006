//! Runs a statement of SQL for the host, and posts its result.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::hint::black_box;

use sealstone_engine::{Database, Error, FileColumn, Files, Settings};
use sealstone_operators::join::Summary;
use sealstone_protocol::sql::{FileTable, Statement, TableInfo};
use sealstone_protocol::{Answer, ColumnData, Failure, MAX_RUNS, Placement, Response, Run};

use crate::files::HostFile;
use crate::handler::Job;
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
    let parts =
        |table: &FileTable| table.parts.iter().map(|&part| HostFile::new(part, platform)).collect();
    let parts = statement.files.iter().map(parts).collect::<Result<Vec<Vec<_>>, _>>()?;
    let mut files = Files::new(&job.context);
    for (FileTable { name, keys, .. }, parts) in statement.files.iter().zip(&parts) {
        files.add(name, parts.iter().map(|part| part as _), keys.as_ref()).map_err(failure)?;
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

    let mut run = |is_first: bool| {
        let start = platform.ticks();
        let rows = database.query(&statement.text)?;
        if is_first {
            send_rows(&rows, job.context.memory(), &mut |part| mailbox.post_bytes(part))?;
        } else {
            rows.for_each_value(&mut |value| Ok(_ = black_box(value)))?;
        }
        let summary = Summary { rows: rows.count() as u64, checksum: 0 };
        Ok(Run { summary, ticks: platform.ticks().wrapping_sub(start), ..Run::default() })
    };
    match statement.runs {
        None => run(true).map(|_| Answer::Statement).map_err(failure),
        Some(runs @ ..=MAX_RUNS) => (0..=runs)
            .map(|index| run(index == 0))
            .collect::<Result<Vec<_>, _>>()
            .map(Answer::Runs)
            .map_err(failure),
        Some(_) => Err(Failure::invalid("it asks for too many runs")),
    }
}
