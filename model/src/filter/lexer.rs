//! Cuts text into tokens, one at a time and without allocating.

use std::ops::Range;

use smol_str::SmolStr;

use super::ast::{Comparison, Operator};
use super::error::{FilterError, abridge};
use super::limits::MAX_FILTER_BYTES;
use crate::Number;

pub const DASHES_HINT: &str = "put a space after it for a comment, or between the signs";

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
}

impl Token {
    pub fn span(self) -> Range<usize> {
        self.start..self.end
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A name, or a word such as `END` that has a meaning only where no name could stand.
    Word,
    Reserved(Reserved),
    QuotedName,
    /// `$topic` and the like.
    EnvelopeName,
    /// `$1` and the like.
    Param,
    String,
    Number(Number),
    Compare(Comparison),
    Arithmetic(Operator),
    Concat,
    Open,
    Close,
    OpenBracket,
    CloseBracket,
    Comma,
    Dot,
    /// Only in a query.
    Semicolon,
    End,
}

/// The words that cannot be bare names. Adding one would break filters in use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reserved {
    And,
    Between,
    Case,
    Escape,
    False,
    In,
    Is,
    Like,
    Not,
    Null,
    Or,
    True,
}

impl Reserved {
    #[inline]
    fn from_word(word: &str) -> Option<Self> {
        let is = |reserved: &str| word.eq_ignore_ascii_case(reserved);
        Some(match word.len() {
            2 if is("or") => Self::Or,
            2 if is("in") => Self::In,
            2 if is("is") => Self::Is,
            3 if is("and") => Self::And,
            3 if is("not") => Self::Not,
            4 if is("like") => Self::Like,
            4 if is("null") => Self::Null,
            4 if is("true") => Self::True,
            4 if is("case") => Self::Case,
            5 if is("false") => Self::False,
            6 if is("escape") => Self::Escape,
            7 if is("between") => Self::Between,
            _ => return None,
        })
    }
}

