//! Who holds each session in the network, and where its state is kept.
//!
//! A connection publishes a claim, on which any other holder leaves and saves its state. A state is
//! a retained event, so any broker can read it and it lasts as retained messages do.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use bfsiena_client::{Attribute, Client, Error, Event, Received, Subscription};
use bfsiena_model::{EventError, Writer};
use bfsiena_wire::random_id;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use xxhash_rust::xxh3::xxh3_64;

use super::absentees::Absentees;
use super::control::NEVER;
use super::lookup::{Found, Lookup, Unread};
use super::state::{State, Stored};
use super::subscriptions::Subscriptions;
use crate::doorway::Doorway;

/// A connected session saves at least this often, so its state expires only if its broker is lost.
pub const REFRESH: Duration = Duration::from_secs(60);

const CLAIMS: &str = "$sys/mqtt/claim";
/// How long a new holder waits for the last state of the old one.
const HANDOVER: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(5);

type Holders = Arc<Mutex<HashMap<String, Holder>>>;

pub struct Sessions {
    own: Client,
    /// Tells this gateway's claims from those of others.
    id: u64,
    holders: Holders,
    absentees: Absentees,
    lookup: Lookup,
}

/// The hold of one connection on a session.
pub struct Tenure {
    own: Client,
    holders: Holders,
    absentees: Absentees,
    topic: String,
    rank: Rank,
    successor: watch::Receiver<Option<Successor>>,
    /// Dropped once the last state is saved.
    unsaved: Option<watch::Sender<()>>,
}

/// What the connection that takes a session over does with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Successor {
    Continues,
    StartsClean,
}

/// The time of a claim and a random number. Of two claims that cross, the higher holds.
type Rank = (u64, u64);

struct Holder {
    rank: Rank,
    since: Instant,
    successor: watch::Sender<Option<Successor>>,
    saved: watch::Receiver<()>,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    session: String,
    gateway: u64,
    rank: Rank,
    is_clean: bool,
}

impl Sessions {
    /// Returns also the claims, for [`follow`](Self::follow).
    pub async fn open(doorway: &Doorway) -> Result<(Self, Subscription), Error> {
        let own = doorway.own().name("mqtt sessions").no_wait().await?;
        // Clients must not wait for a silent broker before this one serves them.
        let claims =
            own.subscribe(Attribute::topic().eq(CLAIMS)).deadline(HANDOVER / 4).no_hold().await?;
        let lookup = Lookup::start(own.clone());
        let absentees = Absentees::new(doorway.clone());
        Ok((Self { own, id: random_id(), holders: Holders::default(), absentees, lookup }, claims))
    }

    /// Ends the tenures and the absentees that are claimed at other brokers.
    pub async fn follow(&self, mut claims: Subscription) {
        while let Some(received) = claims.next().await {
            let Received::Event(event) = received else { continue };
            let claim = serde_json::from_str::<Claim>(&event.to_string()).ok();
            let Some(claim) = claim.filter(|claim| claim.gateway != self.id) else { continue };
            // Claims cross only within moments. After that, a lower rank is a slower clock.
            if let Some(holder) = self.holders.lock().get(&claim.session)
                && (holder.rank < claim.rank || holder.since.elapsed() > HANDOVER)
            {
                holder.give_way(claim.is_clean);
            }
            self.absentees.end(&claim.session);
        }
    }

    /// Holds a session whose client id is new to the network.
    pub fn found(&self, user: Option<&str>, client_id: &str) -> Tenure {
        self.register(user, client_id).0
    }

    /// Takes a session from whoever holds it, and returns its last state.
    pub async fn claim(
        &self,
        user: Option<&str>,
        client_id: &str,
        is_clean: bool,
    ) -> Result<(Tenure, Found), Error> {
        let (tenure, earlier) = self.register(user, client_id);
        let (deadline, mut pause) = (Instant::now() + HANDOVER, FIRST_PAUSE);
        if let Some(mut earlier) = earlier {
            earlier.give_way(is_clean);
            let _ = timeout_at(deadline, earlier.saved.changed()).await;
        }
        let claim =
            Claim { session: tenure.topic.clone(), gateway: self.id, rank: tenure.rank, is_clean };
        let claim = Event::from_json(&serde_json::json!(claim).to_string())?;
        self.own.publish(&claim.with_topic(CLAIMS)?).await?;
        loop {
            let found = self.lookup.find(&tenure.topic).await;
            let may_change = match &found {
                Ok(Some(state)) => state.is_connected,
                Err(Unread::Unanswered(_)) => !is_clean,
                Ok(None) | Err(_) => false,
            };
            if !may_change || Instant::now() >= deadline {
                return Ok((tenure, found));
            }
            sleep(pause.min(deadline.saturating_duration_since(Instant::now()))).await;
            pause *= 2;
        }
    }

