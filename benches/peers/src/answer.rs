//! What a run returns, and what it must return.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::sql::published;

/// Each field as text, which is empty for NULL.
pub(crate) type Rows = Vec<Vec<String>>;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Answer {
    // This comes first, so that an empty list is a result without rows.
    Rows(Rows),
    Totals(Vec<u64>),
}

#[derive(Clone)]
pub(crate) enum Expected {
    Totals(Vec<u64>),
    /// That of this query of TPC-H, at scale 1.
    Published(i32),
    InOrder(Rows),
    /// For a statement whose `ORDER BY` may leave ties.
    InAnyOrder(Rows),
}

impl From<&[u64]> for Expected {
    fn from(totals: &[u64]) -> Self {
        Self::Totals(totals.to_vec())
    }
}

impl Expected {
    pub(crate) fn check(&self, answer: &Answer) -> Result<()> {
        match (answer, self) {
            (Answer::Totals(totals), Self::Totals(expected)) => {
                ensure!(totals == expected, "wrong answer: {totals:?} instead of {expected:?}");
                Ok(())
            }
            (Answer::Rows(rows), Self::Published(number)) => published::check(*number, rows),
            (Answer::Rows(rows), Self::InOrder(expected)) => published::compare(rows, expected),
            (Answer::Rows(rows), Self::InAnyOrder(expected)) => {
                published::compare(&sorted(rows), &sorted(expected))
            }
            _ => bail!("the answer is of the wrong kind"),
        }
    }
}

fn sorted(rows: &Rows) -> Rows {
    let mut rows = rows.clone();
    rows.sort();
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_compared_field_by_field() {
        let rows = |json| serde_json::from_str::<Rows>(json).unwrap();
        let is_right = |expected: &Expected, json| {
            expected.check(&serde_json::from_str(json).unwrap()).is_ok()
        };
        let (usual, swapped) = (r#"[["a", "1.5"], ["b", ""]]"#, r#"[["b", ""], ["a", "1.50"]]"#);
        let (ordered, unordered) =
            (Expected::InOrder(rows(usual)), Expected::InAnyOrder(rows(usual)));
        assert!(is_right(&ordered, usual) && !is_right(&ordered, swapped));
        assert!(is_right(&unordered, swapped));
        assert!(!is_right(&unordered, r#"[["a", ""], ["b", "1.5"]]"#));
        assert!(is_right(&Expected::InOrder(Vec::new()), "[]") && !is_right(&ordered, "[]"));
    }
}
