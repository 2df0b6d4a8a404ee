//! The text of an `events` message.

use bfsiena_client::{Event, Message};
use serde::Serialize;

use crate::http::options::BATCH_BYTES;

/// What is known of the events goes into arrays beside them, so no attribute can pass for it.
pub struct Batch {
    head: String,
    events: Array,
    filters: Array,
    positions: Array,
    requests: Array,
    attempts: Array,
    ids: Array,
    reasons: Array,
}

impl Batch {
    pub fn new(subscription: u64, first: u64) -> Self {
        Self {
            head: format!(r#"{{"op":"events","subscription":{subscription},"first":{first}"#),
            events: Array::new("events"),
            filters: Array::new("filters"),
            positions: Array::new("positions"),
            requests: Array::new("requests"),
            attempts: Array::new("attempts"),
            ids: Array::new("ids"),
            reasons: Array::new("reasons"),
        }
    }

    pub fn push_event(&mut self, message: &Message, write: impl FnOnce(&mut Vec<u8>)) {
        self.ids.set(self.events.count, Event::id(message));
        self.reasons.set(self.events.count, message.reason());
        write(self.events.next());
    }

    pub fn push_attempt(&mut self, attempt: u32) {
        self.attempts.push(attempt);
    }

    pub fn push_filters(&mut self, ids: &[u64]) {
        self.filters.push(ids);
    }

    pub fn push_position(&mut self, position: Option<String>) {
        self.positions.push(position);
    }

    pub fn push_request(&mut self, number: u64) {
        self.requests.push(number);
    }

    /// The ids count too, since one small event can match thousands of filters.
    pub fn has_room(&self) -> bool {
        self.arrays().map(|array| array.items.len()).sum::<usize>() < BATCH_BYTES
    }

    pub fn finish(self, position: Option<&str>) -> Vec<u8> {
        let mut json = self.head.as_bytes().to_vec();
        for Array { name, items, .. } in self.arrays() {
            json.extend_from_slice(format!(r#","{name}":["#).as_bytes());
            json.extend_from_slice(items);
            json.push(b']');
        }
        if let Some(position) = position {
            json.extend_from_slice(format!(r#","position":"{position}""#).as_bytes());
        }
        json.push(b'}');
        json
    }

    /// Those that have any items.
    fn arrays(&self) -> impl Iterator<Item = &Array> {
        let Self { events, filters, positions, requests, attempts, ids, reasons, .. } = self;
        let all = [events, filters, positions, requests, attempts, ids, reasons];
        all.into_iter().filter(|array| !array.items.is_empty())
    }
}

struct Array {
    name: &'static str,
    /// Their JSON, with commas between.
    items: Vec<u8>,
    count: usize,
}

impl Array {
    fn new(name: &'static str) -> Self {
        Self { name, items: Vec::new(), count: 0 }
    }

    /// Where to write another item.
    fn next(&mut self) -> &mut Vec<u8> {
        if !self.items.is_empty() {
            self.items.push(b',');
        }
        self.count += 1;
        &mut self.items
    }

    /// For what few events have, so that the others cost nothing. Earlier ones get null.
    fn set(&mut self, index: usize, text: Option<&str>) {
        if let Some(text) = text {
            (self.count..index).for_each(|_| self.push(()));
            self.push(text);
        }
    }

    fn push(&mut self, item: impl Serialize) {
        serde_json::to_writer(self.next(), &item).expect("numbers and text can be written");
    }
}
