//! Members joining and leaving the groups that this home owns.

use bfsiena_model::Filter;
use bfsiena_routing::Normal;
use bfsiena_routing::announcer::Announcer;
use bfsiena_wire::{Join, Policy, Text, ToClient, Update};

use super::feed::Context;
use super::group::{Group, MAX_MEMBERS};
use super::outlet::Outlet;
use super::receivers::Receivers;
use super::subscriptions::{Key, Subscription, User};
use super::{Home, Wait, context};
use crate::node::net::{ConnectionId, Net};

/// How long a group whose last member was cut off keeps its place.
const GRACE: std::time::Duration = std::time::Duration::from_secs(10);

impl Home {
    pub fn has_group(&self, name: &Text) -> bool {
        self.groups.contains_key(name)
    }

    /// Adds a member to a group, which is made if it is the first.
    pub fn join(
        &mut self,
        net: &mut Net,
        own: &mut Announcer,
        client: ConnectionId,
        join: &Join,
    ) -> Option<Wait> {
        let subscription = join.settings.subscription;
        if let Err(reason) = self.admit(net, own, client, join) {
            net.tell(
                client,
                &ToClient::Subscription(subscription, Update::Closed(Some(reason.into()))),
            );
            return None;
        }
        Some(Wait::for_round(client, subscription, join.round))
    }

    /// Ends a group, and has its members look for its new owner.
    pub fn disband(&mut self, net: &mut Net, name: &Text) {
        let Some(&key) = self.groups.get(name) else { return };
        for outlet in self.subscriptions.slab[key].receivers.outlets_mut() {
            outlet.tell(net, Update::Rejoin);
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
        own: &mut Announcer,
        client: ConnectionId,
        join: &Join,
    ) -> Result<(), String> {
        let Join { settings, group: name, .. } = join;
        let identity = (
            self.clients.check_room(client, settings.subscription)?.publisher(),
            settings.subscription,
        );
        let filter = Filter::parse(&join.filter).map_err(|error| error.to_string())?;
        let outlet = Outlet::new(net, client, settings)?;
        let existing =
            self.groups.get(name).and_then(|&k| self.subscriptions.slab[k].receivers.group());
        if existing.is_some_and(|group| !group.has_room_for(identity)) {
            return Err(format!("a group has at most {MAX_MEMBERS} members"));
        }
        let difference = self
            .groups
            .get(name)
            .and_then(|&key| self.difference(key, join, &filter, outlet.policy()));
        let is_deserted =
            |&key: &Key| self.subscriptions.slab[key].receivers.outlets().next().is_none();
        let key = match (self.groups.get(name).copied(), difference) {
            (Some(key), None) => key,
            (Some(key), Some(_)) if is_deserted(&key) => {
                self.discard(key);
                self.found(net, own, join, &filter, outlet.policy())?
            }
            (Some(key), Some(_))
                if join.replace
                    && self.subscriptions.slab[key].receivers.policy() == outlet.policy() =>
            {
                self.define(net, own, key, join, &filter)?;
                key
            }
            (Some(_), Some(difference)) => return Err(format!("the group `{name}` {difference}")),
            (None, _) => self.found(net, own, join, &filter, outlet.policy())?,
        };
        let group = self.subscriptions.slab[key].receivers.group_mut().ok_or("not a group")?;
        if let Some(old) = group.join(net, identity, outlet) {
            // It may be this request that is the old one, if it was held up on its way.
            self.clients.forget(old, settings.subscription);
            net.tell(old, &ToClient::Subscription(settings.subscription, Update::Rejoin));
        }
        self.clients.remember(client, settings.subscription, key);
        Ok(())
    }

    /// How a group differs from what a new member asks for.
    fn difference(&self, key: Key, join: &Join, filter: &Filter, policy: Policy) -> Option<String> {
        let subscription = &self.subscriptions.slab[key];
        let (group, its_filter) =
            (subscription.receivers.group()?, subscription.only_filter.as_ref()?);
        if group.policy != policy {
            Some(format!("has the policy `{}` for slow members, which stays", group.policy))
        } else if Filter::parse(its_filter).ok().as_ref() != Some(filter) {
            Some(format!("has the filter `{its_filter}`; join with that, or ask to replace it"))
        } else if group.key() != join.settings.key.as_ref() {
            let key = group.key().map_or("no key".into(), |key| format!("the key `{key}`"));
            Some(format!("has {key}; join with that, or ask to replace it"))
        } else {
            None
        }
    }

    fn found(
        &mut self,
        net: &mut Net,
        own: &mut Announcer,
        join: &Join,
        filter: &Filter,
        policy: Policy,
    ) -> Result<Key, String> {
        let group = Receivers::Group(Box::new(Group::new(net, join.group.clone(), policy)));
        let name = format!("group {}", join.group).into();
        let key =
            self.insert(net, own, Subscription::new(group, name, false, net.now.unix_us), None)?;
        self.groups.insert(join.group.clone(), key);
        self.define(net, own, key, join, filter).inspect_err(|_| self.discard(key))?;
        Ok(key)
    }

    fn define(
        &mut self,
        net: &mut Net,
        own: &mut Announcer,
        key: Key,
        join: &Join,
        filter: &Filter,
    ) -> Result<(), String> {
        let (text, by) = (&join.filter, &join.settings.key);
        let path = by.as_deref().map(super::key::Key::path).transpose()?;
        self.subscriptions.add_filter(own, User { key, label: 0 }, text, Normal::new(filter))?;
        if let Some(group) = self.subscriptions.slab[key].receivers.group_mut() {
            group.set_key(net, by.clone().zip(path));
        }
        self.feeds.iter_mut().for_each(|feed| feed.filter_changed(context!(self, net), key));
        let redefined = Update::Redefined { filter: text.clone(), key: by.clone() };
        self.subscriptions.slab[key].receivers.tell(net, &redefined);
        Ok(())
    }
}
