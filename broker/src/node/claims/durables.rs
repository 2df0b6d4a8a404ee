//! Keeps this broker's durable subscriptions in the log. What a member is told about one,
//! that it is ready or that its acknowledgements count, it is told after a save.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bfsiena_wire::{Acknowledge, GroupId, Now, ReplyAddress, Text, ToClient, Update};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Context;
use super::dead_letters::Burial;
use super::homes::Homes;
use crate::node::egress::ConnectionId;
use crate::node::groups::Document;
use crate::node::home::{Member, SubscribeError};
use crate::node::log::{Documents, Ticket};
use crate::node::matcher::Filters;

const PREFIX: &str = "durable-";
/// How often cursors are saved that have only moved over events that do not match.
const SAVE_PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Durables {
    files: BTreeMap<GroupId, File>,
    /// Those that may have a save to begin, and those with one under way, in its order.
    due: BTreeSet<GroupId>,
    saving: VecDeque<Save>,
    /// The names of the documents that are beyond repair.
    damaged: BTreeSet<String>,
    deletions: VecDeque<(Ticket, ReplyAddress)>,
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
    /// Of what was saved last, and when that was compared.
    digest: Option<u64>,
    checked_at: Duration,
    is_saving: bool,
    is_on_disk: bool,
    /// What members are to be told after the next save.
    promises: Vec<(Member, Update)>,
}

struct Save {
    id: GroupId,
    ticket: Ticket,
    has_members: bool,
    promises: Vec<(Member, Update)>,
}

impl Durables {
    pub fn is_idle(&self) -> bool {
        self.due.is_empty() && self.saving.is_empty()
    }

    pub fn take_acknowledgement(
        &mut self,
        cx: &mut Context<'_>,
        client: ConnectionId,
        message: &Acknowledge,
    ) {
        if let Some(id) = cx.home.take_acknowledgement(cx.net, client, message) {
            let saved = Update::Saved { serial: message.serial, failure: None };
            self.promise(&id, (client, message.subscription), saved);
        }
    }

    /// Says whether this broker had it or knew of it, unless the answer has to wait until it is
    /// [gone from the log](Self::next_deleted).
    pub fn delete(
        &mut self,
        cx: &mut Context<'_>,
        id: &GroupId,
        caller: ReplyAddress,
    ) -> Option<bool> {
        let name = file_name(id);
        cx.home.delete(cx.net, id, &format!("{id} has been deleted").into());
        let was_known =
            self.files.remove(id).is_some() | self.damaged.remove(&name) | self.homes.forget(id);
        tracing::debug!(%id, was_known, "deleting a durable subscription");
        self.due.remove(id);
        self.saving.retain(|save| save.id != *id);
        if !was_known || !cx.log.journal().is_stored() {
            return Some(was_known);
        }
        self.homes.save(&mut cx.log.documents);
        self.deletions.push_back((cx.log.documents.save(name, None), caller));
        None
    }

    /// Someone who waits for a deletion that has ended, and how.
    pub fn next_deleted(
        &mut self,
        documents: &Documents,
    ) -> Option<(ReplyAddress, Result<(), Text>)> {
        let outcome = documents.outcome(self.deletions.front()?.0)?;
        Some((self.deletions.pop_front()?.1, outcome))
    }

    /// Has those saved that have not been for a while, or all if the broker `is_ending`.
    pub fn tick(&mut self, now: Now, is_ending: bool) {
        let is_stale = |file: &File| is_ending || now.since(file.checked_at) >= SAVE_PERIOD;
        self.due
            .extend(self.files.iter().filter(|(_, file)| is_stale(file)).map(|(id, _)| id.clone()));
    }

    /// Returns each that is back, with the age of its claim.
    pub(super) fn restore(
        &mut self,
        cx: &mut Context<'_>,
        own: &mut Filters,
        documents: &BTreeMap<String, Option<Vec<u8>>>,
    ) -> Vec<(GroupId, u64)> {
        let mut restore = |bytes: Option<&[u8]>| {
            let document: Document = serde_json::from_slice(bytes.ok_or(RestoreError::Damaged)?)?;
            cx.home.restore(cx.net, own, &document)?;
            Ok::<_, RestoreError>((document.id(), document.born))
        };
        self.homes = Homes::load(documents);
        let mut restored = Vec::new();
        for (name, bytes) in documents.iter().filter(|(name, _)| name.starts_with(PREFIX)) {
            match restore(bytes.as_deref()) {
                Ok((id, born)) => {
                    self.files.insert(id.clone(), File { is_on_disk: true, ..File::default() });
                    restored.push((id, born));
                }
                Err(reason) => {
                    tracing::error!(
                        "cannot restore {name}: {reason}; it will start anew with a gap"
                    );
                    self.damaged.insert(name.clone());
                }
            }
        }
        restored
    }

