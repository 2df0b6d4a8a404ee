//! The connections of a broker: what waits to be written to each, and when to give up on it.

mod transmitter;

use std::collections::{HashMap, VecDeque};
use std::fmt::Display;
use std::task::Waker;
use std::time::Duration;

use bfsiena_wire::{BrokerId, Greeting, Outbox, ToClient};
use bytes::Bytes;
use foldhash::fast::FixedState;
use parking_lot::{MappedMutexGuard, MutexGuard};

pub use self::transmitter::Transmitter;
use crate::node::ticks::{TICK, ticks};

/// A connection is sent no more events while this much waits for its socket.
const ROOM_BYTES: usize = 32 << 20;
/// A connection is closed when this much waits for its socket.
const MAX_OUTBOX_BYTES: usize = 128 << 20;
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a closed connection gets to take its last bytes.
const LINGER: Duration = Duration::from_secs(2);

/// One connection of one broker. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(u64);

impl ConnectionId {
    /// Stands for the broker where it publishes events of its own. Nothing is ever sent to it.
    pub const OWN: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);
}

/// What is at the other end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Stranger,
    Client,
    /// A member of a group, whose frames go by letter to its own broker.
    Tunnel,
    Link(BrokerId),
    Closed,
}

/// A connection that has ended, and whose traces are yet to be removed.
pub struct Ended {
    pub id: ConnectionId,
    pub role: Role,
    pub remote: String,
    pub reason: String,
}

#[derive(Default)]
pub struct Egress {
    open: HashMap<ConnectionId, Connection, FixedState>,
    last_id: u64,
    /// Those written to since their writers were last woken.
    written: Vec<ConnectionId>,
    /// The tunnels written to since they were last drained.
    written_tunnels: Vec<ConnectionId>,
    ended: VecDeque<Ended>,
    /// Takes what is written to connections that are gone.
    void: Transmitter,
}

struct Connection {
    remote: String,
    role: Role,
    /// The version of the protocol that both sides speak, once a client has been admitted.
    version: Option<u8>,
    transmitter: Transmitter,
    is_listed: bool,
    /// Ticks, not time: a broker that was itself suspended should not blame its peers.
    silent_ticks: u32,
    owes_heartbeat: bool,
}

impl Egress {
    /// Adds a connection that has yet to say who it is.
    pub fn open(&mut self, remote: String) -> (ConnectionId, Transmitter) {
        let transmitter = Transmitter::new(Outbox::with_preamble());
        (self.insert(remote, Role::Stranger, transmitter.clone()), transmitter)
    }

    /// `version` is the one that the member speaks with its own broker.
    pub fn open_tunnel(&mut self, remote: String, version: u8) -> ConnectionId {
        let id = self.insert(remote, Role::Tunnel, Transmitter::default());
        self.open.entry(id).and_modify(|connection| connection.version = Some(version));
        id
    }

    /// Takes the frames of one tunnel that has any.
    pub fn drain_tunnel(&mut self) -> Option<(ConnectionId, Bytes)> {
        let id = self.written_tunnels.pop()?;
        let mut chunks = VecDeque::new();
        if let Some(connection) = self.open.get_mut(&id) {
            connection.is_listed = false;
            connection.transmitter.lock().outbox.drain_into(&mut chunks);
        }
        Some((id, chunks.make_contiguous().concat().into()))
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn ids(&self) -> Vec<ConnectionId> {
        self.open.keys().copied().collect()
    }

    pub fn role(&self, id: ConnectionId) -> Role {
        self.open.get(&id).map_or(Role::Closed, |connection| connection.role)
    }

    pub fn admit(&mut self, id: ConnectionId, role: Role) {
        if let Some(connection) = self.open.get_mut(&id) {
            assert_eq!(connection.role, Role::Stranger, "a connection is admitted once");
            connection.role = role;
            connection.silent_ticks = 0;
        }
    }

    pub fn admit_client(&mut self, id: ConnectionId, version: Option<u8>) {
        self.admit(id, Role::Client);
        self.open.entry(id).and_modify(|connection| connection.version = version);
    }

    /// A client is sent nothing that is newer than this.
    pub fn version(&self, id: ConnectionId) -> Option<u8> {
        self.open.get(&id)?.version
    }

    /// Notes a sign of life, and returns the connection's role. A stranger gains no time by it.
    pub fn hear(&mut self, id: ConnectionId) -> Role {
        let Some(connection) = self.open.get_mut(&id) else { return Role::Closed };
        if matches!(connection.role, Role::Client | Role::Link(_)) {
            connection.silent_ticks = 0;
            connection.owes_heartbeat = true;
        }
        connection.role
    }

    /// Where to put frames for a connection. Its writer waits for as long as this is held.
    pub fn outbox(&mut self, id: ConnectionId) -> MappedMutexGuard<'_, Outbox> {
        MutexGuard::map(self.list(id).lock(), |outgoing| &mut outgoing.outbox)
    }

    pub fn has_room(&self, id: ConnectionId) -> bool {
        let waiting = |connection: &Connection| connection.transmitter.lock().outbox.len();
        self.open.get(&id).is_some_and(|connection| waiting(connection) < ROOM_BYTES)
    }

