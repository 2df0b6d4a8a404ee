//! What is promised of watermarks, beside their place among the events, which `streams` checks.

use super::{Witness, is_at_peace, is_owed, witnesses};
use crate::app::{App, Kind, Published, Role, Seen};
use crate::tally::{Count, Tally};
use crate::world::World;

pub fn check(world: &World, tally: &mut Tally) {
    for who in witnesses(world) {
        for publisher in &world.apps {
            let numbers = who.subscription.seen.iter().filter_map(|seen| match *seen {
                Seen::Watermark { publisher: from, number } if from == publisher.index => {
                    Some(number)
                }
                _ => None,
            });
            let numbers: Vec<usize> = numbers.collect();
            tally.add(Count::Watermarks, numbers.len());
            if !who.subscription.settings.watermarks {
                assert!(numbers.is_empty(), "not exact: {who} got watermarks unasked");
                continue;
            }
            if who.subscription.role == Role::Plain {
                check_once(who, publisher, &numbers);
            }
            check_first(world, who, publisher, &numbers);
            check_newest(world, who, publisher, &numbers);
        }
    }
}

/// They never go back, and one comes again only if its publisher has declared it again.
fn check_once(who: Witness<'_>, publisher: &App, numbers: &[usize]) {
    // One that is not ready starts afresh on each connection, and edges answer it in any order.
    let ready_at = who.subscription.versions[0].ready_at;
    let is_live = |number: usize| ready_at.is_some_and(|at| at <= publisher.published[number].at);
    assert!(
        numbers.is_sorted_by_key(|&number| is_live(number).then_some(number)),
        "not once and in order: {who} got the watermarks {numbers:?}"
    );
    for copies in numbers.chunk_by(|a, b| a == b) {
        let published = &publisher.published[copies[0]];

        assert!(
            !is_live(copies[0]) || copies.len() <= 1 + published.repeats,
            "not once and in order: {who} got the watermark {} of app {} too often",
            copies[0],
            publisher.index
        );
    }
}

/// A new subscription gets the one in force, though its publisher has reconnected since.
fn check_first(world: &World, who: Witness<'_>, publisher: &App, numbers: &[usize]) {
    let subscription = who.subscription;
    let Some(ready_at) = subscription.versions[0].ready_at else { return };
    let before_ready = |published: &Published| published.at <= ready_at;
    let all = &publisher.published;
    let Some(number) = all.iter().rposition(|p| p.is_watermark() && before_ready(p)) else {
        return;
    };
    let is_due = is_at_peace(world, subscription.life.start)
        && subscription.versions[0].was_answered
        && subscription.caught_up_at > ready_at
        && all[number].kind == Kind::Watermark
        && all[number].settled_at < subscription.life.start
        && !all[number].is_refused;
    // A member begins with what its group has had, and the group may be behind.
    let has_it = match subscription.role {
        Role::Member => subscription.is_leaving || numbers.last() >= Some(&number),
        _ => numbers.first() == Some(&number),
    };
    assert!(
        !is_due || has_it,
        "lost watermark: {who} began with {:?}, not with {number} of app {}",
        numbers.first(),
        publisher.index
    );
}

/// A member, or a subscription that skips some, still ends with the newest.
fn check_newest(world: &World, who: Witness<'_>, publisher: &App, numbers: &[usize]) {
    let (subscription, all) = (who.subscription, &publisher.published);
    let Some(number) = all.iter().rposition(|published| published.is_watermark()) else { return };
    let has_stayed = !subscription.is_dropped && !subscription.is_leaving;
    let is_due = has_stayed
        && subscription.gaps() == 0
        && !all[number].may_be_erased
        && is_owed(world, who, publisher, &all[number]);
    assert!(
        !is_due || numbers.last() == Some(&number),
        "lost watermark: {who} ended with {:?}, not with {number} of app {}",
        numbers.last(),
        publisher.index
    );
}
