//! Queries and pipelines that begin in the past.

use serde_json::json;

use super::{folder_with, ready};
use crate::network::Broker;
use crate::process::run;

const HOURLY: &str = "SELECT site, window_start, count(*) AS n, sum(v) AS total FROM events \
                      GROUP BY site, TUMBLE(t, '1h')";

/// Two days of readings from one site, long ago.
fn readings(site: u64) -> String {
    let reading = |n: u64| json!({ "site": site, "t": 1_000_000_000 + n * 600, "v": n * site });
    (0..288).map(|n| format!("{}\n", reading(n))).collect()
}

#[test]
fn history_gives_the_answer_of_its_files_at_every_broker() {
    let brokers = Broker::chain(["a", "b"], &[]);
    let files = [1, 2, 3, 4].map(readings);
    for (file, broker) in files.iter().zip(brokers.iter().cycle()) {
        broker.publish(&[], file).check(0, &[], &[]);
    }
    let folder = folder_with(&[("all.jsonl", &files.concat())]);
    let batch = run(&folder, &["query", HOURLY, "all.jsonl"], "").stdout;
    let batch: Vec<_> = batch.lines().collect();
    assert_eq!(batch.len(), 4 * 49);
    for broker in &brokers {
        broker.run("query", &[HOURLY, "--since", "1h", "--until", "now"]).check(
            0,
            &batch,
            &["ready"],
        );
        let live = ready(broker, &["query", HOURLY, "--since", "1h", "--idle", "200ms"]);
        assert_eq!(live.printed(batch.len()), batch);
        assert_eq!(live.stop().status, 0);
    }

    // Silence has closed the last window, and what comes after it is on time.
    let live = ready(&brokers[0], &["query", HOURLY, "--since", "1h", "--idle", "200ms"]);
    live.printed(batch.len());
    brokers[1].publish(&["-e", r#"{"site":1,"t":1000180000,"v":7}"#], "").check(0, &[], &[]);
    live.printed_last(r#"{"site":1,"window_start":"2001-09-11T03:00:00Z","n":1,"total":7}"#);
    assert_eq!(live.stop().status, 0);
}

#[test]
fn history_alone_needs_no_window_and_ends_where_it_is_told() {
    let broker = Broker::start("a", &[]);
    broker.publish(&[], &readings(1)).check(0, &[], &[]);
    let between = jiff::Timestamp::now().to_string();
    broker.publish(&[], &readings(2)).check(0, &[], &[]);
    let count = |since: &str, until: &str| {
        let sql = "SELECT count(*) AS n FROM events";
        broker.run("query", &[sql, "--since", since, "--until", until])
    };
    count("1h", "now").check(0, &[r#"{"n":576}"#], &["ready"]);
    count("1h", &between).check(0, &[r#"{"n":288}"#], &["ready"]);
    count("2h", "1h").check(0, &[r#"{"n":0}"#], &["ready"]);
    count("1h", "2h").check(2, &[], &["`until`", "not after the start"]);
}

#[test]
fn a_lookup_finds_what_the_table_had_when_the_event_was_published() {
    let plan = |time: &str| {
        format!(
            "version = 1\nnode = [
            {{ name = 'orders', op = 'subscribe', where = 'n >= 0', since = '1h', until = 'now'{time} }},
            {{ name = 'prices', op = 'subscribe', where = 'price > 0', since = '1h', until = 'now' }},
            {{ name = 'both', op = 'lookup', from = ['orders', 'prices'], key = 'sku', into = 'p' }},
            {{ name = 'price', op = 'map', from = 'both', select = ['p.price'] }},
            {{ name = 'out', op = 'write', from = 'price' }}]"
        )
    };
    let folder =
        folder_with(&[("by_arrival.toml", &plan("")), ("timed.toml", &plan(", time = 'n'"))]);
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let orders: String = (0..3000).map(|n| format!("{}\n", json!({ "sku": 1, "n": n }))).collect();
    for price in [10, 20] {
        a.publish(&["-e", &json!({ "sku": 1, "price": price }).to_string()], "").check(0, &[], &[]);
        b.publish(&[], &orders).check(0, &[], &[]);
    }
    let check = |file: &str, broker: &Broker, prices: [u8; 2]| {
        let rows = prices.map(|price| format!("{}\n", json!({ "price": price })).repeat(3000));
        let ended = run(&folder, &["pipeline", "run", file, "-b", &broker.url], "");
        assert!(ended.status == 0 && ended.stdout == rows.concat(), "{file}: {}", ended.stderr);
    };
    for broker in [&a, &b, &a, &b] {
        check("by_arrival.toml", broker, [10, 20]);
        // The two have no time in common, so the table's history comes first.
        check("timed.toml", broker, [20, 20]);
    }
}
