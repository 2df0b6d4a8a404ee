//! Nobody has a right that the configuration has not given.

use std::fs;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{ADMIN, THE_TENANT, USERS, start, tls_url};
use crate::network::Broker;
use crate::process::{Ended, bfsiena, run};

/// Each of these certificates names both serverAuth and clientAuth.
fn folder_with(settings: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    assert_eq!(command(&folder, "cert --host localhost --host ann --host b").status, 0);
    configure(&folder, settings);
    folder
}

fn configure(folder: &TempDir, settings: &str) {
    fs::write(folder.path().join("users.toml"), settings).unwrap();
}

fn command(folder: &TempDir, line: &str) -> Ended {
    run(folder, &Vec::from_iter(line.split_whitespace()), "")
}

fn files_of(name: &str) -> String {
    format!("--ca certs/ca.pem --cert certs/{name}.pem --key-file certs/{name}.key")
}

fn dial_as(name: &str, folder: &TempDir, broker: &Broker, options: &str) -> Broker {
    let (url, files) = (tls_url(broker), files_of(name));
    let line = format!("broker --listen 127.0.0.1:0 --peer {url} {files} {options}");
    Broker::spawn(bfsiena(&Vec::from_iter(line.split_whitespace())).current_dir(folder))
}

#[test]
fn a_certificate_makes_a_peer_only_while_it_is_named() {
    let users = format!("{USERS}{THE_TENANT}");
    let folder = folder_with(&users);
    let a = start(&folder, "--name a");
    let reload = |keys: &str, outcome: &str| {
        configure(&folder, &format!("{keys}\n{users}"));
        a.process.signal(Signal::HUP);
        a.process.said(outcome);
    };
    a.process.said("warning: a certificate of the `ca` does not make its holder a peer");
    let b = dial_as("b", &folder, &a, "");
    b.process.said("name it in `admit-peer`");

    reload("admit-peer = ['b']", "reloaded the users");
    b.wait_for_brokers(2);
    dial_as("ann", &folder, &a, "").process.said("`ann` is not admitted as a peer");
    reload("admit-peer = ['b', 'ann']", "its certificate could act as a broker");
    reload("admit-peer = []", "link down");
    b.wait_for_brokers(1);
}

#[test]
fn a_ca_alone_admits_no_peer() {
    let folder = folder_with("");
    let a = start(&folder, "");
    dial_as("ann", &folder, &a, "").process.said("`ann` is not admitted as a peer");
}

#[test]
fn a_peer_needs_both_its_name_and_the_token_if_both_are_set() {
    let folder = folder_with("admit-peer = ['b']\npeer-token = 'right'");
    let a = start(&folder, "");
    dial_as("ann", &folder, &a, "--peer-token right").process.said("is not admitted as a peer");
    dial_as("b", &folder, &a, "--peer-token wrong").process.said("the peer tokens differ");
    dial_as("b", &folder, &a, "--peer-token right").wait_for_brokers(2);
}

#[test]
fn beside_users_or_a_token_anonymous_clients_have_no_rights() {
    for named in [USERS, "token = 't'"] {
        let folder = folder_with(&format!("allow-anonymous = true\n{named}"));
        let broker = start(&folder, "");
        broker.process.said("warning: `allow-anonymous` admits nobody");
        for (name, args) in [("sub", &["TRUE"][..]), ("pub", &["-e", "{}"]), ("status", &[])] {
            broker.run(name, args).check(1, &[], &["no rights here", "`[anonymous]`"]);
        }
    }
}

#[test]
fn a_rule_that_anonymous_clients_are_not_given_allows_nothing() {
    let folder = folder_with(&format!("allow-anonymous = true\nanonymous.receive = 'open'{USERS}"));
    let broker = start(&folder, "");
    broker.process.said("warning: `[anonymous]` has no `publish` rule");
    let reader = broker.subscribe(&["TRUE", "--count", "1"]);
    assert_ne!(broker.publish(&[], r#"{"open":true,"n":1}"#).status, 0);
    let events = [r#"{"open":false,"n":2}"#, r#"{"open":true,"n":3}"#];
    broker.publish(&["--token", ADMIN], &events.join("\n")).check(0, &[], &[]);
    reader.ended().check(0, &events[1..], &["ready"]);
}

#[test]
fn a_certificate_does_not_stand_in_for_the_token() {
    let folder = folder_with("token = 't'");
    let broker = start(&folder, "");
    broker.process.said("admits no client");
    let status = format!("status -b {} {}", tls_url(&broker), files_of("ann"));
    command(&folder, &status).check(1, &[], &["no user has this certificate"]);
    assert_eq!(command(&folder, &format!("{status} --token t")).status, 0);
}

#[test]
fn a_token_from_an_example_guards_no_address_that_others_can_reach() {
    let folder = TempDir::new().unwrap();
    for (settings, named) in [
        ("peer-token = 'replace-me-with-the-token-of-the-brokers'\ntoken = 't'", "`peer-token`"),
        ("token = 'a long random text'", "`token`"),
        ("user = [{ name = 'u', token = 'replace-me-with-the-token-of-prometheus' }]", "\"u\""),
    ] {
        configure(&folder, settings);
        let check = |more| command(&folder, &format!("broker --check --config users.toml {more}"));
        check("").check(0, &[], &["valid"]);
        for door in ["--listen 0.0.0.0:0", "--http 0.0.0.0:0", "--mqtt 0.0.0.0:0"] {
            check(door).check(2, &[], &[named, "from an example", "openssl rand"]);
        }
    }
}

#[test]
fn secrets_come_from_files_and_the_environment_and_a_reload_reads_them_again() {
    let folder = TempDir::new().unwrap();
    let write = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("token", "first\r\n");
    write("hash", &run(".", &["password"], "sesame").stdout);
    let ann = "{ name = 'ann', password = { file = 'hash' }, status = true }";
    let keys = "token = { file = 'token' }\npeer-token = { env = 'PEERS' }";
    configure(&folder, &format!("{keys}\nuser = [{ann}]"));
    let mut command = bfsiena(&["broker", "--listen", "127.0.0.1:0", "--config"]);
    let a = Broker::spawn(command.arg(folder.path().join("users.toml")).env("PEERS", "between"));
    Broker::start("b", &["--peer", &a.url, "--peer-token", "between"]).wait_for_brokers(2);
    let mut as_ann = a.client("status", &["--user", "ann"]);
    assert!(as_ann.env("BFSIENA_PASSWORD", "sesame").output().unwrap().status.success());
    let admits = |token| a.run("status", &["--token", token]).status == 0;
    assert!(admits("first"));

    write("token", "\n");
    a.process.signal(Signal::HUP);
    a.process.said("has an empty token");
    write("token", "second\n");
    a.process.signal(Signal::HUP);
    a.process.said("reloaded the users");
    assert!(admits("second") && !admits("first"));
}
