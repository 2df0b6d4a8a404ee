//! The calls with which clients look into a durable subscription, mend it and delete it.

use bfsiena_model::Filter;
use bfsiena_wire::status::{self, DurableRequest};
use bfsiena_wire::{Answer, Call, GroupId, ReplyAddress};
use serde::Serialize;

use super::calls::{json, to_json};
use super::{Core, context};

/// A page of a list ends at this size, since it is made under the node's lock.
const PAGE_BYTES: usize = 256 << 10;

/// What a call asks of a durable subscription, if it is one of these.
pub fn read_request(call: &Call) -> Option<DurableRequest> {
    use status::{DEAD_LETTERS, DELETE_DURABLE, DISCARD, DURABLE_FILTERS, RESEND};
    let by_name = |name| DurableRequest { name, ..DurableRequest::default() };
    let read = || {
        serde_json::from_str(&call.argument)
            .map(by_name)
            .or_else(|_| serde_json::from_str(&call.argument))
    };
    [DELETE_DURABLE, DURABLE_FILTERS, DEAD_LETTERS, RESEND, DISCARD]
        .contains(&&*call.method)
        .then(read)?
        .ok()
}

impl Core {
    /// The answer, unless it has to wait for the disk.
    pub(super) fn take_durable_call(
        &mut self,
        from: ReplyAddress,
        call: &Call,
        request: DurableRequest,
    ) -> Option<Answer> {
        let scope = request.user.map_or(call.caller.user.clone(), Into::into);
        let id = GroupId { scope, name: request.name.into(), is_durable: true };
        let queue = self.home.queue(&id);
        let answer = match &*call.method {
            status::DURABLE_FILTERS => {
                let rules = queue.map(|queue| queue.rules().range(request.from..));
                return Some(to_json(&rules.map(|rules| page(rules, |(_, text)| text.len()))));
            }
            status::DEAD_LETTERS => {
                let Ok(rule) =
                    call.caller.sight.confine(Filter::parse("TRUE").expect("it is a constant"))
                else {
                    return Some(Answer::Forbidden("the user's rule cannot be applied".into()));
                };
                let letters = queue.map(|queue| queue.dead.list(request.from, rule));
                return Some(to_json(
                    &letters.map(|all| page(all, |(_, letter)| letter.event.len())),
                ));
            }
            status::DELETE_DURABLE => {
                self.claims.ask_for_review();
                self.claims.durables.delete(context!(self), &id).into()
            }
            method => {
                self.home.take_dead_letters(&mut self.net, &id, method == status::RESEND).into()
            }
        };
        if matches!(answer, serde_json::Value::Null | serde_json::Value::Bool(false))
            || !self.log.journal().is_stored()
        {
            return Some(to_json(&answer));
        }
        self.claims.durables.answer_when_safe(&mut self.log, from, answer);
        None
    }

    pub(super) fn answer_durable_calls(&mut self) {
        while let Some((caller, outcome)) = self.claims.durables.next_answer(&self.log) {
            self.answer(caller, json(outcome));
        }
    }
}

fn page<T: Serialize>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> usize) -> Vec<T> {
    let mut bytes = 0;
    let fits = |item: &T| {
        let fits = bytes < PAGE_BYTES;
        bytes += 32 + size(item);
        fits
    };
    items.take_while(fits).collect()
}
