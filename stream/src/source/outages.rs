//! The brokers whose events a subscription lacks for now, and whether it got them in the end.
//!
//! A broker that stays out of reach is given up with a gap, and yet it may return with all its
//! events. Notices alone cannot follow that, since a home that restarts forgets whom it has told.
//! The subscription's position can: a journal is *settled* there while it is given up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bfsiena_client::Position;
use serde::{Deserialize, Serialize};

use crate::Time;

/// A broker that has been away for this long is taken to be gone.
const LONGEST_OUTAGE: Duration = Duration::from_hours(24);
/// A broker that is back, and whose journal has not moved in this time, has lost it.
const JOURNAL_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outages {
    /// Those that are out of reach, and still waited for.
    unreachable: BTreeSet<String>,
    given_up: BTreeMap<String, Outage>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Outage {
    journals: Vec<u64>,
    /// When it ends in a loss, unless the journals have come back by then.
    deadline: Time,
    was_settled: bool,
    /// The network has forgotten its journals, and could not tell them from new ones.
    was_forgotten: bool,
}

impl Outages {
    /// Whether results are being given without some broker's events.
    pub fn is_held_up(&self) -> bool {
        !self.given_up.is_empty()
    }

    pub fn note_unreachable(&mut self, broker: &str) {
        self.unreachable.insert(broker.into());
    }

    pub fn note_reachable(&mut self, broker: &str, now: Time) {
        self.unreachable.remove(broker);
        if let Some(outage) = self.given_up.get_mut(broker) {
            outage.deadline = now + JOURNAL_PATIENCE;
        }
    }

    /// Takes the gap for a lost broker. False means that its events cannot be expected back.
    pub fn give_up(&mut self, broker: &str, position: &Position, now: Time) -> bool {
        if !self.unreachable.remove(broker) || self.given_up.contains_key(broker) {
            return false;
        }
        let unsettled = position.journals_of(broker).filter(|&(_, is_settled)| !is_settled);
        let outage = Outage {
            journals: unsettled.map(|(journal, _)| journal).collect(),
            deadline: now + LONGEST_OUTAGE,
            was_settled: false,
            was_forgotten: false,
        };
        self.given_up.insert(broker.into(), outage);
        true
    }

    /// Ends the outages that are over, and says whether any of them may have cost events.
    pub fn review(&mut self, position: &Position, delayed: &BTreeSet<u64>, now: Time) -> bool {
        let mut has_loss = false;
        self.given_up.retain(|broker, outage| {
            let journals: Vec<_> = position.journals_of(broker).collect();
            if outage.journals.is_empty() {
                // A subscription that began during the outage had no place in any of them.
                outage.journals.extend(journals.iter().filter(|it| it.1).map(|&(id, _)| id));
            }
            let is_settled = journals.iter().any(|&(id, it)| it && outage.journals.contains(&id));
            outage.was_settled |= is_settled;
            outage.was_forgotten |= outage.was_settled && journals.is_empty();
            let flowing = journals.iter().find(|&&(_, is_settled)| !is_settled);
            let is_whole = match flowing.filter(|_| outage.was_settled) {
                Some((journal, _)) if delayed.contains(journal) => return true,
                Some(_) => !is_settled && !outage.was_forgotten,
                None if now < outage.deadline => return true,
                None => false,
            };
            has_loss |= !is_whole;
            false
        });
        has_loss
    }
}
