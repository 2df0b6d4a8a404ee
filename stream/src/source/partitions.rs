//! Watermarks for the partitions of another system's topic.
//!
//! Each partition is in order by itself, and may be any distance from the others. So each declares
//! a watermark, as a publisher can, and the clock follows the slowest that is not idle.

use std::collections::BTreeMap;
use std::time::Duration;

use super::batch::{Batch, Mark};
use crate::Time;

#[derive(Clone, Copy)]
pub struct Partitions {
    pub lateness: Duration,
    pub skew: Duration,
}

impl Partitions {
    /// Adds the watermark of each partition in a batch whose times have been read. None goes beyond
    /// the present, so a producer whose clock is fast makes nothing late.
    pub fn declare<T>(self, batch: &mut Batch<T>, now: Time) {
        let horizon = now + self.skew;
        let mut newest = BTreeMap::new();
        let mut partition = None;
        let mut from = 0;
        let marks = batch.marks.iter().map(|&(at, mark)| (at, Some(mark)));
        for (at, mark) in marks.chain([(batch.records.len(), None)]) {
            let passed = if let Some(Mark::Passed(time)) = mark { Some(time) } else { None };
            if let Some(partition) = partition {
                let times = batch.records[from..at].iter().map(|(meta, _)| meta.time).chain(passed);
                let time: &mut Option<Time> = newest.entry(partition).or_default();
                *time = times.filter(|&time| time <= horizon).max().max(*time);
            }
            from = at;
            match mark {
                Some(Mark::From { publisher, .. }) => partition = Some(publisher),
                Some(Mark::Declared { publisher, time: None, .. }) => {
                    newest.remove(&publisher);
                    partition = None;
                }
                _ => {}
            }
        }
        for (publisher, time) in newest {
            if let Some(time) = time {
                let time = Some(time.min(now) - self.lateness);
                batch.mark(Mark::Declared { publisher, time, is_pipeline: false });
            }
        }
    }
}
