//! A new database in memory, and the way by which a benchmark's statements reach it.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;
use sealstone_crypto::Key;
use sealstone_protocol::store::bench::Step;
use sealstone_protocol::store::{Answer, Ask, Opening, Origin, Protection, Usage};
use sealstone_store::workloads;

use crate::key_file::random_bytes;
use crate::runtime::Runtime;
use crate::runtime::switchless::{STACK_BYTES, Terms};
use crate::serving::{Client, Limits, Transport, Wanted, serve_database};
use crate::store::local::{self, SharedCallArea};
use crate::store::session::{Session, UNEXPECTED};

const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Route {
    /// Statements are made inside the enclave, as in the paper's first two tests
    Inside,
    /// One call into the enclave for each, as from the library
    Call,
    /// The same, through the channel and TCP on loopback
    Tcp,
    /// TCP, to a thread that stays inside
    Polled,
    /// RDMA, to that thread
    Rdma,
}

/// The fields are dropped in this order.
pub(super) struct Contestant {
    session: Session,
    _server: Option<Joined>,
    pub(super) call_area: SharedCallArea,
    route: Route,
    /// Known only inside.
    pub(super) usage: Option<(Usage, Option<usize>)>,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        _ = self.0.take().map(JoinHandle::join);
    }
}

impl Contestant {
    pub(super) fn start(
        runtime: Runtime,
        terms: Terms,
        protection: Protection,
        route: Route,
    ) -> Result<Self> {
        let transport = match route {
            Route::Inside | Route::Call => {
                let local::Opened { session, call_area, .. } =
                    local::open(None, protection, runtime, &terms)?;
                return Ok(Self { session, _server: None, call_area, route, usage: None });
            }
            Route::Tcp => Transport::Tcp,
            Route::Polled => Transport::Polled,
            Route::Rdma => Transport::Rdma,
        };
        let limits = Limits {
            connections: 1,
            idle: PATIENCE,
            statement: PATIENCE,
            result_bytes: usize::MAX,
        };
        let (server, call_area) = serve_database(runtime, None, terms, transport, &limits)?;
        let (listener, key) = (TcpListener::bind("127.0.0.1:0")?, Key::of(&*random_bytes()?));
        let (address, own) = (listener.local_addr()?.to_string(), server.greeting.public);
        let serve = move || {
            listener.incoming().take(1).flatten().for_each(|stream| server.run_once(stream))
        };
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)?;
        let wanted = Wanted::Database { by_rdma: route == Route::Rdma };
        let attest = |greeting: &sealstone_protocol::client::Greeting, _: &[u8]| {
            anyhow::ensure!(greeting.public == own, "another server has answered");
            Ok(())
        };
        let mut session = Session::new(Client::connect(&address, &key, &attest, wanted, PATIENCE)?);
        let opening = Opening {
            key,
            protection,
            origin: Origin::Volatile,
            id: None,
            tokens: Vec::new(),
            clients: BTreeSet::new(),
            is_sealed: false,
        };
        let (id, _) = session.open(opening)?;
        session.ask(&Ask::Enter { id, tokens: Vec::new() })?;
        Ok(Self { session, _server: Some(Joined(Some(thread))), call_area, route, usage: None })
    }

    /// Returns the phase's checksum.
    pub(super) fn run(&mut self, step: Step) -> Result<u64> {
        if self.route != Route::Inside {
            return Ok(workloads::run(step, &mut self.session)?);
        }
        let Answer::Measured { checksum, usage, heap_bytes } =
            self.session.ask(&Ask::Bench(step))?
        else {
            bail!(UNEXPECTED)
        };
        self.usage = Some((usage, heap_bytes));
        Ok(checksum)
    }
}
