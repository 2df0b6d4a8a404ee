//! Durable subscriptions: groups that outlive their members and their broker's process.

use bfsiena_model::Filter;
use bfsiena_wire::{
    Acknowledge, Gap, GapCause, GroupId, Policy, Sight, Subscribe, SubscriptionId, Text, ToClient,
    Update, Work,
};

use super::feed::Context;
use super::{Home, SubscribeError, context};
use crate::node::backlog::{Stock, Taker};
use crate::node::egress::ConnectionId;
use crate::node::groups::Group;
use crate::node::matcher::{Filters, Key};
use crate::node::overlay::Net;
use crate::node::queue::{Definition, Document, Letter, Queue, Remains, State};

/// Where a member is told things.
pub type Member = (ConnectionId, SubscriptionId);

impl Home {
    pub fn stock_mut(&mut self) -> &mut Stock {
        &mut self.subscriptions.backlogs.stock
    }

    /// Brings one back from the disk. It must be announced, and then [started](Self::resume).
    pub fn restore(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        remains: Remains<'_>,
    ) -> Result<(), SubscribeError> {
        let document = remains.document;
        let Definition { filter, key, .. } = &document.definition;
        let filter = filter.as_deref().map(Filter::parse).transpose()?;
        let policy = if net.config.force_drop { Policy::Drop } else { Policy::Wait };
        let mut group = Group::new(net, document.id(), policy, false);
        let (queue, position) = Queue::restore(net, &self.subscriptions.backlogs.stock, remains);
        group.queue = Some(Box::new(queue));
        let settings = Subscribe {
            key: key.as_deref().map(Text::from),
            resume: Some(position),
            labelled: filter.is_none(),
            sight: document.sight(),
            ..Subscribe::default()
        };
        let key = self.found(net, own, group, &settings, filter.as_ref())?;
        // What it has missed meanwhile is no history, and must be caught up with under any load.
        self.subscriptions.slab[key]
            .receivers
            .level_mut()
            .into_iter()
            .for_each(|l| l.is_history = false);
        Ok(())
    }

    /// Starts one that has been restored. It goes on from its position, so it needs no round.
    pub fn resume(&mut self, net: &mut Net, id: &GroupId) {
        if let Some(&key) = self.groups.get(id) {
            self.start(net, key);
        }
    }

    /// What defines one whose place is in the spool.
    pub fn document(&self, id: &GroupId, born: u64) -> Option<Document> {
        let subscription = &self.subscriptions.slab[*self.groups.get(id)?];
        let group = subscription.receivers.group()?;
        let queue = group.queue.as_ref().filter(|queue| queue.saving.is_placed())?;
        let definition = Definition {
            scope: id.scope.to_string(),
            name: id.name.to_string(),
            filter: group.filter.as_ref().map(Filter::to_string),
            key: group.key().map(Text::to_string),
            max_failures: queue.max_failures,
            rule: if let Sight::Only(rule) = &subscription.sight {
                Some(rule.to_string())
            } else {
                None
            },
        };
        Some(Document { definition, born, owner: Some(queue.owner) })
    }

    pub fn queue(&self, id: &GroupId) -> Option<&Queue> {
        self.subscriptions.slab[*self.groups.get(id)?].receivers.queue()
    }

    /// Takes what a member says of its jobs.
    pub fn take_work(&mut self, net: &mut Net, client: ConnectionId, work: &Work) {
        let take = |group: &mut Group, net: &mut Net| group.take_work(net, client, work);
        self.hear(net, (client, work.subscription), work.serial, take);
    }

    pub fn take_acknowledgement(
        &mut self,
        net: &mut Net,
        client: ConnectionId,
        message: &Acknowledge,
    ) {
        let take =
            |group: &mut Group, net: &mut Net| group.take_acknowledgement(net, client, message);
        self.hear(net, (client, message.subscription), Some(message.serial), take);
    }

    pub fn tell_gap(&mut self, net: &mut Net, id: &GroupId, cause: GapCause) {
        if let Some(&key) = self.groups.get(id) {
            let gap = Gap { cause, edge: None, missed: None };
            self.subscriptions.slab[key].receivers.tell_gap(net, gap);
            self.touch(net, key);
        }
    }

    /// Ends one for good, and tells its members why. Returns the owner of its records.
    pub fn delete(&mut self, net: &mut Net, id: &GroupId, reason: &Text) -> Option<u64> {
        let owner = self.queue(id).map(|queue| queue.owner);
        self.dismiss(net, id, &Update::Closed(Some(reason.clone())));
        owner
    }

    /// Gives out no more jobs, so that the last save can say exactly which are out.
    pub fn close_queues(&mut self) {
        for &key in self.groups.values() {
            if let Some(queue) = self.subscriptions.slab[key].receivers.queue_mut() {
                queue.is_closing = true;
                self.subscriptions.backlogs.touched.insert(key);
            }
        }
    }

