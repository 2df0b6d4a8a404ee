//! I/O errors that say where they happened.

use std::{fmt, io};

/// Puts the action and the address in front of `cause`, and keeps its kind.
#[cold]
pub(crate) fn failed(action: &str, address: impl fmt::Display, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot {action} {address}: {cause}"))
}