    fn register(&self, user: Option<&str>, client_id: &str) -> (Tenure, Option<Holder>) {
        // Spelled out, because a hash that one user could collide would give it another's session.
        let (user, client_id) = (BASE64.encode(user.unwrap_or_default()), BASE64.encode(client_id));
        let topic = format!("$sys/mqtt/session/{user}/{client_id}");
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let rank = (now.as_micros() as u64, random_id());
        let ((tell, successor), (unsaved, saved)) = (watch::channel(None), watch::channel(()));
        let holder = Holder { rank, since: Instant::now(), successor: tell, saved };
        let earlier = self.holders.lock().insert(topic.clone(), holder);
        let (own, holders) = (self.own.clone(), self.holders.clone());
        let absentees = self.absentees.clone();
        let unsaved = Some(unsaved);
        (Tenure { own, holders, absentees, topic, rank, successor, unsaved }, earlier)
    }
}

impl Holder {
    fn give_way(&self, is_clean: bool) {
        let successor = if is_clean { Successor::StartsClean } else { Successor::Continues };
        self.successor.send_replace(Some(successor));
    }
}

impl Tenure {
    /// Stands for the session in its own messages.
    pub fn sender(&self) -> u64 {
        xxh3_64(self.topic.as_bytes())
    }

    pub fn is_lost(&self) -> bool {
        self.successor.borrow().is_some()
    }

    /// Waits until another connection claims the session.
    pub fn lost(&self) -> impl Future<Output = Successor> + use<> {
        let mut successor = self.successor.clone();
        async move {
            let told = successor.wait_for(Option::is_some).await.ok().and_then(|told| *told);
            told.unwrap_or(Successor::Continues)
        }
    }

    /// Publishes the state, or with `None` deletes it. [`sync`](Self::sync) makes that certain.
    pub async fn save(&self, state: Option<State>, expiry_s: u32) -> Result<(), Error> {
        self.own.publish(&self.to_event(state, expiry_s)?).await
    }

    pub async fn sync(&self) -> Result<(), Error> {
        self.own.flush().await
    }

    /// Tells this tenure's last state from any other.
    pub fn departure(&self) -> u64 {
        self.rank.1
    }

    /// Leaves the subscriptions open for the session's next connection at this broker.
    pub fn leave_open(&self, subscriptions: Subscriptions, departure: u64, expiry_s: u32) {
        self.absentees.keep(&self.topic, subscriptions, departure, expiry_s);
        // This is checked afterwards, so that a claim that comes meanwhile finds them itself.
        if self.is_lost() && self.is_latest_here(&self.holders.lock()) {
            self.absentees.end(&self.topic);
        }
    }

    /// Takes the subscriptions that were left open at this departure, and ends any others.
    pub fn take_open(&self, departure: Option<u64>) -> Option<Subscriptions> {
        self.absentees.take(&self.topic, departure)
    }

    /// Lets a successor at this broker go ahead.
    pub fn hand_over(&mut self) {
        self.unsaved = None;
    }

    fn is_latest_here(&self, holders: &HashMap<String, Holder>) -> bool {
        holders.get(&self.topic).is_some_and(|holder| holder.rank == self.rank)
    }

    fn to_event(&self, state: Option<State>, expiry_s: u32) -> Result<Event, EventError> {
        let mut writer = Writer::default();
        writer.name("topic");
        writer.string(&self.topic)?;
        writer.name("retain");
        writer.bool(true);
        let Some(state) = state else {
            writer.end_envelope()?;
            return writer.finish()?.to_deletion();
        };
        if expiry_s != NEVER {
            let grace_s = if state.is_connected { 2 * REFRESH.as_secs() } else { 0 };
            writer.name("ttl_us");
            writer.uint((u64::from(expiry_s) + grace_s) * 1_000_000);
        }
        writer.end_envelope()?;
        let json = serde_json::to_vec(&Stored::V1(state));
        writer.name("state");
        writer.bytes(&json.map_err(|error| EventError::Serialize(error.to_string()))?)?;
        writer.finish()
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        let mut holders = self.holders.lock();
        if self.is_latest_here(&holders) {
            holders.remove(&self.topic);
        }
    }
}
