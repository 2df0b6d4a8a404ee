//! Members joining and leaving the groups that this home owns.

use bfsiena_model::{AttributePath, Filter};
use bfsiena_routing::Normal;
use bfsiena_wire::{
    Gap, GapCause, GroupId, Join, Policy, Sight, Subscribe, Text, ToClient, Update, WORK_VERSION,
};

use super::feed::Context;
use super::receivers::{Receivers, To};
use super::subscriptions::Subscription;
use super::{Home, SubscribeError, Wait, context, refuse};
use crate::node::egress::ConnectionId;
use crate::node::groups::{Group, MAX_MEMBERS};
use crate::node::matcher::{Filters, Key};
use crate::node::outlet::{Outlet, OutletError};
use crate::node::overlay::Net;
use crate::node::queue::Queue;

impl Home {
    pub fn has_group(&self, name: &GroupId) -> bool {
        self.groups.contains_key(name)
    }

    /// Adds a member to a group, which is made if it is the first.
    pub fn join(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        client: ConnectionId,
        join: &Join,
    ) -> Option<Wait> {
        let subscription = join.settings.subscription;
        if let Err(reason) = self.admit(net, own, client, join) {
            refuse(net, client, subscription, &reason);
            return None;
        }
        // A set must not start before it has its first filters.
        (!join.settings.labelled).then(|| Wait::for_round(client, subscription, join.round))
    }

    /// Ends a group, and has its members look for its new owner.
    pub fn disband(&mut self, net: &mut Net, name: &GroupId) {
        self.dismiss(net, name, &Update::Rejoin);
    }

    pub(super) fn dismiss(&mut self, net: &mut Net, name: &GroupId, last_word: &Update) {
        let Some(&key) = self.groups.get(name) else { return };
        for outlet in self.subscriptions.slab[key].receivers.outlets_mut() {
            outlet.tell(net, last_word.clone());
            self.clients.forget(outlet.window.connection, outlet.window.id);
        }
        self.discard(key);
    }

    pub(super) fn review_absences(&mut self, net: &mut Net) {
        for key in self.groups.values().copied().collect::<Vec<_>>() {
            let group = self.subscriptions.slab[key].receivers.group_mut();
            if group.is_some_and(|group| group.review_absences(net)) {
                self.discard(key);
            }
        }
    }

    /// Before a shutdown: has plain groups take no more events, and says whether their members have
    /// read the last, as far as they are reading.
    pub fn seal_groups(&mut self, net: &Net) -> bool {
        let mut are_read = true;
        for &key in self.groups.values() {
            let receivers = &mut self.subscriptions.slab[key].receivers;
            receivers.is_sealed = receivers.queue().is_none();
            are_read &=
                !(receivers.is_sealed && receivers.has_unread() && receivers.is_reading(net));
        }
        are_read
    }

    /// Then tells the members of each plain group where it stands, so that they can
    /// found it again elsewhere. That cannot be said while one of them may have missed events.
    pub(super) fn hand_over_groups(&mut self, net: &mut Net) {
        for &key in self.groups.values() {
            let subscription = &mut self.subscriptions.slab[key];
            let position = self.feeds.position_of(key, subscription);
            let receivers = &mut subscription.receivers;
            let is_plain =
                receivers.group().is_some_and(|g| g.queue.is_none() && !g.has_absences());
            if is_plain && !receivers.has_unread() && !position.cursors.is_empty() {
                let handed_over = Update::HandedOver(position);
                for outlet in receivers.outlets_mut() {
                    if net.egress.version(outlet.window.connection) >= Some(WORK_VERSION) {
                        outlet.tell(net, handed_over.clone());
                    }
                }
            }
        }
    }

