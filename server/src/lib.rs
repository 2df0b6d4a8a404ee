//! One broker process: its configuration, its start and its shutdown (internal).
//!
//! To run a broker inside an application, use `bfsiena-broker`, which leaves the process's signals
//! and limits alone.

mod config;
mod server;
mod signals;
pub mod units;

pub use bfsiena_broker::{Address, StartError, Strategy};

pub use config::{Config, FileError, parse_log_level};
pub use server::{CutShort, Server};
pub use signals::Signals;
