//! A member of a consumer group.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use bfsiena_model::{Event, Origin, PublisherId};
use bfsiena_stream::{BoxError, Monitor, Row, Time};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::dead_letters::{DeadLetters, Unreadable};
use super::health;
use super::position::{Position, Verdict};
use super::rebalance::{Callbacks, Change, release};
use crate::message::{Decoder, Intake};
use crate::outage::{GLANCE, Outage};

const PROBE_PERIOD: Duration = Duration::from_secs(1);
/// How long a rebalance waits for what has been read to become safe.
const HANDOVER_PATIENCE: Duration = Duration::from_mins(1);

pub struct Member {
    consumer: BaseConsumer<Callbacks>,
    topic: String,
    outage: Outage,
    /// The latest error or probe.
    troubled: Instant,
    partitions: BTreeSet<i32>,
    /// Those of its first assignment, which it has not taken over from another member in mid-flow.
    original: Option<BTreeSet<i32>>,
    /// Partitions that have been given up in the rebalance that is under way.
    released: BTreeSet<i32>,
    /// Partitions that the group wants back, and since when.
    revoked: Option<(TopicPartitionList, Instant)>,
    is_rebalancing: bool,
    /// What the pipeline was last told.
    is_connected: bool,
    dead_letters: DeadLetters,
    decoder: Decoder,
    /// The number of rows so far.
    given: u64,
    /// For each read: the number of rows with it, and the next offset of its partitions.
    owed: VecDeque<(u64, BTreeMap<i32, i64>)>,
}

/// What one read has gathered.
#[derive(Default)]
struct Bundle {
    rows: Vec<Row>,
    intake: Intake,
    partition: Option<i32>,
    offsets: BTreeMap<i32, i64>,
    unreadable: Vec<Unreadable>,
}

impl Member {
    pub fn join(
        consumer: BaseConsumer<Callbacks>,
        topic: &str,
        mut outage: Outage,
        dead_letters: DeadLetters,
    ) -> Result<Self, String> {
        outage.monitor.set_connected(false);
        // Before the subscription, a poll can give no message.
        let poll = || drop(consumer.poll(GLANCE));
        health::greet(consumer.client(), topic, (&consumer.context().errors, &mut outage), poll)?;
        consumer.subscribe(&[topic]).map_err(|error| format!("{}: {error}", outage.system))?;
        Ok(Self {
            consumer,
            topic: topic.into(),
            outage,
            troubled: Instant::now(),
            partitions: BTreeSet::new(),
            original: None,
            released: BTreeSet::new(),
            revoked: None,
            is_rebalancing: true,
            is_connected: false,
            dead_letters,
            decoder: Decoder::default(),
            given: 0,
            owed: VecDeque::new(),
        })
    }

