//! An enclave's part in a run on a [cluster](sealstone_protocol::cluster).
//!
//! The lead counts and records a run as it would any other, and keeps it open until it has given the
//! result, once. A task gives nothing but sealed packets, so a worker runs it as often as it is asked.

use alloc::collections::VecDeque;
use alloc::format;
use alloc::string::{String, ToString};

use postcard::experimental::serialized_size;
use sealstone_crypto::Public;
use sealstone_engine::{Error, Packets, Staged};
use sealstone_operators::{Buffer, Source};
use sealstone_protocol::Span;
use sealstone_protocol::client::{Query, Reply};
use sealstone_protocol::cluster::{MAX_PARTITIONS, Role, Schedule, Ticket};
use sealstone_protocol::log::Event;

use super::client::Outcome;
use super::policy::{Permit, check_in_force};
use super::requests::announce_threshold;
use super::tickets::{self, Run};
use super::{Server, State, Verdict, Work};
use crate::Platform;
use crate::job::untrusted;
use crate::result_encoder::{PART_BYTES, send_rows};

/// Each holds its statement, outside the budget.
const MAX_OPEN_RUNS: usize = 32;
/// A ticket must fit in a frame, with its estimates.
const MAX_SQL_BYTES: usize = 48 << 10;

/// Those that a lead has started and not ended, each with its analyst. The oldest is first.
#[derive(Default)]
pub(super) struct OpenRuns(VecDeque<(Public, Run)>);

impl OpenRuns {
    fn position(&self, analyst: Public, id: Public) -> Result<usize, String> {
        self.0.iter().position(|(own, run)| *own == analyst && run.id == id).ok_or_else(|| {
            "the run has ended: an owner has changed a grant, or too many runs have begun since"
                .into()
        })
    }

    pub(super) fn get(&self, analyst: Public, id: Public) -> Result<&Run, String> {
        self.position(analyst, id).map(|at| &self.0[at].1)
    }

    fn take(&mut self, analyst: Public, id: Public) -> Result<Run, String> {
        self.position(analyst, id).map(|at| self.0.remove(at).expect("it has been found").1)
    }
}

impl State {
    /// Ends an open run without a result.
    pub(super) fn abandon(&mut self, analyst: Public, id: Public, reason: &str) -> Outcome {
        let Run { permit, .. } = self.open_runs.take(analyst, id)?;
        self.audit.record_run(&permit, analyst, Event::Resumed(id));
        self.audit.ended(&permit, analyst, 0, Some(reason));
        Ok(())
    }

    /// Drops the open runs that still hold the keys of a grant that has ended.
    pub(super) fn abandon_revoked(&mut self) {
        while let Some(&(analyst, Run { id, .. })) =
            self.open_runs.0.iter().find(|(_, run)| run.permit.is_revoked())
        {
            _ = self.abandon(analyst, id, super::REVOKED);
        }
    }

    /// If there is no room, the analyst's own oldest run goes first.
    fn keep_open(&mut self, analyst: Public, run: Run) {
        let open = &self.open_runs.0;
        if open.len() == MAX_OPEN_RUNS {
            let &(own, Run { id, .. }) =
                open.iter().find(|(own, _)| *own == analyst).unwrap_or(&open[0]);
            _ = self.abandon(own, id, "too many runs have begun since");
        }
        self.open_runs.0.push_back((analyst, run));
    }
}

/// The size of a small table, if the owners allow a run on so many `partitions`. No partner can have a table
/// split that its owner would not.
fn allowed(permit: &Permit, partitions: usize) -> Result<u64, Error> {
    let small_rows = permit.policies().map(|policy| match policy.role {
        Role::Lead { small_rows } => Some(small_rows),
        _ => None,
    });
    let refusal = match small_rows.reduce(|a, b| Some(a?.max(b?))).flatten() {
        _ if permit.is_oblivious() => {
            "an owner demands an oblivious join, which cannot run on a cluster, since the sizes of \
             its exchanges would show which rows match; ask the lead alone"
                .into()
        }
        _ if serialized_size(&permit.sql).is_ok_and(|bytes| bytes > MAX_SQL_BYTES) => {
            format!("a statement for a cluster is limited to {MAX_SQL_BYTES} bytes")
        }
        None => "an owner has granted a table without any workers".into(),
        Some(small_rows) if (1..=MAX_PARTITIONS).contains(&partitions) => return Ok(small_rows),
        Some(_) => format!("a run must have from 1 to {MAX_PARTITIONS} partitions"),
    };
    Err(Error::Sql(refusal))
}

