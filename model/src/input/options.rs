//! Options that settle what detection cannot.

use std::str::FromStr;

use crate::time::Reading;

/// How to read an input. The default detects everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The format.
    pub format: Option<Format>,
    /// The names that lead to the array of events in a JSON document, joined by dots.
    pub records: Option<String>,
    /// Types for CSV columns, or for JSON attributes by their dotted path.
    pub types: Vec<(String, ColumnType)>,
    /// The encoding of text without a byte order mark, if it is not UTF-8.
    pub encoding: Option<Encoding>,
    /// The ASCII character between CSV cells.
    pub delimiter: Option<u8>,
    /// The line of a CSV header, counted from 1.
    pub header_line: Option<u64>,
    /// Whether a table's first row is data. Its columns are then `column_1` and so on.
    pub no_header: bool,
    /// How many rows below a table's header are left out.
    pub skip_rows: u64,
    /// The decimal mark in text. Naming it also admits thousands separators.
    pub decimal_mark: Option<DecimalMark>,
    /// The zone and the format of a [`ColumnType::Time`].
    pub times: Reading,
}

/// Reads a value for [`Options::delimiter`].
pub fn parse_delimiter(name: &str) -> Result<u8, UnknownName> {
    match name.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err(UnknownName("one ASCII character, or tab")),
    }
}

/// The layout of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Objects, or arrays of objects, laid out in any way.
    Json,
    /// One object on each line.
    JsonLines,
    /// Like [`Json`](Self::Json), but a feature collection stands for its features.
    GeoJson,
    /// A table with a header, delimited by commas, semicolons or tabs.
    Csv,
    /// A table with a header, delimited by tabs.
    Tsv,
    /// Plain text: each line becomes `{"line": ...}`.
    Lines,
}

/// The type that a column or an attribute is told to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnType {
    /// Text.
    String,
    /// A whole number.
    Int,
    /// A float.
    Float,
    /// True or false.
    Bool,
    /// A time, which becomes RFC 3339 text in UTC.
    Time,
}

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// A text encoding, parsed from a label of the WHATWG Encoding Standard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(super) &'static encoding_rs::Encoding);

/// A name that is none of an option's values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct UnknownName(&'static str);

impl FromStr for Format {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "geojson" => Self::GeoJson,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "lines" => Self::Lines,
            _ => return Err(UnknownName("json, jsonl, geojson, csv, tsv or lines")),
        })
    }
}

impl FromStr for ColumnType {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "string" | "text" | "varchar" | "char" => Self::String,
            "int" | "integer" | "bigint" | "smallint" => Self::Int,
            "float" | "double" | "double precision" | "real" | "decimal" | "numeric" => Self::Float,
            "bool" | "boolean" => Self::Bool,
            "time" | "timestamp" | "datetime" | "date" => Self::Time,
            _ => return Err(UnknownName("string, int, float, bool or time")),
        })
    }
}

impl FromStr for DecimalMark {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        match name.to_ascii_lowercase().as_str() {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(UnknownName("point or comma")),
        }
    }
}

impl FromStr for Encoding {
    type Err = UnknownName;

    fn from_str(label: &str) -> Result<Self, UnknownName> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .map(Self)
            .ok_or(UnknownName("an encoding such as utf-8, utf-16le, windows-1252 or shift_jis"))
    }
}
