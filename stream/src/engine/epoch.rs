//! What travels through a pipeline.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Range;
use std::time::Instant;

use bfsiena_model::Marks;
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::Arrival;
use super::keeper::Collection;
use super::reporter::Note;
use super::trace::Trace;
use crate::{BoxError, ReportKind, Time};

/// What an operator may make of one bundle, however low its state limit is.
const MIN_OUTPUT_LIMIT: u64 = 64 << 20;

/// One bundle of input on its way through all steps, with what they have made of it so far.
pub struct Epoch {
    pub(super) number: u64,
    /// The step that it takes next, and that step's operator.
    pub(super) step: usize,
    pub(super) node: usize,
    pub(super) notes: Vec<Note>,
    /// If it takes a checkpoint: the states of the steps that it has passed.
    pub(super) checkpoint: Option<Collection>,
    slots: Vec<Option<Box<dyn Any + Send>>>,
    /// What a source has read, and which. Without it, the epoch only lets time pass.
    pub arrival: Option<(usize, Arrival)>,
    pub trace: Trace,
    pub opened: Instant,
    /// The wall clock then, except that it never goes back.
    pub now: Time,
    pub state_limit: u64,
    /// Some sink expects more than this epoch.
    pub is_awaited: bool,
    /// The size of the results that the sinks hold back for the next checkpoint.
    pub held_bytes: usize,
    /// For a source that redelivers: which, and how many values it has given with this epoch's.
    pub receipt: Option<(usize, u64)>,
    /// That source waits for no checkpoint, so each sink must make its results safe at once.
    pub must_confirm: bool,
    /// Some operator has input that it has yet to work off, so the sources should wait.
    pub has_backlog: bool,
    /// The sources have been kept waiting for that.
    pub is_pause: bool,
    /// The watermark at which the operators would hold nothing back any more.
    pub(super) pending_until: Time,
    /// The same, as of the latest epoch that has passed them all.
    pub was_pending_until: Time,
}

/// The place in every epoch where one step leaves a value for another.
pub struct Slot<V>(usize, PhantomData<fn() -> V>);

/// The records of one stream in one epoch.
#[derive(Clone)]
pub struct Bundle<T> {
    pub records: Vec<(Meta, T)>,
    pub progress: Progress,
}

/// What the engine knows of a value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Meta {
    pub time: Time,
    pub via: Via,
    pub is_partial: bool,
    #[serde(default)]
    pub is_correction: bool,
}

/// The pipelines that a value came through, as bits that its own pipeline has names for.
pub type Via = u32;

/// How far a stream has come after a bundle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// No later record belongs to a window that ends by this time.
    pub watermark: Time,
    /// Events up to this time may be missing from windows that are still open.
    pub doubt_until: Time,
    /// Some events between these times came before the pipeline was there to count them.
    #[serde(default = "nothing")]
    pub unseen: [Time; 2],
    /// No later record corrects a window that ends by this time.
    #[serde(skip, default = "never")]
    pub settled_until: Time,
    /// Events are missing for now, and will correct their windows if they come.
    #[serde(skip)]
    pub is_held_up: bool,
    /// The sources are idle, and no operator waits for the watermark.
    #[serde(skip)]
    pub is_at_rest: bool,
}

impl Epoch {
    pub(super) fn new(number: u64, slots: usize, now: Time, state_limit: u64) -> Self {
        Self {
            number,
            step: 0,
            node: 0,
            notes: Vec::new(),
            checkpoint: None,
            slots: std::iter::repeat_with(|| None).take(slots).collect(),
            arrival: None,
            trace: Trace::default(),
            opened: Instant::now(),
            now,
            state_limit,
            is_awaited: false,
            held_bytes: 0,
            receipt: None,
            must_confirm: false,
            has_backlog: false,
            is_pause: false,
            pending_until: Time::START,
            was_pending_until: Time::START,
        }
    }

