//! Input options, from their spelling.

use std::fmt::Display;
use std::str::FromStr;

use bfsiena_model::input::{Options, parse_delimiter};
use bfsiena_model::time::Reading;

use super::Input;

impl Input {
    /// The options for a reader.
    pub(crate) fn options(&self, times: Reading) -> Result<Options, String> {
        let mut options = self.parse().map_err(|(key, message)| format!("`{key}`: {message}"))?;
        options.times = times;
        Ok(options)
    }

    /// The same, with the key of a bad option apart from what is wrong with it.
    pub(super) fn parse(&self) -> Result<Options, (String, String)> {
        if self.header_line == Some(0) {
            return Err(("header_line".into(), "lines are counted from 1".into()));
        }
        let mut options = Options::default();
        options.format = option("format", &self.format, FromStr::from_str)?;
        options.records = self.records.clone();
        options.encoding = option("encoding", &self.encoding, FromStr::from_str)?;
        options.delimiter = option("delimiter", &self.delimiter, parse_delimiter)?;
        options.header_line = self.header_line;
        options.no_header = self.no_header;
        options.skip_rows = self.skip_rows.unwrap_or(0);
        options.decimal_mark = option("decimal_mark", &self.decimal_mark, FromStr::from_str)?;
        for (name, spelling) in &self.types {
            let column_type = value(&format!("types.{name}"), spelling, FromStr::from_str)?;
            options.types.push((name.clone(), column_type));
        }
        Ok(options)
    }
}

fn option<T, E: Display>(
    key: &str,
    text: &Option<String>,
    parse: fn(&str) -> Result<T, E>,
) -> Result<Option<T>, (String, String)> {
    text.as_ref().map(|text| value(key, text, parse)).transpose()
}

fn value<T, E: Display>(
    key: &str,
    text: &str,
    parse: fn(&str) -> Result<T, E>,
) -> Result<T, (String, String)> {
    parse(text).map_err(|error| (key.into(), format!("{error}, found {text:?}")))
}
