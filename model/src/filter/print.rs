//! Writes trees as text that parses back to the same tree.

use std::fmt::{self, Display, Formatter};

use super::ast::{
    AttributePath, Call, Case, Comparison, Expr, Literal, Operator, PatternSyntax, Quantified, Step,
};
use super::lexer::is_word;
use super::parser::Precedence;
use crate::{Number, time};

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(literal) => literal.fmt(f),
            Self::Path(path) => path.fmt(f),
            Self::Variable(path) => path.fmt(f),
            Self::Envelope(name) => f.write_str(name.name()),
            Self::Or(operands) => {
                join(f, operands.iter().map(|x| x.within(Precedence::And)), " OR ")
            }
            Self::And(operands) => {
                join(f, operands.iter().map(|x| x.within(Precedence::Not)), " AND ")
            }
            Self::Not(operand) if operand.has_negated_form() => operand.predicate(f, "NOT "),
            Self::Not(operand) => write!(f, "NOT {}", operand.within(Precedence::Not)),
            Self::Quantified(quantified) => quantified.fmt(f),
            // The seconds have been worked out, and must still read as an interval.
            Self::Shift(operator, operands) if !operands[1].is_interval() => {
                let (time, seconds) =
                    (operands[0].within(Precedence::Sum), operands[1].within(Precedence::Sign));
                write!(f, "{time} {operator} INTERVAL '1s' * {seconds}")
            }
            Self::Arithmetic(operator, operands) | Self::Shift(operator, operands) => {
                let (left, right) = operator.precedence();
                write!(f, "{} {operator} {}", operands[0].within(left), operands[1].within(right))
            }
            Self::Interval(length) => interval(f, length.as_micros()),
            // Two minus signs in a row would start a comment.
            Self::Negate(operand) if matches!(**operand, Self::Literal(_)) => {
                write!(f, "-({operand})")
            }
            Self::Negate(operand) => write!(f, "-{}", operand.within(Precedence::Operand)),
            Self::Concat(operands) => {
                write!(f, "{} || {}", operands[0].operand(), operands[1].within(Precedence::Sum))
            }
            Self::Cast(operand, to) => write!(f, "CAST({operand} AS {})", to.name()),
            Self::TimeCast(operand, reading) => {
                write!(f, "CAST({operand} AS time")?;
                if let Some(format) = &reading.format {
                    write!(f, " FORMAT {}", text(&format.to_string()))?;
                }
                if let Some(zone) = &reading.zone {
                    write!(f, " AT TIME ZONE {}", text(&time::zone_name(zone)))?;
                }
                f.write_str(")")
            }
            Self::Case(case) => case.fmt(f),
            Self::Call(function, arguments) => write!(f, "{}{}", function.name(), list(arguments)),
            Self::Compare(comparison, operands) => {
                write!(f, "{} {comparison} {}", operands[0].operand(), operands[1].operand())
            }
            _ => self.predicate(f, ""),
        }
    }
}

impl Expr {
    /// Whether `NOT` goes inside it, as in `x NOT IN (1)`.
    pub(super) fn has_negated_form(&self) -> bool {
        !matches!(self, Self::Compare(..) | Self::Not(_))
            && matches!(self.precedence(), Precedence::Is | Precedence::Compare)
    }

    fn predicate(&self, f: &mut Formatter<'_>, not: &str) -> fmt::Result {
        match self {
            Self::Between(operands) => {
                let [value, low, high] = operands.each_ref().map(Self::operand);
                write!(f, "{value} {not}BETWEEN {low} AND {high}")
            }
            Self::InSet(value, set) => write!(f, "{} {not}IN {}", value.operand(), list(set)),
            Self::InList(value, items) => write!(f, "{} {not}IN {}", value.operand(), list(items)),
            Self::InArray(operands) => {
                write!(f, "{} {not}IN {}", operands[0].operand(), operands[1])
            }
            Self::Like(value, like) => {
                let syntax =
                    PatternSyntax::Like { ignore_case: like.ignore_case, escape: like.escape };
                write!(f, "{} {not}{}", value.operand(), pattern(syntax, text(&like.source)))
            }
            Self::Regexp(value, regexp) => {
                write!(f, "{} {not}REGEXP {}", value.operand(), text(&regexp.source))
            }
            Self::ComputedPattern(syntax, operands) => {
                write!(
                    f,
                    "{} {not}{}",
                    operands[0].operand(),
                    pattern(*syntax, operands[1].operand())
                )
            }
            Self::IsNull(value) => write!(f, "{} IS {not}NULL", value.operand()),
            Self::IsMissing(value) => write!(f, "{value} IS {not}MISSING"),
            _ => write!(f, "{not}({self})"),
        }
    }

    /// As an operand of a comparison.
    fn operand(&self) -> impl Display {
        self.within(Precedence::Concat)
    }

    /// In parentheses if it binds more loosely than `context`.
    fn within(&self, context: Precedence) -> impl Display {
        fmt::from_fn(move |f| match self.precedence() < context {
            true => write!(f, "({self})"),
            false => self.fmt(f),
        })
    }

