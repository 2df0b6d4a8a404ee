//! Promises 1 to 4, for each subscription alone.

use std::collections::{BTreeMap, BTreeSet};

use bfsiena_client::{GapCause, Notice};
use bfsiena_wire::Policy;

use super::{Witness, is_at_peace, is_owed, matching, witnesses};
use crate::app::{App, Published, Role, Seen, Subscription};
use crate::tally::{Exemption, Tally};
use crate::world::World;

pub fn check(world: &World) -> Tally {
    let mut tally = Tally::default();
    for who in witnesses(world) {
        check_exact(world, who);
        for publisher in world.apps.iter().filter(|app| !app.published.is_empty()) {
            match who.subscription.role {
                Role::Plain => {
                    check_complete(world, who, publisher, &check_order(who, publisher, &mut tally))
                }
                Role::Member => _ = check_order(who, publisher, &mut tally),
                Role::Worker { .. } | Role::DeadLetters | Role::View => {}
            }
        }
    }
    tally
}

/// It got only what matches, labelled with the filters that do.
fn check_exact(world: &World, who: Witness<'_>) {
    let subscription = who.subscription;
    // A new member of a durable subscription is refused while its home is down or cannot write.
    let may_be_refused = subscription.is_worker()
        && (world.has_lost_durable
            || !subscription.is_ready() && !is_at_peace(world, subscription.life.start));
    for seen in &subscription.seen {
        let has_failed = matches!(seen, Seen::Notice(Notice::Failed { .. }));
        assert!(!has_failed || may_be_refused, "failed: {who} got {seen:?}");
        let Seen::Event { publisher, number, filters, .. } = seen else { continue };
        let published = &world.apps[*publisher].published[*number];
        let explains = |version| match matching(version, published) {
            ids if subscription.settings.labelled => ids == *filters && !ids.is_empty(),
            ids => !ids.is_empty(),
        };
        assert!(
            subscription.role == Role::DeadLetters || subscription.versions.iter().any(explains),
            "not exact: {who} got {seen:?}"
        );
    }
}

/// It got one publisher's events once and in order, and none behind a later watermark. Returns
/// where in its stream each stands, and each watermark that came in its place.
fn check_order(who: Witness<'_>, publisher: &App, tally: &mut Tally) -> BTreeMap<usize, usize> {
    let mut delivered = BTreeMap::new();
    let mut last_event = None;
    let mut watermark = None;
    let ready_at = who.subscription.versions[0].ready_at;
    let is_old = |number: usize| ready_at.is_none_or(|at| publisher.published[number].at < at);
    for (at, seen) in who.subscription.seen.iter().enumerate() {
        match *seen {
            // The two sides of a partition were not in step.
            _ if seen.gap() == Some(GapCause::GroupInterrupted) => {
                delivered.clear();
                last_event = None;
                watermark = None;
            }
            Seen::Event { publisher: from, number, .. } if from == publisher.index => {
                assert!(
                    last_event < Some(number),
                    "not once and in order: {who} got {seen:?} after {last_event:?}"
                );
                if let Some(watermark) = watermark.filter(|&watermark| watermark > number) {
                    // A journal that was given up is read anew from the subscription's time.
                    let gaps = || who.subscription.seen[..at].iter().filter_map(Seen::gap);
                    let is_stray = publisher.published[number].may_be_resent
                        || gaps().any(|cause| cause == GapCause::BrokerLost);
                    // A group that is founded anew is a new subscription.
                    let is_first = is_old(watermark)
                        || gaps().any(|cause| cause == GapCause::GroupInterrupted);
                    assert!(
                        is_first && is_stray,
                        "early watermark: {who} got {seen:?} after {watermark}"
                    );
                    tally.excuse(Exemption::StrayCopy);
                }
                last_event = Some(number);
                delivered.insert(number, at);
            }
            Seen::Watermark { publisher: from, number }
                if from == publisher.index && last_event.max(watermark) < Some(number) =>
            {
                watermark = Some(number);
                delivered.insert(number, at);
            }
            _ => {}
        }
    }
    delivered
}

/// Everything that it was owed came, or a gap stands where it would have.
fn check_complete(
    world: &World,
    who: Witness<'_>,
    publisher: &App,
    delivered: &BTreeMap<usize, usize>,
) {
    let (subscription, all) = (who.subscription, &publisher.published);
    let gaps: BTreeSet<usize> = (0..)
        .zip(&subscription.seen)
        .filter(|(_, s)| s.gap().is_some())
        .map(|(at, _)| at)
        .collect();
    for (number, published) in all.iter().enumerate() {
        let may_be_skipped =
            published.is_watermark() && subscription.settings.policy != Policy::Wait;
        if delivered.contains_key(&number)
            || may_be_skipped
            || !is_owed(world, who, publisher, published)
        {
            continue;
        }
        // What a backup lacks is known at the latest from its publisher's next event.
        let mut later = delivered
            .range(number..)
            .filter(|&(&later, _)| !published.may_be_erased || !all[later].may_be_erased);
        let next = later.next().map(|(_, &at)| at);
        if next.is_none() && published.may_be_erased {
            continue;
        }
        if next.is_some_and(|at| may_be_forgotten(world, subscription, published, at)) {
            continue;
        }
        if next.is_none() && subscription.is_dropped {
            return;
        }
        if subscription.settings.policy == Policy::Latest {
            let has_key = |later: &Published| later.event.get("key") == published.event.get("key");
            let is_replaced = delivered.range(number..).any(|(&later, _)| has_key(&all[later]));
            assert!(
                is_replaced || !gaps.is_empty() || subscription.is_dropped,
                "silent loss: {who} never got the latest {}",
                published.event
            );
            continue;
        }
        // A gap has its place among the events of one journal. A watermark may be a later copy,
        // or have waited for the gap.
        let one_journal = |earlier: usize| {
            !published.may_be_erased
                && published.offered_to.len() == 1
                && all[earlier].offered_to == published.offered_to
        };
        let previous = delivered.range(..number).rfind(|&(&n, _)| !all[n].is_watermark());
        let previous = previous.filter(|&(&n, _)| one_journal(n));
        let place = previous.map_or(0, |(_, &at)| at)..next.unwrap_or(usize::MAX);
        let complaint = if published.is_watermark() { "lost watermark" } else { "silent loss" };
        assert!(
            gaps.range(place.clone()).next().is_some(),
            "{complaint}: {who} got neither a gap in {place:?} nor event {number} of app {}, \
             published at {:?} through {:?}",
            publisher.index,
            published.at,
            published.offered_to,
        );
    }
}

/// Whether the item `at` came so long after an event that its journal, which the subscription had
/// not met, could be taken for one that was given up and forgotten.
pub(super) fn may_be_forgotten(
    world: &World,
    subscription: &Subscription,
    published: &Published,
    at: usize,
) -> bool {
    let (config, seen_at) = (&world.hosts[0].config, subscription.seen_in[at].end);
    let has_met = |run| subscription.knows.get(run).is_some_and(|&since| since <= seen_at);
    seen_at > published.at.max(config.give_up_after) + config.forget_after
        && !published.offered_to.iter().any(has_met)
}
