//! Times: their literals and casts, and the places where a value is read as one without `CAST`.

use std::mem;
use std::ops::Range;

use smol_str::{SmolStr, format_smolstr};

use super::{Parser, Result};
use crate::filter::ast::{
    AttributePath, CastType, Comparison, Expr, Function, Literal, Operator, Quantified,
};
use crate::filter::error::abridge;
use crate::filter::lexer::{Kind, unquote};
use crate::filter::limits::MAX_QUANTIFIER_DEPTH;
use crate::filter::types::Type;
use crate::time::{self, DurationError, Look, Reading};

const SPELLING_HINT: &str = "write the year first, as in '2026-01-31' or '2026-01-31T12:00:00Z'";
const NEAR_HINT: &str = "write a day and an hour that exist, as in '2026-01-31 12:00', and a zone \
                         as an offset such as +01:00 or with --time-zone";

impl Parser<'_> {
    /// The text after `TIMESTAMP`.
    pub(super) fn timestamp(&mut self) -> Result<Expr> {
        let token = self.advance()?;
        let literal = Literal::String(unquote(self.text(token)));
        if !literal.reads_as_time() {
            let message = format!("{} is not a time", abridge(self.text(token)));
            return Err(self.error(token.span(), message).with_hint(SPELLING_HINT));
        }
        let mut expr = Expr::Literal(literal);
        self.cast_all([&mut expr])?;
        Ok(expr)
    }

    /// The amount and the unit after `INTERVAL`, which is at `start`.
    pub(super) fn interval(&mut self, start: usize) -> Result<Expr> {
        let amount = self.advance()?;
        let mut text = match amount.kind {
            Kind::String => unquote(self.text(amount)).to_string(),
            _ => self.text(amount).to_owned(),
        };
        if !text.contains(char::is_alphabetic) && self.token.kind == Kind::Word {
            text = format!("{text} {}", self.name()?);
        }
        time::duration(&text).map(Expr::Interval).map_err(|cause| {
            let message = format!("'{}' is not a duration: {cause}", abridge(&text));
            self.error(start..self.consumed, message).with_hint(DurationError::HINT)
        })
    }

    /// What may follow `CAST(value AS time`.
    pub(super) fn time_cast(&mut self, value: Expr) -> Result<Expr> {
        let mut reading = Reading::default();
        if self.eat_word("FORMAT")? {
            reading.format = Some(self.setting(str::parse)?);
        }
        if self.eat_word("AT")? {
            self.expect_word("TIME")?;
            self.expect_word("ZONE")?;
            reading.zone = Some(self.setting(time::zone)?);
        }
        Ok(match reading == Reading::default() {
            true => Expr::Cast(Box::new(value), CastType::Time),
            false => Expr::TimeCast(Box::new(value), Box::new(reading)),
        })
    }

    /// Casts values that are compared with each other, if one of them is a time. Where they are
    /// compared for order, text that spells a date with a time of day is one too.
    #[inline]
    pub(super) fn compare_times(
        &mut self,
        operands: &mut [Expr],
        is_ordering: bool,
        span: Range<usize>,
    ) -> Result<()> {
        let is_time = |operand: &Expr| match operand {
            Expr::Path(_) | Expr::Literal(Literal::Number(_)) => false,
            Expr::Literal(Literal::String(text)) => is_ordering && time::has_time_of_day(text),
            _ => operand.may_be_time(),
        };
        if !operands.iter().any(is_time) {
            if is_ordering && let Some(near) = operands.iter().find(|it| is_nearly_time(it)) {
                let near = near.to_string();
                let message = format!("{} is not a time, so this compares text", abridge(&near));
                self.warn(span, message, NEAR_HINT);
            }
            return self.measure_differences(operands);
        }
        let Some(unfit) = operands.iter().find(|operand| !may_read_as_time(operand)) else {
            return self.cast_all(operands);
        };
        let message =
            format!("this compares a time with {}, which is none", abridge(&unfit.to_string()));
        self.warn(span, message, SPELLING_HINT);
        Ok(())
    }

    /// `time IN array`, as a search that reads each element as a time.
    pub(super) fn time_in_array(
        &mut self,
        mut time: Expr,
        array: Expr,
        span: Range<usize>,
    ) -> Result<Expr> {
        if self.variables.len() == MAX_QUANTIFIER_DEPTH {
            let message = "this deep in ANY and EVERY, no element is read as a time".into();
            self.warn(span, message, "a search for a time counts as one more ANY");
            return Ok(Expr::InArray(Box::new([time, array])));
        }
        let is_taken = |name: &SmolStr| {
            time.contains(|node| match node {
                Expr::Path(path) => path.name == *name,
                Expr::Variable(path) => path.name == *name,
                _ => false,
            })
        };
        let mut variable = SmolStr::new_static("element");
        while is_taken(&variable) {
            variable = format_smolstr!("{variable}_");
        }
        let mut element =
            Expr::Variable(Box::new(AttributePath { name: variable.clone(), steps: [].into() }));
        self.cast_all([&mut element, &mut time])?;
        self.add_level()?;
        let condition = Expr::Compare(Comparison::Eq, Box::new([element, time]));
        Ok(Expr::Quantified(Box::new(Quantified { every: false, variable, array, condition })))
    }

    /// An interval is added to a time, and a time is subtracted from a time.
    pub(super) fn arithmetic(
        &mut self,
        operator: Operator,
        mut operands: [Expr; 2],
        span: Range<usize>,
    ) -> Result<Expr> {
        if operator == Operator::Add && operands[0].is_interval() && !operands[1].is_interval() {
            operands.reverse();
        }
        let [left, right] = &mut operands;
        let is_sum = matches!(operator, Operator::Add | Operator::Subtract);
        if is_sum && right.is_interval() && !left.is_interval() && !is_difference(left) {
            self.cast_all([left])?;
            return Ok(Expr::Shift(operator, Box::new(operands)));
        }
        // A number beside a time could be seconds as well as a time.
        let is_fit = |it: &Expr| may_read_as_time(it) && it.known_type() != Some(Type::Number);
        // The bounds of a join may spell their durations as text.
        let is_text = |it: &Expr| matches!(it, Expr::Literal(Literal::String(_)));
        if !operands.iter().any(Expr::may_be_time) {
            self.measure_differences(&mut operands)?;
        } else if operator == Operator::Subtract && operands.iter().all(is_fit) {
            self.cast_all(&mut operands)?;
        } else if self.embedding.is_none() || !operands.iter().any(is_text) {
            let hint = "add or subtract an interval, as in `t + INTERVAL 5 MINUTE`";
            self.warn(span, "this arithmetic on a time is always unknown".into(), hint);
        }
        Ok(Expr::Arithmetic(operator, Box::new(operands)))
    }

    /// Beside an interval, `b - a` is a difference of times, whatever unit they count in.
    fn measure_differences(&mut self, operands: &mut [Expr]) -> Result<()> {
        if !operands.iter().any(Expr::is_interval) {
            return Ok(());
        }
        for operand in operands {
            let difference = match operand {
                Expr::Call(Function::Abs, arguments) => &mut arguments[0],
                _ => operand,
            };
            if let Expr::Arithmetic(Operator::Subtract, sides) = difference
                && sides.iter().all(|side| side.known_type().is_none())
            {
                self.cast_all(&mut **sides)?;
            }
        }
        Ok(())
    }

    fn cast_all<'e>(&mut self, operands: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        let mut has_grown = false;
        for operand in operands {
            if matches!(operand.known_type(), Some(Type::Time | Type::Null)) {
                continue;
            }
            let zoned = match &*operand {
                Expr::Literal(Literal::String(text)) => time::from_zoned_text(text),
                _ => None,
            };
            has_grown |= zoned.is_none();
            *operand = match zoned {
                Some(time) => Expr::Literal(Literal::Time(time)),
                None => mem::replace(operand, Expr::Literal(Literal::Null)).into_time(),
            };
        }
        if has_grown { self.add_level() } else { Ok(()) }
    }

    fn setting<T, E: std::fmt::Display>(
        &mut self,
        read: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<T> {
        let token = self.token;
        self.expect(Kind::String, "text in single quotes")?;
        read(&unquote(self.text(token))).map_err(|cause| self.error(token.span(), cause))
    }
}

/// Text with the year last is left to the survey, since a command's format may yet read it.
fn is_nearly_time(expr: &Expr) -> bool {
    let Expr::Literal(literal @ Literal::String(text)) = expr else { return false };
    Look::of(text) == Some(Look::YearFirst) && !literal.reads_as_time()
}

fn may_read_as_time(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(literal) => *literal == Literal::Null || literal.reads_as_time(),
        _ => expr.known_type() != Some(Type::Bool) && !expr.is_interval() && !is_difference(expr),
    }
}

/// Whether it is the seconds between two times.
fn is_difference(expr: &Expr) -> bool {
    matches!(expr, Expr::Arithmetic(Operator::Subtract, sides) if sides.iter().all(Expr::may_be_time))
}
