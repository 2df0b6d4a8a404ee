//! Changes the filters of a running subscription, while its events go on.

use std::collections::VecDeque;

use bfsiena_client::Filters;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::set;
use super::staging::{Share, Texts};
use crate::http::Failure;

/// Each holds a share of its socket's budget, which bounds the queue.
pub enum Change {
    Add { texts: Texts, is_partial: bool },
    Remove(Vec<u64>, Share),
    Replace(String, Share),
}

/// The fields of an `ok`, or the error.
type Outcome = Result<Value, Failure>;

/// They are made one at a time, so that they apply in order and each gets its own rejections.
pub struct Changes {
    filters: Filters,
    is_set: bool,
    queue: VecDeque<(Option<u64>, BoxFuture<'static, Outcome>)>,
}

impl Changes {
    pub fn new(filters: Filters, is_set: bool) -> Self {
        Self { filters, is_set, queue: VecDeque::new() }
    }

    pub fn push(&mut self, order: Option<u64>, change: Change) {
        self.queue.push_back((order, change.apply(self.filters.clone(), self.is_set).boxed()));
    }

    /// Works on the oldest change, and returns its order's id and outcome. Cancel-safe.
    pub async fn next(&mut self) -> Option<(Option<u64>, Outcome)> {
        let outcome = self.queue.front_mut()?.1.as_mut().await;
        self.queue.pop_front().map(|(order, _)| (order, outcome))
    }

    /// Gives up the changes that are left, and returns the ids of their orders.
    pub fn abandon(&mut self) -> Vec<Option<u64>> {
        self.queue.drain(..).map(|(order, _)| order).collect()
    }
}

impl Change {
    async fn apply(self, filters: Filters, is_set: bool) -> Outcome {
        let ready = match self {
            Self::Replace(filter, _share) => filters.replace(filter).await?,
            _ if !is_set => {
                let message = "the subscription has one filter; subscribe with `filters`";
                return Err(Failure::bad_request(message));
            }
            Self::Add { texts, is_partial } => return set::add(&filters, texts, is_partial).await,
            Self::Remove(ids, _share) => filters.remove(ids).await?,
        };
        Ok(json!({ "unanswered": ready.unanswered }))
    }
}
