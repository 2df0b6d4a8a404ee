//! `/metrics`, `/healthz`, `/readyz`, and the configuration that the page on operations shows.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::network::{Broker, numbered_events};
use crate::process::run;
use crate::running::{PATIENCE, Running};

const HTTP: [&str; 2] = ["--http", "127.0.0.1:0"];

#[test]
#[ignore = "needs curl"]
fn metrics_follow_events_links_and_connections() {
    let [a, b] = Broker::chain(["a", "b"], &HTTP);
    let subscriber = b.subscribe(&["n < 3", "--name", "reader-of-secrets"]);
    a.publish(&[], &numbered_events(5, 0)).check(0, &[], &[]);
    subscriber.printed(3);

    metrics_when(&a, "bfsiena_events_published_total 5");
    metrics_when(&a, "bfsiena_journal_events 5");
    metrics_when(&a, r#"bfsiena_link_events_out_total{peer="b"} 3"#);
    metrics_when(&b, r#"bfsiena_link_state{peer="a",state="active"} 1"#);
    let text = metrics_when(&b, "bfsiena_events_delivered_total 3");
    assert!(!text.contains("reader-of-secrets") && !text.contains("n < 3"), "{text}");

    // The scrape itself is one.
    metrics_when(&b, r#"bfsiena_gateway_connections{protocol="http"} 1"#);
    let stream = Running::start(&mut curl(&b, "/v1/events?filter=TRUE"));
    metrics_when(&b, r#"bfsiena_gateway_connections{protocol="http"} 2"#);
    drop((stream, a));
    metrics_when(&b, r#"bfsiena_gateway_connections{protocol="http"} 1"#);
    metrics_when(&b, r#"bfsiena_link_state{peer="a",state="down"} 1"#);
    metrics_when(&b, "bfsiena_brokers_reachable 1");
}

#[test]
#[ignore = "needs curl"]
fn metrics_name_the_hundred_durable_subscriptions_with_the_largest_backlogs() {
    let folder = TempDir::new().unwrap();
    let broker = Broker::start("a", &[HTTP, ["--data", folder.path().to_str().unwrap()]].concat());
    let make = |name: &str, filter| {
        broker.run("sub", &[filter, "--durable", name, "--count", "0"]).check(0, &[], &["ready"]);
    };
    (0..100).for_each(|n| make(&format!("idle {n}"), "n < 0"));
    make(r#"the "last""#, "n >= 0");
    broker.publish(&[], &numbered_events(5, 0)).check(0, &[], &[]);

    metrics_when(&broker, "bfsiena_backlog_events 5");
    let text = metrics_when(&broker, "bfsiena_durable_subscriptions 101");
    let named = text.lines().filter(|line| line.starts_with("bfsiena_durable_backlog_events{"));
    assert_eq!(named.count(), 100);
    assert!(text.contains(r#"_backlog_events{name="the \"last\"",user=""} 5"#), "{text}");
}

#[test]
#[ignore = "needs curl"]
fn metrics_come_in_the_format_that_is_asked_for() {
    let broker = Broker::start("a", &HTTP);
    let old =
        ["text/plain; version=0.0.4", "# TYPE bfsiena_broker_info gauge", "gaps_total counter"];
    let new = ["application/openmetrics-text", "# TYPE bfsiena_broker info", "gaps counter"];
    for (accept, parts) in [
        ("", old),
        ("*/*", old),
        ("application/json", old),
        ("application/openmetrics-text;q=0.2,text/plain;version=0.0.4", old),
        ("application/openmetrics-text;version=1.0.0,text/plain;q=0.5,*/*;q=0.1", new),
    ] {
        let (_, text) = get(&broker, "/metrics", &["-i", "-H", &format!("Accept: {accept}")]);
        assert!(parts.iter().all(|part| text.contains(part)), "{accept}: {text}");
        assert_eq!(text.ends_with("# EOF\n"), parts == new, "{accept}");
    }
}

#[test]
#[ignore = "needs curl"]
fn the_documented_metrics_are_those_that_are_served() {
    let folder = TempDir::new().unwrap();
    let a = Broker::start("a", &[HTTP, ["--data", folder.path().to_str().unwrap()]].concat());
    let b = Broker::start("b", &["--peer", &a.url]);
    b.wait_for_brokers(2);
    let _member = a.subscribe(&["TRUE", "--durable", "audit"]);
    let (_, text) = get(&a, "/metrics", &[]);
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let served: BTreeSet<_> = samples.filter_map(|line| line.split([' ', '{']).next()).collect();
    let rows = include_str!("../../docs/operations.md").lines();
    let rows = rows.filter(|row| row.contains("| gauge |") || row.contains("| counter |"));
    let documented = rows.filter_map(|row| row.split('`').nth(1)).collect();
    assert_eq!(served, documented);
}

#[test]
#[ignore = "needs curl"]
fn metrics_need_the_status_right_and_probes_need_nothing() {
    let folder = TempDir::new().unwrap();
    let config = folder.path().join("broker.toml");
    let users = r#"user = [
        { name = "watcher", token = "the-token-of-the-watcher", status = true },
        { name = "worker", token = "the-token-of-the-worker" },
    ]"#;
    fs::write(&config, users).unwrap();
    let broker = Broker::start("a", &[HTTP, ["--config", config.to_str().unwrap()]].concat());

    assert_eq!(get(&broker, "/healthz", &[]), (200, "alive\n".into()));
    assert_eq!(get_when(&broker, "/readyz", |status, _| status == 200), "ready\n");
    assert_eq!(get(&broker, "/metrics", &[]).0, 401);
    for (user, expected) in [("stranger", 401), ("worker", 403), ("watcher", 200)] {
        let token = format!("the-token-of-the-{user}");
        let (status, text) = get(&broker, "/metrics", &["--oauth2-bearer", &token]);
        assert_eq!((status, text.contains("bfsiena_")), (expected, expected == 200), "{text}");
        assert_eq!(text.contains("bfsiena_logins_denied_total 2\n"), expected == 200, "{text}");
    }
}

#[test]
#[ignore = "needs curl"]
fn a_broker_is_not_ready_before_it_has_heard_from_its_peer() {
    let a = Broker::start("a", &[]);
    a.process.signal(Signal::STOP);
    let b = Broker::start("b", &[HTTP, ["--peer", &a.url]].concat());
    assert_eq!(get(&b, "/readyz", &[]), (503, "not ready\n".into()));
    assert_eq!(get(&b, "/healthz", &[]).0, 200);

    a.process.signal(Signal::CONT);
    get_when(&b, "/readyz", |status, _| status == 200);
}

/// A folder that is moved away stands in for a disk that stays full: no new segment can be made.
#[test]
#[ignore = "needs curl"]
fn a_broker_is_not_ready_while_its_journal_fails() {
    let folder = TempDir::new().unwrap();
    let (data, away) = (folder.path().join("data"), folder.path().join("away"));
    let options = [HTTP, ["--data", data.to_str().unwrap()], ["--journal-size", "64KiB"]];
    let broker = Broker::start("a", &options.concat());
    get_when(&broker, "/readyz", |status, _| status == 200);
    broker.publish(&["-e", "{}"], "").check(0, &[], &[]);

    fs::rename(&data, &away).unwrap();
    broker.publish(&[], &numbered_events(1, 8_000)).check(0, &[], &[]);
    broker.publish(&["-e", "{}"], "").check(1, &[], &["cannot write to its data folder"]);
    assert_eq!(get(&broker, "/readyz", &[]), (503, "not ready\n".into()));
    assert_eq!(get(&broker, "/healthz", &[]).0, 200);
    metrics_when(&broker, "bfsiena_journal_failing 1");

    fs::rename(&away, &data).unwrap();
    get_when(&broker, "/readyz", |status, _| status == 200);
}

#[test]
fn the_production_example_passes_the_check_once_it_has_its_secrets() {
    let folder = TempDir::new().unwrap();
    let example = include_str!("../../examples/production.toml");
    fs::write(folder.path().join("broker.toml"), example).unwrap();
    let check = || run(&folder, &["broker", "--config", "broker.toml", "--check"], "");
    assert_eq!(run(&folder, &["cert", "--host", "a.example.org"], "").status, 0);
    fs::create_dir(folder.path().join("secrets")).unwrap();
    for name in ["peers", "prometheus", "sensors"] {
        let file = format!("secrets/{name}");
        check().check(2, &[], &["cannot read", &file]);
        fs::write(folder.path().join(file), format!("only for {name}\n")).unwrap();
    }
    let checked = check();
    assert!(checked.status == 0 && !checked.stderr.contains("warning"), "{checked:?}");
}

fn curl(broker: &Broker, path: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--noproxy", "*", "--max-time", "60"]);
    curl.arg(format!("{}{path}", broker.gateway("http")));
    curl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    curl
}

/// The status and the body.
#[track_caller]
fn get(broker: &Broker, path: &str, options: &[&str]) -> (u16, String) {
    let output = curl(broker, path).args(options).args(["-w", "%{http_code}"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut body = String::from_utf8(output.stdout).unwrap();
    (body.split_off(body.len() - 3).parse().unwrap(), body)
}

/// Asks until the answer satisfies `holds`. Starting a process each time is pause enough.
#[track_caller]
fn get_when(broker: &Broker, path: &str, holds: impl Fn(u16, &str) -> bool) -> String {
    let start = Instant::now();
    loop {
        let (status, body) = get(broker, path, &[]);
        if holds(status, &body) {
            return body;
        }
        assert!(start.elapsed() < PATIENCE, "{path} stayed at {status}:\n{body}");
    }
}

#[track_caller]
fn metrics_when(broker: &Broker, sample: &str) -> String {
    get_when(broker, "/metrics", |_, text| text.lines().any(|line| line == sample))
}