    /// A member has been admitted, or refused.
    pub(super) fn note_attachment(&mut self, cx: &mut Context<'_>, id: &GroupId) {
        if id.is_durable && cx.home.has_group(id) {
            if self.damaged.remove(&file_name(id)) {
                cx.home.tell_damage(cx.net, id);
            }
            self.touch(id);
        }
    }

    /// Keeps the promises whose saves have ended, and begins the saves that are due. True means
    /// that a subscription has been given up, since it could not be saved even once.
    pub(super) fn save(
        &mut self,
        cx: &mut Context<'_>,
        born: impl Fn(&GroupId) -> Option<u64>,
    ) -> bool {
        for (id, member, ready) in cx.home.unsaved.drain(..) {
            self.promise(&id, member, ready);
        }
        cx.home.left.drain(..).for_each(|id| self.touch(&id));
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

    /// Has a subscription saved soon, if it has changed.
    pub(super) fn touch(&mut self, id: &GroupId) {
        if id.is_durable {
            self.files.entry(id.clone()).or_default();
            self.due.insert(id.clone());
        }
    }

    pub(super) fn is_damaged(&self, id: &GroupId) -> bool {
        self.damaged.contains(&file_name(id))
    }

    fn promise(&mut self, id: &GroupId, member: Member, update: Update) {
        self.touch(id);
        let promises = &mut self.files.entry(id.clone()).or_default().promises;
        // The answer to an acknowledgement stands for those to earlier ones, and nothing else does.
        let is_answer = |update: &Update| matches!(update, Update::Saved { .. });
        if is_answer(&update) {
            promises.retain(|(to, old)| *to != member || !is_answer(old));
        }
        promises.push((member, update));
    }

    fn begin_save(&mut self, cx: &mut Context<'_>, born: Option<u64>, id: GroupId) {
        if !cx.home.has_group(&id) {
            self.files.remove(&id);
        }
        let document = born.and_then(|born| cx.home.document(&id, born));
        let Some((file, document)) = self.files.get_mut(&id).zip(document) else { return };
        let bytes = serde_json::to_vec(&document).expect("it has only numbers and text as keys");
        let digest = Some(xxh3_64(&bytes));
        let has_members = document.has_members;
        file.checked_at = cx.net.now.uptime;
        if let Some(ledger) = cx.home.ledger(&id) {
            ledger.is_open &= has_members;
        }
        let is_changed = std::mem::replace(&mut file.digest, digest) != digest;
        let mut save = Save { id, ticket: 0, has_members, promises: Vec::new() };
        std::mem::swap(&mut save.promises, &mut file.promises);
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
        Save { id, has_members, promises, .. }: Save,
        failure: Option<Text>,
    ) {
        let Some(file) = self.files.get_mut(&id) else { return };
        file.digest.take_if(|_| failure.is_some());
        file.is_saving = false;
        file.is_on_disk = file.is_on_disk || failure.is_none();
        if let Some(reason) = failure.as_ref().filter(|_| !file.is_on_disk) {
            self.files.remove(&id);
            return cx.home.delete(cx.net, &id, reason);
        }
        for ((client, subscription), mut update) in promises {
            if let Update::Saved { failure: told, .. } = &mut update {
                told.clone_from(&failure);
            }
            cx.net.tell(client, &ToClient::Subscription(subscription, update));
        }
        cx.home.ledger(&id).into_iter().for_each(|ledger| ledger.is_open = has_members);
        cx.home.wake(cx.net, &id);
    }
}

fn file_name(GroupId { scope, name, .. }: &GroupId) -> String {
    format!("{PREFIX}{:032x}", xxh3_128(format!("{scope}\0{name}").as_bytes()))
}
