//! The tokio tasks that drive a [`Node`]. They move bytes and tell the time, and decide nothing.

mod workers;

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bfsiena_transport::{Address, Credentials, Listener, Reader, Stream, Writer};
use bfsiena_wire::Now;
use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{AbortHandle, JoinSet, spawn_blocking, yield_now};
use tokio::time::{MissedTickBehavior, interval, sleep};

use self::workers::{Load, Workers};
use crate::Config;
use crate::access::{Certificate, Entrance, Gate};
use crate::node::{ConnectionId, Errand, Node, Port, TICK, Transmitter};
use crate::store::Opened;

/// After a read of this size more is likely to be waiting, and other tasks must get a turn first.
const BUSY_READ_BYTES: usize = 4 << 10;
/// A connection's input is handled off the runtime's threads if there is so much of it, or the last
/// took so long: a large event, or a costly advertisement, must not keep other tasks from their turn.
const LARGE_INPUT_BYTES: usize = 1 << 20;
const SLOW_INPUT: Duration = Duration::from_millis(20);
/// How many passwords are hashed at once. Each takes a core and some 20 MiB.
const MAX_HASHES: usize = 1;

#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    node: Node,
    start: Instant,
    peers: Vec<Address>,
    credentials: Credentials,
    hashes: Semaphore,
    load: Load,
    connections: Mutex<HashMap<ConnectionId, AbortHandle>>,
}

/// Drops every connection when it goes. If that is for a failed invariant, clients and peers see a
/// crash, after which nothing is lost silently.
struct HangUp<'a>(&'a Shared);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        let connections = std::mem::take(&mut *self.0.connections.lock());
        connections.values().for_each(AbortHandle::abort);
    }
}

impl Runtime {
    pub fn new(name: &str, config: Config, credentials: Credentials, data: Option<Opened>) -> Self {
        let start = Instant::now();
        let peers = config.peers.iter().map(|p| p.address.clone()).collect();
        let node = Node::new(name, config, bfsiena_wire::random_id(), Now::read(start), data);
        let hashes = Semaphore::new(MAX_HASHES);
        let connections = Mutex::default();
        Self(Arc::new(Shared {
            node,
            start,
            peers,
            credentials,
            hashes,
            load: Load::default(),
            connections,
        }))
    }

    /// Serves until `stop` is sent or dropped, and then until the node has stopped.
    pub async fn run(self, listeners: Vec<Listener>, mut stop: oneshot::Receiver<()>) {
        let mut accepting = JoinSet::new();
        let mut others = JoinSet::new();
        for listener in listeners {
            accepting.spawn(self.clone().accept(listener));
        }
        others.spawn(self.clone().work());
        let workers = Workers::start(&self);
        let _hang_up = HangUp(&self.0);
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !self.0.node.is_stopped() {
            tokio::select! {
                _ = ticks.tick() => self.tick(&mut others),
                Some(_) = others.join_next() => {}
                _ = &mut stop, if !accepting.is_empty() => {
                    tracing::info!("shutting down");
                    accepting.shutdown().await;
                    self.0.node.shut_down(self.now());
                }
            }
        }
        self.0.node.refer_calls(None);
        workers.join().await;
        self.0.node.release_folder();
    }

    pub fn node(&self) -> &Node {
        &self.0.node
    }

    pub fn credentials(&self) -> &Credentials {
        &self.0.credentials
    }

    pub fn reload(&self, gate: Gate) {
        self.0.node.reload(self.now(), gate);
    }

    pub fn now(&self) -> Now {
        Now::read(self.0.start)
    }

    fn tick(&self, tasks: &mut JoinSet<()>) {
        let chores = self.0.node.tick(self.now());
        for dial in chores.dial {
            tasks.spawn(self.clone().dial(dial));
        }
        for id in chores.abandon {
            self.0.connections.lock().remove(&id).inspect(|task| task.abort());
            self.0.node.disconnected(self.now(), id, String::new());
        }
    }

    async fn work(self) {
        loop {
            poll_fn(|cx| self.0.node.poll_work(cx.waker())).await;
            self.0.node.work(self.now());
            yield_now().await;
        }
    }

