//! Keeps the documents that define this broker's durable subscriptions. A member is told that it is
//! ready only when its subscription has both its place in the spool and its document.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bfsiena_wire::{GapCause, GroupId, ReplyAddress, Text, ToClient};
use xxhash_rust::xxh3::xxh3_64;

use super::Context;
use super::dead_letters::Burial;
use super::homes::Homes;
use crate::node::home::SubscribeError;
use crate::node::log::{Log, Ticket};
use crate::node::matcher::Filters;
use crate::node::queue::{Document, Place, Promise, Remains, file_name};
use crate::store::Opened;
use crate::store::spool::Change;

#[derive(Default)]
pub struct Durables {
    files: BTreeMap<GroupId, File>,
    /// Those that may have a save to begin, and those with one under way, in its order.
    due: BTreeSet<GroupId>,
    saving: VecDeque<Save>,
    /// The names of the documents that are missing or beyond repair, each with the owner of the
    /// records that were its subscription's. Those stay as a reminder, until the name is used again.
    damaged: BTreeMap<String, Option<u64>>,
    /// The answers that wait for a document and for the spool.
    answers: VecDeque<(Ticket, Ticket, ReplyAddress, serde_json::Value)>,
    pub(super) burials: VecDeque<Burial>,
    pub(super) homes: Homes,
}

