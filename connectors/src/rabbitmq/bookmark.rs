//! A reader's place in a stream queue, which the server does not keep for AMQP clients.
//!
//! Offsets alone do not show a loss, since the server's own records take some. So a consumer
//! starts at the last message that was read. If that one is still there, all after it are too.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A longer step between two offsets may mean that retention has overtaken the reader.
const MAX_USUAL_STEP: i64 = 16;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Bookmark {
    /// The offset of the last message that was read, and a hash of its body.
    last: Option<(i64, u64)>,
    #[serde(skip)]
    stage: Stage,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    /// The consumer has had no message.
    #[default]
    Seeking,
    /// The last one that was read is gone, so the consumer starts at the first to see why.
    Lost,
    /// It has had only the last one that was read.
    Found,
    Following,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    New,
    /// It is new, and the messages between it and this offset are gone.
    AfterGap(i64),
    Seen,
    /// Reading must begin again, at [`Bookmark::seek`].
    Seek,
}

impl Bookmark {
    /// The offset at which a new consumer is to start, if not at the first.
    pub fn seek(&mut self) -> Option<i64> {
        if self.stage != Stage::Lost {
            self.stage = Stage::Seeking;
        }
        self.awaited()
    }

    /// The offset of the message that should come at once.
    pub fn awaited(&self) -> Option<i64> {
        self.last.filter(|_| self.stage == Stage::Seeking).map(|(offset, _)| offset)
    }

    pub fn judge(&mut self, offset: i64, body: &[u8]) -> Verdict {
        let message = (offset, xxh3_64(body));
        let verdict = match (self.stage, self.last) {
            (Stage::Seeking, Some(last)) if last == message => {
                self.stage = Stage::Found;
                return Verdict::Seen;
            }
            (Stage::Seeking, Some(_)) => {
                self.stage = Stage::Lost;
                return Verdict::Seek;
            }
            // If it begins earlier, it is another stream of the same name, and all of it is new.
            (Stage::Lost, Some((last, _))) if offset > last + 1 => Verdict::AfterGap(last),
            (Stage::Following, Some((last, _))) if offset > last + MAX_USUAL_STEP => {
                return Verdict::Seek;
            }
            _ => Verdict::New,
        };
        *self = Self { last: Some(message), stage: Stage::Following };
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    /// Reads offset 5, and then judges these messages, with a new consumer where it asks for one.
    #[track_caller]
    fn check(reconnects: bool, messages: &[(i64, &str, Verdict)]) {
        let mut bookmark = Bookmark::default();
        assert_eq!(bookmark.judge(5, b"a"), New);
        if reconnects {
            assert_eq!(bookmark.seek(), Some(5));
        }
        for (offset, body, expected) in messages {
            assert_eq!(bookmark.judge(*offset, body.as_bytes()), *expected, "at {offset}");
            if *expected == Seek {
                bookmark.seek();
            }
        }
    }

    #[test]
    fn a_gap_is_told_only_if_the_last_message_is_gone() {
        check(true, &[(5, "a", Seen), (8, "b", New), (10, "c", New)]);
        check(true, &[(6, "b", Seek), (6, "b", New)]);
        check(true, &[(8, "b", Seek), (8, "b", AfterGap(5))]);
        check(false, &[(90, "b", Seek), (5, "a", Seen), (90, "b", New)]);
        check(false, &[(90, "b", Seek), (90, "b", Seek), (90, "b", AfterGap(5))]);
    }

    #[test]
    fn a_stream_that_was_made_anew_is_read_from_its_start() {
        check(true, &[(5, "x", Seek), (0, "y", New)]);
        check(true, &[(6, "x", Seek), (0, "y", New)]);
    }
}
