//! Control messages between brokers. They may overtake batches, but not each other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{BrokerId, Declared, JournalId, Post, PublisherId, Text, TreeId};

/// From one end of a link to the other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LinkMessage {
    /// How much the sender has taken off the link since it began. It is also the heartbeat.
    Credit {
        /// Bytes of batch frames.
        batch_bytes: u64,
        /// The sum of [`TablePart::weight`].
        table_weight: u64,
    },
    /// Records that the receiver may lack, each with the milliseconds for which the sender has
    /// been unable to reach its broker.
    Records(Vec<(Arc<Record>, Option<u64>)>),
    /// The homes whose tables the receiver should from now on pass to the sender, or no longer.
    Want(Vec<(BrokerId, Option<Want>)>),
    /// A piece of a table.
    Table {
        /// Whose table.
        home: BrokerId,
        /// The [`Want::request`] that this answers.
        request: u64,
        /// The piece.
        part: TablePart,
    },
    /// A message on its way along the tree.
    Routed {
        /// The sender.
        from: BrokerId,
        /// The receiver.
        to: BrokerId,
        /// Links crossed so far. It ends a loop between brokers that disagree on the tree.
        hops: u32,
        /// The message.
        message: Routed,
    },
}

/// What a broker floods about itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The broker.
    pub id: BrokerId,
    /// Its name.
    pub name: Text,
    /// A higher one replaces a lower.
    pub revision: u64,
    /// Its links. One counts only if both ends list it.
    pub links: Vec<LinkRecord>,
    /// Its journal, once it has had a publisher.
    pub journal: Option<JournalRecord>,
}

/// One end's view of a link.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkRecord {
    /// The other end.
    pub peer: BrokerId,
    /// The tree prefers cheap links.
    pub cost: u32,
    /// Among equally cheap ones it prefers the oldest. Both ends have the same value.
    pub born: u64,
    /// Too young to displace a dearer link that works.
    pub on_probation: bool,
}

/// The announcement of a journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JournalRecord {
    /// The journal.
    pub id: JournalId,
    /// No event in it is older than this, in Unix microseconds.
    pub opened_us: u64,
    /// Its last number, once its broker has begun a clean shutdown.
    pub end: Option<u64>,
    /// It is on disk, and so may outlive this run of its broker.
    pub is_stored: bool,
    /// The runs that it goes on from, oldest first: at most [`MAX_ERAS`].
    pub earlier: Vec<Era>,
}

/// The most earlier ids that a journal announces. A cursor under an older one is a gap.
pub const MAX_ERAS: usize = 256;

/// A journal on disk during one earlier run of its broker.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Era {
    /// Its id then.
    pub id: JournalId,
    /// The last number that it has of that run.
    pub end: u64,
}

/// What the sender has of a table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Want {
    /// Tells the answers from those to an earlier request.
    pub request: u64,
    /// The version held. Every table is empty at version 0.
    pub version: u64,
    /// False if a broken-off snapshot has been mixed into it, so that only another will do.
    pub exact: bool,
}

/// A piece of a table, small enough to apply without a noticeable pause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TablePart {
    /// The step from one version to the next.
    Delta(Arc<Delta>),
    /// Some of the entries of one version.
    Snapshot {
        /// That version.
        version: u64,
        /// Whether the snapshot starts here.
        first: bool,
        /// Whether it ends here.
        last: bool,
        /// The entries, by id.
        entries: Vec<(u64, Entry)>,
    },
}

impl TablePart {
    /// The entries that the part brings.
    pub fn entries(&self) -> &[(u64, Entry)] {
        match self {
            Self::Delta(delta) => &delta.added,
            Self::Snapshot { entries, .. } => entries,
        }
    }

    /// What the part counts for in a link's credit: about its size in bytes.
    pub fn weight(&self) -> u64 {
        let removed = if let Self::Delta(delta) = self { delta.removed.len() } else { 0 };
        let added: usize = self.entries().iter().map(|(_, entry)| entry.weight()).sum();
        (32 + added + 16 * removed) as u64
    }
}

