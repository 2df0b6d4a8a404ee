//! One broker process: its configuration, its pipelines, its start and its shutdown (internal).
//!
//! To run a broker inside an application, use `bfsiena-broker`, which leaves the process's signals
//! and limits alone.

mod config;
mod doorway;
mod host;
mod http;
pub mod json_form;
mod metrics;
mod mqtt;
pub mod pipelines;
mod process;
mod server;
mod signals;

pub use bfsiena_broker::access::hash_password;
pub use bfsiena_broker::{Address, Secret, SnapshotRule, StartError, Strategy, store};
pub use bfsiena_stream::units;

pub use config::{
    Config, FileError, LogFormat, PipelineAllow, parse_age, parse_gateway, parse_log_level,
    read_text,
};
#[doc(hidden)]
pub use process::state_budget_bytes;
pub use server::{CutShort, Hangups, Server};
pub use signals::Signals;
