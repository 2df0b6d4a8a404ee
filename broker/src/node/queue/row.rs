//! A map by number, for numbers that come one after the other and go in about that order.
//!
//! Among the newest, which are without holes, a lookup is a subtraction. Those that have stayed
//! behind take a binary search, and their holes take no more room than they do.

use std::collections::VecDeque;
use std::ops::{Index, Range};

/// Room for so few is not worth giving back.
const MIN_CAPACITY: usize = 16;

pub struct Row<T> {
    /// Ascending. What has been removed is `None` until it is swept.
    places: VecDeque<(u64, Option<T>)>,
    len: usize,
}

impl<T> Default for Row<T> {
    fn default() -> Self {
        Self { places: VecDeque::new(), len: 0 }
    }
}

impl<T> Row<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, number: u64) -> Option<&T> {
        self.places[self.find(number).ok()?].1.as_ref()
    }

    pub fn get_mut(&mut self, number: u64) -> Option<&mut T> {
        let at = self.find(number).ok()?;
        self.places[at].1.as_mut()
    }

    pub fn range(&self, numbers: Range<u64>) -> impl Iterator<Item = (u64, &T)> {
        let (Ok(start) | Err(start)) = self.find(numbers.start);
        let places = self.places.range(start..).take_while(move |place| place.0 < numbers.end);
        places.filter_map(|(number, value)| Some((*number, value.as_ref()?)))
    }

    pub fn insert(&mut self, number: u64, value: T) {
        let old = match self.find(number) {
            Ok(at) => self.places[at].1.replace(value),
            Err(at) => {
                self.places.insert(at, (number, Some(value)));
                None
            }
        };
        self.len += usize::from(old.is_none());
    }

    pub fn remove(&mut self, number: u64) -> Option<T> {
        let at = self.find(number).ok()?;
        let value = self.places[at].1.take()?;
        self.len -= 1;
        self.sweep();
        Some(value)
    }

    /// The place that a number has, or would have.
    fn find(&self, number: u64) -> Result<usize, usize> {
        let len = self.places.len();
        let behind = self.places.back().and_then(|last| last.0.checked_sub(number)).ok_or(len)?;
        match (len as u64 - 1).checked_sub(behind) {
            Some(at) if self.places[at as usize].0 == number => Ok(at as usize),
            _ => self.places.binary_search_by_key(&number, |place| place.0),
        }
    }

    fn sweep(&mut self) {
        while self.places.pop_front_if(|place| place.1.is_none()).is_some() {}
        let room = 2 * self.len.max(MIN_CAPACITY);
        if self.places.len() > room {
            self.places.retain(|place| place.1.is_some());
        }
        if self.places.capacity() > 4 * room {
            self.places.shrink_to(room);
        }
    }
}

impl<T> Index<u64> for Row<T> {
    type Output = T;

    fn index(&self, number: u64) -> &T {
        self.get(number).expect("only a number that is here is looked up")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_a_tree_and_stays_small_behind_an_old_number() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut ours, mut tree) = (Row::default(), BTreeMap::new());
        for newest in 0..20_000_u64 {
            let mut recent = || newest.saturating_sub(rng.u64(..40)).max(1);
            let added = if newest % 7 == 6 { recent() } else { newest };
            ours.insert(added, newest);
            tree.insert(added, newest);
            for number in [recent(), recent(), newest.saturating_sub(100).max(1)] {
                assert_eq!(ours.remove(number), tree.remove(&number));
            }
            let number = recent();
            assert_eq!(ours.get(number), tree.get(&number));
            let range = number..number + 9;
            assert!(ours.range(range.clone()).eq(tree.range(range).map(|(&n, value)| (n, value))));
            assert_eq!(ours.len(), tree.len());
        }
        assert_eq!(ours[0], 0);
        assert!(ours.places.capacity() < 1_000);
    }
}