/// The step to one version of a table from the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delta {
    /// The version that results.
    pub version: u64,
    /// New entries, by ids that are never reused.
    pub added: Vec<(u64, Entry)>,
    /// The ids of entries that leave, after the new ones have come.
    pub removed: Vec<u64>,
    /// Whether the home waits for a [`Routed::Ack`].
    pub acknowledge: bool,
}

/// Something that a home announces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    /// It wants the events that match. A broker that cannot parse the text takes it as `TRUE`.
    Filter(Text),
    /// One of its publishers offers events that match.
    Advertisement(Text),
    /// It has subscribers for which publishers should wait.
    Holds,
    /// It owns a group, unless a broker within reach has an older claim.
    Claim {
        /// The group.
        group: crate::GroupId,
        /// When the claim was made, by the clock that links are born by.
        born: u64,
    },
    /// It keeps its durable subscriptions in the data folder of this id.
    Folder(u64),
    /// It knew a durable subscription whose home has since come back with another folder, or none.
    Missing(crate::GroupId),
}

impl Entry {
    /// About its size in bytes.
    pub fn weight(&self) -> usize {
        match self {
            Self::Filter(text) | Self::Advertisement(text) => 16 + text.len(),
            Self::Claim { group, .. } | Self::Missing(group) => {
                16 + group.scope.len() + group.name.len()
            }
            Self::Holds | Self::Folder(_) => 16,
        }
    }
}

/// From one broker to another anywhere in the tree. Any of these may be lost when the tree changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Routed {
    /// The sender has installed this version of the receiver's table.
    Ack {
        /// The version.
        version: u64,
        /// The sender's journal, and its head just after: later events are matched against it.
        head: Option<(JournalId, u64)>,
        /// The version of the sender's own table, which holds every claim that it made before.
        own_version: u64,
        /// The watermarks as of `head`, if the receiver's table wants watermarks.
        watermarks: Vec<Declared>,
    },
    /// The sender is still waiting for an [`Routed::Ack`].
    RemindAck,
    /// A home asks an edge for part of its journal.
    Replay(ReplayRequest),
    /// A home tells an edge how far it has come.
    Report(Report),
    /// A step in the exchange of letters, which makes up for such losses.
    Post(Post),
}

/// A request for journalled events. Repeating one asks only where the replay stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplayRequest {
    /// The journal.
    pub journal: JournalId,
    /// Grows with each new request of this home.
    pub replay: u64,
    /// The request is dropped by a broker that has another tree.
    pub tree: TreeId,
    /// The version of the home's table. A broker on the way that holds an older one treats the
    /// home as wanting everything.
    pub version: u64,
    /// Where to start.
    pub from: ReplayFrom,
    /// Whom it is for.
    pub purpose: Purpose,
    /// The bytes of events that may be sent.
    pub budget_bytes: u64,
}

/// Where a replay starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReplayFrom {
    /// After this number.
    After(u64),
    /// At the earlier of two descriptions of one moment: clocks disagree, and requests take time.
    Time {
        /// The moment by the home's wall clock.
        unix_us: u64,
        /// How long before the request it was.
        age_us: u64,
    },
}

/// Whom a replay is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// The whole home. It is left out of live batches until the replay has reached the head and
    /// the edge holds its table. [`Report::repair`] raises the budget.
    Repair,
    /// Subscriptions that are behind their home. It ends at the head or with the budget.
    CatchUp {
        /// Their one filter; without it, the home's table selects.
        filter: Option<Text>,
        /// Whether watermarks are wanted beside what `filter` selects.
        watermarks: bool,
    },
}

/// A home's progress in a journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The journal.
    pub journal: JournalId,
    /// The home has been through this number.
    pub through: u64,
    /// The journal's publishers that are filling a backlog there. Any others are free.
    pub paces: Vec<Pace>,
    /// The repair under way, and its budget in total.
    pub repair: Option<(u64, u64)>,
}

/// A publisher that should go no faster than a subscriber reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// The publisher.
    pub publisher: PublisherId,
    /// The subscriber that has yet to make up for its last events. Without one it may go on a little.
    pub held_by: Option<Text>,
}
