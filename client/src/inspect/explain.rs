//! Why a subscriber would, or would not, get an event.

use bfsiena_model::Event;
use bfsiena_wire::status::{self, MemberStatus, Outlook, Prospect, Question, Status};

use super::{SubscriptionStatus, ask_all};
use crate::{Client, Error};

/// So many of the subscribers that hold publishers back are asked about, and members are named.
const MAX_NAMED: usize = 8;
/// A member that has held a job for this long is not about to take another.
const BUSY_AFTER_SECONDS: f64 = 1.0;

/// What would become of an event on its way to a subscriber.
#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The steps that it would pass.
    pub steps: Vec<String>,
    /// The first that it would not.
    pub obstacle: Option<String>,
}

/// A step that the event would pass, or an obstacle.
type Check = Result<String, String>;

/// What the brokers have said that holds for all of a subscriber's subscriptions.
struct Scene<'a> {
    /// That of the broker at which the event would be published.
    status: &'a Status,
    /// The other brokers that it would send the event to.
    wanted_by: &'a [String],
    /// Those for whom a publisher of this event would wait.
    holders: Vec<&'a str>,
    statuses: Vec<(String, Status)>,
}

/// Follows an event from the client's broker to the client or group named `subscriber`, without
/// publishing it. Of several subscriptions, the one that it would come closest to is described.
pub async fn explain(client: &Client, subscriber: &str, event: &Event) -> Result<Diagnosis, Error> {
    let status = client.status().await?;
    let ((outlooks, unanswered), (statuses, _)) = tokio::join!(
        outlooks(client, &status, subscriber, event),
        ask_all(client, &status, status::STATUS, "null")
    );
    let (_, edge) = outlooks.iter().find(|(name, _)| *name == status.name).ok_or(Error::Timeout)?;
    let mut holders = Vec::new();
    for holder in status.journal.held_by.iter().take(MAX_NAMED) {
        if would_hold(client, holder, &edge.wanted_by, event).await {
            holders.push(holder.as_str());
        }
    }
    let scene = Scene { status: &status, wanted_by: &edge.wanted_by, holders, statuses };
    let prospects = outlooks.iter().flat_map(|(_, outlook)| &outlook.prospects);
    let diagnoses = prospects.map(|prospect| scene.diagnose(prospect));
    let progress = |diagnosis: &Diagnosis| (diagnosis.obstacle.is_none(), diagnosis.steps.len());
    Ok(diagnoses.max_by_key(progress).unwrap_or_else(|| {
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

async fn outlooks(
    client: &Client,
    status: &Status,
    subscriber: &str,
    event: &Event,
) -> (Vec<(String, Outlook)>, Vec<String>) {
    let topic = event.topic().map(str::to_owned);
    let question = Question { subscriber: subscriber.into(), event: event.to_string(), topic };
    ask_all(client, status, status::EXPLAIN, &serde_json::json!(question).to_string()).await
}

/// Whether the event would go to one who holds publishers back. Only then would its own wait.
async fn would_hold(client: &Client, holder: &str, wanted_by: &[String], event: &Event) -> bool {
    let is_on_the_way = |home: &str| wanted_by.iter().any(|wanting| wanting == home);
    let Some((who, home)) = holder.rsplit_once(" at ") else { return is_on_the_way(holder) };
    let name = ["durable ", "group "].iter().find_map(|kind| who.strip_prefix(kind)).unwrap_or(who);
    let mut only_home = Status::default();
    only_home.brokers.push(home.into());
    let (outlooks, _) = outlooks(client, &only_home, name, event).await;
    let mut prospects = outlooks.iter().flat_map(|(_, outlook)| &outlook.prospects).peekable();
    match prospects.peek() {
        Some(_) => prospects.any(|prospect| prospect.matches && prospect.subscription.is_pacing),
        // It is the home's disk, which serves all durable subscriptions there.
        None => is_on_the_way(home),
    }
}

impl Scene<'_> {
    fn diagnose(&self, prospect: &Prospect) -> Diagnosis {
        let subscription = &prospect.subscription;
        let mut checks = vec![
            Ok(format!("the subscription is at {}", subscription.broker)),
            check_filter(prospect),
            self.check_way(prospect),
            self.check_edge(),
        ];
        checks.extend(self.kept_in_journal(subscription).map(Err));
        if subscription.durable {
            checks
                .push(Ok(format!("it would join the backlog on disk: {}", backlog(subscription))));
            checks.push(check_members(subscription));
        } else {
            checks.push(check_buffer(prospect));
        }
        let mut steps = Vec::new();
        let walked = checks.into_iter().try_for_each(|check| check.map(|step| steps.push(step)));
        Diagnosis { steps, obstacle: walked.err() }
    }

    fn check_way(&self, Prospect { subscription, is_ready, .. }: &Prospect) -> Check {
        let (home, here) = (&subscription.broker, &self.status.name);
        if *is_ready && (home == here || self.wanted_by.contains(home)) {
            Ok(format!("it would take the way {}", way(self.status, home).join(" > ")))
        } else {
            Err(format!("{here} does not have the filter yet; the subscription is not ready"))
        }
    }

    fn check_edge(&self) -> Check {
        let here = &self.status.name;
        if let Some(failure) = &self.status.journal.failure {
            Err(format!("{here} refuses events: {failure}"))
        } else if self.holders.is_empty() {
            Ok(format!("{here} is taking events"))
        } else {
            let holders = self.holders.join(", ");
            Err(format!("publishers of such events at {here} are held back by {holders}"))
        }
    }

    /// Why the subscription would not take the event as it comes, if it would not.
    fn kept_in_journal(&self, subscription: &SubscriptionStatus) -> Option<String> {
        let SubscriptionStatus { broker: home, durable, lag_events, .. } = subscription;
        let at_home = self.statuses.iter().find(|(name, _)| *durable && name == home);
        let cause = match at_home.and_then(|(_, status)| status.backlog.failure.as_ref()) {
            Some(failure) => format!("{home} cannot store backlogs ({failure})"),
            None if subscription.is_backlog_full => {
                format!("its backlog is full ({})", backlog(subscription))
            }
            None if *lag_events > 0 => {
                format!("it has {lag_events} events of the journals to look through first")
            }
            None => return None,
        };
        let here = &self.status.name;
        Some(format!(
            "{cause}, so the event would wait in the journal of {here}, or be a gap if evicted first"
        ))
    }
}

fn check_filter(Prospect { subscription, matches, explanation, .. }: &Prospect) -> Check {
    match explanation {
        _ if *matches => Ok("the event matches it".into()),
        Some(explanation) => Err(format!("its filter does not match:\n{}", explanation.trim_end())),
        None => Err(format!("none of its {} filters matches", subscription.filters)),
    }
}

fn check_buffer(Prospect { subscription, is_full, .. }: &Prospect) -> Check {
    let fate = match (&subscription.group, subscription.on_slow.as_str()) {
        (None, _) if !is_full => return Ok("it would be delivered".into()),
        (Some(group), _) if !is_full => {
            return Ok(format!("it would be delivered to one member of the group `{group}`"));
        }
        (_, "drop") => "be dropped, with a gap".into(),
        (_, "latest") => "wait until it reads, unless a newer one with the same key comes".into(),
        _ => format!("wait in its backlog ({}) until it reads", backlog(subscription)),
    };
    Err(format!("the subscriber's buffer is full, so the event would {fate}"))
}

fn check_members(subscription: &SubscriptionStatus) -> Check {
    let SubscriptionStatus { members, reading, unacknowledged, retrying, .. } = subscription;
    let is_busy = |member: &MemberStatus| member.held_seconds >= BUSY_AFTER_SECONDS;
    let holders = members.iter().filter(|member| member.holds > 0).take(MAX_NAMED);
    let holdings: String = holders
        .map(|MemberStatus { client, holds, held_seconds, .. }| {
            format!("\n{client} holds {holds}, the oldest for {held_seconds:.1} s")
        })
        .collect();
    if members.is_empty() {
        Err("it has no members, so the event would wait there until one joins".into())
    } else if members.iter().all(is_busy) || !reading && *unacknowledged > 0 {
        Err(format!(
            "its members are busy or hang; a job that misses its deadline goes to another{holdings}"
        ))
    } else if *reading {
        Ok(format!("it would be delivered to one member{holdings}"))
    } else if *retrying > 0 {
        Err(format!("no job is being done, and {retrying} wait out a pause after a failure"))
    } else {
        Err("no member is taking jobs, so the event would wait there until one does".into())
    }
}

fn backlog(SubscriptionStatus { backlog, backlog_age_seconds, .. }: &SubscriptionStatus) -> String {
    match backlog {
        0 => "none waiting".into(),
        _ => format!("{backlog} waiting, the oldest for {backlog_age_seconds:.1} s"),
    }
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
