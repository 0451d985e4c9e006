//! A new database in memory, and the way by which the statements of `bench db` reach it.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail};
use sealstone_crypto::Key;
use sealstone_experiments::{Contestant, Route};
use sealstone_protocol::store::bench::Step;
use sealstone_protocol::store::{
    Answer, Ask, Opening, Origin, Protection, RefusalKind, Refused, Usage, Value,
};
use sealstone_runtime::switchless::{SharedCallArea, Terms};
use sealstone_runtime::{Runtime, STACK_BYTES, random_bytes};
use sealstone_store::workloads::{self, Sql};

use crate::serving::{Client, Limits, Transport, Wanted, serve_database};
use crate::store::local;
use crate::store::session::{Encoded, Session, UNEXPECTED};

const PATIENCE: Duration = Duration::from_secs(3600);

/// The fields are dropped in this order.
struct Database {
    session: Session,
    _server: Option<Joined>,
    call_area: SharedCallArea,
    route: Route,
    usage: Option<(Usage, Option<usize>)>,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        _ = self.0.take().map(JoinHandle::join);
    }
}

pub(super) fn start(
    runtime: Runtime,
    terms: Terms,
    protection: Protection,
    route: Route,
) -> Result<Box<dyn Contestant>> {
    let transport = match route {
        Route::Inside | Route::Call => {
            let local::Opened { session, call_area, .. } =
                local::open(None, protection, runtime, &terms)?;
            return Ok(Box::new(Database {
                session,
                _server: None,
                call_area,
                route,
                usage: None,
            }));
        }
        Route::Tcp => Transport::Tcp,
        Route::Polled => Transport::Polled,
        Route::Rdma => Transport::Rdma,
    };
    let limits =
        Limits { connections: 1, idle: PATIENCE, statement: PATIENCE, result_bytes: usize::MAX };
    let (server, call_area) = serve_database(runtime, None, terms, transport, &limits)?;
    let (listener, key) = (TcpListener::bind("127.0.0.1:0")?, Key::of(&*random_bytes()?));
    let (address, own) = (listener.local_addr()?.to_string(), server.greeting.public);
    let serve =
        move || listener.incoming().take(1).flatten().for_each(|stream| server.run_once(stream));
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)?;
    let wanted = Wanted::Database { by_rdma: route == Route::Rdma };
    let attest = |greeting: &sealstone_protocol::client::Greeting, _: &[u8]| {
        anyhow::ensure!(greeting.public == own, "another server has answered");
        Ok(())
    };
    let mut session =
        Session::new(Client::connect(&address, &key, &attest, wanted, PATIENCE, None)?);
    let opening = Opening {
        key,
        protection,
        origin: Origin::Volatile,
        id: None,
        tokens: Vec::new(),
        clients: BTreeMap::new(),
        is_sealed: false,
    };
    let (id, _) = session.open(opening)?;
    session.ask(&Ask::Enter { id, tokens: Vec::new() })?;
    Ok(Box::new(Database {
        session,
        _server: Some(Joined(Some(thread))),
        call_area,
        route,
        usage: None,
    }))
}

impl Contestant for Database {
    fn run(&mut self, step: Step) -> Result<u64> {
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

    fn call_area(&self) -> &SharedCallArea {
        &self.call_area
    }

    fn usage(&self) -> Option<(Usage, Option<usize>)> {
        self.usage
    }
}

impl Sql for Session {
    fn run(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        on_value: &mut dyn FnMut(Value<'_>),
    ) -> Result<(), Refused> {
        let on_rows = &mut |_, rows: Encoded<'_>| {
            rows.values().try_for_each(|value| value.map(&mut *on_value))
        };
        self.run(sql, values, false, on_rows).map(drop).map_err(|error| {
            let kind =
                error.downcast_ref().map_or(RefusalKind::Request, |refused: &Refused| refused.kind);
            Refused::new(kind, format_args!("{error:#}"))
        })
    }
}
