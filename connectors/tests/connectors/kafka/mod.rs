//! Kafka: librdkafka's mock cluster, and any compatible server that a variable names.

mod gate;
mod rebalance;
mod times;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use bfsiena_connectors::{Kafka, KafkaSource, Mechanism};
use bfsiena_stream::{Pipeline, ReportKind, Window, aggregate};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::Headers;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use rustls::version::TLS13;
use tempfile::TempDir;

use crate::certificates::{self, Certificates};
use crate::live::{
    Broken, Live, PATIENCE, SPAWNING, Seen, block_on, numbered, pipeline, until, watch,
};

const PARTITIONS: i32 = 3;

/// One broker, with the topics `in` and `out`.
fn cluster() -> (MockCluster<'static, DefaultProducerContext>, String) {
    let mock = MockCluster::new(1).unwrap();
    ["in", "out"].iter().for_each(|topic| mock.create_topic(topic, PARTITIONS, 1).unwrap());
    let address = mock.bootstrap_servers();
    (mock, address)
}

fn config(address: &str) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", address).clone()
}

fn produce(address: &str, topic: &str, messages: impl IntoIterator<Item = (i32, String)>) {
    let producer: BaseProducer = config(address).create().unwrap();
    for (partition, body) in messages {
        producer.send(BaseRecord::<(), _>::to(topic).partition(partition).payload(&body)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

fn spread(numbers: std::ops::Range<u64>) -> impl Iterator<Item = (i32, String)> {
    numbers.map(|n| (n as i32 % PARTITIONS, format!(r#"{{"n":{n}}}"#)))
}

fn partitions(topic: &str) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, PARTITIONS - 1);
    list.set_all_offsets(Offset::Beginning).unwrap();
    list
}

/// The sum of a group's offsets.
fn committed(address: &str, topic: &str, group: &str) -> i64 {
    let consumer: BaseConsumer = config(address).set("group.id", group).create().unwrap();
    let offsets = consumer.committed_offsets(partitions(topic), PATIENCE).unwrap();
    offsets.elements().iter().map(|it| it.offset().to_raw().unwrap().max(0)).sum()
}

fn consume(source: KafkaSource) -> (Live, Seen) {
    let seen = Seen::default();
    (watch(source, None, &seen), seen)
}

/// A failure commits nothing, a stop commits all, and the next run goes on from there.
fn offsets_follow_what_is_safe(address: &str, topic: &str, session_timeout: Duration) {
    let kafka = Kafka::at([address]);
    let source = || kafka.source(topic, topic).session_timeout(session_timeout);
    let fill = |numbers| {
        let pipeline = Pipeline::new("fill");
        pipeline.iter(numbered(numbers)).stream().sink(kafka.sink(topic).key("n"));
        Live::start(pipeline).end().unwrap();
    };
    fill(0..1000);
    let pipeline = Pipeline::new("p");
    pipeline.source(source()).stream().sink(Broken);
    assert!(Live::start(pipeline).end().unwrap_err().contains("broken"));
    assert_eq!(committed(address, topic, topic), 0);

    let (live, seen) = consume(source());
    seen.expect(0..1000);
    live.stop().unwrap();
    assert_eq!(committed(address, topic, topic), 1000);

    fill(1000..1100);
    let (_live, seen) = consume(source());
    seen.expect(1000..1100);
}

#[test]
fn a_group_goes_on_from_what_is_safe() {
    let (_mock, address) = cluster();
    offsets_follow_what_is_safe(&address, "in", Duration::from_secs(3));
}

/// `.ci/release` sets the variable.
#[test]
#[ignore = "needs a Kafka-compatible server at the HOST:PORT in BFSIENA_KAFKA"]
fn a_group_goes_on_from_what_is_safe_at_a_real_server() {
    let address = env::var("BFSIENA_KAFKA").unwrap();
    let topic = format!("test-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros());
    let admin: AdminClient<_> = config(&address).create().unwrap();
    let new = NewTopic::new(&topic, PARTITIONS, TopicReplication::Fixed(1));
    block_on(admin.create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
    offsets_follow_what_is_safe(&address, &topic, Duration::from_secs(10));
}

#[test]
fn a_pipeline_file_keys_its_results_and_sets_the_unreadable_aside() {
    let ((_mock, address), folder) = (cluster(), TempDir::new().unwrap());
    let dead = folder.path().join("dead.jsonl");
    produce(&address, "in", spread(0..30).chain([(1, "not JSON".into())]));
    let kafka = format!("connector = 'kafka', servers = '{address}'");
    let live = Live::start(pipeline(&format!(
        r#"{{ name = "a", op = "consume", {kafka}, topic = "in", group = "g", where = "n >= 10",
              dead_letter = {dead:?} }},
           {{ name = "b", op = "map", from = "a", set = {{ k = "n % 2" }} }},
           {{ name = "c", op = "produce", from = "b", {kafka}, topic = "out", key = "k" }}"#
    )));
    live.reported("rejected: a: `in`, partition 1, offset 10");
    until(|| committed(&address, "in", "g") == 31);
    let letter: serde_json::Value = fs::read_to_string(&dead).unwrap().parse().unwrap();
    assert_eq!((&letter["text"], &letter["offset"]), (&"not JSON".into(), &10.into()));

    let reader: BaseConsumer = config(&address).set("group.id", "reader").create().unwrap();
    reader.assign(&partitions("out")).unwrap();
    let mut counts = BTreeMap::new();
    for _ in 0..20 {
        let message = reader.poll(PATIENCE).unwrap().unwrap();
        *counts.entry((message.key().unwrap().to_vec(), message.partition())).or_insert(0) += 1;
    }
    let counts = Vec::from_iter(counts.into_iter().map(|((key, _), count)| (key, count)));
    assert_eq!(counts, [(b"0".to_vec(), 10), (b"1".to_vec(), 10)]);
}

#[test]
fn an_odd_value_is_repaired_with_one_warning_for_its_kind() {
    let (_mock, address) = cluster();
    let odd = [r#"{"n":0,"t":NaN}"#, r#"{"n":1,"t":-Infinity}"#, r#"{"n":9,"n":2}"#];
    produce(&address, "in", odd.map(|body| (0, body.into())));
    let (live, seen) = consume(Kafka::at([&address]).source("in", "g"));
    seen.expect(0..3);
    live.reported("keeps its last value");
    assert_eq!(live.times_reported("is read as null"), 1);
}

#[test]
fn an_unreadable_message_is_committed_only_with_an_exact_copy() {
    let (mock, address) = cluster();
    mock.create_topic("in.dead", PARTITIONS, 1).unwrap();
    let producer: BaseProducer = config(&address).create().unwrap();
    producer.send(BaseRecord::to("in").partition(0).key("k").payload(b"\xff\xfe")).unwrap();
    producer.flush(PATIENCE).unwrap();
    let source = |group| Kafka::at([&address]).source("in", group);

    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    mock.request_errors(RDKafkaApiKey::Produce, &[refusal]);
    let error = consume(source("refused")).0.end().unwrap_err();
    assert!(error.contains("offset 0 is unreadable, and has no copy"), "{error}");
    assert_eq!(committed(&address, "in", "refused"), 0);

    let (live, _) = consume(source("g"));
    live.reported("its copy is in `in.dead`");
    until(|| committed(&address, "in", "g") == 1);
    let reader: BaseConsumer = config(&address).set("group.id", "reader").create().unwrap();
    reader.assign(&partitions("in.dead")).unwrap();
    let copy = reader.poll(PATIENCE).unwrap().unwrap();
    assert_eq!((copy.key(), copy.payload()), (Some(&b"k"[..]), Some(&b"\xff\xfe"[..])));
    assert_eq!(copy.headers().unwrap().get(0).key, "x-bfsiena-reason");

    let folder = TempDir::new().unwrap();
    let file = folder.path().join("dead.jsonl");
    consume(source("filing").dead_letter(&file)).0.reported("its copy is in");
    let letter: serde_json::Value = fs::read_to_string(&file).unwrap().parse().unwrap();
    assert_eq!((&letter["key"], &letter["base64"]), (&"k".into(), &"//4=".into()));
}

#[test]
fn an_outage_loses_nothing() {
    let _alone = SPAWNING.write();
    let (mock, address) = cluster();
    let (kafka, (sender, receiver)) = (Kafka::at([&address]), std::sync::mpsc::channel());
    let (reader, seen) = consume(kafka.source("in", "g"));
    let pipeline = Pipeline::new("p");
    pipeline.channel(receiver).stream().sink(kafka.sink("in"));
    let writer = Live::start(pipeline);
    let send = |numbers| numbered(numbers).into_iter().for_each(|it| sender.send(it).unwrap());
    send(0..100);
    seen.expect(0..100);

    mock.broker_down(1).unwrap();
    send(100..200);
    writer.reported("trying again");
    reader.reported("trying again");
    let passing = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS;
    mock.request_errors(RDKafkaApiKey::Produce, &[passing; 2]);
    mock.broker_up(1).unwrap();
    seen.expect(0..200);
    reader.reported("is back");

    mock.broker_down(1).unwrap();
    send(200..201);
    writer.until_taken(201);
    assert!(writer.stop().unwrap_err().contains("had confirmed 1 messages"));
    reader.stop().unwrap();
}

#[test]
fn what_retention_took_is_a_gap() {
    let (_mock, address) = cluster();
    let source = || Kafka::at([&address]).source("in", "g").session_timeout(Duration::from_secs(3));
    let fill = |numbers: std::ops::Range<u64>, pad: &str| {
        produce(&address, "in", numbers.map(|n| (0, format!(r#"{{"n":{n},"pad":"{pad}"}}"#))))
    };
    fill(0..10, "");
    let (live, seen) = consume(source());
    seen.expect(0..10);
    assert!(live.stop().unwrap().reports().is_empty());

    // The mock keeps 5 MiB of a partition.
    fill(10..20, &"-".repeat(900_000));
    let (pipeline, folder) = (Pipeline::new("p"), TempDir::new().unwrap());
    let pipeline = pipeline.checkpoint(folder.path());
    let rows = pipeline.source(source()).time_from("n").lateness(Duration::ZERO).stream();
    let windows = Window::tumbling(Duration::from_secs(18));
    let counts = rows.key_by(|_| ()).aggregate(windows, aggregate::count());
    let counts = counts.map(|it| (it.value, it.is_partial)).collect();
    let (live, mut all) = (Live::start(pipeline), Vec::new());
    let report = live.reported("gap: ");
    assert!(report.contains("in [0]: offset reset (at offset 10"), "{report}");
    until(|| {
        all.extend(counts.take());
        !all.is_empty()
    });
    assert_eq!(all[0], (3, true));
}

#[test]
fn a_message_that_is_refused_fails_the_pipeline() {
    let ((mock, address), pipeline) = (cluster(), Pipeline::new("p"));
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    mock.request_errors(RDKafkaApiKey::Produce, &[refusal]);
    pipeline.iter(numbered(0..1)).stream().sink(Kafka::at([address]).sink("out"));
    let error = Live::start(pipeline).end().unwrap_err();
    assert!(error.contains("authorization failed"), "{error}");
}

#[test]
fn a_backlog_in_several_partitions_is_not_late() {
    let ((_mock, address), folder) = (cluster(), TempDir::new().unwrap());
    produce(&address, "in", spread(0..3000));
    let pipeline = Pipeline::new("p").checkpoint(folder.path());
    let rows = pipeline.source(Kafka::at([address]).source("in", "g")).time_from("n").stream();
    let windows = Window::tumbling(Duration::from_secs(500));
    let counts = rows.key_by(|_| ()).aggregate(windows, aggregate::count()).map(|it| it.value);
    let (counts, mut all) = (counts.collect(), Vec::new());
    let live = Live::start(pipeline);
    until(|| {
        all.extend(counts.take());
        all.len() >= 5
    });
    assert_eq!(all[..5], [500; 5]);
    assert_eq!(live.stop().unwrap().reports().get(&ReportKind::Late), None);
}

#[test]
fn tls_and_credentials_are_checked() {
    let ((_mock, address), certificates) = (cluster(), Certificates::new());
    let gate = gate::start(address.parse().unwrap(), certificates.acceptor(&TLS13));
    let folder = TempDir::new().unwrap();
    let [input, password] = ["in.csv", "password"].map(|name| folder.path().join(name));
    fs::write(&input, "n\n0\n1\n").unwrap();
    fs::write(&password, "hunter2").unwrap();
    let tls = certificates::keys(&certificates.client);
    let filling = pipeline(&format!(
        r#"{{ name = "a", op = "read", file = {input:?} }},
           {{ name = "b", op = "produce", from = "a", connector = "kafka", servers = "{gate}",
              topic = "in", {tls}, user = "shop", password = {{ file = {password:?} }} }}"#
    ));
    Live::start(filling).end().unwrap();
    let kafka = Kafka::at([gate.to_string()]).tls(certificates.client.clone());
    let kafka = kafka.login(Mechanism::Plain, "shop", "hunter2");
    let (_live, seen) = consume(kafka.source("in", "g"));
    seen.expect(0..2);

    let stranger = Certificates::new();
    for (mistaken, expected) in [
        (kafka.clone().login(Mechanism::Plain, "shop", "hunter2!"), "SASL authentication error"),
        (kafka.tls(stranger.client.clone()), "certificate verify failed"),
    ] {
        let pipeline = Pipeline::new("p");
        pipeline.source(mistaken.source("in", "g")).stream().sink(Broken);
        let refusal = Live::refusal(pipeline);
        assert!(refusal.contains(expected) && !refusal.contains("hunter2"), "{refusal}");
    }
}
