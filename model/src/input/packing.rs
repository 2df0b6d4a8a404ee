//! Tells by its first bytes what an input is, if it is not text.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use super::InputError;
use super::error::Result;
use super::text::Text;

/// A compression that is undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Any number of gzip members.
    Gzip,
    /// Any number of Zstandard frames.
    Zstd,
}

const COMPRESSIONS: [(&[u8], Compression); 3] = [
    (b"\x1f\x8b", Compression::Gzip),
    (b"\x28\xb5\x2f\xfd", Compression::Zstd),
    // `pzstd` begins with a frame that is to be skipped.
    (b"\x50\x2a\x4d\x18", Compression::Zstd),
];

const AS_TEXT: &str = "convert it to CSV or JSON Lines";

/// The start of a format, in which `?` stands for any byte; its name; and the way out. No start is
/// one that a table's header could have.
const UNREADABLE: [(&[u8], &str, &str); 11] = [
    (b"BZh?1AY&SY", "compressed with bzip2", "pipe it through `bzip2 -dc`"),
    (b"\xfd7zXZ\0", "compressed with xz", "pipe it through `xz -dc`"),
    (b"\x04\x22\x4d\x18", "compressed with LZ4", "pipe it through `lz4 -dc`"),
    (
        b"PK\x03\x04",
        "a zip archive, or a spreadsheet such as .xlsx",
        "pipe an archive through `unzip -p`, and save a spreadsheet as CSV",
    ),
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive", "unpack it"),
    (b"\xd0\xcf\x11\xe0", "an Office document such as .xls", "save it as CSV"),
    (b"PAR1\x15", "a Parquet file", AS_TEXT),
    (b"ARROW1\0", "an Arrow file", AS_TEXT),
    (b"Obj\x01", "an Avro file", AS_TEXT),
    (b"SQLite format 3\0", "an SQLite database", AS_TEXT),
    (b"%PDF-", "a PDF document", AS_TEXT),
];

impl Compression {
    /// The compression that `bytes` begin with.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        COMPRESSIONS.iter().find(|(start, _)| bytes.starts_with(start)).map(|&(_, found)| found)
    }

    /// Reads what was compressed.
    pub fn undo<'a>(self, bytes: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(bytes)),
            Self::Zstd => Box::new(zstd::Decoder::new(bytes)?),
        })
    }
}

/// Undoes any compression. It waits for no more bytes than it needs, so a pipe is not held up.
pub(super) fn decompress(mut bytes: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut head = Vec::new();
    let mut has_ended = false;
    while !has_ended
        && COMPRESSIONS
            .iter()
            .any(|(start, _)| start.len() > head.len() && start.starts_with(&head))
    {
        has_ended = bytes.by_ref().take(1).read_to_end(&mut head)? == 0;
    }
    let compression = Compression::of(&head);
    // A terminal signals its end only once, so an input that has ended is not read again.
    let bytes = io::Cursor::new(head).chain(bytes.take(if has_ended { 0 } else { u64::MAX }));
    match compression {
        Some(compression) => compression.undo(bytes),
        None => Ok(Box::new(bytes)),
    }
}

/// Fails if the input is in a well-known format that is not read.
pub(super) fn refuse_unreadable(text: &mut Text<'_>) -> Result {
    let refusal = |name, way_out| InputError::failed(1, format_args!("this is {name}; {way_out}"));
    for (start, name, way_out) in UNREADABLE {
        if begins_with(text, start)? {
            return Err(refusal(name, way_out));
        }
    }
    // The mark of tar lies too far in to wait for. A field that is padded with NULs precedes it.
    if text.rest().get(256..262) == Some(b"\0ustar") {
        return Err(refusal("a tar archive", "pipe it through `tar -xO`"));
    }
    Ok(())
}

fn begins_with(text: &mut Text<'_>, start: &[u8]) -> Result<bool> {
    for (at, &expected) in start.iter().enumerate() {
        if !text.byte_ahead(at)?.is_some_and(|byte| byte == expected || expected == b'?') {
            return Ok(false);
        }
    }
    Ok(true)
}
