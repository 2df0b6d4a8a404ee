//! The subscriptions of persistent sessions whose clients are away.
//!
//! They stay open and unread, so the broker keeps a backlog for each, which other traffic cannot
//! evict. Whenever one is given up, its session still has its stored position in the journals.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bfsiena_client::StateChanges;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::control::NEVER;
use super::subscriptions::Subscriptions;
use crate::doorway::Doorway;

/// With a full buffer each, these take 256 MiB.
const MAX_ABSENTEES: usize = 1024;
/// Each is a client of the broker, and together they take at most one in so many of its places.
const CLIENTS_PER_ABSENTEE: usize = 8;

/// By the topic of the session's state.
type Table = HashMap<String, Absentee>;

#[derive(Clone)]
pub struct Absentees {
    doorway: Doorway,
    table: Arc<Mutex<Table>>,
}

struct Absentee {
    subscriptions: Subscriptions,
    /// Names the stored state at which the subscriptions stand.
    departure: u64,
    user: Option<String>,
    since: Instant,
    _watcher: AbortOnDropHandle<()>,
}

impl Absentees {
    pub fn new(doorway: Doorway) -> Self {
        Self { doorway, table: Arc::default() }
    }

    /// Keeps the subscriptions open if they can be, and otherwise ends them.
    pub fn keep(
        &self,
        session: &str,
        mut subscriptions: Subscriptions,
        departure: u64,
        expiry_s: u32,
    ) {
        let user = subscriptions.user();
        // They would count against such limits, and so could lock out the user's other clients.
        if self.doorway.limits_holdings_of(user.as_deref()) {
            return;
        }
        let Some(changes) = subscriptions.suspend() else { return };
        let limit = MAX_ABSENTEES.min(self.doorway.max_clients() / CLIENTS_PER_ABSENTEE);
        // The lock comes first, so that the watcher cannot look for its entry too early.
        let mut table = self.table.lock();
        let watching =
            watch(Arc::downgrade(&self.table), session.into(), departure, changes, expiry_s);
        let absentee = Absentee {
            subscriptions,
            departure,
            user,
            since: Instant::now(),
            _watcher: AbortOnDropHandle::new(tokio::spawn(watching)),
        };
        table.insert(session.into(), absentee);
        if table.len() > limit
            && let Some(evicted) = first_to_go(&table).and_then(|session| table.remove(&session))
        {
            tracing::warn!(
                client_id = evicted.subscriptions.client_id(),
                "an absent MQTT session is left to the journals: the limit is {limit} with a backlog"
            );
        }
    }

    /// Removes a session's subscriptions, and returns them if they stand at this departure. Any
    /// others are stale: the session has been elsewhere since, and its claim did not arrive here.
    pub fn take(&self, session: &str, departure: Option<u64>) -> Option<Subscriptions> {
        let absentee = self.table.lock().remove(session)?;
        (Some(absentee.departure) == departure).then_some(absentee.subscriptions)
    }

    pub fn end(&self, session: &str) {
        self.take(session, None);
    }
}

/// Ends an absentee when its session expires, or when the broker cuts its client off. That is how
/// a change of rights shows, after which the user must not get what was kept under the old ones.
async fn watch(
    table: Weak<Mutex<Table>>,
    session: String,
    departure: u64,
    mut changes: StateChanges,
    expiry_s: u32,
) {
    let expiry = match expiry_s {
        NEVER => Duration::MAX,
        _ => Duration::from_secs(expiry_s.into()),
    };
    let _ = timeout(expiry, changes.next()).await;
    let Some(table) = table.upgrade() else { return };
    let mut table = table.lock();
    if table.get(&session).is_some_and(|absentee| absentee.departure == departure) {
        table.remove(&session);
    }
}

/// The longest absent of the user who has the most, so that one user cannot push out all others.
fn first_to_go(table: &Table) -> Option<String> {
    let mut counts: HashMap<&Option<String>, usize> = HashMap::default();
    for absentee in table.values() {
        *counts.entry(&absentee.user).or_default() += 1;
    }
    let (session, _) = table
        .iter()
        .max_by_key(|(_, absentee)| (counts[&absentee.user], std::cmp::Reverse(absentee.since)))?;
    Some(session.clone())
}