    async fn accept(self, listener: Listener) {
        loop {
            match listener.accept().await {
                Ok((stream, remote)) => {
                    let entrance = Entrance {
                        is_in_process: matches!(listener.local_address(), Address::InProcess(_)),
                        is_exposed: !listener.local_address().is_loopback(),
                        certificate: stream.certificate().map(|der| Certificate::read(&der)),
                    };
                    self.attach(self.0.node.accepted(self.now(), remote, entrance), stream)
                }
                Err(error) => {
                    // Most likely the process is out of file descriptors, which takes time to pass.
                    tracing::error!(%error);
                    sleep(5 * TICK).await;
                }
            }
        }
    }

    async fn dial(self, dial: usize) {
        match bfsiena_transport::dial(&self.0.peers[dial], &self.0.credentials).await {
            Ok(stream) => self.attach(self.0.node.dialed(self.now(), dial), stream),
            Err(error) => self.0.node.dial_failed(self.now(), dial, &error.to_string()),
        }
    }

    fn attach(&self, port: Port, stream: Stream) {
        // Held across the spawn, so that the task cannot remove its entry before it is there.
        let mut connections = self.0.connections.lock();
        connections
            .insert(port.id(), tokio::spawn(self.clone().serve(port, stream)).abort_handle());
    }

    async fn serve(self, port: Port, stream: Stream) {
        let id = port.id();
        let (reader, writer) = stream.split();
        let transmitter = port.transmitter().clone();
        if writer.datagrams().is_some() {
            transmitter.allow_datagrams();
        }
        // Reading goes on after the last write: closing on unread bytes would reset the
        // connection, and the other side might never see why it was closed.
        let write_all = async {
            write(&transmitter, writer).await;
            std::future::pending().await
        };
        let reason = tokio::select! {
            biased;
            reason = self.read(port, reader) => reason,
            reason = write_all => reason,
        };
        self.0.connections.lock().remove(&id);
        self.0.node.disconnected(self.now(), id, reason);
    }

    async fn read(&self, mut port: Port, mut reader: Reader) -> String {
        let mut input = BytesMut::new();
        let mut is_slow = false;
        loop {
            let bytes = if port.is_waiting() {
                poll_fn(|cx| self.0.node.poll_turn(port.id(), cx.waker())).await;
                input.len()
            } else {
                match reader.read(&mut input).await {
                    Ok(0) => return "the connection was closed without a word".into(),
                    Ok(bytes) => bytes,
                    Err(error) => return error.to_string(),
                }
            };
            if is_slow || input.len() >= LARGE_INPUT_BYTES {
                let this = self.clone();
                let receive = move || {
                    let is_slow = this.receive(&mut port, &mut input);
                    (port, input, is_slow)
                };
                match spawn_blocking(receive).await {
                    Ok(back) => (port, input, is_slow) = back,
                    Err(error) => return error.to_string(),
                }
            } else {
                is_slow = self.receive(&mut port, &mut input);
            }
            match port.take_errand() {
                Some(errand) => Box::pin(self.run_errand(errand, &mut port)).await,
                None if bytes >= BUSY_READ_BYTES => yield_now().await,
                None => {}
            }
        }
    }

    /// Hands the node an input, and says whether that was slow.
    fn receive(&self, port: &mut Port, input: &mut BytesMut) -> bool {
        let now = self.now();
        self.0.node.receive(now, port, input);
        if port.has_left_jobs() {
            self.0.node.match_some(|| self.now());
        }
        let time = self.0.start.elapsed() - now.uptime;
        self.0.load.add(time);
        time >= SLOW_INPUT
    }

    async fn run_errand(&self, errand: Errand, port: &mut Port) {
        match errand {
            Errand::Pause(pause) => sleep(pause).await,
            Errand::Check(hello, check) => {
                let _turn = self.0.hashes.acquire().await;
                if self.0.node.awaits_check(port) {
                    let pass = spawn_blocking(|| check.run()).await.ok().flatten();
                    self.0.node.checked(self.now(), port, hello, pass);
                }
            }
        }
    }
}

/// A failed write is not reported: the reader fails too, after whatever explains it.
async fn write(transmitter: &Transmitter, mut writer: Writer) {
    let mut chunks = VecDeque::new();
    let mut is_open = true;
    while is_open {
        is_open = poll_fn(|cx| transmitter.poll(cx.waker(), &mut chunks)).await;
        if let Some(datagrams) = writer.datagrams() {
            transmitter.take_datagrams().into_iter().for_each(|bytes| datagrams.send(bytes));
        }
        is_open &= writer.write(&mut chunks).await.is_ok();
    }
    let _ = writer.shutdown().await;
}
