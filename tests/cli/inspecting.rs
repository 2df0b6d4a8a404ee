//! `bfsiena status --subscriptions` and `bfsiena explain`.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::network::Broker;

#[test]
fn status_lists_the_subscriptions_of_every_broker() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    assert!(a.run("status", &["--subscriptions"]).stdout.ends_with("\nno subscriptions\n"));
    let _members = [(&a, "one"), (&b, "two")]
        .map(|(broker, name)| broker.subscribe(&["n > 1", "--group", "g", "--name", name]));
    let _alerts = b.subscribe(&["s = '\x1b[2J'", "--name", "alerts", "--on-slow", "drop"]);

    let table = [
        "broker  subscriber          on slow  backlog  oldest  lag  unread  gaps  filter",
        "a       group g (one, two)  wait           0       -    0     0 B     0  n > 1",
        r"b       alerts              drop           0       -    0     0 B     0  s = '\u{1b}[2J'",
    ];
    let shown = a.run("status", &["--subscriptions"]).stdout;
    assert_eq!(shown.split_once("\n\n").unwrap().1.lines().collect::<Vec<_>>(), table);

    let json = b.run("status", &["--subscriptions", "--json"]).stdout;
    let status: Value = serde_json::from_str(&json).unwrap();
    let fields = ["broker", "clients", "group", "filter", "backlog", "gaps"];
    let row = |index: usize| json!(fields.map(|field| &status["subscription_list"][index][field]));
    assert_eq!(row(0), json!(["a", ["one", "two"], "g", "n > 1", 0, 0]));
    assert_eq!(row(1), json!(["b", ["alerts"], null, "s = '\x1b[2J'", 0, 0]));
    assert_eq!(status["unanswered"], json!([]));
}

#[test]
fn status_names_brokers_that_are_silent_or_unreachable() {
    let folder = tempfile::TempDir::new().unwrap();
    let config = folder.path().join("broker.toml");
    std::fs::write(&config, "link-timeout = '1m'").unwrap();
    let [a, b] = Broker::chain(["a", "b"], &["--config", config.to_str().unwrap()]);

    b.process.signal(Signal::STOP);
    let shown = a.run("status", &["--subscriptions"]).stdout;
    assert!(shown.ends_with("incomplete: no answer from b\n"), "{shown}");

    drop(b);
    a.status_when(|status| status["unreachable"] == json!(["b"]));
    assert!(a.run("status", &[]).stdout.contains("\nlost     b (unreachable)\n"));
}

#[test]
fn explain_names_the_first_obstacle_and_publishes_nothing() {
    let [a, _b, c] = Broker::chain(["a", "b", "c"], &[]);
    let alerts = c.subscribe(&["$topic = 'lab' AND temp > 20", "--name", "alerts"]);
    let explain = |name, event| {
        let ended = a.run("explain", &["--subscriber", name, "-e", event, "--topic", "lab"]);
        assert_eq!((ended.status, &*ended.stderr), (0, ""));
        ended.stdout
    };

    let delivered = explain("alerts", r#"{"temp":25}"#);
    assert!(delivered.lines().all(|line| line.starts_with("ok ")), "{delivered}");
    assert!(delivered.contains("a > b > c") && delivered.ends_with("delivered\n"), "{delivered}");

    let mismatched = explain("alerts", r#"{"temp":"25"}"#);
    let obstacle = mismatched.split_once("stop  its filter does not match:");
    assert!(obstacle.is_some_and(|(_, why)| why.contains("temp > 20")), "{mismatched}");

    assert!(explain("nobody", "{}").starts_with("stop  no client or group named `nobody`"));
    alerts.stop().check(0, &[], &["ready"]);
}
