//! The command's flags for reading files, for the library's callers.

use clap::{Args, Command, FromArgMatches};
use sealstone_files::input::ReadOptions;

use crate::error::Error;

/// What cannot be detected of a file, such as that `NA` means NULL. Messages name the flag that is needed.
///
/// ```
/// use sealstone::Reading;
///
/// assert!(Reading::of_flags(["--null=NA", "--type=postcode=text"]).is_ok());
/// assert!(Reading::of_flags(["--type=postcode=prose"]).is_err());
/// ```
#[derive(Clone, Default)]
pub struct Reading(pub(crate) ReadOptions);

impl Reading {
    /// Takes those that `sealstone query --help` lists under "Reading files".
    pub fn of_flags(flags: impl IntoIterator<Item: Into<String>>) -> Result<Self, Error> {
        let command = Command::new("reading").no_binary_name(true).disable_help_flag(true);
        let matches = ReadOptions::augment_args(command)
            .try_get_matches_from(flags.into_iter().map(Into::<String>::into));
        matches.and_then(|matches| ReadOptions::from_arg_matches(&matches)).map(Self).map_err(
            |error| {
                let text = error.to_string();
                Error::invalid(
                    text.lines().next().unwrap_or_default().trim_start_matches("error: "),
                )
            },
        )
    }
}
