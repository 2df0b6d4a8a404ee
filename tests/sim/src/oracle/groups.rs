//! The members of a group, taken together. Users with different rules have different groups.

use std::collections::BTreeMap;
use std::time::Duration;

use super::streams::may_be_forgotten;
use super::{Witness, is_owed, witnesses};
use crate::app::{Role, Rules, Seen};
use crate::tally::{Exemption, Tally};
use crate::world::World;

/// The group as a whole got each event once, or each member that stayed was told of a gap.
pub fn check(world: &World, was_calm: bool, tally: &mut Tally) {
    let members = witnesses(world).filter(|who| who.subscription.role == Role::Member);
    // In a partition each side may deliver. The side that gives way is told, if still there.
    let may_have_split = |who: Witness<'_>| !was_calm && !has_stayed(who);
    let mut delivered: BTreeMap<_, Vec<Witness<'_>>> = BTreeMap::new();
    for member in members.clone() {
        for event in member.subscription.seen.iter().filter_map(Seen::event) {
            let others = delivered.entry(event).or_default();
            for &other in others.iter().filter(|&&other| is_surely_with(member, other)) {
                if may_have_split(other) || may_have_split(member) {
                    continue;
                }
                assert!(
                    world.apps[event.0].published[event.1].may_be_resent
                        && (0..world.hosts.len()).any(|host| world.has_restarted(host)),
                    "not once and in order: {member} and {other} both got {event:?}"
                );
                tally.excuse(Exemption::CopyAfterHandover);
            }
            others.push(member);
        }
    }
    for member in members.filter(|&member| has_stayed(member)) {
        for app in &world.apps {
            for (number, published) in app.published.iter().enumerate() {
                let is_overtaken = || {
                    let is_later = |seen: &Seen| {
                        seen.event().is_some_and(|(from, n)| from == app.index && n > number)
                    };
                    let next = member.subscription.seen.iter().position(is_later);
                    next.is_some_and(|at| {
                        may_be_forgotten(world, member.subscription, published, at)
                    })
                };
                let mut takers = delivered.get(&(app.index, number)).into_iter().flatten();
                assert!(
                    takers.any(|&taker| may_be_with(member, taker))
                        || published.may_be_erased
                        || published.is_watermark()
                        || !is_owed(world, member, app, published)
                        || is_overtaken(),
                    "silent loss: no member with {member} got event {number} of app {}, \
                     published at {:?}",
                    app.index,
                    published.at
                );
            }
        }
    }
}

fn has_stayed(Witness { subscription, .. }: Witness<'_>) -> bool {
    subscription.gaps() == 0 && !subscription.is_dropped && !subscription.is_leaving
}

fn rules(who: Witness<'_>) -> &[Rules] {
    who.app.rules_between(who.subscription.life.start, Duration::MAX)
}

fn is_surely_with(one: Witness<'_>, other: Witness<'_>) -> bool {
    rules(one).iter().all(|a| rules(other).iter().all(|b| a.receive == b.receive))
}

fn may_be_with(one: Witness<'_>, other: Witness<'_>) -> bool {
    rules(one).iter().any(|a| rules(other).iter().any(|b| a.receive == b.receive))
}
