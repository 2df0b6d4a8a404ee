//! A view's stream makes sense key by key, and it ends with the latest event of each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bfsiena_client::{LeftReason, Notice};

use super::{Witness, access, is_owed, is_taken, matching, witnesses};
use crate::app::{App, Kind, Published, Role, Seen};
use crate::tally::{Count, Exemption, Tally};
use crate::world::{Host, World};

/// One key, which belongs to one publisher.
struct Key<'a> {
    publisher: &'a App,
    /// The numbers of its events.
    numbers: Vec<usize>,
}

/// The number of the event that stands for each key.
type Rows = BTreeMap<String, usize>;

pub fn check(world: &World, tally: &mut Tally) {
    let mut keys = BTreeMap::new();
    for publisher in &world.apps {
        let events = publisher.published.iter().enumerate().filter(|(_, p)| !p.is_watermark());
        for (number, published) in events {
            let key = keys.entry(key_of(published));
            key.or_insert(Key { publisher, numbers: Vec::new() }).numbers.push(number);
        }
    }
    for who in witnesses(world).filter(|who| who.subscription.role == Role::View) {
        if !who.subscription.snapshot.is_answered && who.subscription.gaps() > 0 {
            tally.excuse(Exemption::StaleAfterGap);
            continue;
        }
        let rows = follow(world, who, &keys, tally);
        if who.subscription.is_dropped {
            continue;
        }
        if who.subscription.gaps() == 0 {
            check_live(world, who);
        }
        for (name, key) in &keys {
            let held = rows.get(name).copied();
            tally.add(Count::RowsCompared, 1);
            if !key.is_right(who, held) {
                let exemption = key.exemption(world, who, held).unwrap_or_else(|| {
                    panic!("stale view: {who} ends with {held:?} for {name}: {}", key.history(held))
                });
                tally.excuse(exemption);
            }
        }
    }
}

/// Builds the rows as an application would, from the events and the `left` notices.
fn follow(
    world: &World,
    who: Witness<'_>,
    keys: &BTreeMap<String, Key<'_>>,
    tally: &mut Tally,
) -> Rows {
    let (mut rows, mut newest) = (Rows::new(), Rows::new());
    for (seen, time) in who.subscription.seen.iter().zip(&who.subscription.seen_in) {
        match seen {
            &Seen::Event { publisher, number, has_entered, .. } => {
                let published = &world.apps[publisher].published[number];
                let name = key_of(published);
                let is_new = rows.insert(name.clone(), number).is_none();
                assert!(
                    has_entered == is_new && published.kind != Kind::Deletion,
                    "confused view: {who} got {seen:?}"
                );
                let before = newest.insert(name, number);
                if before >= Some(number) {
                    // A view forgets a key that has left, and so cannot tell that a copy is outdated.
                    let is_older = Some(published.at) < who.subscription.snapshot.live_since;
                    assert!(
                        has_entered && published.may_be_resent && is_older,
                        "confused view: {who} got {seen:?} after {before:?}"
                    );
                    tally.excuse(Exemption::KeyGoesBack);
                }
            }
            Seen::Notice(Notice::Left { key, reason, .. }) => {
                let number = rows.remove(key);
                let is_due = |&number: &usize| keys[key].may_leave(number, *reason, time.end);
                assert!(
                    number.as_ref().is_some_and(is_due),
                    "confused view: {who} got {seen:?} while it held {number:?}"
                );
                tally.add(Count::KeysLeft, 1);
            }
            &Seen::Notice(Notice::SnapshotEnd { events, .. }) => {
                assert!(events as usize == rows.len(), "confused view: {who} got {seen:?}");
            }
            _ => {}
        }
    }
    rows
}

/// No event is missing that was published once the snapshot had been read.
fn check_live(world: &World, who: Witness<'_>) {
    let delivered: BTreeSet<_> = who.subscription.seen.iter().filter_map(Seen::event).collect();
    let live_since = who.subscription.snapshot.live_since.unwrap();
    for app in &world.apps {
        for (number, published) in app.published.iter().enumerate() {
            assert!(
                published.at <= live_since
                    || published.kind == Kind::Deletion
                    || published.may_be_erased
                    || delivered.contains(&(app.index, number))
                    || !is_owed(world, who, app, published),
                "silent loss: {who} never got event {number} of app {}, published at {:?}",
                app.index,
                published.at
            );
        }
    }
}

