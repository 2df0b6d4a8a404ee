//! What follows a value and makes a condition of it: comparisons, `BETWEEN`, `IN`, patterns, `IS`.

use std::ops::Range;

use super::{CONCAT_HINT, Parser, Precedence, Result, Spanned};
use crate::filter::ast::{Comparison, Expr, Function, LikePattern, Literal, PatternSyntax};
use crate::filter::error::{FilterError, abridge};
use crate::filter::lexer::{Kind, Reserved, unquote};
use crate::filter::types::Type;

impl Parser<'_> {
    pub(super) fn predicate(&mut self, left: Spanned) -> Result<Expr> {
        let predicate = if let Kind::Compare(comparison) = self.token.kind {
            self.comparison(left, comparison)?
        } else {
            let negated = self.eat(Kind::Reserved(Reserved::Not))?;
            let predicate = self.worded_predicate(left)?;
            self.negate_if(negated, predicate)?
        };
        if self.infix_precedence() == Some(Precedence::Compare) {
            return Err(self.chained(&predicate));
        }
        Ok(predicate)
    }

    pub(super) fn is(&mut self, left: Spanned) -> Result<Expr> {
        self.advance()?;
        let negated = self.eat(Kind::Reserved(Reserved::Not))?;
        let test = if self.eat(Kind::Reserved(Reserved::Null))? {
            Expr::IsNull(Box::new(left.expr))
        } else if self.eat_word("MISSING")? {
            if !matches!(left.expr, Expr::Path(_) | Expr::Envelope(_) | Expr::Variable(_)) {
                let error = self.error(left.span, "only an attribute can be missing");
                return Err(error.with_hint("write `IS NULL` to test a computed value"));
            }
            Expr::IsMissing(Box::new(left.expr))
        } else if self.eat_word("UNKNOWN")? {
            Expr::IsNull(Box::new(left.expr))
        } else if let Kind::Reserved(word @ (Reserved::True | Reserved::False)) = self.token.kind {
            self.advance()?;
            self.add_level()?;
            has_truth(left.expr, word == Reserved::True)
        } else {
            let error = self.unexpected("`NULL` or `MISSING`");
            return Err(error.with_hint("values are compared with `=` and `<>`"));
        };
        self.negate_if(negated, test)
    }

    /// An operand that has to be an array.
    pub(super) fn array(&mut self) -> Result<Expr> {
        let array = self.spanned(Precedence::Concat)?;
        let Some(found) = array.expr.known_type() else { return Ok(array.expr) };
        let message =
            format!("`{}` is {found}, not an array", abridge(&self.source[array.span.clone()]));
        Err(self.error(array.span, message).with_hint("a list goes in parentheses: `x IN (1, 2)`"))
    }

    pub(super) fn as_comparand(&self, parsed: Spanned) -> Result<Expr> {
        match parsed.expr {
            Expr::Literal(Literal::Null) => Err(self.compared_with_null(parsed.span)),
            expr => Ok(expr),
        }
    }

    fn comparison(&mut self, left: Spanned, comparison: Comparison) -> Result<Expr> {
        let operator = self.advance()?;
        let right = self.spanned(Precedence::Concat)?;
        if let Expr::Literal(Literal::Null) = right.expr {
            return Err(self.compared_with_null(operator.start..right.span.end));
        }
        self.lint_comparison(&left, &right);
        let span = left.span.start..right.span.end;
        let mut operands = Box::new([self.as_comparand(left)?, right.expr]);
        let is_ordering = !matches!(comparison, Comparison::Eq | Comparison::Ne);
        self.compare_times(&mut *operands, is_ordering, span)?;
        Ok(Expr::Compare(comparison, operands))
    }

    fn worded_predicate(&mut self, left: Spanned) -> Result<Expr> {
        if self.eat(Kind::Reserved(Reserved::Between))? {
            self.between(left)
        } else if self.eat(Kind::Reserved(Reserved::In))? {
            self.membership(left)
        } else if self.eat(Kind::Reserved(Reserved::Like))? {
            self.like(left.expr, false)
        } else if self.eat_word("ILIKE")? {
            self.like(left.expr, true)
        } else if self.eat_word("REGEXP")? {
            let pattern = self.spanned(Precedence::Concat)?;
            self.pattern(left.expr, pattern, PatternSyntax::Regexp)
        } else {
            let error = self.unexpected("`BETWEEN`, `IN`, `LIKE`, `ILIKE` or `REGEXP` after `NOT`");
            Err(error.with_hint("the other negations are `<>` and `IS NOT NULL`"))
        }
    }

    fn between(&mut self, value: Spanned) -> Result<Expr> {
        let low = self.spanned(Precedence::Concat)?;
        self.expect(Kind::Reserved(Reserved::And), "`AND`")?;
        let high = self.spanned(Precedence::Concat)?;
        self.lint_comparison(&value, &low);
        self.lint_comparison(&value, &high);
        let mut operands = Box::new([value.expr, low.expr, high.expr]);
        self.compare_times(&mut *operands, true, value.span.start..high.span.end)?;
        Ok(Expr::Between(operands))
    }

    fn membership(&mut self, value: Spanned) -> Result<Expr> {
        if !self.eat(Kind::Open)? {
            self.lint_quoted_name(&value);
            let array = self.array()?;
            return match value.expr.may_be_time() {
                true => self.time_in_array(value.expr, array, value.span),
                false => Ok(Expr::InArray(Box::new([value.expr, array]))),
            };
        }
        let mut items = self.list(|parser| {
            let item = parser.spanned(Precedence::Or)?;
            parser.lint_comparison(&value, &item);
            Ok(item.expr)
        })?;
        items.push(value.expr);
        self.compare_times(&mut items, false, value.span.start..self.consumed)?;
        let value = Box::new(items.swap_remove(items.len() - 1));
        let constant = |item: &Expr| match item {
            Expr::Literal(literal) if *literal != Literal::Null => Some(literal.clone()),
            _ => None,
        };
        let Some(mut set) = items.iter().map(constant).collect::<Option<Vec<_>>>() else {
            return Ok(Expr::InList(value, items.into()));
        };
        set.sort_unstable();
        set.dedup();
        Ok(Expr::InSet(value, set.into()))
    }

    fn like(&mut self, value: Expr, ignore_case: bool) -> Result<Expr> {
        let pattern = self.spanned(Precedence::Concat)?;
        let has_escape = self.eat(Kind::Reserved(Reserved::Escape))?;
        let escape = has_escape.then(|| self.escape_character()).transpose()?;
        self.pattern(value, pattern, PatternSyntax::Like { ignore_case, escape })
    }

    fn escape_character(&mut self) -> Result<char> {
        if self.token.kind == Kind::String
            && let Ok(escape) = unquote(self.text(self.token)).parse()
        {
            self.advance()?;
            return Ok(escape);
        }
        Err(self.unexpected("one character in single quotes"))
    }

    fn pattern(&mut self, value: Expr, pattern: Spanned, syntax: PatternSyntax) -> Result<Expr> {
        let Expr::Literal(Literal::String(text)) = &pattern.expr else {
            if let Some(found) = pattern.expr.known_type().filter(|&found| found != Type::String) {
                let error = self.error(pattern.span, format!("the pattern is {found}, not text"));
                return Err(error.with_hint("put it in single quotes"));
            }
            self.lint_quoted_name(&pattern);
            return Ok(Expr::ComputedPattern(syntax, Box::new([value, pattern.expr])));
        };
        let value = Box::new(value);
        match syntax {
            PatternSyntax::Like { ignore_case, escape } => {
                LikePattern::new(text, escape, ignore_case)
                    .map(|like| Expr::Like(value, Box::new(like)))
                    .map_err(|cause| self.error(pattern.span, cause))
            }
            PatternSyntax::Regexp => (self.regexps.read(text))
                .map(|regexp| Expr::Regexp(value, Box::new(regexp)))
                .map_err(|cause| self.error(pattern.span, cause)),
        }
    }

    fn negate_if(&mut self, negated: bool, condition: Expr) -> Result<Expr> {
        if !negated {
            return Ok(condition);
        }
        self.add_level()?;
        Ok(Expr::Not(Box::new(condition)))
    }

    #[cold]
    fn compared_with_null(&self, span: Range<usize>) -> FilterError {
        self.error(span, "a comparison with NULL is never true")
            .with_hint("write `IS NULL` or `IS NOT NULL`")
    }

    #[cold]
    fn chained(&self, first: &Expr) -> FilterError {
        self.error(self.token.span(), "comparisons cannot be chained").with_hint(match first {
            Expr::Compare(_, operands) if matches!(operands[1], Expr::Concat(_)) => CONCAT_HINT,
            _ => "join them with `AND`, as in `1 < x AND x < 5`",
        })
    }
}

/// `IS TRUE` or `IS FALSE`, in terms of other nodes.
fn has_truth(condition: Expr, truth: bool) -> Expr {
    let literal = |truth| Expr::Literal(Literal::Bool(truth));
    if condition == Expr::Literal(Literal::Null) {
        return literal(false);
    }
    let equal = Expr::Compare(Comparison::Eq, Box::new([condition, literal(truth)]));
    Expr::Call(Function::Coalesce, Box::new([equal, literal(false)]))
}
