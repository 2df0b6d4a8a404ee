//! Positions as short text, fit to go with every event and to come back in a header.

use std::collections::VecDeque;

use bfsiena_client::{Message, Position, PublisherId};

use super::Failure;

/// A whole position names up to 1,024, which would make 16 KiB of text. The cursors alone say
/// what has been read, except of the publishers whose events were read last, and of one that sends
/// events again after losing its broker: those come marked as redelivered if it is left out.
const MAX_PUBLISHERS: usize = 16;

/// Writes the positions of one subscription.
#[derive(Default)]
pub struct Marker {
    /// The publishers of the last events, the latest last.
    recent: VecDeque<PublisherId>,
}

impl Marker {
    /// Reads a position, and goes on from it.
    pub fn resume(text: &str) -> Result<(Self, Position), Failure> {
        let position = Position::from_text(text)
            .ok_or_else(|| Failure::bad_request("the position is none that a broker gave out"))?;
        let mut marker = Self::default();
        position.publishers().for_each(|publisher| marker.note_publisher(publisher));
        Ok((marker, position))
    }

    pub fn note(&mut self, message: &Message) {
        message.publisher().into_iter().for_each(|publisher| self.note_publisher(publisher));
    }

    pub fn text(&self, position: &Position) -> String {
        let mut position = position.clone();
        if position.publishers().len() > MAX_PUBLISHERS {
            position.retain_publishers(|publisher| self.recent.contains(&publisher));
        }
        position.to_text()
    }

    fn note_publisher(&mut self, publisher: PublisherId) {
        self.recent.retain(|&other| other != publisher);
        if self.recent.len() == MAX_PUBLISHERS {
            self.recent.pop_front();
        }
        self.recent.push_back(publisher);
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    use serde_json::json;

    use super::*;

    fn position(publishers: &[(u64, u64)], has_forgotten: bool) -> Position {
        let fields = json!({
            "since_us": 1, "forgotten_us": 2, "cursors": [[3, "a", 4, true, false]],
            "publishers": publishers, "has_forgotten": has_forgotten,
        });
        serde_json::from_value(json!({ "V1": fields })).unwrap()
    }

    #[test]
    fn the_text_stays_as_it_was_released() {
        let text = BASE64_URL_SAFE_NO_PAD.encode([0, 1, 2, 1, 3, 1, b'a', 1, 4, 1, 0, 1, 5, 6, 0]);
        assert_eq!(Marker::default().text(&position(&[(5, 6)], false)), text);
        assert_eq!(Marker::resume(&text).unwrap().1, position(&[(5, 6)], false));
        assert!((0..text.len()).all(|end| Marker::resume(&text[..end]).is_err()));
    }

    #[test]
    fn only_the_latest_publishers_are_named() {
        let all: Vec<_> = (0..1000).map(|publisher| (publisher, 7)).collect();
        let mut marker = Marker::default();
        (0..1000).rev().for_each(|id| marker.note_publisher(PublisherId(id)));
        let text = marker.text(&position(&all, false));
        assert_eq!(Marker::resume(&text).unwrap().1, position(&all[..MAX_PUBLISHERS], true));
    }
}
