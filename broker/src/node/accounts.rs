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
    clients: BTreeMap<ConnectionId, Client>,
    /// They stay when their last connection goes, or connecting anew would clear a debt.
    users: Vec<User>,
    /// Each name's place in `users`.
    places: BTreeMap<String, usize>,
    /// The limits of each connection.
    pub limits: Limits,
}

#[derive(Debug, thiserror::Error)]
#[error("the user has its limit of {0} connections")]
pub struct TooManyConnections(u64);

struct Client {
    pass: Pass,
    meter: Meter,
    /// The place of its user. The broker's own clients have none, and no limits.
    user: Option<usize>,
}

#[derive(Default)]
struct User {
    connections: BTreeSet<ConnectionId>,
    meter: Meter,
}

/// The uptime at which all that has been taken is paid for.
#[derive(Default)]
struct Meter(Duration);

impl Accounts {
    pub fn pass(&self, id: ConnectionId) -> Option<&Pass> {
        self.clients.get(&id).map(|client| &client.pass)
    }

    pub fn passes(&self) -> impl Iterator<Item = (ConnectionId, &Pass)> {
        self.clients.iter().map(|(&id, client)| (id, &client.pass))
    }

    pub fn open(&mut self, id: ConnectionId, pass: Pass) -> Result<(), TooManyConnections> {
        let user = pass.account().map(|name| self.place_of(name));
        if let Some(user) = user {
            let connections = &mut self.users[user].connections;
            if let Some(limit) =
                pass.rights().limits.connections.filter(|&n| connections.len() as u64 >= n)
            {
                return Err(TooManyConnections(limit));
            }
            connections.insert(id);
        }
        self.clients.insert(id, Client { pass, meter: Meter::default(), user });
        Ok(())
    }

    pub fn close(&mut self, id: ConnectionId) {
        if let Some(user) = self.clients.remove(&id).and_then(|client| client.user) {
            self.users[user].connections.remove(&id);
        }
    }

    /// The connections of a client's user, its own among them.
    pub fn siblings(&self, id: ConnectionId) -> impl Iterator<Item = ConnectionId> {
        let user = self.clients.get(&id).and_then(|client| client.user);
        user.into_iter().flat_map(|user| self.users[user].connections.iter().copied())
    }

    /// For how long a client is over its rate.
    pub fn debt(&self, id: ConnectionId, uptime: Duration) -> Duration {
        let Some(Client { meter, user: Some(user), .. }) = self.clients.get(&id) else {
            return Duration::ZERO;
        };
        meter.0.max(self.users[*user].meter.0).saturating_sub(uptime + BURST)
    }

    pub fn charge(&mut self, id: ConnectionId, (events, bytes): (u64, usize), uptime: Duration) {
        let Some(Client { pass, meter, user: Some(user) }) = self.clients.get_mut(&id) else {
            return;
        };
        let shared = &mut self.users[*user].meter;
        let time = |amount: u64, rate: Option<NonZeroU64>| {
            rate.map(|rate| Duration::from_secs_f64(amount as f64 / rate.get() as f64))
        };
        for (meter, limits) in [(meter, self.limits), (shared, pass.rights().limits)] {
            if let Some(cost) = time(events, limits.rate).max(time(bytes as u64, limits.byte_rate))
            {
                meter.0 = meter.0.max(uptime) + cost;
            }
        }
    }

    fn place_of(&mut self, name: &str) -> usize {
        *self.places.entry(name.into()).or_insert_with(|| {
            self.users.push(User::default());
            self.users.len() - 1
        })
    }
}
