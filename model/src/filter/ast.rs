//! The syntax tree of filters.
//!
//! Negated forms have no nodes of their own: `x NOT IN (..)` is `Not(InSet(..))`, and likewise for
//! `BETWEEN`, `LIKE` and `IS`. Equal trees give equal results on every event. A parsed tree is at
//! most [`MAX_FILTER_DEPTH`](crate::MAX_FILTER_DEPTH) levels deep, so code may recurse over it.
//!
//! Where a value is read as a time without `CAST`, the parser has put the cast in.

use std::cmp::Ordering;
use std::time::Duration;

pub use jiff::Timestamp;
pub use smol_str::SmolStr;

pub use super::error::abridge;
pub use super::network::{Address, Network};
pub use super::parser::{Cursor, Notes, Spanned, Term};
pub use super::path::{AttributePath, Step};
pub use super::pattern::Pattern;
pub use super::place::{Area, Bounds, Point};
pub use super::regexp::Regexp;
pub use super::text::{
    LikePattern, Need, Needle, NeedleKind, Needs, Place, Words, fold, spaced_words,
};
use super::{FilterError, parser};
use crate::Number;
use crate::time::Reading;

/// A condition or a value. A condition is true, false or unknown, and unknown is null.
///
/// A value that stands as a condition is unknown unless it is a boolean: a bare `x` is true just
/// when `x = TRUE` is, and `NOT x` just when `x = FALSE` is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A constant. The sign of a number is part of it.
    Literal(Literal),
    /// A value in the event's attributes.
    Path(AttributePath),
    /// A value in the event's envelope.
    Envelope(EnvelopeName),
    /// A path whose first name is the variable of an enclosing [`Quantified`].
    Variable(Box<AttributePath>),
    /// Two or more conditions, none of them an `And`.
    And(Box<[Expr]>),
    /// Two or more conditions, none of them an `Or`.
    Or(Box<[Expr]>),
    /// Swaps true and false.
    Not(Box<Expr>),
    /// `[left, right]`, as written: a literal may be on either side, but is never null.
    Compare(Comparison, Box<[Expr; 2]>),
    /// `[value, low, high]`: the same as `value >= low AND value <= high`.
    Between(Box<[Expr; 3]>),
    /// `IN` with a list of constants: sorted, distinct, at least one, and none of them null.
    InSet(Box<Expr>, Box<[Literal]>),
    /// `IN` with any other list.
    InList(Box<Expr>, Box<[Expr]>),
    /// `[value, array]`, as in `'x' IN tags`.
    InArray(Box<[Expr; 2]>),
    /// `LIKE` or `ILIKE` with a constant pattern. False for a value that is not text.
    Like(Box<Expr>, Box<LikePattern>),
    /// `REGEXP` with a constant pattern. False for a value that is not text.
    Regexp(Box<Expr>, Box<Regexp>),
    /// `[value, pattern]`, where the pattern is not a constant.
    ComputedPattern(PatternSyntax, Box<[Expr; 2]>),
    /// Null, absent or unknown. Never unknown itself.
    IsNull(Box<Expr>),
    /// Absent; the operand is a `Path`, `Envelope` or `Variable`. Never unknown.
    IsMissing(Box<Expr>),
    /// `ANY` or `EVERY`.
    Quantified(Box<Quantified>),
    /// `[left, right]`.
    Arithmetic(Operator, Box<[Expr; 2]>),
    /// Unary minus.
    Negate(Box<Expr>),
    /// `[left, right]` of `||`.
    Concat(Box<[Expr; 2]>),
    /// `CAST(value AS type)`.
    Cast(Box<Expr>, CastType),
    /// `CAST(value AS time)` with a `FORMAT`, a zone or both.
    TimeCast(Box<Expr>, Box<Reading>),
    /// `INTERVAL`, whose value is its number of seconds.
    Interval(Duration),
    /// `[time, seconds]`, added or subtracted.
    Shift(Operator, Box<[Expr; 2]>),
    /// `CASE`.
    Case(Box<Case>),
    /// A function with a number of arguments that it accepts.
    Call(Function, Box<[Expr]>),
}

