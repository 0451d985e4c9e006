//! Hands a scan or a join, with its columns, to the engine.

use alloc::string::ToString;

use sealstone_engine::{Column, Command, Emit, Error, Settings, Text, Values};
use sealstone_operators::BitVector;
use sealstone_protocol::mailbox::{Kind, MAX_MESSAGE_BYTES};
use sealstone_protocol::{Answer, ColumnData, Failure, Layout, Query, Response};

use crate::choice::Choice;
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
    let command = match *query {
        Query::Scan { column, bounds } => {
            Command::Scan { column: load_column(job, column)?, bounds }
        }
        Query::Join { kind, algorithm, ref keys } => {
            let load = |&[left, right]: &[ColumnData; 2]| {
                Ok([load_column(job, left)?, load_column(job, right)?])
            };
            let keys = keys.iter().map(load).collect::<Result<_, Failure>>()?;
            Command::Join { kind, algorithm: job.tune(algorithm), keys }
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

/// Text and validity bits are always copied in: they are read at random, and text offsets must
/// stay as they were checked.
pub(crate) fn load_column(job: &Job<'_>, data: ColumnData) -> Result<Column, Failure> {
    let values = match data.layout {
        Layout::I8 => Values::I8(job.data(data.values)?),
        Layout::I16 => Values::I16(job.data(data.values)?),
        Layout::I32 => Values::I32(job.data(data.values)?),
        Layout::I64 => Values::I64(job.data(data.values)?),
        Layout::I128 => Values::I128(job.data(data.values)?),
        Layout::U8 => Values::U8(job.data(data.values)?),
        Layout::U16 => Values::U16(job.data(data.values)?),
        Layout::U32 => Values::U32(job.data(data.values)?),
        Layout::U64 => Values::U64(job.data(data.values)?),
        Layout::F32 => Values::F32(job.data(data.values)?),
        Layout::F64 => Values::F64(job.data(data.values)?),
        Layout::Date => Values::Date(job.data(data.values)?),
        Layout::Text { offsets } => {
            let text = Text::new(job.copy_in(offsets)?, job.copy_in(data.values)?);
            Values::Text(text.map_err(failure)?)
        }
    };
    let validity = match data.validity {
        Some(span) if span.bytes != values.rows().div_ceil(64) as u64 * 8 => {
            return Err(Failure::invalid("a column needs one validity word for each 64 rows"));
        }
        Some(span) => Some(BitVector::from_words(job.copy_in(span)?, values.rows())),
        None => None,
    };
    Column::new(values, validity).map_err(failure)
}

pub(crate) fn failure(error: Error) -> Failure {
    match error {
        Error::Operator(error) => error.into(),
        Error::Sql(message) | Error::Oblivious(message) => Failure::Sql(message),
        Error::Missing(_) => Failure::Sql(error.to_string()),
        Error::File(message) => Failure::File(message),
        Error::Invalid(rule) => Failure::invalid(rule),
    }
}
