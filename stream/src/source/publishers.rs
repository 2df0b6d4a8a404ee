//! Who holds a source's watermark back, and how far.
//!
//! Each publisher that declares watermarks is a voice of its own. All others are one voice, the
//! *crowd*, whose watermark is the newest time among them less the lateness. The watermark is that
//! of the slowest voice that has been heard within the idle time.

use std::collections::BTreeMap;
use std::time::Duration;

use bfsiena_client::PublisherId;
use serde::{Deserialize, Serialize};

use crate::Time;

/// Further publishers count among the crowd, whatever they declare.
const MAX_DECLARERS: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub struct Publishers {
    pub lateness: Duration,
    pub idle: Duration,
    /// How long the source has been listened to. It stands still while events are held up.
    listened: Duration,
    declarers: BTreeMap<PublisherId, Declarer>,
    crowd: Option<Voice>,
    /// The one publisher that the crowd has been so far. If it begins to declare, the crowd is gone.
    only_member: Option<PublisherId>,
    /// When any voice that counts was last heard. `None` until the first event.
    heard_at: Option<Duration>,
    /// The journals whose events are held up, and the newest time that the crowd has reached there.
    #[serde(skip)]
    delayed: BTreeMap<u64, Time>,
    #[serde(skip)]
    is_disconnected: bool,
    /// An event has come with no journal delayed. Until then, as in history or after a restore, a
    /// delayed journal may hold publishers that nobody has heard of, at any time.
    #[serde(skip)]
    has_caught_up: bool,
    /// The part of `listened` since a restore. Silence before that says nothing of what is waiting.
    #[serde(skip)]
    listened_anew: Duration,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Voice {
    time: Time,
    heard_at: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
struct Declarer {
    voice: Voice,
    /// A pipeline counts only once an event of its own has matched. Otherwise any two that publish
    /// would wait for each other.
    counts: bool,
}

/// The publisher and journal of some events, unless they are local.
pub type Sender = Option<(PublisherId, u64)>;

impl Publishers {
    pub fn new(lateness: Duration, idle: Duration) -> Self {
        Self {
            lateness,
            idle,
            listened: Duration::ZERO,
            declarers: BTreeMap::new(),
            crowd: None,
            only_member: None,
            heard_at: None,
            delayed: BTreeMap::new(),
            is_disconnected: false,
            has_caught_up: false,
            listened_anew: Duration::ZERO,
        }
    }

    /// Notes that events are about to come. Returns how far they may move the watermark.
    pub fn begin(&mut self, sender: Sender) -> Time {
        let heard_at = *self.heard_at.insert(self.listened);
        self.has_caught_up |= self.delayed.is_empty();
        if let Some(declarer) = sender.and_then(|(id, _)| self.declarers.get_mut(&id)) {
            (declarer.counts, declarer.voice.heard_at) = (true, heard_at);
            return Time::START;
        }
        let member = sender.map(|(id, _)| id);
        self.only_member = member.filter(|_| self.crowd.is_none() || member == self.only_member);
        self.crowd.get_or_insert(Voice { time: Time::START, heard_at }).heard_at = heard_at;
        let others = self.delayed.iter().filter(|&(&id, _)| sender.is_none_or(|s| s.1 != id));
        let holds = others.map(|(_, &newest)| newest - self.lateness).chain(self.declared());
        holds.min().unwrap_or(Time::END)
    }

    /// Notes the newest time of those events.
    pub fn end(&mut self, sender: Sender, newest: Time) {
        let declares = sender.is_some_and(|(id, _)| self.declarers.contains_key(&id));
        if declares && self.has_caught_up {
            return;
        }
        let reached = sender.and_then(|(_, journal)| self.delayed.get_mut(&journal));
        for time in
            self.crowd.iter_mut().filter(|_| !declares).map(|crowd| &mut crowd.time).chain(reached)
        {
            *time = newest.max(*time);
        }
    }

    /// Takes a watermark or its withdrawal, and says whether that publisher counts.
    pub fn declare(&mut self, id: PublisherId, time: Option<Time>, is_pipeline: bool) -> bool {
        let Some(time) = time else {
            self.declarers.remove(&id);
            return false;
        };
        if self.declarers.len() == MAX_DECLARERS && !self.declarers.contains_key(&id) {
            return false;
        }
        let has_matched = self.only_member.take_if(|member| *member == id).is_some();
        self.crowd.take_if(|_| has_matched);
        let voice = Voice { time, heard_at: self.listened };
        let declarer = self
            .declarers
            .entry(id)
            .or_insert(Declarer { voice, counts: !is_pipeline || has_matched });
        declarer.voice = Voice { time: time.max(declarer.voice.time), ..voice };
        if declarer.counts && self.heard_at.is_some() {
            self.heard_at = Some(self.listened);
        }
        declarer.counts
    }

    pub fn delay(&mut self, journal: u64, is_delayed: bool) {
        if is_delayed {
            // Until now its events came as promptly as any.
            let crowd = self.crowd.filter(|_| self.has_caught_up);
            let newest = crowd.map_or(Time::START, |crowd| crowd.time);
            self.delayed.entry(journal).or_insert(newest);
        } else {
            self.delayed.remove(&journal);
        }
    }

    pub fn connect(&mut self, is_connected: bool) {
        self.is_disconnected = !is_connected;
    }

    pub fn listen(&mut self, time: Duration) {
        if self.delayed.is_empty() && !self.is_disconnected {
            self.listened += time;
            self.listened_anew += time;
        }
        if self.declarers.len() > MAX_DECLARERS / 2 {
            let (listened, idle) = (self.listened, self.idle);
            self.declarers.retain(|_, declarer| listened - declarer.voice.heard_at < idle);
        }
    }

    /// The watermark of the slowest voice. There is none before the first event, so that nothing
    /// is late only because its pipeline had to wait for it.
    pub fn watermark(&self) -> Option<Time> {
        self.heard_at?;
        let crowd = self.crowd.filter(|crowd| self.is_awake(crowd.heard_at));
        let newest = crowd.map(|crowd| self.delayed.values().fold(crowd.time, |a, &b| a.min(b)));
        let unheard = self.delayed.values().copied().filter(|_| !self.has_caught_up);
        self.declared().chain(unheard.chain(newest).map(|newest| newest - self.lateness)).min()
    }

    /// Whether nobody has been heard for the idle time.
    pub fn is_idle(&self) -> bool {
        let is_listening = self.delayed.is_empty() && !self.is_disconnected;
        is_listening
            && self.listened_anew > self.idle
            && self.heard_at.is_none_or(|heard_at| !self.is_awake(heard_at))
    }

    fn declared(&self) -> impl Iterator<Item = Time> {
        let counting = self.declarers.values().filter(|declarer| declarer.counts);
        counting.filter(|d| self.is_awake(d.voice.heard_at)).map(|declarer| declarer.voice.time)
    }

    fn is_awake(&self, heard_at: Duration) -> bool {
        self.listened - heard_at <= self.idle
    }
}
