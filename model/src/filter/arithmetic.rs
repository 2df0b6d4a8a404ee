//! Arithmetic that is exact on whole numbers. Results depend on the operands' values alone, never
//! on whether they were written as integers or floats. `None` is unknown.

use jiff::{SignedDuration, Timestamp};

use super::ast::Operator;
use crate::Number;

pub fn apply(operator: Operator, left: Number, right: Number) -> Option<Number> {
    if let (Some(a), Some(b)) = (left.as_integer(), right.as_integer()) {
        let exact = match operator {
            Operator::Add => Some(a + b),
            Operator::Subtract => Some(a - b),
            Operator::Multiply => a.checked_mul(b),
            Operator::Divide => (a.checked_rem(b)? == 0).then(|| a / b),
            Operator::Remainder => a.checked_rem(b),
        };
        if let Some(exact) = exact {
            return Some(integer(exact));
        }
    }
    float(inexact(operator, left.as_f64(), right.as_f64()))
}

#[inline]
pub fn inexact(operator: Operator, a: f64, b: f64) -> f64 {
    match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        Operator::Remainder => a % b,
    }
}

/// A length of time as a number, which is whole if it can be.
pub fn seconds(nanos: i128) -> Number {
    if nanos % 1_000_000_000 == 0 {
        return integer(nanos / 1_000_000_000);
    }
    // Centuries of microseconds fit a float exactly, so this is the float that their decimals give.
    Number::Float((nanos / 1_000) as f64 / 1e6 + (nanos % 1_000) as f64 / 1e9)
}

/// Adds or subtracts seconds, to the microsecond.
pub fn shift(time: Timestamp, operator: Operator, seconds: Number) -> Option<Timestamp> {
    let micros = (seconds.as_f64() * 1e6).round();
    let micros = if operator == Operator::Subtract { -micros } else { micros };
    time.checked_add(SignedDuration::from_micros(micros as i64)).ok()
}

pub fn negate(number: Number) -> Number {
    number.as_integer().map_or(Number::Float(-number.as_f64()), |exact| integer(-exact))
}

/// Rounds half away from zero, to `digits` after the point, or before it if negative.
pub fn round(number: Number, digits: i128) -> Option<Number> {
    let digits = digits.clamp(-308, 308) as i32;
    match number.as_integer() {
        Some(_) if digits >= 0 => Some(number),
        Some(exact) => {
            let unit = 10_i128.pow(digits.unsigned_abs().min(30));
            Some(integer((exact + exact.signum() * unit / 2) / unit * unit))
        }
        None => {
            let (value, scale) = (number.as_f64(), power_of_ten(digits.unsigned_abs()));
            if digits < 0 {
                return float((value / scale).round() * scale);
            }
            float((value * scale).round() / scale).or(Some(number))
        }
    }
}

/// The integer, or the nearest float if it needs more than 64 bits.
pub fn integer(exact: i128) -> Number {
    let fitting = i64::try_from(exact).map(Number::Int);
    fitting.or(u64::try_from(exact).map(Number::UInt)).unwrap_or(Number::Float(exact as f64))
}

pub fn float(value: f64) -> Option<Number> {
    value.is_finite().then_some(Number::Float(value))
}

/// Unlike `powi`, this gives the same bits on every platform, so brokers agree.
fn power_of_ten(exponent: u32) -> f64 {
    (0..exponent).fold(1.0, |power, _| power * 10.0)
}
