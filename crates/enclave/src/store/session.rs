//! One client of a database: the parts of its messages, and what it may ask.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_crypto::channel::Channel;
use sealstone_crypto::{Public, Zeroizing, wipe};
use sealstone_protocol::store::switchless::{self, Standing};
use sealstone_protocol::store::{
    Answer, Ask, CopyKind, MAX_MESSAGE_BYTES, PART_BYTES, Part, Refused, Reply, Role,
};
use sealstone_store::sqlite::{Connection, Database, Result};
use sealstone_store::{PAGE_BYTES, Snapshot};
use spin::mutex::SpinMutex;

use super::state::{Admission, DatabaseState};
use super::statements::{self, Growing};
use crate::untrusted::SharedWords;
use crate::{Platform, acceptor};

/// Buffers that have grown beyond this are not kept.
const KEPT_BYTES: usize = 2 * PART_BYTES;

const NOT_ADMITTED: &str = "the database has been closed, or no longer admits you in this role";

/// What a client's message is answered with.
pub(super) struct Surroundings<'a> {
    pub(super) state: &'a Arc<SpinMutex<DatabaseState>>,
    pub(super) words: SharedWords,
    pub(super) platform: &'a dyn Platform,
    /// Whether this thread has the lock that lets it use SQLite. Only a client that has entered needs it.
    pub(super) has_sqlite: bool,
}

pub(super) struct Session {
    /// The host, as its own client, has none.
    channel: Option<Channel>,
    entered: Option<Admission>,
    /// Made for its first statement.
    connection: Option<Connection>,
    /// The copy that it is fetching.
    snapshot: Option<Box<Snapshot>>,
    /// The grants and revocations that it knows of. A host could otherwise hold back a grant until after a
    /// revocation.
    known_changes: u64,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
    sent_bytes: usize,
    rows: Vec<u8>,
}

impl Session {
    pub(super) fn new(channel: Option<Channel>, known_changes: u64) -> Self {
        let (incoming, outgoing, rows) = Default::default();
        Self {
            channel,
            entered: None,
            connection: None,
            snapshot: None,
            known_changes,
            incoming,
            outgoing,
            sent_bytes: 0,
            rows,
        }
    }

    fn peer(&self) -> Option<Public> {
        self.channel.as_ref().map(Channel::peer)
    }

    pub(super) fn has_entered(&self) -> bool {
        self.entered.is_some()
    }

    fn is_in_transaction(&self) -> bool {
        self.connection.as_ref().is_some_and(Connection::is_in_transaction)
    }

    /// The caller must have SQLite, since this rolls back.
    pub(super) fn leave_unless_admitted(&mut self, state: &SpinMutex<DatabaseState>) {
        let peer = self.peer();
        if self
            .entered
            .take_if(|admission| state.lock().database_for(peer, *admission).is_none())
            .is_some()
        {
            (self.connection, self.snapshot) = (None, None);
            self.incoming = Vec::new();
        }
    }

    /// Takes a part, and puts one in `reply`. `None` ends the connection.
    pub(super) fn take(
        &mut self,
        frame: &mut [u8],
        reply: &mut Vec<u8>,
        around: &Surroundings<'_>,
    ) -> Option<Standing> {
        let opened = self.channel.as_mut().map(|channel| channel.open(frame)).transpose().ok()?;
        let part: Part<'_> =
            postcard::from_bytes(opened.as_deref().map_or(&*frame, |payload| payload)).ok()?;
        // Until it has entered, a message may hold a key, and must be short.
        let is_stranger = self.entered.is_none();
        if self.sent_bytes < self.outgoing.len() {
            (part == Part::GO_ON).then_some(())?;
        } else if part.is_last && self.incoming.is_empty() {
            self.answer(part.bytes, around)?;
        } else {
            let fits = !is_stranger && self.incoming.len() + part.bytes.len() <= MAX_MESSAGE_BYTES;
            (fits && self.incoming.try_reserve(part.bytes.len()).is_ok()).then_some(())?;
            self.incoming.extend(part.bytes);
            if part.is_last {
                let message = Zeroizing::new(core::mem::take(&mut self.incoming));
                self.answer(&message, around)?;
            }
        }
        if is_stranger {
            wipe(frame);
        }

        let rest = &self.outgoing[self.sent_bytes..];
        let part = Part {
            is_last: (1..=PART_BYTES).contains(&rest.len()),
            bytes: &rest[..rest.len().min(PART_BYTES)],
        };
        self.sent_bytes += part.bytes.len();
        *reply = match &mut self.channel {
            Some(channel) => acceptor::seal_padded(channel, &part)?,
            None => postcard::to_extend(&part, core::mem::take(reply)).ok()?,
        };
        let is_done = part.is_last;
        if is_done {
            self.sent_bytes = 0;
            for buffer in [&mut self.outgoing, &mut self.rows] {
                buffer.clear();
                buffer.shrink_to(KEPT_BYTES);
            }
        }
        let rests =
            is_done && self.has_entered() && !self.is_in_transaction() && self.snapshot.is_none();
        Some(if rests { Standing::Resting } else { Standing::Engaged })
    }

    fn answer(&mut self, message: &[u8], around: &Surroundings<'_>) -> Option<()> {
        let mut rows = core::mem::take(&mut self.rows);
        let outcome = self.carry_out(postcard::from_bytes(message).ok()?, &mut rows, around);
        let is_told = self.has_entered() || matches!(outcome, Ok(Answer::Opened { .. }));
        let reply = Reply {
            outcome,
            token: is_told.then(|| around.state.lock().token()).flatten(),
            is_in_transaction: self.is_in_transaction(),
        };
        postcard::serialize_with_flavor(&reply, Growing(&mut self.outgoing)).ok()?;
        self.rows = rows;
        Some(())
    }

