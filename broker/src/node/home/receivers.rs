//! Who receives a subscription's events, one client or the members of a group, and what waits for them.

use bfsiena_wire::{Gap, JournalId, Policy, Selection, Update};

use crate::node::backlog::{Item, Level, Line};
use crate::node::groups::Group;
use crate::node::outlet::Outlet;
use crate::node::overlay::Net;
use crate::node::queue::Queue;

/// So much history is fetched ahead of a reader that is not durable.
const MAX_HISTORY_BYTES: u64 = 8 << 20;

pub struct Receivers {
    to: To,
    /// The backlog of one that waits and is not durable.
    line: Option<Box<Line>>,
    /// The journals that are delayed, at the end of that line and at its front.
    delayed: Option<Box<[Vec<JournalId>; 2]>>,
    /// It takes no more events, since it is a group that is about to be handed over.
    pub is_sealed: bool,
}

pub enum To {
    One(Outlet),
    Group(Box<Group>),
}

impl Receivers {
    pub fn new(to: To, line: impl FnOnce() -> Line) -> Self {
        let mut this = Self { to, line: None, delayed: None, is_sealed: false };
        this.line =
            (this.policy() == Policy::Wait && this.queue().is_none()).then(|| Box::new(line()));
        this
    }

    pub fn group(&self) -> Option<&Group> {
        if let To::Group(group) = &self.to { Some(group) } else { None }
    }

    pub fn group_mut(&mut self) -> Option<&mut Group> {
        if let To::Group(group) = &mut self.to { Some(group) } else { None }
    }

    pub fn queue(&self) -> Option<&Queue> {
        self.group()?.queue.as_deref()
    }

    pub fn queue_mut(&mut self) -> Option<&mut Queue> {
        self.group_mut()?.queue.as_deref_mut()
    }

    pub fn line(&self) -> Option<&Line> {
        self.line.as_deref()
    }

    pub fn line_mut(&mut self) -> Option<&mut Line> {
        self.line.as_deref_mut()
    }

    /// That of its backlog, of either kind.
    pub fn level(&self) -> Option<&Level> {
        self.line().map(|line| &line.level).or_else(|| Some(&self.queue()?.chunks.level))
    }

    pub fn level_mut(&mut self) -> Option<&mut Level> {
        match (&mut self.line, &mut self.to) {
            (Some(line), _) => Some(&mut line.level),
            (None, To::Group(group)) => Some(&mut group.queue.as_mut()?.chunks.level),
            (None, To::One(_)) => None,
        }
    }

    pub fn outlets(&self) -> impl Iterator<Item = &Outlet> {
        let one = if let To::One(outlet) = &self.to { Some(outlet) } else { None };
        one.into_iter().chain(self.group().into_iter().flat_map(Group::outlets))
    }

    pub fn outlets_mut(&mut self) -> impl Iterator<Item = &mut Outlet> {
        self.to.outlets_mut()
    }

    pub fn policy(&self) -> Policy {
        match &self.to {
            To::One(outlet) => outlet.policy(),
            To::Group(group) => group.policy,
        }
    }

    /// Sends events, or deals with them as the policy says. False means that they must go to its
    /// backlog, or else that it falls behind.
    #[inline]
    pub fn offer(
        &mut self,
        net: &mut Net,
        cursor: (JournalId, u64),
        events: Selection<'_>,
    ) -> bool {
        !self.has_line() && !self.is_sealed && self.to.offer(net, cursor, events)
    }

    /// Whether its backlog can take another batch.
    pub fn may_keep(&self, net: &Net) -> bool {
        self.level().is_some_and(|level| level.has_room(level.pacer.is_on() && self.holds(net)))
            && self.queue().is_none_or(|queue| queue.chunks.can_store())
            && !self.is_sealed
    }

    /// Sends as much of its backlog as there is room for.
    pub fn flush(&mut self, net: &mut Net) {
        let Self { to, line, delayed, .. } = self;
        let Some(line) = line else {
            return self.group_mut().into_iter().for_each(|group| group.dispatch(net));
        };
        while let Some(item) = line.front() {
            match item {
                Item::Events { journal, events, .. } => {
                    let last = events.runs.last().map(|run| run.last());
                    if last.is_some_and(|last| !to.offer(net, (*journal, last), events.select())) {
                        break;
                    }
                }
                Item::Update(Update::Delayed(journals)) => {
                    delayed.iter_mut().for_each(|delayed| delayed[1].clone_from(journals));
                    to.outlets_mut().for_each(|outlet| outlet.tell_delays(net, journals));
                }
                Item::Update(update) => to.tell(net, update),
            }
            line.pop();
        }
        line.level.settle();
    }

