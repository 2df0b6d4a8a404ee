//! Records that Kafka gives again, or to another member.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use bfsiena_connectors::{Kafka, KafkaSource};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use tempfile::TempDir;

use super::{cluster, committed, produce, spread};
use crate::live::{Seen, Untold, until, watch};

const SESSION_TIMEOUT: Duration = Duration::from_secs(6);

fn source(address: &str) -> KafkaSource {
    Kafka::at([address]).source("in", "g").session_timeout(SESSION_TIMEOUT)
}

#[test]
fn what_a_checkpoint_holds_is_not_read_again_though_it_was_not_committed() {
    let ((_mock, address), folder, seen) = (cluster(), TempDir::new().unwrap(), Seen::default());
    produce(&address, "in", spread(0..300));
    let live = watch(Untold::new(source(&address)), Some(&folder), &seen);
    seen.expect_once(0..300);
    live.stop().unwrap();
    assert_eq!(committed(&address, "in", "g"), 0);

    produce(&address, "in", spread(300..330));
    let _live = watch(source(&address), Some(&folder), &seen);
    seen.expect_once(0..330);
    until(|| committed(&address, "in", "g") == 330);
}

#[test]
fn a_member_that_is_thrown_out_and_returns_counts_nothing_twice() {
    let ((mock, address), seen) = (cluster(), Seen::default());
    produce(&address, "in", spread(0..300));
    // No commit succeeds, so the member is given all again.
    let unknown = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID;
    let too_large = RDKafkaRespErr::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE;
    mock.request_errors(RDKafkaApiKey::OffsetCommit, &[too_large; 500]);
    let _live = watch(source(&address), None, &seen);
    seen.expect_once(0..300);
    mock.request_errors(RDKafkaApiKey::Heartbeat, &[unknown]);
    // The flow pauses while the member is out, which shows that it has been.
    let mut next = 300;
    until(|| {
        let start = Instant::now();
        produce(&address, "in", spread(next..next + 3));
        next += 3;
        seen.expect_once(0..next);
        start.elapsed() > SESSION_TIMEOUT / 2
    });
}

#[test]
fn a_partition_changes_hands_only_when_what_was_read_of_it_is_committed() {
    let ((mock, address), seen) = (cluster(), Seen::default());
    // The mock starts a rebalance anew, and refuses commits, if a member's SyncGroup comes after the
    // leader's. The leader first asks for metadata, so this delay makes it the last.
    mock.broker_round_trip_time(1, Duration::from_millis(200)).unwrap();
    produce(&address, "in", spread(0..300));
    let slow = Untold::new(source(&address));
    let is_told = slow.is_told.clone();
    let _first = watch(slow, None, &seen);
    seen.expect_once(0..300);

    let second = watch(source(&address), None, &seen);
    // The first member reads on until the group wants a partition back, and then stands still.
    let mut next = 300;
    until(|| {
        let start = Instant::now();
        produce(&address, "in", spread(next..next + 3));
        next += 3;
        let is_still = || start.elapsed() > SESSION_TIMEOUT / 2;
        until(|| seen.all().len() as u64 == next || is_still());
        is_still()
    });
    is_told.store(true, SeqCst);
    produce(&address, "in", spread(next..next + 30));
    second.until_taken(1);
    seen.expect_once(0..next + 30);
}
