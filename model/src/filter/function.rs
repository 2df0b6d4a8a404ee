//! Functions and casts on values already computed. `None` is unknown.

use std::borrow::Cow;

use jiff::Timestamp;

use super::arithmetic;
use super::ast::{CastType, Function};
use super::datum::Datum;
use crate::time::Reading;
use crate::{MAX_EVENT_BYTES, Number};

pub fn call<'a>(function: Function, first: Datum<'a>, second: Option<Datum>) -> Option<Datum<'a>> {
    let count = |count: usize| Datum::Number(Number::from(count as u64));
    Some(match (function, first) {
        (_, Datum::Null) => return None,
        (Function::Lower, Datum::String(text)) => {
            Datum::String(change_case(text, u8::is_ascii_uppercase, str::to_lowercase))
        }
        (Function::Upper, Datum::String(text)) => {
            Datum::String(change_case(text, u8::is_ascii_lowercase, str::to_uppercase))
        }
        (Function::Length, Datum::String(text)) => count(text.chars().count()),
        (Function::Length, Datum::Bytes(bytes)) => count(bytes.len()),
        (Function::Length, Datum::Array(array)) => count(array.raw_values().count()),
        (Function::Length, Datum::Object(object)) => count(object.raw_names().count()),
        (Function::Abs, Datum::Number(number)) => {
            Datum::Number(number.max(arithmetic::negate(number)))
        }
        (Function::Round, Datum::Number(number)) => {
            let digits = second.map_or(Some(0), |digits| digits.as_number()?.as_integer())?;
            Datum::Number(arithmetic::round(number, digits)?)
        }
        _ => return None,
    })
}

/// Text longer than any event is unknown, or a short filter could demand gigabytes.
pub fn concat<'a>(left: Datum<'a>, right: Datum<'a>) -> Option<Datum<'a>> {
    let (left, right) = (to_text(left)?, to_text(right)?);
    (left.len() + right.len() <= MAX_EVENT_BYTES).then(|| Datum::String(left + right))
}

pub fn cast(value: Datum<'_>, to: CastType) -> Option<Datum<'_>> {
    Some(match to {
        CastType::String => Datum::String(to_text(value)?),
        CastType::Bool => Datum::Bool(to_bool(&value)?),
        CastType::Float => Datum::Number(Number::Float(to_number(&value)?.as_f64())),
        CastType::Int => {
            let number = to_number(&value)?;
            let truncated = || Number::Float(number.as_f64().trunc()).as_integer();
            Datum::Number(arithmetic::integer(number.as_integer().or_else(truncated)?))
        }
        CastType::Time => Datum::Time(to_time(&value, &Reading::default())?),
    })
}

pub fn to_time(value: &Datum<'_>, reading: &Reading) -> Option<Timestamp> {
    match value {
        Datum::Time(time) => Some(*time),
        Datum::String(text) => reading.text(text),
        Datum::Number(number) => reading.number(*number),
        _ => None,
    }
}

/// Allocates only if something may change.
fn change_case(
    text: Cow<'_, str>,
    changes: fn(&u8) -> bool,
    change: fn(&str) -> String,
) -> Cow<'_, str> {
    if text.bytes().any(|b| changes(&b) || !b.is_ascii()) { change(&text).into() } else { text }
}

fn to_text(value: Datum<'_>) -> Option<Cow<'_, str>> {
    Some(match value {
        Datum::String(text) => text,
        Datum::Bool(truth) => if truth { "true" } else { "false" }.into(),
        Datum::Number(number) => match number.as_integer() {
            Some(exact) => exact.to_string().into(),
            None => format!("{:?}", number.as_f64()).into(),
        },
        Datum::Time(time) => time.to_string().into(),
        Datum::Bytes(bytes) => str::from_utf8(bytes).ok()?.into(),
        Datum::Null | Datum::Array(_) | Datum::Object(_) => return None,
    })
}

fn to_number(value: &Datum) -> Option<Number> {
    match value {
        Datum::Number(number) => Some(*number),
        Datum::Bool(truth) => Some(Number::Int((*truth).into())),
        Datum::String(text) => match text.trim().parse() {
            Ok(exact) => Some(arithmetic::integer(exact)),
            Err(_) => arithmetic::float(text.trim().parse().ok()?),
        },
        Datum::Time(time) => arithmetic::float(time.as_duration().as_secs_f64()),
        _ => None,
    }
}

fn to_bool(value: &Datum) -> Option<bool> {
    match value {
        Datum::String(text) if text.trim().eq_ignore_ascii_case("true") => Some(true),
        Datum::String(text) if text.trim().eq_ignore_ascii_case("false") => Some(false),
        _ => match to_number(value)?.as_integer()? {
            0 => Some(false),
            1 => Some(true),
            _ => None,
        },
    }
}
