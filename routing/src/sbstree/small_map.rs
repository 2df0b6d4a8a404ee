//! A map from `u32` to `u32` that allocates only from its second entry on.

use foldhash::HashMap;

/// Most trie nodes have one child or one target, and a few have a million.
#[derive(Clone, Debug, Default)]
pub(super) enum SmallMap {
    #[default]
    Empty,
    One(u32, u32),
    /// At least two entries, boxed to keep the other cases at 16 bytes.
    Many(Box<HashMap<u32, u32>>),
}

impl SmallMap {
    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::One(..) => 1,
            Self::Many(map) => map.len(),
        }
    }

    #[inline]
    pub(super) fn get(&self, key: u32) -> Option<u32> {
        match *self {
            Self::Empty => None,
            Self::One(only, value) => (only == key).then_some(value),
            Self::Many(ref map) => map.get(&key).copied(),
        }
    }

    #[inline]
    pub(super) fn for_each(&self, mut each: impl FnMut(u32, u32)) {
        match *self {
            Self::Empty => {}
            Self::One(key, value) => each(key, value),
            Self::Many(ref map) => map.iter().for_each(|(&key, &value)| each(key, value)),
        }
    }

    pub(super) fn set(&mut self, key: u32, value: u32) {
        match *self {
            Self::One(other, other_value) if other != key => {
                let entries = [(other, other_value), (key, value)];
                *self = Self::Many(Box::new(HashMap::from_iter(entries)));
            }
            Self::Empty | Self::One(..) => *self = Self::One(key, value),
            Self::Many(ref mut map) => {
                map.insert(key, value);
            }
        }
    }

    pub(super) fn remove(&mut self, key: u32) {
        match self {
            Self::One(only, _) if *only == key => *self = Self::Empty,
            Self::Empty | Self::One(..) => {}
            Self::Many(map) => {
                map.remove(&key);
                if map.len() == 1
                    && let Some((&only, &value)) = map.iter().next()
                {
                    *self = Self::One(only, value);
                } else if map.len() < map.capacity() / 4 {
                    // Iteration takes time in proportion to the capacity.
                    map.shrink_to(2 * map.len());
                }
            }
        }
    }
}