impl Server {
    /// Starts a run, and sends its schedule.
    pub(super) fn distribute(
        &self,
        analyst: Public,
        query: &Query,
        partitions: usize,
        work: &Work<'_>,
    ) -> Outcome {
        let mut state = self.0.lock();
        let permit = state.permit(analyst, query, Some(work.now_micros))?;
        let (secret, id) = (state.randomness.draw(), Public(state.draw_id()));
        drop(state);
        let (key, mut has_started) = (tickets::key_of(id, &permit.held), false);
        let planned = allowed(&permit, partitions).and_then(|small_rows| {
            work.with_tables(&permit, &secret, |tables, settings| {
                let bound = permit.bind(tables)?;
                let mut state = self.0.lock();
                state.start(&permit, analyst);
                state.audit.record_run(&permit, analyst, Event::Distributed(id, partitions as u32));
                drop(state);
                has_started = true;
                let blueprint = Staged::blueprint(bound, tables, settings, partitions, small_rows)?;
                let staged = Staged::new(permit.bind(tables)?, tables, settings, &blueprint, &key)?;
                Ok((staged.stages(), blueprint))
            })
        });
        let (stages, blueprint) = match planned {
            Ok(planned) => planned,
            Err(error) => {
                let verdict = Verdict::of(&permit, Err(error));
                return self.0.lock().end(
                    &permit,
                    analyst,
                    (!has_started).then_some(query),
                    0,
                    verdict,
                );
            }
        };
        let run = Run { id, key, permit, blueprint };
        let schedule = postcard::to_allocvec(&Schedule { ticket: run.ticket(), stages });
        let sent = (schedule.expect("it can be encoded").chunks(PART_BYTES))
            .try_for_each(|part| self.send(&Reply::Schedule(part), &run.permit, work));
        match Verdict::of(&run.permit, sent.map_err(Error::from)) {
            verdict if verdict.logged.is_err() => {
                self.0.lock().end(&run.permit, analyst, None, 0, verdict)
            }
            _ => {
                self.0.lock().keep_open(analyst, run);
                Ok(())
            }
        }
    }

    /// Runs a task, and sends its packets.
    pub(super) fn run_task(
        &self,
        ticket: &Ticket,
        stage: usize,
        task: usize,
        work: &Work<'_>,
    ) -> Outcome {
        let mut state = self.0.lock();
        let Run { key, permit, blueprint, .. } = Run::of_ticket(ticket, &state.grants)?;
        let (secret, attempt) = (state.randomness.draw(), state.draw_id());
        drop(state);
        check_in_force(&permit.held, Some(work.now_micros))?;
        let packets = HostPackets::of(work)?;
        let ran = work.with_tables(&permit, &secret, |tables, settings| {
            let send = &mut |packet: &[u8]| self.send(&Reply::Packet(packet), &permit, work);
            let staged = Staged::new(permit.bind(tables)?, tables, settings, &blueprint, &key);
            // Anyone may have asked, and so is told nothing of the statement.
            let staged = staged.map_err(|_| Error::Invalid("the statement cannot be planned"))?;
            staged.run_task(stage, task, attempt, &packets, send)
        });
        Verdict::of(&permit, ran).logged
    }

    /// Runs the last stage of an open run, and sends its rows.
    pub(super) fn collect(&self, analyst: Public, id: Public, work: &Work<'_>) -> Outcome {
        let packets = HostPackets::of(work)?;
        let mut state = self.0.lock();
        let Run { key, permit, blueprint, .. } = state.open_runs.take(analyst, id)?;
        let secret = state.randomness.draw();
        state.audit.record_run(&permit, analyst, Event::Resumed(id));
        drop(state);
        let mut rows = 0;
        let sent = work.with_tables(&permit, &secret, |tables, settings| {
            check_in_force(&permit.held, Some(work.now_micros)).map_err(Error::Sql)?;
            let staged = Staged::new(permit.bind(tables)?, tables, settings, &blueprint, &key)?;
            announce_threshold(&permit, &mut |reply| self.send(&reply, &permit, work))?;
            let send = &mut |part: &[u8]| self.send(&Reply::Rows(part), &permit, work);
            let memory = work.job.context.memory();
            send_rows(&staged.fields(), |to| staged.finish(&packets, to), memory, &mut rows, send)
        });
        let verdict = Verdict::of(&permit, sent);
        self.0.lock().end(&permit, analyst, None, rows, verdict)
    }
}

/// Wherever the host says that they are.
struct HostPackets<'a> {
    spans: Buffer<Span>,
    platform: &'a dyn Platform,
}

impl<'a> HostPackets<'a> {
    fn of(work: &Work<'a>) -> Result<Self, String> {
        let spans = work.job.copy_in(work.packets).map_err(|failure| failure.to_string())?;
        Ok(Self { spans, platform: work.job.platform })
    }
}

impl Packets for HostPackets<'_> {
    fn count(&self) -> usize {
        self.spans.len()
    }

    fn read(&self, index: usize, to: &mut [u8]) -> Option<usize> {
        let packet = untrusted::<u8>(*self.spans.get(index)?, self.platform).ok()?;
        packet.read(0, to.get_mut(..packet.rows())?);
        Some(packet.rows())
    }
}