    pub fn read(&mut self, position: &mut Position) -> Result<Vec<Row>, BoxError> {
        let monitor = &self.outage.monitor;
        let mut bundle = Bundle::default();
        let mut wait = GLANCE;
        while !bundle.intake.is_full() {
            let polled = self.consumer.poll(std::mem::take(&mut wait));
            for reset in self.consumer.context().resets.take() {
                let message = format!("Kafka no longer has messages that were not read: {reset}");
                monitor.report_gap(bundle.rows.len(), message);
            }
            match polled {
                Some(Ok(record)) => bundle.add(&record, position, &mut self.decoder, monitor),
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    monitor.set_behind(bundle.rows.len(), partition as u64, false);
                    if self.original.as_mut().is_some_and(|original| original.remove(&partition)) {
                        position.note_end(partition);
                    }
                }
                // An error is in the mailbox, and so is a rebalance, which also ends a poll.
                Some(Err(_)) | None => break,
            }
        }
        self.dead_letters.keep(&bundle.unreadable, monitor)?;
        self.given += bundle.rows.len() as u64;
        if !bundle.offsets.is_empty() {
            self.owed.push_back((self.given, bundle.offsets));
        }
        self.follow_group(bundle.rows.len(), position);
        self.follow_cluster()?;
        Ok(bundle.rows)
    }

    /// Stores the offsets behind the first `count` rows, for the next commit.
    pub fn acknowledge(&mut self, count: u64) -> Result<(), BoxError> {
        let safe = self.owed.partition_point(|&(through, _)| through <= count);
        let offsets: BTreeMap<_, _> = self.owed.drain(..safe).flat_map(|(_, it)| it).collect();
        if !offsets.is_empty() {
            let mut list = TopicPartitionList::new();
            for (partition, offset) in offsets {
                list.add_partition_offset(&self.topic, partition, Offset::Offset(offset))?;
            }
            // It fails for a partition that has gone to another member, who reads that part again.
            let _ = self.consumer.store_offsets(&list);
        }
        Ok(())
    }

    /// Commits the last offsets, which can take long while the cluster is down.
    pub fn leave(self) {
        self.consumer.context().is_leaving.store(true, Relaxed);
        self.revoked.iter().for_each(|(partitions, _)| release(&self.consumer, partitions));
    }

    /// A partition is given up only when what has been read of it is safe, and so committed.
    /// Otherwise its next reader would count those records again.
    fn follow_group(&mut self, at: usize, position: &mut Position) {
        for change in self.consumer.context().changes.take() {
            self.is_rebalancing = matches!(change, Change::Revoked(_));
            match change {
                Change::Revoked(partitions) => self.revoked = Some((partitions, Instant::now())),
                Change::Assigned(partitions) => self.take_up(&partitions, at, position),
            }
        }
        let is_due = |(_, since): &mut (_, Instant)| {
            self.owed.is_empty() || since.elapsed() >= HANDOVER_PATIENCE
        };
        if let Some((partitions, _)) = self.revoked.take_if(is_due) {
            release(&self.consumer, &partitions);
            self.released.extend(numbers(&partitions));
        }
    }

    /// Partitions are fetched in long runs, so the watermark waits for each that is new until it
    /// has been read to its end.
    fn take_up(&mut self, added: &TopicPartitionList, at: usize, position: &mut Position) {
        let monitor = &self.outage.monitor;
        let added = numbers(added);
        self.original.get_or_insert_with(|| added.clone());
        // One that is given up comes straight back if the member had only been out of touch.
        for partition in &std::mem::take(&mut self.released) - &added {
            self.partitions.remove(&partition);
            monitor.set_assigned(at, partition as u64, false);
        }
        for partition in added {
            self.partitions.insert(partition);
            monitor.set_assigned(at, partition as u64, true);
        }
        if position.keep_only(&self.partitions) {
            monitor.cast_doubt(at);
        }
    }

    /// The watermark stands still while nothing can be read.
    fn follow_cluster(&mut self) -> Result<(), String> {
        if self.consumer.context().errors.review(&mut self.outage, false)? {
            self.troubled = Instant::now();
        }
        if self.outage.is_on() && self.troubled.elapsed() >= PROBE_PERIOD {
            if health::probe(self.consumer.client(), &self.topic) {
                self.outage.end();
            }
            self.troubled = Instant::now();
        }
        let is_connected = !self.is_rebalancing && !self.outage.is_on();
        if std::mem::replace(&mut self.is_connected, is_connected) != is_connected {
            self.outage.monitor.set_connected(is_connected);
        }
        Ok(())
    }
}

impl Bundle {
    fn add(
        &mut self,
        record: &BorrowedMessage<'_>,
        position: &mut Position,
        decoder: &mut Decoder,
        monitor: &Monitor,
    ) {
        let partition = record.partition();
        let time_ms = record.timestamp().to_millis();
        let body = record.payload().unwrap_or_default();
        self.intake.add(body);
        self.offsets.insert(partition, record.offset() + 1);
        match position.judge(partition, record.offset(), time_ms) {
            Verdict::Seen => return,
            Verdict::Midway => monitor.cast_doubt(self.rows.len()),
            Verdict::New => {}
        }
        if self.partition.replace(partition) != Some(partition) {
            monitor.enter_partition(self.rows.len(), partition as u64);
        }
        match decoder.decode(body, monitor) {
            Ok(row) => self.rows.push(stamped(row, partition, time_ms)),
            Err(reason) => self.unreadable.push(Unreadable { record: record.detach(), reason }),
        }
    }
}

/// Makes a record's time its `$time`. One that has none gets the present.
fn stamped(row: Row, partition: i32, time_ms: Option<i64>) -> Row {
    let now_us = || Time::from(SystemTime::now()).as_micros();
    let time_us = time_ms.map_or_else(now_us, |ms| ms.saturating_mul(1000)).max(0) as u64;
    let origin = Origin { publisher: PublisherId(partition as u64), time_us, user: None };
    Event::from(row).with_origin(origin).into()
}

fn numbers(list: &TopicPartitionList) -> BTreeSet<i32> {
    list.elements().iter().map(|element| element.partition()).collect()
}
