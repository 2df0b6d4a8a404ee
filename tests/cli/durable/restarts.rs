//! Brokers that keep their data folders come and go without a gap.

use std::fs;

use tempfile::TempDir;

use super::{member, numbers};
use crate::network::Broker;

/// Brokers in a chain. Their sockets are in the folder, where no other test can take them.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("broker.toml"), "give-up-after = '1s'").unwrap();
        Self(folder)
    }

    fn start(&self, name: &str, peer: Option<&str>, peer_token: &str) -> Broker {
        let path = |name: &str| self.0.path().join(name).to_str().unwrap().to_owned();
        let url = |name: &str| format!("unix://{}.sock", path(name));
        let (data, config, peer) = (path(name), path("broker.toml"), peer.map(url));
        let mut options = vec!["--data", &data, "--config", &config, "--peer-token", peer_token];
        options.extend(peer.iter().flat_map(|url| ["--peer", url]));
        Broker::start_at(&url(name), name, &options)
    }
}

fn publish(broker: &Broker, n: usize) {
    broker.publish(&["-e", &format!(r#"{{"n":{n}}}"#)], "").check(0, &[], &[]);
}

#[track_caller]
fn check_all_arrive(home: &Broker, count: usize) {
    let ended = home.run("sub", &member(&["--until-idle", "500ms"]));
    assert_eq!(ended.status, 0, "{}", ended.stderr);
    let mut printed = numbers(&ended.stdout);
    printed.sort_unstable();
    assert_eq!(printed, Vec::from_iter(0..count));
}

#[test]
fn three_hundred_restarts_of_the_home_leave_no_gap() {
    let site = Site::new();
    let edge = site.start("edge", None, "t");
    let mut home = site.start("home", Some("edge"), "t");
    home.wait_for_brokers(2);
    home.run("sub", &member(&["--count", "0"])).check(0, &[], &["ready"]);
    for round in 0..300 {
        publish(&home, 2 * round);
        // Every tenth is stopped, and the others are killed.
        if round % 10 == 0 {
            assert_eq!(home.process.stop().status, 0);
        } else {
            drop(home);
        }
        publish(&edge, 2 * round + 1);
        home = site.start("home", Some("edge"), "t");
    }
    home.wait_for_brokers(2);
    check_all_arrive(&home, 600);
}

#[test]
fn a_peer_token_that_is_changed_broker_by_broker_leaves_no_gap() {
    let site = Site::new();
    let chain = [("a", None), ("b", Some("a")), ("c", Some("b"))];
    let mut brokers = Vec::from(chain.map(|(name, peer)| site.start(name, peer, "old")));
    brokers.iter().for_each(|broker| broker.wait_for_brokers(3));
    brokers[2].run("sub", &member(&["--count", "0"])).check(0, &[], &["ready"]);
    let mut count = 0;
    let mut publish_at_each = |brokers: &[Broker]| {
        for broker in brokers {
            publish(broker, count);
            count += 1;
        }
    };
    publish_at_each(&brokers);
    for (at, (name, peer)) in chain.into_iter().enumerate() {
        assert_eq!(brokers.remove(at).process.stop().status, 0);
        brokers.insert(at, site.start(name, peer, "new"));
        publish_at_each(&brokers);
        // The network stays divided for longer than a broker without a folder is waited for.
        brokers[at].status_when(|status| status["uptime_seconds"].as_u64() >= Some(2));
    }
    brokers[2].wait_for_brokers(3);
    check_all_arrive(&brokers[2], count);
}