    /// Sends what is waiting, and asks the journals for more.
    pub(super) fn feed_on(&mut self, net: &mut Net, key: Key) {
        self.subscriptions.flush(net, key);
        // A drain may have been waiting for this.
        self.drains_checked_at = u64::MAX;
        for feed in self.feeds.iter_mut().filter(|feed| feed.is_behind(key)) {
            feed.reschedule(context!(self, net));
        }
    }

    /// The same for one that may have changed in a way that has to be saved.
    pub(super) fn touch(&mut self, net: &mut Net, key: Key) {
        if self.subscriptions.slab[key].receivers.queue().is_some() {
            self.subscriptions.backlogs.touched.insert(key);
        }
        self.feed_on(net, key);
    }

    /// Tells a member that it is ready: at once, or if it is durable, once that has been saved.
    pub(super) fn tell_ready(&mut self, net: &mut Net, key: Key, to: Member, update: Update) {
        match self.subscriptions.slab[key].receivers.queue_mut() {
            Some(queue) => {
                queue.saving.promise(to, update);
                self.subscriptions.backlogs.touched.insert(key);
            }
            None => net.tell(to.0, &ToClient::Subscription(to.1, update)),
        }
    }

    fn hear(
        &mut self,
        net: &mut Net,
        to: Member,
        serial: Option<u64>,
        take: impl FnOnce(&mut Group, &mut Net) -> Option<()>,
    ) {
        let Some(key) = self.clients.key(to.0, to.1) else { return };
        let receivers = &mut self.subscriptions.slab[key].receivers;
        if receivers.group_mut().and_then(|group| take(group, net)).is_none() {
            return;
        }
        if let Some((queue, serial)) = receivers.queue_mut().zip(serial) {
            let update = Update::Saved { serial, failure: None };
            queue.saving.promise(to, update);
        }
        self.touch(net, key);
    }
}

/// Dead letters.
impl Home {
    /// Those that have jobs to publish as dead letters.
    pub fn with_dying_jobs(&self) -> Vec<GroupId> {
        let has_any = |id: &&GroupId| self.queue(id).is_some_and(|queue| queue.ledger.has_dying());
        self.groups.keys().filter(has_any).cloned().collect()
    }

    /// The next such job: its number, and the letter that it becomes.
    pub fn next_dying_job(&mut self, id: &GroupId) -> Option<(u64, Letter)> {
        let ledger =
            &mut self.subscriptions.slab[*self.groups.get(id)?].receivers.queue_mut()?.ledger;
        let number = ledger.pop_dying()?;
        let job = ledger.get(number);
        let State::Dying(reason) = &job.state else { unreachable!("it has just been looked at") };
        let event = job.events().copy(&job.run);
        let attempts = job.tries.attempts;
        Some((
            number,
            Letter { journal: job.chunk.journal, event, reason: reason.clone(), attempts },
        ))
    }

    /// Ends a dying job with its letter, or has that published again if there is none.
    pub fn bury(
        &mut self,
        net: &mut Net,
        (id, owner): (&GroupId, u64),
        number: u64,
        letter: Option<Letter>,
    ) {
        let Some(&key) = self.groups.get(id) else { return };
        let queue = self.subscriptions.slab[key].receivers.queue_mut();
        // It may have been acknowledged after all, or the subscription deleted and made anew.
        let Some(queue) =
            queue.filter(|queue| queue.owner == owner && queue.ledger.contains(number))
        else {
            return;
        };
        let Some(letter) = letter else { return queue.ledger.push_dying(number) };
        queue.ledger.remove(number);
        queue.moved_at = net.now.uptime;
        let bound_bytes = queue.chunks.level.limit_bytes();
        queue.dead.keep(&self.subscriptions.backlogs.stock, number, letter, bound_bytes);
        self.touch(net, key);
    }

    /// Takes out the dead letters that one keeps, and counts them. They become new jobs if `resend`.
    pub fn take_dead_letters(&mut self, net: &mut Net, id: &GroupId, resend: bool) -> Option<u64> {
        let key = *self.groups.get(id)?;
        let mut count = 0;
        while let Some(Letter { journal, event, .. }) =
            self.subscriptions.slab[key].receivers.queue_mut()?.dead.pop()
        {
            count += 1;
            if resend {
                let taker = Taker { key, runs: event.runs.to_vec(), labels: &event.labels };
                self.subscriptions.keep(net, (journal, false), event.select(), &[taker]);
            }
        }
        // They may be older than its filter.
        self.subscriptions.slab[key].receivers.queue_mut().into_iter().for_each(Queue::check_all);
        self.touch(net, key);
        Some(count)
    }
}
