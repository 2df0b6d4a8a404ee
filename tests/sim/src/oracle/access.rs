//! Nobody publishes or receives beyond its rules, also while they change.

use std::ops::Range;
use std::time::Duration;

use bfsiena_client::{Event, Filter, Notice};

use super::witnesses;
use crate::app::{App, Published, Rules, Seen, identify};
use crate::tally::{Count, Tally};
use crate::world::World;

pub fn check(world: &World, tally: &mut Tally) {
    for who in witnesses(world) {
        for (seen, time) in who.subscription.seen.iter().zip(&who.subscription.seen_in) {
            let (publisher, number) = match seen {
                &Seen::Event { publisher, number, .. } => (publisher, number),
                Seen::Notice(Notice::Left { update: Some(update), .. }) => identify(update),
                _ => continue,
            };
            let publisher = &world.apps[publisher];
            let Published { event, at, .. } = &publisher.published[number];
            assert!(
                may_publish(publisher, *at..time.end, event),
                "beyond the rules: {who} got {event}, which its publisher may not publish"
            );
            assert!(
                may_receive(who.app, time.start.max(*at)..time.end, event),
                "beyond the rules: {who} got {event} in {time:?}, which it may not receive"
            );
        }
    }
    for app in &world.apps {
        check_rejections(app);
        tally.add(Count::Rejected, app.rejections);
    }
}

/// A publisher is told of every event that it may not publish, and of no other.
fn check_rejections(app: &App) {
    let events = app.published.iter().filter(|published| !published.is_watermark());
    let is_forbidden = |p: &&Published| {
        let rules = app.rules_between(p.at, p.settled_at);
        !p.is_refused && rules.iter().all(|rules| !allows(&rules.publish, &p.event))
    };
    let least = events.clone().filter(is_forbidden).count();
    let most = events.filter(|published| !is_surely_allowed(app, published)).count();
    assert!(
        (least..=most).contains(&app.rejections),
        "wrong rejections: app {} was told of {}, not of {least} to {most}",
        app.index,
        app.rejections
    );
}

/// Whether every rule by which an edge can have judged it lets it be published.
pub fn is_surely_allowed(app: &App, published: &Published) -> bool {
    let rules = app.rules_between(published.at, published.settled_at);
    published.is_watermark() || rules.iter().all(|rules| allows(&rules.publish, &published.event))
}

/// Whether no rule from this time on hides an event. A user that is revoked for a while only waits.
pub fn always_receives(app: &App, since: Duration, event: &Event) -> bool {
    app.rules_between(since, Duration::MAX).iter().all(|rules| allows(&rules.receive, event))
}

pub fn may_publish(app: &App, time: Range<Duration>, event: &Event) -> bool {
    admitted(app, time).any(|rules| allows(&rules.publish, event))
}

pub fn may_receive(app: &App, time: Range<Duration>, event: &Event) -> bool {
    admitted(app, time).any(|rules| allows(&rules.receive, event))
}

fn admitted(app: &App, time: Range<Duration>) -> impl Iterator<Item = &Rules> {
    app.rules_between(time.start, time.end).iter().filter(|rules| !rules.is_revoked)
}

fn allows(rule: &Option<Filter>, event: &Event) -> bool {
    rule.as_ref().is_none_or(|rule| rule.matches(event))
}
