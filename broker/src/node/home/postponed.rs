//! The changes of durable sets that wait for a catch-up.
//!
//! A set that is behind matches events long after they were published. A filter that was removed or
//! replaced meanwhile would miss those that were published for it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bfsiena_wire::{Amendment, JournalId, Text};

use super::feed::Feed;
use super::requests::PATIENCE;
use super::{Home, Member, Wait, Waiter};
use crate::node::egress::ConnectionId;
use crate::node::matcher::Key;
use crate::node::overlay::Net;

/// Twice the slices that a client sends before it awaits an answer.
const MAX_SLICES: usize = 128;

#[derive(Default)]
pub struct Postponed {
    waiting: BTreeMap<Member, Waiting>,
    /// The brokers that a change has given up waiting for. Its result names them.
    overtaken: BTreeMap<Member, Vec<Text>>,
}

/// One member's slices, in their order.
struct Waiting {
    slices: VecDeque<Amendment>,
    until: Duration,
    /// How far the journals reached when the last slice had come, once a round has found that out.
    heads: Option<Vec<(JournalId, u64)>>,
    open_rounds: usize,
}

impl Postponed {
    pub fn take_overtaken(&mut self, member: Member) -> Vec<Text> {
        self.overtaken.remove(&member).unwrap_or_default()
    }
}

impl Home {
    /// Keeps a slice for later if it has to wait, and then asks for the round that finds the heads.
    pub fn postpone(
        &mut self,
        net: &mut Net,
        client: ConnectionId,
        amendment: &Amendment,
    ) -> Option<Wait> {
        let member = (client, amendment.change.subscription);
        let key = self.clients.key(client, member.1)?;
        if !self.postponed.waiting.contains_key(&member) {
            let rules = self.subscriptions.slab[key].receivers.queue()?.rules();
            let takes_away = |(id, text): &(u64, Option<Text>)| {
                rules.get(id).is_some_and(|old| Some(old) != text.as_ref())
            };
            self.feeds.iter().find(|feed| is_catching_up(feed, key))?;
            amendment.change.filters.iter().find(|edit| takes_away(edit))?;
        }
        let deadline_ms = amendment.change.round.map(|round| round.deadline_ms);
        let patience = deadline_ms.map_or(PATIENCE, |ms| Duration::from_millis(ms.into()));
        let waiting = self.postponed.waiting.entry(member).or_insert_with(|| Waiting {
            slices: VecDeque::new(),
            until: net.now.uptime + patience,
            heads: None,
            open_rounds: 0,
        });
        waiting.slices.push_back(amendment.clone());
        waiting.heads = None;
        waiting.open_rounds += 1;
        if waiting.slices.len() > MAX_SLICES {
            net.egress.refuse(client, "it has sent too many changes of a set at once");
        }
        Some(Wait { waiter: Waiter::Heads(member), patience })
    }

    /// That round has ended.
    pub(super) fn note_heads(&mut self, member: Member) {
        let Some(waiting) = self.postponed.waiting.get_mut(&member) else { return };
        waiting.open_rounds = waiting.open_rounds.saturating_sub(1);
        let heads = self.feeds.iter().map(|feed| (feed.journal, feed.acknowledged_head));
        waiting.heads = (waiting.open_rounds == 0).then(|| heads.collect());
    }

    /// The slices that have waited enough, to be applied at once. A member that has gone sends its
    /// own again when it returns.
    pub fn take_due_amendments(&mut self, net: &Net) -> Vec<(ConnectionId, Amendment)> {
        let Self { postponed, clients, .. } = self;
        postponed.overtaken.retain(|member, _| clients.key(member.0, member.1).is_some());
        let mut due = Vec::new();
        for (member, waiting) in std::mem::take(&mut self.postponed.waiting) {
            let Some(key) = self.clients.key(member.0, member.1) else { continue };
            let is_awaited = |feed: &&Feed| {
                let has_passed = |heads: &Vec<(JournalId, u64)>| {
                    let head = heads.iter().find(|head| head.0 == feed.journal);
                    head.is_none_or(|head| feed.cursor_of(key) >= Some(head.1))
                };
                is_catching_up(feed, key) && !waiting.heads.as_ref().is_some_and(has_passed)
            };
            let awaited = Vec::from_iter(self.feeds.iter().filter(is_awaited));
            // A full backlog may be waiting for the very member that waits for this change.
            let is_stuck = self.subscriptions.slab[key].receivers.appetite().is_none();
            if awaited.is_empty() || is_stuck || net.now.uptime >= waiting.until {
                let names = awaited.iter().map(|feed| feed.name.clone());
                self.postponed.overtaken.entry(member).or_default().extend(names);
                due.extend(waiting.slices.into_iter().map(|slice| (member.0, slice)));
            } else {
                self.postponed.waiting.insert(member, waiting);
            }
        }
        due
    }
}

fn is_catching_up(feed: &Feed, key: Key) -> bool {
    feed.is_behind(key) || feed.is_reachable() && !feed.is_live()
}
