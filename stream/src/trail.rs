//! The pipelines that an event came through, by which a pipeline knows its own output.

use bfsiena_model::{EventRef, Value};
use parking_lot::Mutex;

use crate::engine::Via;

/// The envelope field that names them.
pub const VIA: &str = "via";

/// The most other pipelines that one passes on the names of.
const MAX_NAMES: usize = 64;

/// The names behind the bits of [`Via`]. The last bit stands for all that have none of their own.
pub struct Trails {
    pub own: String,
    others: Mutex<Vec<String>>,
}

/// Where an event has been.
pub enum Trail {
    /// Only in other pipelines, if in any.
    Foreign(Via),
    /// This pipeline published it.
    Own,
    /// This pipeline, and then these others.
    Cycle(Vec<String>),
}

impl Trails {
    pub fn new(own: &str) -> Self {
        Self { own: own.into(), others: Mutex::default() }
    }

    #[inline]
    pub fn of(&self, event: EventRef<'_>) -> Trail {
        match event.envelope().get(VIA) {
            Some(Value::Array(names)) => self.read(names.iter().filter_map(Value::as_str)),
            _ => Trail::Foreign(0),
        }
    }

    /// What an output says of itself: these pipelines, and this one last.
    pub fn names(&self, via: Via) -> Vec<String> {
        let others = self.others.lock();
        let passed = others.iter().enumerate().filter(|&(at, _)| via & bit(at) != 0);
        passed.map(|(_, name)| name).chain([&self.own]).cloned().collect()
    }

    /// The names of the bits, in order.
    pub fn others(&self) -> Vec<String> {
        self.others.lock().clone()
    }

    pub fn restore(&self, others: Vec<String>) {
        *self.others.lock() = others;
    }

    fn read<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Trail {
        if names.clone().last() == Some(&self.own) {
            return Trail::Own;
        } else if names.clone().any(|name| name == self.own) {
            let others = names.filter(|&name| name != self.own).take(MAX_NAMES);
            return Trail::Cycle(others.map(Into::into).collect());
        }
        let mut others = self.others.lock();
        let bits = names.filter_map(|name| {
            let known = others.iter().position(|other| other == name);
            let is_new = known.is_none() && others.len() < MAX_NAMES && name.len() < 256;
            others.extend(is_new.then(|| name.into()));
            known.or(is_new.then(|| others.len() - 1)).map(bit)
        });
        Trail::Foreign(bits.fold(0, |via, bit| via | bit))
    }
}

fn bit(at: usize) -> Via {
    1 << at.min(Via::BITS as usize - 1)
}
