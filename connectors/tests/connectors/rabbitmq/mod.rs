//! RabbitMQ. A server takes seconds to start, so each version has one test of all the cases.

mod queue_types;
mod server;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use bfsiena_connectors::{RabbitMq, Secret};
use bfsiena_stream::{Pipeline, ReportKind, Row};
use lapin::options::{BasicGetOptions, QueueDeclareOptions, QueueDeleteOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection};

use self::server::{PASSWORD, Server, USER};
use crate::certificates::Certificates;
use crate::live::{Broken, Live, SPAWNING, Seen, block_on, number, numbered, until, watch};

#[test]
#[ignore = "needs conda-forge's RabbitMQ in BFSIENA_RABBITMQ"]
fn of_conda_forge() {
    let _spawning = SPAWNING.read();
    all_cases(Server::of_conda_forge());
}

#[test]
#[ignore = "needs Debian's RabbitMQ in BFSIENA_RABBITMQ_DEBIAN"]
fn of_debian() {
    let _spawning = SPAWNING.read();
    all_cases(Server::of_debian());
}

fn all_cases(mut server: Server) {
    tls_and_credentials_are_checked(&server);
    unreadable_messages_are_moved(&server);
    what_a_sink_fails_on_stays_in_the_queue(&server);
    a_sink_waits_until_a_queue_takes_its_messages(&server);
    a_full_queue_costs_the_others_of_its_exchange_few_copies(&server);
    a_queue_that_vanishes_is_a_gap(&server);
    // A kill can make RabbitMQ 3.10 forget a queue that it has just declared, with all that it has
    // confirmed there. These go through the orderly restart of the next cases first.
    ["in", "out"].iter().for_each(|queue| Peer::of(&server).declare(queue, FieldTable::default()));
    queue_types::all_cases(&mut server);
    killing_the_server_in_mid_flow_loses_nothing(&mut server);
}

fn tls_and_credentials_are_checked(server: &Server) {
    let secure = RabbitMq::at(format!("amqps://localhost:{}", server.tls_port))
        .login(USER, Secret::file(server.password_file()))
        .tls(server.client_tls.clone());
    fill(&secure, "secure", 100);
    let (live, seen) = consume(&secure, "secure");
    seen.expect(0..100);
    live.stop().unwrap();
    assert_eq!(Peer::of(server).waiting("secure"), 0);

    let stranger = Certificates::new();
    for (mistaken, queue, expected) in [
        (secure.clone().login(USER, "hunter2!"), "secure", "ACCESS_REFUSED"),
        (secure.clone().tls(stranger.client.clone()), "secure", "certificate"),
        (secure, "missing", "NOT_FOUND"),
    ] {
        let pipeline = Pipeline::new("p");
        pipeline.source(mistaken.source(queue)).stream().sink(Broken);
        let refusal = Live::refusal(pipeline);
        assert!(refusal.contains(expected) && !refusal.contains(PASSWORD), "{refusal}");
    }
}

