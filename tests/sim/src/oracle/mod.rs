//! Checks what applications saw against plain evaluation of their filters and rules on what was
//! published. Each complaint begins with the name of the promise that was broken.

pub mod access;
pub mod durable;
pub mod groups;
pub mod requests;
pub mod samples;
pub mod snapshots;
pub mod streams;
pub mod watermarks;

use std::fmt;
use std::time::Duration;

use crate::app::{App, Published, Subscription, Version};
use crate::world::World;

/// A subscription with its application. It prints as the name that complaints use.
#[derive(Clone, Copy)]
pub struct Witness<'a> {
    pub app: &'a App,
    pub subscription: &'a Subscription,
}

impl fmt::Display for Witness<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Subscription { id, role, .. } = self.subscription;
        write!(f, "subscription {} ({role:?}) of app {}", id.0, self.app.index)
    }
}

pub fn witnesses(world: &World) -> impl Iterator<Item = Witness<'_>> + Clone {
    let apps = world.apps.iter();
    apps.flat_map(|app| {
        app.subscriptions.iter().map(move |subscription| Witness { app, subscription })
    })
}

/// The ids of the filters that an event matches.
pub fn matching(version: &Version, published: &Published) -> Vec<u64> {
    let filters = version.filters.iter().filter(|_| !published.is_watermark());
    filters.filter(|(_, filter)| filter.matches(&published.event)).map(|&(id, _)| id).collect()
}

/// Whether a subscription must get what `publisher` has published, or else a gap.
fn is_owed(world: &World, who: Witness<'_>, publisher: &App, published: &Published) -> bool {
    let Subscription { versions, settings, knows, .. } = who.subscription;
    let was_ready = |version: &Version| version.ready_at.is_some_and(|at| at <= published.at);
    let Some(in_force) = versions.iter().rposition(was_ready) else { return false };
    let is_wanted = || match published.is_watermark() {
        true => settings.watermarks,
        false => {
            versions[in_force..].iter().all(|version| !matching(version, published).is_empty())
                && access::always_receives(who.app, published.at, &published.event)
        }
    };
    is_knowable(world, published, |run| knows.contains_key(&run))
        && is_taken(publisher, published)
        && is_wanted()
}

/// Whether an edge has surely journalled it.
fn is_taken(publisher: &App, published: &Published) -> bool {
    !published.is_refused && access::is_surely_allowed(publisher, published)
}

/// Nobody can tell of a journal that came and went while it was out of reach.
fn is_knowable(world: &World, published: &Published, has_met: impl Fn(u64) -> bool) -> bool {
    published.offered_to.last().is_some_and(|&run| has_met(run) || world.has_journal_of(run))
}

/// Whether something happened after all faults had healed and the network had fallen quiet.
fn is_at_peace(world: &World, at: Duration) -> bool {
    world.peace_since.is_some_and(|since| since <= at)
}
