//! Tests of several values at once, such as `(a, b) IN (SELECT …)`.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sqlparser::ast::{self, InTarget};

use super::Binder;
use super::expression::Place;
use super::select::Select;
use super::window::has_window;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::{Comparison, Expr, Op};

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn row_in(
        &mut self,
        row: &[ast::Expr],
        target: &InTarget,
        is_negated: bool,
        place: &Place<'_>,
    ) -> Result<Expr> {
        let inner = Place { is_required: false, ..*place };
        match target {
            InTarget::List(list) => self.row_in_list(row, list, is_negated, inner),
            // To tell NULL from false, each row that has a NULL would have to meet every other.
            InTarget::Subquery(query) if place.is_required && !is_negated => {
                let values = self.arguments(&Vec::from_iter(row), inner)?;
                if values.iter().any(has_window) {
                    unsupported!("a window function before IN, ANY or ALL");
                }
                let Select { plan, outputs, .. } = self.query(query, Some(&inner))?;
                let equalities = self.equalities(&values, outputs)?;
                Ok(self.add_mark(plan, equalities))
            }
            _ => unsupported!(
                "a row value and a subquery, other than with IN as a term of WHERE, HAVING or ON,"
            ),
        }
    }

    pub(super) fn row_in_list(
        &mut self,
        row: &[ast::Expr],
        list: &[ast::Expr],
        is_negated: bool,
        place: Place<'_>,
    ) -> Result<Expr> {
        let (values, mut terms) = (self.arguments(&Vec::from_iter(row), place)?, Vec::new());
        for other in list {
            let ast::Expr::Tuple(other) = other else {
                unsupported!("comparing a row value with anything else")
            };
            let others = self.arguments(&Vec::from_iter(other), place)?;
            terms.push(Expr::connect(Op::And, self.equalities(&values, others)?));
        }
        let is_listed = Expr::connect(Op::Or, terms);
        Ok(if is_negated { Expr::test(Op::Not, vec![is_listed]) } else { is_listed })
    }

    fn equalities(&mut self, values: &[Expr], others: Vec<Expr>) -> Result<Vec<Expr>> {
        if values.len() != others.len() {
            refuse!(
                "a row of {} values cannot be compared with one of {}",
                values.len(),
                others.len()
            );
        }
        let equality = |(value, other)| {
            let value = self.copy(value)?;
            self.compare(Comparison::EQUAL, value, other)
        };
        values.iter().zip(others).map(equality).collect()
    }

    /// Text that is the same just for rows that are the same, with NULL equal to NULL.
    pub(super) fn row_as_text(&mut self, row: &[ast::Expr], place: Place<'_>) -> Result<Expr> {
        let mut parts = Vec::new();
        for value in self.arguments(&Vec::from_iter(row), place)? {
            let text = self.cast(value, Type::Text)?;
            let copy = self.copy(&text)?;
            parts.extend([self.function("length", vec![copy])?, Expr::of_text(b":"), text]);
        }
        self.function("concat", parts)
    }
}
