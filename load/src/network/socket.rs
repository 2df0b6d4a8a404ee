//! A TCP connection that writes in batches and is parsed in place, for the peers' clients.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Error;

/// The size at which our own client closes a batch.
const BATCH_BYTES: usize = 128 << 10;
/// A read's room starts small, so that thousands of quiet connections fit in the caches.
const LEAST_READ_BYTES: usize = 2 << 10;
const MOST_READ_BYTES: usize = 256 << 10;

pub struct Socket {
    stream: TcpStream,
    /// What has not been written yet.
    pub output: Vec<u8>,
    /// How much of it a write that is under way, or was cancelled, has sent.
    written_bytes: usize,
    /// What has been read and not yet parsed.
    pub input: Vec<u8>,
    read_bytes: usize,
}

impl Socket {
    pub async fn connect(address: &str) -> Result<Self, Error> {
        let refused = |error| Error::Setup(format!("cannot connect to {address}: {error}"));
        let stream = TcpStream::connect(address).await.map_err(refused)?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream,
            output: Vec::new(),
            written_bytes: 0,
            input: Vec::new(),
            read_bytes: LEAST_READ_BYTES,
        })
    }

    #[inline]
    pub fn has_batch(&self) -> bool {
        self.output.len() >= BATCH_BYTES
    }

    /// Cancel-safe.
    pub async fn write(&mut self) -> Result<(), Error> {
        while self.written_bytes < self.output.len() {
            match self.stream.write(&self.output[self.written_bytes..]).await? {
                0 => return Err(io::Error::from(io::ErrorKind::WriteZero).into()),
                count => self.written_bytes += count,
            }
        }
        self.output.clear();
        self.written_bytes = 0;
        Ok(())
    }

    /// Waits for more input. Cancel-safe.
    pub async fn read(&mut self) -> Result<(), Error> {
        self.input.reserve(self.read_bytes);
        match self.stream.read_buf(&mut self.input).await? {
            0 => Err(io::Error::other("the server closed the connection").into()),
            count => {
                self.read_bytes = (2 * count).clamp(self.read_bytes, MOST_READ_BYTES);
                Ok(())
            }
        }
    }
}
