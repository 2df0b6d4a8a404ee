//! Five brokers on mixed transports, with subscriptions coming and going, and a kill each minute.
//!
//! Two of them are never killed, since a restart would hide a leak.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use bfsiena_client::{Client, Notice, Received, Subscription, Tls};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::time::{interval, timeout};

use crate::network::Broker;
use crate::process::{bfsiena, run};
use crate::running::PATIENCE;

const BROKERS: usize = 5;
const SURVIVORS: usize = 2;
const PUBLISHERS: usize = 3;
const CERTIFICATES: &str =
    "--ca certs/ca.pem --cert certs/localhost.pem --key-file certs/localhost.key";

#[derive(Default)]
struct Tally {
    published: [AtomicU64; PUBLISHERS],
    subscriptions: AtomicU64,
    delivered: AtomicU64,
    gaps: AtomicU64,
    /// The events that a gap stood for.
    missed: AtomicU64,
    is_over: AtomicBool,
}

#[test]
#[ignore = "takes 30 minutes"]
fn the_promises_hold_and_nothing_leaks_in_a_soak() {
    let minutes = std::env::var("BFSIENA_SOAK_MINUTES").map_or(30, |n| n.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let mut network = Network::start(folder.path());
    let (runtime, tally) = (Runtime::new().unwrap(), Arc::new(Tally::default()));
    let connect = |first: usize| runtime.block_on(network.connect(first));

    let steady = (0..BROKERS).map(|first| {
        let reader = runtime.block_on(Reader::open(&connect(first), first as u64 + 1, &tally));
        runtime.spawn(reader.read_all(tally.clone()))
    });
    let steady: Vec<_> = steady.collect();
    let publishers = [0, 2, 3].into_iter().enumerate();
    let mut tasks: Vec<_> = publishers
        .map(|(from, first)| runtime.spawn(publish(connect(first), from, tally.clone())))
        .collect();
    for first in 0..BROKERS {
        let (urls, tls) = (network.urls_from(first), network.tls.clone());
        tasks.push(runtime.spawn(come_and_go(urls, tls, first as u64, tally.clone())));
    }

    let mut samples = Vec::new();
    for minute in 0..minutes {
        // The pauses are the workload. Nothing is checked on the strength of them.
        sleep(Duration::from_secs(58));
        samples.push([0, 1].map(|survivor| network.usage(survivor)));
        let victim = SURVIVORS + minute % (BROKERS - SURVIVORS);
        eprintln!("minute {minute}: {:?}, killing b{victim}", samples[minute]);
        network.brokers[victim] = None;
        sleep(Duration::from_secs(2));
        network.revive(victim);
        assert!(!tasks.iter().chain(&steady).any(|task| task.is_finished()), "a client has failed");
    }
    tally.is_over.store(true, SeqCst);
    for task in tasks.into_iter().chain(steady) {
        runtime.block_on(async { timeout(PATIENCE, task).await }).unwrap().unwrap();
    }
    let Tally { published, subscriptions, delivered, gaps, missed, .. } = &*tally;
    eprintln!(
        "{published:?} published, {delivered:?} delivered to {subscriptions:?} subscriptions"
    );
    eprintln!("{gaps:?} gaps, which stood for {missed:?} events");

    // The first third fills the journals, and the memory of brokers that have died.
    for survivor in 0..SURVIVORS {
        let peak = |third: usize, of: fn(&Usage) -> u64| {
            let part = &samples[third * minutes / 3..(third + 1) * minutes / 3];
            part.iter().map(|sample| of(&sample[survivor])).max().unwrap()
        };
        let memory = [1, 2].map(|third| peak(third, |usage| usage.resident_kib));
        let files = [1, 2].map(|third| peak(third, |usage| usage.files));
        assert!(memory[1] * 10 <= memory[0] * 11, "the memory of b{survivor} grows: {memory:?}");
        assert!(files[1] <= files[0] + 5, "b{survivor} has ever more files open: {files:?}");
    }
}

struct Network<'a> {
    folder: &'a Path,
    urls: [String; BROKERS],
    brokers: [Option<Broker>; BROKERS],
    tls: Tls,
}

#[derive(Debug)]
struct Usage {
    resident_kib: u64,
    files: u64,
}

impl<'a> Network<'a> {
    fn start(folder: &'a Path) -> Self {
        assert_eq!(run(folder, &["cert"], "").status, 0);
        let file = |name: &str| folder.join("certs").join(name);
        let tls = Tls::default().trusting(file("ca.pem"));
        let tls = tls.presenting(file("client.pem"), file("client.key"));
        let unix = format!("unix://{}", folder.join("b3.sock").display());
        let urls =
            ["tls://127.0.0.1:0", "quic://127.0.0.1:0", "127.0.0.1:0", &unix, "quic://127.0.0.1:0"];
        let mut this =
            Self { folder, urls: urls.map(String::from), brokers: Default::default(), tls };
        (0..BROKERS).for_each(|index| this.revive(index));
        this.brokers[2].as_ref().unwrap().wait_for_brokers(BROKERS);
        this
    }

