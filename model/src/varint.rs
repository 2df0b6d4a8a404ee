//! Unsigned LEB128: seven bits a byte, least significant first.

use bytes::BufMut;

/// Appends `value`.
#[inline]
pub fn put(out: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

/// The number of bytes that [`put`] writes for `value`.
#[inline]
pub fn len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// Takes a number off the front of `input`; `None` if it is cut short or passes 64 bits.
#[inline]
pub fn take(input: &mut &[u8]) -> Option<u64> {
    let (&first, rest) = input.split_first()?;
    if first < 0x80 {
        *input = rest;
        return Some(first.into());
    }
    let mut value = 0;
    for (index, &byte) in input.iter().enumerate().take(10) {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *input = &input[index + 1..];
            return (index < 9 || byte < 2).then_some(value);
        }
    }
    None
}

/// Appends `bytes` behind their length.
#[inline]
pub fn put_prefixed(out: &mut impl BufMut, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.put_slice(bytes);
}

/// Takes what [`put_prefixed`] wrote off the front of `input`.
#[inline]
pub fn take_prefixed<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::try_from(take(input)?).ok()?;
    input.split_off(..len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trips_at_every_width() {
        for value in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let mut bytes = Vec::new();
            put(&mut bytes, value);
            assert_eq!(bytes.len(), len(value));
            assert_eq!(take(&mut &bytes[..]), Some(value));
            assert_eq!(take(&mut &bytes[..bytes.len() - 1]), None);
        }
    }

    #[test]
    fn refuses_more_than_64_bits() {
        assert_eq!(take(&mut &[&[0xff; 9][..], &[2]].concat()[..]), None);
        assert_eq!(take(&mut &[0x80; 11][..]), None);
    }
}
