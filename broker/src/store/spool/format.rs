//! The spool's files. Each step is one frame, with the salt that its segment's name has.
//!
//! ```text
//! segment = begin  ( ( put | remove | clear )*  commit )*
//! begin   = 0  previous_size:u64                  where the segment before ends
//! put     = 1  key  head:prefixed  body
//! remove  = 2  key
//! clear   = 3  owner:u64
//! commit  = 4  oldest:u64                         the segments before that one are of no use
//! key     = owner:u64  number:u64  kind:u8
//! mark    = segment:u64  size:u64                 the commits reach at least this far
//! ```

use std::ops::RangeInclusive;

use bfsiena_model::varint;

use super::directory::Segment;
use super::{Change, Key, frame};

pub const MARK: &str = "spool-mark";
const ENDING: &str = ".spool";
const MARK_SALT: u64 = 0;

const BEGIN: u8 = 0;
const PUT: u8 = 1;
const REMOVE: u8 = 2;
const CLEAR: u8 = 3;
const COMMIT: u8 = 4;

pub enum Step<'a> {
    Begin { previous_size: u64 },
    Put(Key, &'a [u8], &'a [u8]),
    Remove(Key),
    Clear(u64),
    Commit { oldest: u64 },
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Mark {
    pub segment: u64,
    pub size: u64,
}

/// Whether a file is the spool's.
pub fn is_file(name: &str) -> bool {
    name == MARK || Segment::of_file(name, 0).is_some()
}

pub fn put_begin(out: &mut Vec<u8>, salt: u64, previous_size: u64) {
    put_number(out, salt, BEGIN, previous_size);
}

pub fn put_commit(out: &mut Vec<u8>, salt: u64, oldest: u64) {
    put_number(out, salt, COMMIT, oldest);
}

pub fn put_change(out: &mut Vec<u8>, salt: u64, change: &Change) {
    let put_key = |out: &mut Vec<u8>, step: u8, key: &Key| {
        out.push(step);
        frame::put_numbers(out, [key.owner, key.number]);
        out.push(key.kind);
    };
    match change {
        Change::Put(key, record) => frame::put(out, salt, |out| {
            put_key(out, PUT, key);
            varint::put_prefixed(out, &record.head);
            out.extend_from_slice(&record.body);
        }),
        Change::Remove(key) => frame::put(out, salt, |out| put_key(out, REMOVE, key)),
        Change::Clear(owner) => put_number(out, salt, CLEAR, *owner),
    }
}

fn put_number(out: &mut Vec<u8>, salt: u64, step: u8, number: u64) {
    frame::put(out, salt, |out| {
        out.push(step);
        frame::put_numbers(out, [number]);
    });
}

impl<'a> Step<'a> {
    pub fn read(payload: &'a [u8]) -> Option<Self> {
        let (&step, rest) = payload.split_first()?;
        let ([first], rest) = frame::numbers(rest)?;
        let key = || {
            let ([number], rest) = frame::numbers(rest)?;
            let (&kind, rest) = rest.split_first()?;
            Some((Key { owner: first, kind, number }, rest))
        };
        Some(match step {
            BEGIN => Self::Begin { previous_size: first },
            PUT => {
                let (key, mut rest) = key()?;
                Self::Put(key, varint::take_prefixed(&mut rest)?, rest)
            }
            REMOVE => Self::Remove(key()?.0),
            CLEAR => Self::Clear(first),
            COMMIT => Self::Commit { oldest: first },
            _ => return None,
        })
    }
}

impl Key {
    pub fn all_of(owner: u64) -> RangeInclusive<Self> {
        Self { owner, kind: 0, number: 0 }..=Self { owner, kind: u8::MAX, number: u64::MAX }
    }
}

impl Segment {
    pub fn name(&self) -> String {
        format!("{:016x}-{:016x}{ENDING}", self.number, self.salt)
    }

    pub fn of_file(name: &str, size: u64) -> Option<Self> {
        let (number, salt) = name.strip_suffix(ENDING)?.split_once('-')?;
        let [number, salt] = [number, salt].map(|digits| u64::from_str_radix(digits, 16).ok());
        Some(Self { number: number?, salt: salt?, size })
            .filter(|segment| segment.name() == name && segment.number < 1 << 63)
    }
}

impl Mark {
    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        frame::put(&mut bytes, MARK_SALT, |out| frame::put_numbers(out, [self.segment, self.size]));
        bytes
    }

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let ([segment, size], _) =
            frame::numbers(&bytes[frame::payloads(bytes, MARK_SALT).next()?])?;
        (segment < 1 << 63).then_some(Self { segment, size })
    }
}
