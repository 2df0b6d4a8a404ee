//! Each errand to the spool: it saves what has changed in all durable subscriptions since the last,
//! in one commit, and reads back the chunks that their members are coming to.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use bfsiena_wire::{GroupId, Text, ToClient, Update};

use super::Home;
use super::subscriptions::Start;
use crate::node::backlog::unpack;
use crate::node::log::{Spooling, Ticket};
use crate::node::matcher::Key;
use crate::node::overlay::Net;
use crate::node::queue::{Place, Promise, file_name};
use crate::store::spool::Record;

/// How often cursors are saved. A restart replays the journals from there.
const PLACE_PERIOD: Duration = Duration::from_secs(2);

/// A subscription, with the owner of its records since its key may pass to another.
type Owned = (Key, u64);

#[derive(Default)]
pub struct Errands {
    /// Those in the errand under way, and for each of its reads the chunk that is wanted.
    saving: Vec<Owned>,
    reading: Vec<(Owned, u64)>,
    /// Why that errand saves nothing new.
    failure: Option<Text>,
    /// Those that have gone unsaved since the disk failed.
    deferred: BTreeSet<Owned>,
    places_saved_at: Duration,
    /// Once the broker is about to stop: the errand that it waits for, if any.
    last: Option<Option<Ticket>>,
}

impl Home {
    pub fn needs_errand(&self, spool: &Spooling) -> bool {
        let backlogs = &self.subscriptions.backlogs;
        !backlogs.touched.is_empty() || spool.failure().is_none() && backlogs.stock.has_changes()
    }

    /// Gives the log all that the next errand should do. While the disk fails, that is only to read.
    pub fn begin_errand(&mut self, spool: &mut Spooling) {
        self.errands.failure = spool.failure().cloned();
        if spool.failure().is_none() {
            self.subscriptions.backlogs.stock.submit(spool);
        }
        let stored_through = self.subscriptions.backlogs.stock.stored_through();
        for key in std::mem::take(&mut self.subscriptions.backlogs.touched) {
            let place = self.due_place(key);
            let Some(group) = self.subscriptions.slab[key].receivers.group_mut() else { continue };
            let (members, wanted) = group.crew();
            let Some(queue) = &mut group.queue else { continue };
            match spool.failure() {
                None => queue.save(spool, place, members, wanted),
                Some(_) => queue.skip_save(),
            }
            self.errands.saving.push((key, queue.owner));
            if wanted > 0 && queue.chunks.is_running_low() {
                for (first, parcel) in queue.chunks.read_ahead(stored_through) {
                    self.errands.reading.push(((key, queue.owner), first));
                    spool.read(parcel);
                }
            }
        }
    }

    /// Takes what the errand has read, and keeps its promises. Returns those that are for members who
    /// are ready, since their subscription's document has to be safe too.
    pub fn end_errand(
        &mut self,
        net: &mut Net,
        spool: &Spooling,
        records: io::Result<Vec<Option<Record>>>,
    ) -> Vec<(GroupId, Promise)> {
        let has_read = records.is_ok();
        self.take_records(records);
        let stock = &mut self.subscriptions.backlogs.stock;
        stock.is_failing = spool.failure().is_some();
        if !stock.is_failing {
            stock.complete();
        }
        let failure = self.errands.failure.take().or_else(|| spool.failure().cloned());
        let mut ready = Vec::new();
        for (key, owner) in std::mem::take(&mut self.errands.saving) {
            let Some((id, queue)) = self.subscriptions.owned_queue((key, owner)) else { continue };
            for mut promise in queue.saving.end(failure.is_some()) {
                match (&mut promise.update, &failure) {
                    (Update::Saved { failure: told, .. }, _) => told.clone_from(&failure),
                    (_, Some(reason)) if promise.has_rules => {
                        promise.update = Update::Closed(Some(reason.clone()))
                    }
                    _ => {
                        ready.push((id.clone(), promise));
                        continue;
                    }
                }
                net.tell(promise.to.0, &ToClient::Subscription(promise.to.1, promise.update));
            }
            self.errands.deferred.extend(failure.is_some().then_some((key, owner)));
            self.feed_on(net, key);
            // What this errand has stored could not be asked for in it. An error waits for a tick.
            if has_read && failure.is_none() && self.is_running_low(key) {
                self.subscriptions.backlogs.touched.insert(key);
            }
        }
        if spool.failure().is_none() {
            for owned in std::mem::take(&mut self.errands.deferred) {
                let is_open = self.subscriptions.owned_queue(owned).is_some();
                self.subscriptions.backlogs.touched.extend(is_open.then_some(owned.0));
            }
        }
        ready
    }

