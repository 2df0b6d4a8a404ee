//! A broker comes back to a network that has many filters, and takes events before it knows them.

use std::fs;
use std::time::Instant;

use tempfile::TempDir;

use super::feed::{Feed, event};
use crate::network::Broker;

const FILTERS: usize = 200_000;

#[test]
fn a_restarted_edge_misses_nothing_while_it_learns_200_000_filters() {
    // No equality covers another, and line `n + 1` alone matches event `n`.
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("filters");
    fs::write(&file, (0..FILTERS).map(|n| format!("n = {n}\n")).collect::<String>()).unwrap();
    let [home, middle, edge] = Broker::chain(["home", "middle", "edge"], &[]);
    let subscriber = home.subscribe(&["--filters", file.to_str().unwrap(), "--deadline", "1m"]);

    drop(edge);
    home.wait_for_brokers(2);
    let start = Instant::now();
    let edge = Broker::start("edge", &["--peer", &middle.url]);
    let feed = Feed::start(&edge.url);
    let status = edge.status_when(|status| status["remote_filters"] == FILTERS);
    println!(
        "learnt in {:.2?}, and took {} events meanwhile",
        start.elapsed(),
        status["events_published"]
    );

    let matched = |n| format!(r#"{{"filter":{},"event":{}}}"#, n + 1, event(n));
    let count = feed.finish().min(FILTERS);
    subscriber.printed_last(&matched(count - 1));
    let ended = subscriber.stop();
    assert_eq!(ended.status, 0, "{}", ended.stderr);
    assert!(ended.stdout.lines().eq((0..count).map(matched)));

    let drops = [&home, &middle, &edge].map(|broker| broker.process.times_said("link down"));
    assert_eq!(drops, [0, 1, 0], "only the link to the edge that was killed may drop");
}
