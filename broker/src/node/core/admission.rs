//! Lets clients in, holds what they ask for to their rights, and cuts off those that lose them.

use std::sync::Arc;
use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_routing::Normal;
use bfsiena_wire::{
    Change, ClientHello, Companion, Greeting, Sight, Subscribe, Text, ToBroker, is_name,
};
use xxhash_rust::xxh3::xxh3_128;

use super::Core;
use crate::access::{Gate, Limits, Pass};
use crate::node::accounts::TooManyConnections;
use crate::node::egress::{ConnectionId, Role};
use crate::node::home::{SubscribeError, refuse};

/// Why a client with good credentials is not let in.
#[derive(Debug, thiserror::Error)]
pub enum AdmissionError {
    #[error("a greeting is out of place")]
    OutOfPlace,
    #[error("the broker is shutting down")]
    ShuttingDown,
    #[error("the broker has its limit of {0} clients")]
    Full(usize),
    #[error("a client's name must be 1 to 255 bytes, without control characters")]
    BadName,
    #[error("the access rules have changed")]
    RulesChanged,
    #[error(transparent)]
    User(#[from] TooManyConnections),
}

/// Rewrites a client's message so that it asks for no more than its pass allows, and returns the
/// normal forms of the filters that it adds. It needs no lock.
pub fn confine(message: &mut ToBroker, pass: &Pass) -> Vec<Result<Normal, SubscribeError>> {
    let limit = |settings: &mut Subscribe| {
        settings.sight = pass.sight();
        settings.holds = settings.holds && pass.rights().hold;
    };
    match message {
        ToBroker::Subscribe(settings) => limit(settings),
        ToBroker::Join(join) => {
            limit(&mut join.settings);
            join.group.scope = match &join.settings.sight {
                _ if join.group.is_durable => pass.user.clone().unwrap_or_default(),
                // Users share a group if they may see the same.
                Sight::Only(rule) => format!("{:032x}", xxh3_128(rule.as_bytes())).into(),
                Sight::Public | Sight::Everything => Text::default(),
            };
        }
        ToBroker::Call(call) => call.caller = pass.caller(),
        ToBroker::Change(change) => {
            let sight = pass.sight();
            let confine = |text: &mut Text| {
                let filter = sight.confine(Filter::parse(text)?)?;
                if filter.text() != &**text {
                    *text = filter.text().into();
                }
                Ok(Normal::new(&filter))
            };
            return change
                .filters
                .iter_mut()
                .filter_map(|(_, text)| text.as_mut())
                .map(confine)
                .collect();
        }
        _ => {}
    }
    Vec::new()
}

impl Core {
    /// Lets in a client that speaks this version of the protocol, and returns the limits of each
    /// connection.
    pub fn welcome(
        &mut self,
        id: ConnectionId,
        hello: ClientHello,
        pass: Pass,
        version: Option<u8>,
    ) -> Result<Limits, AdmissionError> {
        let limit = self.net.config.max_connections;
        if self.net.egress.role(id) != Role::Stranger {
            return Err(AdmissionError::OutOfPlace);
        } else if !self.is_running() {
            return Err(AdmissionError::ShuttingDown);
        } else if self.home.clients.len() >= limit {
            return Err(AdmissionError::Full(limit));
        } else if !is_name(&hello.name) {
            return Err(AdmissionError::BadName);
        } else if !self.net.gate.upholds(&pass) {
            return Err(AdmissionError::RulesChanged);
        }
        let welcome =
            Greeting::Welcome { id: self.net.me, name: self.net.name.clone(), grant: pass.grant() };
        tracing::debug!(client = %hello.name, user = pass.user.as_deref(), "connected");
        self.accounts.open(id, pass)?;
        self.net.egress.admit_client(id, version);
        self.net.egress.outbox(id).push(&welcome);
        // The rest of it may be passed on to other brokers.
        self.home.clients.insert(
            id,
            Role::Client,
            ClientHello { login: None, mandate: None, ..hello },
        );
        Ok(self.accounts.limits)
    }

    /// Counts a message against its client's rate, and returns how far the client is over that.
    pub fn charge(&mut self, id: ConnectionId, cost: (u64, usize)) -> Duration {
        self.accounts.charge(id, cost, self.net.now.uptime);
        self.accounts.debt(id, self.net.now.uptime)
    }

