//! Pipelines whose process is killed in the middle of a window.

use std::fs;

use rustix::process::Signal;
use tempfile::TempDir;

use super::deployed::{deploy, list_when, pipeline};
use super::ready;
use crate::network::Broker;
use crate::running::Running;

const SUM: &str = "SELECT sum(v) AS total FROM events WHERE v > 0 GROUP BY TUMBLE(t, '10s')";
const IN_ORDER: [&str; 4] = ["--lateness", "0s", "--idle", "never"];

fn publish(broker: &Broker, events: &[(u8, u8)]) {
    let lines: String = events.iter().map(|(t, v)| format!("{{\"t\":{t},\"v\":{v}}}\n")).collect();
    broker.publish(&[], &lines).check(0, &[], &[]);
}

fn kill(process: Running) {
    process.signal(Signal::KILL);
    process.killed();
}

/// Waits for the last of the totals, and checks that there have been just these.
#[track_caller]
fn check_totals(broker: &Broker, totals: &[u8]) {
    let expected: Vec<_> = totals.iter().map(|total| format!(r#"{{"total":{total}}}"#)).collect();
    let subscriber = broker.subscribe(&["total > 0", "--since", "1h"]);
    assert_eq!(subscriber.printed(totals.len()), expected);
}

#[test]
fn a_deployed_sum_survives_its_broker() {
    let data = TempDir::new().unwrap();
    let start = || Broker::start("a", &["--data", data.path().to_str().unwrap()]);
    let restart = |broker: Broker| {
        kill(broker.process);
        start()
    };
    let broker = start();
    deploy(&broker, "p", SUM, &IN_ORDER).check(0, &[], &["deployed"]);
    publish(&broker, &[(1, 2), (2, 3)]);
    let broker = restart(broker);
    publish(&broker, &[(3, 4), (10, 1)]);
    check_totals(&broker, &[9]);

    let broker = restart(broker);
    list_when(&broker, |list| list[0]["state"] == "running");
    let replace = [&IN_ORDER[..], &["--replace"]].concat();
    deploy(&broker, "p", SUM, &replace).check(0, &[], &["deployed"]);
    publish(&broker, &[(20, 5)]);
    check_totals(&broker, &[9, 1]);

    deploy(&broker, "p", &SUM.replace("v > 0", "v > 1"), &replace).check(0, &[], &["deployed"]);
    publish(&broker, &[(21, 2), (30, 2)]);
    let totals = broker.subscribe(&["total > 0", "--since", "1h"]);
    assert_eq!(totals.printed(3)[2], r#"{"total":2,"$partial":true}"#);

    kill(broker.process);
    for shelf in fs::read_dir(data.path().join("pipelines")).unwrap() {
        fs::write(shelf.unwrap().path().join("checkpoint"), "\x01torn").unwrap();
    }
    let broker = start();
    let list = list_when(&broker, |list| list[0]["state"] == "failed");
    assert!(list[0]["error"].as_str().unwrap().contains("damaged"), "{list}");
    pipeline(&broker, &["stop", "p"]).check(0, &[], &[]);
    pipeline(&restart(broker), &["list"]).check(0, &["no pipelines"], &[]);
}

#[test]
fn a_deployed_pipeline_that_is_back_before_a_peer_misses_none_of_its_events() {
    let (data, edge) = (TempDir::new().unwrap(), Broker::start("edge", &[]));
    let options = ["--data", data.path().to_str().unwrap(), "--peer", &edge.url];
    let home = Broker::start("home", &options);
    home.wait_for_brokers(2);
    deploy(&home, "p", SUM, &IN_ORDER).check(0, &[], &["deployed"]);
    publish(&edge, &[(1, 2), (2, 3)]);
    kill(home.process);
    edge.wait_for_brokers(1);
    publish(&edge, &[(3, 4), (10, 1)]);
    check_totals(&Broker::start("home", &options), &[9]);
}

#[test]
fn a_first_window_is_partial_also_after_a_crash_at_the_start() {
    let (broker, folder) = (Broker::start("a", &[]), TempDir::new().unwrap());
    let run = ["query", SUM, "--checkpoint", folder.path().to_str().unwrap()];
    let start =
        || ready(&broker, &[&run[..], &IN_ORDER, &["--since", "1970-01-01T00:00:05Z"]].concat());
    kill(start());
    let query = start();
    publish(&broker, &[(6, 1), (10, 2), (20, 3)]);
    assert_eq!(query.printed(2), [r#"{"total":1,"$partial":true}"#, r#"{"total":2}"#]);
}

#[test]
fn a_sum_that_is_run_survives_its_process() {
    let (broker, folder) = (Broker::start("a", &[]), TempDir::new().unwrap());
    let run = ["pipeline", "run", "--sql", SUM, "--checkpoint", folder.path().to_str().unwrap()];
    let start = || ready(&broker, &[&run[..], &IN_ORDER].concat());
    let process = start();
    publish(&broker, &[(1, 2), (2, 3)]);
    kill(process);
    publish(&broker, &[(3, 4), (10, 1)]);
    let process = start();
    check_totals(&broker, &[9]);
    kill(process);
    let _process = start();
    publish(&broker, &[(20, 5)]);
    check_totals(&broker, &[9, 1]);
    let history = broker.run("sub", &["v > 3", "--since", "1h", "--until-idle", "1ms"]);
    history.check(0, &[r#"{"t":3,"v":4}"#, r#"{"t":20,"v":5}"#], &["ready"]);
}
