//! Reads the text of a cell as a number, a boolean or a time.

use std::net::Ipv4Addr;

use smallvec::SmallVec;

use super::error::excerpt;
use super::{ColumnType, DecimalMark};
use crate::time::Reading;
use crate::{EventError, Number, Value, Writer};

/// A number as a cell spells it.
#[derive(Clone, Copy)]
pub(super) struct Numeral {
    pub(super) value: Number,
    pub(super) mark: Option<DecimalMark>,
    /// As in `1,234` or `1.234`, where the mark might separate thousands.
    pub(super) mark_is_doubtful: bool,
    /// As in `007` or `+4930123456`: more a name than a quantity, and spoiled by conversion.
    pub(super) is_code: bool,
    /// As in `12E3`, which has no decimal mark and no sign in its exponent, and may be a code too.
    pub(super) has_bare_exponent: bool,
}

impl Numeral {
    /// Reads a number. Thousands may be separated only if the decimal mark is `given`; without one,
    /// either mark is taken.
    #[inline]
    pub(super) fn parse(cell: &str, given: Option<DecimalMark>) -> Option<Self> {
        let unsigned = cell.strip_prefix(['-', '+', '\u{2212}']).unwrap_or(cell);
        let has_plus = cell.starts_with('+');
        let (whole, rest) = unsigned.split_at(leading_digits(unsigned));
        let (groups, rest) = match given {
            Some(mark) if (1..=3).contains(&whole.len()) => split_groups(rest, mark),
            _ => ("", rest),
        };
        let mark = match rest.as_bytes().first() {
            None | Some(b'e' | b'E') if !whole.is_empty() => None,
            Some(b'.') if given != Some(DecimalMark::Comma) => Some(DecimalMark::Point),
            Some(b',') if given != Some(DecimalMark::Point) && !whole.is_empty() => {
                Some(DecimalMark::Comma)
            }
            _ => return None,
        };
        let is_integer = rest.is_empty();
        let value = if cell.is_ascii() && groups.is_empty() && mark != Some(DecimalMark::Comma) {
            parse_plain(cell, is_integer)?
        } else {
            let mut plain = SmallVec::<[u8; 64]>::new();
            plain.extend((unsigned.len() < cell.len() && !has_plus).then_some(b'-'));
            plain.extend(whole.bytes().chain(groups.bytes().filter(u8::is_ascii_digit)));
            plain.extend(rest.bytes().map(|byte| if byte == b',' { b'.' } else { byte }));
            parse_plain(str::from_utf8(&plain).ok()?, is_integer)?
        };
        let could_lead_groups = (1..=3).contains(&whole.len()) && !whole.starts_with('0');
        Some(Self {
            value,
            mark,
            mark_is_doubtful: could_lead_groups
                && rest.len() == 4
                && leading_digits(&rest[1..]) == 3,
            is_code: (whole.len() > 1 && whole.starts_with('0'))
                || (has_plus && is_integer && whole.len() >= 8),
            has_bare_exponent: matches!(rest.as_bytes(), [b'e' | b'E', b'0'..=b'9', ..]),
        })
    }
}

