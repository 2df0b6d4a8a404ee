//! Looking after the durable subscriptions of other users.

use super::{Home, parse_lines};
use crate::network::Broker;

const USERS: &str = r#"
peer-token = "between the brokers"
user = [
    { name = "admin", token = "admin", status = true, deploy = true },
    { name = "watcher", token = "watcher", status = true },
    { name = "ann", token = "ann" },
    { name = "bob", token = "bob" },
]"#;

fn make(home: &Home, user: &str) {
    home.work(&["--count", "0", "--token", user]).check(0, &[], &["ready"]);
}

fn owners(home: &Home) -> Vec<String> {
    let listed = parse_lines(&home.durable(&["list", "--json", "--token", "admin"]).stdout);
    listed.iter().map(|durable| durable["user"].as_str().unwrap().into()).collect()
}

#[test]
fn an_admin_looks_after_the_only_one_of_a_name_and_others_may_not() {
    let home = Home::start(USERS);
    make(&home, "ann");
    for action in ["dead", "resend", "discard", "filters", "delete"] {
        let durable = |more: &[&str]| home.durable(&[&[action, "jobs", "--token"], more].concat());
        durable(&["bob"]).check(1, &[], &["no broker within reach has"]);
        durable(&["bob", "--owner", "ann"]).check(1, &[], &["status"]);
        durable(&["watcher"]).check(1, &[], &["deploy"]);
        durable(&["admin"]).check(0, &[], &["`jobs` belongs to 'ann'"]);
    }
    assert_eq!(owners(&home), [""; 0]);
}

#[test]
fn ones_own_comes_first_and_of_several_others_one_must_be_named() {
    let home = Home::start(USERS);
    ["admin", "ann", "bob"].into_iter().for_each(|user| make(&home, user));
    let delete =
        |more: &[&str]| home.durable(&[&["delete", "jobs", "--token=admin"], more].concat());
    delete(&[]).check(0, &[], &[]);
    delete(&[]).check(2, &[], &["belongs to 'ann' and 'bob'", "--owner"]);
    delete(&["--owner", "bob"]).check(0, &[], &[]);
    delete(&["--owner", "bob"]).check(1, &[], &["no broker within reach has"]);
    assert_eq!(owners(&home), ["ann"]);
}

#[test]
fn no_owner_is_guessed_while_a_broker_is_out_of_reach() {
    let home = Home::start(USERS);
    make(&home, "ann");
    let link = ["--peer", &home.broker.url, "--peer-token", "between the brokers"];
    let shows = |part| {
        let status = || home.broker.run("status", &["--json", "--token", "admin"]).stdout;
        assert!((0..5_000).any(|_| status().contains(part)), "{}", status());
    };
    let other = Broker::start("other", &link);
    shows(r#""brokers":["home","other"]"#);
    drop(other);
    shows(r#""unreachable":["other"]"#);
    let refused = home.durable(&["delete", "jobs", "--token", "admin"]);
    refused.check(2, &[], &["other may have another", "--owner"]);
    assert_eq!(owners(&home), ["ann"]);
}
