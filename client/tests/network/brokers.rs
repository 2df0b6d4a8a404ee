//! Embedded brokers, and networks of them.

use bfsiena_broker::{Address, Broker, Config};
use bfsiena_client::Client;
use bfsiena_client::status::{LinkStatus, Status};
use tokio::runtime::{Builder, Runtime};

use crate::waiting::{soon, status_when};

pub fn config(name: &str, peers: &[Address]) -> Config {
    let mut config = Config::default();
    config.name = Some(name.into());
    config.peers = peers.iter().cloned().map(Into::into).collect();
    config
}

pub async fn start(name: &str, peers: &[Address]) -> Broker {
    start_with(name, peers, |_| {}).await
}

pub async fn start_with(name: &str, peers: &[Address], set: impl FnOnce(&mut Config)) -> Broker {
    let mut config = config(name, peers);
    set(&mut config);
    Broker::start(config).await.unwrap()
}

/// The brokers `a`, `b`, `c` and so on, each linked to the one before.
pub async fn chain<const N: usize>() -> [Broker; N] {
    chain_with(|_, _| {}).await
}

pub async fn chain_with<const N: usize>(set: impl Fn(usize, &mut Config)) -> [Broker; N] {
    let mut brokers: Vec<Broker> = Vec::new();
    for (index, name) in ('a'..).take(N).enumerate() {
        let before = brokers.last().map(Broker::in_process);
        brokers.push(start_with(&name.to_string(), before.as_slice(), |c| set(index, c)).await);
    }
    until_joined(&brokers).await;
    brokers.try_into().unwrap()
}

/// Has a journal and one subscription's backlog hold 1 MiB each.
pub fn shrink(_: usize, config: &mut Config) {
    config.journal_bytes = Some(1 << 20);
    config.backlog_bytes = Some(1 << 20);
    // Half of this takes the 4 MiB that a publisher may have sent before it is paced.
    config.backlog_memory_bytes = 16 << 20;
}

/// Waits until each of the brokers reaches these and no others.
pub async fn until_joined<'a>(brokers: impl IntoIterator<Item = &'a Broker>) {
    let brokers: Vec<_> = brokers.into_iter().collect();
    let mut names: Vec<_> = brokers.iter().map(|broker| broker.name()).collect();
    names.sort_unstable();
    for broker in brokers {
        status_when(&client(broker).await, |status| status.brokers == names).await;
    }
}

pub async fn client(broker: &Broker) -> Client {
    soon(Client::connect(broker.in_process())).await.unwrap()
}

pub async fn status(broker: &Broker) -> Status {
    status_when(&client(broker).await, |_| true).await
}

pub fn link<'a>(status: &'a Status, peer: &str) -> &'a LinkStatus {
    let link = status.links.iter().find(|link| link.peer == peer);
    link.unwrap_or_else(|| panic!("no link to {peer}: {status:#?}"))
}

/// A broker on a runtime of its own, so that it can die without a word.
pub struct Mortal {
    pub broker: Broker,
    runtime: Option<Runtime>,
}

impl Mortal {
    pub async fn start(config: Config) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let broker = runtime.spawn(Broker::start(config)).await.unwrap().unwrap();
        Self { broker, runtime: Some(runtime) }
    }

    pub async fn crash(mut self) {
        let runtime = self.runtime.take();
        tokio::task::spawn_blocking(|| drop(runtime)).await.unwrap();
    }
}

/// A runtime that is simply dropped would block, which tokio forbids inside another.
impl Drop for Mortal {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
