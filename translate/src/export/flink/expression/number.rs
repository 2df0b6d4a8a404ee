//! Arithmetic. Flink's own wraps around, divides integers as integers, and has infinities.

use bfsiena_model::Number;
use bfsiena_model::ast::{Expr, Literal, Operator};

use super::super::refusal::{Refusal, Result};
use super::super::syntax::bare;
use super::super::time;
use super::super::value::{Type, Value};
use super::{Scope, check_size};

/// Rust's syntax of a float. Java's has more, such as `1d` and `0x1p3`.
const FLOAT: &str = r"'(?U)^\s*([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)\s*$'";
const INTEGER: &str = r"'(?U)^\s*([+-]?[0-9]{1,19})\s*$'";

pub fn literal(number: Number) -> Value {
    match number {
        Number::Int(n) => Value::new(Type::Int, n.to_string()),
        Number::UInt(n) => Value::new(Type::String, format!("'{n}'")).widened(&Type::Wide),
        // Without an exponent it would be a decimal.
        _ => Value::new(Type::Float, format!("{:E}", number.as_f64())),
    }
}

pub fn arithmetic(scope: Scope, expr: &Expr) -> Result<Value> {
    let (value, may_overflow) = unchecked(scope, expr)?;
    Ok(if may_overflow { finite(&value) } else { value })
}

pub fn abs(number: Value) -> Value {
    let number = wide(number);
    Value::new(number.ty, format!("ABS({})", bare(&number.sql)))
}

pub fn round(expr: &Expr, number: Value, digits: Option<&Expr>) -> Result<Value> {
    let digits = match digits {
        None => 0,
        Some(Expr::Literal(Literal::Number(Number::Int(digits @ -18..=18)))) => *digits,
        Some(_) => return Err(Refusal::of(expr, "its digits must be a constant from -18 to 18")),
    };
    let scale = format!("1E{}", digits.abs());
    // Flink rounds the float's decimal spelling, which agrees with the engine only at 0 digits.
    Ok(match (&number.ty, digits) {
        (Type::Float, 0) => Value::new(Type::Float, format!("ROUND({number}, 0)")),
        (Type::Float, ..0) => {
            Value::new(Type::Float, format!("(ROUND({number} / {scale}, 0) * {scale})"))
        }
        (Type::Float, _) => {
            Value::new(Type::Float, format!("(ROUND({number} * {scale}, 0) / {scale})"))
        }
        (_, 0..) => number,
        _ => Value::new(Type::Wide, format!("ROUND({}, {digits})", wide(number))),
    })
}

/// Of a boolean, a number or text.
pub fn to_float(value: Value) -> Value {
    match value.ty {
        Type::Bool => to_int(value).widened(&Type::Float),
        Type::String => {
            let digits = Value::new(Type::String, format!("REGEXP_EXTRACT({value}, {FLOAT}, 1)"));
            finite(&digits.widened(&Type::Float))
        }
        _ => value.widened(&Type::Float),
    }
}

/// Of a boolean, a number or text.
pub fn to_int(value: Value) -> Value {
    match value.ty {
        Type::Bool => {
            Value::new(Type::Int, format!("CASE WHEN {value} THEN 1 WHEN NOT {value} THEN 0 END"))
        }
        Type::Float => {
            let whole = format!("CASE WHEN {value} < 0 THEN CEIL({value}) ELSE FLOOR({value}) END");
            let fits =
                format!("{value} >= {:E} AND {value} < {:E}", i64::MIN as f64, u64::MAX as f64);
            Value::new(
                Type::Wide,
                format!("CASE WHEN {fits} THEN CAST({whole} AS {}) END", Type::Wide),
            )
        }
        Type::String => {
            let exact = format!("CAST(REGEXP_EXTRACT({value}, {INTEGER}, 1) AS {})", Type::Wide);
            Value::new(Type::Wide, format!("COALESCE({exact}, {})", to_int(to_float(value))))
        }
        _ => value,
    }
}

/// The value, and whether it may be infinite or NaN. Those stay so through all but a division by
/// them, so one check at the end is enough.
fn unchecked(scope: Scope, expr: &Expr) -> Result<(Value, bool)> {
    let (operator, [left, right]) = match expr {
        Expr::Arithmetic(operator, operands) => (*operator, &**operands),
        Expr::Negate(operand) => {
            return Ok(match unchecked(scope, operand)? {
                (number, may_overflow) if number.ty.is_number() => {
                    let number = wide(number);
                    (Value::new(number.ty.clone(), format!("(- {number})")), may_overflow)
                }
                _ => (Value::null(Type::Null), false),
            });
        }
        _ => return Ok((scope.value(expr)?, false)),
    };
    let divides = matches!(operator, Operator::Divide | Operator::Remainder);
    let a = unchecked(scope, left)?.0;
    let b = if divides { scope.value(right)? } else { unchecked(scope, right)?.0 };
    if operator == Operator::Subtract && a.ty == Type::Time && b.ty == Type::Time {
        return Ok((time::seconds_between(&b, &a), false));
    }
    let common = a.ty.common(&b.ty).filter(|_| a.ty.is_number() && b.ty.is_number());
    let Some(common) = common else { return Ok((Value::null(Type::Null), false)) };
    let (ty, symbol) = match (operator, &common) {
        (Operator::Remainder, Type::Float) => {
            return Err(Refusal::of(expr, "Flink has no remainder of floats"));
        }
        (Operator::Remainder, _) => (common.clone(), "%"),
        (Operator::Divide, _) => (Type::Float, "/"),
        (Operator::Add, _) => (wider(&common), "+"),
        (Operator::Subtract, _) => (wider(&common), "-"),
        (Operator::Multiply, _) => (wider(&common), "*"),
    };
    let (a, b) = (a.widened(&ty), b.widened(&ty));
    let sql = match (divides, right) {
        (true, Expr::Literal(Literal::Number(n))) if n.as_f64() == 0.0 => {
            return Ok((Value::null(Type::Null), false));
        }
        (false, _) | (_, Expr::Literal(_)) => format!("({a} {symbol} {b})"),
        // With NULLIF, a divisor that the planner finds to be zero would crash it.
        _ => format!("CASE WHEN {b} <> 0 THEN {a} {symbol} {b} END"),
    };
    check_size(&sql)?;
    Ok((Value::new(ty, sql), common == Type::Float))
}

fn finite(float: &Value) -> Value {
    let sql = format!("CASE WHEN ABS({}) <= {:E} THEN {float} END", bare(&float.sql), f64::MAX);
    Value::new(Type::Float, sql)
}

fn wider(ty: &Type) -> Type {
    if *ty == Type::Int { Type::Wide } else { ty.clone() }
}

fn wide(number: Value) -> Value {
    let ty = wider(&number.ty);
    number.widened(&ty)
}
