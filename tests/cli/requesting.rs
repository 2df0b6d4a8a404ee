//! `bfsiena request` and `bfsiena sub --reply`.

use crate::network::Broker;

const PING: &str = r#"{"op":"ping"}"#;
const PONG: &str = r#"{"pong":true}"#;

#[test]
fn the_reply_crosses_brokers_to_its_requester_alone() {
    let [a, _b, c] = Broker::chain(["a", "b", "c"], &[]);
    let onlooker = a.subscribe(&["TRUE"]);
    let responder = c.subscribe(&["$topic = 'lab'", "--reply", PONG, "--count", "2"]);
    // An event that is no request is only printed.
    a.publish(&["-e", PING, "--topic", "lab"], "").check(0, &[], &[]);
    a.run("request", &[PING, "--topic", "lab", "--deadline", "1m"]).check(0, &[PONG], &[]);
    responder.ended().check(0, &[PING, PING], &["ready"]);
    onlooker.stop().check(0, &[PING, PING], &["ready"]);
}

#[test]
fn one_member_of_a_group_answers_each_request() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let member = ["TRUE", "--group", "g", "--reply", PONG, "--count", "1"];
    let members = [&a, &b].map(|broker| broker.subscribe(&member));
    for _ in &members {
        b.run("request", &[PING, "--deadline", "1m"]).check(0, &[PONG], &[]);
    }
    for member in members {
        member.ended().check(0, &[PING], &["ready"]);
    }
}

#[test]
fn it_fails_at_once_if_nobody_matches_and_at_the_deadline_if_nobody_replies() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let _mute = b.subscribe(&["op = 'ping'"]);
    a.run("request", &["{}", "--deadline", "1m"]).check(1, &[], &["no subscriber matches"]);
    a.run("request", &[PING, "--deadline", "200ms"]).check(1, &[], &["no reply within 200ms"]);
}

#[test]
fn bad_json_is_refused() {
    let broker = Broker::start("a", &[]);
    broker.run("request", &["[1]"]).check(2, &[], &["<JSON>"]);
    broker.run("sub", &["TRUE", "--reply", "pong"]).check(2, &[], &["--reply"]);
}
