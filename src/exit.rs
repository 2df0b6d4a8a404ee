//! How a command ends.

use std::fmt::Display;
use std::process::ExitCode;

use crate::stderr;

/// What every command returns.
pub type Outcome = Result<Finished, Stopped>;

/// A command ran to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finished {
    /// Status 0.
    Complete,
    /// Status 3: there was a gap, a late event or a rejected row, and it has been reported.
    WithLoss,
}

/// A command did not run to its end.
#[derive(Debug)]
pub enum Stopped {
    /// Status 1.
    Failed(String),
    /// Status 2: a bad option, filter or configuration.
    Usage(String),
    /// Status 0, and nothing is said: whoever read stdout has had enough.
    StdoutClosed,
}

impl Stopped {
    pub fn failed(reason: impl Display) -> Self {
        Self::Failed(reason.to_string())
    }

    pub fn usage(reason: impl Display) -> Self {
        Self::Usage(reason.to_string())
    }
}

/// Prints the error, if there is one, and gives the exit status.
pub fn report(outcome: Outcome) -> ExitCode {
    if let Err(Stopped::Failed(reason) | Stopped::Usage(reason)) = &outcome {
        stderr::error(reason);
    }
    ExitCode::from(match outcome {
        Ok(Finished::Complete) | Err(Stopped::StdoutClosed) => 0,
        Err(Stopped::Failed(_)) => 1,
        Err(Stopped::Usage(_)) => 2,
        Ok(Finished::WithLoss) => 3,
    })
}
