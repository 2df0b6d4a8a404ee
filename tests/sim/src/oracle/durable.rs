//! The members of a durable subscription, taken together.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use bfsiena_client::session::Terms;
use bfsiena_client::{Gap, GapCause, Notice};

use super::{Witness, access, is_knowable, is_taken, matching, witnesses};
use crate::app::{Published, Receipt, Role, Seen};
use crate::tally::{Count, Exemption, Tally};
use crate::world::World;

/// What became of one event.
#[derive(Default)]
struct Career {
    unmarked: usize,
    rejections: usize,
    is_acknowledged: bool,
    /// When a member first heard that its acknowledgement was saved.
    saved_at: Option<Duration>,
    is_dead: bool,
}

type Careers = BTreeMap<(usize, usize), Career>;

/// `home` is the host that keeps it.
pub fn check(world: &World, home: usize, was_calm: bool, tally: &mut Tally) {
    let workers: Vec<_> = witnesses(world).filter(|who| who.subscription.is_worker()).collect();
    let mut careers = follow(&workers, tally);
    note_dead_letters(world, &workers, &mut careers, was_calm, tally);
    if world.has_lost_durable {
        return tally.excuse(Exemption::DurableLost);
    }
    // A backup takes the subscription back to its time, with all that was not acknowledged then.
    if !world.hosts[home].was_restored {
        for (event, _) in careers.iter().filter(|(_, career)| career.unmarked > 1) {
            assert!(
                world.hosts[home].has_had_bad_disk,
                "unmarked repeat: {event:?} came twice as new"
            );
            tally.excuse(Exemption::UnmarkedAfterFailedSave);
        }
        check_repeats(&workers, &careers, tally);
    }
    check_complete(world, &workers, &careers, tally);
    if was_calm && workers[0].subscription.settings.key.is_some() {
        check_key_order(world, &workers, &careers, tally);
    }
}

