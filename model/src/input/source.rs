//! Bytes to chunks of text, on a thread of their own, so that a wait for them can have a deadline.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Instant;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Encoding;
use super::packing::decompress;
use super::text::Chunk;
use super::whole_lines::whole_lines_len;

/// How an input is cut into chunks.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// Whether the input may fall silent, so that no chunk can wait to be filled.
    pub(super) live: bool,
    pub(super) chunk_bytes: usize,
}

impl Pace {
    /// A query sums each block up by key, which pays only if it has several rows for each.
    pub(super) const FILE: Self = Self { live: false, chunk_bytes: 2 << 20 };
    pub(super) const LIVE: Self = Self { live: true, chunk_bytes: 256 << 10 };
}

type Sender = SyncSender<io::Result<Vec<u8>>>;

/// The receiving end of the thread. An empty chunk marks the end of the input.
pub(super) struct Source(Receiver<io::Result<Vec<u8>>>);

impl Source {
    pub(super) fn start(
        bytes: impl Read + Send + 'static,
        encoding: Option<Encoding>,
        pace: Pace,
    ) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(2);
        thread::Builder::new().name("input-source".into()).spawn(move || {
            let pump = if pace.live { pump_live } else { pump_file };
            let text = decompress(bytes).map(|bytes| decode(bytes, encoding));
            if let Err(error) = text.and_then(|text| pump(text, pace.chunk_bytes, &sender)) {
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Self(chunks))
    }

    pub(super) fn next(&self, deadline: Option<Instant>) -> io::Result<Chunk> {
        let received = match deadline {
            Some(deadline) => {
                self.0.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            }
            None => self.0.recv().map_err(RecvTimeoutError::from),
        };
        match received {
            Ok(text) => {
                text.map(|text| if text.is_empty() { Chunk::End } else { Chunk::Text(text) })
            }
            Err(RecvTimeoutError::Timeout) => Ok(Chunk::Idle),
            Err(RecvTimeoutError::Disconnected) => Err(io::Error::other("the source panicked")),
        }
    }
}

/// UTF-8 passes through unchecked: the parsers check it, because they can name the line.
fn decode(bytes: impl Read, encoding: Option<Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding.map(|named| named.0).filter(|&named| named != encoding_rs::UTF_8))
        .bom_override(true)
        .strip_bom(true)
        .utf8_passthru(true)
        .build(bytes)
}

/// Sends whatever each read brings.
fn pump_live(mut text: impl Read, chunk_bytes: usize, sender: &Sender) -> io::Result<()> {
    let mut buffer = vec![0; chunk_bytes];
    loop {
        let len = read(&mut text, &mut buffer)?;
        if sender.send(Ok(buffer[..len].to_vec())).is_err() || len == 0 {
            return Ok(());
        }
    }
}

/// Sends full chunks, so that their bounds depend on the bytes alone. Each stops at its last line
/// end, if it has one, so that lines can be handed on in the buffer that they were read into.
fn pump_file(mut text: impl Read, chunk_bytes: usize, sender: &Sender) -> io::Result<()> {
    let mut partial_line = Vec::new();
    loop {
        let mut chunk = vec![0; chunk_bytes];
        let mut len = partial_line.len();
        chunk[..len].copy_from_slice(&partial_line);
        while len < chunk_bytes {
            match read(&mut text, &mut chunk[len..]) {
                Ok(more @ 1..) => len += more,
                end => {
                    chunk.truncate(len);
                    if len > 0 {
                        let _ = sender.send(Ok(chunk));
                    }
                    let _ = sender.send(end.map(|_| Vec::new()));
                    return Ok(());
                }
            }
        }
        partial_line = chunk.split_off(whole_lines_len(&chunk).unwrap_or(len));
        if sender.send(Ok(chunk)).is_err() {
            return Ok(());
        }
    }
}

fn read(text: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match text.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
