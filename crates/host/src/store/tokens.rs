//! The check against rollback: which states a database must descend from, and where the latest is kept.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail};
use sealstone_crypto::Public;
use sealstone_files::Replacement;
use sealstone_protocol::store::{RefusalKind, Refused, Token};
use sealstone_terminal::Notices;

use crate::state::{Databases, KeptToken, State};

/// What the user has said.
#[derive(Clone, Debug, Default)]
pub(crate) struct TokenOptions {
    /// A state that they know of, beside the one that the client keeps by itself.
    pub(crate) given: Option<Token>,
    /// Where they want the latest kept too.
    pub(crate) file: Option<PathBuf>,
    /// Whether the database is taken as it is, and all tokens are replaced by its own.
    pub(crate) accepts_rollback: bool,
    /// In place of `$XDG_STATE_HOME`.
    pub(crate) state_home: Option<PathBuf>,
    /// Told if fewer tokens are checked than usual.
    pub(crate) notices: Notices,
}

/// `None` if the file is not there yet.
pub(crate) fn read_token(path: &Path) -> Result<Option<Token>> {
    let read = || {
        let mut bytes = Vec::new();
        match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?.take(512).read_to_end(&mut bytes)?,
        };
        encoding_rs::UTF_8.decode(&bytes).0.trim().parse().map(Some).map_err(Error::msg)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

impl TokenOptions {
    /// The given token, unless it is not to be checked.
    pub(crate) fn demanded(&self) -> Option<Token> {
        self.given.filter(|_| !self.accepts_rollback)
    }

    pub(crate) fn state(&self) -> Result<State> {
        State::locate(self.state_home.as_deref())
    }
}

/// A token could not be kept. Whatever has led to it has been done all the same.
#[derive(Debug, thiserror::Error)]
#[error("the database is at {0}, but that cannot be noted")]
pub(crate) struct Unnoted(Token);

/// The tokens of one database.
pub(crate) struct Tokens {
    options: TokenOptions,
    /// `None` only for a user who keeps tokens, where the client cannot.
    kept: Option<KeptToken>,
    /// The last that has been written.
    latest: Option<Token>,
}

impl Tokens {
    pub(crate) fn of(database: Public, options: &TokenOptions) -> Result<Self> {
        let kept = match options.state().and_then(|state| KeptToken::open(&state, database)) {
            Err(error) if options.given.is_some() || options.file.is_some() => {
                options
                    .notices
                    .give(format_args!("only the token that you give is checked: {error:#}"));
                None
            }
            kept => Some(kept?),
        };
        Ok(Self { options: options.clone(), kept, latest: None })
    }

    /// The states that the database must descend from.
    pub(crate) fn demanded(&self) -> Result<Vec<Token>> {
        let kept = self.kept.as_ref().filter(|_| !self.options.accepts_rollback);
        let kept = kept.map(KeptToken::get).transpose()?.flatten();
        Ok(self.options.demanded().into_iter().chain(kept).collect())
    }

    /// The record of the databases of `owner`, if the client can keep one.
    pub(crate) fn databases(&self, owner: Public) -> Result<Option<Databases>> {
        self.kept.as_ref().map(|_| Ok(Databases::of(&self.options.state()?, owner))).transpose()
    }

    /// Fails if the database `id` has taken the place of another of the same `owner`, unless a token
    /// says that it is the one that is meant.
    pub(crate) fn check_place(&self, owner: Public, id: Public, path: &Path) -> Result<()> {
        if self.options.given.is_none()
            && !self.options.accepts_rollback
            && let Some(databases) = self.databases(owner)?
            && databases.last_at(path)?.is_some_and(|last| last != id)
        {
            let reason = "it is another database than the one that was last there; \
                if you have replaced it yourself, pass --accept-rollback";
            bail!(Refused::new(RefusalKind::Rollback, reason));
        }
        Ok(())
    }

    /// Notes that `path` is about to hold `owner`'s database `id`, which has just been written here.
    #[cfg(feature = "cli")]
    pub(crate) fn adopt(
        owner: Public,
        id: Public,
        token: Token,
        path: &Path,
        options: &TokenOptions,
    ) -> Result<()> {
        let options = TokenOptions { accepts_rollback: true, ..options.clone() };
        let mut tokens = Self::of(id, &options)?;
        tokens.keep(token)?;
        tokens.databases(owner)?.map_or(Ok(()), |databases| databases.note_file(id, path, true))
    }

    /// Keeps the token of a database that has passed the check.
    pub(crate) fn keep(&mut self, token: Token) -> Result<()> {
        let before = self.latest.replace(token);
        if before == Some(token) {
            return Ok(());
        }
        let in_file = before.or(self.options.given);
        let mut write = || {
            match &mut self.kept {
                Some(kept) if before.is_none() && self.options.accepts_rollback => {
                    kept.reset(token)?
                }
                Some(kept) => kept.advance(token)?,
                None => {}
            }
            let Some(path) = self.options.file.as_ref().filter(|_| in_file != Some(token)) else {
                return Ok(());
            };
            Replacement::write_whole(path, format!("{token}\n").as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))
        };
        write().context(Unnoted(token))
    }
}
