//! Members joining and leaving the groups that this home owns.

use bfsiena_model::{AttributePath, Filter};
use bfsiena_routing::Normal;
use bfsiena_wire::{GroupId, Join, Policy, Subscribe, Text, ToClient, Update};

use super::feed::Context;
use super::receivers::Receivers;
use super::subscriptions::Subscription;
use super::{Home, SubscribeError, Wait, context, refuse};
use crate::node::egress::ConnectionId;
use crate::node::groups::{Group, MAX_MEMBERS};
use crate::node::matcher::{Filters, Key};
use crate::node::outlet::{Outlet, OutletError};
use crate::node::overlay::Net;

/// How long a group whose last member was cut off keeps its place.
const GRACE: std::time::Duration = std::time::Duration::from_secs(10);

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
        Some(Wait::for_round(client, subscription, join.round))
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

    pub(super) fn end_deserted_groups(&mut self, net: &Net) {
        let is_over = |&key: &Key| {
            let group = self.subscriptions.slab[key].receivers.group();
            group
                .and_then(|group| group.deserted)
                .is_some_and(|(at, ..)| net.now.since(at) >= GRACE)
        };
        for key in self.groups.values().copied().filter(is_over).collect::<Vec<_>>() {
            self.discard(key);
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
        let identity = (
            self.clients.check_room(client, settings.subscription)?.publisher(),
            settings.subscription,
        );
        if name.is_durable && (settings.policy != Policy::Wait || settings.watermarks) {
            return Err(SubscribeError::NotDurable);
        }
        let filter = Filter::parse(&join.filter)?;
        let outlet = Outlet::new(net, client, settings)?;
        let existing =
            self.groups.get(name).and_then(|&k| self.subscriptions.slab[k].receivers.group());
        if existing.is_some_and(|group| !group.has_room_for(identity)) {
            return Err(SubscribeError::GroupFull(MAX_MEMBERS));
        }
        let difference = self
            .groups
            .get(name)
            .and_then(|&key| self.difference(key, join, &filter, outlet.policy()));
        let is_deserted =
            |&key: &Key| self.subscriptions.slab[key].receivers.outlets().next().is_none();
        let is_replaceable = |key: Key| {
            let group = &self.subscriptions.slab[key];
            (group.receivers.policy(), group.has_watermarks)
                == (outlet.policy(), settings.watermarks)
        };
        let new =
            |net: &mut Net| Group::new(net, name.clone(), outlet.policy(), settings.watermarks);
        let key = match (self.groups.get(name).copied(), difference) {
            (Some(key), None) => key,
            (Some(key), Some(_)) if is_deserted(&key) && !name.is_durable => {
                self.discard(key);
                let group = new(net);
                self.found(net, own, group, settings, &filter)?
            }
            (Some(key), Some(_)) if join.replace && is_replaceable(key) => {
                self.define(net, own, key, settings.key.as_ref(), &filter)?;
                key
            }
            (Some(_), Some(difference)) => {
                return Err(SubscribeError::GroupDiffers(name.clone(), difference));
            }
            (None, _) => {
                let group = new(net);
                self.found(net, own, group, settings, &filter)?
            }
        };
        if !self.share_sight(net, own, key, join, &filter)? {
            net.tell(client, &ToClient::Subscription(settings.subscription, Update::Rejoin));
            return Ok(());
        }
        let group =
            self.subscriptions.slab[key].receivers.group_mut().expect("it was founded as one");
        if let Some((ledger, max)) = group.ledger.as_mut().zip(join.max_failures) {
            ledger.max_failures = (max > 0).then_some(max);
        }
        if let Some(old) = group.join(net, identity, outlet) {
            // It may be this request that is the old one, if it was held up on its way.
            self.clients.forget(old, settings.subscription);
            net.tell(old, &ToClient::Subscription(settings.subscription, Update::Rejoin));
        }
        self.clients.remember(client, settings.subscription, key);
        if name.is_durable {
            self.feeds.iter_mut().for_each(|feed| {
                feed.attach(context!(self, net), key, (client, settings.subscription))
            });
            self.feed_on(net, key);
        }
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
        filter: &Filter,
    ) -> Result<bool, SubscribeError> {
        let subscription = &mut self.subscriptions.slab[key];
        let sight = &join.settings.sight;
        if subscription.sight.confine(filter.clone()).ok() == sight.confine(filter.clone()).ok() {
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
    fn difference(&self, key: Key, join: &Join, filter: &Filter, policy: Policy) -> Option<String> {
        let subscription = &self.subscriptions.slab[key];
        let group = subscription.receivers.group()?;
        let its_filter = group.filter.as_ref()?;
        if group.policy != policy {
            Some(format!("has the policy `{}` for slow members, which stays", group.policy))
        } else if subscription.has_watermarks != join.settings.watermarks {
            let some = if subscription.has_watermarks { "" } else { "no " };
            Some(format!("takes {some}watermarks, which stays"))
        } else if its_filter != filter {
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
        filter: &Filter,
    ) -> Result<Key, SubscribeError> {
        let id = group.id.clone();
        let name = format!("{} {}", if id.is_durable { "durable" } else { "group" }, id.name);
        let receivers = Receivers::Group(Box::new(group));
        let settings = Subscribe { labelled: false, snapshot: false, ..settings.clone() };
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
        filter: &Filter,
    ) -> Result<(), SubscribeError> {
        let confined = self.subscriptions.slab[key].sight.confine(filter.clone());
        let confined = confined?;
        let by = by.cloned();
        let path =
            by.as_deref().map(AttributePath::parse).transpose().map_err(OutletError::BadKey)?;
        let was_costly = self.subscriptions.slab[key].is_costly();
        self.subscriptions.add_filter(
            own,
            (key, 0),
            &confined.text().into(),
            Normal::new(&confined),
        )?;
        if let Some(group) = self.subscriptions.slab[key].receivers.group_mut() {
            group.filter = Some(filter.clone());
            group.set_key(net, by.clone().zip(path));
            group.ledger.iter_mut().for_each(|ledger| ledger.narrow(&confined, net.now.uptime));
        }
        self.filters_changed(net, key, true, was_costly);
        let redefined = Update::Redefined { filter: filter.text().into(), key: by.clone() };
        self.subscriptions.slab[key].receivers.tell(net, &redefined);
        Ok(())
    }
}
