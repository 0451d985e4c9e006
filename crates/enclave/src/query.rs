//! Turns a query into tables and a plan for the engine.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_engine::{
    Column, ColumnId, Error, Executor, Filter, Plan, Range, Table, Text, Values,
};
use sealstone_operators::BitVector;
use sealstone_operators::join::Method;
use sealstone_protocol::mailbox::{Kind, MAX_MESSAGE_BYTES, NO_ROW};
use sealstone_protocol::{Answer, Bounds, ColumnData, Failure, Layout, Query, Response};

use crate::handler::Job;
use crate::mailbox::Mailbox;
use crate::stopwatch::Choice;

const _: () = assert!(sealstone_engine::NO_ROW == NO_ROW);
const _: () = assert!(sealstone_engine::MAX_BATCH_IDS * size_of::<u32>() <= MAX_MESSAGE_BYTES);

/// Runs `query`, and posts its rows if there is a mailbox for them.
pub(crate) fn run(job: &Job<'_>, query: &Query, rows_to: Option<&Mailbox<'_>>) -> Response {
    let (tables, plan, algorithm) = match *query {
        Query::Scan { column, bounds } => {
            let range = match bounds {
                Bounds::Integers(low, high) => Range::Integers(low, high),
                Bounds::Floats(low, high) => Range::Floats(low, high),
            };
            let plan = Plan::Scan { table: 0, filters: vec![Filter { column: 0, range }] };
            (vec![load_table(job, [column])?], plan, Method::Auto.tuned())
        }
        Query::Join { kind, algorithm, ref keys } => {
            let side = |side: usize| load_table(job, keys.iter().map(|pair| pair[side]));
            let on = (0..keys.len()).map(|column| [0, 1].map(|table| ColumnId { table, column }));
            let inputs = Box::new([Plan::all(0), Plan::all(1)]);
            (vec![side(0)?, side(1)?], Plan::Join { kind, inputs, on: on.collect() }, algorithm)
        }
    };
    let choice = Choice::default();
    let context = job.context.clone().with_observer(&choice);
    let executor = Executor::new(&tables, &context)
        .with_algorithm(job.tune(algorithm))
        .with_seed(job.platform.random()?);
    let rows = match rows_to {
        Some(to) => executor.stream(&plan, &|ids| to.post(Kind::Rows, bytemuck::cast_slice(ids))),
        None => executor.count(&plan),
    };
    rows.map(|count| Answer::Rows { count, choice: choice.take() }).map_err(failure)
}

fn load_table(
    job: &Job<'_>,
    columns: impl IntoIterator<Item = ColumnData>,
) -> Result<Table, Failure> {
    let columns = columns.into_iter().map(|column| load_column(job, column));
    Table::new(columns.collect::<Result<Vec<_>, _>>()?).map_err(failure)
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
        Error::Sql(message) => Failure::Sql(message),
        Error::Invalid(rule) => Failure::invalid(rule),
    }
}
