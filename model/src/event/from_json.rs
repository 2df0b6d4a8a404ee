//! JSON text to events, in one pass and without allocating.
//!
//! The parser is our own because a general one rounds an integer beyond 64 bits to a float before
//! its caller can object. It makes the [`Repair`]s that its writer tolerates, and only at the points
//! where it would otherwise fail, so that they cost good JSON nothing.

use std::str::FromStr;

use super::decimal::{Decimal, parse_float};
use super::{Event, EventError, Repair, Repairs, Writer};

/// How languages print what is no finite number. Arduino's `ovf` is one that is too large.
const NOT_FINITE: [&str; 4] = ["nan", "inf", "infinity", "ovf"];

impl Event {
    /// Reads one JSON object. Integers stay exact: one beyond the `i64` and `u64` ranges is
    /// refused, as is a name that appears twice.
    ///
    /// ```
    /// # use bfsiena_model::Event;
    /// let event = Event::from_json(r#"{"symbol": "ACME", "price": 12.5}"#)?;
    /// assert_eq!(event.get("price").and_then(|price| price.as_f64()), Some(12.5));
    /// # Ok::<(), bfsiena_model::EventError>(())
    /// ```
    pub fn from_json(json: &str) -> Result<Self, EventError> {
        Writer::build(|writer| writer.json(json.as_bytes()))
    }
}

impl FromStr for Event {
    type Err = EventError;

    fn from_str(json: &str) -> Result<Self, EventError> {
        Self::from_json(json)
    }
}

impl Writer {
    /// Writes the attributes of a JSON object into the open object. An error abandons the event.
    pub fn json(&mut self, json: &[u8]) -> Result<(), EventError> {
        self.parse(json, |parser| parser.event().and_then(|()| parser.end()))
    }

    /// Like [`json`](Self::json), but anything may follow the object. Returns where it ended.
    pub fn json_prefix(&mut self, json: &[u8]) -> Result<usize, EventError> {
        self.parse(json, |parser| parser.event().map(|()| parser.at))
    }

    /// Writes any JSON value as the next value. An error abandons the event.
    pub fn json_value(&mut self, json: &[u8]) -> Result<(), EventError> {
        self.parse(json, |parser| parser.value().and_then(|()| parser.end()))
    }

    #[inline]
    fn parse<T>(
        &mut self,
        json: &[u8],
        rule: impl FnOnce(&mut Parser<'_>) -> Result<T, EventError>,
    ) -> Result<T, EventError> {
        self.repairs = Repairs::NONE;
        rule(&mut Parser { json, at: 0, writer: self }).inspect_err(|_| self.clear())
    }
}

#[cfg(feature = "input")]
impl Writer {
    /// Like [`json_value`](Self::json_value), but anything may follow. Returns where it ended.
    pub(super) fn json_value_prefix(&mut self, json: &[u8]) -> Result<usize, EventError> {
        self.parse(json, |parser| parser.value().map(|()| parser.at))
    }

    /// The names in a valid JSON object, and where their values lie. Abandons the event.
    pub(super) fn json_members(
        &mut self,
        json: &[u8],
    ) -> Result<Vec<(String, std::ops::Range<usize>)>, EventError> {
        let mut members = Vec::new();
        self.clear();
        self.parse(json, |parser| {
            if parser.peek_token() != Some(b'{') {
                return Err(parser.unexpected("expected `{`"));
            }
            parser.list(b'}', "expected `,` or `}`", |parser| {
                parser.peek_token();
                let name = parser.string(Repair::BrokenName, |_, name| {
                    Ok(String::from_utf8_lossy(name).into())
                })?;
                parser.eat_token(b':');
                parser.peek_token();
                let start = parser.at;
                parser.value().map(|()| members.push((name, start..parser.at)))
            })
        })?;
        self.clear();
        Ok(members)
    }
}

/// The length of some text in a string, and whether it is known to be ASCII.
type Run = (usize, bool);

/// Recursive descent. The writer's limit on nesting bounds the recursion.
struct Parser<'a> {
    json: &'a [u8],
    at: usize,
    writer: &'a mut Writer,
}

impl<'a> Parser<'a> {
    fn event(&mut self) -> Result<(), EventError> {
        let found = match self.peek_token() {
            Some(b'{') => return self.members(),
            Some(b'[') => "an array",
            Some(b'"') => "a string",
            Some(b'-' | b'0'..=b'9') => "a number",
            _ => return Err(self.unexpected("expected `{`")),
        };
        Err(EventError::NotAnObject(found))
    }

