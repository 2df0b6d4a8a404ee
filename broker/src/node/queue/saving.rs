//! Writes what has changed in a durable subscription to the spool, and keeps what its members are to
//! be told until that is safe. Each save costs in proportion to the change.

use std::collections::BTreeSet;

use bfsiena_wire::{SubscriptionId, Text, Update};
use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::ledger::PAGE_JOBS;
use super::records::{self, DEAD, PAGE, PLACE, PROGRESS, PUBLISHERS, Progress, RULE};
use super::{Identity, Place, Queue};
use crate::node::egress::ConnectionId;
use crate::node::log::Spooling;
use crate::store::spool::{Change, Key, Record};

/// So many publishers are saved with the progress. More get a record of their own.
const MAX_UNPAGED: usize = 16;
/// The most that is permitted beyond the frontier. A restart has to read all that is.
const MAX_PERMITTED_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Saving {
    /// The changes of its set's filters.
    changes: Vec<Change>,
    /// Some have been submitted, and are not known to be safe.
    has_submitted_rules: bool,
    /// The members that have asked for any on their present connection.
    amenders: BTreeSet<(ConnectionId, SubscriptionId)>,
    /// What waits for the next save, and for the one under way.
    promises: Vec<Promise>,
    under_way: Option<UnderWay>,
    /// The jobs below this number may be given out, and only to these members.
    pub(super) permitted: u64,
    members: Vec<Identity>,
    /// The disk has failed. Members are served all the same, since that is what empties a backlog.
    is_failing: bool,
    pub is_place_due: bool,
    /// Whether it has a place on disk.
    pub(super) is_placed: bool,
    /// Of the records that were last submitted.
    place_digest: u64,
    progress_digest: u64,
    pub(super) saved_frontier: u64,
    pub(super) pages: BTreeSet<u64>,
    /// The records of publishers, how many they name together, and how many the first names.
    pub(super) publisher_pages: std::ops::Range<u64>,
    pub(super) paged: usize,
    paged_at_first: usize,
}

/// Something that a member is told after a save.
pub struct Promise {
    pub to: (ConnectionId, SubscriptionId),
    pub update: Update,
    /// It says that a set's filters are on disk.
    pub has_rules: bool,
}

struct UnderWay {
    promises: Vec<Promise>,
    /// What it permits, and whether it has a place. `None` if nothing could be submitted.
    submitted: Option<(u64, Vec<Identity>, bool)>,
}

impl Saving {
    pub fn permits(&self, number: u64) -> bool {
        number < self.permitted || self.is_failing
    }

    pub fn knows(&self, member: Identity) -> bool {
        self.members.binary_search(&member).is_ok() || self.is_failing
    }

    pub fn is_placed(&self) -> bool {
        self.is_placed
    }

    pub fn note_amender(&mut self, member: (ConnectionId, SubscriptionId)) {
        self.amenders.insert(member);
    }

    pub fn forget_amender(&mut self, member: (ConnectionId, SubscriptionId)) {
        self.amenders.remove(&member);
    }

    pub fn promise(&mut self, to: (ConnectionId, SubscriptionId), update: Update) {
        let has_rules = matches!(update, Update::Ready { .. })
            && self.amenders.contains(&to)
            && (self.has_submitted_rules || !self.changes.is_empty());
        let promise = Promise { to, update, has_rules };
        // The answer to an acknowledgement stands for those to earlier ones, and nothing else does.
        let is_answer = |promise: &Promise| matches!(promise.update, Update::Saved { .. });
        if is_answer(&promise) {
            self.promises.retain(|old| old.to != promise.to || !is_answer(old));
        }
        self.promises.push(promise);
    }

    pub(super) fn note_rule(&mut self, owner: u64, id: u64, text: Option<&Text>) {
        let key = Key { owner, kind: RULE, number: id };
        self.changes.push(change(key, text.map(|text| text.as_bytes().to_vec())));
        // Or a restart would match the last events again, by the new filters.
        self.is_place_due = true;
    }

    /// Ends the save under way, and returns its promises.
    pub fn end(&mut self, has_failed: bool) -> Vec<Promise> {
        let Some(UnderWay { promises, submitted }) = self.under_way.take() else {
            return Vec::new();
        };
        self.is_failing = has_failed;
        if let Some((permitted, members, has_place)) = submitted.filter(|_| !has_failed) {
            self.permitted = permitted;
            self.members = members;
            self.has_submitted_rules = false;
            self.is_placed |= has_place;
        }
        promises
    }
}

impl Queue {
    /// Whether a save would write anything that no member has caused.
    pub fn has_much_unpaged(&self) -> bool {
        self.intake.unpaged.len() > MAX_UNPAGED
    }

    /// Whether it has admitted jobs since the last save. It will soon need a new permit and more
    /// chunks, and the parcel of a job that it has dropped must not go without its progress.
    pub fn needs_disk(&self) -> bool {
        self.frontier != self.saving.saved_frontier
    }

    pub fn is_place_due(&self) -> bool {
        self.saving.is_place_due || self.gaps.have_changed || !self.saving.is_placed
    }

    /// Begins a save that writes nothing, and only has its promises answered.
    pub fn skip_save(&mut self) {
        self.saving.saved_frontier = self.frontier;
        self.saving.under_way = Some(UnderWay { promises: self.take_promises(), submitted: None });
    }

