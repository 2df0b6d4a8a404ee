//! Cases of windows and joins that stream processors have got wrong.

use std::fs;

use super::{COUNT, SECONDS, at, counted, folder_with, ready};
use crate::network::Broker;
use crate::process::{bfsiena, run};
use crate::running::Running;

#[test]
fn a_window_closes_at_the_end_of_input_or_after_silence() {
    let folder = folder_with(&[("in.jsonl", &at(&[1, 2]))]);
    run(&folder, &["query", COUNT, "in.jsonl", SECONDS], "").check(0, &[&counted(10, 2)], &[]);
    run(&folder, &["query", COUNT, "-", SECONDS], &at(&[1, 2])).check(0, &[&counted(10, 2)], &[]);

    let broker = Broker::start("a", &[]);
    let query = ready(&broker, &["query", COUNT, "--idle", "300ms"]);
    broker.publish(&[], &at(&[1, 2])).check(0, &[], &[]);
    assert_eq!(query.printed(1), [counted(10, 2)]);
}

#[test]
fn a_limit_without_an_order_keeps_the_first_keys_of_each_window() {
    let sql = "SELECT k FROM events GROUP BY k, TUMBLE(t, '10s') LIMIT 1";
    let events = "t,k\n1,b\n2,a\n11,d\n12,c\n";
    let folder = folder_with(&[("in.csv", events)]);
    run(&folder, &["query", sql, "in.csv", SECONDS], "").check(
        0,
        &[r#"{"k":"a"}"#, r#"{"k":"c"}"#],
        &[],
    );
}

#[test]
fn an_event_that_stays_at_its_edge_still_closes_a_window() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let sql = COUNT.replace("GROUP", "WHERE bad = true GROUP");
    let query = ready(&b, &["query", &sql, "--idle", "never"]);
    let mut publisher = a.publisher(&["--time", "t"]);
    publisher.write_line(r#"{"t":1,"bad":true}"#);
    publisher.write_line(r#"{"t":15,"bad":false}"#);
    assert_eq!(query.printed(1), [counted(10, 1)]);
}

#[test]
fn a_window_waits_for_the_lateness_and_no_longer() {
    let folder = folder_with(&[]);
    let args = ["query", COUNT, "-", "--lateness", "5s", "--idle", "never", "--late", "late"];
    let mut query = Running::start(bfsiena(&args).current_dir(&folder));
    at(&[1, 12, 8, 16]).lines().for_each(|line| query.write_line(line));
    assert_eq!(query.printed(1), [counted(10, 2)]);
    query.write_line(r#"{"t":9}"#);
    query.close_stdin();
    query.ended().check(3, &[&counted(10, 2), &counted(20, 2)], &["late: ", "in all: 1 late"]);
    assert_eq!(fs::read_to_string(folder.path().join("late")).unwrap(), at(&[9]));
}

#[test]
fn a_left_join_gives_up_on_a_partner_after_silence() {
    let sql = "SELECT o.id, p.t AS paid FROM events o LEFT JOIN events p
        ON p.kind = 'payment' AND p.id = o.id AND p.t BETWEEN o.t AND o.t + INTERVAL 5 SECOND
        WHERE o.kind = 'order'";
    let broker = Broker::start("a", &[]);
    let query = ready(&broker, &["query", sql, "--idle", "300ms"]);
    let events = r#"{"kind":"order","id":1,"t":0}
        {"kind":"payment","id":1,"t":2}
        {"kind":"order","id":2,"t":3}"#;
    broker.publish(&[], events).check(0, &[], &[]);
    query.printed(2);
    query.stop().check(0, &[r#"{"id":1,"paid":2}"#, r#"{"id":2,"paid":null}"#], &["ready"]);
}

#[test]
fn events_a_whole_gap_apart_are_two_sessions() {
    let sql = COUNT.replace("TUMBLE(t, '10s')", "SESSION(t, '4s')");
    for lateness in ["0s", "4s", "1m"] {
        let ended = run(".", &["query", &sql, "-", SECONDS, "--lateness", lateness], &at(&[0, 4]));
        ended.check(0, &[&counted(4, 1), &counted(8, 1)], &[]);
    }
}

#[test]
fn each_device_has_its_own_change() {
    let pipeline = r#"version = 1
        node = [
            { name = "in", op = "read", file = "-" },
            { name = "changed", op = "changes", from = "in", key = "device", value = "state" },
            { name = "hot", op = "filter", from = "changed", where = "state = 'hot'" },
            { name = "out", op = "write", from = "hot" },
        ]"#;
    let folder = folder_with(&[("alerts.toml", pipeline)]);
    let input = "device,state\na,ok\nb,ok\na,hot\nb,hot\na,hot\n";
    let alerts = [r#"{"device":"a","state":"hot"}"#, r#"{"device":"b","state":"hot"}"#];
    run(&folder, &["pipeline", "run", "alerts.toml"], input).check(0, &alerts, &[]);
}

#[test]
fn a_pipeline_does_not_feed_on_itself() {
    let broker = Broker::start("a", &[]);
    let sql = "SELECT * FROM events WHERE temp > 50";
    let _query = ready(&broker, &["query", sql, "--publish", "--set", "alert=true"]);
    let alerts = broker.subscribe(&["alert"]);
    for (count, temp) in [(1, 60), (2, 61), (3, 62)] {
        broker.publish(&[], &format!(r#"{{"temp":{temp}}}"#)).check(0, &[], &[]);
        assert_eq!(alerts.printed(count)[count - 1], format!(r#"{{"temp":{temp},"alert":true}}"#));
    }
}

#[test]
fn a_cycle_of_pipelines_is_cut_and_reported() {
    let broker = Broker::start("a", &[]);
    let relay = |name, from: &str, to| {
        let sql = format!("SELECT * FROM events WHERE $topic = '{from}'");
        ready(&broker, &["pipeline", "run", "--pipeline", name, "--sql", &sql, "--topic", to])
    };
    let (ping, _pong) = (relay("ping", "x", "y"), relay("pong", "y", "x"));
    broker.publish(&["--topic", "x"], "{}").check(0, &[], &[]);
    ping.said("cycle: ");
    ping.stop().check(3, &[], &["through `pong`", "in all: 1 cycle"]);
}
