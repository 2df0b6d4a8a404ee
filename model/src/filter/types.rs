//! The types of values, and what can be told of them before there is an event.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ast::{CastType, EnvelopeName, Expr, Function, Literal, Operator};

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names of the variants say it all")]
pub enum Type {
    Null,
    Bool,
    Number,
    String,
    Time,
    Bytes,
    Array,
    Object,
}

impl Type {
    /// The cast that gives this type, if there is one.
    pub(super) fn cast(self) -> Option<CastType> {
        match self {
            Self::Number => Some(CastType::Float),
            Self::String => Some(CastType::String),
            Self::Bool => Some(CastType::Bool),
            Self::Time => Some(CastType::Time),
            _ => None,
        }
    }
}

/// Completes "x is ...".
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Bool => "a boolean",
            Self::Number => "a number",
            Self::String => "text",
            Self::Time => "a time",
            Self::Bytes => "bytes",
            Self::Array => "an array",
            Self::Object => "an object",
        })
    }
}

impl Expr {
    /// The type that the value has unless it is null; `None` if that depends on the event.
    pub fn known_type(&self) -> Option<Type> {
        use Function::*;
        Some(match self {
            Self::Path(_) | Self::Variable(_) => return None,
            Self::Call(Coalesce, arguments) => return shared_type(arguments.iter()),
            Self::Case(case) => {
                let results = case.branches.iter().map(|[_, then]| then);
                return shared_type(results.chain([&case.otherwise]));
            }
            Self::Literal(Literal::Null) => Type::Null,
            Self::Literal(Literal::Time(_))
            | Self::Envelope(EnvelopeName::Time)
            | Self::TimeCast(..)
            | Self::Shift(..)
            | Self::Cast(_, CastType::Time) => Type::Time,
            Self::Literal(Literal::Number(_))
            | Self::Arithmetic(..)
            | Self::Interval(_)
            | Self::Negate(_)
            | Self::Cast(_, CastType::Int | CastType::Float)
            | Self::Call(Length | Abs | Round | Distance, _) => Type::Number,
            Self::Literal(Literal::String(_))
            | Self::Envelope(_)
            | Self::Concat(_)
            | Self::Cast(_, CastType::String)
            | Self::Call(Lower | Upper, _) => Type::String,
            Self::Literal(Literal::Bool(_))
            | Self::And(_)
            | Self::Or(_)
            | Self::Not(_)
            | Self::Compare(..)
            | Self::Between(_)
            | Self::InSet(..)
            | Self::InList(..)
            | Self::InArray(_)
            | Self::Like(..)
            | Self::Regexp(..)
            | Self::ComputedPattern(..)
            | Self::IsNull(_)
            | Self::IsMissing(_)
            | Self::Quantified(_)
            | Self::Cast(_, CastType::Bool)
            | Self::Call(InCidr | HasWords | HasPhrase | InPolygon, _) => Type::Bool,
        })
    }

    /// Whether some event might make the value a time.
    pub(super) fn may_be_time(&self) -> bool {
        match self {
            Self::Call(Function::Coalesce, arguments) => arguments.iter().any(Self::may_be_time),
            Self::Case(case) => {
                case.otherwise.may_be_time()
                    || case.branches.iter().any(|[_, then]| then.may_be_time())
            }
            _ => self.known_type() == Some(Type::Time),
        }
    }

    /// Whether it is an `INTERVAL`, or a multiple or sum of them.
    pub(super) fn is_interval(&self) -> bool {
        match self {
            Self::Interval(_) => true,
            Self::Negate(operand) => operand.is_interval(),
            Self::Arithmetic(operator, operands) => {
                let [left, right] = operands.each_ref().map(Self::is_interval);
                match operator {
                    Operator::Add | Operator::Subtract => left && right,
                    Operator::Multiply => left != right,
                    Operator::Divide => left && !right,
                    Operator::Remainder => left,
                }
            }
            _ => false,
        }
    }

    /// Whether some event might make the value true or false.
    pub(super) fn may_be_boolean(&self) -> bool {
        match self {
            Self::Call(Function::Coalesce, arguments) => arguments.iter().any(Self::may_be_boolean),
            Self::Case(case) => {
                case.otherwise.may_be_boolean()
                    || case.branches.iter().any(|[_, then]| then.may_be_boolean())
            }
            _ => matches!(self.known_type(), None | Some(Type::Bool)),
        }
    }
}

fn shared_type<'a>(choices: impl Iterator<Item = &'a Expr>) -> Option<Type> {
    let mut types = choices.map(Expr::known_type).filter(|&known| known != Some(Type::Null));
    let first = types.next().unwrap_or(Some(Type::Null));
    first.filter(|_| types.all(|other| other == first))
}
