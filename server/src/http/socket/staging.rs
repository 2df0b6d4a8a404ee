//! The text of filters, from the messages that bring it until the broker has it.
//!
//! A set that begins in the past must be whole before it starts, or its later filters would miss
//! that history. So one that is too large for a message is staged first, and not added afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::http::publish::parsing;
use crate::http::{Code, Failure};

/// What the staged filters and the unanswered changes of one socket may weigh together.
const BUDGET_BYTES: usize = 128 << 20;
/// What a filter or a removed id weighs apart from its text.
const ENTRY_BYTES: usize = 48;
const ORDER_BYTES: usize = 1 << 10;

/// A part of a socket's budget, which is given back when this is dropped.
pub type Share = OwnedSemaphorePermit;

/// Filters by id, not yet parsed.
pub struct Texts {
    pub filters: BTreeMap<u64, String>,
    pub share: Share,
}

pub struct Staging {
    budget: Arc<Semaphore>,
    /// How many `stage` orders have been taken, and their filters.
    staged: Option<(u64, Texts)>,
}

impl Staging {
    pub fn new() -> Self {
        Self { budget: Arc::new(Semaphore::new(BUDGET_BYTES)), staged: None }
    }

    /// Keeps filters for the next order that takes a set. A failure drops the earlier ones too.
    pub async fn stage(&mut self, json: &str) -> Result<(), Failure> {
        let (count, earlier) = self.staged.take().unzip();
        self.staged = Some((count.unwrap_or(0) + 1, self.join(earlier, json).await?));
        Ok(())
    }

    /// An order's own filters and the staged ones. The order says how many `stage` orders it has
    /// sent, so that one that has failed cannot leave a set short without a word.
    pub async fn complete(&mut self, stages: u64, json: &str) -> Result<Texts, Failure> {
        let (count, earlier) = self.staged.take().unzip();
        let count = count.unwrap_or(0);
        if count != stages {
            let message = format!("`stages` is {stages}, but the socket has taken {count}");
            return Err(Failure::bad_request(message));
        }
        self.join(earlier, json).await
    }

    pub fn clear(&mut self) {
        self.staged = None;
    }

    /// Reads the ids of filters to remove.
    pub async fn ids(&self, json: &str) -> Result<(Vec<u64>, Share), Failure> {
        let ids: Vec<u64> = decode(json, "an array of ids").await?;
        let share = self.share(ids.len() * ENTRY_BYTES)?;
        Ok((ids, share))
    }

    pub fn share(&self, size_bytes: usize) -> Result<Share, Failure> {
        let weight = u32::try_from(ORDER_BYTES + size_bytes).unwrap_or(u32::MAX);
        self.budget.clone().try_acquire_many_owned(weight).map_err(|_| {
            let limit = BUDGET_BYTES >> 20;
            let message = format!("a socket has at most {limit} MiB of filters under way");
            Failure::new(Code::OverLimit, message)
        })
    }

    async fn join(&self, earlier: Option<Texts>, json: &str) -> Result<Texts, Failure> {
        let filters: BTreeMap<u64, String> =
            decode(json, "an object of filters under whole numbers from 0").await?;
        let share = self.share(filters.values().map(|text| ENTRY_BYTES + text.len()).sum())?;
        let Some(mut texts) = earlier else { return Ok(Texts { filters, share }) };
        texts.filters.extend(filters);
        texts.share.merge(share);
        Ok(texts)
    }
}

async fn decode<T>(json: &str, expected: &'static str) -> Result<T, Failure>
where
    T: DeserializeOwned + Send + 'static,
{
    let json = json.to_owned();
    let refuse = move |error| Failure::bad_request(format!("`filters` is {expected}: {error}"));
    parsing(json.len(), move || serde_json::from_str(&json).map_err(refuse)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_budget_is_shared_and_comes_back() {
        let mut staging = Staging::new();
        let most = staging.share(BUDGET_BYTES - 3 * ORDER_BYTES).unwrap();
        staging.stage(r#"{"1":"a"}"#).await.unwrap();
        let refusal = staging.stage(r#"{"2":"b"}"#).await.unwrap_err();
        assert!(refusal.message().contains("128 MiB"));
        assert!(staging.complete(2, "{}").await.is_err());
        drop(most);
        assert_eq!(staging.budget.available_permits(), BUDGET_BYTES);
    }
}
