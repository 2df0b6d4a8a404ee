//! The filters of a durable set, which the home keeps under their callers' ids.

use bfsiena_model::Filter;
use bfsiena_routing::Normal;
use bfsiena_wire::{Amendment, Sight, Text, ToClient, Update};
use rayon::prelude::*;

use super::{Home, SubscribeError, Wait};
use crate::node::egress::ConnectionId;
use crate::node::matcher::{Filters, Key};
use crate::node::overlay::Net;

/// So many filters are parsed on other threads while the last are being indexed.
const PARSED_AT_ONCE: usize = 8192;

type Parsed = Result<(Text, Normal), SubscribeError>;

impl Home {
    /// Applies a slice of changes. `failure` says why the disk could not take them.
    pub fn amend(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        client: ConnectionId,
        Amendment { change, limit }: &Amendment,
        failure: Option<&Text>,
    ) -> Option<Wait> {
        let key = self.clients.key(client, change.subscription)?;
        let subscription = &self.subscriptions.slab[key];
        subscription.receivers.queue().filter(|_| subscription.is_labelled)?;
        let had_only_filter = subscription.only_filter.is_some();
        let was_costly = subscription.is_costly();
        let tell = |net: &mut Net, update| {
            net.tell(client, &ToClient::Subscription(change.subscription, update))
        };
        for (id, text) in &change.filters {
            if let Err(reason) = self.set_rule(own, (key, *id), text.as_ref(), (*limit, failure)) {
                tell(net, Update::Refused { filter: *id, reason: reason.to_string().into() });
            }
        }
        tell(net, Update::Amended);
        let queue = self.subscriptions.slab[key]
            .receivers
            .queue_mut()
            .filter(|_| !change.filters.is_empty());
        queue
            .into_iter()
            .for_each(|queue| queue.saving.note_amender((client, change.subscription)));
        self.filters_changed(net, key, had_only_filter, was_costly);
        self.subscriptions.backlogs.touched.insert(key);
        change.round.map(|round| Wait::for_round(client, change.subscription, round))
    }

    /// Indexes all filters of a set, as far as its members may see. One that is refused stays in
    /// the set and matches nothing, which is a gap.
    pub(super) fn index_rules(
        &mut self,
        own: &mut Filters,
        key: Key,
    ) -> Result<(), SubscribeError> {
        let subscription = &self.subscriptions.slab[key];
        let sight = subscription.sight.clone();
        let rules = subscription.receivers.queue().into_iter().flat_map(|queue| queue.rules());
        let rules: Vec<(u64, Text)> = rules.map(|(&id, text)| (id, text.clone())).collect();
        let parse_all = |rules: &[(u64, Text)]| -> Vec<(u64, Parsed)> {
            rules.par_iter().map(|(id, text)| (*id, parse(&sight, text))).collect()
        };
        let mut outcome = Ok(());
        let mut parsed = Vec::new();
        for slice in rules.chunks(PARSED_AT_ONCE).chain((!rules.is_empty()).then_some(&[][..])) {
            let mut next = Vec::new();
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| next = parse_all(slice));
                for (id, rule) in std::mem::take(&mut parsed) {
                    let added = Parsed::and_then(rule, |(text, normal)| {
                        self.subscriptions.add_filter(own, (key, id), &text, normal)
                    });
                    if added.is_err() {
                        self.subscriptions.remove_filter(own, (key, id));
                        outcome = added;
                    }
                }
            });
            parsed = next;
        }
        outcome
    }

    fn set_rule(
        &mut self,
        own: &mut Filters,
        (key, id): (Key, u64),
        text: Option<&Text>,
        (limit, failure): (Option<u64>, Option<&Text>),
    ) -> Result<(), SubscribeError> {
        let subscription = &self.subscriptions.slab[key];
        let rules = subscription.receivers.queue().expect("only a durable set has rules").rules();
        if rules.get(&id) == text {
            return Ok(());
        } else if let Some(reason) = failure {
            return Err(SubscribeError::NotStored(reason.clone()));
        }
        let is_new = !rules.contains_key(&id);
        match (text, limit.filter(|&limit| is_new && rules.len() as u64 >= limit)) {
            (Some(_), Some(limit)) => return Err(SubscribeError::ClientLimit(limit)),
            (Some(text), None) => {
                let (text, normal) = parse(&subscription.sight, text)?;
                self.subscriptions.add_filter(own, (key, id), &text, normal)?;
            }
            (None, _) => self.subscriptions.remove_filter(own, (key, id)),
        }
        let queue = self.subscriptions.slab[key].receivers.queue_mut();
        queue.into_iter().for_each(|queue| queue.set_rule(id, text.cloned()));
        Ok(())
    }
}

/// A filter as it is announced and indexed.
fn parse(sight: &Sight, text: &Text) -> Parsed {
    let filter = sight.confine(Filter::parse(text)?)?;
    let confined = if filter.text() == &**text { text.clone() } else { filter.text().into() };
    Ok((confined, Normal::new(&filter)))
}