    fn admit(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        client: ConnectionId,
        join: &Join,
    ) -> Result<(), SubscribeError> {
        let Join { settings, group: name, .. } = join;
        // A member may join again on the same connection.
        if self
            .groups
            .get(name)
            .is_some_and(|&key| self.clients.key(client, settings.subscription) == Some(key))
        {
            self.clients.forget(client, settings.subscription);
        }
        let identity = (
            self.clients.check_room(client, settings.subscription)?.publisher(),
            settings.subscription,
        );
        if name.is_durable && (settings.policy != Policy::Wait || settings.watermarks) {
            return Err(SubscribeError::NotDurable);
        } else if settings.labelled && !name.is_durable {
            return Err(SubscribeError::SetNotDurable);
        }
        let filter = (!settings.labelled).then(|| Filter::parse(&join.filter)).transpose()?;
        let filter = filter.as_ref();
        let outlet = Outlet::new(net, client, settings)?;
        let existing =
            self.groups.get(name).and_then(|&k| self.subscriptions.slab[k].receivers.group());
        if existing.is_some_and(|group| !group.has_room_for(identity)) {
            return Err(SubscribeError::GroupFull(MAX_MEMBERS));
        }
        let difference = self
            .groups
            .get(name)
            .and_then(|&key| self.difference(key, join, filter, outlet.policy()));
        let is_deserted =
            |&key: &Key| self.subscriptions.slab[key].receivers.outlets().next().is_none();
        let is_replaceable = |key: Key| {
            let group = &self.subscriptions.slab[key];
            (group.receivers.policy(), group.has_watermarks, group.is_labelled)
                == (outlet.policy(), settings.watermarks, settings.labelled)
        };
        let stock = &self.subscriptions.backlogs.stock;
        let mut group = Group::new(net, name.clone(), outlet.policy(), settings.watermarks);
        settings
            .resume
            .iter()
            .filter(|it| !it.cursors.is_empty())
            .for_each(|it| group.continue_from(it));
        let owner = net.rng.u64(1..u64::MAX);
        group.queue = name.is_durable.then(|| Box::new(Queue::new(net, stock, owner)));
        let key = match (self.groups.get(name).copied(), difference) {
            (Some(key), None) => key,
            (Some(key), Some(_)) if is_deserted(&key) && !name.is_durable => {
                self.discard(key);
                self.found(net, own, group, settings, filter)?
            }
            (Some(key), Some(_)) if join.replace && is_replaceable(key) => {
                self.define(net, own, key, settings.key.as_ref(), filter)?;
                key
            }
            (Some(_), Some(difference)) => {
                return Err(SubscribeError::GroupDiffers(name.clone(), difference));
            }
            (None, _) => self.found(net, own, group, settings, filter)?,
        };
        if !self.share_sight(net, own, key, join, filter)? {
            net.tell(client, &ToClient::Subscription(settings.subscription, Update::Rejoin));
            return Ok(());
        }
        let group =
            self.subscriptions.slab[key].receivers.group_mut().expect("it was founded as one");
        if let Some((queue, max)) = group.queue.as_mut().zip(join.max_failures) {
            queue.max_failures = (max > 0).then_some(max);
        }
        if let Some(old) = group.join(net, identity, outlet).filter(|&old| old != client) {
            // It may be this request that is the old one, if it was held up on its way.
            self.clients.forget(old, settings.subscription);
            net.tell(old, &ToClient::Subscription(settings.subscription, Update::Rejoin));
        }
        self.clients.remember(client, settings.subscription, key);
        if name.is_durable {
            self.feeds.iter_mut().for_each(|feed| {
                feed.attach(context!(self, net), key, (client, settings.subscription))
            });
        }
        self.touch(net, key);
        Ok(())
    }

    /// Holds a group to what a new member may see. False means that its members may see something
    /// else, as they do while new access rules have reached only some brokers.
    fn share_sight(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        key: Key,
        join: &Join,
        filter: Option<&Filter>,
    ) -> Result<bool, SubscribeError> {
        let subscription = &mut self.subscriptions.slab[key];
        let sight = &join.settings.sight;
        let confine = |sight: &Sight| filter.map(|filter| sight.confine(filter.clone()).ok());
        if subscription.sight == *sight
            || filter.is_some() && confine(&subscription.sight) == confine(sight)
        {
            return Ok(true);
        } else if subscription.receivers.outlets().next().is_some() {
            let refusal = SubscribeError::OtherRule(join.group.clone());
            return if join.home.is_some() { Ok(false) } else { Err(refusal) };
        }
        let before = std::mem::replace(&mut subscription.sight, sight.clone());
        let defined = self.define(net, own, key, join.settings.key.as_ref(), filter);
        defined.inspect_err(|_| self.subscriptions.slab[key].sight = before).map(|()| true)
    }

