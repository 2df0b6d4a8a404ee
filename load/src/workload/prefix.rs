//! Paths, and filters on how they start.
//!
//! Events take their paths from a fixed set, and a filter is one of those paths cut at a random place.

use std::fmt;

use bfsiena_model::{EventError, Writer};
use fastrand::Rng;

use super::{Generator, MATCHES_PER_EVENT, write_unread};

const PATH_BYTES: usize = 24;

/// Prefixes are at least so long, and these bytes tell the known paths apart.
const STEM_BYTES: usize = 8;

pub(super) struct Prefix {
    paths: u64,
}

pub(super) type Path = [u8; PATH_BYTES];

/// The first `len` bytes of a path.
pub(super) struct Start {
    path: Path,
    len: u8,
}

impl Prefix {
    pub fn new(filters: usize) -> Self {
        Self { paths: (filters as f64 / MATCHES_PER_EVENT).ceil().max(1.0) as u64 }
    }
}

impl Generator for Prefix {
    type Filter = Start;
    type Event = Path;

    fn filter(&self, rng: &mut Rng) -> Start {
        Start { path: self.event(rng), len: rng.usize(STEM_BYTES..=PATH_BYTES) as u8 }
    }

    fn event(&self, rng: &mut Rng) -> Path {
        let mut letters = Rng::with_seed(rng.u64(..self.paths));
        std::array::from_fn(|at| if at % 8 == 0 { b'/' } else { letters.lowercase() as u8 })
    }

    fn write(path: &Path, writer: &mut Writer, rng: &mut Rng) -> Result<(), EventError> {
        write_unread(&["id", "host", "port", "method"], writer, rng)?;
        writer.name("path");
        writer.string(&String::from_utf8_lossy(path))?;
        write_unread(&["status", "agent", "bytes", "zone", "ms"], writer, rng)
    }

    /// One comparison of words rejects nearly every filter.
    fn matches(start: &Start, path: &Path) -> bool {
        path[..STEM_BYTES] == start.path[..STEM_BYTES] && path.starts_with(start.bytes())
    }
}

impl Start {
    fn bytes(&self) -> &[u8] {
        &self.path[..self.len.into()]
    }
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "path LIKE '{}%'", String::from_utf8_lossy(self.bytes()))
    }
}
