//! Turns the syntax of an expression into an [`Expr`].

use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sqlparser::ast::{
    self, BinaryOperator, CastKind, Expr as Syntax, Ident, InTarget, NamedWindowDefinition,
    TrimWhereField, UnaryOperator,
};

use super::function::integer;
use super::grouping::has_aggregate;
use super::scope::{Scope, matching};
use super::window::has_window;
use super::{Binder, check_depth, literal, position};
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::{Arithmetic, Comparison, Expr, Op};

/// Where an expression stands.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) scope: &'a Scope,
    /// The columns of the result, for a name that no table has.
    pub(super) aliases: &'a [(String, Expr)],
    pub(super) clause: &'static str,
    pub(super) takes_aggregates: bool,
    /// Whether it is a term that must be true, so that NULL is as good as false.
    pub(super) is_required: bool,
    /// The named windows, if it takes window functions.
    pub(super) windows: Option<&'a [NamedWindowDefinition]>,
    pub(super) outer: Outer<'a>,
}

/// Where the query stands, if it is a subquery in an expression.
pub(super) type Outer<'a> = Option<&'a Place<'a>>;

impl<'a> Place<'a> {
    pub(super) fn new(scope: &'a Scope, clause: &'static str, outer: Outer<'a>) -> Self {
        Self {
            scope,
            aliases: &[],
            clause,
            takes_aggregates: false,
            is_required: false,
            windows: None,
            outer,
        }
    }

    /// Its own scope, and then those of the queries around it.
    fn scopes(&self) -> impl Iterator<Item = &Scope> {
        core::iter::successors(Some(self), |place| place.outer).map(|place| place.scope)
    }

    /// Whether `expr` reads columns of the queries around this one, and no others.
    pub(super) fn is_outer(&self, expr: &Expr) -> bool {
        let is_outer = |id| self.scopes().skip(1).any(|scope| scope.reads(id));
        expr.reads(is_outer) && !expr.reads(|id| !is_outer(id))
    }

    pub(super) fn with_aggregates(self) -> Self {
        Self { takes_aggregates: true, ..self }
    }

    pub(super) fn with_windows(self, named: &'a [NamedWindowDefinition]) -> Self {
        Self { windows: Some(named), ..self }
    }

    pub(super) fn in_window(self) -> Self {
        Self { clause: "a window function", windows: None, ..self }
    }

    pub(super) fn in_aggregate(self) -> Self {
        Self { clause: "an aggregate", takes_aggregates: false, windows: None, ..self }
    }
}