    /// Whether its cursors are ahead of what its clients have been told, in a way that no position
    /// can express.
    pub fn has_overflow(&self) -> bool {
        self.outlets().any(Outlet::has_overflow)
    }

    /// Whether anything waits in its line.
    #[inline]
    pub fn has_line(&self) -> bool {
        self.line.as_ref().is_some_and(|line| !line.is_empty())
    }

    /// Whether a client has yet to report as read any event that the subscription has taken.
    pub fn has_unread(&self) -> bool {
        self.is_apart() || self.outlets().any(|outlet| outlet.window.unread() > 0)
    }

    /// Whether its position must be told in order with its events, not in a shared message.
    pub fn is_apart(&self) -> bool {
        self.has_line()
            || self.outlets().any(|outlet| outlet.has_overflow() || outlet.window.has_datagrams())
    }

    /// The bytes to ask of a replay, if it is time for one.
    pub fn appetite(&self) -> Option<u64> {
        match (self.queue(), self.line()) {
            _ if self.is_sealed => None,
            (Some(queue), _) => {
                queue.chunks.level.appetite(u64::MAX).filter(|_| queue.chunks.can_store())
            }
            (None, Some(line)) => line.level.appetite(MAX_HISTORY_BYTES),
            (None, None) => self.outlets().next().map(|_| u64::MAX),
        }
    }

    pub fn is_reading(&self, net: &Net) -> bool {
        match &self.to {
            To::One(outlet) => outlet.is_reading(net),
            To::Group(group) => group.is_reading(net),
        }
    }

    /// Whether publishers should wait for it. In a group, every member must have the right.
    pub fn holds(&self, net: &Net) -> bool {
        self.policy() == Policy::Wait
            && self.outlets().all(|outlet| outlet.may_hold)
            && self.is_reading(net)
    }

    /// Tells something in its place among the events.
    pub fn tell(&mut self, net: &mut Net, update: &Update) {
        match self.line.as_mut().filter(|line| !line.is_empty()) {
            Some(line) => line.push(Item::Update(update.clone()), None, net.now.uptime),
            None => self.to.tell(net, update),
        }
    }

    /// Tells something ahead of its backlog.
    pub fn tell_now(&mut self, net: &mut Net, update: &Update) {
        self.to.tell(net, update);
    }

    pub fn tell_gap(&mut self, net: &mut Net, gap: Gap) {
        self.tell(net, &Update::Gap(gap));
    }

    /// Tells which journals are delayed, to whoever does not know.
    pub fn tell_delays(&mut self, net: &mut Net, journals: Vec<JournalId>) {
        let [at_end, at_front] = &mut **self.delayed.get_or_insert_default();
        match self.line.as_mut().filter(|line| !line.is_empty()) {
            Some(_) if *at_end == journals => {}
            Some(line) => {
                line.push(Item::Update(Update::Delayed(journals.clone())), None, net.now.uptime)
            }
            None => at_front.clone_from(&journals),
        }
        *at_end = journals;
        self.to.outlets_mut().for_each(|outlet| outlet.tell_delays(net, at_front));
    }
}

impl To {
    fn outlets_mut(&mut self) -> impl Iterator<Item = &mut Outlet> {
        let (one, group) = match self {
            Self::One(outlet) => (Some(outlet), None),
            Self::Group(group) => (None, Some(group.outlets_mut())),
        };
        one.into_iter().chain(group.into_iter().flatten())
    }

    #[inline]
    fn offer(&mut self, net: &mut Net, cursor: (JournalId, u64), events: Selection<'_>) -> bool {
        match self {
            Self::One(outlet)
                if outlet.policy() == Policy::Wait && outlet.window.room(net) == 0 =>
            {
                false
            }
            Self::One(outlet) => {
                outlet.push(net, cursor, events);
                true
            }
            Self::Group(group) => group.offer(net, cursor.0, events),
        }
    }

    fn tell(&mut self, net: &mut Net, update: &Update) {
        match (&mut *self, update) {
            (Self::One(outlet), Update::Gap(gap)) => return outlet.tell_gap(net, gap.clone()),
            (Self::Group(group), Update::Gap(gap)) => return group.tell_gap(net, gap),
            (Self::Group(group), Update::Watermarks(latest)) => {
                latest
                    .iter()
                    .for_each(|(publisher, watermark)| group.note(*publisher, watermark.clone()));
            }
            _ => {}
        }
        self.outlets_mut().for_each(|outlet| outlet.tell(net, update.clone()));
    }
}
