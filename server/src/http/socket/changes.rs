//! Changes the filters of a running subscription, while its events go on.

use bfsiena_client::Filters;
use serde_json::json;

use super::answers::Outcome;
use super::set;
use super::staging::{Share, Texts};
use crate::http::Failure;

/// Each holds a share of its socket's budget, which bounds the queue.
pub enum Change {
    Add { texts: Texts, is_partial: bool },
    Remove(Vec<u64>, Share),
    Replace(String, Share),
}

impl Change {
    pub async fn apply(self, filters: Filters, is_set: bool) -> Outcome {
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