/// A position in a text. Clone it to look ahead.
#[derive(Clone)]
pub struct Lexer<'a> {
    source: &'a str,
    at: usize,
    is_query: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str) -> Result<Self, FilterError> {
        check_length(source)?;
        Ok(Self { source, at: 0, is_query: false })
    }

    pub fn for_query(source: &'a str) -> Result<Self, FilterError> {
        if source.len() > MAX_FILTER_BYTES {
            return Err(too_long(source, "query"));
        }
        Ok(Self { source, at: 0, is_query: true })
    }

    /// What messages call the text.
    pub fn subject(&self) -> &'static str {
        if self.is_query { "query" } else { "filter" }
    }

    /// The next token; [`Kind::End`] for ever once there is none.
    pub fn next(&mut self) -> Result<Token, FilterError> {
        loop {
            let start = self.at;
            let (kind, len) = match self.rest().as_bytes() {
                [] => (Kind::End, 0),
                [b' ' | b'\t' | b'\n' | b'\r', ..] => {
                    self.at += 1;
                    continue;
                }
                [b'-', b'-', ..] if self.at_comment()? => {
                    self.at += self.rest().find(['\n', '\r']).unwrap_or(self.rest().len());
                    continue;
                }
                [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => self.word(),
                [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number()?,
                [b'\'', ..] => (Kind::String, self.quoted_len(b'\'')?),
                [b'"', ..] => (Kind::QuotedName, self.quoted_len(b'"')?),
                [b'$', b'0'..=b'9', ..] => (Kind::Param, word_len(self.rest())),
                [b'$', ..] => (Kind::EnvelopeName, word_len(self.rest())),
                [b'=', b'=', ..] => (Kind::Compare(Comparison::Eq), 2),
                [b'<', b'>', ..] | [b'!', b'=', ..] => (Kind::Compare(Comparison::Ne), 2),
                [b'<', b'=', ..] => (Kind::Compare(Comparison::Le), 2),
                [b'>', b'=', ..] => (Kind::Compare(Comparison::Ge), 2),
                [b'=', ..] => (Kind::Compare(Comparison::Eq), 1),
                [b'<', ..] => (Kind::Compare(Comparison::Lt), 1),
                [b'>', ..] => (Kind::Compare(Comparison::Gt), 1),
                [b'+', ..] => (Kind::Arithmetic(Operator::Add), 1),
                [b'-', ..] => (Kind::Arithmetic(Operator::Subtract), 1),
                [b'*', ..] => (Kind::Arithmetic(Operator::Multiply), 1),
                [b'/', ..] => (Kind::Arithmetic(Operator::Divide), 1),
                [b'%', ..] => (Kind::Arithmetic(Operator::Remainder), 1),
                [b'|', b'|', ..] => (Kind::Concat, 2),
                [b'(', ..] => (Kind::Open, 1),
                [b')', ..] => (Kind::Close, 1),
                [b'[', ..] => (Kind::OpenBracket, 1),
                [b']', ..] => (Kind::CloseBracket, 1),
                [b',', ..] => (Kind::Comma, 1),
                [b'.', ..] => (Kind::Dot, 1),
                [b';', ..] if self.is_query => (Kind::Semicolon, 1),
                _ => match self.rest().chars().next().unwrap_or_default() {
                    c if c.is_alphabetic() => self.word(),
                    c if c.is_whitespace() || c == '\u{feff}' => {
                        self.at += c.len_utf8();
                        continue;
                    }
                    c => return Err(self.stray(c)),
                },
            };
            self.at += len;
            return Ok(Token { kind, start, end: self.at });
        }
    }

    #[inline]
    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    /// Whether the `--` that is next starts a comment. Where it could as well be two minus signs,
    /// either reading might silently change the result.
    fn at_comment(&self) -> Result<bool, FilterError> {
        // A filter must mean the same once it is put in parentheses.
        let before = self.source[..self.at].chars().next_back();
        let is_apart = before.is_none_or(|c| c.is_whitespace() || matches!(c, '(' | ','));
        match self.rest()[2..].chars().next() {
            None => Ok(true),
            Some(next) if next.is_whitespace() => Ok(true),
            Some(next) if is_apart && !matches!(next, '0'..='9' | '.' | '(') => Ok(true),
            // Brokers hold filters such as `x--1` on disk, so there the parser only warns.
            _ if !self.is_query => Ok(false),
            _ => Err(self
                .error(2, "`--` could start a comment or be two minus signs")
                .with_hint(DASHES_HINT)),
        }
    }

    fn word(&self) -> (Kind, usize) {
        let word = &self.rest()[..word_len(self.rest())];
        (Reserved::from_word(word).map_or(Kind::Word, Kind::Reserved), word.len())
    }

    fn number(&self) -> Result<(Kind, usize), FilterError> {
        let rest = self.rest();
        let bytes = rest.as_bytes();
        let digits_end = |at| at + bytes[at..].iter().take_while(|b| b.is_ascii_digit()).count();
        let whole_end = digits_end(0);
        let mut end = whole_end;
        if bytes.get(end) == Some(&b'.') {
            end = digits_end(end + 1);
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
            bytes[end..]
        {
            end = digits_end(end + 2);
        }
        let len = end + word_len(&rest[end..]);
        let text = &rest[..len];
        if whole_end > 1 && bytes[0] == b'0' {
            let error = self.error(len, format!("`{}` has a leading zero", abridge(text)));
            return Err(error.with_hint(
                "some systems read that as octal; drop the zero, or put text in single quotes",
            ));
        }
        let (digits, is_whole) = (&rest[..end], end == whole_end);
        let float = || digits.parse().ok().map(Number::Float);
        let number = match &bytes[end..len] {
            // An integer too large for 64 bits becomes a float, as it does in an event.
            [] | [b'l' | b'L'] if is_whole => {
                digits.parse::<u64>().ok().map(Number::from).or_else(float)
            }
            [] | [b'f' | b'F' | b'd' | b'D'] => float(),
            [b'x' | b'X', ..] if digits == "0" => {
                let hex = text.strip_suffix(['l', 'L']).unwrap_or(text);
                u64::from_str_radix(&hex[2..], 16).ok().map(Number::from)
            }
            _ => None,
        };
        match number {
            Some(number) if number.as_f64().is_finite() => Ok((Kind::Number(number), len)),
            Some(_) => Err(self.error(len, "the number is too large for a float")),
            None => Err(self
                .error(len, format!("`{}` is not a number", abridge(text)))
                .with_hint("put text in single quotes, and such a name in double quotes")),
        }
    }

    fn quoted_len(&self, quote: u8) -> Result<usize, FilterError> {
        let bytes = self.rest().as_bytes();
        let mut len = 1;
        while let Some(distance) = bytes[len..].iter().position(|&b| b == quote) {
            len += distance + 1;
            if bytes.get(len) != Some(&quote) {
                return Ok(len);
            }
            len += 1;
        }
        let quote = char::from(quote);
        Err(self.error(bytes.len(), "this quote is never closed").with_hint(format!(
            "a quote inside quotes is written twice, as in {quote}O{quote}{quote}Neil{quote}"
        )))
    }

    #[cold]
    fn stray(&self, c: char) -> FilterError {
        let message = format!("unexpected character `{}`", c.escape_debug());
        let error = self.error(c.len_utf8(), message);
        error.with_hint(match c {
            '&' => "write `AND`",
            '|' => "write `OR`",
            '!' => "write `NOT`, or `!=` to compare",
            '~' => "write `REGEXP` or `LIKE`",
            '?' => "parameters are written `$1`, `$2` and so on",
            '‘' | '’' | '“' | '”' | '`' => {
                "text goes in plain single quotes, and names in plain double quotes"
            }
            _ => "put text in single quotes, and a name with unusual characters in double quotes",
        })
    }

    fn error(&self, len: usize, message: impl std::fmt::Display) -> FilterError {
        FilterError::new(self.source, self.at..self.at + len, message)
    }
}

pub fn check_length(source: &str) -> Result<(), FilterError> {
    if source.len() <= MAX_FILTER_BYTES {
        return Ok(());
    }
    Err(too_long(source, "filter").with_hint("split it up: one subscription can hold many filters"))
}

fn too_long(source: &str, subject: &str) -> FilterError {
    let excess = source.floor_char_boundary(MAX_FILTER_BYTES)..source.len();
    let message =
        format!("the {subject} is longer than the limit of {} MiB", MAX_FILTER_BYTES >> 20);
    FilterError::new(source, excess, message)
}

/// The contents of a [`Kind::String`] or [`Kind::QuotedName`].
pub fn unquote(token: &str) -> SmolStr {
    let (quote, contents) = token[..token.len() - 1].split_at(1);
    if contents.as_bytes().contains(&quote.as_bytes()[0]) {
        return contents.replace(&quote.repeat(2), quote).into();
    }
    contents.into()
}

/// Whether `name` reads as one [`Kind::Word`].
pub fn is_word(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && word_len(name) == name.len()
        && Reserved::from_word(name).is_none()
}

#[inline]
fn word_len(text: &str) -> usize {
    text.find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '$')).unwrap_or(text.len())
}