fn follow(workers: &[Witness<'_>], tally: &mut Tally) -> Careers {
    let mut careers = Careers::new();
    for Witness { subscription, .. } in workers {
        for seen in &subscription.seen {
            if let &Seen::Event { publisher, number, is_redelivered, .. } = seen {
                let career = careers.entry((publisher, number)).or_default();
                career.unmarked += usize::from(!is_redelivered);
                tally.add(Count::Redelivered, is_redelivered.into());
            }
        }
        for receipt in &subscription.work.receipts {
            let career = careers.entry(receipt.event).or_default();
            if receipt.is_done {
                career.is_acknowledged = true;
                career.saved_at = career.saved_at.into_iter().chain(receipt.saved_at).min();
                tally.add(Count::Acknowledged, 1);
            } else {
                career.rejections += 1;
            }
        }
    }
    careers
}

/// Only a subscription with a limit has dead letters. Without faults, each has been rejected.
fn note_dead_letters(
    world: &World,
    workers: &[Witness<'_>],
    careers: &mut Careers,
    was_calm: bool,
    tally: &mut Tally,
) {
    let Role::Worker { max_failures } = workers[0].subscription.role else { unreachable!() };
    let takers = witnesses(world).filter(|who| who.subscription.role == Role::DeadLetters);
    for event in takers.flat_map(|who| &who.subscription.seen).filter_map(Seen::event) {
        let career = careers.entry(event).or_default();
        let rejections = career.rejections;
        assert!(
            max_failures.is_some_and(|max| !was_calm || rejections >= max as usize),
            "needless dead letter: {event:?} was rejected {rejections} times"
        );
        career.is_dead = true;
        tally.add(Count::DeadLetters, 1);
    }
}

/// What comes again is neither saved nor held by the member that gets it.
fn check_repeats(workers: &[Witness<'_>], careers: &Careers, tally: &mut Tally) {
    for who in workers {
        let mut returns: BTreeMap<_, usize> = BTreeMap::new();
        for receipt in who.subscription.work.receipts.iter().filter(|receipt| !receipt.is_done) {
            *returns.entry(receipt.event).or_default() += 1;
        }
        let mut yielded = BTreeSet::new();
        for (event, time) in jobs(who) {
            // A member that was there before may have been sent its copy before the save.
            let saved_at = careers[&event].saved_at;
            assert!(
                saved_at.is_none_or(|at| who.subscription.life.start < at),
                "acknowledged in vain: {who} got {event:?}, which was saved at {saved_at:?}"
            );
            if !yielded.insert(event) {
                let left = returns.entry(event).or_default();
                // A job that misses its deadline comes again too, unless it is done meanwhile.
                let is_done = |r: &Receipt| r.event == event && r.is_done && r.at < time.end;
                let is_overdue = who.app.terms.deadline < Terms::default().deadline
                    && !who.subscription.work.receipts.iter().any(is_done);
                assert!(*left > 0 || is_overdue, "acknowledged in vain: {who} got {event:?} twice");
                tally.add(Count::Overdue, (*left == 0).into());
                *left = left.saturating_sub(1);
            }
        }
    }
}

/// A member begins a job only when the one before it of that key is done, or in its own hands.
fn check_key_order(world: &World, workers: &[Witness<'_>], careers: &Careers, tally: &mut Tally) {
    let key = |(app, number): (usize, usize)| world.apps[app].published[number].event.get("y");
    let receipts = || workers.iter().flat_map(|who| &who.subscription.work.receipts);
    for who in workers {
        for (at, (job, time)) in jobs(who).enumerate() {
            let mut earlier = careers.range((job.0, 0)..job).rev();
            let Some((&before, career)) = earlier.find(|&(&other, _)| key(other) == key(job))
            else {
                continue;
            };
            let is_its = |receipt: &&Receipt| receipt.event == before && receipt.at < time.end;
            let begun = jobs(who).take(at).filter(|&(other, _)| other == before).count();
            let is_in_hand = begun > who.subscription.work.receipts.iter().filter(is_its).count();
            assert!(
                is_in_hand
                    || career.is_dead
                    || receipts().filter(is_its).any(|receipt| receipt.is_done),
                "out of order: {who} got {job:?} at {:?}, before {before:?} was done",
                time.end
            );
            tally.add(Count::InKeyOrder, 1);
        }
    }
}

/// The jobs that a member has begun, and when.
fn jobs<'a>(who: &Witness<'a>) -> impl Iterator<Item = ((usize, usize), &'a Range<Duration>)> {
    let seen = who.subscription.seen.iter().zip(&who.subscription.seen_in);
    seen.filter_map(|(seen, time)| Some((seen.event()?, time)))
}

/// Each event came until it was acknowledged or a dead letter, or a member was told of a gap.
fn check_complete(world: &World, workers: &[Witness<'_>], careers: &Careers, tally: &mut Tally) {
    let founder = workers.iter().min_by_key(|who| who.subscription.life.start).unwrap();
    let version = &founder.subscription.versions[0];
    let told = witnesses(world)
        .filter(|who| who.subscription.is_worker() || who.subscription.role == Role::DeadLetters)
        .flat_map(|who| who.subscription.seen.iter().zip(&who.subscription.seen_in));
    let gaps = told.filter_map(|(seen, time)| match seen {
        Seen::Notice(Notice::Gap(gap)) => Some((gap, time.end)),
        _ => None,
    });
    let gaps: Vec<_> = gaps.collect();
    let is_spool = |gap: &Gap| gap.cause == GapCause::Damaged && gap.broker.is_none();
    let may_lack_filters =
        founder.subscription.settings.labelled && gaps.iter().any(|(gap, _)| is_spool(gap));
    let has_met = |run| workers.iter().any(|who| who.subscription.knows.contains_key(&run));
    for app in &world.apps {
        for (number, published) in app.published.iter().enumerate() {
            let career = careers.get(&(app.index, number));
            let is_owed = || {
                version.ready_at.unwrap() <= published.at
                    && !matching(version, published).is_empty()
                    && is_taken(app, published)
                    && !published.may_be_erased
                    && is_knowable(world, published, has_met)
                    // Without members, the subscription stays under the rule that it last had.
                    && access::always_receives(founder.app, Duration::ZERO, &published.event)
            };
            if career.is_some_and(|career| career.is_acknowledged || career.is_dead)
                || gaps.iter().any(|&(gap, at)| may_cover(world, gap, at, published))
                || !is_owed()
            {
                continue;
            }
            assert!(
                may_lack_filters,
                "job lost: nobody finished event {number} of app {}, published at {:?} through {:?}",
                app.index, published.at, published.offered_to,
            );
            tally.excuse(Exemption::FiltersLost);
        }
    }
}

/// The gap for a broker that was given up also stands for what it takes while it stays away.
fn may_cover(world: &World, gap: &Gap, read_at: Duration, published: &Published) -> bool {
    let is_named = |&run: &u64| gap.broker == Some(format!("b{}", world.host_of(run)));
    published.at <= read_at
        || gap.cause == GapCause::BrokerLost && published.offered_to.iter().any(is_named)
}