/// Whether the cell is one of the ways to write "no value" among numbers.
pub(super) fn is_missing(cell: &str) -> bool {
    ["NA", "N/A", "#N/A", "NaN", "null"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether the cell is what a computation that failed leaves among numbers.
pub(super) fn is_failed_number(cell: &str) -> bool {
    let unsigned = cell.strip_prefix(['-', '+']).unwrap_or(cell);
    ["inf", "infinity", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
        .iter()
        .any(|word| unsigned.eq_ignore_ascii_case(word))
}

pub(super) fn parse_bool(cell: &str) -> Option<bool> {
    let is_true = cell.eq_ignore_ascii_case("true");
    (is_true || cell.eq_ignore_ascii_case("false")).then_some(is_true)
}

/// Writes a cell as the type that it is told to have. False if it does not fit.
pub(super) fn write_as(
    to: ColumnType,
    cell: &str,
    mark: Option<DecimalMark>,
    times: &Reading,
    writer: &mut Writer,
) -> Result<bool, EventError> {
    let trimmed = cell.trim();
    let number = || {
        Numeral::parse(trimmed, mark)
            .filter(|n| n.mark.is_none() || n.mark == mark.or(Some(DecimalMark::Point)))
    };
    let rfc3339;
    let value = match to {
        ColumnType::String => Some(Value::String(cell)),
        _ if trimmed.is_empty() || is_missing(trimmed) => Some(Value::Null),
        ColumnType::Int | ColumnType::Float => {
            number().and_then(|numeral| convert(numeral.value, to)).map(Value::Number)
        }
        ColumnType::Bool => match trimmed {
            "0" | "1" => Some(Value::Bool(trimmed == "1")),
            _ => parse_bool(trimmed).map(Value::Bool),
        },
        ColumnType::Time => {
            rfc3339 = times.text(trimmed).map(|time| time.to_string());
            rfc3339.as_deref().map(Value::String)
        }
    };
    value.map_or(Ok(false), |value| writer.value(value).map(|()| true))
}

/// Gives a number the form of `to`, unless that would lose its fraction.
pub(super) fn convert(number: Number, to: ColumnType) -> Option<Number> {
    if to == ColumnType::Float {
        return Some(Number::Float(number.as_f64()));
    }
    let whole = number.as_integer()?;
    Some(i64::try_from(whole).map_or(Number::UInt(whole as u64), Number::Int))
}

/// Says that a cell is not of the type that it is told to have.
pub(super) fn misfit(column: &str, cell: &str, to: ColumnType, times: &Reading) -> String {
    let spelt = times.format.as_ref().map(|format| format!("a time in the format '{format}'"));
    let expected = match to {
        ColumnType::String => "text",
        ColumnType::Int => "an integer",
        ColumnType::Float => "a number",
        ColumnType::Bool => "true or false",
        ColumnType::Time => spelt.as_deref().unwrap_or(
            "a time like 2026-01-31 09:30 (day and month are never guessed); see --time-format",
        ),
    };
    let is_numeric = matches!(to, ColumnType::Int | ColumnType::Float);
    let needs_mark = is_numeric && fits_some_mark(cell) && cell.parse::<f64>().is_err();
    let hint = if needs_mark { "; see --decimal-mark" } else { "" };
    format!("{} in {} is not {expected}{hint}", excerpt(cell), excerpt(column))
}

/// Whether naming a decimal mark would make the cell a number.
pub(super) fn fits_some_mark(cell: &str) -> bool {
    [DecimalMark::Point, DecimalMark::Comma]
        .into_iter()
        .any(|mark| Numeral::parse(cell, Some(mark)).is_some())
}

/// The decimal mark that a number's separators of thousands leave, as in `4,779,736` or `1.234,5`.
pub(super) fn mark_left_by_groups(cell: &str) -> Option<DecimalMark> {
    let fits = |mark| Numeral::parse(cell, mark).is_some_and(|numeral| !numeral.is_code);
    match (fits(Some(DecimalMark::Point)), fits(Some(DecimalMark::Comma))) {
        _ if fits(None) || cell.parse::<Ipv4Addr>().is_ok() => None,
        (true, false) => Some(DecimalMark::Point),
        (false, true) => Some(DecimalMark::Comma),
        _ => None,
    }
}

/// An integer beyond 64 bits is no number: rounding it would be a silent change.
#[inline]
fn parse_plain(plain: &str, is_integer: bool) -> Option<Number> {
    if is_integer {
        return plain.parse().map(Number::Int).or_else(|_| plain.parse().map(Number::UInt)).ok();
    }
    plain.parse().ok().filter(|float: &f64| float.is_finite()).map(Number::Float)
}

#[inline]
fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// Splits off leading groups of a separator and three digits.
fn split_groups(text: &str, mark: DecimalMark) -> (&str, &str) {
    let other_mark = if mark == DecimalMark::Point { ',' } else { '.' };
    let mut rest = text;
    while let Some(group) = rest.strip_prefix([other_mark, ' ', '\u{a0}', '\u{202f}', '\''])
        && leading_digits(group) == 3
    {
        rest = &group[3..];
    }
    text.split_at(text.len() - rest.len())
}
