//! Grants of a database.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use sealstone_crypto::{IdKind, Key, Public};
use sealstone_files::check_output;
use sealstone_protocol::store::{Answer, Ask, Granted, Opening, Origin, Role};
use sealstone_terminal::{notice, print_line};

use super::{Grant, print_terms};
use crate::remote::{Party, report};
use crate::serving::{Client, Wanted};
use crate::state::Databases;
use crate::store::local;
use crate::store::local::REPAIRED;
use crate::store::session::Session;
use crate::store::tokens::{TokenOptions, Tokens};

/// How long to wait for the last statement on a database that has just been closed.
const PATIENCE: Duration = Duration::from_secs(60);
const HOW_TO_NAME: &str = "say which with --database ID, --database FILE or --token FILE; \
    `sealstone identity FILE --key KEYFILE` prints the id";

impl Grant {
    pub(super) fn grant_database(&self, named: Option<&str>, party: &Party) -> Result<()> {
        let key = &party.key;
        self.expected.token.iter().try_for_each(|path| check_output(path, named))?;
        let options = self.expected.tokens()?;
        let databases = Databases::of(&options.state()?, party.identity());
        let meant = which_database(named, key, &options, &databases)?;

        let client = party.connect(Wanted::Database { by_rdma: false })?;
        let enclave = client.enclave();
        let mut session = Session::new(client);
        session.patience = PATIENCE;
        let before = session.granted()?;
        let holders = party.holders(None)?;
        // Noted first, since the host could keep back the answer.
        let is_new = holders.add(enclave, &party.address)?;
        let opened = self.open(&mut session, key, meant, before.as_ref(), &options);
        if opened.is_err() && is_new && session.granted().is_ok_and(|granted| granted.is_none()) {
            holders.remove(enclave)?;
        }
        let granted = opened.context("the enclave cannot open the database")?;
        databases.note_server(granted.id, &party.address)?;

        notice(format_args!("the enclave with the key {enclave} holds the key of the database"));
        if let Some(before) = &before {
            let terms = [before, &granted].map(report::terms_of_database);
            report::announce_replacement("the database", &terms[0], &terms[1], &party.notices);
        }
        party.unconfirmed(&holders, &[enclave])?.into_iter().for_each(notice);
        print_line(IdKind::Database.format(granted.id))
    }

    fn clients(&self) -> Result<BTreeMap<Public, Role>> {
        let mut clients = BTreeMap::new();
        let lists = [&self.reader, &self.writer, &self.analyst];
        for (list, role) in lists.into_iter().zip([Role::Reader, Role::Writer, Role::Administrator])
        {
            for &client in list {
                let is_one = clients.insert(client, role).is_none_or(|other| other == role);
                ensure!(is_one, "{} is given two roles", IdKind::Identity.format(client));
            }
        }
        Ok(clients)
    }

    /// Admits the clients, if the server has the database that is `meant`, or else that of the token.
    fn open(
        &self,
        session: &mut Session,
        key: &Key,
        meant: Option<Public>,
        before: Option<&Granted>,
        options: &TokenOptions,
    ) -> Result<Granted> {
        let clients = self.clients()?;
        let mut open = |id, tokens, clients, is_sealed| {
            let protection = self.expected.protection();
            let origin = Origin::Existing;
            let opening =
                Opening { key: key.clone(), protection, origin, id, tokens, clients, is_sealed };
            let (id, was_repaired) = session.open(opening)?;
            if was_repaired {
                notice(format_args!("warning: {REPAIRED}"));
            }
            anyhow::Ok(id)
        };
        // Nobody is admitted before the tokens of that id have been checked too.
        let id = match meant.or(before.map(|granted| granted.id)) {
            Some(id) => id,
            None => open(None, Vec::from_iter(options.demanded()), BTreeMap::new(), false)?,
        };
        let mut tokens = Tokens::of(id, options)?;
        open(Some(id), tokens.demanded()?, clients.clone(), self.seal)?;
        session.token.map_or(Ok(()), |token| tokens.keep(token))?;
        Ok(Granted { id, clients, is_sealed: self.seal })
    }
}

pub(super) fn revoke(party: &Party) -> Result<()> {
    let client = party.connect(Wanted::Database { by_rdma: false })?;
    let enclave = client.enclave();
    let mut session = Session::new(client);
    let held = session.granted().context("the enclave has not acknowledged it")?;
    let is_held = held.is_some();
    if let Some(Granted { id, .. }) = held {
        let mut tokens = Tokens::of(id, &TokenOptions::default())?;
        let closed = session.ask(&Ask::Close).context("the enclave has not acknowledged it")?;
        // With it, this machine refuses a file that an earlier sealed grant still opens.
        if let Answer::Closed(Some(token)) = closed {
            tokens.keep(token)?;
        }
        notice(format_args!(
            "the enclave with the key {enclave} has forgotten the key of the database"
        ));
    }
    let holders = party.holders(None)?;
    // Only a revocation keeps a grant that the host has held back from taking effect later.
    if !is_held && !party.assumes_stopped && holders.all()?.iter().any(|&(one, _)| one == enclave) {
        bail!(
            "this enclave was sent a grant, but holds none; unless it has been revoked from elsewhere \
                 (then pass --assume-stopped), grant the database again, and revoke that"
        );
    }
    party.conclude_revocation(&holders, &[enclave], is_held, "a database")
}

/// The id of the database that the owner means. `None` if only the token says.
fn which_database(
    named: Option<&str>,
    key: &Key,
    options: &TokenOptions,
    databases: &Databases,
) -> Result<Option<Public>> {
    match named.map(|text| (text, Path::new(text))) {
        Some((text, _)) if IdKind::of(text.trim()).is_some() || text.parse::<Public>().is_ok() => {
            IdKind::Database.parse(text).map(Some).map_err(Error::msg)
        }
        // A file that has been moved to the server is still known by its name.
        Some((text, path)) => {
            match if path.exists() { local::id_of(path, key)? } else { databases.last_at(path)? } {
                None => bail!(
                    "{text} is neither an id nor a database that this machine knows; {HOW_TO_NAME}"
                ),
                id => Ok(id),
            }
        }
        None if options.demanded().is_some() => Ok(None),
        None => match &databases.all()?[..] {
            [] => bail!("this machine knows no database of this key; {HOW_TO_NAME}"),
            [_] if databases.may_have_others() => {
                bail!("this key may have databases that this machine does not know; {HOW_TO_NAME}")
            }
            [(id, place)] => {
                notice(format_args!("granting the database from {place}"));
                Ok(Some(*id))
            }
            all => {
                let all = all
                    .iter()
                    .map(|(id, place)| format!("{} from {place}", IdKind::Database.format(*id)));
                bail!(
                    "this key has several databases ({}); {HOW_TO_NAME}",
                    Vec::from_iter(all).join(", ")
                )
            }
        },
    }
}

pub(super) fn list(client: Client) -> Result<()> {
    let granted = Session::new(client).granted()?;
    print_terms(&Vec::from_iter(
        granted.iter().map(|granted| ("", report::terms_of_database(granted))),
    ))
}
