//! The gaps of a durable subscription. Each is told in its place among the jobs, and to each new
//! member until one has read past it.

use bfsiena_wire::Gap;

/// The last gap stands for those beyond this many.
const MAX_GAPS: usize = 64;

pub struct Gaps {
    pub(super) unread: Vec<Unread>,
    last_epoch: u64,
    /// They differ from what has been saved.
    pub(super) have_changed: bool,
}

pub(super) struct Unread {
    /// The number of the job that follows it.
    pub before: u64,
    pub gap: Gap,
    /// By this a member says that it has read it. It has one once it has been told.
    epoch: Option<u64>,
}

impl Gaps {
    pub(super) fn new(last_epoch: u64) -> Self {
        Self { unread: Vec::new(), last_epoch, have_changed: false }
    }

    pub fn len(&self) -> usize {
        self.unread.len()
    }

    pub(super) fn note(&mut self, mut before: u64, mut gap: Gap) {
        if self.unread.len() >= MAX_GAPS {
            before = self.unread.pop().map_or(before, |last| last.before.min(before));
            gap.edge = None;
            gap.missed = None;
        }
        let at = self.unread.partition_point(|old| old.epoch.is_some() || old.before <= before);
        self.unread.insert(at, Unread { before, gap, epoch: None });
        self.have_changed = true;
    }

    /// The place of the first that has not been told.
    pub fn next_place(&self) -> Option<u64> {
        self.unread.iter().find(|unread| unread.epoch.is_none()).map(|unread| unread.before)
    }

    /// Takes that one to be told, with its epoch.
    pub fn tell_next(&mut self) -> Option<(u64, Gap)> {
        let unread = self.unread.iter_mut().find(|unread| unread.epoch.is_none())?;
        self.last_epoch = self.last_epoch.wrapping_add(1);
        Some((*unread.epoch.insert(self.last_epoch), unread.gap.clone()))
    }

    /// Those that a new member is told at once.
    pub fn told(&self) -> impl Iterator<Item = (u64, &Gap)> {
        self.unread.iter().filter_map(|unread| Some((unread.epoch?, &unread.gap)))
    }

    /// A member has read the gaps up to the one of this epoch.
    pub fn acknowledge(&mut self, epoch: u64) {
        if let Some(last) = self.unread.iter().position(|unread| unread.epoch == Some(epoch)) {
            self.unread.drain(..=last);
            self.have_changed = true;
        }
    }
}
