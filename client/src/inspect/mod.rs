//! Questions that take every broker to answer. They serve the command line and the console.

use std::time::Duration;

use bfsiena_model::Event;
use bfsiena_wire::status::{self, Outlook, Prospect, Question, Status};
pub use bfsiena_wire::status::{MemberStatus, SubscriptionStatus};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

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

/// What would become of an event on its way to a subscriber.
#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The steps that it would pass.
    pub steps: Vec<String>,
    /// The first that it would not.
    pub obstacle: Option<String>,
}

/// Lists the subscriptions of the whole network, or without the right `status`, the user's durable ones.
pub async fn subscriptions(client: &Client) -> Result<Subscriptions, Error> {
    let status = client.brokers().await?;
    let (answers, unanswered) =
        ask_all::<Vec<_>>(client, &status, status::SUBSCRIPTIONS, "null").await;
    Ok(Subscriptions { list: answers.into_iter().flat_map(|(_, list)| list).collect(), unanswered })
}

/// Follows an event from the client's broker to the client or group named `subscriber`, without
/// publishing it. Of several subscriptions, the one that it would come closest to is described.
pub async fn explain(client: &Client, subscriber: &str, event: &Event) -> Result<Diagnosis, Error> {
    let status = client.status().await?;
    let topic = event.topic().map(str::to_owned);
    let question = Question { subscriber: subscriber.into(), event: event.to_string(), topic };
    let question = serde_json::to_string(&question).unwrap_or_default();
    let (outlooks, unanswered) =
        ask_all::<Outlook>(client, &status, status::EXPLAIN, &question).await;

    let edge = outlooks.iter().find(|(name, _)| *name == status.name).ok_or(Error::Timeout)?;
    let prospects = outlooks.iter().flat_map(|(_, outlook)| &outlook.prospects);
    let diagnoses = prospects.map(|prospect| diagnose(&status, &edge.1, prospect));
    Ok(diagnoses.max_by_key(|diagnosis| diagnosis.steps.len()).unwrap_or_else(|| {
        let mut obstacle = format!(
            "no client or group named `{subscriber}` has a subscription at {}",
            status.brokers.join(", ")
        );
        for (names, what) in [(&status.unreachable, "out of reach"), (&unanswered, "not answering")]
        {
            if !names.is_empty() {
                obstacle += &format!("; {what}: {}", names.join(", "));
            }
        }
        Diagnosis { steps: Vec::new(), obstacle: Some(obstacle) }
    }))
}

fn diagnose(status: &Status, edge: &Outlook, prospect: &Prospect) -> Diagnosis {
    let Prospect { subscription, is_ready, matches, explanation, is_full } = prospect;
    let (home, here) = (&subscription.broker, &status.name);
    let mismatch = match explanation {
        Some(explanation) => format!("its filter does not match:\n{}", explanation.trim_end()),
        None => format!("none of its {} filters matches", subscription.filters),
    };
    let fate = match subscription.on_slow.as_str() {
        "drop" => "be dropped, with a gap",
        "latest" => "wait until it reads, unless a newer one with the same key comes",
        _ => "wait in the journal until it reads, or be a gap if evicted first",
    };
    let receiver = match &subscription.group {
        Some(group) => format!("it would be delivered to one member of the group `{group}`"),
        None => "it would be delivered".into(),
    };
    let checks = [
        (true, format!("the subscription is at {home}"), String::new()),
        (*matches, "the event matches it".into(), mismatch),
        (
            *is_ready && (home == here || edge.wanted_by.contains(home)),
            format!("it would take the way {}", way(status, home).join(" > ")),
            format!("{here} does not have the filter yet; the subscription is not ready"),
        ),
        (
            status.journal.held.is_empty(),
            format!("{here} is taking events"),
            format!("publishers at {here} are held back by {}", status.journal.held_by.join(", ")),
        ),
        (!is_full, receiver, format!("the subscriber's buffer is full, so the event would {fate}")),
    ];
    let mut diagnosis = Diagnosis::default();
    for (holds, step, obstacle) in checks {
        if !holds {
            return Diagnosis { obstacle: Some(obstacle), ..diagnosis };
        }
        diagnosis.steps.push(step);
    }
    diagnosis
}

/// The brokers from the root of the tree to `home`.
fn way<'a>(status: &'a Status, home: &'a str) -> Vec<&'a str> {
    let parent =
        |child: &&str| status.tree.iter().find(|link| link.1 == *child).map(|link| &*link.0);
    let mut way: Vec<_> =
        std::iter::successors(Some(home), parent).take(status.brokers.len()).collect();
    way.reverse();
    way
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
