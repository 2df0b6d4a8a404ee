//! The next message for a session: notices first, then retained messages, then each source in turn.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bfsiena_client::{Message, Notice, Received};
use futures_util::StreamExt;

use super::{Entry, Subscriptions};
use crate::mqtt::fault::{Code, Fault};
use crate::mqtt::notice::Report;
use crate::mqtt::outbound::{Outgoing, Terms};
use crate::mqtt::payload;
use crate::mqtt::topic::Target;

/// How many items one source may give while others wait.
const TURN_ITEMS: usize = 256;

/// `None` stands for an item that is not for the client.
pub type Next = Result<Option<Outgoing>, Fault>;

impl Subscriptions {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Next {
        poll_fn(|cx| self.poll_next(Some(cx))).await
    }

    /// Without a context, it only looks.
    #[inline]
    pub fn poll_next(&mut self, cx: Option<&mut Context<'_>>) -> Poll<Next> {
        if let Some(notice) = self.notices.pop_front() {
            return Poll::Ready(Ok(Some(notice)));
        } else if let Some((id, event)) = self.retained.pop() {
            let terms = combine(self.entries.get(&id).into_iter());
            let as_retained =
                |terms| Outgoing { event, terms: Terms { keeps_retain: true, ..terms } };
            return Poll::Ready(Ok(terms.map(as_retained)));
        }
        let (member, received) = ready!(self.poll_sources(cx));
        Poll::Ready(match received {
            Some(Received::Event(message)) => Ok(self.address(member, message)),
            Some(Received::Notice(Notice::Failed { reason, .. })) => Err(self.failure(reason)),
            Some(Received::Notice(notice)) => {
                Report::of(notice).inspect(|report| self.report(report));
                Ok(None)
            }
            Some(_) => Ok(None),
            None => Err(self.failure("a subscription has ended".into())),
        })
    }

    /// An item, and the id of the shared subscription that it is from.
    #[inline]
    fn poll_sources(
        &mut self,
        mut cx: Option<&mut Context<'_>>,
    ) -> Poll<(Option<u64>, Option<Received>)> {
        let sources = self.members.len() + 1;
        if self.turn.1 == TURN_ITEMS {
            self.turn = ((self.turn.0 + 1) % sources, 0);
        }
        for _ in 0..sources {
            let source = match self.turn.0.checked_sub(1) {
                None => self.set.as_mut().map(|set| (None, set)),
                Some(at) => self.members.get_mut(at).map(|(id, member)| (Some(*id), member)),
            };
            if let Some((member, source)) = source {
                let item = match &mut cx {
                    Some(cx) => source.poll_next_unpin(cx),
                    None => source.try_next().map_or(Poll::Pending, |item| Poll::Ready(Some(item))),
                };
                if let Poll::Ready(item) = item {
                    self.turn.1 += 1;
                    return Poll::Ready((member, item));
                }
            }
            self.turn = ((self.turn.0 + 1) % sources, 0);
        }
        self.retained.caught_up();
        Poll::Pending
    }

    #[inline]
    fn address(&self, member: Option<u64>, message: Message) -> Option<Outgoing> {
        let is_own = self.has_no_local && payload::sender(&message) == Some(self.sender);
        let ids = if member.is_some() { member.as_slice() } else { message.filters() };
        let ids = ids.iter().filter(|&&id| !self.retained.has_overtaken(id, &message));
        let entries = ids.filter_map(|id| self.entries.get(id));
        let terms = combine(entries.filter(|entry| !(is_own && entry.options.no_local)))?;
        Some(Outgoing { event: message.into_event(), terms })
    }

    /// If the whole client has ended, as when its user is revoked, that is the better reason.
    fn failure(&mut self, reason: String) -> Fault {
        self.is_unsound = true;
        Fault::ended(&self.client).unwrap_or_else(|| Fault::new(Code::UnspecifiedError, reason))
    }
}

/// The terms for one copy that serves all these subscriptions, if there are any.
#[inline]
pub(super) fn combine<'a>(entries: impl Iterator<Item = &'a Entry>) -> Option<Terms> {
    let mut all: Option<Terms> = None;
    for Entry { options, target } in entries {
        let terms = all.get_or_insert_with(|| Terms {
            qos: options.qos,
            keeps_retain: false,
            takes_unnamed: false,
            identifiers: Vec::new(),
        });
        terms.qos = terms.qos.max(options.qos);
        terms.keeps_retain |= options.retain_as_published;
        terms.takes_unnamed |= matches!(target, Target::Events { takes_unnamed: true, .. });
        terms.identifiers.extend(options.identifier);
    }
    all
}
