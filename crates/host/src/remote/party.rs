//! An owner or an analyst, and the servers that they use. The command and the library share this.

use anyhow::{Context, Result, ensure};
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{Key, Public};
use sealstone_protocol::client::{ClientRequest, Query};
use sealstone_protocol::sql::Literal;
use sealstone_protocol::store::Refused;
use sealstone_runtime::OnBatch;
use sealstone_terminal::{Notices, Progress, quote};

use super::Trust;
use crate::InterruptHandle;
use crate::agreement::Agreement;
use crate::serving::{Client, Received, Wanted};

pub(crate) struct Party {
    pub(crate) key: Key,
    trust: Trust,
    /// That of the server, which in a cluster is the lead.
    pub(crate) address: String,
    pub(crate) agreement: Option<Agreement>,
    pub(crate) notices: Notices,
    pub(crate) interrupt: Option<InterruptHandle>,
    /// Whether any other enclave that was given a grant is taken to have stopped.
    pub(crate) assumes_stopped: bool,
}

impl Party {
    /// Without an `address` it is that of the `agreement`, whose measurement is expected in any case.
    pub(crate) fn new(
        key: Key,
        mut trust: Trust,
        address: Option<&str>,
        agreement: Option<Agreement>,
        notices: Notices,
    ) -> Result<Self> {
        let agreed = agreement.as_ref().and_then(|agreement| agreement.mrenclave);
        if let Some(agreed) = agreed.filter(|_| !trust.is_insecure) {
            ensure!(
                *trust.mrenclave.get_or_insert(agreed) == agreed,
                "--mrenclave is not the one of the agreement"
            );
        }
        let address = address.or(agreement.as_ref().and_then(|own| own.address.as_deref()));
        let address =
            address.context("the agreement has no address under [server]; pass --connect")?.into();
        Ok(Self {
            key,
            trust,
            address,
            agreement,
            notices,
            interrupt: None,
            assumes_stopped: false,
        })
    }

    pub(crate) fn identity(&self) -> Public {
        Identity::of(&self.key).public()
    }

    pub(super) fn agreed(&self) -> Result<&Agreement> {
        self.agreement.as_ref().context("there is no agreement")
    }

    /// The name of its agreement, which is otherwise empty.
    pub(super) fn study(&self) -> &str {
        self.agreement.as_ref().map_or("", |agreement| &agreement.name)
    }

    /// The addresses of the servers of its cluster, but for the lead.
    pub(super) fn other_workers(&self) -> Vec<&str> {
        let Some(agreement) = &self.agreement else { return Vec::new() };
        let is_lead =
            |one: &String| *one == self.address || Some(one) == agreement.address.as_ref();
        agreement.workers.iter().filter(|one| !is_lead(one)).map(String::as_str).collect()
    }

    pub(crate) fn connect(&self, wanted: Wanted) -> Result<Client> {
        self.trust.connect(&self.address, &self.key, wanted, &self.notices, self.interrupt.as_ref())
    }

    /// The same for a server of tables at `address`, once any warning has been given.
    pub(super) fn connect_again(&self, address: &str) -> Result<Client> {
        let quiet = Notices::default();
        self.trust.connect(address, &self.key, Wanted::Tables, &quiet, self.interrupt.as_ref())
    }

    /// Runs `query`, passes on its rows, and returns any threshold.
    pub(crate) fn query(&self, query: Query, on_batch: OnBatch<'_>) -> Result<Option<u32>> {
        self.deliver(self.ask(&ClientRequest::Query(query))?, on_batch)
    }

    /// The same for a statement of its agreement.
    pub(crate) fn run(
        &self,
        name: &str,
        parameters: Vec<(String, Literal)>,
        on_batch: OnBatch<'_>,
    ) -> Result<Option<u32>> {
        self.deliver(self.ask_agreed(name, parameters, ClientRequest::Query)?, on_batch)
    }

    /// Makes a `request` of the statement `name`.
    pub(super) fn ask_agreed(
        &self,
        name: &str,
        parameters: Vec<(String, Literal)>,
        request: impl FnOnce(Query) -> ClientRequest,
    ) -> Result<Received> {
        let agreement = self.agreed()?;
        let statement = agreement.statement(name)?;
        // A stranger asks all the same, so that the owners' logs have the refusal.
        let is_stranger = !statement.conditions.analysts.contains(&self.identity());
        match self.ask(&request(agreement.query(statement, parameters))) {
            Err(error) if is_stranger && error.is::<Refused>() => {
                let who = agreement.name_of(self.identity());
                let reason = format!("{who} is not among the analysts of {}", quote(name));
                Err(Refused::because(&reason).into())
            }
            answer => answer,
        }
    }

    fn ask(&self, request: &ClientRequest) -> Result<Received> {
        let mut client = self.connect(Wanted::Tables)?;
        let _progress = Progress::of_time("waiting for the server");
        client.request(request)
    }

    pub(super) fn deliver(&self, received: Received, on_batch: OnBatch<'_>) -> Result<Option<u32>> {
        let threshold = received.threshold;
        threshold.inspect(|&people| announce_threshold(people, &self.notices));
        received.decode(on_batch).map(|()| threshold)
    }
}

/// It is said whether or not a row has been withheld, which is itself a secret.
pub(crate) fn announce_threshold(people: u32, notices: &Notices) {
    notices.give(format_args!(
        "rows that cover fewer than {people} people are withheld, so a row that is not shown may still exist"
    ));
}
