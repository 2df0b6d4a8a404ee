//! A column's one type: inferred from the leading rows, then held to.

use super::layout::{Layout, SampleRow};
use crate::input::cell::{
    Numeral, convert, fits_some_mark, is_missing, misfit, parse_bool, write_as,
};
use crate::input::error::excerpt;
use crate::input::output::Output;
use crate::input::{ColumnType, DecimalMark, Options};
use crate::{Value, Writer};

pub(super) struct Column {
    pub(super) name: String,
    /// A column without a name in the header appears only in rows that fill it.
    pub(super) is_named: bool,
    told: Option<ColumnType>,
    inferred: Inferred,
    notation: Notation,
    times: crate::time::Reading,
    /// The first line on which an `NA` was read as null while the type was still open.
    missing_at: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Inferred {
    Undecided,
    /// With the decimal mark, once a cell has shown it.
    Number(Option<DecimalMark>),
    Bool,
    Text,
}

/// How the table as a whole writes numbers.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    given: Option<DecimalMark>,
    /// The mark that `1,234` or `1.234` is trusted to have; the other may separate thousands.
    expected: Option<DecimalMark>,
    /// Among commas that delimit, `"1,5"` is as likely a list as a number.
    allows_comma: bool,
}

impl Notation {
    pub(super) fn infer(layout: &Layout, options: &Options) -> Self {
        let allows_comma = layout.delimiter != Some(b',');
        let shows = |mark| {
            let cells = layout.data().iter().flat_map(|row| &row.cells);
            let mut numerals = cells.filter_map(|cell| Numeral::parse(cell, None));
            numerals.any(|numeral| numeral.mark == Some(mark) && !numeral.mark_is_doubtful)
        };
        let expected = match (shows(DecimalMark::Point), allows_comma && shows(DecimalMark::Comma))
        {
            (true, true) => None,
            (false, true) => Some(DecimalMark::Comma),
            (false, false) if layout.delimiter == Some(b';') => Some(DecimalMark::Comma),
            (_, false) => Some(DecimalMark::Point),
        };
        Self { given: options.decimal_mark, expected, allows_comma }
    }

    /// The number in `cell`, if it is surely one in a column that has shown the mark `shown`.
    #[inline]
    fn read(self, cell: &str, shown: Option<DecimalMark>) -> Option<Numeral> {
        Numeral::parse(cell, self.given).filter(|numeral| match (numeral.mark, shown) {
            _ if self.given.is_some() => true,
            (None, _) => true,
            (Some(mark), Some(shown)) => mark == shown,
            (Some(DecimalMark::Comma), None) if !self.allows_comma => false,
            (mark, None) => !numeral.mark_is_doubtful || mark == self.expected,
        })
    }
}

impl Column {
    pub(super) fn new(name: String, is_named: bool, notation: Notation, options: &Options) -> Self {
        let told = options.types.iter().rfind(|(column, _)| *column == name).map(|&(_, to)| to);
        Self {
            name,
            is_named,
            told,
            inferred: Inferred::Undecided,
            notation,
            times: options.times.clone(),
            missing_at: None,
        }
    }

    /// Decides the type from the cells at `index`, and warns if it may not be what was meant.
    pub(super) fn infer(&mut self, rows: &[&SampleRow], index: usize, output: &Output) {
        let cells: Vec<_> = rows
            .iter()
            .filter_map(|row| Some((row.line, row.cells.get(index)?.as_str())))
            .filter(|(_, cell)| !cell.is_empty() && !is_missing(cell))
            .collect();
        let numerals = || cells.iter().filter_map(|(_, cell)| self.notation.read(cell, None));
        let mark = numerals().find_map(|numeral| numeral.mark);
        let has_codes = self.told.is_none() && numerals().any(|numeral| numeral.is_code);
        let others: Vec<_> =
            cells.iter().filter(|(_, cell)| self.notation.read(cell, mark).is_none()).collect();

        self.inferred = match others.first() {
            _ if cells.is_empty() => Inferred::Undecided,
            _ if self.told.is_some() => Inferred::Number(mark),
            _ if has_codes => Inferred::Text,
            None => Inferred::Number(mark),
            _ if cells.iter().all(|(_, cell)| parse_bool(cell).is_some()) => Inferred::Bool,
            Some(&&(line, cell)) => {
                let bools = cells.iter().filter(|(_, cell)| parse_bool(cell).is_some()).count();
                if others.iter().all(|(_, cell)| fits_some_mark(cell)) {
                    output.warn(line, self.read_as_text(cell, MARK_IS_UNCLEAR));
                } else if 2 * others.len() <= cells.len() {
                    output.warn(line, self.read_as_text(cell, &self.is_no("number", "float")));
                } else if 2 * bools >= cells.len()
                    && let Some(&(line, cell)) =
                        cells.iter().find(|(_, cell)| parse_bool(cell).is_none())
                {
                    output.warn(line, self.read_as_text(cell, &self.is_no("boolean", "bool")));
                }
                Inferred::Text
            }
        };
    }

