//! Bytes to chunks of text, on a thread of their own, so that a wait for them can have a deadline.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Instant;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::Encoding;
use super::text::Chunk;

const CHUNK_BYTES: usize = 128 << 10;

/// The receiving end of the thread. An empty chunk marks the end of the input.
pub(super) struct Source(Receiver<io::Result<Vec<u8>>>);

impl Source {
    pub(super) fn start(
        bytes: impl Read + Send + 'static,
        encoding: Option<Encoding>,
    ) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(4);
        thread::Builder::new().name("input-source".into()).spawn(move || {
            if let Err(error) =
                gunzip(bytes).and_then(|bytes| pump(decode(bytes, encoding), &sender))
            {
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

fn gunzip(mut bytes: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut magic = Vec::new();
    bytes.by_ref().take(2).read_to_end(&mut magic)?;
    // A terminal signals its end only once, so an input that has ended is not read again.
    let rest = bytes.take(if magic.len() < 2 { 0 } else { u64::MAX });
    let is_gzip = magic == [0x1f, 0x8b];
    let bytes = io::Cursor::new(magic).chain(rest);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) })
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

fn pump(mut text: impl Read, sender: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let len = match text.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result?,
        };
        if sender.send(Ok(buffer[..len].to_vec())).is_err() || len == 0 {
            return Ok(());
        }
    }
}
