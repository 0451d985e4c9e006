//! Hands a scan or a join, with its columns, to the engine.

use alloc::vec::Vec;

use sealstone_columnar::Type;
use sealstone_engine::{Command, Emit, Error, Settings};
use sealstone_protocol::mailbox::{Kind, MAX_MESSAGE_BYTES};
use sealstone_protocol::sql::{ColumnInfo, TableInfo};
use sealstone_protocol::{Answer, ColumnData, Failure, Layout, Query, Response};

use crate::choice::Choice;
use crate::columns::{HostColumn, HostTable};
use crate::job::Job;
use crate::mailbox::Mailbox;

const _: () = assert!(sealstone_engine::MAX_BATCH_IDS * size_of::<u32>() <= MAX_MESSAGE_BYTES);

/// Runs `query`, and posts its rows unless they are only to be counted.
pub(crate) fn run(
    job: &Job<'_>,
    query: &Query,
    count_only: bool,
    mailbox: &Mailbox<'_>,
) -> Response {
    let (left, right);
    let command = match *query {
        Query::Scan { column, bounds } => {
            left = table_of(&[column], job)?;
            Command::Scan { table: &left, bounds }
        }
        Query::Join { kind, algorithm, ref keys } => {
            let side =
                |side: usize| table_of(&Vec::from_iter(keys.iter().map(|pair| pair[side])), job);
            (left, right) = (side(0)?, side(1)?);
            Command::Join { kind, algorithm: job.tune(algorithm), tables: [&left, &right] }
        }
    };
    let choice = Choice::default();
    let context = job.context.clone().with_observer(&choice);
    let (unroll, seed) = (job.settings.unroll, job.platform.random()?);
    let post: Emit<'_> = &|ids| mailbox.post(Kind::Rows, bytemuck::cast_slice(ids));
    let rows = command
        .run((!count_only).then_some(post), Settings { unroll, seed, ..Settings::new(&context) });
    rows.map(|count| Answer::Rows { count, choice: choice.take() }).map_err(failure)
}

fn table_of(columns: &[ColumnData], job: &Job<'_>) -> Result<HostTable, Failure> {
    let column = |&data: &ColumnData| {
        let kind = match data.layout {
            Layout::Text { .. } => Type::Text,
            Layout::F32 | Layout::F64 => Type::Float,
            Layout::Date => Type::Date,
            // The one type that holds integers of every width and sign.
            _ => Type::Decimal(0),
        };
        ColumnInfo::new("", Ok((kind, data)))
    };
    let rows = columns
        .first()
        .map_or(Ok(0), |&first| HostColumn::new(first, job.platform).map(|first| first.rows))?;
    HostTable::new(
        &TableInfo { name: "".into(), rows, columns: columns.iter().map(column).collect() },
        job.platform,
    )
}

pub(crate) fn failure(error: Error) -> Failure {
    match error {
        Error::Operator(error) => error.into(),
        Error::Sql(message) | Error::Value(message) | Error::Oblivious(message) => {
            Failure::Sql(message)
        }
        Error::File(message) => Failure::File(message),
        Error::Invalid(rule) => Failure::invalid(rule),
    }
}
