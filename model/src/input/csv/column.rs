//! A column's one type: inferred from the leading rows, then held to.

use std::collections::HashMap;

use super::layout::SampleRow;
use super::notation::Notation;
use crate::input::cell::{
    Numeral, convert, fits_some_mark, is_failed_number, is_missing, misfit, parse_bool, write_as,
};
use crate::input::error::excerpt;
use crate::input::output::Output;
use crate::input::{ColumnType, DecimalMark, Options};
use crate::{Value, Writer};

/// More rows than this below a header are hardly its units or notes.
const MAX_UNIT_ROWS: usize = 3;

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
    /// Whether one of those was spelled `NA`, which also stands for places and names.
    has_na: bool,
    has_warned_of_misfit: bool,
    has_warned_of_exponent: bool,
    has_warned_of_failure: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Inferred {
    Undecided,
    /// With the decimal mark, once a cell has shown it.
    Number(Option<DecimalMark>),
    Bool,
    Text,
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
            has_na: false,
            has_warned_of_misfit: false,
            has_warned_of_exponent: false,
            has_warned_of_failure: false,
        }
    }

    /// Decides the type from the cells at `index`, and warns if it may not be what was meant.
    pub(super) fn infer(
        &mut self,
        header: &SampleRow,
        rows: &[&SampleRow],
        index: usize,
        output: &Output,
    ) {
        let cells: Vec<_> = rows
            .iter()
            .filter_map(|row| Some((row.line, row.cells.get(index)?.as_str())))
            .filter(|(_, cell)| !cell.is_empty() && !is_missing(cell) && !is_failed_number(cell))
            .collect();
        if let Some(settled) = cells.iter().find_map(|(_, cell)| self.notation.settled_by(cell))
            && cells.iter().all(|(_, cell)| settled.read(cell, None).is_some())
        {
            self.notation = settled;
        }
        let numerals = || cells.iter().filter_map(|(_, cell)| self.notation.read(cell, None));
        let mark = numerals().find_map(|numeral| numeral.mark);
        let has_codes = self.told.is_none() && numerals().any(|numeral| numeral.is_code);
        let others: Vec<_> =
            cells.iter().filter(|(_, cell)| self.notation.read(cell, mark).is_none()).collect();

        self.inferred = match others.first() {
            _ if cells.is_empty() => Inferred::Undecided,
            _ if self.told.is_some() => Inferred::Number(mark),
            _ if has_codes => Inferred::Text,
            None => self.infer_from_numerals(&cells, mark, output),
            _ if cells.iter().all(|(_, cell)| parse_bool(cell).is_some()) => Inferred::Bool,
            Some(&&(line, cell)) => {
                let bools = cells.iter().filter(|(_, cell)| parse_bool(cell).is_some()).count();
                if others.iter().all(|(_, cell)| fits_some_mark(cell)) {
                    output.warn(line, self.read_as_text(cell, MARK_IS_UNCLEAR));
                } else if 2 * others.len() <= cells.len() {
                    let reason = match unit_rows(header, rows, &cells, &others) {
                        Some(count) => format!(
                            "is not a number; if it is a unit or a note, pass --skip-rows {count}"
                        ),
                        None => self.is_no("number", "float"),
                    };
                    output.warn(line, self.read_as_text(cell, &reason));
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

    /// Decides the type of a column whose cells all spell numbers, which codes can do too.
    fn infer_from_numerals(
        &self,
        cells: &[(u64, &str)],
        mark: Option<DecimalMark>,
        output: &Output,
    ) -> Inferred {
        let mut spellings = HashMap::new();
        for &(line, cell) in cells {
            let Some(numeral) = self.notation.read(cell, mark) else { continue };
            // Scientific notation has one digit before its exponent, or a decimal mark.
            let starts_with_two_digits = matches!(cell.as_bytes(), [b'0'..=b'9', b'0'..=b'9', ..]);
            if mark.is_none() && numeral.has_bare_exponent && starts_with_two_digits {
                let option = self.type_option("float");
                let reason = format!("looks like a code; if it is a number, pass {option}");
                output.warn(line, self.read_as_text(cell, &reason));
                return Inferred::Text;
            }
            if numeral.mark.is_some()
                && let Some(other) = spellings.insert(numeral.value, cell)
                && other != cell
                && other.trim_end_matches('0') == cell.trim_end_matches('0')
            {
                let change = format!("{} and {} become one number", excerpt(other), excerpt(cell));
                self.warn_of_change(line, &change, output);
                break;
            }
        }
        Inferred::Number(mark)
    }

    /// Warns if no cell has shown whether `NA` was a value.
    pub(super) fn finish(&self, output: &Output) {
        if let (Inferred::Undecided, true, Some(line)) =
            (self.inferred, self.has_na, self.missing_at)
        {
            self.warn_of_change(line, "\"NA\" is the only value, and is read as null", output);
        }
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
            None => self.read(cell, line, output),
            Some(to @ (ColumnType::Int | ColumnType::Float)) if !is_missing(cell) => {
                let number =
                    self.number(cell.trim()).and_then(|numeral| convert(numeral.value, to));
                Value::Number(number.ok_or_else(|| misfit(&self.name, cell, to, &self.times))?)
            }
            Some(to) => {
                let fits = write_as(to, cell, None, &self.times, writer)
                    .map_err(|error| error.to_string())?;
                return if fits { Ok(()) } else { Err(misfit(&self.name, cell, to, &self.times)) };
            }
        };
        writer.value(value).map_err(|error| error.to_string())
    }

    #[inline]
    fn read<'a>(&mut self, cell: &'a str, line: u64, output: &Output) -> Value<'a> {
        if self.inferred == Inferred::Text {
            return Value::String(cell);
        }
        let trimmed = cell.trim();
        if self.inferred == Inferred::Bool {
            if let Some(truth) = parse_bool(trimmed) {
                return Value::Bool(truth);
            }
        } else if let Some(numeral) = self.number(trimmed) {
            if numeral.has_bare_exponent {
                self.doubt_exponent(cell, line, output);
            }
            return Value::Number(numeral.value);
        }
        if trimmed.is_empty() || is_missing(trimmed) {
            self.missing_at.get_or_insert(line);
            self.has_na |= trimmed.eq_ignore_ascii_case("NA");
            return Value::Null;
        }
        self.read_odd(cell, line, output)
    }

    /// Reads a cell that is not like those before it.
    #[cold]
    fn read_odd<'a>(&mut self, cell: &'a str, line: u64, output: &Output) -> Value<'a> {
        if let Some(settled) = self.notation.settled_by(cell.trim())
            && (matches!(self.inferred, Inferred::Undecided | Inferred::Number(None))
                || self.inferred == Inferred::Number(settled.given))
        {
            self.notation = settled;
            return self.read(cell, line, output);
        }
        if is_failed_number(cell.trim()) {
            if !std::mem::replace(&mut self.has_warned_of_failure, true) {
                self.warn_of_change(line, &format!("{} is read as null", excerpt(cell)), output);
            }
            return Value::Null;
        }
        if self.inferred == Inferred::Undecided {
            return self.decide(cell, line, output);
        }
        if !std::mem::replace(&mut self.has_warned_of_misfit, true) {
            output.warn(line, self.breaks_type(cell));
        }
        Value::String(cell)
    }

    #[cold]
    fn doubt_exponent(&mut self, cell: &str, line: u64, output: &Output) {
        if self.inferred == Inferred::Number(None)
            && !std::mem::replace(&mut self.has_warned_of_exponent, true)
        {
            let change = format!("{} is read as a number with an exponent", excerpt(cell));
            self.warn_of_change(line, &change, output);
        }
    }

    fn warn_of_change(&self, line: u64, change: &str, output: &Output) {
        let name = excerpt(&self.name);
        let option = self.type_option("string");
        output.warn(
            line,
            format_args!("in column {name}, {change}; to keep the text, pass {option}"),
        );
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
        let reason = match self.inferred {
            Inferred::Bool => self.is_no("boolean", "bool"),
            _ if self.mark_is_unclear(cell) => MARK_IS_UNCLEAR.to_owned(),
            _ => format!(
                "is unlike the numbers above it; pass {} to reject such rows, or {} for all as text",
                self.type_option("float"),
                self.type_option("string")
            ),
        };
        format!("some cells of column {name} are read as text, because {quoted} {reason}")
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

/// How many rows below the header hold a column's `others`, if those all precede its numbers.
fn unit_rows(
    header: &SampleRow,
    rows: &[&SampleRow],
    cells: &[(u64, &str)],
    others: &[&(u64, &str)],
) -> Option<u64> {
    let &&(last_line, _) = others.last()?;
    let last = rows.iter().take(MAX_UNIT_ROWS).find(|row| row.line == last_line)?;
    (cells[others.len() - 1].0 == last_line).then(|| last.number - header.number)
}

const MARK_IS_UNCLEAR: &str = "could be a number in more than one notation; \
     pass --decimal-mark point or --decimal-mark comma";
