//! `--select`.

use std::str::FromStr;

use bfsiena_model::{AttributePath, Event, Value};

/// What to print, each with the name under which it is printed.
#[derive(Clone)]
pub struct Selection(Vec<(String, Column)>);

#[derive(Clone)]
enum Column {
    Path(AttributePath),
    /// It is often all that says which device an MQTT message is from.
    Topic,
}

impl Selection {
    pub fn paths(&self) -> impl Iterator<Item = &AttributePath> {
        self.0.iter().filter_map(|(_, column)| match column {
            Column::Path(path) => Some(path),
            Column::Topic => None,
        })
    }

    /// The selected values that `event` has, in the order in which they were asked for.
    pub fn of<'a>(&'a self, event: &'a Event) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        self.0.iter().filter_map(|(name, column)| {
            let value = match column {
                Column::Path(path) => path.get(event.view())?,
                Column::Topic => Value::String(event.topic()?),
            };
            Some((name.as_str(), value))
        })
    }
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut is_quoted = false;
        let separates = |c| {
            is_quoted ^= c == '"';
            c == ',' && !is_quoted
        };
        let mut selected = Vec::new();
        for text in list.split(separates).map(str::trim) {
            let column =
                if text == "$topic" { Column::Topic } else { Column::Path(parse_path(text)?) };
            let name = match &column {
                Column::Path(path) if path.steps.is_empty() => &path.name,
                _ => text,
            };
            if selected.iter().any(|(earlier, _)| earlier == name) {
                return Err(format!("`{name}` is named twice"));
            }
            selected.push((name.to_owned(), column));
        }
        Ok(Self(selected))
    }
}

/// Reads an option's value as a filter would read it.
pub fn parse_path(text: &str) -> Result<AttributePath, String> {
    AttributePath::parse(text).map_err(|error| {
        format!(r#"{}; write a path as in a filter: a.b[0], or "odd name""#, error.message())
    })
}
