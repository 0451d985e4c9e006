//! What an enclave has become. Nothing undoes that.

use alloc::boxed::Box;

use sealstone_protocol::relay::Relay;
use sealstone_protocol::store::desk::Setup;
use sealstone_protocol::{Answer, Failure, Refusal};
use spin::mutex::SpinMutex;

use crate::Platform;
use crate::handler::Job;
use crate::mailbox::Mailbox;
use crate::server::Server;
use crate::store::Desk;

/// What an enclave keeps between calls.
#[derive(Default)]
pub struct Role(SpinMutex<Option<Taken>>);

enum Taken {
    Tables(Box<Server>),
    Database(Box<Desk>),
}

impl Role {
    /// None yet.
    pub const fn new() -> Self {
        Self(SpinMutex::new(None))
    }

    /// Fails once the enclave has one.
    pub(crate) fn check_free(&self) -> Result<(), Failure> {
        self.0.lock().as_ref().map_or(Ok(()), |taken| Err(taken.refusal()))
    }

    pub(crate) fn relay(
        &self,
        relay: &Relay,
        job: &Job<'_>,
        mailbox: &Mailbox<'_>,
    ) -> Result<Answer, Failure> {
        match (&mut *self.0.lock(), relay) {
            (free @ None, Relay::Start { entropy, target }) => {
                let (server, started) = Server::start(entropy, target.as_deref(), job.platform)?;
                *free = Some(Taken::Tables(Box::new(server)));
                Ok(started)
            }
            (None, _) => Err(Failure::invalid("it does not serve yet")),
            (Some(Taken::Tables(server)), _) => server.relay(relay, job, mailbox),
            (Some(other), _) => Err(other.refusal()),
        }
        .map(Answer::Relayed)
    }

    pub(crate) fn hold_database(&self, setup: &Setup, job: &Job<'_>) -> Result<Answer, Failure> {
        match &mut *self.0.lock() {
            Some(taken) => Err(taken.refusal()),
            free => {
                let (desk, started) = Desk::new(setup, job)?;
                *free = Some(Taken::Database(Box::new(desk)));
                Ok(Answer::Relayed(started))
            }
        }
    }

    /// Answers what has been posted at the database's desk, and stays for as long as the host asks.
    pub fn attend(&self, platform: &dyn Platform) -> Result<(), Refusal> {
        match self.0.try_lock().as_deref_mut() {
            Some(Some(Taken::Database(desk))) => {
                desk.attend(platform);
                Ok(())
            }
            _ => Err(Refusal::InvalidState),
        }
    }
}

impl Taken {
    fn refusal(&self) -> Failure {
        Failure::invalid(match self {
            Self::Tables(_) => "it serves, and so takes orders only from clients",
            Self::Database(_) => "it holds a database, and so does nothing else",
        })
    }
}