    /// How a group differs from what a new member asks for.
    fn difference(
        &self,
        key: Key,
        join: &Join,
        filter: Option<&Filter>,
        policy: Policy,
    ) -> Option<String> {
        let subscription = &self.subscriptions.slab[key];
        let group = subscription.receivers.group()?;
        if group.policy != policy {
            Some(format!("has the policy `{}` for slow members, which stays", group.policy))
        } else if subscription.has_watermarks != join.settings.watermarks {
            let some = if subscription.has_watermarks { "" } else { "no " };
            Some(format!("takes {some}watermarks, which stays"))
        } else if group.filter.is_some() != filter.is_some() {
            Some(group.filter.as_ref().map_or_else(
                || "is a set of filters; join it as a set, or delete it".into(),
                |its| format!("has a single filter, `{its}`; join with that, or delete it"),
            ))
        } else if let Some(its_filter) = group.filter.as_ref().filter(|&its| Some(its) != filter) {
            Some(format!("has the filter `{its_filter}`; join with that, or ask to replace it"))
        } else if group.key() != join.settings.key.as_ref() {
            let key = group.key().map_or("no key".into(), |key| format!("the key `{key}`"));
            Some(format!("has {key}; join with that, or ask to replace it"))
        } else {
            None
        }
    }

    pub(super) fn found(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        group: Group,
        settings: &Subscribe,
        filter: Option<&Filter>,
    ) -> Result<Key, SubscribeError> {
        let id = group.id.clone();
        let name = format!("{} {}", if id.is_durable { "durable" } else { "group" }, id.name);
        let stock = &self.subscriptions.backlogs.stock;
        let receivers = Receivers::new(To::Group(Box::new(group)), || stock.line(&net.config));
        let settings = Subscribe { snapshot: false, ..settings.clone() };
        let subscription = Subscription::new(receivers, name.into(), &settings, net.now.unix_us);
        let key = self.insert(net, own, subscription, settings.resume.as_ref())?;
        self.groups.insert(id, key);
        self.define(net, own, key, settings.key.as_ref(), filter)
            .inspect_err(|_| self.discard(key))?;
        Ok(key)
    }

    fn define(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        key: Key,
        by: Option<&Text>,
        filter: Option<&Filter>,
    ) -> Result<(), SubscribeError> {
        // The jobs of a set were matched when they came, so only the access rule is held against them.
        let wanted = filter.cloned().map_or_else(|| Filter::parse("TRUE"), Ok)?;
        let sight = &self.subscriptions.slab[key].sight;
        let confined = if filter.is_some() || matches!(sight, Sight::Only(_)) {
            sight.confine(wanted)?
        } else {
            wanted
        };
        let by = by.cloned();
        let path =
            by.as_deref().map(AttributePath::parse).transpose().map_err(OutletError::BadKey)?;
        let was_costly = self.subscriptions.slab[key].is_costly();
        if filter.is_some() {
            let text = confined.text().into();
            self.subscriptions.add_filter(own, (key, 0), &text, Normal::new(&confined))?;
        } else if let Err(reason) = self.index_rules(own, key) {
            let subscription = &mut self.subscriptions.slab[key];
            tracing::error!(subscriber = %subscription.client, %reason, "some of its filters match nothing");
            subscription
                .receivers
                .tell_gap(net, Gap { cause: GapCause::Damaged, edge: None, missed: None });
        }
        let Subscription { receivers, has_watermarks, .. } = &mut self.subscriptions.slab[key];
        receivers.line_mut().into_iter().for_each(|line| line.narrow(&confined, *has_watermarks));
        if let Some(group) = receivers.group_mut() {
            group.filter = filter.cloned();
            group.set_key(net, by.clone().zip(path));
            group.narrow(net, &confined);
        }
        let filter = filter.map_or("", Filter::text).into();
        receivers.tell_now(net, &Update::Redefined { filter, key: by });
        // Or a restart would match the last events again, by the new filter.
        receivers.queue_mut().into_iter().for_each(|queue| queue.saving.is_place_due = true);
        self.filters_changed(net, key, true, was_costly);
        Ok(())
    }
}
