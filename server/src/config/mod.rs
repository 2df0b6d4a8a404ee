//! The settings of a process, and reading them from a file.

mod access;
mod allow;
mod keys;
mod secret;
#[cfg(test)]
mod tests;
mod warnings;

use std::fs::File;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use bfsiena_broker::{Address, ConfigError, SnapshotRule};
use tracing::level_filters::LevelFilter;

pub use self::allow::PipelineAllow;
use self::keys::Keys;

const DEFAULT_PORT: u16 = 4050;
const DEFAULT_HTTP_PORT: u16 = 4051;
const DEFAULT_PIPELINE_STATE_LIMIT: u64 = 512 << 20;
/// Any event, also one under a reserved topic, as an MQTT session's state is.
const RETAINED_EVENTS: &str = "TRUE OR $topic LIKE '$%'";
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The settings of a [`Server`](crate::Server).
#[derive(Clone, Debug)]
pub struct Config {
    /// Those of its broker.
    pub broker: bfsiena_broker::Config,
    /// Where it serves HTTP.
    pub http: Vec<Address>,
    /// The names under which that may be reached, beside its addresses.
    pub http_hosts: Vec<String>,
    /// The origins of other sites' pages that may use it.
    pub http_origins: Vec<String>,
    /// The console's files by their paths, such as `index.html` and `assets/index-abc.js`.
    pub console: &'static [(&'static str, &'static [u8])],
    /// Where it serves MQTT.
    pub mqtt: Vec<Address>,
    /// How messages are logged.
    pub log_format: LogFormat,
    /// The least severe messages that are logged.
    pub log_level: LevelFilter,
    /// The most bytes that one operator of a deployed pipeline may keep.
    pub pipeline_state_limit: u64,
    /// What deployed pipelines may reach outside it.
    pub pipeline_allow: Vec<PipelineAllow>,
}

/// The form of a broker's log.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LogFormat {
    /// Lines for people.
    #[default]
    Text,
    /// JSON Lines.
    Json,
}

impl FromStr for LogFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("expected text or json".into()),
        }
    }
}

/// Reads a gateway's address. Its own scheme, such as `https://`, may stand for `tcp://` or `tls://`.
pub fn parse_gateway(text: &str) -> Result<Address, String> {
    let text = match text.split_once("://") {
        Some(("http" | "mqtt", rest)) => rest.trim_end_matches('/').to_owned(),
        Some(("https" | "mqtts", rest)) => format!("tls://{}", rest.trim_end_matches('/')),
        _ => text.to_owned(),
    };
    match text.parse() {
        Ok(Address::Quic(_)) => Err("a gateway cannot listen on quic://".into()),
        address => address.map_err(|error| error.to_string()),
    }
}

/// Why a file was refused.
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

/// Reads how long a journal keeps events: a duration, or `never` to go by its size alone.
pub fn parse_age(text: &str) -> Result<Duration, String> {
    if text == "never" { Ok(Duration::MAX) } else { crate::units::parse_duration(text) }
}

/// Reads a file of up to 16 MiB as people save it: UTF-8, or what its byte order mark says.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    decode(&read_bytes(path)?)
}

impl Default for Config {
    fn default() -> Self {
        Self {
            broker: bfsiena_broker::Config::default(),
            http: Vec::new(),
            http_hosts: Vec::new(),
            http_origins: Vec::new(),
            console: &[],
            mqtt: Vec::new(),
            log_format: LogFormat::default(),
            log_level: LevelFilter::INFO,
            pipeline_state_limit: DEFAULT_PIPELINE_STATE_LIMIT,
            pipeline_allow: Vec::new(),
        }
    }
}

impl Config {
    /// Reads a TOML file. Keys that it leaves out keep their defaults, and its paths start from
    /// its own folder.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        Self::parse(&read_bytes(path)?, path.parent().unwrap_or(path))
    }

    /// If it has nowhere to listen, gives it the usual ports on loopback.
    pub fn listen_by_default(&mut self) {
        let local = |port| Address::from(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        if self.broker.listen.is_empty() {
            self.broker.listen.push(local(DEFAULT_PORT));
            self.http.extend(self.http.is_empty().then(|| local(DEFAULT_HTTP_PORT)));
        }
    }

    /// Checks the settings without starting anything. It reads the files that they name.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.broker.check()?;
        self.http
            .iter()
            .chain(&self.mqtt)
            .try_for_each(|gateway| self.broker.check_listener(gateway, false))
    }

    /// The broker's settings, with what the gateways need of it.
    pub(crate) fn for_broker(&self) -> bfsiena_broker::Config {
        let mut broker = self.broker.clone();
        if !self.mqtt.is_empty() {
            broker.snapshots.insert(0, SnapshotRule::new(RETAINED_EVENTS, bfsiena_wire::RETAINED));
        }
        broker
    }

    fn parse(bytes: &[u8], folder: &Path) -> Result<Self, FileError> {
        let text = decode(bytes)?;
        let keys = toml::from_str::<Keys>(&text).map_err(Fault::from);
        keys.and_then(|keys| keys.into_config(folder)).map_err(|fault| fault.located_in(&text))
    }
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<String, FileError> {
    // This follows a byte order mark, so UTF-16 as PowerShell writes it is read too.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        let problem = "this is not UTF-8; save the file as UTF-8".into();
        return Err(Fault { offset, problem }.located_in(&text));
    }
    Ok(text.into_owned())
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
