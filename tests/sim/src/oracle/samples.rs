//! A sample is of one broker's recent events, and of those that its caller may receive.

use std::ops::Range;
use std::time::Duration;

use bfsiena_wire::Answer;

use super::{access, is_at_peace, is_taken};
use crate::app::{App, Kind, Published, Question};
use crate::tally::{Count, Tally};
use crate::world::World;

/// A sample has room for this many of the simulator's events, however large.
const ROOM: usize = 500;

struct Sample<'a> {
    world: &'a World,
    caller: &'a App,
    host: usize,
    within: Duration,
    /// From the question to the answer.
    time: Range<Duration>,
}

pub fn check(world: &World, tally: &mut Tally) {
    for caller in &world.apps {
        for asked in &caller.asked {
            let Question::Sample { host, within } = asked.question else { continue };
            if let Some((Answer::Json(findings), at)) = &asked.answer {
                Sample { world, caller, host, within, time: asked.at..*at }.check(findings);
                tally.add(Count::Samples, 1);
            } else {
                let answer = &asked.answer;
                assert!(!is_at_peace(world, asked.at), "wrong sample: the answer was {answer:?}");
            }
        }
    }
}

impl Sample<'_> {
    fn check(&self, findings: &str) {
        let (mut least, mut most) = (0, 0);
        for app in &self.world.apps {
            for (number, published) in app.published.iter().enumerate() {
                let copies = self.possible_copies(app, published);
                most += copies;
                least += usize::from(copies > 0 && self.must_have(app, published));
                let is_named = || findings.contains(&format!("\"only_{}_{number}\"", app.index));
                assert!(
                    copies > 0 || published.kind != Kind::Named || !is_named(),
                    "wrong sample: b{} gave away {} to app {}",
                    self.host,
                    published.event,
                    self.caller.index
                );
            }
        }
        let findings: serde_json::Value = serde_json::from_str(findings).unwrap();
        let events = findings["events"].as_u64().unwrap() as usize;
        assert!(
            (least.min(ROOM)..=most).contains(&events),
            "wrong sample: b{} showed app {} {events} events in {:?}, not {least} to {most}",
            self.host,
            self.caller.index,
            self.time
        );
    }

    /// Each run of the broker may have journalled it once, and again after a commit has failed.
    fn possible_copies(&self, publisher: &App, published: &Published) -> usize {
        // A connection that its publisher has left may bring it at any later time.
        let is_recent = published.may_be_resent
            || published.settled_at.saturating_add(self.within) >= self.time.start;
        let is_possible = is_recent
            && published.at <= self.time.end
            && !published.is_watermark()
            && access::may_publish(publisher, published.at..self.time.end, &published.event)
            && access::may_receive(self.caller, self.time.clone(), &published.event);
        let runs = published.offered_to.iter().filter(|_| is_possible);
        let may_repeat = published.may_be_resent && self.world.hosts[self.host].has_had_bad_disk;
        runs.filter(|&&run| self.world.host_of(run) == self.host).count() << u8::from(may_repeat)
    }

    fn must_have(&self, publisher: &App, published: &Published) -> bool {
        is_at_peace(self.world, published.at)
            && is_taken(publisher, published)
            && published.settled_at <= self.time.start
            && published.at + self.within >= self.time.end
    }
}
