//! What a pipeline leaves to the one that goes on from it, and which of that still fits.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::plan::{Node, Op};
use crate::{BoxError, Plan};

const OF_ANOTHER: &str =
    "it belongs to a different pipeline; use another folder, or remove this one to start afresh";

/// A checkpoint. A reader skips the fields that it does not know.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Legacy {
    /// The pipeline that it belongs to, as a pipeline file.
    pub(crate) shape: String,
    /// The names behind the bits of [`Via`](crate::engine::Via).
    pub(crate) trails: Vec<String>,
    /// One for each step that keeps anything, in their order.
    pub(crate) parts: Vec<ByteBuf>,
    /// Whose each part is. A checkpoint without them has no part for a [`Role::Merge`] or
    /// a [`Role::Sending`].
    #[serde(default)]
    pub(crate) owners: Vec<Owner>,
}

/// An operator's name, and what one of its steps keeps.
pub(crate) type Owner = (String, Role);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Role {
    /// Where a subscription stands.
    Position,
    /// What has been made of the events so far.
    State,
    /// Events that wait to be put in the order of their `$time`.
    Merge,
    /// How far results have been delivered, or a queue's messages acknowledged.
    Delivery,
    /// What a [`Sink`](crate::Sink) saves.
    Sending,
}

impl Role {
    /// Whether it is kept only where checkpoints are.
    pub fn needs_folder(self) -> bool {
        matches!(self, Self::Delivery | Self::Sending)
    }
}

/// A legacy, divided among the steps of its heir.
#[derive(Default)]
pub(crate) struct Shares {
    parts: BTreeMap<Owner, VecDeque<ByteBuf>>,
    /// The sources that go on, although an operator behind them starts with nothing.
    pub disturbed: BTreeSet<String>,
    /// The operators whose state is of no use any more.
    pub dropped: Vec<String>,
}

impl Shares {
    /// The next part of an operator's.
    pub fn take(&mut self, owner: &Owner) -> Option<ByteBuf> {
        self.parts.get_mut(owner)?.pop_front()
    }
}

impl Legacy {
    /// Divides it among the `steps` of `plan`. Unless that `may_differ`, it must be the same
    /// pipeline.
    pub(crate) fn divide(
        self,
        plan: &Plan,
        steps: &[Owner],
        may_differ: bool,
    ) -> Result<Shares, BoxError> {
        let Self { shape: old_shape, parts, mut owners, .. } = self;
        let old = Plan::from_toml_unchecked(&old_shape).ok();
        // Another version may have spelt the same plan differently.
        let new_shape = shape(plan);
        let is_same = old_shape == new_shape || old.as_ref().map(shape) == Some(new_shape);
        if is_same && owners.is_empty() {
            let has_part = |(_, role): &&Owner| !matches!(role, Role::Merge | Role::Sending);
            owners = steps.iter().filter(has_part).cloned().collect();
        }
        let mut shares = Shares::default();
        let is_whole = owners.len() == parts.len();
        for (owner, part) in owners.into_iter().zip(parts) {
            shares.parts.entry(owner).or_default().push_back(part);
        }
        match old {
            _ if is_same && is_whole => Ok(shares),
            Some(old) if may_differ && !is_same => Ok(adapt(shares, &old, plan)),
            _ => Err(OF_ANOTHER.into()),
        }
    }
}

/// What must be the same for one pipeline to go on from all of another's checkpoint.
pub(super) fn shape(plan: &Plan) -> String {
    let mut plan = plan.with_times_spelt_out();
    plan.state_limit = None;
    plan.nodes.iter_mut().for_each(|node| forget_start_and_address(&mut node.op));
    plan.to_toml()
}

fn forget_start_and_address(op: &mut Op) {
    match op {
        Op::Subscribe { since, .. } => *since = None,
        // A new address or password must not cost the windows what has been acknowledged.
        Op::Consume { endpoint, .. } | Op::Produce { endpoint } => endpoint.settings.clear(),
        _ => {}
    }
}

