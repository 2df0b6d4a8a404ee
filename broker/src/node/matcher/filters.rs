//! This home's own filters, and who uses each.

use bfsiena_routing::announcer::Announcer;
use bfsiena_routing::{FilterId, Index, Normal};
use bfsiena_wire::{Delta, Entry, Text};
use smallvec::SmallVec;

/// A subscription's place among those of its home. It is reused.
pub type Key = usize;

#[derive(Default)]
pub struct Filters {
    announcer: Announcer,
    /// By [`FilterId`].
    users: Vec<SmallVec<[User; 1]>>,
    /// By [`FilterId`]. Every match looks here, where a filter takes a third of the cache.
    sole_users: Vec<SoleUser>,
}

/// A filter's user, if it has just one and that is not too large to pack.
#[derive(Clone, Copy)]
pub struct SoleUser(u64);

impl SoleUser {
    const NONE: Self = Self(u64::MAX);
    const KEY_BITS: u32 = 23;

    fn of(users: &[User]) -> Self {
        let &[User { key, is_labelled, label }] = users else { return Self::NONE };
        let fits = key >> Self::KEY_BITS == 0 && label < u64::MAX >> (Self::KEY_BITS + 1);
        let packed = (label << Self::KEY_BITS | u64::from(key)) << 1 | u64::from(is_labelled);
        if fits { Self(packed) } else { Self::NONE }
    }

    #[inline]
    pub fn get(self) -> Option<User> {
        let key = (self.0 >> 1) as u32 & ((1 << Self::KEY_BITS) - 1);
        let user =
            User { key, is_labelled: self.0 & 1 == 1, label: self.0 >> (Self::KEY_BITS + 1) };
        (self.0 != Self::NONE.0).then_some(user)
    }
}

/// One use of a filter by a subscription.
#[derive(Clone, Copy)]
pub struct User {
    key: u32,
    /// Whether deliveries name the filters that matched.
    pub is_labelled: bool,
    /// The client's id for the filter.
    pub label: u64,
}

impl User {
    pub fn new(key: Key, label: u64, is_labelled: bool) -> Self {
        let key = key.try_into().expect("a home has fewer than four billion subscriptions");
        Self { key, is_labelled, label }
    }

    pub fn key(self) -> Key {
        self.key as Key
    }
}

impl Filters {
    pub fn index(&self) -> &Index {
        self.announcer.index()
    }

    pub fn text(&self, filter: FilterId) -> &Text {
        self.announcer.text(filter)
    }

    /// The length of all distinct filters together.
    pub fn text_bytes(&self) -> usize {
        self.announcer.text_bytes()
    }

    /// The users of the filter with this [index](FilterId::index).
    #[inline]
    pub fn users(&self, filter: usize) -> &[User] {
        &self.users[filter]
    }

    #[inline]
    pub fn sole_user(&self, filter: usize) -> SoleUser {
        self.sole_users[filter]
    }

    /// Adds a filter, and returns it with the user's place among its users. One without a user only
    /// draws events to this home.
    pub fn add(&mut self, text: &Text, normal: Normal, user: Option<User>) -> (FilterId, usize) {
        let id = self.announcer.add(text, normal);
        if self.users.len() <= id.index() {
            self.users.resize_with(id.index() + 1, SmallVec::new);
            self.sole_users.resize(id.index() + 1, SoleUser::NONE);
        }
        let users = &mut self.users[id.index()];
        let place = users.len();
        users.extend(user);
        self.sole_users[id.index()] = SoleUser::of(users);
        (id, place)
    }

    /// Undoes that, and returns the user that has moved to the free place.
    pub fn remove(&mut self, id: FilterId, place: Option<usize>) -> Option<User> {
        self.announcer.release(id);
        let users = &mut self.users[id.index()];
        users.swap_remove(place?);
        self.sole_users[id.index()] = SoleUser::of(users);
        users.get(place?).copied()
    }

    /// Takes a filter out of the matching that everyone waits for. Says whether it was in it.
    pub fn set_apart(&mut self, id: FilterId) -> bool {
        self.announcer.set_apart(id)
    }
}

/// The home's table.
impl Filters {
    /// Adds an entry that is no filter, and returns its id.
    pub fn declare(&mut self, entry: Entry) -> u64 {
        self.announcer.declare(entry)
    }

    pub fn withdraw(&mut self, entry: u64) {
        self.announcer.withdraw(entry);
    }

    /// Whether the changes so far should go out now.
    pub fn is_urgent(&self) -> bool {
        self.announcer.is_urgent()
    }

    /// Makes the changes so far a version. There is none if nothing changed and nobody waits.
    pub fn cut(&mut self, is_awaited: bool) -> Option<Delta> {
        self.announcer.cut(is_awaited)
    }

    pub fn needs_sweep(&self) -> bool {
        self.announcer.needs_sweep()
    }

    /// Removes a slice of the filters that have lost their last user.
    pub fn sweep(&mut self) {
        self.announcer.sweep();
    }
}