#[derive(Debug, thiserror::Error)]
enum RestoreError {
    #[error("both copies are damaged")]
    Damaged,
    #[error(transparent)]
    Format(#[from] serde_json::Error),
    #[error(transparent)]
    Refused(#[from] SubscribeError),
}

#[derive(Default)]
struct File {
    /// Of what was saved last.
    digest: Option<u64>,
    is_saving: bool,
    is_on_disk: bool,
    /// What members are to be told after the next save.
    promises: Vec<Promise>,
}

struct Save {
    id: GroupId,
    ticket: Ticket,
    promises: Vec<Promise>,
}

impl Durables {
    pub fn is_idle(&self) -> bool {
        self.due.is_empty() && self.saving.is_empty()
    }

    /// Says whether this broker had it or knew of it.
    pub fn delete(&mut self, cx: &mut Context<'_>, id: &GroupId) -> bool {
        let name = file_name(id);
        let owner = cx.home.delete(cx.net, id, &format!("{id} has been deleted").into());
        let damaged = self.damaged.remove(&name);
        let was_known = self.files.remove(id).is_some() | damaged.is_some() | self.homes.forget(id);
        tracing::debug!(%id, was_known, "deleting a durable subscription");
        self.due.remove(id);
        self.saving.retain(|save| save.id != *id);
        if was_known && cx.log.journal().is_stored() {
            self.homes.save(&mut cx.log.documents);
            cx.log.documents.save(name, None);
            owner
                .into_iter()
                .chain(damaged.flatten())
                .for_each(|o| cx.log.spool.submit(Change::Clear(o)));
        }
        was_known
    }

    /// Has a call answered once all that has happened so far is on disk.
    pub fn answer_when_safe(
        &mut self,
        log: &mut Log,
        caller: ReplyAddress,
        answer: serde_json::Value,
    ) {
        self.answers.push_back((
            log.documents.last_ticket(),
            log.spool.ask_for_errand(),
            caller,
            answer,
        ));
    }

    /// Someone whose answer has waited long enough.
    pub fn next_answer(
        &mut self,
        log: &Log,
    ) -> Option<(ReplyAddress, Result<serde_json::Value, Text>)> {
        let &(document, errand, ..) = self.answers.front()?;
        let outcome = log.documents.outcome(document)?.and(log.spool.outcome(errand)?);
        let (.., caller, answer) = self.answers.pop_front()?;
        Some((caller, outcome.map(|()| answer)))
    }

    /// Returns each that is back, with the age of its claim.
    pub(super) fn restore(
        &mut self,
        cx: &mut Context<'_>,
        own: &mut Filters,
        data: &Opened,
    ) -> Vec<(GroupId, u64)> {
        data.first_changes.iter().for_each(|change| cx.log.spool.submit(change.clone()));
        self.homes = Homes::load(cx, own, &data.documents);
        let mut chunks = cx.home.stock_mut().restore(&data.spooled);
        let mut restore = |bytes: Option<&[u8]>| {
            let bytes = bytes.ok_or(RestoreError::Damaged)?;
            let document: Document = serde_json::from_slice(bytes)?;
            let released =
                document.owner.is_none().then(|| serde_json::from_slice(bytes)).transpose()?;
            let chunks = chunks.remove(&document.owner()).unwrap_or_default();
            cx.home.restore(
                cx.net,
                own,
                Remains { data, document: &document, released, chunks },
            )?;
            Ok::<_, RestoreError>((document, xxh3_64(bytes)))
        };
        let mut restored = Vec::new();
        let mut owners = BTreeSet::new();
        for (name, bytes) in
            data.documents.iter().filter(|(name, _)| name.starts_with(Document::PREFIX))
        {
            match restore(bytes.as_deref()) {
                Ok((document, digest)) => {
                    let file = File { digest: Some(digest), is_on_disk: true, ..File::default() };
                    self.files.insert(document.id(), file);
                    owners.insert(document.owner());
                    restored.push((document.id(), document.born));
                }
                Err(reason) => {
                    tracing::error!(
                        "cannot restore {name}: {reason}; it will start anew with a gap"
                    );
                    self.damaged.insert(name.clone(), None);
                }
            }
        }
        self.find_orphans(cx.log, data, owners);
        restored
    }

    /// A member has been admitted, or refused. `is_missed` says that the network knew one of this
    /// name, whose home has lost it.
    pub(super) fn note_attachment(&mut self, cx: &mut Context<'_>, id: &GroupId, is_missed: bool) {
        if !id.is_durable || !cx.home.has_group(id) {
            return;
        }
        if let Some(owner) = self.damaged.remove(&file_name(id)) {
            cx.home.tell_gap(cx.net, id, GapCause::Damaged);
            owner.into_iter().for_each(|owner| cx.log.spool.submit(Change::Clear(owner)));
        } else if is_missed && !self.files.contains_key(id) {
            cx.home.tell_gap(cx.net, id, GapCause::BrokerLost);
        }
        self.files.entry(id.clone()).or_default();
    }

    /// Has a member told something once its subscription's document is safe.
    pub fn promise(&mut self, id: GroupId, promise: Promise) {
        self.files.entry(id.clone()).or_default().promises.push(promise);
        self.due.insert(id);
    }

    /// Keeps the promises whose saves have ended, and begins the saves that are due. True means
    /// that a subscription has been given up, since it could not be saved even once.
    pub(super) fn save(
        &mut self,
        cx: &mut Context<'_>,
        born: impl Fn(&GroupId) -> Option<u64>,
    ) -> bool {
        let count = self.files.len();
        while let Some(outcome) =
            self.saving.front().and_then(|s| cx.log.documents.outcome(s.ticket))
            && let Some(save) = self.saving.pop_front()
        {
            self.end_save(cx, save, outcome.err());
        }
        let is_free = |id: &GroupId| self.files.get(id).is_none_or(|file| !file.is_saving);
        for id in self.due.extract_if(.., is_free).collect::<Vec<_>>() {
            self.begin_save(cx, born(&id), id);
        }
        self.files.len() < count
    }

    pub(super) fn is_damaged(&self, id: &GroupId) -> bool {
        self.damaged.contains_key(&file_name(id))
    }

    /// Records without a document are those of a subscription whose document has been lost, or of
    /// one that was being made or deleted.
    fn find_orphans(&mut self, log: &mut Log, data: &Opened, mut owners: BTreeSet<u64>) {
        for (key, head) in data.spooled.iter().filter(|(key, _)| key.owner > 0) {
            if !owners.insert(key.owner) {
                continue;
            }
            let name = Place::read(key, head).map(|place| place.document);
            let is_superseded = |name: &String| self.files.keys().any(|id| file_name(id) == *name);
            let replaced = match name.filter(|name| !is_superseded(name)) {
                Some(name) => self.damaged.insert(name, Some(key.owner)).flatten(),
                None => Some(key.owner),
            };
            replaced.into_iter().for_each(|owner| log.spool.submit(Change::Clear(owner)));
        }
    }

    fn begin_save(&mut self, cx: &mut Context<'_>, born: Option<u64>, id: GroupId) {
        let Some(file) = self.files.get_mut(&id) else { return };
        let mut save = Save { id, ticket: 0, promises: std::mem::take(&mut file.promises) };
        let Some(document) = born.and_then(|born| cx.home.document(&save.id, born)) else {
            let failure =
                cx.log.spool.failure().cloned().unwrap_or("its place could not be saved".into());
            return self.end_save(cx, save, Some(failure));
        };
        let bytes = serde_json::to_vec(&document).expect("it has only numbers and text");
        let digest = Some(xxh3_64(&bytes));
        let is_changed = std::mem::replace(&mut file.digest, digest) != digest;
        if is_changed && cx.log.documents.failure().is_none() {
            file.is_saving = true;
            save.ticket = cx.log.documents.save(file_name(&save.id), Some(bytes));
            self.saving.push_back(save);
        } else {
            let failure = cx.log.documents.failure().filter(|_| is_changed).cloned();
            self.end_save(cx, save, failure);
        }
    }

    /// On a disk that has failed, members are still served if their subscription is on it.
    fn end_save(
        &mut self,
        cx: &mut Context<'_>,
        Save { id, promises, .. }: Save,
        failure: Option<Text>,
    ) {
        let Some(file) = self.files.get_mut(&id) else { return };
        file.digest.take_if(|_| failure.is_some());
        file.is_saving = false;
        file.is_on_disk = file.is_on_disk || failure.is_none();
        if let Some(reason) = failure.as_ref().filter(|_| !file.is_on_disk) {
            self.files.remove(&id);
            let owner = cx.home.delete(cx.net, &id, reason);
            cx.log.documents.save(file_name(&id), None);
            return owner.into_iter().for_each(|owner| cx.log.spool.submit(Change::Clear(owner)));
        }
        for Promise { to: (client, subscription), update, .. } in promises {
            cx.net.tell(client, &ToClient::Subscription(subscription, update));
        }
    }
}
