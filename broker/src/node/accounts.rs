//! Which user each client is, and how much of its limits it has used.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::time::Duration;

use crate::access::{Limits, Pass};
use crate::node::egress::ConnectionId;

/// How far a client may run ahead of its rate.
const BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Accounts {
    clients: BTreeMap<ConnectionId, (Pass, Meter)>,
    /// They stay when their last connection goes, or connecting anew would clear a debt.
    users: BTreeMap<String, Account>,
    /// The limits of each connection.
    pub limits: Limits,
}

#[derive(Debug, thiserror::Error)]
#[error("the user has its limit of {0} connections")]
pub struct TooManyConnections(u64);

#[derive(Default)]
struct Account {
    connections: BTreeSet<ConnectionId>,
    meter: Meter,
}

/// The uptime at which all that has been taken is paid for.
#[derive(Default)]
struct Meter(Duration);

impl Accounts {
    pub fn pass(&self, client: ConnectionId) -> Option<&Pass> {
        self.clients.get(&client).map(|(pass, _)| pass)
    }

    pub fn passes(&self) -> impl Iterator<Item = (ConnectionId, &Pass)> {
        self.clients.iter().map(|(&client, (pass, _))| (client, pass))
    }

    pub fn open(&mut self, client: ConnectionId, pass: Pass) -> Result<(), TooManyConnections> {
        if let Some(name) = pass.account() {
            let connections = &mut self.users.entry(name.into()).or_default().connections;
            if let Some(limit) =
                pass.rights().limits.connections.filter(|&n| connections.len() as u64 >= n)
            {
                return Err(TooManyConnections(limit));
            }
            connections.insert(client);
        }
        self.clients.insert(client, (pass, Meter::default()));
        Ok(())
    }

    pub fn close(&mut self, client: ConnectionId) {
        if let Some((pass, _)) = self.clients.remove(&client)
            && let Some(account) = pass.account().and_then(|name| self.users.get_mut(name))
        {
            account.connections.remove(&client);
        }
    }

    /// The connections of a client's user, its own among them.
    pub fn siblings(&self, client: ConnectionId) -> impl Iterator<Item = ConnectionId> {
        let account = self.pass(client).and_then(|pass| self.users.get(pass.account()?));
        account.into_iter().flat_map(|account| account.connections.iter().copied())
    }

    /// For how long a client is over its rate.
    pub fn debt(&self, client: ConnectionId, uptime: Duration) -> Duration {
        let Some((pass, own)) = self.clients.get(&client) else { return Duration::ZERO };
        let shared = pass.account().and_then(|name| self.users.get(name));
        own.0
            .max(shared.map_or(Duration::ZERO, |account| account.meter.0))
            .saturating_sub(uptime + BURST)
    }

    pub fn charge(
        &mut self,
        client: ConnectionId,
        (events, bytes): (u64, usize),
        uptime: Duration,
    ) {
        let Some((pass, own)) = self.clients.get_mut(&client) else { return };
        let Some(shared) = pass.account().and_then(|name| self.users.get_mut(name)) else { return };
        let time = |amount: u64, rate: Option<NonZeroU64>| {
            rate.map(|rate| Duration::from_secs_f64(amount as f64 / rate.get() as f64))
        };
        for (meter, limits) in [(own, self.limits), (&mut shared.meter, pass.rights().limits)] {
            if let Some(cost) = time(events, limits.rate).max(time(bytes as u64, limits.byte_rate))
            {
                meter.0 = meter.0.max(uptime) + cost;
            }
        }
    }
}