    /// Ends pauses and deadlines, and has cursors saved if it is time.
    pub fn tick_queues(&mut self, net: &mut Net) {
        let are_places_due = net.now.since(self.errands.places_saved_at) >= PLACE_PERIOD;
        if are_places_due {
            self.errands.places_saved_at = net.now.uptime;
        }
        for key in self.groups.values().copied().collect::<Vec<_>>() {
            let is_caught_up = self.feeds.iter().all(|feed| feed.is_live() && !feed.is_behind(key));
            let Some(group) = self.subscriptions.slab[key].receivers.group_mut() else { continue };
            let has_changed = group.review_jobs(net);
            let Some(queue) = &mut group.queue else { continue };
            queue.saving.is_place_due |= are_places_due;
            if is_caught_up && queue.has_admitted(queue.end()) {
                queue.intake.caught_up();
            }
            if has_changed || queue.is_place_due() {
                self.touch(net, key);
            }
        }
    }

    /// Before a shutdown: has all cursors saved once more, and says whether that is done. Events may
    /// go on coming from other edges, which a restart fetches again.
    pub fn has_saved_last_places(&mut self, spool: &mut Spooling) -> bool {
        let last = self.errands.last.get_or_insert_with(|| {
            for &key in self.groups.values() {
                if let Some(queue) = self.subscriptions.slab[key].receivers.queue_mut() {
                    queue.saving.is_place_due = true;
                    self.subscriptions.backlogs.touched.insert(key);
                }
            }
            (!self.subscriptions.backlogs.touched.is_empty() || !spool.is_idle())
                .then(|| spool.ask_for_errand())
        });
        last.is_none_or(|errand| spool.outcome(errand).is_some())
    }

    fn is_running_low(&self, key: Key) -> bool {
        let receivers = &self.subscriptions.slab[key].receivers;
        receivers.queue().is_some_and(|queue| queue.chunks.is_running_low())
            && receivers.group().is_some_and(|group| group.crew().1 > 0)
    }

    fn due_place(&self, key: Key) -> Option<Place> {
        let subscription = &self.subscriptions.slab[key];
        let group =
            subscription.receivers.group().filter(|_| subscription.start == Start::Started)?;
        let queue = group.queue.as_ref().filter(|queue| queue.is_place_due())?;
        Some(Place::new(
            file_name(&group.id),
            &self.feeds.position_of(key, subscription),
            &queue.gaps,
        ))
    }

    fn take_records(&mut self, records: io::Result<Vec<Option<Record>>>) {
        let records = records.inspect_err(|error| tracing::error!(%error, "cannot read the spool"));
        let mut records = records.ok().map(Vec::into_iter);
        for ((key, owner), first) in std::mem::take(&mut self.errands.reading) {
            let record = records.as_mut().and_then(Iterator::next);
            if self.subscriptions.owned_queue((key, owner)).is_none() {
                continue;
            }
            let stock = &self.subscriptions.backlogs.stock;
            let Some(queue) = self.subscriptions.slab[key].receivers.queue_mut() else { continue };
            match (record, queue.chunks.get_mut(first)) {
                (Some(record), Some(chunk)) => {
                    let events = record.and_then(|record| unpack(&record, owner));
                    chunk
                        .load(events.map(|(journal, events)| stock.loaded(chunk, journal, events)));
                }
                (Some(_), None) => {}
                (None, _) => queue.chunks.forget_reads(),
            }
        }
    }
}
