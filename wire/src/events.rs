//! The three frames that carry events: into the network, across it, and out of it.

use bfsiena_model::varint;
use bytes::{BufMut, Bytes};

use crate::fields::Fields;
use crate::frame::kind;
use crate::{
    BrokerId, Excerpt, GapCause, Handover, JournalId, Outbox, Selection, SubscriptionId, TreeId,
    WireError,
};

/// The most events in one [`Publish`].
pub const MAX_PUBLISH_EVENTS: usize = 16_384;

/// The most bytes of events that a publisher may have unconfirmed, besides one last [`Publish`].
pub const PUBLISH_WINDOW_BYTES: usize = 4 << 20;

/// Events from a publisher to its edge.
///
/// ```text
/// first:varint  resent:u8  handovers  records
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Publish {
    /// The publisher's number for the first event; the others follow on. Numbers start at 1.
    pub first: u64,
    /// They were sent before, on a connection that broke before they were confirmed.
    pub resent: bool,
    /// The other journals that hold this publisher's events.
    pub handovers: Vec<Handover>,
    /// The events.
    pub records: Bytes,
}

impl Publish {
    /// Appends the frame.
    pub fn encode(&self, out: &mut Outbox) {
        let frame = out.begin_frame(kind::PUBLISH);
        varint::put(out.tail(), self.first);
        out.tail().put_u8(self.resent.into());
        Handover::encode_all(&self.handovers, out.tail());
        out.end_frame(frame, self.records.len());
        out.put(&self.records, 0..self.records.len());
    }

    pub(crate) fn decode(fields: &mut Fields<'_>) -> Result<Self, WireError> {
        let first = fields.varint()?;
        if first == 0 || first >= 1 << 63 {
            return Err(WireError::Malformed("a publisher's number is out of range"));
        }
        let (resent, handovers) = (fields.u8()? != 0, Handover::decode_all(fields)?);
        Ok(Self { first, resent, handovers, records: fields.shared_rest()? })
    }
}

/// Events between brokers. One without events is a progress mark.
///
/// ```text
/// journal:u64  after:varint  through:varint  way  excerpt
/// way    = 0  tree:u64  report:u8  stamps  except:varint  broker:u64*       live
///        | 1  home:u64  replay:varint  hops:varint  flags:u8                replay
/// stamps = 0 | 1 | 2 digest:u64                                             none, homes, predicates
/// flags  = 1 first + 2 last + 4 evicted + 8 damaged
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// What the batch claims, and where it goes.
    pub header: BatchHeader,
    /// The events, labelled with their stamps.
    pub excerpt: Option<Excerpt>,
    /// The size of the frame, which the link's credit counts.
    pub frame_bytes: usize,
}

/// The claim that a batch holds every event in `(after, through]` that its receivers want.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchHeader {
    /// The journal that the numbers belong to.
    pub journal: JournalId,
    /// The range starts after this number.
    pub after: u64,
    /// The range ends with this number.
    pub through: u64,
    /// Who its receivers are.
    pub way: Way,
}

/// How a batch finds its receivers.
#[derive(Clone, Debug, PartialEq)]
pub enum Way {
    /// Outward from the edge, to every home that wants any of it.
    Live(Live),
    /// To the one home that asked.
    Replay(Replayed),
}

/// The routing of a live batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Live {
    /// The claim holds only in this tree.
    pub tree: TreeId,
    /// The edge would like a [`Report`](crate::Report) from each home.
    pub report: bool,
    /// What the labels are.
    pub stamps: Stamps,
    /// The homes for which the claim does not hold, because they are under repair.
    pub except: Vec<BrokerId>,
}

/// What the keys in a batch's stamps stand for. A run with an empty label is unstamped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamps {
    /// Nothing that this release can read: match by content.
    None,
    /// The homes of the filters that matched.
    Homes,
    /// The predicates of the filters that matched.
    Predicates {
        /// The versions of the tables that they came from.
        digest: u64,
    },
}

/// The routing of a replayed batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Replayed {
    /// The home that asked.
    pub home: BrokerId,
    /// Its number for the replay.
    pub replay: u64,
    /// Links crossed so far.
    pub hops: u32,
    /// The replay starts with this range.
    pub first: bool,
    /// The replay ends with this range.
    pub last: bool,
    /// Why the journal cannot give the events of this range: they are `Evicted` or `Damaged`.
    pub lost: Option<GapCause>,
}

impl BatchHeader {
    /// Takes off the claim up to `number`, as the header of a batch that goes first.
    pub fn split_to(&mut self, number: u64) -> Self {
        assert!(self.after < number && number < self.through, "both parts have a range");
        let mut first = Self { through: number, ..self.clone() };
        self.after = number;
        match (&mut first.way, &mut self.way) {
            (Way::Replay(first), Way::Replay(second)) => {
                first.last = false;
                second.first = false;
            }
            (Way::Live(first), _) => first.report = false,
            _ => {}
        }
        first
    }

