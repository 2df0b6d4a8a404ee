//! Streams, and the operators that need no key.

mod chain;
mod wiring;

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

pub use self::chain::{Chain, Plain};
use self::chain::{FlatMap, Map};
pub(crate) use self::wiring::{Outlet, Site, Tap};
use crate::checkpoint::Role;
use crate::engine::{Bundle, Meta, Slot};
use crate::{Key, Keyed, ReportKind, Row, Time};

/// Values of one type on their way through a [`Pipeline`](crate::Pipeline). Each has an event
/// time, which the operators carry along.
///
/// Like an iterator, it has its stateless operators in its type, and they become one loop. Their
/// closures are called on all cores and in any order, but the results keep the order of the input.
///
/// ```
/// let pipeline = bfsiena_stream::Pipeline::new("squares");
/// let squares = pipeline.iter(1..=6).stream().filter(|n| n % 2 == 0).map(|n| n * n).collect();
/// pipeline.run()?;
/// assert_eq!(squares.take(), [4, 16, 36]);
/// # Ok::<(), bfsiena_stream::Error>(())
/// ```
#[must_use = "a stream does nothing until it ends in a sink"]
pub struct Stream<T, C: Chain<T> = Plain> {
    pub(crate) site: Site,
    pub(crate) tap: Tap<T, C>,
}

