//! The value of a key attribute, reduced to a digest that is the same on every broker.

use bfsiena_model::{AttributePath, EventRef, Value};
use bfsiena_wire::{GROUP_SLOTS, PublisherId, digest};
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// Equal for values that a filter finds equal, such as 12 and 12.0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(pub u128);

impl Digest {
    /// The slot through which a group finds its member.
    pub fn slot(self) -> usize {
        (self.0 % u128::from(GROUP_SLOTS)) as usize
    }

    /// The key of a publisher's watermarks, which no value has.
    pub fn of_watermarks(publisher: PublisherId) -> Self {
        Self(xxh3_128_with_seed(&publisher.0.to_le_bytes(), 8))
    }

    /// `None` if the attribute is null or absent.
    pub fn of(path: &AttributePath, event: EventRef<'_>) -> Option<Self> {
        path.get(event).filter(|value| *value != Value::Null).map(digest).map(Self)
    }
}
