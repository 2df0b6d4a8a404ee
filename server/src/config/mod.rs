//! The settings of a process, and reading them from a file.

mod keys;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use bfsiena_broker::Address;
use tracing::level_filters::LevelFilter;

use self::keys::Keys;

const DEFAULT_PORT: u16 = 4050;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The settings of a [`Server`](crate::Server).
#[derive(Clone, Debug)]
pub struct Config {
    /// Those of its broker.
    pub broker: bfsiena_broker::Config,
    /// The least severe messages that are logged.
    pub log_level: LevelFilter,
}

/// Why a configuration file was refused.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// It cannot be read.
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    /// Something in it is wrong.
    #[error("line {line}, column {column}: {problem}")]
    Invalid {
        /// Counted from 1.
        line: usize,
        /// Counted from 1, in characters.
        column: usize,
        /// What is wrong there.
        problem: String,
    },
}

/// Reads the name of a log level.
pub fn parse_log_level(text: &str) -> Result<LevelFilter, String> {
    // `tracing` also takes digits, and the empty string.
    let level = text.parse().ok().filter(|_| text.starts_with(char::is_alphabetic));
    level.ok_or_else(|| "expected off, error, warn, info, debug or trace".into())
}

impl Default for Config {
    fn default() -> Self {
        let mut broker = bfsiena_broker::Config::default();
        broker.listen.push(SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT)).into());
        Self { broker, log_level: LevelFilter::INFO }
    }
}

impl Config {
    /// Reads a TOML file. Keys that it leaves out keep their defaults, and its paths start from
    /// its own folder.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge).into());
        }
        let mut config = Self::parse(&bytes)?;
        let tls = &mut config.broker.tls;
        for file in [&mut tls.ca, &mut tls.cert, &mut tls.key_file].into_iter().flatten() {
            *file = path.parent().unwrap_or(path).join(&file);
        }
        Ok(config)
    }

    /// What is allowed, but may not be meant.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let bfsiena_broker::Config { listen, tls, .. } = &self.broker;
        let is_guarded = |address: &Address| address.is_encrypted() && tls.ca.is_some();
        listen.iter().filter(move |address| !address.is_loopback() && !is_guarded(address)).map(
            |address| {
                format!(
                    "{address} is open to other machines, and there is no authentication: \
                 whoever reaches it can read and publish every event"
                )
            },
        )
    }

    fn parse(bytes: &[u8]) -> Result<Self, FileError> {
        // This follows a byte order mark, so UTF-16 as PowerShell writes it is read too.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let config = if is_malformed {
            let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            Err(Fault { offset, problem: "this is not UTF-8; save the file as UTF-8".into() })
        } else {
            toml::from_str(&text).map_err(Fault::from).and_then(Keys::into_config)
        };
        config.map_err(|fault| fault.located_in(&text))
    }
}

/// What is wrong at a byte of the text.
struct Fault {
    offset: usize,
    problem: String,
}

impl Fault {
    fn located_in(self, text: &str) -> FileError {
        let before = &text[..text.floor_char_boundary(self.offset)];
        FileError::Invalid {
            line: 1 + before.matches('\n').count(),
            column: 1 + before.chars().rev().take_while(|&c| c != '\n').count(),
            problem: self.problem,
        }
    }
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Self {
        Self { offset: error.span().map_or(0, |span| span.start), problem: error.message().into() }
    }
}