    /// Appends a batch frame with these events.
    pub fn encode(&self, events: Option<Selection<'_>>, out: &mut Outbox) {
        let frame = out.begin_frame(kind::BATCH);
        let head = out.tail();
        head.put_u64_le(self.journal.0);
        varint::put(head, self.after);
        varint::put(head, self.through);
        match &self.way {
            Way::Live(live) => live.encode(head),
            Way::Replay(replayed) => replayed.encode(head),
        }
        Selection::end_frame(events, out, frame);
    }
}

impl Batch {
    pub(crate) fn decode(fields: &mut Fields<'_>, frame_bytes: usize) -> Result<Self, WireError> {
        let journal = JournalId(fields.u64()?);
        let (after, through) = (fields.varint()?, fields.varint()?);
        let way = match fields.u8()? {
            0 => Way::Live(Live::decode(fields)?),
            1 => Way::Replay(Replayed::decode(fields)?),
            _ => return Err(WireError::Malformed("a batch is neither live nor replayed")),
        };
        let excerpt = Excerpt::decode(fields)?;
        let mut runs = excerpt.iter().flat_map(|excerpt| &excerpt.runs);
        if after > through || runs.any(|run| run.first <= after || run.last() > through) {
            return Err(WireError::Malformed("a batch's events lie outside its range"));
        }
        Ok(Self { header: BatchHeader { journal, after, through, way }, excerpt, frame_bytes })
    }
}

impl Live {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u8(0);
        out.put_u64_le(self.tree.0);
        out.put_u8(self.report.into());
        match self.stamps {
            Stamps::None => out.put_u8(0),
            Stamps::Homes => out.put_u8(1),
            Stamps::Predicates { digest } => {
                out.put_u8(2);
                out.put_u64_le(digest);
            }
        }
        varint::put(out, self.except.len() as u64);
        self.except.iter().for_each(|home| out.put_u64_le(home.0));
    }

    fn decode(fields: &mut Fields<'_>) -> Result<Self, WireError> {
        let (tree, report) = (TreeId(fields.u64()?), fields.u8()? != 0);
        let stamps = match fields.u8()? {
            1 => Stamps::Homes,
            2 => Stamps::Predicates { digest: fields.u64()? },
            _ => Stamps::None,
        };
        let except = (0..fields.length()?).map(|_| fields.u64().map(BrokerId));
        Ok(Self { tree, report, stamps, except: except.collect::<Result<_, _>>()? })
    }
}

impl Replayed {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u8(1);
        out.put_u64_le(self.home.0);
        varint::put(out, self.replay);
        varint::put(out, self.hops.into());
        let lost = self.lost.map_or(0, |cause| if cause == GapCause::Damaged { 8 } else { 4 });
        out.put_u8(u8::from(self.first) | u8::from(self.last) << 1 | lost);
    }

    fn decode(fields: &mut Fields<'_>) -> Result<Self, WireError> {
        let (home, replay) = (BrokerId(fields.u64()?), fields.varint()?);
        let hops = fields.varint()?.try_into().unwrap_or(u32::MAX);
        let flags = fields.u8()?;
        let [first, last, evicted, damaged] = [1, 2, 4, 8].map(|flag| flags & flag != 0);
        let lost = damaged.then_some(GapCause::Damaged).or(evicted.then_some(GapCause::Evicted));
        Ok(Self { home, replay, hops, first, last, lost })
    }
}

/// Events from a home to a subscriber.
///
/// ```text
/// subscription:varint  journal:u64  through:varint  excerpt
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    /// The subscription.
    pub subscription: SubscriptionId,
    /// The journal that the events are from.
    pub journal: JournalId,
    /// The subscription's cursor in that journal after these events; 0 leaves it where it is.
    pub through: u64,
    /// The events, labelled with the filters that they match.
    pub excerpt: Excerpt,
}

impl Delivery {
    /// Appends a delivery frame. `events` is not empty.
    pub fn encode(
        subscription: SubscriptionId,
        (journal, through): (JournalId, u64),
        events: Selection<'_>,
        out: &mut Outbox,
    ) {
        let frame = out.begin_frame(kind::DELIVERY);
        varint::put(out.tail(), subscription.0);
        out.tail().put_u64_le(journal.0);
        varint::put(out.tail(), through);
        Selection::end_frame(Some(events), out, frame);
    }

    /// What these events count for in a subscription's buffer and in a replay's budget: about the
    /// memory that they take.
    pub fn weight(events: Selection<'_>) -> u64 {
        let runs = events.runs.iter().map(|run| 48 + run.label.len() + run.bytes.len());
        128 + runs.sum::<usize>() as u64
    }

    pub(crate) fn decode(fields: &mut Fields<'_>) -> Result<Self, WireError> {
        let subscription = SubscriptionId(fields.varint()?);
        let (journal, through) = (JournalId(fields.u64()?), fields.varint()?);
        let excerpt =
            Excerpt::decode(fields)?.ok_or(WireError::Malformed("a delivery is empty"))?;
        Ok(Self { subscription, journal, through, excerpt })
    }
}
