//! A requester and a responder, each with a connection and a thread of its own.
//!
//! A reply is as large as its request and carries its probe, by which the requester checks it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use bfsiena_client::{Client, Notice, Received, Subscription};
use bfsiena_load::network::nats::Nats;
use bfsiena_load::network::{Chain, Endpoint, Error, Lane, Probe, Route, Traffic, ends};
use bfsiena_model::EventRef;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

const PATIENCE: Duration = Duration::from_secs(15);
/// Where NATS replies. Its own clients make a subject for each request, which misses the server's
/// caches. One short subject for all is the least that it can be asked to do.
const INBOX: &str = "r";

/// Connected and subscribed, for any number of runs.
pub struct Exchange {
    requester: Requester,
    requests: Arc<Requests>,
    /// Why the responder has stopped, if it has.
    failure: mpsc::Receiver<Result<(), Error>>,
    asking: Lane,
    _answering: Lane,
}

#[derive(Clone)]
enum Requester {
    Bfsiena(Client),
    Nats(Arc<Mutex<Nats>>),
}

/// The traffic's events, which are asked in turn, over and over.
struct Requests {
    records: Vec<u8>,
    size_bytes: usize,
    asked: AtomicU64,
}

impl Exchange {
    /// Our responder subscribes to all the filters of this ticker traffic.
    pub fn connect(chain: &Chain, traffic: &Traffic) -> Result<Self, Error> {
        let asking = Lane::start("ask")?;
        let answering = Lane::start("answer")?;
        let requests = Arc::new(Requests {
            records: traffic.records().flatten().copied().collect(),
            size_bytes: traffic.size_bytes(),
            asked: AtomicU64::new(0),
        });
        let reply = requests.records[..requests.size_bytes].to_vec();
        let route = chain.route();
        let failure = match route.to.clone() {
            Endpoint::Nats(address) => {
                let nats = answering.run(connect_nats(address, route.subject.clone()))?;
                answering.spawn(answer_nats(nats, reply))
            }
            _ => {
                let serving = subscribe(route.clone(), traffic.filters.clone());
                let (client, subscription) = answering.run(serving)?;
                answering.spawn(answer(client, subscription, reply))
            }
        };
        chain.expect_filters(traffic.filters.len())?;
        let requester = asking.run(Requester::connect(route))?;
        Ok(Self { requester, requests, failure, asking, _answering: answering })
    }

    /// Keeps so many requests open for `duration`, and returns the replies a second.
    pub fn run(&mut self, at_once: usize, duration: Duration) -> Result<f64, Error> {
        let requests = self.requests.clone();
        let before = requests.asked.load(Relaxed);
        let start = Instant::now();
        let end = start + duration;
        let asked = match self.requester.clone() {
            Requester::Bfsiena(client) => self.asking.run(ask(client, requests, at_once, end)),
            Requester::Nats(nats) => self.asking.run(ask_nats(nats, requests, at_once, end)),
        };
        let seconds = start.elapsed().as_secs_f64();
        // A responder that has stopped is the cause of whatever the requester met.
        self.failure.try_recv().unwrap_or(asked)?;
        Ok((self.requests.asked.load(Relaxed) - before) as f64 / seconds)
    }
}

impl Requester {
    async fn connect(route: Route) -> Result<Self, Error> {
        let Endpoint::Nats(address) = &route.from else {
            return route.client(&route.from).await.map(Self::Bfsiena);
        };
        let mut nats = Nats::subscribe(address, INBOX).await?;
        nats.address(&route.subject, INBOX);
        Ok(Self::Nats(Arc::new(Mutex::new(nats))))
    }
}

impl Requests {
    /// Puts the next request into `record`, and returns its number.
    fn next_into(&self, record: &mut Vec<u8>) -> u64 {
        let number = self.asked.fetch_add(1, Relaxed) + 1;
        let start = number as usize * self.size_bytes % self.records.len();
        record.clear();
        record.extend_from_slice(&self.records[start..][..self.size_bytes]);
        Probe { number, ..Probe::default() }.write(record);
        number
    }
}

async fn ask(
    client: Client,
    requests: Arc<Requests>,
    at_once: usize,
    end: Instant,
) -> Result<(), Error> {
    let mut askers = JoinSet::new();
    for _ in 0..at_once {
        let client = client.clone();
        let requests = requests.clone();
        askers.spawn(async move {
            let mut record = Vec::new();
            loop {
                let number = requests.next_into(&mut record);
                let reply = client.request(&EventRef::new(&record, None), PATIENCE).await?;
                check(reply.view().record(), number)?;
                if Instant::now() >= end {
                    return Ok::<(), Error>(());
                }
            }
        });
    }
    askers.join_all().await.into_iter().collect()
}

/// The replies of one read are followed by as many requests in one write.
async fn ask_nats(
    nats: Arc<Mutex<Nats>>,
    requests: Arc<Requests>,
    at_once: usize,
    end: Instant,
) -> Result<(), Error> {
    let mut nats = nats.lock().await;
    let mut record = Vec::new();
    let mut answered = requests.asked.load(Relaxed);
    let mut open = 0;
    let mut is_asking = true;
    while is_asking || open > 0 {
        while is_asking && open < at_once {
            requests.next_into(&mut record);
            nats.queue(&record);
            open += 1;
        }
        let check_next = |reply: &[u8]| {
            answered += 1;
            check(reply, answered)
        };
        open = open.saturating_sub(nats.receive_at_least(1, check_next).await?);
        is_asking = Instant::now() < end;
    }
    Ok(())
}

async fn subscribe(route: Route, filters: Arc<[String]>) -> Result<(Client, Subscription), Error> {
    let client = route.client(&route.to).await?;
    let subscription = ends::subscribe(&client, &filters, false).await?;
    Ok((client, subscription))
}

async fn answer(
    client: Client,
    mut subscription: Subscription,
    mut reply: Vec<u8>,
) -> Result<(), Error> {
    while let Some(received) = subscription.next().await {
        match received {
            Received::Event(request) => {
                Probe::read(request.view().record()).unwrap_or_default().write(&mut reply);
                client.reply(&request, &EventRef::new(&reply, None))?;
            }
            Received::Notice(notice @ (Notice::Gap(_) | Notice::Failed { .. })) => {
                return Err(Error::Delivery(notice.to_string()));
            }
            _ => {}
        }
    }
    Err(Error::Delivery("the responder's subscription ended".into()))
}

async fn connect_nats(address: String, subject: String) -> Result<Nats, Error> {
    let mut nats = Nats::subscribe(&address, &subject).await?;
    nats.address(INBOX, "");
    Ok(nats)
}

/// The requests of one read are answered in one write.
async fn answer_nats(mut nats: Nats, mut reply: Vec<u8>) -> Result<(), Error> {
    let mut probes = Vec::new();
    loop {
        let keep = |request: &[u8]| {
            probes.push(Probe::read(request).unwrap_or_default());
            Ok(())
        };
        nats.receive(keep).await?;
        for probe in probes.drain(..) {
            probe.write(&mut reply);
            nats.queue(&reply);
        }
        nats.write().await?;
    }
}

fn check(reply: &[u8], number: u64) -> Result<(), Error> {
    match Probe::read(reply).unwrap_or_default().number {
        answered if answered == number => Ok(()),
        answered => Err(Error::Delivery(format!("request {number} got the reply to {answered}"))),
    }
}
