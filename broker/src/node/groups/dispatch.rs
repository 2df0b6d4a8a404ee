//! How a durable group gives the events of its ledger to its members.

use std::sync::Arc;

use bfsiena_wire::{Acknowledge, JournalId, Run, Selection, Source};

use super::ledger::{Entry, Return};
use super::{Group, Member};
use crate::node::egress::ConnectionId;
use crate::node::outlet::{Digest, Window};
use crate::node::overlay::Net;

/// A delivery that is being put together.
struct Draft {
    source: Arc<Source>,
    journal: JournalId,
    is_redelivered: bool,
    runs: Vec<Run>,
    records: Vec<u8>,
}

impl Group {
    /// Gives out the waiting events in their order, as far as the members can take them.
    pub fn dispatch(&mut self, net: &mut Net) {
        let Self { ledger: Some(ledger), members, slots, key, turn, .. } = self else { return };
        let mut drafts: Vec<Option<Draft>> = Vec::new();
        while let Some(entry) = ledger.next().filter(|_| ledger.is_open) {
            drafts.resize_with(members.len(), || None);
            let can_take = |&at: &usize| {
                let Member { identity, outlet, is_leaving, .. } = &members[at];
                let drafted = drafts[at].as_ref().map_or(0, |draft| draft.records.len() as u64);
                !is_leaving
                    && outlet.window.room(net) > drafted
                    && ledger.may_give(entry, *identity)
            };
            let chosen = match key {
                Some((_, path)) => slots
                    .get(Digest::of(path, entry.view()).map_or(0, Digest::slot))
                    .copied()
                    .filter(can_take),
                None => {
                    let in_turn = (1..=members.len()).map(|step| (*turn + step) % members.len());
                    let mut able = in_turn.filter(can_take);
                    able.clone().find(|&at| members[at].outlet.is_reading(net)).or(able.next())
                }
            };
            let Some(at) = chosen else { break };
            if let Some(draft) = drafts[at].take_if(|draft| !draft.fits(entry)) {
                draft.send(net, &mut members[at].outlet.window);
            }
            drafts[at].get_or_insert_with(|| Draft::like(entry)).add(entry);
            ledger.give(members[at].identity);
            *turn = at;
            self.has_delivered = true;
        }
        for (draft, member) in drafts.into_iter().zip(members) {
            draft.into_iter().for_each(|draft| draft.send(net, &mut member.outlet.window));
        }
    }

    /// `None` means that the group is not durable, or has no such member.
    pub fn acknowledge(
        &mut self,
        net: &Net,
        connection: ConnectionId,
        Acknowledge { subscription, done, failed, epoch, .. }: &Acknowledge,
    ) -> Option<()> {
        let member = self.members[self.find(connection, *subscription)?].identity;
        let ledger = self.ledger.as_mut()?;
        for id in done.iter().flat_map(|span| span.events()) {
            ledger.acknowledge(id, net.now.uptime);
        }
        for id in failed.iter().flat_map(|span| span.events()) {
            ledger.take_back(id, member, Return::Rejected);
        }
        epoch.iter().for_each(|&epoch| ledger.acknowledge_gaps(epoch));
        Some(())
    }
}

impl Draft {
    fn like(&Entry { ref source, journal, is_redelivered, .. }: &Entry) -> Self {
        Self { source: source.clone(), journal, is_redelivered, runs: vec![], records: vec![] }
    }

    fn fits(&self, entry: &Entry) -> bool {
        Arc::ptr_eq(&self.source, &entry.source) && self.is_redelivered == entry.is_redelivered
    }

    fn add(&mut self, entry: &Entry) {
        let bytes = self.records.len()..self.records.len() + entry.record.len();
        Run { first: entry.position, count: 1, bytes, label: 0..0 }.append_to(&mut self.runs);
        self.records.extend_from_slice(&entry.record);
    }

    fn send(self, net: &mut Net, window: &mut Window) {
        let source = &Source { resent: self.is_redelivered, ..Source::clone(&self.source) };
        let runs = &self.runs;
        let records = &self.records.into();
        window.send(net, (self.journal, 0), Selection { source, runs, labels: &[], records });
    }
}
