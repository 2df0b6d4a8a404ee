//! How far the application has read a subscription.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bfsiena_model::PublisherId;
use bfsiena_wire::{self as wire, Cursor, JournalId};
use bincode::config::{self, Config};
use bincode::serde::{decode_from_slice, encode_to_vec};
use serde::{Deserialize, Serialize};

/// A place between two items of a [`Subscription`](crate::Subscription), from which another can
/// [`resume`](crate::Subscribe::resume) at any broker of the network.
///
/// Keep it in any serde format; later versions read it. It has an entry for each broker with
/// publishers, and for each of up to 1,024 recent publishers.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let broker = bfsiena_broker::Broker::start(Default::default()).await?;
/// # let client = bfsiena_client::Client::connect(broker.in_process()).await?;
/// use bfsiena_client::Received;
///
/// let mut first = client.subscribe("n > 0").with_position().await?;
/// for n in [1, 2] {
///     client.publish(&serde_json::json!({ "n": n })).await?;
/// }
/// first.next().await;
/// let saved = serde_json::to_string(&first.position().unwrap())?;
/// drop(first);
///
/// let mut second = client.subscribe("n > 0").resume(serde_json::from_str(&saved)?).await?;
/// let Some(Received::Event(event)) = second.next().await else { panic!("no event") };
/// assert_eq!(event.to_string(), r#"{"n":2}"#);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Position(Stored);

/// Apart from the wire's types, which are free to change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Stored {
    V1 {
        since_us: u64,
        forgotten_us: u64,
        /// Journal, edge, through, settled and stored, as in a [`Cursor`].
        cursors: Vec<(u64, String, Option<u64>, bool, bool)>,
        /// The last number read from each, the more recent last.
        publishers: Vec<(u64, u64)>,
        has_forgotten: bool,
    },
}

impl Position {
    /// The URL-safe text that Python, JavaScript and HTTP have for a position.
    pub fn to_text(&self) -> String {
        // The first byte is the variant of `Stored`, and so the version.
        let bytes = encode_to_vec(self, text_format()).expect("numbers and text can be written");
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// Reads what [`to_text`](Self::to_text) has written. Any other text gives `None`.
    pub fn from_text(text: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (position, length) = decode_from_slice(&bytes, text_format()).ok()?;
        (length == bytes.len()).then_some(position)
    }

    /// The publishers that it names, the more recent last.
    #[doc(hidden)]
    pub fn publishers(&self) -> impl ExactSizeIterator<Item = PublisherId> {
        let Stored::V1 { publishers, .. } = &self.0;
        publishers.iter().map(|&(id, _)| PublisherId(id))
    }

    /// When its subscription first began.
    #[doc(hidden)]
    pub fn since(&self) -> SystemTime {
        let Stored::V1 { since_us, .. } = self.0;
        UNIX_EPOCH + Duration::from_micros(since_us)
    }

    /// The journals of a broker that it names, and whether each has been given up.
    #[doc(hidden)]
    pub fn journals_of(&self, broker: &str) -> impl Iterator<Item = (u64, bool)> {
        let Stored::V1 { cursors, .. } = &self.0;
        let own = cursors.iter().filter(move |(_, edge, ..)| edge == broker);
        own.map(|&(journal, _, _, is_settled, _)| (journal, is_settled))
    }

    /// Makes it smaller. Events that the other publishers send again may then come twice.
    #[doc(hidden)]
    pub fn retain_publishers(&mut self, keep: impl Fn(PublisherId) -> bool) {
        let Stored::V1 { publishers, has_forgotten, .. } = &mut self.0;
        let count = publishers.len();
        publishers.retain(|&(id, _)| keep(PublisherId(id)));
        *has_forgotten |= publishers.len() < count;
    }
}

/// The limit keeps a damaged length from asking for any amount of memory.
fn text_format() -> impl Config {
    config::standard().with_limit::<{ 4 << 20 }>()
}

/// A position that moves as the application reads.
///
/// Cursors move by whole deliveries. Inside one, its publisher's number tells which of the events
/// that a replay brings have been read, as it does for those that a publisher sends again.
#[derive(Default)]
pub struct Bookmark {
    pub(crate) cursors: wire::Position,
    newer: BTreeMap<PublisherId, u64>,
    older: BTreeMap<PublisherId, u64>,
    pub(crate) has_forgotten: bool,
    reading: Option<Place>,
}

/// Where a delivery lies in its journal, and among its publisher's events.
pub struct Place {
    pub(crate) journal: JournalId,
    /// The cursor after it, or 0 if it moves none.
    pub(crate) through: u64,
    pub(crate) publisher: PublisherId,
    /// Added to a journal number, wrapping, it gives the publisher's.
    pub(crate) offset: u64,
    /// The publisher's number for its last event.
    pub(crate) last: u64,
}

impl Bookmark {
    /// At least this many of the most recent publishers are remembered, and at most twice as many.
    const REMEMBERED: usize = 512;

    pub(crate) fn at(cursors: wire::Position) -> Self {
        Self { cursors, ..Self::default() }
    }

    pub(crate) fn begin_delivery(&mut self, place: Place) {
        self.reading = Some(place);
    }

    pub(crate) fn end_delivery(&mut self) {
        let Some(Place { journal, through, publisher, last, .. }) = self.reading.take() else {
            return;
        };
        if through > 0 {
            let cursor = self.cursors.cursors.entry(journal).or_default();
            cursor.through = cursor.through.max(Some(through));
        }
        self.note(publisher, last);
    }

    pub(crate) fn publishers(&self) -> impl Iterator<Item = (PublisherId, u64)> {
        self.older.iter().chain(&self.newer).map(|(&publisher, &number)| (publisher, number))
    }

    /// `last_read` is the journal number of the last event read, if a delivery is under way.
    pub(crate) fn position(&self, last_read: u64) -> Position {
        let wire::Position { since_us, forgotten_us, ref cursors, .. } = self.cursors;
        let cursors = cursors.iter().map(|(journal, cursor)| {
            (journal.0, cursor.edge.to_string(), cursor.through, cursor.settled, cursor.is_stored)
        });
        let partly = self.reading.as_ref().map(|p| (p.publisher, last_read.wrapping_add(p.offset)));
        Position(Stored::V1 {
            since_us,
            forgotten_us,
            cursors: cursors.collect(),
            publishers: self.publishers().chain(partly).map(|(id, last)| (id.0, last)).collect(),
            has_forgotten: self.has_forgotten,
        })
    }

    fn note(&mut self, publisher: PublisherId, number: u64) {
        self.older.remove(&publisher);
        if self.newer.len() == Self::REMEMBERED && !self.newer.contains_key(&publisher) {
            self.has_forgotten |= !self.older.is_empty();
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(publisher, number);
    }
}

impl From<Position> for Bookmark {
    fn from(Position(stored): Position) -> Self {
        let Stored::V1 { since_us, forgotten_us, cursors, publishers, has_forgotten } = stored;
        let cursors = cursors.into_iter().map(|(journal, edge, through, settled, is_stored)| {
            (JournalId(journal), Cursor { edge: edge.into(), through, settled, is_stored })
        });
        let cursors = wire::Position { since_us, forgotten_us, cursors: cursors.collect() };
        let mut bookmark = Self { has_forgotten, ..Self::at(cursors) };
        publishers.into_iter().for_each(|(id, number)| bookmark.note(PublisherId(id), number));
        bookmark
    }
}
