//! How far the pipeline has read each partition.
//!
//! The group's offsets lag behind that, so a rebalance or a crash makes Kafka give some records
//! again. Those are known by their offsets, and do not count twice.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    topic: String,
    group: String,
    partitions: BTreeMap<i32, Reach>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Reach {
    next_offset: i64,
    newest_ms: Option<i64>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    New,
    /// It is new, and the pipeline has not had the records before it.
    Midway,
    Seen,
}

impl Position {
    pub fn new(topic: &str, group: &str) -> Self {
        Self { topic: topic.into(), group: group.into(), partitions: BTreeMap::new() }
    }

    /// Goes on from a checkpoint's position, unless that was for another topic or group.
    pub fn resume(&mut self, saved: Self) {
        if saved.topic == self.topic && saved.group == self.group {
            *self = saved;
        }
    }

    pub fn judge(&mut self, partition: i32, offset: i64, time_ms: Option<i64>) -> Verdict {
        let mut reach = Reach { next_offset: offset + 1, newest_ms: time_ms };
        let verdict = match self.partitions.get(&partition) {
            Some(old) if offset >= old.next_offset => {
                reach.newest_ms = time_ms.max(old.newest_ms);
                Verdict::New
            }
            Some(old) if time_ms <= old.newest_ms => return Verdict::Seen,
            // An old offset with a new time is that of a topic that has been made anew.
            Some(_) => Verdict::New,
            None if offset > 0 => Verdict::Midway,
            None => Verdict::New,
        };
        self.partitions.insert(partition, reach);
        verdict
    }

    /// Notes that the pipeline has been waiting for whatever comes next in a partition.
    pub fn note_end(&mut self, partition: i32) {
        self.partitions.entry(partition).or_insert(Reach { next_offset: 0, newest_ms: None });
    }

    /// Forgets the partitions that other members now have, and says whether it had read any.
    pub fn keep_only(&mut self, assigned: &BTreeSet<i32>) -> bool {
        let gone = self.partitions.extract_if(.., |partition, _| !assigned.contains(partition));
        gone.filter(|(_, reach)| reach.next_offset > 0).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    #[test]
    fn a_record_is_seen_only_if_its_offset_and_its_time_are_old() {
        let mut position = Position::new("t", "g");
        position.note_end(2);
        for (partition, offset, time_ms, expected) in [
            (2, 7, 10, New),
            (0, 0, 20, New),
            (0, 1, 10, New),
            (1, 7, 10, Midway),
            (0, 0, 20, Seen),
            (0, 1, 10, Seen),
            (0, 3, 15, New),
            (0, 0, 30, New),
            (0, 1, 30, New),
        ] {
            assert_eq!(position.judge(partition, offset, Some(time_ms)), expected, "{offset}");
        }
        position.note_end(3);
        assert!(!position.keep_only(&[0, 1, 2].into()));
        assert!(position.keep_only(&[0].into()));
        let mut of_another_group = Position::new("t", "h");
        of_another_group.resume(position);
        assert_eq!(of_another_group.judge(0, 0, Some(20)), New);
    }
}