impl<T: Send + 'static, C: Chain<T>> Stream<T, C> {
    /// Names the last operator, for errors, reports and statistics.
    pub fn named(self, name: &str) -> Self {
        let (mut graph, node) = (self.site.graph.lock(), self.site.port.node);
        if graph.vertices.iter().enumerate().any(|(at, other)| at != node && other.name == name) {
            graph.refuse(Some(node), format_args!("another operator is named `{name}`"));
        }
        graph.vertices[node].name = name.into();
        drop(graph);
        self
    }

    /// Keeps the values that pass a test. On a subscription, prefer
    /// [`matching`](crate::Input::matching), which keeps the others off the network.
    pub fn filter<F>(self, test: F) -> Stream<T, impl Chain<T>>
    where
        F: Fn(&T) -> bool + Send + Sync + 'static,
    {
        self.enter("filter").fuse_flat(move |value| test(&value).then_some(value))
    }

    /// Makes one value of each.
    pub fn map<U, F>(self, map: F) -> Stream<U, impl Chain<U>>
    where
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        self.enter("map").fuse(map)
    }

    /// Makes any number of values of each. An `Option` makes none or one.
    pub fn flat_map<I: IntoIterator, F>(self, map: F) -> Stream<I::Item, impl Chain<I::Item>>
    where
        F: Fn(T) -> I + Send + Sync + 'static,
    {
        self.enter("flat_map").fuse_flat(map)
    }

    /// Shows each value to a closure.
    pub fn peek<F>(self, look: F) -> Stream<T, impl Chain<T>>
    where
        F: Fn(&T) + Send + Sync + 'static,
    {
        self.enter("peek").fuse(move |value| {
            look(&value);
            value
        })
    }

    /// Groups the values by key. Each key has a state of its own in the operator that follows.
    pub fn key_by<K: Key, F>(self, key: F) -> Keyed<K, T, impl Chain<(K, T)>>
    where
        F: Fn(&T) -> K + Send + Sync + 'static,
    {
        Keyed(self.enter("key_by").fuse(move |value| (key(&value), value)))
    }

    /// Deals the values in turn to this many copies of the operator that follows. The key is the
    /// number of the copy.
    pub fn shuffle(self, copies: usize) -> Keyed<usize, T> {
        Keyed(self.enter("shuffle").ordered(Role::State, 0, move |turn: &mut usize, input, _| {
            Ok(input.map(|value| (std::mem::replace(turn, (*turn + 1) % copies.max(1)), value)))
        }))
    }

    /// Gives every value to each of this many copies of the operator that follows. The key is the
    /// number of the copy.
    pub fn broadcast(self, copies: usize) -> Keyed<usize, T, impl Chain<(usize, T)>>
    where
        T: Clone,
    {
        let copy = move |value| std::iter::repeat_n(value, copies.max(1)).enumerate();
        Keyed(self.enter("broadcast").fuse_flat(copy))
    }

    /// Ends the stream after this many values. A pipeline ends when all its streams have.
    pub fn limit(self, count: u64) -> Stream<T> {
        self.enter("limit").ordered(Role::State, count, |left, mut bundle, _| {
            bundle.records.truncate((*left).try_into().unwrap_or(usize::MAX));
            *left -= bundle.records.len() as u64;
            if *left == 0 {
                bundle.progress.watermark = Time::END;
            }
            Ok(bundle)
        })
    }

    /// The values of both streams. Its watermark is the lower of theirs.
    pub fn union(mut self, mut other: Stream<T, impl Chain<T>>) -> Stream<T> {
        Site::enter_all("union", &mut [&mut self.site, &mut other.site]);
        self.boxed().merge(vec![other.boxed()])
    }

    /// Sends each value to the one stream whose number `choose` gives, and drops it if there is
    /// no such stream.
    pub fn branch<const N: usize, F>(self, choose: F) -> [Stream<T>; N]
    where
        F: Fn(&T) -> usize + Send + Sync + 'static,
    {
        let ports = (0..N).map(|number| number.to_string()).collect();
        let mut streams = self.enter("branch").route(ports, choose).into_iter();
        std::array::from_fn(|_| streams.next().expect("there is a stream for each port"))
    }

    /// Several streams, each with all the values.
    pub fn tee<const N: usize>(self) -> [Stream<T>; N]
    where
        T: Clone,
    {
        let mut streams = self.copies(N).into_iter();
        std::array::from_fn(|_| streams.next().expect("there is a stream for each copy"))
    }

    /// The same stream with a plain type, for a variable or a loop. It ends the fused loop, which
    /// costs one pass over each bundle.
    pub fn boxed(self) -> Stream<T> {
        let Self { site, tap } = self;
        let same = (&tap.slot as &dyn Any).downcast_ref::<Slot<Bundle<T>>>();
        let slot = same.copied().filter(|_| C::IS_EMPTY).unwrap_or_else(|| {
            let mut graph = site.graph.lock();
            let (slot, flow) = (graph.slot(), site.port.flow.clone());
            graph.parallel(site.port.node, move |epoch| {
                let bundle = tap.take(epoch);
                // A chain that filters or flattens has an edge of its own, which is timed from here.
                if !epoch.trace.has_passed(&flow) {
                    epoch.trace.pass(&flow, bundle.records.len());
                }
                epoch.put(slot, bundle);
                Ok(())
            });
            slot
        });
        Stream { site, tap: Tap { slot, chain: Plain } }
    }

    pub(crate) fn fuse<U, F>(self, map: F) -> Stream<U, Map<C, F, T>>
    where
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        let Self { site, tap: Tap { slot, chain } } = self;
        let chain = Map { before: chain, map, node: site.port.node, between: PhantomData };
        Stream { site, tap: Tap { slot, chain } }
    }

    pub(crate) fn fuse_flat<I: IntoIterator, F>(self, map: F) -> Stream<I::Item, FlatMap<C, F, T>>
    where
        F: Fn(T) -> I + Send + Sync + 'static,
    {
        let Stream { site, tap: Tap { slot, chain: map } } = self.fuse(map);
        let site = site.with_new_flow();
        let chain = FlatMap { map, flow: site.port.flow.clone() };
        Stream { site, tap: Tap { slot, chain } }
    }

    pub(crate) fn route(
        self,
        ports: Vec<String>,
        choose: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Vec<Stream<T>> {
        let Self { site, tap } = self;
        let (streams, outlets) = site.ports(ports);
        site.graph.lock().parallel(site.port.node, move |epoch| {
            let mut shares: Vec<Vec<(Meta, T)>> = outlets.iter().map(|_| Vec::new()).collect();
            let progress = tap.each(epoch.take(tap.slot), |meta, value| {
                if let Some(share) = shares.get_mut(choose(&value)) {
                    share.push((meta, value));
                }
            });
            for (outlet, records) in outlets.iter().zip(shares) {
                outlet.put(epoch, Bundle { records, progress });
            }
            Ok(())
        });
        streams
    }

    pub(crate) fn copies(self, count: usize) -> Vec<Stream<T>>
    where
        T: Clone,
    {
        if count == 1 {
            return vec![self.boxed()];
        }
        let Self { site, tap } = self;
        let mut graph = site.graph.lock();
        let slots: Vec<Slot<Bundle<T>>> = (0..count).map(|_| graph.slot()).collect();
        let copy = |&slot| Stream { site: site.clone(), tap: Tap { slot, chain: Plain } };
        let streams = slots.iter().map(copy).collect();
        graph.parallel(site.port.node, move |epoch| {
            let copies = std::iter::repeat_n(tap.take(epoch), count);
            slots.iter().zip(copies).for_each(|(&slot, bundle)| epoch.put(slot, bundle));
            Ok(())
        });
        streams
    }
}

impl<C: Chain<Row>> Stream<Row, C> {
    /// Reads each event as a type of the application's. One that does not fit is reported.
    pub fn parse<T: DeserializeOwned + Send + 'static>(self) -> Stream<T> {
        self.enter("parse").parallel(|Bundle { records: rows, progress }, epoch| {
            let mut records = Vec::with_capacity(rows.len());
            for (meta, row) in rows {
                match row.deserialize() {
                    Ok(value) => records.push((meta, value)),
                    Err(error) => {
                        epoch.tally(ReportKind::Rejected, 1, || format!("{error}: {}", row.brief()))
                    }
                }
            }
            Ok(Bundle { records, progress })
        })
    }
}

impl<T, C: Chain<T>> fmt::Debug for Stream<T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = self.site.graph.lock();
        f.debug_tuple("Stream").field(&graph.vertices[self.site.port.node].name).finish()
    }
}