impl Binder<'_> {
    /// The terms that must all be true.
    pub(super) fn predicate(&mut self, syntax: &Syntax, place: Place<'_>) -> Result<Vec<Expr>> {
        let expr = self.expression(syntax, Place { is_required: true, ..place })?;
        Ok(self.truth(expr, place.clause)?.into_terms(&Op::And))
    }

    pub(super) fn expression(&mut self, syntax: &Syntax, place: Place<'_>) -> Result<Expr> {
        self.depth += 1;
        check_depth(self.depth).and(self.spend(1))?;
        let is_required = place.is_required;
        let passes_on =
            matches!(syntax, Syntax::Nested(_) | Syntax::BinaryOp { op: BinaryOperator::And, .. });
        let place = Place { is_required: is_required && passes_on, ..place };
        // Each arm is a call, which keeps this frame small.
        let expr = match syntax {
            Syntax::Nested(inner) => self.expression(inner, place),
            Syntax::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                self.chain(syntax, op, place)
            }
            Syntax::BinaryOp { left, op, right } => self.binary([left, right], op, place),
            Syntax::In { expr, target, negated, global: false }
                if let Syntax::Tuple(row) = &**expr =>
            {
                self.row_in(row, target, *negated, &Place { is_required, ..place })
            }
            Syntax::Subquery(query) => self.scalar_subquery(query, &place),
            Syntax::Exists { subquery, negated } => self.exists(subquery, *negated, &place),
            _ => self.other(syntax, place),
        };
        let expr = expr.map_err(|error| error.near(position::of_expression(syntax)))?;
        self.depth -= 1;
        check_depth(expr.depth).map(|()| expr)
    }

    #[inline(never)]
    fn other(&mut self, syntax: &Syntax, place: Place<'_>) -> Result<Expr> {
        let (expr, is_negated) = match syntax {
            Syntax::Identifier(name) => return self.name(None, name, place),
            Syntax::CompoundIdentifier(names) if names.len() == 2 => {
                return self.name(names.first(), &names[1], place);
            }
            Syntax::Value(value) => return self.literal(&value.value),
            Syntax::TypedString(ast::TypedString { data_type, value, .. }) => {
                let text = self.literal(&value.value)?;
                return self.cast_as(text, data_type, false);
            }
            Syntax::Cast { kind, expr, data_type, format: None } => {
                let expr = self.expression(expr, place)?;
                return self.cast_as(
                    expr,
                    data_type,
                    matches!(kind, CastKind::TryCast | CastKind::SafeCast),
                );
            }
            Syntax::UnaryOp { op, expr } => return self.unary(op, expr, place),
            // The parser takes a column called `user` for a call without parentheses.
            Syntax::Function(call @ ast::Function { args: ast::FunctionArguments::None, .. })
                if let [ast::ObjectNamePart::Identifier(name)] = &call.name.0[..]
                    && name.value.eq_ignore_ascii_case("user") =>
            {
                return self.name(None, name, place);
            }
            Syntax::Function(call) => return self.call(call, place),
            Syntax::Interval(interval) => return self.interval(interval, place),
            Syntax::Extract { field, expr, .. } => {
                return self.extract(field.to_string().trim_matches('\''), expr, place);
            }
            Syntax::Case { operand, conditions: predicates, else_result, .. } => {
                return self.case(operand.as_deref(), predicates, else_result.as_deref(), place);
            }
            Syntax::IsNull(expr) | Syntax::IsNotNull(expr) => {
                let operand = self.expression(expr, place)?;
                (
                    self.fold(Expr::test(Op::IsNull, vec![operand])),
                    matches!(syntax, Syntax::IsNotNull(_)),
                )
            }
            Syntax::Between { expr, negated, low, high } => {
                (self.between([expr, low, high], place)?, *negated)
            }
            Syntax::In { expr, target: InTarget::List(list), negated, global: false } => {
                (self.in_list(expr, list, place)?, *negated)
            }
            Syntax::In { expr, target: InTarget::Subquery(query), negated, global: false } => {
                (self.any(expr, Comparison::EQUAL, query, &place)?, *negated)
            }
            Syntax::AnyOp { left, compare_op, right, .. }
            | Syntax::AllOp { left, compare_op, right }
                if let (Some(comparison), Syntax::Subquery(query)) =
                    (comparison_of(compare_op), &**right) =>
            {
                // It holds for all unless its opposite does for any.
                let is_all = matches!(syntax, Syntax::AllOp { .. });
                (
                    self.any(
                        left,
                        if is_all { comparison.negated() } else { comparison },
                        query,
                        &place,
                    )?,
                    is_all,
                )
            }
            Syntax::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. }
            | Syntax::AllOp { left, compare_op: BinaryOperator::NotEq, right }
                if let Syntax::Array(list) = &**right =>
            {
                (self.in_list(left, &list.elem, place)?, matches!(syntax, Syntax::AllOp { .. }))
            }
            Syntax::Like { negated, any: false, expr, pattern, escape_char }
            | Syntax::ILike { negated, any: false, expr, pattern, escape_char } => {
                let ignores_case = matches!(syntax, Syntax::ILike { .. });
                (self.like([expr, pattern], escape_char.as_deref(), ignores_case, place)?, *negated)
            }
            Syntax::SimilarTo { negated, expr, pattern, escape_char: None } => {
                (self.function_call("regexp_full_match", &[expr, pattern], place)?, *negated)
            }
            _ => self.with_keywords(syntax, place)?,
        };
        Ok(if is_negated { self.fold(Expr::test(Op::Not, vec![expr])) } else { expr })
    }

    /// The tests and functions that have a syntax of their own, and whether to negate the result.
    #[inline(never)]
    fn with_keywords(&mut self, syntax: &Syntax, place: Place<'_>) -> Result<(Expr, bool)> {
        let whole = ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime);
        let (name, args): (_, Vec<&Syntax>) = match syntax {
            Syntax::IsDistinctFrom(left, right) | Syntax::IsNotDistinctFrom(left, right) => {
                let (left, right) = (self.expression(left, place)?, self.expression(right, place)?);
                return Ok((
                    self.sameness(left, right)?,
                    matches!(syntax, Syntax::IsDistinctFrom(..)),
                ));
            }
            Syntax::IsTrue(operand)
            | Syntax::IsNotTrue(operand)
            | Syntax::IsFalse(operand)
            | Syntax::IsNotFalse(operand) => {
                let operand = self.expression(operand, place)?;
                let wanted = matches!(syntax, Syntax::IsTrue(_) | Syntax::IsNotTrue(_));
                let (operand, wanted) = (
                    self.truth(operand, "IS TRUE or IS FALSE")?,
                    Expr::of_cell(wanted.into(), Type::Boolean),
                );
                let is_negated = matches!(syntax, Syntax::IsNotTrue(_) | Syntax::IsNotFalse(_));
                return Ok((
                    self.compare(Comparison::EQUAL, operand, wanted)?.or_zero(),
                    is_negated,
                ));
            }
            Syntax::Substring { expr, substring_from, substring_for, .. } => {
                let mut args = vec![self.expression(expr, place)?];
                args.push(
                    substring_from
                        .as_ref()
                        .map_or(Ok(integer(1)), |start| self.expression(start, place))?,
                );
                args.extend(self.arguments(&Vec::from_iter(substring_for.as_deref()), place)?);
                return Ok((self.function("substring", args)?, false));
            }
            Syntax::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let listed =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (name, [&**expr].into_iter().chain(listed).collect())
            }
            Syntax::Position { expr, r#in } => ("strpos", vec![r#in, expr]),
            Syntax::Ceil { expr, field } if *field == whole => ("ceil", vec![expr]),
            Syntax::Floor { expr, field } if *field == whole => ("floor", vec![expr]),
            _ => unsupported!("{}", name_of(syntax)),
        };
        Ok((self.function_call(name, &args, place)?, false))
    }

    fn name(&mut self, table: Option<&Ident>, name: &Ident, place: Place<'_>) -> Result<Expr> {
        if table.is_none() && !place.scope.has(name) {
            let aliases = place.aliases.iter().map(|(alias, _)| &**alias).enumerate();
            match matching(&name.value, aliases)[..] {
                [] => {}
                [index] if place.windows.is_none() && has_window(&place.aliases[index].1) => {
                    refuse!(
                        "{:?} is a window function, which cannot be in {}",
                        name.value,
                        place.clause
                    )
                }
                [index] if place.takes_aggregates || !has_aggregate(&place.aliases[index].1) => {
                    return self.copy(&place.aliases[index].1);
                }
                [_] => {
                    refuse!("{:?} is an aggregate, which cannot be in {}", name.value, place.clause)
                }
                _ => refuse!("more than one column of the result is called {:?}", name.value),
            }
        }
        let has_it = |scope: &&Scope| table.map_or(scope.has(name), |table| scope.has_table(table));
        let scope = place.scopes().find(has_it).unwrap_or(place.scope);
        self.copy(scope.0[scope.find(table, name)?].expr()?)
    }

    /// `a AND b AND c`, which can be too long for recursion.
    #[inline(never)]
    fn chain(
        &mut self,
        mut syntax: &Syntax,
        wanted: &BinaryOperator,
        place: Place<'_>,
    ) -> Result<Expr> {
        let mut operands = Vec::new();
        while let Syntax::BinaryOp { left, op, right } = syntax
            && op == wanted
        {
            operands.push(&**right);
            syntax = left;
        }
        let (op, word) =
            if *wanted == BinaryOperator::And { (Op::And, "AND") } else { (Op::Or, "OR") };
        let terms = [syntax].into_iter().chain(operands.into_iter().rev()).map(|operand| {
            let term = self.expression(operand, place)?;
            self.truth(term, word)
        });
        let connected = Expr::connect(op, terms.collect::<Result<Vec<_>>>()?);
        Ok(self.fold(connected))
    }

    #[inline(never)]
    fn binary(
        &mut self,
        sides: [&Syntax; 2],
        op: &BinaryOperator,
        place: Place<'_>,
    ) -> Result<Expr> {
        match (sides, op) {
            (
                [datetime, Syntax::Interval(interval)],
                BinaryOperator::Plus | BinaryOperator::Minus,
            )
            | ([Syntax::Interval(interval), datetime], BinaryOperator::Plus) => {
                match self.expression(datetime, place)? {
                    other if other.kind.is_interval() => {
                        let interval = self.interval(interval, place)?;
                        self.operator(op, other, interval)
                    }
                    datetime => self.shift(datetime, interval, *op == BinaryOperator::Minus, place),
                }
            }
            ([Syntax::Tuple(row), other], BinaryOperator::Eq | BinaryOperator::NotEq) => self
                .row_in_list(
                    row,
                    core::slice::from_ref(other),
                    *op == BinaryOperator::NotEq,
                    place,
                ),
            ([left, right], _) => {
                let left = self.expression(left, place)?;
                let right = self.expression(right, place)?;
                self.operator(op, left, right)
            }
        }
    }

    #[inline(never)]
    fn operator(&mut self, op: &BinaryOperator, left: Expr, right: Expr) -> Result<Expr> {
        match op {
            BinaryOperator::Plus => self.arithmetic(Arithmetic::Add, left, right),
            BinaryOperator::Minus => self.arithmetic(Arithmetic::Subtract, left, right),
            BinaryOperator::Multiply => self.arithmetic(Arithmetic::Multiply, left, right),
            BinaryOperator::Divide => self.arithmetic(Arithmetic::Divide, left, right),
            BinaryOperator::Modulo => self.arithmetic(Arithmetic::Remainder, left, right),
            BinaryOperator::DuckIntegerDivide => self.function("//", vec![left, right]),
            BinaryOperator::PGRegexMatch => self.regex_operator(left, right, "c", false),
            BinaryOperator::PGRegexIMatch => self.regex_operator(left, right, "i", false),
            BinaryOperator::PGRegexNotMatch => self.regex_operator(left, right, "c", true),
            BinaryOperator::PGRegexNotIMatch => self.regex_operator(left, right, "i", true),
            BinaryOperator::Custom(name) if name == "||" => self.function(name, vec![left, right]),
            _ if let Some(comparison) = comparison_of(op) => self.compare(comparison, left, right),
            _ => unsupported!("the operator {op}"),
        }
    }

    fn unary(&mut self, op: &UnaryOperator, operand: &Syntax, place: Place<'_>) -> Result<Expr> {
        if let (
            UnaryOperator::Minus,
            Syntax::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }),
        ) = (op, operand)
        {
            return literal::number(&alloc::format!("-{digits}"));
        }
        let (operand, zero) = (self.expression(operand, place)?, Expr::of_cell(0, Type::Integer));
        match op {
            UnaryOperator::Not => {
                Ok(self.fold(Expr::test(Op::Not, vec![self.truth(operand, "NOT")?])))
            }
            UnaryOperator::Minus if operand.kind.is_interval() => {
                self.arithmetic(Arithmetic::Multiply, operand, integer(-1))
            }
            UnaryOperator::Minus => self.arithmetic(Arithmetic::Subtract, zero, operand),
            UnaryOperator::Plus => self.arithmetic(Arithmetic::Add, zero, operand),
            _ => unsupported!("the operator {op}"),
        }
    }

    fn between(&mut self, [value, low, high]: [&Syntax; 3], place: Place<'_>) -> Result<Expr> {
        let (value, mut terms) = (self.expression(value, place)?, Vec::new());
        for (bound, comparison) in [(low, Comparison::AT_LEAST), (high, Comparison::AT_MOST)] {
            let (value, bound) = (self.copy(&value)?, self.expression(bound, place)?);
            terms.push(self.compare(comparison, value, bound)?);
        }
        Ok(self.fold(Expr::connect(Op::And, terms)))
    }

    fn in_list(&mut self, value: &Syntax, list: &[Syntax], place: Place<'_>) -> Result<Expr> {
        let all = [value].into_iter().chain(list).map(|item| self.expression(item, place));
        let all = all.collect::<Result<Vec<_>>>()?;
        self.membership(all)
    }

    fn case(
        &mut self,
        operand: Option<&Syntax>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Syntax>,
        place: Place<'_>,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.expression(operand, place)).transpose()?;
        let (mut predicates, mut results) = (Vec::new(), Vec::new());
        for ast::CaseWhen { condition: predicate, result } in branches {
            let predicate = self.expression(predicate, place)?;
            predicates.push(
                match operand.as_ref().map(|operand| self.copy(operand)).transpose()? {
                    Some(operand) => self.compare(Comparison::EQUAL, operand, predicate)?,
                    None => self.truth(predicate, "WHEN")?,
                },
            );
            results.push(self.expression(result, place)?);
        }
        results.push(
            otherwise
                .map_or(Ok(Expr::null(Type::Null)), |result| self.expression(result, place))?,
        );
        self.choice(predicates, results)
    }

    fn like(
        &mut self,
        sides: [&Syntax; 2],
        escape: Option<&Syntax>,
        ignores_case: bool,
        place: Place<'_>,
    ) -> Result<Expr> {
        let escape = escape.map(|escape| match escape {
            Syntax::Value(ast::ValueWithSpan {
                value: ast::Value::SingleQuotedString(text),
                ..
            }) if let [byte] = text.as_bytes() => {
                Ok(if ignores_case { byte.to_ascii_lowercase() } else { *byte })
            }
            _ => refuse!("ESCAPE needs one ASCII character in quotes"),
        });
        let args = sides.into_iter().map(|side| match self.expression(side, place)? {
            text if text.kind == Type::Text && ignores_case => self.function("lower", vec![text]),
            text if matches!(text.kind, Type::Text | Type::Null) => self.cast(text, Type::Text),
            other => refuse!("LIKE needs text, not {}; CAST it AS TEXT", other.kind),
        });
        let args = args.collect::<Result<_>>()?;
        Ok(self.fold(Expr::test(Op::Like { escape: escape.transpose()? }, args)))
    }
}

