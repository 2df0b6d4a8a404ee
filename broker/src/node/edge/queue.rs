//! The offers that the edge has taken, until the log has completed them. They stay in their order,
//! since a publisher is answered in the order of its events.

use std::collections::{BTreeSet, VecDeque};

use bfsiena_wire::{Declared, Run, Text};

use crate::node::egress::{ConnectionId, Role};
use crate::node::log::{Journal, Log};
use crate::node::overlay::Net;
use crate::store::Entry;

/// Publishers are held back while this much has been taken and not concluded.
const MAX_PENDING_BYTES: u64 = 32 << 20;

/// An offer, and what the edge has decided about it.
pub struct Taken {
    pub client: ConnectionId,
    pub fate: Fate,
    /// The publisher's number for the last event that it deals with.
    pub(super) reached: u64,
    pub(super) bytes: usize,
    /// What it counts for while it is pending. Of an offer that is split, the last part has it all.
    pub(super) weight: u64,
    pub(super) rejected: Option<u64>,
    /// The requests that should be told if nobody takes them: the publisher's number and the call.
    pub(super) requests: Vec<(u64, u64)>,
    pub(super) watermark: Option<Box<Declared>>,
    pub is_companion: bool,
    /// How many events it stands for that are dropped for their ids.
    pub(super) repeats: u32,
}

pub enum Fate {
    Journalled(Entry),
    /// It has no event that the journal lacks.
    Known,
    /// The log cannot take it, for this reason.
    Refused(Text),
    /// It follows a refusal that its publisher may never get. Were it stored, the refused events
    /// would come again behind it and pass for known. So the publisher must connect anew.
    Deferred,
}

impl Fate {
    /// Takes the entry for the journal, which then knows the offer's events.
    pub(super) fn take_entry(&mut self) -> Option<Entry> {
        match std::mem::replace(self, Self::Known) {
            Self::Journalled(entry) => Some(entry),
            other => {
                *self = other;
                None
            }
        }
    }
}

impl Taken {
    pub fn entry(&self) -> Option<&Entry> {
        if let Fate::Journalled(entry) = &self.fate { Some(entry) } else { None }
    }

    /// Takes off the events up to a number in the journal.
    pub fn split_to(&mut self, number: u64) -> Self {
        let Fate::Journalled(rest) = &mut self.fate else { panic!("only events are split") };
        let mut run = rest.run.clone();
        let second = run.split_off(number, &rest.records).expect("some events are left");
        let records = rest.records.split_to(run.bytes.end);
        rest.run = Run { bytes: 0..rest.records.len(), ..second };
        let reached = rest.source.number(number);
        self.bytes -= records.len();
        Self {
            client: self.client,
            reached,
            bytes: records.len(),
            weight: 0,
            rejected: None,
            requests: self.requests.extract_if(.., |request| request.0 <= reached).collect(),
            watermark: None,
            is_companion: self.is_companion,
            repeats: 0,
            fate: Fate::Journalled(Entry { run, records, ..rest.clone() }),
        }
    }
}

#[derive(Default)]
pub struct Queue {
    uncompleted: VecDeque<Taken>,
    /// The weight of those, and of the offers that are being matched.
    pending_bytes: u64,
    /// Why no event will be taken in this run.
    pub veto: Option<Text>,
    /// The connections that have had events refused.
    refused: BTreeSet<ConnectionId>,
}

impl Queue {
    pub fn pending_bytes(&self) -> u64 {
        self.pending_bytes
    }

    pub fn is_full(&self) -> bool {
        self.pending_bytes >= MAX_PENDING_BYTES
    }

    pub fn failure<'a>(&'a self, log: &'a Log) -> Option<&'a Text> {
        self.veto.as_ref().or(log.failure())
    }

    /// The fate of a connection's next offer, if it cannot be stored.
    pub fn objection(&mut self, net: &Net, log: &Log, client: ConnectionId) -> Option<Fate> {
        let Some(reason) = self.failure(log).cloned() else {
            return self.refused.contains(&client).then_some(Fate::Deferred);
        };
        self.refused.extend(is_connected(net, client).then_some(client));
        Some(Fate::Refused(reason))
    }

    pub fn disconnect(&mut self, client: ConnectionId) {
        self.refused.remove(&client);
    }

    pub fn push(&mut self, taken: Taken) {
        assert!(taken.weight >= Journal::weight(&[]), "an offer that is pending has weight");
        self.pending_bytes += taken.weight;
        self.uncompleted.push_back(taken);
    }

    /// The next offer whose fate is sure. It is pending until it is [concluded](Self::conclude).
    pub fn pop(&mut self, log: &Log) -> Option<Taken> {
        let is_sure =
            |taken: &mut Taken| taken.entry().is_none_or(|e| e.run.last() <= log.completed());
        self.uncompleted.pop_front_if(is_sure)
    }

    pub fn conclude(&mut self, taken: &Taken) {
        self.pending_bytes -= taken.weight;
    }

    /// Refuses all that waits, since the log has taken its numbers back.
    pub fn refuse_all(&mut self, net: &Net, reason: &Text) {
        for taken in &mut self.uncompleted {
            taken.fate = Fate::Refused(reason.clone());
            self.refused.extend(is_connected(net, taken.client).then_some(taken.client));
        }
    }
}

pub fn is_connected(net: &Net, client: ConnectionId) -> bool {
    net.egress.role(client) == Role::Client
}
