//! Reads the fields of the frames that carry events.

use bfsiena_model::varint;
use bytes::Bytes;

use crate::WireError;

const CUT_SHORT: WireError = WireError::Malformed("a field runs past the end of its frame");

/// The unread part of a frame.
pub(crate) struct Fields<'a> {
    frame: &'a Bytes,
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    pub(crate) fn new(frame: &'a Bytes) -> Self {
        Self { frame, rest: frame }
    }

    pub(crate) fn u8(&mut self) -> Result<u8, WireError> {
        self.rest.split_off_first().copied().ok_or(CUT_SHORT)
    }

    pub(crate) fn u64(&mut self) -> Result<u64, WireError> {
        let bytes;
        (bytes, self.rest) = self.rest.split_first_chunk().ok_or(CUT_SHORT)?;
        Ok(u64::from_le_bytes(*bytes))
    }

    #[inline]
    pub(crate) fn varint(&mut self) -> Result<u64, WireError> {
        match varint::take(&mut self.rest) {
            Some(value) => Ok(value),
            None => Err(CUT_SHORT),
        }
    }

    /// A varint that counts something in this frame, and so cannot pass the frame's length.
    #[inline]
    pub(crate) fn length(&mut self) -> Result<usize, WireError> {
        match self.varint()? {
            length if length <= self.frame.len() as u64 => Ok(length as usize),
            _ => Err(CUT_SHORT),
        }
    }

    /// Cuts a claimed number of items down to what the rest of the frame could hold.
    pub(crate) fn at_most(&self, claimed: u64, item_bytes: usize) -> usize {
        claimed.min((self.rest.len() / item_bytes) as u64) as usize
    }

    pub(crate) fn text(&mut self) -> Result<&'a str, WireError> {
        let bytes = varint::take_prefixed(&mut self.rest).ok_or(CUT_SHORT)?;
        str::from_utf8(bytes).map_err(|_| WireError::Malformed("text is not UTF-8"))
    }

    /// The next `len` bytes, without a copy.
    pub(crate) fn shared(&mut self, len: usize) -> Result<Bytes, WireError> {
        Ok(self.frame.slice_ref(self.rest.split_off(..len).ok_or(CUT_SHORT)?))
    }

    pub(crate) fn shared_rest(&mut self) -> Result<Bytes, WireError> {
        self.shared(self.rest.len())
    }

    pub(crate) fn finish(self) -> Result<(), WireError> {
        if self.rest.is_empty() { Ok(()) } else { Err(WireError::Malformed("bytes follow events")) }
    }
}
