//! A client's end of a session with a database, in this process or on a server.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};
use std::{iter, mem, thread};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use sealstone_crypto::{Public, Zeroizing, wipe};
use sealstone_protocol::store::{
    Answer, Ask, Effect, Granted, MAX_MESSAGE_BYTES, Opening, PART_BYTES, Part, Refused, Reply,
    Token, Value,
};
use sealstone_runtime::switchless::IS_INTERRUPTED;
use sealstone_store::sqlite::script::first_keyword;

use super::tokens::{TokenOptions, Tokens};
use crate::error::{Interrupted, OutcomeUnknown};

const UNDECODABLE: &str = "the enclave's reply cannot be decoded";
pub(crate) const UNEXPECTED: &str = "the enclave answered another question";

/// Carries an encoded [`Part`] to the enclave, and the next one back.
pub(crate) trait Line: Send {
    fn exchange(&mut self, part: &[u8]) -> Result<&[u8]>;

    /// What the host knows of why the enclave has just refused.
    fn cause(&mut self) -> Option<Error> {
        None
    }
}

/// Takes the names of the columns if they come with these rows, and the rows' values.
pub(crate) type OnRows<'a> = &'a mut dyn FnMut(Vec<String>, Encoded<'_>) -> Result<()>;

#[derive(Clone, Copy)]
pub(crate) struct Encoded<'a>(&'a [u8]);

impl<'a> Encoded<'a> {
    pub(crate) fn values(mut self) -> impl Iterator<Item = Result<Value<'a>>> {
        iter::from_fn(move || {
            let bytes = Some(mem::take(&mut self.0)).filter(|bytes| !bytes.is_empty())?;
            Some(postcard::take_from_bytes(bytes).context(UNDECODABLE).map(|(value, rest)| {
                self.0 = rest;
                value
            }))
        })
    }
}

/// Whether `sql` can end in a commit.
fn may_commit(sql: &str, is_in_transaction: bool) -> bool {
    match first_keyword(sql) {
        Some("COMMIT" | "END" | "RELEASE") => true,
        Some("SELECT" | "VALUES" | "EXPLAIN" | "BEGIN" | "SAVEPOINT") => false,
        _ => !is_in_transaction,
    }
}

pub(crate) struct Session {
    line: Box<dyn Line>,
    /// The first two have their full size from the start, so that no copy of a key is left behind.
    message: Zeroizing<Vec<u8>>,
    part: Zeroizing<Vec<u8>>,
    reply: Vec<u8>,
    /// How long to wait for another client's lock.
    pub(crate) patience: Duration,
    /// The last commit that the enclave has told of.
    pub(crate) token: Option<Token>,
    pub(crate) is_in_transaction: bool,
    /// Where each token is kept, once the database has passed their check.
    tokens: Option<Tokens>,
    /// Whether a reply has failed to come, so that any other would be taken for it.
    is_lost: bool,
}

fn unix_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

impl Session {
    pub(crate) fn new(line: impl Line + 'static) -> Self {
        let [message, part] = [(); 2].map(|()| Vec::with_capacity(2 * PART_BYTES).into());
        Self {
            line: Box::new(line),
            message,
            part,
            reply: Vec::new(),
            patience: Duration::ZERO,
            token: None,
            is_in_transaction: false,
            tokens: None,
            is_lost: false,
        }
    }

    /// Begins to use the database `id` of a server.
    pub(crate) fn join(
        line: impl Line + 'static,
        id: Public,
        tokens: &TokenOptions,
        patience: Duration,
    ) -> Result<Self> {
        let mut session = Self { patience, ..Self::new(line) };
        session.enter(id, Some(Tokens::of(id, tokens)?)).context("cannot use the database")?;
        Ok(session)
    }

    /// Returns the database's id, and whether its header was repaired.
    pub(crate) fn open(&mut self, opening: Opening) -> Result<(Public, bool)> {
        let opened = self.ask(&Ask::Open(opening)).and_then(|answer| match answer {
            Answer::Opened { id, was_repaired } => Ok((id, was_repaired)),
            _ => bail!(UNEXPECTED),
        });
        wipe(&mut self.message);
        wipe(&mut self.part);
        opened
    }

    /// Begins to use the database `id`, if it descends from `tokens`.
    pub(crate) fn enter(&mut self, id: Public, tokens: Option<Tokens>) -> Result<()> {
        let demanded = tokens.as_ref().map_or(Ok(Vec::new()), Tokens::demanded)?;
        self.ask(&Ask::Enter { id, tokens: demanded })?;
        self.tokens = tokens;
        self.tokens.as_mut().zip(self.token).map_or(Ok(()), |(tokens, token)| tokens.keep(token))
    }

    /// The client's own grant, if the enclave holds one.
    pub(crate) fn granted(&mut self) -> Result<Option<Granted>> {
        let Answer::Granted(granted) = self.ask(&Ask::List)? else { bail!(UNEXPECTED) };
        Ok(granted)
    }

    /// Returns the names of a statement's parameters, and those of its columns.
    pub(crate) fn prepare(&mut self, sql: &str) -> Result<(Vec<String>, Vec<String>)> {
        match self.ask(&Ask::Prepare(sql))? {
            Answer::Prepared { parameters, names } => Ok((parameters, names)),
            _ => bail!(UNEXPECTED),
        }
    }

