//! A result that is read while its statement runs.

use std::panic;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use anyhow::anyhow;
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use sealstone_runtime::{OnBatch, Watch};

use super::interrupt::InterruptHandle;
use crate::Notice;
use crate::error::{Error, Interrupted};
use crate::inbox::Inbox;

/// The batches of a running statement, from [`Database::stream`](crate::Database::stream).
///
/// There is at least one, and none after an error. To drop this stops the statement.
pub struct Batches<'a> {
    schema: SchemaRef,
    first: Option<RecordBatch>,
    producer: Producer<'a>,
    inbox: &'a Inbox,
}

/// The thread that runs the statement. It is never more than one batch ahead.
struct Producer<'a> {
    /// Present until the thread has ended.
    running: Option<(Receiver<RecordBatch>, JoinHandle<anyhow::Result<()>>)>,
    interrupt: &'a InterruptHandle,
}

impl<'a> Batches<'a> {
    pub(super) fn start(
        interrupt: &'a InterruptHandle,
        inbox: &'a Inbox,
        run: impl FnOnce(OnBatch<'_>, Watch<'_>) -> anyhow::Result<()> + Send + 'static,
    ) -> Result<Self, Error> {
        interrupt.reset();
        let watched = interrupt.clone();
        let (sender, receiver) = mpsc::sync_channel(0);
        let thread = thread::Builder::new().spawn(move || {
            let mut send = |batch| sender.send(batch).map_err(|_| anyhow!(Interrupted));
            run(&mut send, &|| watched.check())
        });
        let thread = thread.map_err(|error| Error::of_statement(error.into()))?;
        let mut producer = Producer { running: Some((receiver, thread)), interrupt };
        let first = producer.next().expect("a statement gives a batch or an error")?;
        Ok(Self { schema: first.schema(), first: Some(first), producer, inbox })
    }

    /// The columns of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// As [`Database::take_notices`](crate::Database::take_notices). Those on files come before the first batch.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.inbox.take()
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<RecordBatch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.first.take().map(Ok).or_else(|| self.producer.next())
    }
}

impl Producer<'_> {
    fn next(&mut self) -> Option<Result<RecordBatch, Error>> {
        if let Ok(batch) = self.running.as_ref()?.0.recv() {
            return Some(Ok(batch));
        }
        let (_, thread) = self.running.take()?;
        let ended = thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        ended.err().map(|error| Err(Error::of_statement(error)))
    }
}

impl Drop for Producer<'_> {
    fn drop(&mut self) {
        if let Some((receiver, thread)) = self.running.take() {
            self.interrupt.interrupt();
            drop(receiver);
            _ = thread.join();
        }
    }
}