    /// Writes a cell as this column's attribute, or gives the reason to reject its row.
    #[inline]
    pub(super) fn write(
        &mut self,
        cell: &str,
        line: u64,
        writer: &mut Writer,
        output: &Output,
    ) -> Result<(), String> {
        writer.name(&self.name);
        let value = match self.told {
            _ if cell.is_empty() => Value::Null,
            None => self.read(cell, line, output).ok_or_else(|| self.breaks_type(cell))?,
            Some(to @ (ColumnType::Int | ColumnType::Float)) if !is_missing(cell) => {
                let number =
                    self.number(cell.trim()).and_then(|numeral| convert(numeral.value, to));
                Value::Number(number.ok_or_else(|| misfit(&self.name, cell, to))?)
            }
            Some(to) => {
                let fits = write_as(to, cell, None, &self.times, writer)
                    .map_err(|error| error.to_string())?;
                return if fits { Ok(()) } else { Err(misfit(&self.name, cell, to)) };
            }
        };
        writer.value(value).map_err(|error| error.to_string())
    }

    #[inline]
    fn read<'a>(&mut self, cell: &'a str, line: u64, output: &Output) -> Option<Value<'a>> {
        if self.inferred == Inferred::Text {
            return Some(Value::String(cell));
        }
        let trimmed = cell.trim();
        let value = match self.inferred {
            Inferred::Bool => parse_bool(trimmed).map(Value::Bool),
            _ => self.number(trimmed).map(|numeral| Value::Number(numeral.value)),
        };
        if value.is_some() {
            return value;
        }
        if trimmed.is_empty() || is_missing(trimmed) {
            self.missing_at.get_or_insert(line);
            return Some(Value::Null);
        }
        (self.inferred == Inferred::Undecided).then(|| self.decide(cell, line, output))
    }

    #[inline]
    fn number(&mut self, cell: &str) -> Option<Numeral> {
        let shown = if let Inferred::Number(mark) = self.inferred { mark } else { None };
        let numeral = self.notation.read(cell, shown)?;
        if numeral.is_code && self.told.is_none() {
            return None;
        }
        self.inferred = Inferred::Number(shown.or(numeral.mark));
        Some(numeral)
    }

    /// Settles the type at the column's first value, which is no number.
    #[cold]
    fn decide<'a>(&mut self, cell: &'a str, line: u64, output: &Output) -> Value<'a> {
        if let Some(truth) = parse_bool(cell.trim()) {
            self.inferred = Inferred::Bool;
            return Value::Bool(truth);
        }
        self.inferred = Inferred::Text;
        if self.mark_is_unclear(cell) {
            output.warn(line, self.read_as_text(cell, MARK_IS_UNCLEAR));
        } else if let Some(first) = self.missing_at {
            let (name, option) = (excerpt(&self.name), self.type_option("string"));
            let doubt = format!(
                "column {name} turns out to be text, but its \"NA\" or the like was read as null \
                 from line {first} on; to keep it, pass {option}"
            );
            output.warn(line, doubt);
        }
        Value::String(cell)
    }

    fn mark_is_unclear(&self, cell: &str) -> bool {
        let is_code = Numeral::parse(cell, None).is_some_and(|numeral| numeral.is_code);
        self.notation.given.is_none() && !is_code && fits_some_mark(cell)
    }

    #[cold]
    fn breaks_type(&self, cell: &str) -> String {
        let (quoted, name) = (excerpt(cell), excerpt(&self.name));
        let others = match self.inferred {
            Inferred::Bool => "booleans",
            _ if self.mark_is_unclear(cell) => {
                return format!("{quoted} in column {name} {MARK_IS_UNCLEAR}");
            }
            _ => "numbers",
        };
        let option = self.type_option("string");
        format!(
            "{quoted} does not fit column {name}, which began with {others}; \
             to keep it, pass {option}"
        )
    }

    fn read_as_text(&self, cell: &str, reason: &str) -> String {
        format!(
            "column {} is read as text, because {} {reason}",
            excerpt(&self.name),
            excerpt(cell)
        )
    }

    fn is_no(&self, kind: &str, type_name: &str) -> String {
        format!(
            "is not a {kind}; to reject such rows instead, pass {}",
            self.type_option(type_name)
        )
    }

    fn type_option(&self, type_name: &str) -> String {
        let is_word =
            self.name.len() <= 40 && self.name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let name = if is_word { self.name.clone() } else { excerpt(&self.name) };
        format!("--type {name}={type_name}")
    }
}

const MARK_IS_UNCLEAR: &str = "could be a number in more than one notation; \
     pass --decimal-mark point or --decimal-mark comma";
