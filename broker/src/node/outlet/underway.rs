//! Counts the events that a client has been sent and has not read. It reports only their weight.

use std::collections::VecDeque;
use std::ops::Range;

/// So many deliveries are counted one by one. Further small ones are counted together.
const EXACT_DELIVERIES: usize = 64;
/// Those that are counted together weigh about this part of the window.
const PARTS: u64 = 256;

#[derive(Default)]
pub struct Underway {
    parts: VecDeque<Part>,
}

struct Part {
    /// The weight sent before it, and up to its end.
    weight: Range<u64>,
    events: u64,
    oldest_us: u64,
}

impl Underway {
    pub fn push(&mut self, weight: Range<u64>, events: u64, time_us: u64, window: u64) {
        let is_crowded = self.parts.len() > EXACT_DELIVERIES;
        match self.parts.back_mut() {
            Some(last) if is_crowded && last.weight.end - last.weight.start < window / PARTS => {
                last.weight.end = weight.end;
                last.events += events;
                last.oldest_us = last.oldest_us.min(time_us);
            }
            _ => self.parts.push_back(Part { weight, events, oldest_us: time_us }),
        }
    }

    pub fn forget(&mut self, read: u64) {
        while self.parts.pop_front_if(|part| part.weight.end <= read).is_some() {}
    }

    pub fn events(&self) -> u64 {
        self.parts.iter().map(|part| part.events).sum()
    }

    pub fn oldest_us(&self) -> Option<u64> {
        self.parts.iter().map(|part| part.oldest_us).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_many_small_deliveries_in_few_parts() {
        let mut underway = Underway::default();
        for n in 0..10_000 {
            underway.push(n * 100..(n + 1) * 100, 1, n, 1 << 20);
        }
        assert!(underway.parts.len() <= EXACT_DELIVERIES + PARTS as usize + 1);
        underway.forget(1_000);
        assert_eq!((underway.events(), underway.oldest_us()), (9_990, Some(10)));
        underway.forget(1_000_000);
        assert_eq!((underway.events(), underway.oldest_us()), (0, None));
    }
}
