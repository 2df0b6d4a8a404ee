//! How soon a large set of rules delivers: one that the broker has kept, and one that it is sent.

use std::path::Path;
use std::time::{Duration, Instant};

use bfsiena_client::{Client, Subscription};
use bfsiena_load::network::ends::{self, SUBSCRIBE_DEADLINE};
use bfsiena_load::network::traffic::Alert;
use bfsiena_load::network::{Error, Lane, Traffic};
use bfsiena_model::Writer;
use fastrand::Rng;
use tokio::time::timeout;

use super::{PATIENCE, next_event};
use crate::storage::block_on;
use crate::storage::folder::{Broker, Folder};

const NAME: &str = "rules";
/// So many rules, spread over the set, must deliver after the one that is timed.
const SAMPLES: usize = 1000;

/// A running broker with a durable set, and its one member.
pub struct Kept {
    /// It is absent only during a restart.
    broker: Option<Broker>,
    folder: Folder,
    url: String,
    client: Client,
    member: Subscription,
    /// It runs the client's connection.
    _lane: Lane,
}

/// Rules of which none covers another. Their ids are their places.
pub fn texts(count: usize) -> Vec<String> {
    (0..count).map(Traffic::ticker_filter).collect()
}

impl Kept {
    pub fn new(program: &Path, rules: &[String]) -> Result<Self, Error> {
        let (folder, lane) = (Folder::new(program)?, Lane::start("member")?);
        let broker = folder.start()?;
        // Unlike the suites' other clients, this one outlasts its broker.
        let connect = Client::connect(broker.url.as_str());
        let client = lane.run(async move { Ok(connect.await?) })?;
        let member = block_on(async {
            let set = client.subscribe_set((0..).zip(rules));
            let mut member = ends::whole(set.durable(NAME).deadline(SUBSCRIBE_DEADLINE).await?)?;
            first_delivery(&client, &mut member, rules.len()).await?;
            member.sync().await?;
            Ok(member)
        })?;
        Ok(Self {
            url: broker.url.clone(),
            broker: Some(broker),
            folder,
            client,
            member,
            _lane: lane,
        })
    }

    /// The time from `kill -9` until the member, which reconnects by itself, has an event that was
    /// published after the restart.
    pub fn restart(&mut self, rules: &[String]) -> Result<Duration, Error> {
        let start = Instant::now();
        self.broker = None;
        self.broker = Some(self.folder.start_at(&self.url)?);
        block_on(async {
            let time = first_delivery(&self.client, &mut self.member, rules.len()).await? - start;
            self.member.sync().await?;
            let kept = self.member.filters().list().await?;
            match kept.iter().map(|(id, text)| (*id, text)).eq((0..).zip(rules)) {
                true => Ok(time),
                false => Err(Error::Delivery("the set has other rules than before".into())),
            }
        })
    }
}

/// The time from the rules' texts until an event has come, at a broker that is running and empty.
/// The set is not durable, so nothing waits for it to be written.
pub fn subscribe_afresh(program: &Path, rules: &[String]) -> Result<Duration, Error> {
    let folder = Folder::new(program)?;
    let broker = folder.start()?;
    block_on(async {
        let (client, start) = (broker.client().await?, Instant::now());
        let mut subscription = ends::subscribe(&client, rules, false).await?;
        Ok(first_delivery(&client, &mut subscription, rules.len()).await? - start)
    })
}

/// When an event for the last rule came. Then a sample of the others is tried.
async fn first_delivery(
    client: &Client,
    subscription: &mut Subscription,
    rules: usize,
) -> Result<Instant, Error> {
    deliver(client, subscription, &[rules - 1]).await?;
    let delivered_at = Instant::now();
    let sample = Vec::from_iter((0..rules).step_by(rules.div_ceil(SAMPLES)));
    deliver(client, subscription, &sample).await.map(|()| delivered_at)
}

/// Publishes an event for each of these rules, which must come back with that id alone.
async fn deliver(
    client: &Client,
    subscription: &mut Subscription,
    rules: &[usize],
) -> Result<(), Error> {
    let (mut writer, mut rng) = (Writer::default(), Rng::with_seed(1));
    for &rule in rules {
        Alert::new(rule).write_quote("", None, &mut writer, &mut rng)?;
        client.publish(&writer.finish()?).await?;
    }
    for &rule in rules {
        let missing = || Error::Delivery(format!("the event for rule {rule} did not come"));
        let event = timeout(PATIENCE, next_event(subscription)).await.map_err(|_| missing())??;
        if event.filters() != [rule as u64] {
            return Err(missing());
        }
        subscription.acknowledge(&event);
    }
    Ok(())
}
