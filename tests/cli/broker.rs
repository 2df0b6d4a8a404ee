//! `bfsiena broker` and `bfsiena status`.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::network::{Broker, link, numbered_events};
use crate::process::{bfsiena, run};

#[test]
fn flags_override_the_file() {
    let folder = TempDir::new().unwrap();
    let config = "\u{feff}name = 'file'\r\nnetwork = 'lab'\r\nlisten = ['127.0.0.1:0']\r\n\
                  routing = 'content'\r\njournal-size = '1MiB'\r\nlog-level = 'off'\r\n";
    fs::write(folder.path().join("b.toml"), config).unwrap();
    let args = ["broker", "--config", "b.toml", "--name", "flag", "--journal-size", "2MiB"];
    let broker = Broker::spawn(bfsiena(&args).current_dir(&folder));

    let status = broker.status();
    let settings = [&status["name"], &status["network"], &status["routing"]];
    assert_eq!(settings, ["flag", "lab", "content"]);
    assert_eq!(status["journal"]["capacity_bytes"], 2 << 20);
    let ended = broker.process.stop();
    assert_eq!(ended.stderr, format!("ready: flag listens on {}\n", broker.url));
    assert_eq!(ended.status, 0);
}

#[test]
fn settings_are_checked_before_anything_starts() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("b.toml"), "name = 'a'\n  lissen = []\n").unwrap();
    let check = |args: &[&str]| run(&folder, &[&["broker", "--check"], args].concat(), "");
    check(&["--config", "b.toml"]).check(2, &[], &["b.toml: line 2, column 3: ", "`lissen`"]);
    check(&["--config", "absent.toml"]).check(2, &[], &["absent.toml: "]);
    check(&["--listen", "4050"]).check(2, &[], &["HOST:PORT"]);
    check(&["--routing", "flood"]).check(2, &[], &["edge-predicates"]);
    check(&["--journal-size", "lots"]).check(2, &[], &["64MiB"]);
    check(&["--journal-size", "1KiB"]).check(2, &[], &["at least 64 KiB"]);
    for flag in ["--backlog-disk", "--backlog-memory", "--backlog-size"] {
        check(&[flag, "1KiB"]).check(2, &[], &["at least 16 KiB"]);
    }
    check(&["--backlog-disk", "1GiB"]).check(0, &[], &["no effect without data"]);
    check(&["--name", ""]).check(2, &[], &["the name must be"]);
    check(&["--log-level", "loud"]).check(2, &[], &["debug"]);
    for door in ["--listen", "--http", "--mqtt"] {
        check(&[door, "0.0.0.0:0"]).check(
            2,
            &[],
            &["there are no credentials", "--allow-anonymous"],
        );
        check(&[door, "0.0.0.0:0", "--allow-anonymous"]).check(0, &[], &["no authentication"]);
        check(&[door, "0.0.0.0:0", "--token", "t"]).check(0, &[], &["is not encrypted"]);
    }
    assert_eq!(check(&[]).stderr, "the configuration is valid\n");
    run(".", &["broker", "--check", "--config", "examples/broker.toml"], "").check(
        0,
        &[],
        &["valid"],
    );
}

#[test]
fn a_port_that_is_taken_is_named() {
    let first = Broker::start("a", &[]);
    run(".", &["broker", "--listen", &first.url], "").check(1, &[], &["cannot listen", &first.url]);
}

#[test]
fn unix_sockets_serve_clients_and_peers_that_start_in_any_order() {
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("a.sock");
    let url = format!("unix://{}", socket.display());
    let b = Broker::start("b", &["--peer", &url]);
    let status = b.status_when(|status| link(status, &url)["reason"].is_string());
    assert_eq!(link(&status, &url)["state"], "down");

    let a = Broker::start("a", &["--listen", &url]);
    assert_eq!(a.url, url);
    b.wait_for_brokers(2);
    let subscriber = b.subscribe(&["TRUE", "--count", "1"]);
    a.publish(&["-e", "{}"], "").check(0, &[], &[]);
    subscriber.ended().check(0, &["{}"], &["ready"]);
    assert_eq!(a.process.stop().status, 0);
    assert!(!socket.exists());
}

#[test]
fn brokers_of_different_networks_do_not_link() {
    let a = Broker::start("a", &["--network", "live"]);
    let b = Broker::start("b", &["--network", "test", "--peer", &a.url]);
    let status = b.status_when(|status| status["links"][0]["reason"].to_string().contains("live"));
    assert_eq!(status["brokers"], json!(["b"]));
}

#[test]
fn a_clean_shutdown_loses_nothing_and_causes_no_gap() {
    let events = numbered_events(50_000, 100);
    for signal in [Signal::INT, Signal::TERM] {
        let [a, b, c] = Broker::chain(["a", "b", "c"], &[]);
        let subscriber = c.subscribe(&["TRUE"]);
        a.publish(&[], &events).check(0, &[], &[]);
        a.process.signal(signal);
        assert_eq!(a.process.ended().status, 0);

        c.wait_for_brokers(2);
        b.publish(&["-e", "{}"], "").check(0, &[], &[]);
        subscriber.printed(50_001);
        let ended = subscriber.stop();
        assert_eq!((ended.status, &*ended.stderr), (0, "ready\n"));
        assert!(ended.stdout.strip_suffix("{}\n") == Some(&events));
    }
}

#[test]
fn a_second_signal_ends_the_shutdown() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let _subscriber = b.subscribe(&["TRUE"]);
    a.publish(&["-e", "{}"], "").check(0, &[], &[]);
    b.process.signal(Signal::STOP);
    a.publish(&["-e", "{}"], "").check(0, &[], &[]);
    a.process.signal(Signal::INT);
    a.process.said("shutting down");
    a.process.stop().check(1, &[], &["second signal"]);
}

#[test]
fn status_draws_the_tree_and_lists_the_links() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let c = Broker::start("c", &["--peer", &a.url, "--peer", &b.url]);
    let status = c.status_when(|status| {
        let states = ["a", "b"].map(|peer| &link(status, peer)["state"]);
        states == ["active", "standby"] || states == ["standby", "active"]
    });
    assert_eq!(status["brokers"], json!(["a", "b", "c"]));

    let ended = run(".", &["status", "-b", &c.url], "");
    for part in ["broker   c (", "of 64.0 MiB", "tree     c\n         └─ ", "active", "standby"]
    {
        assert!(ended.stdout.contains(part), "{part:?} is not in:\n{}", ended.stdout);
    }
}

#[test]
fn clients_try_each_broker_and_say_when_none_answers() {
    let folder = TempDir::new().unwrap();
    let nobody = format!("unix://{}/nobody.sock", folder.path().display());
    for command in [&["status"][..], &["sub", "TRUE"], &["pub", "-e", "{}"]] {
        run(".", &[command, &["-b", &nobody]].concat(), "").check(1, &[], &[&nobody, "hint: "]);
        run(".", &[command, &["-b", "nowhere"]].concat(), "").check(2, &[], &["HOST:PORT"]);
    }
    let broker = Broker::start("a", &[]);
    let list = format!("{nobody}, {}", broker.url);
    assert!(bfsiena(&["status"]).env("BFSIENA_BROKER", list).output().unwrap().status.success());
}
