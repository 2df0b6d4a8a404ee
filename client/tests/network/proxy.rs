//! A loopback TCP port in front of a broker, with the faults of a real network.

use std::collections::VecDeque;

use bfsiena_broker::{Address, Broker};
use bfsiena_transport::{Listener, Reader, Stream, Writer};
use bytes::BytesMut;
use tokio::sync::watch;

pub struct Proxy {
    address: Address,
    rules: watch::Sender<Rules>,
}

#[derive(Clone, Default)]
struct Rules {
    /// Without one, connections are closed as they come.
    target: Option<Address>,
    stalls_requests: bool,
    stalls_replies: bool,
    /// A connection ends when this changes.
    cuts: u64,
    /// The broker is left with its side of a connection that has been cut.
    hides_cuts: bool,
}

impl Proxy {
    pub async fn to(broker: &Broker) -> Self {
        let proxy = Self::closed().await;
        proxy.open(broker);
        proxy
    }

    pub async fn closed() -> Self {
        let listener = Listener::bind(&"127.0.0.1:0".parse().unwrap()).await.unwrap();
        let address = listener.local_address().clone();
        let (rules, watched) = watch::channel(Rules::default());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(relay(stream, watched.clone()));
            }
        });
        Self { address, rules }
    }

    pub fn address(&self) -> Address {
        self.address.clone()
    }

    /// Leads new connections to this broker, and ends any stall.
    pub fn open(&self, broker: &Broker) {
        self.rules.send_modify(|rules| {
            *rules =
                Rules { target: Some(broker.in_process()), cuts: rules.cuts, ..Rules::default() }
        });
    }

    /// Closes every connection, with what is in flight, and takes no new ones.
    pub fn cut(&self) {
        self.rules.send_modify(|rules| (rules.target, rules.cuts) = (None, rules.cuts + 1));
    }

    /// Closes every connection for the side that dialled only. It may dial again.
    pub fn cut_dialers_side(&self) {
        self.rules.send_modify(|rules| (rules.hides_cuts, rules.cuts) = (true, rules.cuts + 1));
    }

    /// Passes nothing on, and closes nothing.
    pub fn stall(&self) {
        self.rules
            .send_modify(|rules| (rules.stalls_requests, rules.stalls_replies) = (true, true));
    }

    /// Passes on nothing that the broker says.
    pub fn stall_replies(&self) {
        self.rules.send_modify(|rules| rules.stalls_replies = true);
    }
}

async fn relay(dialer: Stream, mut rules: watch::Receiver<Rules>) {
    let Rules { target: Some(target), cuts, .. } = rules.borrow().clone() else { return };
    let Ok(broker) = bfsiena_transport::connect(&target).await else { return };
    let (mut from_dialer, mut to_dialer) = dialer.split();
    let (mut from_broker, mut to_broker) = broker.split();
    let requests = pump(&mut from_dialer, &mut to_broker, rules.clone(), |r| r.stalls_requests);
    let replies = pump(&mut from_broker, &mut to_dialer, rules.clone(), |r| r.stalls_replies);
    let is_hidden = tokio::select! {
        biased;
        cut = rules.wait_for(|rules| rules.cuts != cuts) => cut.is_ok_and(|rules| rules.hides_cuts),
        _ = requests => false,
        _ = replies => false,
    };
    drop((from_dialer, to_dialer));
    if is_hidden {
        std::future::pending().await
    }
}

async fn pump(
    from: &mut Reader,
    to: &mut Writer,
    mut rules: watch::Receiver<Rules>,
    is_stalled: fn(&Rules) -> bool,
) -> Option<()> {
    let mut buffer = BytesMut::new();
    while from.read(&mut buffer).await.ok()? > 0 {
        rules.wait_for(|rules| !is_stalled(rules)).await.ok()?;
        to.write(&mut VecDeque::from([buffer.split().freeze()])).await.ok()?;
    }
    Some(())
}
