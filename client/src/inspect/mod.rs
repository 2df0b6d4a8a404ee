//! Questions that take every broker to answer. They serve the command line and the console.

mod explain;

use std::time::Duration;

use bfsiena_wire::status::{self, DurableRequest, Status};
pub use bfsiena_wire::status::{MemberStatus, SubscriptionStatus};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::task::JoinSet;

pub use self::explain::{Diagnosis, explain};
use crate::{Client, Error};

/// How long each broker has to answer.
const DEADLINE: Duration = Duration::from_secs(5);

/// All subscriptions within reach.
#[derive(Debug, Default)]
pub struct Subscriptions {
    /// By broker, and at most 10,000 of each.
    pub list: Vec<SubscriptionStatus>,
    /// The brokers that did not answer.
    pub unanswered: Vec<String>,
}

/// Lists the subscriptions of the whole network, or without the right `status`, the user's durable ones.
pub async fn subscriptions(client: &Client) -> Result<Subscriptions, Error> {
    list(client, "null").await
}

/// The same for the durable ones alone, so that others do not count towards the limit.
pub async fn durables(client: &Client) -> Result<Subscriptions, Error> {
    let mut found = list(client, status::ONLY_DURABLE).await?;
    // A broker of an earlier release ignores the argument.
    found.list.retain(|subscription| subscription.durable);
    Ok(found)
}

/// Whether a broker that answers is the home of this durable subscription. Without `user` it is
/// the client's own.
pub async fn has_durable(client: &Client, name: &str, user: Option<&str>) -> Result<bool, Error> {
    // The last page of its filters costs nothing, however many there are.
    let request = DurableRequest { name: name.into(), user: user.map(Into::into), from: u64::MAX };
    let request = serde_json::json!(request).to_string();
    let status = client.brokers().await?;
    let (pages, _) =
        ask_all::<Option<IgnoredAny>>(client, &status, status::DURABLE_FILTERS, &request).await;
    Ok(pages.iter().any(|(_, page)| page.is_some()))
}

async fn list(client: &Client, argument: &str) -> Result<Subscriptions, Error> {
    let status = client.brokers().await?;
    let (answers, unanswered) =
        ask_all::<Vec<_>>(client, &status, status::SUBSCRIPTIONS, argument).await;
    Ok(Subscriptions { list: answers.into_iter().flat_map(|(_, list)| list).collect(), unanswered })
}

/// Asks every broker at once. Returns the answers by name, and the names that gave none.
pub(crate) async fn ask_all<T>(
    client: &Client,
    status: &Status,
    method: &'static str,
    argument: &str,
) -> (Vec<(String, T)>, Vec<String>)
where
    T: DeserializeOwned + Send + 'static,
{
    let mut calls = JoinSet::new();
    for name in status.brokers.iter().cloned() {
        let (client, argument) = (client.clone(), argument.to_owned());
        calls.spawn(async move {
            let call = client.ask(|session| session.call(Some(&name), method, &argument));
            let answer = tokio::time::timeout(DEADLINE, call).await.ok().and_then(Result::ok);
            (name, answer)
        });
    }
    let (mut outcomes, mut unanswered) = (calls.join_all().await, Vec::new());
    outcomes.sort_by(|a, b| a.0.cmp(&b.0));
    let answers = outcomes.into_iter().filter_map(|(name, answer)| {
        unanswered.extend(answer.is_none().then(|| name.clone()));
        Some((name, answer?))
    });
    (answers.collect(), unanswered)
}