fn comparison_of(op: &BinaryOperator) -> Option<Comparison> {
    Some(match op {
        BinaryOperator::Eq => Comparison::EQUAL,
        BinaryOperator::NotEq => Comparison::UNEQUAL,
        BinaryOperator::Lt => Comparison::LESS,
        BinaryOperator::LtEq => Comparison::AT_MOST,
        BinaryOperator::Gt => Comparison::GREATER,
        BinaryOperator::GtEq => Comparison::AT_LEAST,
        _ => return None,
    })
}

fn name_of(syntax: &Syntax) -> &'static str {
    match syntax {
        Syntax::In { .. } => "this kind of IN",
        Syntax::AnyOp { .. }
        | Syntax::AllOp { .. }
        | Syntax::Like { .. }
        | Syntax::ILike { .. } => "this kind of ANY or ALL",
        Syntax::SimilarTo { .. } => "ESCAPE after SIMILAR TO",
        Syntax::RLike { .. } => "RLIKE or REGEXP",
        Syntax::Collate { .. } => "COLLATE",
        Syntax::AtTimeZone { .. } => "AT TIME ZONE",
        Syntax::GroupingSets(_) | Syntax::Cube(_) | Syntax::Rollup(_) => "a grouping set here",
        Syntax::Tuple(_) => "a row value here",
        Syntax::Array(_) => "an array",
        Syntax::CompoundIdentifier(_) | Syntax::CompoundFieldAccess { .. } => {
            "a schema or a nested field"
        }
        _ => "this kind of expression",
    }
}
