//! Orders that take time, while their subscription's events go on.

use std::collections::VecDeque;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::http::Failure;

/// The fields of an `ok`, or the error.
pub type Outcome = Result<Value, Failure>;

/// Only the oldest is worked on, so they take effect in order.
#[derive(Default)]
pub struct Answers(VecDeque<(Option<u64>, BoxFuture<'static, Outcome>)>);

impl Answers {
    pub fn push(
        &mut self,
        order: Option<u64>,
        work: impl Future<Output = Outcome> + Send + 'static,
    ) {
        self.0.push_back((order, work.boxed()));
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Works on the oldest, and returns its order's id and outcome. Cancel-safe.
    pub async fn next(&mut self) -> Option<(Option<u64>, Outcome)> {
        let outcome = self.0.front_mut()?.1.as_mut().await;
        self.0.pop_front().map(|(order, _)| (order, outcome))
    }

    /// Gives up those that are left, and returns the ids of their orders.
    pub fn abandon(&mut self) -> Vec<Option<u64>> {
        self.0.drain(..).map(|(order, _)| order).collect()
    }
}
