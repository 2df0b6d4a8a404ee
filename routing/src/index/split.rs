//! The choice of an axis by which to divide a crowded bucket.
//!
//! Nothing is known of the events to come, so they are taken to lie where the filters' constants do.

use super::axis::{Axis, NO_RANK, Rank};
use super::terms::Terms;

/// The keyed axis by which to divide, among the weak ones or among the others.
///
/// One that nearly all rows have costs an event a single look-up, which decides it for all of them.
/// Such axes go first, from that with the fewest keys, so that a tenant or a topic is tested once
/// near the top and not in every bucket below. Then comes the one that spreads the most rows the
/// widest, with the fewest copies.
pub(super) fn best_keyed_axis(rows: &[&Terms<'_>], is_weak: bool) -> Option<Axis> {
    let mut keys = Vec::new();
    for keyed in rows.iter().flat_map(|terms| &terms.keyed).filter(|it| it.is_weak == is_weak) {
        keys.extend(keyed.keys().map(|key| (keyed.axis, key, keyed.keys().len())));
    }
    keys.sort_unstable();
    let axes = keys
        .chunk_by(|a, b| a.0 == b.0)
        .map(|keys| (keys[0].0, keys, keys.chunk_by(|a, b| a.1 == b.1).count() as f64));
    let common = axes.clone().filter(|(axis, keys, _)| {
        !axis.has_many_keys() && is_most(keys.iter().filter(|key| key.2 == 1).count(), rows.len())
    });
    best(common.map(|(axis, _, distinct)| (axis, -distinct))).or_else(|| {
        best(axes.map(|(axis, keys, distinct)| {
            // A list of n values is here n times, and is to count as one nth of a row.
            let rows: f64 = keys.iter().map(|&(.., len)| 1.0 / (len * len) as f64).sum();
            (axis, rows * distinct / (distinct + 1.0))
        }))
    })
}

/// The ranked axis on which the most rows are the most selective. `above` lists the axes of the
/// slabs that the bucket lies in.
pub(super) fn best_ranked_axis(rows: &[&Terms<'_>], above: &[Axis]) -> Option<Axis> {
    let mut ranges = Vec::new();
    for terms in rows {
        ranges.extend(terms.bounds.iter().map(|bound| {
            let ceiling = terms.floor(bound.axis.opposite()).saturating_neg();
            (bound.axis, terms.floor(bound.axis), ceiling)
        }));
    }
    ranges.sort_unstable();
    best(ranges.chunk_by(|a, b| a.0 == b.0).filter_map(|ranges| {
        let (axis, len) = (ranges[0].0, ranges.len());
        if len >= rows.len() && ranges[0].1 == ranges[len - 1].1 {
            return None;
        }
        let floors_within = |&(_, floor, ceiling): &(Axis, Rank, Rank)| {
            let below = ranges.partition_point(|range| range.1 < floor);
            ranges.partition_point(|range| range.1 <= ceiling).saturating_sub(below).max(1)
        };
        // About 2 for one-sided ranges, and up to `len` for narrow ones.
        let spread = (len * len) as f64 / ranges.iter().map(floors_within).sum::<usize>() as f64;
        // An event that passed a slab's floor has most likely passed all of the floors in it, so
        // a second division on that axis gains only what the ceilings reject.
        let uses = above.iter().filter(|&&used| used == axis).count();
        let gain = if uses == 0 { spread } else { (spread - 2.0).max(0.01) / uses as f64 };
        Some((axis, len as f64 * gain))
    }))
}

/// Whether most of the rows have a bound on `axis`.
pub(super) fn is_common(rows: &[&Terms<'_>], axis: Axis) -> bool {
    is_most(rows.iter().filter(|terms| terms.floor(axis) != NO_RANK).count(), rows.len())
}

fn is_most(part: usize, all: usize) -> bool {
    4 * part >= 3 * all
}

/// The lowest floor on `axis`, and one near the median that is above it, as far as they exist.
pub(super) fn slab_floors(rows: &[&Terms<'_>], axis: Axis) -> Vec<Rank> {
    let mut floors: Vec<Rank> = rows.iter().map(|terms| terms.floor(axis)).collect();
    floors.retain(|&floor| floor != NO_RANK);
    floors.sort_unstable();
    let median = floors[floors.len() / 2..].iter().find(|&&floor| floor > floors[0]);
    floors.first().into_iter().chain(median).copied().collect()
}

pub(super) fn best<T>(scored: impl Iterator<Item = (T, f64)>) -> Option<T> {
    scored.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(choice, _)| choice)
}