fn unreadable_messages_are_moved(server: &Server) {
    let peer = Peer::of(server);
    peer.declare("mixed", FieldTable::default());
    let unreadable: [&[u8]; 3] = [b"{\"n\":", b"\xff\xfe", b"[1]"];
    peer.publish(
        "mixed",
        &[&[br#"{"n":0}"#.as_slice()], &unreadable[..], &[br#"{"n":1,"t":NaN}"#]].concat(),
    );
    let (live, seen) = consume(&plain(server), "mixed");
    seen.expect(0..2);
    assert_eq!(live.times_reported("is read as null"), 1);
    live.reported("is moved to `mixed.dead`");
    assert_eq!(live.stop().unwrap().reports()[&ReportKind::Rejected], 3);
    assert_eq!(peer.take_all("mixed.dead"), unreadable);
    assert_eq!(peer.waiting("mixed"), 0);
}

fn what_a_sink_fails_on_stays_in_the_queue(server: &Server) {
    let (mq, pipeline) = (plain(server), Pipeline::new("p"));
    fill(&mq, "kept", 50);
    pipeline.source(mq.source("kept")).stream().sink(Broken);
    Live::start(pipeline).end().unwrap_err();
    let peer = Peer::of(server);
    until(|| peer.waiting("kept") == 50);
}

fn a_sink_waits_until_a_queue_takes_its_messages(server: &Server) {
    let (peer, pipeline) = (Peer::of(server), Pipeline::new("p"));
    pipeline.iter(numbered(0..25)).stream().sink(plain(server).exchange_sink("amq.direct", "k"));
    let live = Live::start(pipeline);
    live.reported("no queue is bound");

    peer.declare("small", refusing_beyond(10));
    peer.bind("small", "amq.direct");
    until(|| peer.waiting("small") >= 10);
    let (_reader, seen) = consume(&plain(server), "small");
    seen.expect(0..25);
    live.end().unwrap();
}

fn a_full_queue_costs_the_others_of_its_exchange_few_copies(server: &Server) {
    let peer = Peer::of(server);
    peer.declare("full", refusing_beyond(10));
    peer.declare("healthy", FieldTable::default());
    ["full", "healthy"].iter().for_each(|queue| peer.bind(queue, "amq.fanout"));
    let pipeline = Pipeline::new("p");
    let sink = plain(server).exchange_sink("amq.fanout", "k").retries(2);
    pipeline.iter(numbered(0..25)).stream().sink(sink);
    let live = Live::start(pipeline);
    assert_eq!(live.end().unwrap().reports()[&ReportKind::Rejected], 15);
    live.reported("the other queues get those copies");
    assert_eq!(peer.take_all("healthy"), bodies((0..25).chain([10, 10])));
    assert_eq!(peer.take_all("full"), bodies(0..10));
    assert_eq!(peer.take_all("fanout.dead"), bodies(10..25));
}

fn a_queue_that_vanishes_is_a_gap(server: &Server) {
    let (peer, mq) = (Peer::of(server), plain(server));
    for (from, to, may_declare) in [("made", "made.on", true), ("found", "found.on", false)] {
        [from, to].iter().for_each(|queue| peer.declare(queue, FieldTable::default()));
        let (pipeline, source, sink) = (Pipeline::new("p"), mq.source(from), mq.queue_sink(to));
        let (source, sink) =
            if may_declare { (source.declare(), sink.declare()) } else { (source, sink) };
        pipeline.source(source).stream().sink(sink);
        let live = Live::start(pipeline);
        [to, from].iter().for_each(|queue| peer.delete(queue));
        live.reported(&format!("`{from}` is gone, with any messages that it held"));
        peer.declare(from, FieldTable::default());
        peer.publish(from, &[br#"{"n":0}"#]);
        live.reported(&format!("`{to}` is gone, with any messages that it held"));
        if !may_declare {
            peer.declare(to, FieldTable::default());
        }
        live.reported(&format!("sink-2: RabbitMQ at 127.0.0.1:{} is back", server.port));
        assert_eq!(live.stop().unwrap().reports()[&ReportKind::Gap], 2);
        assert_eq!(peer.take_all(to), bodies(0..1));
    }
}

fn killing_the_server_in_mid_flow_loses_nothing(server: &mut Server) {
    const COUNT: u64 = 5000;
    let (mq, pipeline) = (plain(server), Pipeline::new("p"));
    fill(&mq, "in", COUNT);
    // The flow is held here, so that the server dies with messages out on both sides.
    let [is_halfway, is_killed] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let (arrived, released) = (is_halfway.clone(), is_killed.clone());
    let hold = move |row: &Row| {
        if number(row) == COUNT / 2 {
            arrived.store(true, SeqCst);
            until(|| released.load(SeqCst));
        }
    };
    let rows = pipeline.source(mq.source("in").prefetch(500)).stream();
    rows.peek(hold).sink(mq.queue_sink("out"));
    let live = Live::start(pipeline);
    until(|| is_halfway.load(SeqCst));
    server.kill();
    is_killed.store(true, SeqCst);
    live.reported("trying again");
    // This one starts while the server is down.
    let (_reader, seen) = consume(&mq, "out");
    server.restart();
    seen.expect(0..COUNT);
    live.reported("is back");
    live.stop().unwrap();
}

fn plain(server: &Server) -> RabbitMq {
    RabbitMq::at(url(server))
}

fn url(server: &Server) -> String {
    format!("amqp://{USER}:{PASSWORD}@127.0.0.1:{}", server.port)
}

fn fill(mq: &RabbitMq, queue: &str, count: u64) {
    let pipeline = Pipeline::new("fill");
    pipeline.iter(numbered(0..count)).stream().sink(mq.queue_sink(queue).declare());
    Live::start(pipeline).end().unwrap();
}

fn consume(mq: &RabbitMq, queue: &str) -> (Live, Seen) {
    let seen = Seen::default();
    (watch(mq.source(queue), None, &seen), seen)
}

fn bodies(numbers: impl Iterator<Item = u64>) -> Vec<Vec<u8>> {
    numbers.map(|n| format!(r#"{{"n":{n}}}"#).into()).collect()
}

fn refusing_beyond(length: i32) -> FieldTable {
    let mut limits = FieldTable::default();
    limits.insert("x-max-length".into(), AMQPValue::LongInt(length));
    limits.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
    limits
}

/// A client that shares no code with the connector's.
struct Peer {
    channel: Channel,
    _connection: Connection,
}

impl Peer {
    fn of(server: &Server) -> Self {
        let connection = block_on(Connection::connect(&url(server), Default::default())).unwrap();
        Self { channel: block_on(connection.create_channel()).unwrap(), _connection: connection }
    }

    fn declare(&self, queue: &str, arguments: FieldTable) {
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        block_on(self.channel.queue_declare(queue.into(), options, arguments)).unwrap();
    }

    fn delete(&self, queue: &str) {
        block_on(self.channel.queue_delete(queue.into(), QueueDeleteOptions::default())).unwrap();
    }

    fn bind(&self, queue: &str, exchange: &str) {
        let [queue, exchange, key] = [queue, exchange, "k"].map(Into::into);
        let (options, arguments) = Default::default();
        block_on(self.channel.queue_bind(queue, exchange, key, options, arguments)).unwrap();
    }

    fn waiting(&self, queue: &str) -> u32 {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        let declared = self.channel.queue_declare(queue.into(), options, FieldTable::default());
        block_on(declared).unwrap().message_count()
    }

    fn publish(&self, queue: &str, bodies: &[&[u8]]) {
        for body in bodies {
            let (options, properties) = Default::default();
            let sent =
                self.channel.basic_publish("".into(), queue.into(), options, body, properties);
            block_on(sent).unwrap();
        }
    }

    fn take_all(&self, queue: &str) -> Vec<Vec<u8>> {
        let get =
            || block_on(self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true }));
        std::iter::from_fn(|| get().unwrap()).map(|message| message.delivery.data).collect()
    }
}
