//! Tasks that wait for something in the session to change.

use std::task::{Poll, Waker};

use smallvec::SmallVec;

/// Wakers, without recent repeats.
#[derive(Default)]
pub struct Waiters(SmallVec<[Waker; 1]>);

impl Waiters {
    /// `Ready` if there is an outcome; if not, `waker` joins the waiters.
    #[inline]
    pub fn until<T>(&mut self, outcome: Option<T>, waker: &Waker) -> Poll<T> {
        if outcome.is_none() && !self.0.iter().rev().take(8).any(|known| known.will_wake(waker)) {
            self.0.push(waker.clone());
        }
        outcome.map_or(Poll::Pending, Poll::Ready)
    }

    /// Moves them to those that are woken once the session's lock is free.
    #[inline]
    pub fn release(&mut self, due: &mut Self) {
        while let Some(waker) = self.0.pop() {
            due.0.push(waker);
        }
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Wakes them.
    pub fn wake(self) {
        self.0.into_iter().for_each(Waker::wake);
    }
}
