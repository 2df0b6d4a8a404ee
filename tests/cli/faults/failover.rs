//! A client's own broker goes away while events flow, and it moves on along its `-b` list.

use super::feed::{Feed, check_run, event, wait_for_flow};
use super::proxy::Proxy;
use crate::network::Broker;
use crate::process::bfsiena;
use crate::running::Running;

#[test]
fn a_subscriber_whose_broker_is_killed_loses_nothing() {
    let [a, b, c] = Broker::chain(["a", "b", "c"], &[]);
    let list = format!("{},{}", c.url, b.url);
    let subscriber = Running::start(&mut bfsiena(&["sub", "-b", &list, "TRUE"]));
    subscriber.said("ready");
    let feed = Feed::start(&a.url);
    wait_for_flow(&subscriber);

    drop(c);
    subscriber.said("reconnected to b");
    wait_for_flow(&subscriber);
    feed.check_delivered_to(subscriber);
}

#[test]
fn a_publisher_whose_broker_shuts_down_loses_nothing() {
    let [a, b, c] = Broker::chain(["a", "b", "c"], &[]);
    let subscriber = c.subscribe(&["TRUE"]);
    let feed = Feed::start(&format!("{},{}", a.url, b.url));
    wait_for_flow(&subscriber);

    assert_eq!(a.process.stop().status, 0);
    feed.publisher.said("reconnected to b");
    wait_for_flow(&subscriber);
    feed.check_delivered_to(subscriber);
}

#[test]
fn a_publisher_that_is_cut_off_from_its_broker_loses_nothing() {
    let [a, b, c] = Broker::chain(["a", "b", "c"], &[]);
    let proxy = Proxy::to(&a.url);
    let subscriber = c.subscribe(&["TRUE"]);
    let feed = Feed::start(&format!("{},{}", proxy.url, b.url));
    wait_for_flow(&subscriber);

    proxy.silence();
    feed.publisher.said("reconnected to b");
    wait_for_flow(&subscriber);
    feed.check_delivered_to(subscriber);
}

/// What the broker had confirmed and not passed on dies with it, so here there may be a gap.
#[test]
fn a_publisher_whose_broker_is_killed_doubles_nothing_and_loses_nothing_silently() {
    let folder = tempfile::TempDir::new().unwrap();
    let config = folder.path().join("broker.toml");
    std::fs::write(&config, "give-up-after = '2s'").unwrap();
    let [a, b, c] = Broker::chain(["a", "b", "c"], &["--config", config.to_str().unwrap()]);
    let subscriber = c.subscribe(&["TRUE", "--notices"]);
    let feed = Feed::start(&format!("{},{}", a.url, b.url));
    wait_for_flow(&subscriber);

    drop(a);
    feed.publisher.said("reconnected to b");
    subscriber.said("gap: ");
    wait_for_flow(&subscriber);
    let count = feed.finish();
    subscriber.printed_last(&event(count - 1));

    let ended = subscriber.stop();
    let lines: Vec<_> = ended.stdout.lines().filter(|line| !line.contains("reachable")).collect();
    let runs: Vec<_> = lines.split(|line| line.contains(r#""cause":"broker-lost""#)).collect();
    let [before, after] = runs[..] else { panic!("not one gap:\n{}", ended.stderr) };
    check_run(before.iter().copied(), 0..before.len());
    check_run(after.iter().copied(), count - after.len()..count);
    assert!(before.len() + after.len() <= count);
}