    /// Submits what has changed. `members` may be given `wanted` more jobs before the next save.
    pub fn save(
        &mut self,
        spool: &mut Spooling,
        place: Option<Place>,
        mut members: Vec<Identity>,
        wanted: u64,
    ) {
        self.saving.has_submitted_rules |= !self.saving.changes.is_empty();
        self.saving.changes.drain(..).for_each(|change| spool.submit(change));
        if let Some(place) = &place {
            self.saving.is_place_due = false;
            self.gaps.have_changed = false;
            let bytes = serde_json::to_vec(place).expect("it has only numbers and text");
            submit_if_new(spool, self.key(PLACE, 0), bytes, &mut self.saving.place_digest);
        }
        self.save_pages(spool);
        self.save_publishers(spool);
        for number in std::mem::take(&mut self.dead.changed) {
            let letter = self.dead.letters.get(&number).map(|(letter, _)| letter.to_bytes());
            spool.submit(change(self.key(DEAD, number), letter));
        }

        let permitted = self.next_permit(if members.is_empty() { 0 } else { wanted });
        self.saving.permitted = self.saving.permitted.min(permitted);
        members.extend(&self.absent.0);
        members.sort_unstable();
        members.dedup();
        self.saving.members.retain(|member| members.binary_search(member).is_ok());
        let bytes = self.progress(permitted, &members).to_bytes();
        submit_if_new(spool, self.key(PROGRESS, 0), bytes, &mut self.saving.progress_digest);
        let submitted = Some((permitted, members, place.is_some()));
        self.saving.under_way = Some(UnderWay { promises: self.take_promises(), submitted });
    }

    /// Whoever is told that it is ready may take silence for an empty backlog.
    fn take_promises(&mut self) -> Vec<Promise> {
        let is_open = !self.awaits_members();
        let is_due =
            |promise: &mut Promise| is_open || !matches!(promise.update, Update::Ready { .. });
        self.saving.promises.extract_if(.., is_due).collect()
    }

    /// Twice what the members have taken since the last save and want now, so that they need not
    /// wait for the next.
    fn next_permit(&mut self, wanted: u64) -> u64 {
        let taken =
            self.frontier - std::mem::replace(&mut self.saving.saved_frontier, self.frontier);
        let jobs = if wanted == 0 { 0 } else { wanted.saturating_add(taken).saturating_mul(2) };
        self.chunks.reach(jobs, MAX_PERMITTED_BYTES).unwrap_or(self.frontier)
    }

    fn progress(&self, permitted: u64, members: &[Identity]) -> Progress {
        let intake = &self.intake;
        Progress {
            frontier: self.frontier,
            permitted,
            doubtful_below: self.doubtful_below,
            unchecked_below: self.unchecked_below,
            filter_digest: self.filter.1,
            doubt_until_us: intake.doubt_until_us,
            members: members.iter().map(|(client, id)| [client.0, id.0]).collect(),
            publishers: intake.unpaged.iter().map(|(id, &last)| [id.0, last]).collect(),
            early: intake.early.iter().map(|&(id, number)| [id.0, number]).collect(),
            owed: intake
                .owed
                .iter()
                .map(|(&(id, n), &failures)| [id.0, n, failures.into()])
                .collect(),
        }
    }

    fn save_pages(&mut self, spool: &mut Spooling) {
        for page in std::mem::take(&mut self.ledger.changed_pages) {
            let jobs =
                self.ledger.range(page * PAGE_JOBS..(page + 1) * PAGE_JOBS).map(|(number, job)| {
                    let tries = job.tries;
                    [
                        number % PAGE_JOBS,
                        tries.attempts.into(),
                        tries.failures.into(),
                        tries.resume_us,
                    ]
                });
            let jobs: Vec<_> = jobs.collect();
            if !jobs.is_empty() {
                self.saving.pages.insert(page);
                spool.submit(change(self.key(PAGE, page), Some(list(&jobs))));
            } else if self.saving.pages.remove(&page) {
                spool.submit(Change::Remove(self.key(PAGE, page)));
            }
        }
    }

    /// The records are replaced by one when they name twice as many publishers as the last such did.
    fn save_publishers(&mut self, spool: &mut Spooling) {
        if !self.has_much_unpaged() {
            return;
        }
        let unpaged = std::mem::take(&mut self.intake.unpaged);
        let mut publishers: Vec<_> = unpaged.into_iter().map(|(id, last)| [id.0, last]).collect();
        let pages = self.saving.publisher_pages.clone();
        self.saving.paged += publishers.len();
        if self.saving.paged > 2 * self.saving.paged_at_first + 64 * MAX_UNPAGED {
            pages.clone().for_each(|page| spool.submit(Change::Remove(self.key(PUBLISHERS, page))));
            publishers = self.intake.publishers.by_age().map(|(id, last)| [id.0, last]).collect();
            self.saving.publisher_pages.start = pages.end;
            self.saving.paged = publishers.len();
            self.saving.paged_at_first = publishers.len();
        }
        spool.submit(change(self.key(PUBLISHERS, pages.end), Some(list(&publishers))));
        self.saving.publisher_pages.end += 1;
    }

    fn key(&self, kind: u8, number: u64) -> Key {
        Key { owner: self.owner, kind, number }
    }
}

fn submit_if_new(spool: &mut Spooling, key: Key, bytes: Vec<u8>, last_digest: &mut u64) {
    if std::mem::replace(last_digest, xxh3_64(&bytes)) != *last_digest {
        spool.submit(change(key, Some(bytes)));
    }
}

fn change(key: Key, head: Option<Vec<u8>>) -> Change {
    let record = head.map(|head| Record { head: head.into(), body: Bytes::new() });
    record.map_or(Change::Remove(key), |record| Change::Put(key, record))
}

fn list<const N: usize>(items: &[[u64; N]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    records::put_list(&mut bytes, items);
    bytes
}
