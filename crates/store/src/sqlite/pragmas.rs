//! The pragmas of the page engine. Each gives one value.

use alloc::format;
use alloc::string::{String, ToString};

use sealstone_protocol::Size;

use super::vfs::State;
use super::{Error, Result};
use crate::{Mode, Options};

/// `name` is in lower case.
pub(super) fn is_ours(name: &str) -> bool {
    name.starts_with("warm_") || name == "state_token"
}

/// The error for a pragma that neither we nor SQLite have.
pub(super) fn unknown(name: &str) -> Error {
    // Those of SQLCipher, and of SQLite's own extension for encryption.
    let is_about_keys = ["key", "rekey"]
        .contains(&name.trim_start_matches("hex").trim_start_matches("text"))
        || name.starts_with("cipher");
    let hint = match is_about_keys {
        true => "--key gives the key, and --rekey changes it",
        false => "PRAGMA pragma_list names those of SQLite",
    };
    Error::because(format_args!("there is no pragma {name}; {hint}"))
}

/// `None` leaves the pragma to SQLite.
pub(super) fn run(name: &str, value: Option<&str>, state: &mut State) -> Option<Result<String>> {
    let (name, pages) = (name.to_ascii_lowercase(), &mut state.pages);
    let (Options { mode, warm_bytes, .. }, usage) = (pages.options(), pages.usage());
    let mut answer = || match (&*name, value) {
        ("warm_mode", _) => {
            let is_meant = |(name, own): &&(&str, Mode)| {
                value.map_or(*own == mode, |value| value.eq_ignore_ascii_case(name))
            };
            let unknown = || Error::because("warm_mode is direct, cache or pinning");
            let &(name, mode) = Mode::NAMES.iter().find(is_meant).ok_or_else(unknown)?;
            pages.reconfigure(mode, warm_bytes)?;
            Ok(name.into())
        }
        ("warm_size", _) => {
            let Size(bytes) =
                value.map_or(Ok(Size(warm_bytes)), str::parse).map_err(Error::because)?;
            pages.reconfigure(mode, bytes)?;
            Ok(bytes.to_string())
        }
        ("warm_purge", None) => Ok(pages.purge().map(|()| usage.warm_bytes.to_string())?),
        ("warm_status", None) => Ok(format!(
            r#"{{"warm_bytes":{},"map_bytes":{},"cold_reads":{},"cold_writes":{}}}"#,
            usage.warm_bytes, usage.map_bytes, usage.cold_reads, usage.cold_writes
        )),
        ("state_token", None) if state.is_durable => Ok(pages.token().to_string()),
        ("state_token", None) => Err(Error::because("a database in memory has no token")),
        ("warm_purge" | "warm_status" | "state_token", Some(_)) => {
            Err(Error::because(format_args!("{name} takes no value")))
        }
        _ => Err(Error::because(format_args!(
            "there is no pragma {name}; there are warm_mode, warm_size, warm_purge and warm_status"
        ))),
    };
    is_ours(&name).then(&mut answer)
}
