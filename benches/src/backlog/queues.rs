//! Our durable subscriptions, filled and worked off.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bfsiena_client::Subscription;
use bfsiena_load::network::{Error, Lane, ends};
use tokio::task::JoinSet;

use super::checklist::Checklist;
use super::events::{self, TEN, Template};
use super::{next_event, wait_until};
use crate::storage::block_on;
use crate::storage::folder::Broker;

/// The kind of the events that are wanted.
pub(super) const JOB: &str = "job";
/// The members of many subscriptions share so many, so that only the subscriptions differ in number.
const CONNECTIONS: usize = 10;

/// How the same events are divided among subscriptions.
#[derive(Clone, Copy)]
pub enum Division {
    ByQueue,
    ByTens,
}

impl Division {
    pub fn subscriptions(self, queues: usize) -> usize {
        match self {
            Self::ByQueue => queues,
            Self::ByTens => queues.div_ceil(TEN),
        }
    }

    fn filter(self, number: usize) -> String {
        match self {
            Self::ByQueue => format!("queue = {number}"),
            Self::ByTens => format!("tens = {number}"),
        }
    }
}

/// Leaves durable subscriptions of these names without a member, each with the same jobs. Of all
/// that is published, one event in `stride` is a job.
pub fn fill(broker: &Broker, names: &[&str], jobs: usize, stride: usize) -> Result<(), Error> {
    block_on(async {
        let client = broker.client().await?;
        for name in names {
            ends::whole(client.subscribe(events::filter(JOB)).durable(name).await?)?;
        }
        Ok(client.drain().await?)
    })?;
    let (job, other) = (Template::new(JOB, 0)?, Template::new("other", 0)?);
    broker.publish((1..=jobs * stride).map(|place| match place % stride {
        0 => Ok(job.numbered(place / stride)),
        _ => Ok(other.numbered(0)),
    }))?;
    expect_backlog(broker, names.len() * jobs)
}

/// The time from when workers begin to join a subscription that [`fill`] has left, until all its
/// jobs are acknowledged and that is on disk. Each has a thread and a connection.
pub fn drain(broker: &Broker, name: &str, jobs: usize, workers: usize) -> Result<Duration, Error> {
    let checklist = Checklist::new(jobs);
    let mut joins = Vec::new();
    for _ in 0..workers {
        let (lane, route) = (Lane::start("worker")?, broker.route.clone());
        let client = lane.run(async move { route.client(&route.to).await })?;
        joins.push((lane, client.subscribe(events::filter(JOB)).durable(name)));
    }
    let (lanes, joins): (Vec<_>, Vec<_>) = joins.into_iter().unzip();
    let start = Instant::now();
    let working = lanes.iter().zip(joins).map(|(lane, join)| {
        let checklist = checklist.clone();
        lane.spawn(async move { work(join.await?, checklist).await })
    });
    finish(working.collect()).map(|_members| start.elapsed())
}

/// The broker's CPU time from the first of so many jobs until all are acknowledged and that is on
/// disk. They go to the queues in turn, and each subscription has a member that waits for them.
pub fn cpu_time(
    broker: &Broker,
    jobs: usize,
    queues: usize,
    division: Division,
) -> Result<Duration, Error> {
    let templates = (0..queues).map(|queue| Template::new(JOB, queue));
    let templates = templates.collect::<Result<Vec<_>, _>>()?;
    let (lane, route) = (Lane::start("workers")?, broker.route.clone());
    let members = lane.run(async move {
        let mut clients = Vec::new();
        for _ in 0..CONNECTIONS {
            clients.push(route.client(&route.to).await?);
        }
        let mut joining = JoinSet::new();
        for (number, client) in (0..division.subscriptions(queues)).zip(clients.iter().cycle()) {
            let join = client.subscribe(division.filter(number)).durable(&format!("q{number}"));
            joining
                .spawn(async move { ends::whole(join.deadline(ends::SUBSCRIBE_DEADLINE).await?) });
        }
        joining.join_all().await.into_iter().collect::<Result<Vec<_>, Error>>()
    })?;
    let checklist = Checklist::new(jobs);
    let working = members.into_iter().map(|member| lane.spawn(work(member, checklist.clone())));
    let working = working.collect();
    let (members, spent) = broker.process.cpu_time_during(|| {
        broker.publish((1..=jobs).map(|number| Ok(templates[number % queues].numbered(number))))?;
        finish(working)
    })?;
    let _members = members?;
    expect_backlog(broker, 0).map(|()| spent)
}

/// Waits until the broker says that so many jobs are left, in all its subscriptions together.
pub fn expect_backlog(broker: &Broker, jobs: usize) -> Result<(), Error> {
    block_on(async {
        let client = broker.client().await?;
        let is_so = async || Ok(client.status().await?.backlog.events == jobs as u64);
        wait_until(&format!("the backlog has {jobs} jobs"), is_so).await
    })
}

/// Hands the member back, so that its leaving is no part of a measurement.
async fn work(mut member: Subscription, checklist: Arc<Checklist>) -> Result<Subscription, Error> {
    let working = async {
        loop {
            let job = next_event(&mut member).await?;
            checklist.tick_off(job.view().record())?;
            member.acknowledge(&job);
            // A subscription never yields while it has events, and its connection needs a turn.
            tokio::task::coop::consume_budget().await;
        }
    };
    checklist.supervise(working).await?;
    member.sync().await?;
    Ok(member)
}

/// Waits for the workers' results.
pub(super) fn finish<T>(working: Vec<mpsc::Receiver<Result<T, Error>>>) -> Result<Vec<T>, Error> {
    working.into_iter().map(|result| result.recv().map_err(|_| Lane::died())?).collect()
}
