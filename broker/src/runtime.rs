//! The tokio tasks that drive a [`Node`]. They move bytes and tell the time, and decide nothing.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Instant;

use bfsiena_transport::{Address, Credentials, Listener, Reader, Stream, Writer};
use bfsiena_wire::Now;
use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{AbortHandle, JoinSet, spawn_blocking, yield_now};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::Config;
use crate::access::{Certificate, Entrance, Gate};
use crate::node::{ConnectionId, Errand, Lane, Node, Port, TICK};
use crate::store::Opened;

/// After a read of this size more is likely to be waiting, and other tasks must get a turn first.
const BUSY_READ_BYTES: usize = 4 << 10;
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
    connections: Mutex<HashMap<ConnectionId, AbortHandle>>,
}

impl Runtime {
    pub fn new(name: &str, config: Config, credentials: Credentials, data: Option<Opened>) -> Self {
        let (start, peers) =
            (Instant::now(), config.peers.iter().map(|p| p.address.clone()).collect());
        let node = Node::new(name, config, bfsiena_wire::random_id(), Now::read(start), data);
        let (hashes, connections) = (Semaphore::new(MAX_HASHES), Mutex::default());
        Self(Arc::new(Shared { node, start, peers, credentials, hashes, connections }))
    }

    /// Serves until `stop` is sent or dropped, and then until the node has stopped.
    pub async fn run(self, listeners: Vec<Listener>, mut stop: oneshot::Receiver<()>) {
        let (mut accepting, mut others) = (JoinSet::new(), JoinSet::new());
        for listener in listeners {
            accepting.spawn(self.clone().accept(listener));
        }
        others.spawn(self.clone().work());
        let lanes: JoinSet<()> =
            Lane::ALL.into_iter().map(|lane| self.clone().use_disk(lane)).collect();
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
        lanes.join_all().await;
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

    async fn use_disk(self, lane: Lane) {
        while poll_fn(|cx| self.0.node.poll_disk(lane, cx.waker())).await {
            let this = self.clone();
            let do_job = move || {
                if let Some(job) = this.0.node.take_job(lane) {
                    let done = job.run(this.now());
                    this.0.node.complete(this.now(), done);
                }
            };
            if let Err(error) = spawn_blocking(do_job).await
                && let Ok(panic) = error.try_into_panic()
            {
                std::panic::resume_unwind(panic);
            }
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
        let (id, (reader, writer)) = (port.id(), stream.split());
        if writer.datagrams().is_some() {
            self.0.node.allow_datagrams(id);
        }
        // Reading goes on after the last write: closing on unread bytes would reset the
        // connection, and the other side might never see why it was closed.
        let write_all = async {
            self.write(id, writer).await;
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
        loop {
            match reader.read(&mut input).await {
                Ok(0) => return "the connection was closed without a word".into(),
                Ok(bytes) => {
                    self.0.node.receive(self.now(), &mut port, &mut input);
                    match port.take_errand() {
                        Some(errand) => Box::pin(self.run_errand(errand, &mut port)).await,
                        None if bytes >= BUSY_READ_BYTES => yield_now().await,
                        None => {}
                    }
                }
                Err(error) => return error.to_string(),
            }
        }
    }

    async fn run_errand(&self, errand: Errand, port: &mut Port) {
        match errand {
            Errand::Pause(pause) => sleep(pause).await,
            Errand::Check(hello, check) => {
                let _turn = self.0.hashes.acquire().await;
                if self.0.node.is_waiting(port) {
                    let pass = spawn_blocking(|| check.run()).await.ok().flatten();
                    self.0.node.checked(self.now(), port, hello, pass);
                }
            }
        }
    }

    /// A failed write is not reported: the reader fails too, after whatever explains it.
    async fn write(&self, id: ConnectionId, mut writer: Writer) {
        let (mut chunks, mut is_open) = (VecDeque::new(), true);
        while is_open {
            is_open = poll_fn(|cx| self.0.node.poll_transmit(id, cx.waker(), &mut chunks)).await;
            if let Some(datagrams) = writer.datagrams() {
                self.0.node.take_datagrams(id).into_iter().for_each(|bytes| datagrams.send(bytes));
            }
            is_open &= writer.write(&mut chunks).await.is_ok();
        }
        let _ = writer.shutdown().await;
    }
}