    /// Each dials the two before it, so every link has a standby. One has no data folder.
    fn revive(&mut self, index: usize) {
        let (name, url) = (format!("b{index}"), &self.urls[index]);
        let mut command = bfsiena(&["broker", "--name", &name, "--listen", url]);
        command
            .args(["--journal-size", "32MiB", "--peer-token", "soak"])
            .args(CERTIFICATES.split(' '));
        command
            .args(self.urls[index.saturating_sub(2)..index].iter().flat_map(|url| ["--peer", url]));
        command.args((index != 1).then_some(["--data", &name]).into_iter().flatten());
        let broker = Broker::spawn(command.current_dir(self.folder));
        self.urls[index].clone_from(&broker.url);
        self.brokers[index] = Some(broker);
    }

    /// A broker, and the next to fail over to.
    fn urls_from(&self, first: usize) -> String {
        format!("{},{}", self.urls[first], self.urls[(first + 1) % BROKERS])
    }

    async fn connect(&self, first: usize) -> Client {
        Client::connect(self.urls_from(first)).tls(self.tls.clone()).await.unwrap()
    }

    fn usage(&self, index: usize) -> Usage {
        let process = &self.brokers[index].as_ref().unwrap().process;
        Usage { resident_kib: process.memory_bytes("VmRSS:") >> 10, files: process.open_files() }
    }
}

/// Publishes 1,000 events a second.
async fn publish(client: Client, from: usize, tally: Arc<Tally>) {
    let (mut clock, pad) = (interval(Duration::from_millis(20)), "x".repeat(150));
    while !tally.is_over.load(SeqCst) {
        clock.tick().await;
        for _ in 0..20 {
            let n = tally.published[from].fetch_add(1, SeqCst);
            client.publish(&json!({ "from": from, "n": n, "pad": pad })).await.unwrap();
        }
    }
    let n = tally.published[from].fetch_add(1, SeqCst);
    client.publish(&json!({ "from": from, "n": n, "is_end": true })).await.unwrap();
    client.flush().await.unwrap();
}

/// Connects again and again, each time with a few subscriptions in turn.
async fn come_and_go(urls: String, tls: Tls, seed: u64, tally: Arc<Tally>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    while !tally.is_over.load(SeqCst) {
        let client = Client::connect(&urls).tls(tls.clone()).await.unwrap();
        for _ in 0..rng.u8(1..10) {
            let mut reader = Reader::open(&client, rng.u64(1..200), &tally).await;
            let reading = async {
                loop {
                    reader.read(&tally).await;
                }
            };
            timeout(Duration::from_millis(rng.u64(..1_000)), reading).await.unwrap_err();
        }
    }
}

/// A subscription to every `step`th event of each publisher, which checks what it gets.
struct Reader {
    subscription: Subscription,
    step: u64,
    last: [Option<u64>; PUBLISHERS],
    /// For each publisher, the first event that is owed, and whether a gap has come since its last.
    owed: [(u64, bool); PUBLISHERS],
    ended: usize,
}

impl Reader {
    async fn open(client: &Client, step: u64, tally: &Tally) -> Self {
        let subscription = client.subscribe(format!("n % {step} = 0 OR is_end")).await.unwrap();
        tally.subscriptions.fetch_add(1, SeqCst);
        let owed =
            tally.published.each_ref().map(|n| (n.load(SeqCst).next_multiple_of(step), false));
        Self { subscription, step, last: Default::default(), owed, ended: 0 }
    }

    async fn read_all(mut self, tally: Arc<Tally>) {
        while self.ended < PUBLISHERS {
            self.read(&tally).await;
        }
    }

    async fn read(&mut self, tally: &Tally) {
        match self.subscription.next().await.unwrap() {
            Received::Event(event) => {
                let [from, n] =
                    ["from", "n"].map(|name| event.get(name).unwrap().as_u64().unwrap());
                let (from, is_end) = (from as usize, event.get("is_end").is_some());
                assert!(is_end || n % self.step == 0, "not exact: {event}");
                assert!(self.last[from].replace(n) < Some(n), "not once and in order: {event}");
                let (owed, has_gap) = self.owed[from];
                assert!(n <= owed || has_gap, "silent loss: {event} came in place of {owed}");
                self.owed[from] = (owed.max((n + 1).next_multiple_of(self.step)), false);
                self.ended += usize::from(is_end);
                tally.missed.fetch_add(n.saturating_sub(owed).div_ceil(self.step), SeqCst);
                tally.delivered.fetch_add(1, SeqCst);
            }
            Received::Notice(Notice::Gap(gap)) => {
                eprintln!("{gap}");
                tally.gaps.fetch_add(1, SeqCst);
                self.owed.iter_mut().for_each(|(_, has_gap)| *has_gap = true);
            }
            _ => {}
        }
    }
}