/// Keeps the shares that fit a plan which has changed.
fn adapt(mut shares: Shares, old: &Plan, new: &Plan) -> Shares {
    let mut fitting = fitting(old, new, &BTreeSet::new());
    let feeds_unfit = |source: &Node, fitting: &BTreeSet<&str>| {
        new.downstream(source).any(|node| node.op.has_state() && !fitting.contains(&*node.name))
    };
    // History makes the missing state again, and then must not count twice in the rest.
    let rewound: BTreeSet<_> = (new.nodes.iter())
        .filter(|node| matches!(node.op, Op::Subscribe { since: Some(_), .. }))
        .filter_map(|source| feeds_unfit(source, &fitting).then_some(&*source.name))
        .collect();
    fitting = self::fitting(old, new, &rewound);

    let fits = |(name, role): &Owner| {
        let Some((before, after)) = old.node(name).zip(new.node(name)) else { return false };
        match (role, after.op.clock()) {
            _ if rewound.contains(name.as_str()) => false,
            (Role::Position, _) => group(before) == group(after),
            (Role::Delivery, _) => {
                before.op.kind() == after.op.kind() && file(before) == file(after)
            }
            (Role::Sending, _) => connector(before) == connector(after),
            (_, Some(_)) => timing(old, before) == timing(new, after),
            _ => fitting.contains(name.as_str()),
        }
    };
    shares.parts.retain(|owner, _| fits(owner));
    let sources = new.nodes.iter().filter(|node| node.op.is_source());
    let disturbed = sources.filter(|source| feeds_unfit(source, &fitting));
    shares.disturbed = disturbed.map(|source| source.name.clone()).collect();
    let holders = old.nodes.iter().filter(|node| node.op.has_state());
    let kept = |name: &String| shares.parts.contains_key(&(name.clone(), Role::State));
    shares.dropped = holders.map(|node| node.name.clone()).filter(|name| !kept(name)).collect();
    shares
}

/// The nodes of `new` that do what they did in `old`, to the same events.
fn fitting<'a>(old: &Plan, new: &'a Plan, rewound: &BTreeSet<&str>) -> BTreeSet<&'a str> {
    let essence = |plan: &Plan, node: &Node| {
        let mut op = node.op.clone();
        forget_start_and_address(&mut op);
        if let Op::Subscribe { clock, .. } | Op::Consume { clock, .. } = &mut op {
            *clock = crate::plan::Clock { time: clock.time.clone(), ..Default::default() };
        }
        // It leaves out the attributes that nothing behind it reads.
        let needs = matches!(op, Op::FlatMap { .. }).then(|| plan.needs_after(node));
        (op, node.from.clone(), needs, timing(plan, node))
    };
    let mut fitting = BTreeSet::new();
    for node in new.order().into_iter().map(|at| &new.nodes[at]) {
        let is_same = old.node(&node.name).is_some_and(|it| essence(old, it) == essence(new, node));
        let inputs_fit = node.inputs().all(|input| fitting.contains(input));
        if is_same && inputs_fit && !rewound.contains(&*node.name) {
            fitting.insert(&*node.name);
        }
    }
    fitting
}

/// All that decides which kind of clock a source has, and what its times mean.
fn timing(plan: &Plan, node: &Node) -> (Option<Vec<String>>, Option<String>, bool) {
    let clock = node.op.clock();
    let is_in_order = match &node.op {
        Op::Subscribe { until, clock, .. } => until.is_none() || clock.lateness.is_some(),
        Op::Consume { clock, .. } => !clock.time.is_empty() || plan.needs_time_of(node),
        _ => false,
    };
    (clock.map(|clock| clock.time.clone()), plan.time_zone.clone(), is_in_order)
}

fn group(node: &Node) -> Option<&str> {
    if let Op::Subscribe { group, .. } = &node.op { group.as_deref() } else { None }
}

fn connector(node: &Node) -> Option<&str> {
    if let Op::Produce { endpoint } = &node.op { Some(&endpoint.connector) } else { None }
}

fn file(node: &Node) -> Option<&std::path::Path> {
    if let Op::Write { file, .. } = &node.op { Some(file) } else { None }
}
