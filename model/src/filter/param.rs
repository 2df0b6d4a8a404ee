//! Typed values for `$1`, `$2` and so on, and their substitution into a filter's text.

use std::fmt::{self, Write};
use std::time::SystemTime;

use jiff::Timestamp;

use super::ast::Literal;
use super::error::{FilterError, abridge};
use super::lexer::{self, Kind, Lexer, Reserved, Token};
use super::{arithmetic, print};
use crate::Number;

/// A value for a filter, quoted correctly whatever it contains.
///
/// It converts from booleans, numbers, text, [`SystemTime`], options of those, and lists of those
/// for use after `IN`.
#[derive(Clone, Debug)]
pub struct Param(Repr);

#[derive(Clone, Debug)]
enum Repr {
    One(Literal),
    List(Vec<Literal>),
    /// Conversions cannot fail, so the fault waits for the filter. It completes "the value is ...".
    Invalid(&'static str),
}

/// Makes an array of [`Param`] from values of different types, for
/// [`Filter::with_params`](crate::Filter::with_params).
#[macro_export]
macro_rules! params {
    () => { [] as [$crate::Param; 0] };
    ($($value:expr),+ $(,)?) => { [$($crate::Param::from($value)),+] };
}

impl Param {
    pub(super) fn list(items: impl IntoIterator<Item: Into<Self>>) -> Self {
        let literals = items.into_iter().map(|item| match item.into().0 {
            Repr::One(literal) => Ok(literal),
            Repr::List(_) => Err("a list of lists"),
            Repr::Invalid(fault) => Err(fault),
        });
        Self(literals.collect::<Result<_, _>>().map_or_else(Repr::Invalid, Repr::List))
    }

    pub(super) fn is_empty_list(&self) -> bool {
        matches!(&self.0, Repr::List(items) if items.is_empty())
    }

    /// Its text, or what is wrong with it.
    pub(super) fn text(&self, after_in: bool) -> Result<impl fmt::Display, &'static str> {
        let items = match &self.0 {
            Repr::Invalid(fault) => return Err(fault),
            Repr::List(_) if !after_in => {
                return Err("a list, which can only follow `IN`, without parentheses");
            }
            Repr::List(items) if items.is_empty() => return Err("an empty list"),
            Repr::List(items) => items.as_slice(),
            Repr::One(literal) => std::slice::from_ref(literal),
        };
        Ok(fmt::from_fn(move |f| match after_in {
            true => write!(f, "{}", print::list(items)),
            false => write!(f, "{}", items[0]),
        }))
    }
}

/// Replaces each parameter in `template` with a literal. Going by tokens leaves a `$1` inside
/// quotes alone.
pub fn substitute(template: &str, params: &[Param]) -> Result<String, FilterError> {
    let mut lexer = Lexer::new(template)?;
    let mut used = vec![false; params.len()];
    let mut text = String::new();
    let (mut copied, mut previous) = (0, Kind::End);
    loop {
        let token = lexer.next()?;
        match token.kind {
            Kind::End => break,
            // After a dot, the value TRUE would be read as a name. Left in place, it is refused.
            Kind::Param if previous != Kind::Dot => {
                let index = index_of(template, token, params.len())?;
                used[index] = true;
                let literal = params[index].text(previous == Kind::Reserved(Reserved::In));
                let literal = literal.map_err(|fault| {
                    FilterError::new(template, token.span(), format!("the value is {fault}"))
                })?;
                text += &template[copied..token.start];
                copied = token.end;
                append_apart(&mut text, literal, &template[copied..]);
                lexer::check_length(&text)?;
            }
            _ => {}
        }
        previous = token.kind;
    }
    if let Some(index) = used.iter().position(|used| !used) {
        let message =
            format!("a value was given for `${}`, which the filter does not use", index + 1);
        return Err(FilterError::new(template, 0..template.len(), message)
            .with_hint("a parameter inside quotes is just text; write `name = $1`"));
    }
    Ok(text + &template[copied..])
}

fn index_of(template: &str, param: Token, count: usize) -> Result<usize, FilterError> {
    let name = &template[param.span()];
    let number = name[1..].parse().ok().filter(|number| (1..=count).contains(number));
    number.map(|number| number - 1).ok_or_else(|| {
        FilterError::new(template, param.span(), format!("`{}` has no value", abridge(name)))
            .with_hint(format!("parameters count from `$1`, and the number of values is {count}"))
    })
}

/// Adds spaces where a literal could fuse with a neighbour, as `'a'` and `'b'` would into `'a''b'`.
fn append_apart(text: &mut String, literal: impl fmt::Display, following: &str) {
    let fuses = |c: char| c.is_alphanumeric() || "'._$".contains(c);
    let literal = literal.to_string();
    let starts_comment = text.ends_with('-') && literal.starts_with('-');
    let before = if text.ends_with(fuses) || starts_comment { " " } else { "" };
    let after = if following.starts_with(fuses) { " " } else { "" };
    // Writing to a string cannot fail.
    let _ = write!(text, "{before}{literal}{after}");
}

macro_rules! from_integers {
    ($($integer:ty)*) => {$(
        impl From<$integer> for Param {
            fn from(value: $integer) -> Self {
                arithmetic::integer(value as i128).into()
            }
        }
    )*};
}

from_integers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

impl From<Number> for Param {
    fn from(value: Number) -> Self {
        match value.as_f64().is_finite() {
            true => Self(Repr::One(Literal::Number(value))),
            false => Self(Repr::Invalid("not a finite number")),
        }
    }
}

impl From<f64> for Param {
    fn from(value: f64) -> Self {
        Number::Float(value).into()
    }
}

/// Takes the decimal that the `f32` prints as, so `0.1_f32` is 0.1.
impl From<f32> for Param {
    fn from(value: f32) -> Self {
        value.to_string().parse().unwrap_or(f64::NAN).into()
    }
}

impl From<bool> for Param {
    fn from(value: bool) -> Self {
        Self(Repr::One(Literal::Bool(value)))
    }
}

impl From<&str> for Param {
    fn from(value: &str) -> Self {
        Self(Repr::One(Literal::String(value.into())))
    }
}

impl From<String> for Param {
    fn from(value: String) -> Self {
        value.as_str().into()
    }
}

impl From<SystemTime> for Param {
    fn from(value: SystemTime) -> Self {
        Self(match Timestamp::try_from(value) {
            Ok(time) => Repr::One(Literal::Time(time)),
            Err(_) => Repr::Invalid("a time beyond the year 9999"),
        })
    }
}

impl<T: Into<Param> + Clone> From<&T> for Param {
    fn from(value: &T) -> Self {
        value.clone().into()
    }
}

impl<T: Into<Param>> From<Option<T>> for Param {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(Repr::One(Literal::Null)), Into::into)
    }
}

impl<T: Into<Param>> From<Vec<T>> for Param {
    fn from(items: Vec<T>) -> Self {
        Self::list(items)
    }
}

impl<T: Into<Param>, const N: usize> From<[T; N]> for Param {
    fn from(items: [T; N]) -> Self {
        Self::list(items)
    }
}

impl<T: Into<Param> + Clone> From<&[T]> for Param {
    fn from(items: &[T]) -> Self {
        Self::list(items.iter().cloned())
    }
}