    pub fn deny(&mut self, id: ConnectionId, reason: &str) {
        self.net.tally.logins_denied += 1;
        self.net.egress.deny(id, reason);
    }

    /// A client whose rights have changed connects anew, and so resumes under the new ones.
    pub fn reload(&mut self, gate: Arc<Gate>) {
        let changed = self.accounts.passes().filter(|(_, pass)| !gate.upholds(pass));
        changed.for_each(|(id, _)| self.net.egress.close(id, AdmissionError::RulesChanged));
        self.accounts.limits = gate.limits();
        self.net.replace_gate(gate);
    }

    /// Applies the limits on subscriptions to a message. False means that it has been refused.
    pub(super) fn fit(
        &mut self,
        client: ConnectionId,
        message: &mut ToBroker,
        parsed: &mut [Result<Normal, SubscribeError>],
    ) -> bool {
        let settings = match message {
            ToBroker::Subscribe(settings) => settings,
            ToBroker::Join(join) => &mut join.settings,
            ToBroker::Change(change) => {
                self.fit_filters(client, change, parsed);
                return true;
            }
            ToBroker::Amend(amendment) => {
                let pass = self.accounts.pass(client).filter(|pass| !pass.is_own());
                let limits =
                    pass.into_iter().flat_map(|pass| [self.accounts.limits, pass.rights().limits]);
                amendment.limit = limits.filter_map(|limits| limits.subscriptions).min();
                return true;
            }
            _ => return true,
        };
        let Some(pass) = self.accounts.pass(client).filter(|pass| !pass.is_own()) else {
            return true;
        };
        let buffers =
            [self.accounts.limits, pass.rights().limits].map(|limits| limits.buffer_bytes);
        settings.buffer_bytes =
            buffers.into_iter().flatten().map(u64::from).fold(settings.buffer_bytes, u64::min);
        let unfit =
            pass.receive_rule().filter(|rule| settings.snapshot && Companion::check(rule).is_err());
        let subscription = settings.subscription;
        let is_unfit = unfit.is_some();
        // A durable subscription counts from its founding, also while it has no member.
        let is_counted = matches!(message, ToBroker::Join(join)
            if join.group.is_durable && (join.home.is_some() || self.home.has_group(&join.group)));
        let reason = match self.room(client) {
            _ if is_unfit => SubscribeError::RuleForbidsSnapshot,
            Some((0, limit)) if !is_counted => SubscribeError::ClientLimit(limit),
            _ => return true,
        };
        refuse(&mut self.net, client, subscription, &reason);
        false
    }

    fn fit_filters(
        &self,
        client: ConnectionId,
        change: &Change,
        parsed: &mut [Result<Normal, SubscribeError>],
    ) {
        let Some((room, limit)) = self.room(client) else { return };
        let Some((count, has_filter)) = self.home.labels(client, change.subscription) else {
            return;
        };
        let leaving = change.filters.iter().filter(|(id, text)| text.is_none() && has_filter(*id));
        let freed = leaving.map(|(id, _)| id).collect::<std::collections::BTreeSet<_>>().len();
        // An empty subscription has been counted as one.
        let room = room as usize + freed + usize::from(count == 0);
        let added = change.filters.iter().filter(|(_, text)| text.is_some()).zip(parsed);
        let new = added.filter(|((id, _), _)| !has_filter(*id));
        new.skip(room).for_each(|(_, outcome)| *outcome = Err(SubscribeError::ClientLimit(limit)));
    }

    /// How many more subscriptions a client may have, and by which limit.
    fn room(&self, client: ConnectionId) -> Option<(u64, u64)> {
        let pass = self.accounts.pass(client).filter(|pass| !pass.is_own())?;
        let load = |client| self.home.load(client) + self.claims.load(client);
        let of_connection = self.accounts.limits.subscriptions.map(|limit| (load(client), limit));
        let of_user = pass.rights().limits.subscriptions.map(|limit| {
            let detached = self.home.detached(&pass.user.clone().unwrap_or_default());
            (self.accounts.siblings(client).map(load).sum::<usize>() + detached, limit)
        });
        let limits = of_connection.into_iter().chain(of_user);
        limits.map(|(used, limit)| (limit.saturating_sub(used as u64), limit)).min()
    }
}