    fn end(&mut self) -> Result<(), EventError> {
        self.peek_token().map_or(Ok(()), |_| Err(self.unexpected("more follows the end")))
    }

    #[inline(always)]
    fn value(&mut self) -> Result<(), EventError> {
        match self.peek_token() {
            Some(b'"') => self.string(Repair::BrokenText, Writer::utf8),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b'{') => self.nested(Writer::begin_object, Self::members),
            Some(b'[') => self.nested(Writer::begin_array, Self::elements),
            Some(b't') => self.word(b"true", |writer| writer.bool(true)),
            Some(b'f') => self.word(b"false", |writer| writer.bool(false)),
            _ => self.word(b"null", Writer::null),
        }
    }

    fn nested(
        &mut self,
        begin: impl FnOnce(&mut Writer) -> Result<(), EventError>,
        contents: impl FnOnce(&mut Self) -> Result<(), EventError>,
    ) -> Result<(), EventError> {
        begin(self.writer)?;
        contents(self)?;
        self.writer.end()
    }

    fn members(&mut self) -> Result<(), EventError> {
        self.list(b'}', "expected `,` or `}`", |parser| {
            match parser.peek_token() {
                Some(b'"') => parser.string(Repair::BrokenName, Writer::utf8_name)?,
                // A comma came after the last member.
                Some(b'}') if parser.writer.allows(Repair::Notation) => return Ok(()),
                _ => parser.odd_name()?,
            }
            if !parser.eat_token(b':') {
                return Err(parser.unexpected("expected `:`"));
            }
            parser.value()
        })
    }

    fn elements(&mut self) -> Result<(), EventError> {
        self.list(b']', "expected `,` or `]`", Self::value)
    }

    /// Reads from the opening bracket through `close`.
    #[inline(always)]
    fn list(
        &mut self,
        close: u8,
        expectation: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<(), EventError>,
    ) -> Result<(), EventError> {
        self.at += 1;
        if self.eat_token(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            self.writer.check_size(0)?;
            if !self.eat_token(b',') {
                return self
                    .eat_token(close)
                    .then_some(())
                    .ok_or_else(|| self.unexpected(expectation));
            }
        }
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8], write: impl FnOnce(&mut Writer)) -> Result<(), EventError> {
        if !self.rest().starts_with(word) {
            return self.odd_value(self.unexpected("expected a value"));
        }
        self.at += word.len();
        write(self.writer);
        Ok(())
    }

    /// Reads a value that JSON does not have, or gives the `refusal`.
    #[cold]
    fn odd_value(&mut self, refusal: EventError) -> Result<(), EventError> {
        let word = self.bare_word();
        let unsigned = word.strip_prefix(['-', '+']).unwrap_or(word);
        let is_any = |words: &[&str]| words.iter().any(|it| unsigned.eq_ignore_ascii_case(it));
        if is_any(&NOT_FINITE) {
            return self.float(f64::NAN);
        }
        if !self.writer.allows(Repair::Notation) {
            return Err(refusal);
        }
        if word.is_empty() {
            match self.peek() {
                Some(b'\'') => return self.single_quoted(Repair::BrokenText, Writer::utf8),
                // A sensor that fails leaves its place empty.
                Some(b',' | b'}') => self.writer.null(),
                // A comma came after the last element.
                Some(b']') => {}
                _ => return Err(refusal),
            }
        } else if is_any(&["null", "none", "nil", "undefined"]) {
            self.writer.null();
        } else if is_any(&["true", "false"]) {
            self.writer.bool(is_any(&["true"]));
        } else if !unsigned.is_empty() && unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
            self.integer(word)?;
        } else if let Ok(float) = word.parse() {
            self.float(float)?;
        } else {
            self.writer.string(word)?;
        }
        Ok(())
    }

    /// Reads a name in single quotes, or in none.
    #[cold]
    fn odd_name(&mut self) -> Result<(), EventError> {
        let refusal = self.unexpected("expected a name in double quotes");
        match self.bare_word() {
            _ if !self.writer.allows(Repair::Notation) => Err(refusal),
            "" if self.peek() == Some(b'\'') => {
                self.single_quoted(Repair::BrokenName, Writer::utf8_name)
            }
            "" => Err(refusal),
            name => self.writer.utf8_name(name.as_bytes()),
        }
    }

    fn bare_word(&mut self) -> &'a str {
        let rest = self.rest();
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_+-.".contains(byte);
        let len = rest.iter().take_while(is_part).count();
        self.at += len;
        str::from_utf8(&rest[..len]).unwrap_or_default()
    }

    /// Reads a string from its opening quote, and hands its UTF-8 to `write`. What is no character
    /// in it needs the repair `broken`.
    #[inline(always)]
    fn string<T>(
        &mut self,
        broken: Repair,
        write: impl FnOnce(&mut Writer, &[u8]) -> Result<T, EventError>,
    ) -> Result<T, EventError> {
        self.at += 1;
        let (len, is_ascii) = unescaped_len(self.rest());
        if let (text, [b'"', ..]) = self.rest().split_at(len)
            && (is_ascii || str::from_utf8(text).is_ok())
        {
            self.at += len + 1;
            return write(self.writer, text);
        }
        self.pieced(b'"', (len, is_ascii), broken, write)
    }

    fn single_quoted(
        &mut self,
        broken: Repair,
        write: fn(&mut Writer, &[u8]) -> Result<(), EventError>,
    ) -> Result<(), EventError> {
        self.at += 1;
        self.pieced(b'\'', self.run_until(b'\''), broken, write)
    }

    /// Reads a string that has to be put together, from the `first` run of its text.
    #[cold]
    fn pieced<T>(
        &mut self,
        quote: u8,
        first: Run,
        broken: Repair,
        write: impl FnOnce(&mut Writer, &[u8]) -> Result<T, EventError>,
    ) -> Result<T, EventError> {
        let mut text = self.writer.take_scratch();
        self.append_run(first, broken, &mut text)?;
        while !self.eat(quote) {
            let character = match self.peek() {
                Some(b'\\') => self.escape(broken)?,
                Some(control) if self.allows_raw(broken) => {
                    self.at += 1;
                    control.into()
                }
                _ => {
                    return Err(self.unexpected("a string holds a line break or control character"));
                }
            };
            text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            self.append_run(self.run_until(quote), broken, &mut text)?;
            self.writer.check_size(text.len())?;
        }
        let written = write(self.writer, &text);
        self.writer.keep_scratch(text);
        written
    }

    /// The text up to a `quote`, a backslash or a control character.
    #[inline(always)]
    fn run_until(&self, quote: u8) -> Run {
        if quote == b'"' {
            return unescaped_len(self.rest());
        }
        let is_plain = |&&byte: &&u8| byte >= 0x20 && byte != quote && byte != b'\\';
        (self.rest().iter().take_while(is_plain).count(), false)
    }

    #[inline(always)]
    fn append_run(
        &mut self,
        run: Run,
        broken: Repair,
        text: &mut Vec<u8>,
    ) -> Result<(), EventError> {
        let (len, is_ascii) = run;
        let bytes = &self.rest()[..len];
        if !is_ascii && let Err(error) = str::from_utf8(bytes) {
            if !self.allows_raw(broken) {
                self.at += error.valid_up_to();
                return Err(self.unexpected("the text is not UTF-8"));
            }
            text.extend_from_slice(String::from_utf8_lossy(bytes).as_bytes());
        } else {
            text.extend_from_slice(bytes);
        }
        self.at += len;
        Ok(())
    }

    /// Whether a string may hold a control character, or bytes that are not UTF-8.
    fn allows_raw(&mut self, broken: Repair) -> bool {
        self.writer.allows(Repair::Notation) && self.writer.allows(broken)
    }

    /// Reads from a backslash. Parsers disagree on unknown escapes, so no repair takes them.
    fn escape(&mut self, broken: Repair) -> Result<char, EventError> {
        self.at += 1;
        let escaped = match self.peek() {
            Some(byte @ (b'"' | b'\\' | b'/')) => byte.into(),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => return self.unicode_escape(broken),
            Some(b'\'') if self.writer.allows(Repair::Notation) => '\'',
            _ => return Err(self.unexpected("unknown escape; a backslash is written `\\\\`")),
        };
        self.at += 1;
        Ok(escaped)
    }

    fn unicode_escape(&mut self, broken: Repair) -> Result<char, EventError> {
        let first = self.code_unit()?;
        let first_end = self.at;
        let is_pair = (0xd800..0xdc00).contains(&first) && self.eat(b'\\');
        let second = if is_pair { self.code_unit().ok() } else { None };
        if let Some(Ok(decoded)) = char::decode_utf16([first].into_iter().chain(second)).next() {
            return Ok(decoded);
        }
        self.at = first_end;
        if !self.writer.allows(broken) {
            return Err(self.unexpected("half of a surrogate pair"));
        }
        Ok(char::REPLACEMENT_CHARACTER)
    }

    /// Reads `uXXXX`.
    fn code_unit(&mut self) -> Result<u16, EventError> {
        let unit = match self.rest().first_chunk::<5>() {
            Some([b'u', digits @ ..]) => digits.iter().try_fold(0, |unit, &digit| {
                Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
            }),
            _ => None,
        };
        let unit = unit.ok_or_else(|| self.unexpected("expected `\\u` and four hex digits"))?;
        self.at += 5;
        Ok(unit)
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), EventError> {
        let Some(number) = Decimal::scan(self.rest()) else { return self.unusual_number() };
        self.at += number.literal.len();
        number.write(self.writer)
    }

    /// Reads a number that is long, has an exponent, or is broken.
    fn unusual_number(&mut self) -> Result<(), EventError> {
        let start = self.at;
        let is_integer = match self.pass_number() {
            Ok(is_integer) => is_integer,
            Err(refusal) => {
                self.at = start;
                return self.odd_value(refusal);
            }
        };
        let literal = &self.json[start..self.at];
        if is_integer {
            self.integer(str::from_utf8(literal).unwrap_or_default())
        } else {
            self.float(parse_float(literal))
        }
    }

    /// Passes a number, and says whether it is written as an integer.
    fn pass_number(&mut self) -> Result<bool, EventError> {
        let start = self.at;
        self.eat(b'-');
        if matches!(self.rest(), [b'0', b'0'..=b'9', ..]) {
            self.at = start;
            return Err(self.unexpected("a number starts with a zero; quote it if it is text"));
        }
        self.digits()?;
        let whole_end = self.at;
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _sign = self.eat(b'+') || self.eat(b'-');
            self.digits()?;
        }
        Ok(self.at == whole_end)
    }

    fn integer(&mut self, literal: &str) -> Result<(), EventError> {
        if let Ok(value) = literal.parse()
            && self.writer.wide_int(value).is_ok()
        {
            return Ok(());
        }
        if !self.writer.allows(Repair::WideInteger) {
            return Err(EventError::integer_out_of_range(literal));
        }
        self.writer.string(literal)
    }

    fn float(&mut self, value: f64) -> Result<(), EventError> {
        if !value.is_finite() && self.writer.allows(Repair::NotFinite) {
            self.writer.null();
            return Ok(());
        }
        self.writer.float(value)
    }

    fn digits(&mut self) -> Result<(), EventError> {
        let len = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += len;
        if len == 0 { Err(self.unexpected("expected a digit")) } else { Ok(()) }
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.json[self.at..]
    }

    #[inline(always)]
    fn peek(&self) -> Option<u8> {
        self.json.get(self.at).copied()
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn peek_token(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\n' | b'\r' | b'\t') = self.peek() {
            self.at += 1;
        }
        self.peek()
    }

    #[inline(always)]
    fn eat_token(&mut self, byte: u8) -> bool {
        self.peek_token();
        self.eat(byte)
    }

    #[cold]
    fn unexpected(&self, problem: &'static str) -> EventError {
        let problem = if self.peek().is_some() { problem } else { "it ends too soon" };
        EventError::Json { problem, offset: self.at }
    }
}

/// The number of leading bytes that stand for themselves in a JSON string, and whether they are
/// known to be ASCII. Tests eight bytes at a time.
#[inline(always)]
pub(super) fn unescaped_len(bytes: &[u8]) -> Run {
    const ONES: u64 = u64::MAX / 0xff;
    const HIGH_BITS: u64 = ONES * 0x80;
    // A borrow can mark a byte wrongly, but only after one that is marked rightly.
    let below = |word: u64, bound: u64| word.wrapping_sub(ONES * bound) & !word & HIGH_BITS;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);

    let (words, tail) = bytes.as_chunks();
    let mut seen = 0;
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let stops = equal(word, b'"') | equal(word, b'\\') | below(word, 0x20);
        seen |= word;
        if stops != 0 {
            return (index * 8 + stops.trailing_zeros() as usize / 8, seen & HIGH_BITS == 0);
        }
    }
    let len =
        tail.iter().take_while(|&&byte| byte >= 0x20 && byte != b'"' && byte != b'\\').count();
    (words.len() * 8 + len, seen & HIGH_BITS == 0 && tail.is_ascii())
}
