//! Gives a column of text its type, from all of its fields. Every command asks here.
//!
//! | Module | Job |
//! |---|---|
//! | `rules` | What is known beforehand |
//! | `evidence`, `numerals` | The first pass: which types the fields allow |
//! | `spellings` | A second pass, for the rare column that may have one number in two spellings |
//! | `decision` | The type, or the question that only the user can answer |
//! | `format` | The conversion |

mod decision;
mod evidence;
mod format;
mod numerals;
mod rules;
mod spellings;

use anyhow::Result;

use super::fields::Fields;
use super::names::Label;
use super::options::Kind;
use crate::spill::Spill;
use decision::Decision;
pub(super) use decision::{Reading, Remarks};
use evidence::Evidence;
pub(super) use evidence::Example;
pub(super) use format::Format;
pub(super) use rules::LocaleHints;
pub(crate) use rules::Rules;
use spellings::Spellings;

/// Is shown all the fields of a column, in order, for as long as it [wants a pass](Self::wants_pass).
pub(super) struct Survey {
    label: Label,
    rules: Rules,
    evidence: Evidence,
    pass: Pass,
    /// Those of this pass so far.
    rows: usize,
}

enum Pass {
    Evidence,
    Spellings(Spellings),
    /// With what the last has found.
    None(Option<Example>),
}

impl Survey {
    pub(super) fn new(label: Label, rules: Rules) -> Self {
        let pass = if rules.forced == Some(Kind::Text) { Pass::None(None) } else { Pass::Evidence };
        Self { label, rules, evidence: Evidence::default(), pass, rows: 0 }
    }

    /// Makes all its passes over a whole column.
    pub(super) fn of_all(mut self, fields: &Fields, spill: &Spill) -> Result<Reading> {
        while self.wants_pass() {
            match &mut self.pass {
                Pass::Spellings(spellings) => spellings.add_all(fields, spill)?,
                _ => self.add(fields),
            }
            self.end_pass();
        }
        self.reading()
    }

    pub(super) fn wants_pass(&self) -> bool {
        !matches!(self.pass, Pass::None(_))
    }

    pub(super) fn add(&mut self, fields: &Fields) {
        match &mut self.pass {
            Pass::Evidence => self.evidence.add(fields, self.rows, &self.rules),
            Pass::Spellings(spellings) => spellings.add(fields, self.rows),
            Pass::None(_) => {}
        }
        self.rows += fields.len();
    }

    pub(super) fn end_pass(&mut self) {
        self.rows = 0;
        self.pass = match &mut self.pass {
            Pass::Evidence => match self.reading() {
                Ok(Reading { format, is_irregular: true, .. }) => {
                    Pass::Spellings(Spellings::new(format))
                }
                _ => Pass::None(None),
            },
            Pass::Spellings(Spellings { second, .. }) | Pass::None(second) => {
                Pass::None(second.take())
            }
        };
    }

    /// Fails if the column does not have its forced type, or if every use of it would need a guess.
    pub(super) fn reading(&self) -> Result<Reading> {
        let respelt = if let Pass::None(second) = &self.pass { second.as_ref() } else { None };
        Decision { label: &self.label, rules: &self.rules, evidence: &self.evidence, respelt }
            .reading()
    }
}
