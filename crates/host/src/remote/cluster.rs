//! What a scheduler, such as Spark, needs to spread a statement over the workers of an agreement.

use std::time::Duration;

use anyhow::Context;
use sealstone_crypto::Key;
use sealstone_protocol::client::ClientRequest;
pub use sealstone_protocol::cluster::Stage;
use sealstone_protocol::cluster::{Label, Schedule};
use sealstone_protocol::store::Refused;
use sealstone_runtime::random_bytes;

use super::{Answer, Study};
use crate::database::with_values;
use crate::serving::{Client, Wanted, packets};
use crate::{Error, Parameter};

/// A block ends once it is this long.
const BLOCK_BYTES: usize = 1 << 20;
/// A worker has a limit of its own on the time of a task.
const TASK_PATIENCE: Duration = Duration::from_hours(24);

/// A statement that the lead has counted, recorded and planned. Nothing in it is secret.
///
/// A scheduler runs each [`Task`] of each stage but the last, after those of its inputs. It may run one
/// on any worker, and more than once, but must pass on the blocks of just one attempt.
#[derive(Clone, Debug)]
pub struct Run(Schedule);

impl Run {
    /// Each comes after those that it reads. The last is for [`Study::collect`].
    pub fn stages(&self) -> &[Stage] {
        &self.0.stages
    }

    /// What each task must show its worker.
    pub fn ticket(&self) -> Vec<u8> {
        postcard::to_allocvec(&self.0.ticket).expect("it can be encoded")
    }
}

impl Study {
    /// The addresses of the agreement's workers.
    pub fn workers(&self) -> &[String] {
        self.party.agreement.as_ref().map_or(&[], |agreement| &agreement.workers)
    }

    /// Starts the statement `name` for a cluster, with so many tasks in each stage that is split. This
    /// counts as a run.
    pub fn distribute(
        &mut self,
        name: &str,
        parameters: &[(&str, Parameter)],
        partitions: usize,
    ) -> Result<Run, Error> {
        self.check_statement(name)?;
        let parameters = with_values("", parameters).parameters;
        self.request(|party| {
            let request = |query| ClientRequest::Distribute(query, partitions);
            party.ask_agreed(name, parameters, request)?.schedule().map(Run)
        })
    }

    /// Has the lead run the last stage, on the `blocks` that were sent to that, in any order. It does so once.
    pub fn collect(
        &mut self,
        run: &Run,
        blocks: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Answer, Error> {
        self.request(|party| {
            let mut client = party.connect_again(&party.address)?;
            client.request(&ClientRequest::Collect(run.0.ticket.run))?;
            blocks.into_iter().try_for_each(|block| client.send_packets(block.as_ref()))?;
            client.end_packets()?;
            let received = client.replies()?;
            Answer::of(|on_batch| party.deliver(received, on_batch))
        })
    }

    /// Ends a run without a result, so that the owners' logs say so.
    pub fn abandon(&mut self, run: &Run) -> Result<(), Error> {
        let request = ClientRequest::Abandon(run.0.ticket.run);
        self.request(|party| party.connect_again(&party.address)?.request(&request).map(drop))
    }
}

/// Sealed rows, which all go to one place.
#[derive(Clone, Debug)]
pub struct Block {
    /// The task that gets it, in each stage that reads this one, unless all tasks do.
    pub partition: Option<usize>,
    /// What that task is to be given.
    pub bytes: Vec<u8>,
}

/// One attempt at a task. It takes all its input, and then gives its output.
///
/// It needs no key, and attests nothing: all that passes through it is sealed. An error of the kind
/// [`Refused`](crate::ErrorKind::Refused) would only come again.
pub struct Task {
    /// Present until the last packet has come.
    client: Option<Client>,
    has_input_ended: bool,
    /// The start of the next block.
    next: Option<Block>,
}

impl Task {
    /// Shows the `ticket` of a run to the worker at `address`, for one `task` of one `stage`.
    pub fn start(address: &str, ticket: &[u8], stage: usize, task: usize) -> Result<Self, Error> {
        let start = || {
            let altered = || Refused::because("the ticket has been altered");
            let ticket = postcard::from_bytes(ticket).map_err(|_| altered())?;
            let (nobody, trusts) = (Key::of(&*random_bytes()?), |_: &_, _: &_| Ok(()));
            let mut client =
                Client::connect(address, &nobody, &trusts, Wanted::Tables, TASK_PATIENCE, None)?;
            client.request(&ClientRequest::Task { ticket, stage, task })?;
            Ok(Self { client: Some(client), has_input_ended: false, next: None })
        };
        start().map_err(Error::of_request)
    }

    /// Gives it the bytes of a block that was sent to it. Their order does not matter.
    pub fn send(&mut self, block: &[u8]) -> Result<(), Error> {
        let client = self.client.as_mut().filter(|_| !self.has_input_ended);
        let client = client.ok_or_else(|| Error::invalid("the task has had all its input"))?;
        client.send_packets(block).map_err(Error::of_request)
    }

    /// Ends its input, and returns the next block of its output.
    pub fn receive(&mut self) -> Result<Option<Block>, Error> {
        self.next_block().map_err(Error::of_request)
    }

    fn next_block(&mut self) -> anyhow::Result<Option<Block>> {
        let Some(client) = &mut self.client else { return Ok(None) };
        if !std::mem::replace(&mut self.has_input_ended, true) {
            client.end_packets()?;
        }
        while let Some(packet) = client.next_packet()? {
            let Label { partition, .. } = Label::of(&packet).context("a packet has no label")?;
            let partition = (partition != Label::BROADCAST).then_some(partition as usize);
            let ended = self
                .next
                .take_if(|block| block.partition != partition || block.bytes.len() >= BLOCK_BYTES);
            let block = self.next.get_or_insert(Block { partition, bytes: Vec::new() });
            packets::append(&mut block.bytes, &packet)?;
            if ended.is_some() {
                return Ok(ended);
            }
        }
        self.client = None;
        Ok(self.next.take())
    }
}
