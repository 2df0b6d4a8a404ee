//! Tells whether stdout would take a write at once.
//!
//! Stdout stays in blocking mode, since that mode is shared with whoever else has the same pipe.

use std::io;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use tokio::task::spawn_blocking;

/// A pipe that has room takes this much without blocking.
const PIPE_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };
/// The thread of a wait that was cancelled ends within this time.
const WAIT_AT_ONCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

pub struct Room {
    /// A file never waits for a reader.
    is_file: bool,
}

impl Room {
    pub fn of_stdout() -> Self {
        let kind = fstat(io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
        Self { is_file: kind == Ok(FileType::RegularFile) }
    }

    /// How much can be written at once when stdout is not blocked.
    pub fn bytes(&self) -> usize {
        if self.is_file { usize::MAX } else { PIPE_BYTES }
    }

    pub fn is_blocked(&self) -> bool {
        !self.is_file && stays_blocked(&Timespec::default())
    }

    /// Waits until it is not blocked. Cancel-safe.
    pub async fn wait(&self) {
        while self.is_blocked() {
            let _ = spawn_blocking(|| stays_blocked(&WAIT_AT_ONCE)).await;
        }
    }
}

/// A stdout that has failed is not blocked, so that the next write reports the failure.
fn stays_blocked(time: &Timespec) -> bool {
    let polled = poll(&mut [PollFd::new(&io::stdout(), PollFlags::OUT)], Some(time));
    matches!(polled, Ok(0) | Err(Errno::INTR))
}
