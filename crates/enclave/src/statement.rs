//! Runs a statement of SQL, and posts its result.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::hint::black_box;

use postcard::ser_flavors::Flavor;
use sealstone_engine::Error;
use sealstone_engine::{Database, Rows, Settings};
use sealstone_operators::Buffer;
use sealstone_operators::join::Summary;
use sealstone_protocol::mailbox::Kind;
use sealstone_protocol::sql::Statement;
use sealstone_protocol::{Answer, ColumnData, Failure, MAX_RUNS, Placement, Response, Run};
use serde::Serialize;

use crate::handler::Job;
use crate::mailbox::Mailbox;
use crate::query::{failure, load_column};

/// Short enough that the host writes one message while the next is computed.
const MESSAGE_BYTES: usize = 64 << 10;
const HEADER_BYTES: usize = size_of::<u32>();

pub(crate) fn run(job: &Job<'_>, statement: &Statement, mailbox: &Mailbox<'_>) -> Response {
    // The engine makes its own, narrower copy of each column, and needs no other.
    let in_place = sealstone_protocol::Settings { placement: Placement::Outside, ..*job.settings };
    let (job, platform) = (job.with(&in_place), job.platform);
    let open = |data: &ColumnData| {
        load_column(&job, *data).map_err(|failure| match failure {
            Failure::Operator(error) => error.into(),
            other => Error::Sql(other.to_string()),
        })
    };
    let clock = || (platform.ticks() as f64 * (1e9 / statement.ticks_per_second)) as u64;
    let settings = Settings {
        context: &job.context,
        unroll: in_place.unroll,
        seed: platform.random()?,
        clock: &clock,
    };
    let mut database = Database::new(&statement.tables, &open, settings);
    let mut stream =
        Stream { buffer: job.context.memory().buffer(MESSAGE_BYTES)?, len: HEADER_BYTES, mailbox };

    let mut run = |is_first: bool| {
        let start = platform.ticks();
        let rows = database.query(&statement.text)?;
        if is_first {
            stream.post_all(&rows)?;
        } else {
            rows.for_each_value(&mut |value| Ok(_ = black_box(value)))?;
        }
        let summary = Summary { rows: rows.count() as u64, checksum: 0 };
        Ok(Run { summary, ticks: platform.ticks().wrapping_sub(start), ..Run::default() })
    };
    match statement.runs {
        None => run(true)
            .map(|run| Answer::Rows { count: run.summary.rows, choice: None })
            .map_err(failure),
        Some(runs @ ..=MAX_RUNS) => (0..=runs)
            .map(|index| run(index == 0))
            .collect::<Result<Vec<_>, _>>()
            .map(Answer::Runs)
            .map_err(failure),
        Some(_) => Err(Failure::invalid("it asks for too many runs")),
    }
}

/// Bytes on their way to the host, a message at a time.
struct Stream<'a> {
    buffer: Buffer<u8>,
    len: usize,
    mailbox: &'a Mailbox<'a>,
}

impl Stream<'_> {
    fn post_all(&mut self, rows: &Rows<'_>) -> Result<(), Error> {
        self.write(&rows.fields())?;
        rows.for_each_value(&mut |value| self.write(&value))?;
        Ok(self.post()?)
    }

    fn write(&mut self, value: &impl Serialize) -> Result<(), Error> {
        // Only posting can fail.
        postcard::serialize_with_flavor(value, self)
            .map_err(|_| sealstone_operators::Error::Stopped.into())
    }

    fn post(&mut self) -> sealstone_operators::Result<()> {
        let len = core::mem::replace(&mut self.len, HEADER_BYTES);
        let padded = len.next_multiple_of(HEADER_BYTES);
        self.buffer[..HEADER_BYTES].copy_from_slice(&((len - HEADER_BYTES) as u32).to_ne_bytes());
        // The buffer may have held anything before.
        self.buffer[len..padded].fill(0);
        self.mailbox.post(Kind::Rows, &self.buffer[..padded])
    }
}

impl Flavor for &mut Stream<'_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn try_extend(&mut self, mut bytes: &[u8]) -> postcard::Result<()> {
        while !bytes.is_empty() {
            if self.len == MESSAGE_BYTES {
                self.post().map_err(|_| postcard::Error::SerializeBufferFull)?;
            }
            let now = bytes
                .split_off(..bytes.len().min(MESSAGE_BYTES - self.len))
                .expect("within the length");
            self.buffer[self.len..][..now.len()].copy_from_slice(now);
            self.len += now.len();
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