    /// Runs one statement. `on_rows` is called at least once.
    pub(crate) fn run(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        wants_names: bool,
        on_rows: OnRows<'_>,
    ) -> Result<Effect> {
        let mut ask = Ask::Run { sql, values: values.into(), wants_names, unix_ms: unix_ms() };
        let was_in_transaction = self.is_in_transaction;
        loop {
            let answer = self.ask_to_commit(&ask, &|| may_commit(sql, was_in_transaction))?;
            let Answer::Rows { names, values, effect } = answer else { bail!(UNEXPECTED) };
            let taken = on_rows(names, Encoded(values));
            let is_cancelled = effect.is_none() && IS_INTERRUPTED.load(Relaxed);
            let (effect, error) = match (effect, taken) {
                (Some(effect), Ok(())) => return Ok(effect),
                (None, Ok(())) if !is_cancelled => {
                    ask = Ask::Fetch;
                    continue;
                }
                (Some(effect), Err(error)) => (effect, error),
                (None, taken) => {
                    let error = taken.err().unwrap_or_else(|| anyhow!(Interrupted));
                    // If it is undone, even a closed pipe is a failure.
                    (self.stop().with_context(|| format!("{error:#}"))?, error)
                }
            };
            // A caller that has only had enough rows need not be told that the changes stay.
            if effect.changes == 0 || (error.is::<Interrupted>() && !is_cancelled) {
                return Err(error);
            }
            bail!("the statement has changed {} rows, but then: {error:#}", effect.changes);
        }
    }

    /// Ends the statement that is running, and returns what remains of it.
    fn stop(&mut self) -> Result<Effect> {
        match self.ask(&Ask::Stop)? {
            Answer::Rows { effect: Some(effect), .. } => Ok(effect),
            _ => bail!(UNEXPECTED),
        }
    }

    pub(crate) fn execute(&mut self, sql: &str, values: &[Value<'_>]) -> Result<Effect> {
        self.run(sql, values, false, &mut |_, _| Ok(()))
    }

    /// The values of all rows of a small result.
    pub(crate) fn values(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
    ) -> Result<Vec<Value<'static>>> {
        let mut all = Vec::new();
        self.run(sql, values, false, &mut |_, rows| {
            rows.values().try_for_each(|value| value.map(|value| all.push(value.into_owned())))
        })?;
        Ok(all)
    }

    /// Runs `sql` for each group of the encoded `values`.
    pub(crate) fn repeat(&mut self, sql: &str, values: &[u8]) -> Result<()> {
        ensure!(!IS_INTERRUPTED.load(Relaxed), Interrupted);
        self.ask(&Ask::Repeat { sql, values, unix_ms: unix_ms() }).map(drop)
    }

    pub(crate) fn ask(&mut self, ask: &Ask<'_>) -> Result<Answer<'_>> {
        self.ask_to_commit(ask, &|| false)
    }

    /// The same, for what `may_commit`.
    fn ask_to_commit(
        &mut self,
        ask: &Ask<'_>,
        may_commit: &dyn Fn() -> bool,
    ) -> Result<Answer<'_>> {
        ensure!(!self.is_lost, "the connection to the database has been lost");
        self.message.clear();
        *self.message = postcard::to_extend(ask, mem::take(&mut *self.message))?;
        ensure!(
            self.message.len() <= MAX_MESSAGE_BYTES,
            Refused::because("the statement and its values are longer than the limit of 64 MiB")
        );
        let mut first_try = None;
        loop {
            if let Err(cause) = self.send_and_receive() {
                self.is_lost = true;
                if !may_commit() {
                    return Err(cause);
                }
                self.is_in_transaction = false;
                bail!(OutcomeUnknown { cause, token: self.token });
            }
            // A reply starts with its outcome. A statement that was refused a lock has been undone.
            let may_pass = matches!(postcard::from_bytes::<Result<(), Refused>>(&self.reply), Ok(Err(refused)) if refused.may_pass);
            if !may_pass || matches!(ask, Ask::Fetch | Ask::Stop) {
                break;
            }
            let waited = first_try.get_or_insert_with(Instant::now).elapsed();
            if waited >= self.patience {
                break;
            }
            thread::sleep(
                (waited / 4).clamp(Duration::from_micros(200), Duration::from_millis(20)),
            );
        }
        let Reply { outcome, token, is_in_transaction } =
            postcard::from_bytes(&self.reply).context(UNDECODABLE)?;
        let before = self.token;
        self.token = token.or(before);
        self.is_in_transaction = is_in_transaction;
        if let Some((tokens, token)) = self.tokens.as_mut().zip(token) {
            tokens.keep(token)?;
        }
        outcome.map_err(|refused| {
            let is_in_doubt = refused.is_in_doubt && may_commit();
            let cause = match self.line.cause() {
                Some(cause) => cause.context(refused),
                None => refused.into(),
            };
            self.is_in_transaction &= !is_in_doubt;
            if is_in_doubt { OutcomeUnknown { cause, token: before }.into() } else { cause }
        })
    }

    /// Sends the message, and gathers the reply.
    fn send_and_receive(&mut self) -> Result<()> {
        let mut parts = self.message.chunks(PART_BYTES).peekable();
        self.reply.clear();
        loop {
            let part = parts
                .next()
                .map_or(Part::GO_ON, |bytes| Part { is_last: parts.peek().is_none(), bytes });
            self.part.clear();
            *self.part = postcard::to_extend(&part, mem::take(&mut *self.part))?;
            let Part { is_last, bytes } =
                postcard::from_bytes(self.line.exchange(&self.part)?).context(UNDECODABLE)?;
            self.reply.extend(bytes);
            ensure!(self.reply.len() <= MAX_MESSAGE_BYTES, UNDECODABLE);
            if is_last {
                return Ok(());
            }
        }
    }
}
