//! Warns of the names that no event has, of the types that never agree, and of text that is
//! compared as such though it holds numbers or times.

use std::time::Instant;

use bfsiena_model::EventRef;
use bfsiena_model::survey::{Expectations, LIVE_PATIENCE, Survey, Wording};

use crate::plain::plain;
use crate::stderr;

/// Speaks once: at the end of the events, or at a pause in them after a while.
pub struct Lookout {
    survey: Survey,
    /// Completes "no ... has".
    events: &'static str,
    first_pause: Option<Instant>,
}

impl Lookout {
    pub fn new(expectations: &Expectations, events: &'static str) -> Self {
        Self { survey: Survey::new(expectations), events, first_pause: None }
    }

    #[inline]
    pub fn observe(&mut self, event: EventRef<'_>) {
        self.survey.observe(event);
    }

    /// No event is waiting, and there may never be an end.
    pub fn pause(&mut self) {
        if self.survey.events() > 0
            && self.first_pause.get_or_insert_with(Instant::now).elapsed() >= LIVE_PATIENCE
        {
            self.speak(&format!("{} so far", self.events));
        }
    }

    pub fn finish(&mut self) {
        self.speak(self.events);
    }

    fn speak(&mut self, events: &str) {
        let survey = std::mem::replace(&mut self.survey, Survey::new(&Expectations::default()));
        for doubt in survey.doubts(Wording { events, ..Wording::default() }) {
            stderr::warning(plain(&doubt.to_string()));
        }
    }
}