    pub(super) fn precedence(&self) -> Precedence {
        match self {
            Self::Or(_) => Precedence::Or,
            Self::And(_) => Precedence::And,
            Self::Not(_) => Precedence::Not,
            Self::IsNull(_) | Self::IsMissing(_) => Precedence::Is,
            Self::Compare(..)
            | Self::Between(_)
            | Self::InSet(..)
            | Self::InList(..)
            | Self::InArray(_)
            | Self::Like(..)
            | Self::Regexp(..)
            | Self::ComputedPattern(..) => Precedence::Compare,
            Self::Concat(_) => Precedence::Concat,
            Self::Arithmetic(operator, _) | Self::Shift(operator, _) => operator.precedence().0,
            Self::Negate(_) => Precedence::Sign,
            _ => Precedence::Operand,
        }
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(truth) => f.write_str(if *truth { "TRUE" } else { "FALSE" }),
            Self::Number(Number::Int(n)) => write!(f, "{n}"),
            Self::Number(Number::UInt(n)) => write!(f, "{n}"),
            // `Debug` keeps a point or an exponent, without which it would be read as an integer.
            Self::Number(Number::Float(n)) => write!(f, "{n:?}"),
            Self::String(contents) => text(contents).fmt(f),
            Self::Time(time) => write!(f, "TIMESTAMP '{time}'"),
        }
    }
}

impl Display for AttributePath {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        name(&self.name).fmt(f)?;
        self.steps.iter().try_for_each(|step| step.fmt(f))
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(key) => write!(f, ".{}", name(key)),
            Self::Index(index) => write!(f, "[{index}]"),
        }
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Eq => "=",
            Self::Ne => "<>",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        })
    }
}

impl Display for Operator {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        })
    }
}

impl Display for Quantified {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { every, variable, array, condition } = self;
        let keyword = if *every { "EVERY" } else { "ANY" };
        let variable =
            quoted_unless(is_word(variable) && !variable.eq_ignore_ascii_case("END"), variable);
        write!(f, "{keyword} {variable} IN {array} SATISFIES {condition} END")
    }
}

impl Display for Case {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("CASE")?;
        if let Some(subject) = &self.subject {
            // Without the parentheses, an attribute named `when` would start a branch.
            write!(f, " ({subject})")?;
        }
        for [when, then] in &self.branches {
            write!(f, " WHEN {when} THEN {then}")?;
        }
        if self.otherwise != Expr::Literal(Literal::Null) {
            write!(f, " ELSE {}", self.otherwise)?;
        }
        f.write_str(" END")
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}", self.name, if self.is_distinct { "DISTINCT " } else { "" })?;
        match self.arguments.first().map(Expr::to_string) {
            None => f.write_str("*")?,
            // An attribute of that name must not be taken for the keyword.
            Some(first) if first.to_ascii_lowercase().starts_with("distinct") => {
                write!(f, "({first})")?;
            }
            Some(first) => f.write_str(&first)?,
        }
        self.arguments.iter().skip(1).try_for_each(|argument| write!(f, ", {argument}"))?;
        f.write_str(")")
    }
}

/// A name, in double quotes if it needs them.
pub fn name(name: &str) -> impl Display {
    quoted_unless(is_word(name), name)
}

/// A string literal.
pub fn text(contents: &str) -> impl Display {
    fmt::from_fn(move |f| write!(f, "'{}'", contents.replace('\'', "''")))
}

/// `(a, b, c)`.
pub fn list(items: &[impl Display]) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_str("(")?;
        join(f, items.iter(), ", ")?;
        f.write_str(")")
    })
}

/// In the largest unit that divides it.
fn interval(f: &mut Formatter<'_>, mut count: u128) -> fmt::Result {
    let mut unit = "us";
    for (factor, larger) in [(1000, "ms"), (1000, "s"), (60, "m"), (60, "h"), (24, "d")] {
        if !count.is_multiple_of(factor) {
            break;
        }
        (count, unit) = (count / factor, larger);
    }
    write!(f, "INTERVAL '{count}{unit}'")
}

fn quoted_unless(bare: bool, name: &str) -> impl Display {
    fmt::from_fn(move |f| match bare {
        true => f.write_str(name),
        false => write!(f, "\"{}\"", name.replace('"', "\"\"")),
    })
}

fn pattern(syntax: PatternSyntax, pattern: impl Display) -> impl Display {
    fmt::from_fn(move |f| match syntax {
        PatternSyntax::Regexp => write!(f, "REGEXP {pattern}"),
        PatternSyntax::Like { ignore_case, escape } => {
            write!(f, "{} {pattern}", if ignore_case { "ILIKE" } else { "LIKE" })?;
            escape.map_or(Ok(()), |c| write!(f, " ESCAPE {}", text(&c.to_string())))
        }
    })
}

fn join(
    f: &mut Formatter<'_>,
    items: impl Iterator<Item = impl Display>,
    separator: &str,
) -> fmt::Result {
    items
        .enumerate()
        .try_for_each(|(i, item)| write!(f, "{}{item}", if i > 0 { separator } else { "" }))
}
