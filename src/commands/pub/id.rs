//! `--id`: the attribute from which each event gets its id.

use std::borrow::Cow;
use std::str::FromStr;

use bfsiena_model::{AttributePath, EventRef, FilterError, Number, Value};

#[derive(Clone)]
pub struct IdAttribute {
    pub path: AttributePath,
    /// The path as it was typed.
    text: String,
}

/// Why an event has no id.
#[derive(Debug, thiserror::Error)]
pub enum IdError {
    #[error("it has no `{0}`, which --id needs")]
    Missing(String),
    #[error("its `{0}` is neither text nor a whole number of 64 bits, which --id needs")]
    Unfit(String),
}

impl IdAttribute {
    /// A float is no id, since rounding could make two ids one.
    pub fn read<'a>(&self, event: EventRef<'a>) -> Result<Cow<'a, str>, IdError> {
        match self.path.get(event) {
            None | Some(Value::Null | Value::String("")) => {
                Err(IdError::Missing(self.text.clone()))
            }
            Some(Value::String(text)) => Ok(text.into()),
            Some(Value::Number(Number::Int(number))) => Ok(number.to_string().into()),
            Some(Value::Number(Number::UInt(number))) => Ok(number.to_string().into()),
            Some(_) => Err(IdError::Unfit(self.text.clone())),
        }
    }
}

impl FromStr for IdAttribute {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        Ok(Self { path: text.parse()?, text: text.into() })
    }
}