impl Key<'_> {
    fn event(&self, number: usize) -> &Published {
        &self.publisher.published[number]
    }

    /// The last event that was surely taken, and all later ones, which may have been. `None`
    /// stands for no event at all.
    fn candidates(&self) -> Vec<Option<usize>> {
        let is_sure = |&number: &usize| {
            is_taken(self.publisher, self.event(number)) && !self.event(number).may_be_erased
        };
        let last_sure = self.numbers.iter().rposition(is_sure);
        let may_be_taken = |&&number: &&usize| {
            let Published { at, event, .. } = self.event(number);
            access::may_publish(self.publisher, *at..Duration::MAX, event)
        };
        let later = self.numbers[last_sure.unwrap_or(0)..].iter().filter(may_be_taken);
        later.copied().map(Some).chain(last_sure.is_none().then_some(None)).collect()
    }

    /// Every time to live is over when a run ends.
    fn is_right(&self, who: Witness<'_>, held: Option<usize>) -> bool {
        let is_row = |&number: &usize| {
            let published = self.event(number);
            !matches!(published.kind, Kind::Deletion | Kind::Expiring(_))
                && !matching(&who.subscription.versions[0], published).is_empty()
                && access::always_receives(who.app, who.subscription.life.end, &published.event)
        };
        self.candidates().into_iter().any(|latest| latest.filter(is_row) == held)
    }

    fn may_leave(&self, number: usize, reason: LeftReason, now: Duration) -> bool {
        let held = self.event(number);
        let later = self.numbers.iter().filter(|&&later| later > number);
        let mut later = later.map(|&later| self.event(later)).filter(|later| later.at <= now);
        match reason {
            LeftReason::Expired => matches!(held.kind, Kind::Expiring(ttl) if held.at + ttl <= now),
            LeftReason::Deleted => later.any(|later| later.kind == Kind::Deletion),
            _ => later.any(|later| later.kind != Kind::Deletion),
        }
    }

    /// Why a view is known to be able to end with this wrong row, or with none.
    fn exemption(&self, world: &World, who: Witness<'_>, held: Option<usize>) -> Option<Exemption> {
        let subscription = who.subscription;
        let candidates: Vec<_> = self.candidates().into_iter().flatten().collect();
        let runs = |number: &usize| self.event(*number).offered_to.iter().copied();
        let is_lost = |number: &usize| {
            self.event(*number).may_be_erased || runs(number).any(|run| !world.has_journal_of(run))
        };
        let was_left_out = |number: &usize| {
            let is_asked =
                |run| subscription.snapshot.brokers.contains(&format!("b{}", world.host_of(run)));
            Some(self.event(*number).at) <= subscription.snapshot.live_since
                && !runs(number).all(is_asked)
        };
        let all_runs: BTreeSet<_> = self.numbers.iter().flat_map(runs).collect();
        let hosts: BTreeSet<_> = all_runs.iter().map(|&run| world.host_of(run)).collect();
        let was_left_behind = |&old: &usize| {
            hosts.len() > 1
                && (self.event(old).at < world.first_whole_at
                    || hosts.iter().any(|&host| may_miss_move(world, host)))
        };
        let has_ended =
            |&number: &usize| matches!(self.event(number).kind, Kind::Deletion | Kind::Expiring(_));
        let rules = who.app.rules_between(subscription.life.start, Duration::MAX);
        if subscription.gaps() > 0 {
            Some(Exemption::StaleAfterGap)
        } else if rules.iter().any(|other| other.receive != rules[0].receive) {
            Some(Exemption::StaleAfterNewRule)
        } else if held.as_ref().map_or(candidates.iter().any(is_lost), is_lost) {
            Some(Exemption::TableLost)
        } else if candidates.iter().any(was_left_out) {
            Some(Exemption::BrokerUnknown)
        } else if held.as_ref().is_some_and(was_left_behind) {
            Some(Exemption::MoveMissed)
        } else if held.is_some_and(|old| runs(&old).count() > 1) && candidates.iter().any(has_ended)
        {
            Some(Exemption::CopyOutlivesKey)
        } else {
            None
        }
    }

    fn history(&self, held: Option<usize>) -> String {
        let describe = |&number: &usize| {
            let Published { event, kind, at, offered_to, is_refused, .. } = self.event(number);
            let x = event.get("x").unwrap();
            format!(
                "\n  {number}: {kind:?}, x {x}, {at:?}, runs {offered_to:?}, refused {is_refused}"
            )
        };
        let from = self.numbers.partition_point(|&number| held.is_none_or(|held| number < held));
        self.numbers[from.min(self.numbers.len().saturating_sub(4))..]
            .iter()
            .map(describe)
            .collect()
    }
}

/// Whether a broker may not have heard or told of a key's move, or could not act on it.
fn may_miss_move(world: &World, host: usize) -> bool {
    let Host { config, has_had_bad_disk, .. } = &world.hosts[host];
    world.has_restarted(host) || *has_had_bad_disk || world.longest_outage >= config.give_up_after
}

/// As JSON, which is how a `left` notice names it.
fn key_of(published: &Published) -> String {
    published.event.get("key").unwrap().to_string()
}
