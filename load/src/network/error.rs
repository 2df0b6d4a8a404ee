//! Why a measurement gave no figure.

use std::io;

/// Why a measurement gave no figure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was asked for cannot be measured.
    #[error("{0}")]
    Unsuitable(String),
    /// A process did not start, or a network did not become ready.
    #[error("{0}")]
    Setup(String),
    /// What arrived is not what was sent.
    #[error("verification failed: {0}")]
    Delivery(String),
    /// A server of the named kind refused something, or did not answer as it should.
    #[error("{0}: {1}")]
    Server(&'static str, String),
    /// Our client failed.
    #[error(transparent)]
    Client(#[from] bfsiena_client::Error),
    /// An event cannot be encoded.
    #[error(transparent)]
    Event(#[from] bfsiena_model::EventError),
    /// A filter does not parse.
    #[error(transparent)]
    Filter(#[from] bfsiena_model::FilterError),
    /// A socket or a file failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}