    pub fn has_datagrams(&self, id: ConnectionId) -> bool {
        self.open.get(&id).is_some_and(|c| c.transmitter.lock().datagrams.is_some())
    }

    pub fn send_datagram(&mut self, id: ConnectionId, datagram: Bytes) {
        self.list(id).push_datagram(datagram);
    }

    /// Closes a connection that has done something wrong.
    pub fn refuse(&mut self, id: ConnectionId, reason: impl Display) {
        if let Some(connection) = self.open.get(&id) {
            let reason = reason.to_string();
            tracing::warn!(remote = connection.remote, reason, "closing a connection");
        }
        self.close(id, reason);
    }

    /// Closes a connection whose client has no valid credentials.
    pub fn deny(&mut self, id: ConnectionId, reason: &str) {
        if let Some(connection) = self.open.get(&id) {
            tracing::warn!(remote = connection.remote, reason, "denying a client");
        }
        self.outbox(id).push(&Greeting::Denied { reason: reason.into() });
        self.end(id, reason);
    }

    /// Tells the other side why, and closes the connection.
    pub fn close(&mut self, id: ConnectionId, reason: impl Display) {
        self.outbox(id).push(&Greeting::Close { reason: reason.to_string().into() });
        self.end(id, reason);
    }

    /// Closes a connection on which nothing more needs to be said.
    pub fn end(&mut self, id: ConnectionId, reason: impl Display) {
        self.list(id);
        if let Some(connection) = self.open.get_mut(&id).filter(|c| c.role != Role::Closed) {
            let role = std::mem::replace(&mut connection.role, Role::Closed);
            connection.silent_ticks = 0;
            connection.transmitter.lock().is_closed = true;
            let remote = connection.remote.clone();
            self.ended.push_back(Ended { id, role, remote, reason: reason.to_string() });
        }
    }

    /// The connection's socket is gone.
    pub fn remove(&mut self, id: ConnectionId, reason: impl Display) {
        self.end(id, reason);
        self.open.remove(&id);
    }

    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn take_ended(&mut self) -> Option<Ended> {
        self.ended.pop_front()
    }

    /// Collects the wakers of the writers that have something to write.
    pub fn take_wakers(&mut self, wakers: &mut impl Extend<Waker>) {
        while let Some(id) = self.written.pop() {
            let Some(connection) = self.open.get_mut(&id) else { continue };
            connection.is_listed = false;
            let mut outgoing = connection.transmitter.lock();
            wakers.extend(outgoing.writer.take());
            if outgoing.outbox.len() > MAX_OUTBOX_BYTES {
                outgoing.outbox = Outbox::default();
                drop(outgoing);
                self.end(id, format!("it left {} MiB unread", MAX_OUTBOX_BYTES >> 20));
            }
        }
    }

    /// Closes silent connections and answers clients that have had no answer. Returns the closed
    /// connections that have lingered long enough.
    pub fn tick(&mut self, link_timeout: Duration, is_heartbeat: bool) -> Vec<ConnectionId> {
        let mut silent = Vec::new();
        let mut unanswered = Vec::new();
        let mut abandoned = Vec::new();
        for (&id, connection) in &mut self.open {
            connection.silent_ticks = connection.silent_ticks.saturating_add(1);
            let limit = match connection.role {
                Role::Stranger => GREETING_TIMEOUT,
                Role::Client => CLIENT_TIMEOUT,
                Role::Link(_) => link_timeout,
                Role::Closed => LINGER,
                Role::Tunnel => continue,
            };
            match connection.role {
                Role::Closed if connection.silent_ticks > ticks(limit) => abandoned.push(id),
                _ if connection.silent_ticks > ticks(limit) => silent.push((id, ticks(limit))),
                Role::Client if is_heartbeat && connection.owes_heartbeat => unanswered.push(id),
                _ => {}
            }
        }
        for (id, limit) in silent {
            self.refuse(id, format!("nothing was heard for {:?}", TICK * limit));
        }
        for id in unanswered {
            self.outbox(id).push(&ToClient::Heartbeat);
        }
        abandoned
    }

    fn insert(&mut self, remote: String, role: Role, transmitter: Transmitter) -> ConnectionId {
        self.last_id += 1;
        let connection = Connection {
            remote,
            role,
            version: None,
            transmitter,
            is_listed: false,
            silent_ticks: 0,
            owes_heartbeat: false,
        };
        self.open.insert(ConnectionId(self.last_id), connection);
        ConnectionId(self.last_id)
    }

    /// Notes that a connection is about to be written to.
    fn list(&mut self, id: ConnectionId) -> &Transmitter {
        let open = self.open.get_mut(&id).filter(|connection| connection.role != Role::Closed);
        let Some(connection) = open else {
            self.void.lock().outbox = Outbox::default();
            return &self.void;
        };
        if !std::mem::replace(&mut connection.is_listed, true) {
            let is_tunnel = connection.role == Role::Tunnel;
            if is_tunnel { &mut self.written_tunnels } else { &mut self.written }.push(id);
        }
        connection.owes_heartbeat = false;
        &connection.transmitter
    }
}
