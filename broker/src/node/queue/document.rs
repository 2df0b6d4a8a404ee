//! What defines a durable subscription, as it is kept on disk in JSON. These types are apart from
//! the wire's, which are free to change.

use std::collections::BTreeMap;

use bfsiena_wire::{EventId, GroupId, PublisherId, Sight, Span};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Intake;
use super::records::{Cause, Place, StoredPosition};

#[derive(Serialize, Deserialize)]
pub struct Document {
    pub definition: Definition,
    /// The age of its claim.
    pub born: u64,
    /// Names its records in the spool. Without one, the document is also a [`Released`].
    pub owner: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Definition {
    pub scope: String,
    pub name: String,
    /// A set has none.
    pub filter: Option<String>,
    pub key: Option<String>,
    pub max_failures: Option<u32>,
    /// The `receive` rule of its last member.
    pub rule: Option<String>,
}

/// The rest of a document of data format 1, which had no spool. Its events are in the journals, after
/// cursors that lie before the oldest that is not done.
#[derive(Deserialize)]
pub struct Released {
    has_members: bool,
    #[serde(flatten)]
    position: StoredPosition,
    /// The last number taken from each, the more recent last.
    publishers: Vec<(u64, u64)>,
    /// The events that are not done, by their number of failures.
    unacknowledged: BTreeMap<u32, Vec<Stretch>>,
    acknowledged_early: Vec<Stretch>,
    /// The cause and the edge of each unread gap.
    gaps: Vec<(Cause, Option<String>)>,
    doubt_until_us: u64,
}

/// A publisher, its first number and a count.
type Stretch = (u64, u64, u32);

/// The name of a durable subscription's document.
pub fn file_name(GroupId { scope, name, .. }: &GroupId) -> String {
    format!("{}{:032x}", Document::PREFIX, xxh3_128(format!("{scope}\0{name}").as_bytes()))
}

impl Document {
    pub const PREFIX: &str = "durable-";

    pub fn id(&self) -> GroupId {
        let Definition { scope, name, .. } = &self.definition;
        GroupId { scope: scope.as_str().into(), name: name.as_str().into(), is_durable: true }
    }

    pub fn owner(&self) -> u64 {
        self.owner.unwrap_or_else(|| xxh3_64(file_name(&self.id()).as_bytes()))
    }

    pub fn sight(&self) -> Sight {
        self.definition.rule.as_deref().map_or(Sight::Public, |rule| Sight::Only(rule.into()))
    }
}

impl Released {
    /// Prepares an intake for the replay that brings its events back, and returns where that starts.
    pub(super) fn migrate(self, document: String, intake: &mut Intake, now_us: u64) -> Place {
        for (publisher, last) in self.publishers {
            intake.note(PublisherId(publisher), last);
        }
        for (&failures, stretches) in &self.unacknowledged {
            intake.owed.extend(events(stretches).map(|id| (id, failures)));
        }
        intake.early.extend(events(&self.acknowledged_early));
        intake.doubt_until_us = self.doubt_until_us.max(if self.has_members { now_us } else { 0 });
        let gaps = self.gaps.into_iter().map(|(cause, edge)| (0, cause, edge, None));
        Place { document, position: self.position, gaps: gaps.collect() }
    }
}

fn events(stretches: &[Stretch]) -> impl Iterator<Item = EventId> {
    stretches.iter().flat_map(|&(publisher, first, count)| {
        Span { first: (PublisherId(publisher), first), count }.events()
    })
}
