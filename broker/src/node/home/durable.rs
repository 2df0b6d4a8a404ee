//! Durable subscriptions: groups that outlive their members and their broker's process.

use bfsiena_model::Filter;
use bfsiena_wire::{
    Acknowledge, Gap, GapCause, GroupId, Policy, Position, Subscribe, Text, ToClient, Update,
};

use super::feed::Context;
use super::subscriptions::Start;
use super::{Home, SubscribeError, context};
use crate::node::egress::ConnectionId;
use crate::node::groups::{Definition, Document, Group, Ledger};
use crate::node::matcher::{Filters, Key};
use crate::node::overlay::Net;

impl Home {
    /// Brings one back from its document. It must be announced, and then [started](Self::resume).
    pub fn restore(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        document: &Document,
    ) -> Result<(), SubscribeError> {
        let Definition { filter, key, .. } = &document.definition;
        let filter = Filter::parse(filter)?;
        let policy = if net.config.force_drop { Policy::Drop } else { Policy::Wait };
        let mut group = Group::new(net, document.id(), policy, false);
        group.ledger = Some(Box::new(document.ledger(net.now.unix_us)));
        document.gaps().for_each(|gap| group.tell_gap(net, &gap));
        let key = key.as_deref().map(Text::from);
        let resume = Some(document.position());
        let settings = Subscribe { key, resume, ..Subscribe::default() };
        self.found(net, own, group, &settings, &filter).map(drop)
    }

    /// Starts one that has been restored. It goes on from its position, so it needs no round.
    pub fn resume(&mut self, net: &mut Net, id: &GroupId) {
        if let Some(&key) = self.groups.get(id) {
            self.start(net, key);
        }
    }

    /// What to save of one that has started.
    pub fn document(&mut self, id: &GroupId, born: u64) -> Option<Document> {
        let key = *self.groups.get(id)?;
        let is_caught_up = self.feeds.iter().all(|feed| feed.is_live() && !feed.is_behind(key));
        self.ledger(id).filter(|_| is_caught_up).into_iter().for_each(Ledger::caught_up);

        let subscription = &self.subscriptions.slab[key];
        let group =
            subscription.receivers.group().filter(|_| subscription.start == Start::Started)?;
        let ledger = group.ledger.as_ref()?;
        let definition = Definition {
            scope: id.scope.to_string(),
            name: id.name.to_string(),
            filter: group.filter.as_ref()?.to_string(),
            key: group.key().map(Text::to_string),
            max_failures: ledger.max_failures,
        };
        let position = self.lowered(self.feeds.position_of(key, subscription), ledger);
        let has_members = group.outlets().next().is_some();
        Some(Document::new(definition, (born, has_members), &position, ledger))
    }

    pub fn ledger(&mut self, id: &GroupId) -> Option<&mut Ledger> {
        self.subscriptions.slab[*self.groups.get(id)?].receivers.group_mut()?.ledger.as_deref_mut()
    }

    /// Those that have events to publish as dead letters.
    pub fn with_dead_letters(&self) -> Vec<GroupId> {
        let has_any = |key: Key| {
            self.subscriptions.slab[key].receivers.ledger().is_some_and(Ledger::has_dead)
        };
        self.groups.iter().filter(|&(_, &key)| has_any(key)).map(|(id, _)| id.clone()).collect()
    }

    /// Takes what a member says of its events, and returns its subscription.
    pub fn take_acknowledgement(
        &mut self,
        net: &mut Net,
        client: ConnectionId,
        message: &Acknowledge,
    ) -> Option<GroupId> {
        let key = self.clients.key(client, message.subscription)?;
        let group = self.subscriptions.slab[key].receivers.group_mut()?;
        let id = group.acknowledge(net, client, message).map(|()| group.id.clone());
        self.feed_on(net, key);
        id
    }

    /// Lets one go on whose ledger may have got room.
    pub fn wake(&mut self, net: &mut Net, id: &GroupId) {
        if let Some(&key) = self.groups.get(id) {
            self.feed_on(net, key);
        }
    }

    pub fn tell_damage(&mut self, net: &mut Net, id: &GroupId) {
        if let Some(&key) = self.groups.get(id) {
            let gap = Gap { cause: GapCause::Damaged, edge: None, missed: None };
            self.subscriptions.slab[key].receivers.tell_gap(net, gap);
        }
    }

    /// Ends one for good, and tells its members why.
    pub fn delete(&mut self, net: &mut Net, id: &GroupId, reason: &Text) {
        self.dismiss(net, id, &Update::Closed(Some(reason.clone())));
    }

    /// Gives out what is waiting, and asks the journals for more.
    pub(super) fn feed_on(&mut self, net: &mut Net, key: Key) {
        self.subscriptions.slab[key]
            .receivers
            .group_mut()
            .into_iter()
            .for_each(|g| g.dispatch(net));
        for feed in self.feeds.iter_mut().filter(|feed| feed.is_behind(key)) {
            feed.reschedule(context!(self, net));
        }
    }

    /// Tells a member that it is ready: at once, or if it is durable, once that has been saved.
    pub(super) fn tell_ready(&mut self, net: &mut Net, key: Key, member: Member, ready: Update) {
        match self.subscriptions.slab[key].receivers.group().filter(|group| group.id.is_durable) {
            Some(group) => self.unsaved.push((group.id.clone(), member, ready)),
            None => net.tell(member.0, &ToClient::Subscription(member.1, ready)),
        }
    }

    /// A position from which a replay brings back every entry of the ledger.
    fn lowered(&self, mut position: Position, ledger: &Ledger) -> Position {
        for (journal, number) in ledger.positions() {
            let journal = self.feeds.eras.current(journal, number);
            let cursor = position.cursors.entry(journal).or_default();
            cursor.through = Some(cursor.through.unwrap_or(u64::MAX).min(number - 1));
            // If the journal is gone, a restart loses the entry, and must say so.
            cursor.settled = false;
        }
        position
    }
}

/// Where a member is told things.
pub type Member = (ConnectionId, bfsiena_wire::SubscriptionId);
