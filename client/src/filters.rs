//! Changing the filters of a running subscription.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use bfsiena_model::Filter;
use bfsiena_wire::{SubscriptionId, Text};

use crate::shared::Handle;
use crate::{Client, Error};

/// Changes the filters of a [`Subscription`](crate::Subscription), also from another task.
///
/// The stream goes on without a gap: an event that matches both before and after a change arrives
/// once. Each change is sent at once and waits until every reachable broker has it. Events that
/// had already arrived are not matched again. A change that fails with [`Error::Disconnected`]
/// still takes effect when the client is connected again.
///
/// A change of a [durable](crate::Subscribe::durable) set is on disk when it returns, and holds for
/// all its members. Jobs that are in its backlog keep the ids that they matched.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let broker = bfsiena_broker::Broker::start(Default::default()).await?;
/// # let client = bfsiena_client::Client::connect(broker.in_process()).await?;
/// use bfsiena_client::Received;
///
/// let mut alerts = client.subscribe_set([(1, "price > 100"), (2, "price > 200")]).await?;
/// alerts.filters().add([(3, "symbol = 'ACME'")]).await?;
/// alerts.filters().remove([1]).await?;
///
/// client.publish(&serde_json::json!({ "symbol": "ACME", "price": 150 })).await?;
/// let Some(Received::Event(quote)) = alerts.next().await else { panic!("no event") };
/// assert_eq!(quote.filters(), [3]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Filters {
    pub(crate) handle: Arc<Handle>,
    pub(crate) id: SubscriptionId,
}

/// The outcome of subscribing, or of changing filters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ready {
    /// The brokers that did not answer in time. What is published there comes when they do. For a
    /// durable set, also those whose earlier events it had yet to match when the change took effect.
    pub unanswered: Vec<String>,
    /// The filters of a set that were not taken, by id.
    pub rejected: Vec<(u64, Error)>,
}

impl Filters {
    /// Makes this the only filter. In a set it gets the id 0.
    pub async fn replace(
        &self,
        filter: impl TryInto<Filter, Error: Into<Error>>,
    ) -> Result<Ready, Error> {
        let mut changes = Changes::adding([(0, filter)]);
        changes.require_all()?;
        let others = self.list().await?.into_iter().map(|(id, _)| id);
        changes.good.extend(others.filter(|&id| id != 0).map(|id| (id, None)));
        self.apply(changes, true).await
    }

    /// Adds filters to the set, each in place of any that has its id. Events name the ids that they
    /// match only in a subscription that was opened as a set.
    pub async fn add<F>(&self, filters: impl IntoIterator<Item = (u64, F)>) -> Result<Ready, Error>
    where
        F: TryInto<Filter, Error: Into<Error>>,
    {
        self.apply(Changes::adding(filters), false).await
    }

    /// Removes filters from the set. An id that is not in it is ignored.
    pub async fn remove(&self, ids: impl IntoIterator<Item = u64>) -> Result<Ready, Error> {
        let good = ids.into_iter().map(|id| (id, None)).collect();
        self.apply(Changes { good, bad: Vec::new() }, false).await
    }

    /// The filters, by ascending id. Those of a durable set are asked of its broker.
    pub async fn list(&self) -> Result<Vec<(u64, String)>, Error> {
        match self.handle.shared.with(|session| session.filters(self.id)) {
            Ok(filters) => Ok(filters),
            Err(name) => Client::new(self.handle.clone()).durable(&name).filters().await,
        }
    }

    /// With `is_single`, a refused filter fails the whole change.
    pub(crate) async fn apply(
        &self,
        Changes { good, bad }: Changes,
        is_single: bool,
    ) -> Result<Ready, Error> {
        let (shared, id) = (&self.handle.shared, self.id);
        let round = shared.with(|session| session.change(id, good))?;
        let _tidy = shared.afterwards(|session| session.forget_round(id, round));
        let mut ready = shared.until(|session, waker| session.poll_ready(id, round, waker)).await?;
        if is_single && let Some((_, error)) = ready.rejected.pop() {
            return Err(error);
        }
        ready.rejected.extend(bad);
        ready.rejected.sort_by_key(|&(id, _)| id);
        Ok(ready)
    }
}

impl fmt::Debug for Filters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filters").field("id", &self.id.0).finish()
    }
}

/// Filters to set or remove, and those that did not parse.
pub(crate) struct Changes {
    good: Vec<(u64, Option<Text>)>,
    bad: Vec<(u64, Error)>,
}

impl Changes {
    pub(crate) fn adding<F>(filters: impl IntoIterator<Item = (u64, F)>) -> Self
    where
        F: TryInto<Filter, Error: Into<Error>>,
    {
        let (mut good, mut bad) = (Vec::new(), Vec::new());
        for (id, filter) in filters {
            match filter.try_into() {
                Ok(filter) => good.push((id, Some(filter.text().into()))),
                Err(error) => bad.push((id, error.into())),
            }
        }
        Self { good, bad }
    }

    pub(crate) fn ids(&self) -> HashSet<u64> {
        self.good.iter().map(|(id, _)| *id).chain(self.bad.iter().map(|(id, _)| *id)).collect()
    }

    /// The text of the first filter that parsed.
    pub(crate) fn first(&self) -> Option<&str> {
        self.good.first()?.1.as_deref()
    }

    pub(crate) fn require_all(&mut self) -> Result<(), Error> {
        self.bad.pop().map_or(Ok(()), |(_, error)| Err(error))
    }
}
