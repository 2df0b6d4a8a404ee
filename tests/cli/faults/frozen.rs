//! A subscriber is frozen while far more flows than the brokers may keep.

use rustix::process::Signal;

use crate::network::Broker;

const EVENTS: usize = 300_000;
const PAD_BYTES: usize = 1000;
const MAX_BROKER_BYTES: u64 = 250_000_000;

#[test]
fn a_frozen_subscriber_harms_nobody_and_is_told_of_its_gap() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let [frozen, neighbour] = [(); 2].map(|()| b.subscribe(&["TRUE", "--select", "n"]));
    let numbers: String = (0..EVENTS).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    let last = numbers.lines().last().unwrap();

    frozen.signal(Signal::STOP);
    let pad = format!("pad={}", "x".repeat(PAD_BYTES));
    a.publish(&["--set", &pad], &numbers).check(0, &[], &[]);
    neighbour.printed_last(last);
    let ended = neighbour.stop();
    assert_eq!((ended.status, &*ended.stderr), (0, "ready\n"));
    assert!(ended.stdout == numbers);

    frozen.signal(Signal::CONT);
    frozen.said("gap: ");
    frozen.printed_last(last);
    let ended = frozen.stop();
    assert_eq!(ended.status, 3);
    let number = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["n"].as_u64();
    assert!(ended.stdout.lines().map(number).is_sorted_by(|earlier, later| earlier < later));

    let peaks = [a, b].map(|broker| broker.process.peak_memory_bytes());
    println!("the brokers' peak memory: {:?} MB", peaks.map(|bytes| bytes / 1_000_000));
    assert!(peaks.iter().all(|&bytes| bytes <= MAX_BROKER_BYTES));
}
