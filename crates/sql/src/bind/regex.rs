//! The functions of regular expressions, each of which is compiled once.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;

use super::Binder;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::function::Parameter;
use crate::expr::regex::{Action, Regex};
use crate::expr::{Expr, Op};

pub(super) const NAMES: &[&str] =
    &["regexp_extract", "regexp_full_match", "regexp_matches", "regexp_replace"];

/// For all those of a statement.
const MAX_BYTES: usize = 4 << 20;

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn regex(&mut self, name: &str, mut args: Vec<Expr>) -> Result<Expr> {
        let kind = if name.contains("match") { Type::Boolean } else { Type::Text };
        if args.iter().any(Expr::is_null) {
            return Ok(Expr::null(kind));
        }
        let group = (name == "regexp_extract" && args.len() > 2).then(|| args.remove(2));
        let group =
            group.map(|group| self.argument(name, group, Parameter::Integer)).transpose()?;
        let strings = args.iter().skip(1).map(|arg| str::from_utf8(arg.text()?).ok());
        let (Some(strings), Some(group)) =
            (strings.collect::<Option<Vec<_>>>(), group.map_or(Some(0), |group| group.constant()))
        else {
            unsupported!("{name} with anything but constants after its text");
        };
        let (pattern, action, options) = match (name, &strings[..]) {
            ("regexp_matches", [pattern, options @ ..]) => (pattern, Action::Find, options),
            ("regexp_full_match", [pattern, options @ ..]) => (pattern, Action::Match, options),
            ("regexp_extract", [pattern, options @ ..]) => match usize::try_from(group) {
                Ok(group @ ..=9) => (pattern, Action::Extract(group), options),
                _ => refuse!("{name} needs the number of a group, from 0 to 9"),
            },
            (_, [pattern, replacement, options @ ..]) => {
                (pattern, Action::replace_by(replacement)?, options)
            }
            _ => refuse!("{name} cannot take {} arguments", args.len()),
        };
        if options.len() > 1 {
            refuse!("{name} takes all its options in one string");
        }
        let regex = Regex::new(pattern, options.first().unwrap_or(&""), action)?;
        self.regex_bytes += regex.bytes();
        if self.regex_bytes > MAX_BYTES {
            refuse!(
                "the regular expressions take more memory than the limit of {} MiB",
                MAX_BYTES >> 20
            );
        }
        let text = self.argument(name, args.swap_remove(0), Parameter::Text)?;
        Ok(self.fold(Expr::new(Op::Regex(Arc::new(regex)), vec![text], kind)))
    }

    /// `~` and its kin.
    pub(super) fn regex_operator(
        &mut self,
        text: Expr,
        pattern: Expr,
        options: &str,
        is_negated: bool,
    ) -> Result<Expr> {
        let matches =
            self.regex("regexp_matches", vec![text, pattern, Expr::of_text(options.as_bytes())])?;
        Ok(if is_negated { self.fold(Expr::test(Op::Not, vec![matches])) } else { matches })
    }
}