    pub fn put<V: Send + 'static>(&mut self, slot: Slot<V>, value: V) {
        self.slots[slot.0] = Some(Box::new(value));
    }

    /// Notes that something waits for the watermark to reach this time.
    pub fn wait_until(&mut self, time: Time) {
        // Silence does not bring the end of the input.
        if time < Time::END.shifted(-1) {
            self.pending_until = self.pending_until.max(time);
        }
    }

    /// Stops an operator that multiplies its input beyond reason.
    #[inline]
    pub fn check_made(&self, bytes: usize) -> Result<(), BoxError> {
        let limit = self.state_limit.max(MIN_OUTPUT_LIMIT);
        if bytes as u64 > limit {
            return Err(format!("it has made over {} of one bundle", ByteSize(limit)).into());
        }
        Ok(())
    }

    pub fn take<V: 'static>(&mut self, slot: Slot<V>) -> V {
        let value = self.slots[slot.0].take().and_then(|value| value.downcast().ok());
        *value.expect("a slot is filled by an earlier step, and taken once")
    }

    /// Reports one case, in its own words.
    pub fn report(&mut self, kind: ReportKind, message: String) {
        self.notes.push(Note { node: self.node, kind, count: 1, message, is_tally: false });
    }

    /// Counts cases that may be many. Only the first is described.
    pub fn tally(&mut self, kind: ReportKind, count: u64, message: impl FnOnce() -> String) {
        let node = self.node;
        let own = self.notes.iter_mut().rev().take_while(|note| note.node == node && note.is_tally);
        match own.into_iter().find(|note| note.kind == kind) {
            Some(note) => note.count += count,
            None => self.notes.push(Note { node, kind, count, message: message(), is_tally: true }),
        }
    }
}

impl<V> Slot<V> {
    pub fn new(index: usize) -> Self {
        Self(index, PhantomData)
    }
}

impl<V> Clone for Slot<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Slot<V> {}

impl<T> Bundle<T> {
    pub fn map<U>(self, mut map: impl FnMut(T) -> U) -> Bundle<U> {
        let records = self.records.into_iter().map(|(meta, value)| (meta, map(value)));
        Bundle { records: records.collect(), progress: self.progress }
    }
}

impl Meta {
    /// For a value whose source has not given it a time yet.
    pub const UNTIMED: Self =
        Self { time: Time::START, via: 0, is_partial: false, is_correction: false };

    pub fn new(time: Time, via: Via, Marks { is_partial, is_correction }: Marks) -> Self {
        Self { time, via, is_partial, is_correction }
    }

    pub fn marks(self) -> Marks {
        Marks { is_partial: self.is_partial, is_correction: self.is_correction }
    }
}

impl Progress {
    pub const START: Self = Self {
        watermark: Time::START,
        doubt_until: Time::START,
        unseen: nothing(),
        settled_until: never(),
        is_held_up: false,
        is_at_rest: false,
    };
    /// Of a stream that holds back no other.
    pub const END: Self = Self { watermark: Time::END, is_at_rest: true, ..Self::START };

    /// The bundle that it follows.
    pub fn after<T>(self, records: Vec<(Meta, T)>) -> Bundle<T> {
        Bundle { records, progress: self }
    }

    /// Of two streams together.
    pub fn and(self, other: Self) -> Self {
        Self {
            watermark: self.watermark.min(other.watermark),
            doubt_until: self.doubt_until.max(other.doubt_until),
            unseen: [self.unseen[0].min(other.unseen[0]), self.unseen[1].max(other.unseen[1])],
            settled_until: self.settled_until.min(other.settled_until),
            is_held_up: self.is_held_up || other.is_held_up,
            is_at_rest: self.is_at_rest && other.is_at_rest,
        }
    }

    /// Moves an operator's output along with its input. Doubt never recedes.
    pub fn follow(&mut self, input: Self) {
        let Self { doubt_until, unseen, .. } = self.and(input);
        *self = Self { doubt_until, unseen, ..input };
    }

    pub fn has_ended(self) -> bool {
        self.watermark == Time::END
    }

    /// Whether events have been lost or are held up, and not only came before the pipeline.
    pub fn has_loss(self) -> bool {
        self.doubt_until > Time::START || self.is_held_up
    }

    /// Whether a result that covers these times may lack events for good. One that covers all time
    /// so far is meant to begin where its pipeline does.
    pub fn lacks(self, Range { start, end }: Range<Time>) -> bool {
        let [from, to] = self.unseen;
        self.doubt_until > Time::START && start <= self.doubt_until
            || start > Time::START && start < to && end > from
    }

    /// Passes the doubt about a partial result on to the windows that it will fall into.
    pub fn note(&mut self, result: Meta) {
        if result.is_partial && self.doubt_until > Time::START {
            self.doubt_until = self.doubt_until.max(result.time);
        } else if result.is_partial {
            self.unseen[1] = self.unseen[1].max(result.time.shifted(1));
        }
    }
}

const fn nothing() -> [Time; 2] {
    [Time::END, Time::START]
}

const fn never() -> Time {
    Time::END
}
