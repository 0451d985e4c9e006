//! Regular expressions, in the dialect of RE2, which DuckDB uses. A search takes linear time.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Write;

use regex_automata::util::captures::Captures;
use regex_automata::util::iter::Searcher;
use regex_automata::util::syntax;
use regex_automata::{Input, meta};

use super::cast::Quoted;
use super::function::Argument;
use crate::Result;
use crate::error::refuse;

/// An automaton, and the states that each worker keeps of it, lie outside the budget.
const MAX_AUTOMATON_BYTES: usize = 1 << 20;
const MAX_CACHE_BYTES: usize = 256 << 10;
/// A pattern is compiled by recursion.
const MAX_NESTING: u32 = 32;
/// Each state of a search has room for every group.
const MAX_GROUPS: usize = 32;

/// A pattern, and what is made of its matches.
#[derive(Debug)]
pub struct Regex {
    /// As it was written.
    pub(crate) pattern: String,
    options: String,
    action: Action,
    automaton: meta::Regex,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// Whether there is one.
    Find,
    /// Whether all of the text is one.
    Match,
    /// This group of the first.
    Extract(usize),
    /// The text with these in place of the first, or with the option `g` of each.
    Replace(Vec<Piece>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Character(char),
    Group(usize),
}

/// What searches with one [`Regex`] keep between them.
pub struct Scratch {
    cache: meta::Cache,
    groups: Captures,
}

impl Action {
    pub(crate) fn replace_by(replacement: &str) -> Result<Self> {
        let (mut rest, mut pieces) = (replacement.chars(), Vec::new());
        while let Some(c) = rest.next() {
            pieces.push(match (c == '\\').then(|| rest.next()) {
                None | Some(Some('\\')) => Piece::Character(c),
                Some(Some(digit @ '0'..='9')) => Piece::Group(digit as usize - '0' as usize),
                Some(_) => refuse!("in a replacement, a digit or another \\ must follow each \\"),
            });
        }
        Ok(Self::Replace(pieces))
    }
}

/// `pattern` in the library's dialect, whose classes such as `\d` would go beyond ASCII.
fn translate(pattern: &str) -> String {
    let (mut rest, mut translated) = (pattern.chars(), String::new());
    while let Some(c) = rest.next() {
        match (c == '\\').then(|| rest.next()).flatten() {
            None => translated.push(c),
            Some('d') => translated += "[0-9]",
            Some('D') => translated += "[^0-9]",
            Some('w') => translated += "[0-9A-Za-z_]",
            Some('W') => translated += "[^0-9A-Za-z_]",
            Some('s') => translated += r"[\t\n\f\r ]",
            Some('S') => translated += r"[^\t\n\f\r ]",
            Some('b') => translated += r"(?-u:\b)",
            Some('B') => translated += r"(?-u:\B)",
            Some(plain @ ('<' | '>')) => translated.push(plain),
            Some(other) => translated.extend([c, other]),
        }
    }
    translated
}

impl Regex {
    pub(crate) fn new(pattern: &str, options: &str, action: Action) -> Result<Self> {
        let mut syntax = syntax::Config::new().nest_limit(MAX_NESTING);
        for option in options.chars() {
            syntax = match option {
                'c' | 'i' => syntax.case_insensitive(option == 'i'),
                'm' | 'n' | 'p' | 's' => syntax.dot_matches_new_line(option == 's'),
                'g' if matches!(action, Action::Replace(_)) => syntax,
                _ => refuse!("this function of regular expressions has no option {option:?}"),
            };
        }
        let limits = meta::Config::new()
            .nfa_size_limit(Some(MAX_AUTOMATON_BYTES))
            .onepass_size_limit(Some(MAX_CACHE_BYTES))
            .hybrid_cache_capacity(MAX_CACHE_BYTES);
        let build = |translated: &str| match meta::Builder::new()
            .configure(limits.clone())
            .syntax(syntax)
            .build(translated)
        {
            Ok(automaton) if automaton.captures_len() <= 1 + MAX_GROUPS => Ok(automaton),
            built => {
                // The library's message quotes the pattern, and ends with the cause.
                let message =
                    built.err().and_then(|error| error.syntax_error().map(ToString::to_string));
                let cause = message.as_ref().and_then(|message| message.rsplit("error: ").next());
                let pattern = Quoted(pattern.as_bytes());
                refuse!(
                    "the regular expression {pattern} cannot be used: {}",
                    cause.unwrap_or("it is too large")
                )
            }
        };
        let translated = translate(pattern);
        let mut automaton = build(&translated)?;
        match &action {
            // Only now is it known that no bracket in it closes this one.
            Action::Match => automaton = build(&format!(r"\A(?:{translated})\z"))?,
            Action::Replace(pieces) if pieces.iter().any(|piece| matches!(piece, &Piece::Group(group) if group >= automaton.captures_len())) => {
                refuse!("a replacement has a group that its regular expression lacks")
            }
            _ => {}
        }
        Ok(Self { pattern: pattern.into(), options: options.into(), action, automaton })
    }

    /// The memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        /// An allowance for what the library does not count.
        const FIXED_BYTES: usize = 8 << 10;
        FIXED_BYTES + self.automaton.memory_usage()
    }

    /// For [`apply`](Self::apply).
    pub fn scratch(&self) -> Scratch {
        Scratch { cache: self.automaton.create_cache(), groups: self.automaton.create_captures() }
    }

    /// Returns a boolean, or writes text and returns 0.
    pub fn apply(
        &self,
        Argument { text, .. }: Argument<'_>,
        scratch: &mut Scratch,
        to: &mut dyn Write,
    ) -> Result<i128> {
        let (Scratch { cache, groups }, input) = (scratch, Input::new(text));
        let group =
            |groups: &Captures, index| groups.get_group(index).map_or("", |span| &text[span]);
        match &self.action {
            Action::Find | Action::Match => {
                return Ok(self
                    .automaton
                    .search_half_with(cache, &input.earliest(true))
                    .is_some()
                    .into());
            }
            &Action::Extract(index) => {
                self.automaton.search_captures_with(cache, &input, groups);
                to.write_str(group(groups, index))?;
            }
            Action::Replace(pieces) => {
                let (mut searcher, mut copied) = (Searcher::new(input), 0);
                while let Some(found) = searcher.advance(|input| {
                    self.automaton.search_captures_with(cache, input, groups);
                    Ok(groups.get_match())
                }) {
                    to.write_str(&text[copied..found.start()])?;
                    pieces.iter().try_for_each(|piece| match *piece {
                        Piece::Character(c) => to.write_char(c),
                        Piece::Group(index) => to.write_str(group(groups, index)),
                    })?;
                    copied = found.end();
                    if !self.options.contains('g') {
                        break;
                    }
                }
                to.write_str(&text[copied..])?;
            }
        }
        Ok(0)
    }
}

impl PartialEq for Regex {
    fn eq(&self, other: &Self) -> bool {
        (&self.pattern, &self.options, &self.action)
            == (&other.pattern, &other.options, &other.action)
    }
}
