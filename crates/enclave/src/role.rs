//! What an enclave has become. Nothing undoes that.

use alloc::boxed::Box;

use sealstone_protocol::relay::{LOG_CONNECTION, Relay, Relayed};
use sealstone_protocol::store::switchless::Setup;
use sealstone_protocol::{Answer, Failure, Refusal};
use spin::Once;

use crate::Platform;
use crate::job::Job;
use crate::mailbox::Mailbox;
use crate::server::{Server, Work};
use crate::store::CallArea;
use crate::workspace::Workspace;

const NOT_SERVING: &str = "it does not serve";

/// What an enclave keeps between calls.
#[derive(Default)]
pub struct Role {
    taken: Once<Taken>,
    pub(crate) workspace: Workspace,
}

enum Taken {
    Tables(Box<Server>),
    Database(Box<CallArea>),
}

impl Role {
    /// None yet.
    pub const fn new() -> Self {
        Self { taken: Once::new(), workspace: Workspace::new() }
    }

    /// Fails once the enclave has one.
    pub(crate) fn check_free(&self) -> Result<(), Failure> {
        self.taken.get().map_or(Ok(()), |taken| Err(taken.refusal()))
    }

    pub(crate) fn relay(
        &self,
        relay: &Relay,
        job: &Job<'_>,
        mailbox: &Mailbox<'_>,
    ) -> Result<Answer, Failure> {
        let relayed = match (self.taken.get(), relay) {
            (None, Relay::Start { entropy, target }) => {
                let (server, started) = Server::start(entropy, target.as_deref(), job.platform)?;
                self.taken.call_once(|| Taken::Tables(Box::new(server)));
                started
            }
            (None, _) => return Err(Failure::invalid(NOT_SERVING)),
            (
                Some(Taken::Tables(server)),
                &Relay::Files { connection, ref tables, packets, ticks_per_second, now_micros },
            ) => server.take_files(
                connection,
                &Work {
                    job,
                    mailbox,
                    cache: &self.workspace.cache,
                    tables,
                    packets,
                    ticks_per_second,
                    now_micros,
                },
            ),
            (Some(taken), _) => return Err(taken.refusal()),
        };
        Ok(Answer::Relayed(relayed))
    }

    /// Only the leader takes a role, and has just found this one [free](Self::check_free).
    pub(crate) fn hold_database(&self, setup: &Setup, job: &Job<'_>) -> Result<Answer, Failure> {
        let (call_area, started) = CallArea::new(setup, job)?;
        self.taken.call_once(|| Taken::Database(Box::new(call_area)));
        Ok(Answer::Relayed(started))
    }

    pub(crate) fn receive(
        &self,
        connection: usize,
        frame: &mut [u8],
        mailbox: &Mailbox<'_>,
        platform: &dyn Platform,
    ) -> Result<Relayed, Failure> {
        let relayed = match self.taken.get() {
            Some(Taken::Tables(server)) if connection == LOG_CONNECTION => {
                server.post_log(frame, mailbox)
            }
            Some(Taken::Database(_)) if connection == LOG_CONNECTION => None,
            Some(Taken::Tables(server)) => {
                Some(server.receive(connection, frame, mailbox, &self.workspace.cache))
            }
            Some(Taken::Database(call_area)) => {
                call_area.receive(connection, frame, mailbox, platform)
            }
            None => None,
        };
        relayed.ok_or_else(|| Failure::invalid(NOT_SERVING))
    }

    /// Answers what has been posted in the database's call area, and stays for as long as the host asks.
    pub fn attend(&self, platform: &dyn Platform) -> Result<(), Refusal> {
        let Some(Taken::Database(call_area)) = self.taken.get() else {
            return Err(Refusal::InvalidState);
        };
        call_area.attend(platform);
        Ok(())
    }
}

impl Taken {
    fn refusal(&self) -> Failure {
        Failure::invalid(match self {
            Self::Tables(_) => "it serves, and so takes requests only from clients",
            Self::Database(_) => "it holds a database, and so does nothing else",
        })
    }
}
