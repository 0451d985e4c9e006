//! The names of a file's columns.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use sealstone_terminal::quote;

/// The form in which two names are the same: without their case and their spacing.
pub fn fold(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// What messages call a column.
#[derive(Clone)]
pub(crate) struct Label {
    pub(super) table: PathBuf,
    pub(super) name: String,
}

impl Label {
    /// The flag that gives the column the type `kind`.
    pub(super) fn type_flag(&self, kind: &str) -> String {
        format!("--type {}", shell_word(&format!("{}={kind}", self.name)))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column {} of {}", quote(&self.name), self.table.display())
    }
}

/// `text` as a shell would need it.
pub(super) fn shell_word(text: &str) -> String {
    let is_bare = text.chars().all(|c| c.is_alphanumeric() || "-_=/.".contains(c));
    if is_bare { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Distinct names, none of them empty.
pub struct Names {
    names: Vec<String>,
    /// For each column whose name an earlier one has, that earlier one.
    repeats: HashMap<usize, usize>,
}

impl Names {
    /// The third column is `column3` if it has no name, and a second `note` is `note_2`.
    pub(super) fn new(written: &[String]) -> Self {
        let mut taken: HashSet<_> = written.iter().map(|name| fold(name)).collect();
        let (mut firsts, mut repeats) = (HashMap::new(), HashMap::new());
        let distinct = |(index, name): (usize, &String)| {
            let stem = if name.is_empty() { format!("column{}", index + 1) } else { name.clone() };
            let (first, number) = firsts.entry(stem.clone()).or_insert((index, 1));
            if *first == index && (!name.is_empty() || taken.insert(stem.clone())) {
                return stem;
            }
            repeats.extend((*first != index && !name.is_empty()).then_some((index, *first)));
            loop {
                *number += 1;
                if taken.insert(fold(&format!("{stem}_{number}"))) {
                    return format!("{stem}_{number}");
                }
            }
        };
        Self { names: written.iter().enumerate().map(distinct).collect(), repeats }
    }

    /// `all` the names of a table, whose first part has these.
    pub(super) fn within(&self, all: Vec<String>) -> Self {
        let repeats =
            if all.starts_with(&self.names) { self.repeats.clone() } else { HashMap::new() };
        Self { names: all, repeats }
    }

    /// In the order of the file.
    pub fn all(&self) -> &[String] {
        &self.names
    }

    /// Whether a column is called `name`, whatever its case and spacing.
    pub fn has(&self, name: &str) -> bool {
        !self.matching(name).is_empty()
    }

    /// The columns that repeat the name of the one at `index`.
    pub fn repeats_of(&self, index: usize) -> impl Iterator<Item = usize> {
        self.repeats.iter().filter(move |(_, first)| **first == index).map(|(&repeat, _)| repeat)
    }

    /// Case and spacing count only where they tell columns apart.
    fn matching(&self, name: &str) -> Vec<usize> {
        let (all, folded) = (0..self.names.len(), fold(name));
        match self.names.iter().position(|own| own == name) {
            Some(index) => vec![index],
            None => all.filter(|&index| fold(&self.names[index]) == folded).collect(),
        }
    }

    /// The column called `name`, or else the one whose number it is.
    pub(super) fn find(&self, name: &str, path: &Path) -> Result<usize> {
        let (mut found, path) = (self.matching(name), path.display());
        found.extend(found.first().into_iter().flat_map(|&first| self.repeats_of(first)).min());
        match (&found[..], name.parse::<usize>()) {
            (&[index], _) => Ok(index),
            ([], Ok(number)) if (1..=self.names.len()).contains(&number) => Ok(number - 1),
            ([], _) => bail!("{path} has no column {}; {}", quote(name), self.hint(name)),
            ([first, second, ..], _) => bail!(
                "{path} has more than one column {}; give its number, {} or {}",
                quote(name),
                first + 1,
                second + 1
            ),
        }
    }

    fn hint(&self, name: &str) -> String {
        const LISTED: usize = 12;
        let similarity = |own: &&String| {
            let [name, own] = [name, own].map(|text| fold(&quote(text)).replace('"', ""));
            strsim::normalized_damerau_levenshtein(&name, &own)
        };
        let best = self.names.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
        if let Some(best) = best.filter(|best| similarity(best) >= 0.6) {
            return format!("did you mean {}?", quote(best));
        }
        let listed: Vec<_> = self.names.iter().take(LISTED).map(|own| quote(own)).collect();
        let more = if self.names.len() > LISTED { " and more" } else { "" };
        format!("it has {}{more}", listed.join(", "))
    }
}

/// Splits one `--on` into pairs of names. A name may itself hold a comma or an equals sign, so
/// text that names columns as it stands is never split further.
pub fn key_names<'a>(list: &'a str, [left, right]: [&Names; 2]) -> Vec<[&'a str; 2]> {
    let existing = |text: &'a str| {
        let cuts = text.match_indices('=').map(|(at, _)| [&text[..at], &text[at + 1..]]);
        [[text, text]].into_iter().chain(cuts).find(|[l, r]| left.has(l) && right.has(r))
    };
    let guess = |text: &'a str| {
        let (left, right) = text.split_once('=').unwrap_or((text, text));
        [left.trim(), right.trim()]
    };
    match existing(list) {
        Some(pair) => vec![pair],
        None => list.split(',').map(|text| existing(text).unwrap_or_else(|| guess(text))).collect(),
    }
}
