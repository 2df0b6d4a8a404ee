//! Text that must not be shown.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

const MAX_SECRET_BYTES: u64 = 64 << 10;

/// A password, a token or a URL, or where to find one when the pipeline starts. Any text converts
/// to it. Its `Debug` form does not show that text.
#[derive(Clone)]
pub struct Secret(Place);

#[derive(Clone)]
enum Place {
    Here(String),
    File(PathBuf),
    Variable(String),
}

impl Secret {
    /// The text of a file, without the line break at its end.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Place::File(path.into()))
    }

    /// The value of an environment variable.
    pub fn env(name: &str) -> Self {
        Self(Place::Variable(name.into()))
    }

    /// Its text, if that can be had without looking anywhere.
    pub(crate) fn given(&self) -> Option<&str> {
        if let Place::Here(text) = &self.0 { Some(text) } else { None }
    }

    #[doc(hidden)]
    pub fn reveal(&self) -> Result<String, String> {
        match &self.0 {
            Place::Here(text) => Ok(text.clone()),
            // The error for a value that is not UTF-8 would quote it.
            Place::Variable(name) => std::env::var(name)
                .map_err(|_| format!("the environment variable `{name}` is not set, or not text")),
            Place::File(path) => {
                let mut text = String::new();
                let read = |file: File| file.take(MAX_SECRET_BYTES + 1).read_to_string(&mut text);
                let fault = match File::open(path).and_then(read) {
                    Ok(size) if size as u64 > MAX_SECRET_BYTES => "it is over 64 KiB".into(),
                    Ok(_) => return Ok(text.trim_end_matches(['\r', '\n']).into()),
                    Err(error) => error.to_string(),
                };
                Err(format!("cannot read {}: {fault}", path.display()))
            }
        }
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(Place::Here(text))
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Here(_) => f.write_str("Secret(..)"),
            Place::File(path) => write!(f, "Secret::file({path:?})"),
            Place::Variable(name) => write!(f, "Secret::env({name:?})"),
        }
    }
}
