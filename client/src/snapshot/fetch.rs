//! Asks every broker for its rows.

use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_wire::{PageRequest, SNAPSHOT};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::View;
use super::share::{Share, refusal};
use crate::{Client, Error, Gap, Message, Notice, Received};

/// The pause before a broker that has refused is asked again.
const RETRY_AFTER: Duration = Duration::from_millis(100);
const LATEST_WITHIN: Duration = Duration::from_secs(3);

const NO_RULE: &str = "no broker keeps snapshots: start the publishers' brokers with \
    `--snapshot-key ATTR`, or give their configuration a `[[snapshot]]` rule";

/// Each broker has until `deadline` for each page.
pub(crate) async fn fetch(
    client: &Client,
    filter: Filter,
    deadline: Duration,
) -> Result<View, Error> {
    let view = gather(client, filter, deadline).await?;
    view.ok_or_else(|| Error::Refused { reason: NO_RULE.into() })
}

/// The rows, and the gaps that they may have.
pub(crate) async fn latest(
    client: &Client,
    filter: Filter,
) -> Result<(Vec<Message>, Vec<Gap>), Error> {
    let (mut rows, mut gaps) = (Vec::new(), Vec::new());
    for item in
        gather(client, filter, LATEST_WITHIN).await?.into_iter().flat_map(|view| view.opening)
    {
        match item {
            Received::Event(row) => rows.push(row),
            Received::Notice(Notice::Gap(gap)) => gaps.push(gap),
            Received::Notice(_) => {}
        }
    }
    Ok((rows, gaps))
}

/// `None` means that no broker has a rule.
async fn gather(
    client: &Client,
    filter: Filter,
    deadline: Duration,
) -> Result<Option<View>, Error> {
    let status = client.brokers().await?;
    let mut calls = JoinSet::new();
    for broker in status.brokers {
        let (client, filter) = (client.clone(), filter.clone());
        calls.spawn(async move { (share_of(&client, &broker, &filter, deadline).await, broker) });
    }
    Ok(View::assemble(filter, calls.join_all().await, status.unreachable))
}

/// A broker refuses while it has too many readers, or when it has lost the cut: then it starts over.
async fn share_of(
    client: &Client,
    broker: &str,
    filter: &Filter,
    deadline: Duration,
) -> Option<Share> {
    let start = Instant::now();
    loop {
        match read_cut(client, broker, filter, deadline).await {
            Err(Error::Refused { .. }) if start.elapsed() < deadline => sleep(RETRY_AFTER).await,
            outcome => return outcome.ok(),
        }
    }
}

async fn read_cut(
    client: &Client,
    broker: &str,
    filter: &Filter,
    deadline: Duration,
) -> Result<Share, Error> {
    let mut share = Share::default();
    let mut next = Some(PageRequest::First(filter.text().into()));
    while let Some(request) = next {
        let argument = serde_json::to_string(&request).map_err(refusal)?;
        let answer = client.answer(|session| session.call(Some(broker), SNAPSHOT, &argument));
        next = share.take(timeout(deadline, answer).await.map_err(|_| Error::Timeout)??)?;
    }
    Ok(share)
}