    fn carry_out<'a>(
        &mut self,
        ask: Ask<'_>,
        rows: &'a mut Vec<u8>,
        around: &Surroundings<'_>,
    ) -> Result<Answer<'a>> {
        let peer = self.peer();
        match ask {
            Ask::Open(opening) => {
                let mut state = around.state.lock();
                if self.known_changes != state.changes {
                    return Err(Refused::because(
                        "another grant or revocation has come first; try again",
                    ));
                }
                let opened = state.open(peer, opening, around.has_sqlite, around.platform);
                self.known_changes = state.changes;
                opened
            }
            Ask::Close => around.state.lock().close(peer).map(Answer::Closed),
            Ask::List => Ok(Answer::Granted(around.state.lock().granted_by(peer))),
            Ask::Enter { id, tokens } => {
                (self.entered, self.connection, self.snapshot) = (None, None, None);
                self.entered = Some(around.state.lock().enter(peer, id, &tokens)?);
                // The host learns at once of a file that SQLite cannot open.
                if peer.is_none() {
                    self.connect(None, around)?;
                }
                Ok(Answer::Done)
            }
            ask => {
                let outcome = self.run(ask, rows, around);
                self.leave_unless_admitted(around.state);
                if self.has_entered() {
                    return outcome;
                }
                // A revocation withholds the rows, but may have come just after a commit had begun.
                let is_in_doubt = matches!(outcome, Ok(Answer::Rows { effect: Some(_), .. }));
                Err(Refused { is_in_doubt, ..Refused::because(NOT_ADMITTED) })
            }
        }
    }

    /// The database, if the client is still admitted to it.
    fn database(&self, around: &Surroundings<'_>) -> Result<(Database, Admission)> {
        let admitted = self.entered.and_then(|admission| {
            Some((around.state.lock().database_for(self.peer(), admission)?.clone(), admission))
        });
        admitted.ok_or_else(|| Refused::because(NOT_ADMITTED))
    }

    /// Its connection, if it is still admitted. Statements are to see the time `unix_ms`.
    fn connect(
        &mut self,
        unix_ms: Option<i64>,
        around: &Surroundings<'_>,
    ) -> Result<&mut Connection> {
        let (peer, (database, admission)) = (self.peer(), self.database(around)?);
        unix_ms.inspect(|&unix_ms| database.set_time(unix_ms));
        Ok(match &mut self.connection {
            Some(connection) => connection,
            absent => {
                let connection =
                    absent.insert(database.connect_as(admission.role, peer.is_none())?);
                let state = around.state.clone();
                let words = around.words;
                connection.cancel_when(move || {
                    words.load(switchless::CANCELLED) == words.load(switchless::POSTED)
                        || state.lock().database_for(peer, admission).is_none()
                });
                connection
            }
        })
    }

    fn run<'a>(
        &mut self,
        ask: Ask<'_>,
        rows: &'a mut Vec<u8>,
        around: &Surroundings<'_>,
    ) -> Result<Answer<'a>> {
        match ask {
            Ask::Prepare(sql) => {
                self.connect(None, around)?.prepare(sql).map(|statement| Answer::Prepared {
                    parameters: statement.parameter_names().collect(),
                    names: statement.names().collect(),
                })
            }
            Ask::Run { sql, values, wants_names, unix_ms } => {
                // A copy that has been given up is not to keep its pages.
                self.snapshot = None;
                let connection = self.connect(Some(unix_ms), around)?;
                connection.start(sql, &values)?;
                statements::fetch(connection, wants_names, rows)
            }
            Ask::Repeat { sql, values, unix_ms } => {
                let connection = self.connect(Some(unix_ms), around)?;
                statements::repeat(connection, sql, values).and(Ok(Answer::Done))
            }
            Ask::Fetch => statements::fetch(self.connect(None, around)?, false, rows),
            Ask::Stop => statements::stop(self.connect(None, around)?),
            Ask::Copy(kind) => {
                let (database, admission) = self.database(around)?;
                let is_rekey = matches!(kind, CopyKind::Rekeyed(_));
                if self.peer().is_some() && (is_rekey || admission.role != Role::Administrator) {
                    return Err(Refused::because(
                        "only an administrator may copy a served database, and not under another key",
                    ));
                }
                self.snapshot = Some(around.state.lock().snapshot(&database, &kind)?.into());
                Ok(Answer::Done)
            }
            Ask::FetchCopy => {
                let (database, _) = self.database(around)?;
                let mut snapshot =
                    self.snapshot.take().ok_or_else(|| Refused::because("no copy has begun"))?;
                let offset = database
                    .with_pages(|pages| pages.copy(&mut snapshot, PART_BYTES / PAGE_BYTES, rows))?;
                self.snapshot = (!rows.is_empty()).then_some(snapshot);
                Ok(Answer::Copied { offset, bytes: rows })
            }
            #[cfg(not(feature = "benchmarks"))]
            Ask::Bench(_) => Err(Refused::because(sealstone_protocol::Failure::NoBenchmarks)),
            #[cfg(feature = "benchmarks")]
            Ask::Bench(step) if self.peer().is_none() => {
                let checksum = sealstone_store::workloads::run(step, self.connect(None, around)?)?;
                let usage = around.state.lock().usage();
                Ok(Answer::Measured { checksum, usage, heap_bytes: around.platform.heap_bytes() })
            }
            _ => Err(Refused::because("a server runs no benchmarks")),
        }
    }
}
