//! The times of records, and the watermarks of partitions.

use std::fs;
use std::path::Path;

use bfsiena_connectors::Kafka;
use bfsiena_stream::{
    BoxError, Connector, Connectors, Pipeline, ReportKind, Row, Settings, Sink, Source,
};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tempfile::TempDir;

use super::{PARTITIONS, cluster, config};
use crate::live::{Live, PATIENCE, Untold, pipeline, plan, until};

/// The start of a minute in 2020.
const START_SECS: i64 = 1_600_000_020;

/// One record a second.
fn produce(address: &str, partition: i32, seconds: std::ops::Range<i64>) {
    let producer: BaseProducer = config(address).create().unwrap();
    for second in seconds {
        let record = BaseRecord::<(), _>::to("in").partition(partition).payload("{}");
        producer.send(record.timestamp((START_SECS + second) * 1000)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

fn counts(file: &Path) -> Vec<u64> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let rows = text.lines().filter_map(|line| line.parse::<serde_json::Value>().ok());
    rows.map(|row| row["n"].as_u64().unwrap()).collect()
}

#[test]
fn windows_follow_the_times_of_records_and_wait_for_the_slowest_partition() {
    let ((_mock, address), folder) = (cluster(), TempDir::new().unwrap());
    let file = folder.path().join("out.jsonl");
    (0..PARTITIONS).for_each(|partition| produce(&address, partition, 0..70));
    let counting = pipeline(&format!(
        r#"{{ name = "a", op = "consume", connector = "kafka", servers = "{address}", topic = "in",
              group = "g", idle = "never" }},
           {{ name = "b", op = "window", from = "a", window = {{ size = "1m" }},
              aggregates = {{ n = "count(*)" }} }},
           {{ name = "c", op = "write", from = "b", file = {file:?} }}"#
    ));
    let live = Live::start(counting.checkpoint(folder.path().join("state")));
    until(|| !counts(&file).is_empty());

    // All have been read to their ends, and now each runs minutes ahead of the next.
    for partition in 0..PARTITIONS {
        produce(&address, partition, 70..250);
        live.until_taken(210 + 180 * (partition as u64 + 1));
    }
    until(|| counts(&file).len() >= 4);
    assert_eq!(counts(&file), [180; 4]);
    let stats = live.stop().unwrap();
    assert_eq!(stats.reports().get(&ReportKind::Late), None);
    assert_eq!(stats.reports().get(&ReportKind::Partial), None);
}

/// Kafka at this address, behind a source that does not say that its rows have times.
struct Timeless(String);

impl Connector for Timeless {
    fn source(&self, _: &Settings) -> Result<Box<dyn Source<Item = Row>>, BoxError> {
        Ok(Box::new(Untold::new(Kafka::at([&self.0]).source("in", "old"))))
    }

    fn sink(&self, _: &Settings) -> Result<Box<dyn Sink<Row>>, BoxError> {
        Err("it is only a source".into())
    }
}

#[test]
fn state_that_was_kept_by_times_of_arrival_still_fits() {
    let ((_mock, address), folder) = (cluster(), TempDir::new().unwrap());
    let file = folder.path().join("out.jsonl");
    let plan = plan(&format!(
        r#"{{ name = "a", op = "consume", connector = "kafka", servers = "{address}", topic = "in",
              group = "new" }},
           {{ name = "b", op = "distinct", from = "a" }},
           {{ name = "c", op = "window", from = "b", window = {{ size = "100ms" }},
              aggregates = {{ n = "count(*)" }} }},
           {{ name = "d", op = "write", from = "c", file = {file:?} }}"#
    ));
    let run = |connectors: Connectors, results: u64| {
        let pipeline = Pipeline::from_plan_with(&plan, None, &connectors).unwrap();
        let live = Live::start(pipeline.checkpoint(folder.path().join("state")));
        until(|| counts(&file).iter().sum::<u64>() >= results);
        live.stop().unwrap();
        assert_eq!(counts(&file).iter().sum::<u64>(), results);
    };
    super::produce(&address, "in", super::spread(0..30));
    run(Connectors::default().with("kafka", Timeless(address.clone())), 30);
    // The new group reads all again, and `distinct` must remember the first 30.
    super::produce(&address, "in", super::spread(30..31));
    run(bfsiena_connectors::all(), 31);
}