impl Expr {
    /// Parses the whole of `text` as an expression of any type.
    pub fn parse(text: &str) -> Result<Self, FilterError> {
        parser::parse_value(text)
    }
}

/// A constant. Numbers are equal by value, and the order across types serves only for sorting.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Literal {
    /// `NULL`.
    Null,
    /// `TRUE` or `FALSE`.
    Bool(bool),
    /// An integer or a float.
    Number(Number),
    /// `'text'`.
    String(SmolStr),
    /// `TIMESTAMP '..'` with a zone. Without one it is a cast of the text, so that a query can
    /// supply its own.
    Time(Timestamp),
}

/// The names that start with `$`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EnvelopeName {
    /// `$time`, a time.
    Time,
    /// `$publisher`, text.
    Publisher,
    /// `$user`, text.
    User,
    /// `$topic`, text.
    Topic,
}

/// Unknown if an operand is null. Otherwise `Ne` is the opposite of `Eq`, and the four orderings
/// are false unless the operands are both numbers, both strings or both times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    Ne,
    /// `<`
    Lt,
    /// `<=`
    Le,
    /// `>`
    Gt,
    /// `>=`
    Ge,
}

impl Comparison {
    /// The comparison that says the same with its operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Eq | Self::Ne => self,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
        }
    }

    /// Whether it holds between operands that stand in this order.
    #[inline]
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::Le => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::Ge => order.is_ge(),
        }
    }
}

/// How the text of a pattern is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PatternSyntax {
    /// `LIKE` or `ILIKE`.
    Like {
        /// True for `ILIKE`.
        ignore_case: bool,
        /// The character after `ESCAPE`.
        escape: Option<char>,
    },
    /// `REGEXP`.
    Regexp,
}

/// `ANY variable IN array SATISFIES condition END`, or the same with `EVERY`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantified {
    /// True for `EVERY`.
    pub every: bool,
    /// The name that stands for each element in turn.
    pub variable: SmolStr,
    /// The elements.
    pub array: Expr,
    /// What an element must satisfy.
    pub condition: Expr,
}

/// An arithmetic operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
    /// `%`
    Remainder,
}

/// What `CAST` converts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastType {
    /// `string`
    String,
    /// `int`
    Int,
    /// `float`
    Float,
    /// `bool`
    Bool,
    /// `time`
    Time,
}

/// `CASE [subject] WHEN .. THEN .. [ELSE ..] END`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    /// What each `WHEN` is compared with. Without it, each is a condition.
    pub subject: Option<Expr>,
    /// `[when, then]`, at least one.
    pub branches: Box<[[Expr; 2]]>,
    /// The `ELSE` value, by default null.
    pub otherwise: Expr,
}

/// A built-in function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// `lower(text)`
    Lower,
    /// `upper(text)`
    Upper,
    /// `length(value)`
    Length,
    /// `abs(number)`
    Abs,
    /// `round(number [, digits])`
    Round,
    /// `coalesce(value, ..)`
    Coalesce,
    /// `in_cidr(address, network)`
    InCidr,
    /// `has_words(text, words)`
    HasWords,
    /// `has_phrase(text, words)`
    HasPhrase,
    /// `distance(lat, lon, lat2, lon2)`
    Distance,
    /// `in_polygon(lat, lon, polygon)`
    InPolygon,
}

/// A call of something other than a [`Function`], such as an aggregate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// In lower case.
    pub name: String,
    /// Whether `DISTINCT` precedes the arguments.
    pub is_distinct: bool,
    /// Empty for `(*)` and `()`.
    pub arguments: Vec<Expr>,
}

impl Call {
    /// Reads text such as `count(*)`, `count(DISTINCT x)` or `approx_quantile(x, 0.9)`.
    pub fn parse(text: &str) -> Result<Self, FilterError> {
        parser::parse_call(text)
    }
}
