//! What a reader reports beside its events.

use std::fmt::Display;
use std::sync::atomic::{AtomicU8, Ordering};

use super::MAX_ROW_BYTES;
use crate::Repair;

/// A problem with the input. The message names the cause and any option that settles it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct InputError {
    kind: ErrorKind,
    line: u64,
    message: String,
    /// What it warns of, if an input needs only one such warning.
    repair: Option<Repair>,
}

/// How much an [`InputError`] costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No row is lost, but the input may have been meant otherwise than it is read.
    Warning,
    /// One row is left out, and reading goes on.
    Rejected,
    /// An option does not fit this input. Reading ends.
    BadOption,
    /// The rest of the input cannot be read.
    Failed,
}

impl InputError {
    /// How much is lost.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether reading ends here.
    pub fn is_fatal(&self) -> bool {
        matches!(self.kind, ErrorKind::BadOption | ErrorKind::Failed)
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub(super) fn new(kind: ErrorKind, line: u64, message: impl Display) -> Self {
        Self { kind, line, message: message.to_string(), repair: None }
    }

    pub(super) fn repaired(line: u64, repair: Repair) -> Self {
        let message = format_args!("{repair}, here and in any other row");
        Self { repair: Some(repair), ..Self::new(ErrorKind::Warning, line, message) }
    }

    pub(super) fn rejected(line: u64, reason: impl Display) -> Self {
        Self::new(ErrorKind::Rejected, line, reason)
    }

    pub(super) fn failed(line: u64, message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, line, message)
    }
}

/// The repairs in one input that its user has been warned of.
#[derive(Debug, Default)]
pub struct Warned(AtomicU8);

impl Warned {
    /// Whether the report says what an earlier one that was shown to this has said.
    pub fn is_repeat(&self, report: &InputError) -> bool {
        let bit = report.repair.map_or(0, Repair::bit);
        self.0.fetch_or(bit, Ordering::Relaxed) & bit != 0
    }
}

/// The error of a parsing step is fatal; lesser ones go to the output.
pub(super) type Result<T = (), E = InputError> = std::result::Result<T, E>;

pub(super) const NOT_UTF8: &str =
    "the text is not UTF-8; name its encoding, for example --encoding windows-1252";

pub(super) const HOLDS_NUL: &str = "the text holds NUL bytes: it is binary or damaged, or UTF-16 \
     that needs --encoding utf-16le or utf-16be";

/// The cause to name for any fault in a row whose bytes are no text.
pub(super) fn encoding_fault(row: &[u8]) -> Option<&'static str> {
    if row.contains(&0) {
        Some(HOLDS_NUL)
    } else {
        str::from_utf8(row).is_err().then_some(NOT_UTF8)
    }
}

pub(super) fn too_long() -> String {
    format!("the row is longer than the limit of {} MiB", MAX_ROW_BYTES >> 20)
}

/// Quotes input for a message: shortened, and with control characters escaped.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
