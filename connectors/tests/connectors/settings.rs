//! Nodes of pipeline files, as far as they are judged without any server.

use bfsiena_connectors::{Allowance, Secret, all, within};
use bfsiena_stream::{Connectors, Plan};

use crate::live::plan;

fn producing(keys: &str) -> Plan {
    plan(&format!(
        r#"{{ name = "in", op = "subscribe" }}, {{ name = "x", op = "produce", from = "in", {keys} }}"#
    ))
}

/// `expected` is empty if the node is to be accepted.
#[track_caller]
fn check(connectors: &Connectors, keys: &str, expected: &str) {
    let refusal = connectors.check(&producing(keys)).err().map(|it| it.to_string());
    let refusal = refusal.unwrap_or_default();
    assert!(refusal.contains(expected) && refusal.is_empty() == expected.is_empty(), "{refusal}");
    assert!(!refusal.contains("hunter2"), "{refusal}");
}

#[test]
fn a_plan_keeps_its_connectors_keys() {
    let plan = plan(
        r#"{ name = "in", op = "consume", connector = "a", where = "n > 1", time = "t", "b c" = [1] },
           { name = "out", op = "produce", from = "in", connector = "d", e = { env = "F\n" } }"#,
    );
    assert_eq!(Plan::from_toml(&plan.to_toml()).unwrap(), plan);
    assert!(plan.to_toml().contains(r#""b c" = [1]"#));
}

#[test]
fn a_connector_that_is_missing_is_named() {
    check(&all(), r#"connector = "kafak""#, "node `x`: unknown connector `kafak`; did you mean");
    for (name, is_built) in [
        ("kafka", cfg!(feature = "kafka")),
        ("rabbitmq", cfg!(feature = "rabbitmq")),
        ("webhook", cfg!(feature = "webhook")),
    ] {
        let expected = if is_built { "is missing".into() } else { format!("--features {name}") };
        check(&all(), &format!("connector = {name:?}"), &expected);
    }
    assert_eq!(format!("{:?}", Secret::from("hunter2")), "Secret(..)");
}

#[test]
#[cfg(all(feature = "kafka", feature = "rabbitmq", feature = "webhook"))]
fn mistakes_are_named_and_secrets_are_not() {
    let hook = "connector = 'webhook', url = 'http://127.0.0.1:1/'";
    let mq = "connector = 'rabbitmq', url = 'amqp://127.0.0.1:1'";
    let kafka = "connector = 'kafka', servers = '127.0.0.1:1'";
    let long = format!("queue = '{}'", "q".repeat(256));
    for (base, more, expected) in [
        (hook, "retries = 0, token = { env = 'T' }, headers = { A = 'b' }", ""),
        (hook, "retrys = 1", "unknown key `retrys`; this connector takes `url`"),
        (hook, "retries = -1", "`retries`: expected a count"),
        (hook, "timeout = 5", "`timeout`: expected a duration"),
        (hook, "token = 'hunter2'", "holds no secret"),
        (hook, "headers = { authorization = 'hunter2' }", "no text for `Authorization`"),
        (hook, "headers = { Host = 'other' }", "`Host` is not a header"),
        (hook, r#"headers = { "a\r\nb" = 'c' }"#, "is not a header"),
        (hook, "cert = 'a.pem'", "go together"),
        ("connector = 'webhook'", "url = 'ftp://127.0.0.1/hunter2'", "expected http://"),
        ("connector = 'rabbitmq'", "url = 'amqp://a:hunter2@127.0.0.1'", "without `@`"),
        (mq, "exchange = 'e', routing_key = 'k'", ""),
        (mq, "queue = 'q', exchange = 'e'", "either `queue`"),
        (mq, "queue = 'q', user = 'u', password = 'hunter2'", "holds no secret"),
        (mq, &long, "at most 255 bytes"),
        (kafka, "topic = 't', key = 'a.b', tls = true", ""),
        (kafka, "topic = '^.*'", "is not a topic"),
        (kafka, "topic = 't', key = 'a +'", "`key`"),
        (kafka, "topic = 't', 'plugin.library.paths' = 'x'", "unknown key"),
        ("connector = 'kafka'", "topic = 't', servers = '127.0.0.1:1,127.0.0.1:2'", "`servers`"),
    ] {
        check(&all(), &format!("{base}, {more}"), expected);
    }
}

#[test]
#[cfg(all(feature = "kafka", feature = "webhook"))]
fn one_allowance_must_cover_a_whole_node() {
    let [mut a, mut b] = [Allowance::default(), Allowance::default()];
    a.addresses = vec!["http://127.0.0.1:1/a".into(), "127.0.0.1:1".into()];
    (a.variables, a.read, a.write) = (vec!["A".into()], vec!["/r".into()], vec!["/w".into()]);
    b.addresses = vec!["http://127.0.0.1:2/b".into()];
    let connectors = within(vec![a, b]);
    let (to_a, to_b) = ("url = 'http://127.0.0.1:1/a'", "url = 'http://127.0.0.1:2/b'");
    for (url, more, expected) in [
        (to_a, "token = { env = 'A' }, ca = '/r', dead_letter = '/w'", ""),
        (to_b, "", ""),
        (to_b, "token = { env = 'A' }", "no single"),
        ("url = 'http://127.0.0.1:1/a/../hunter2'", "", "at `http://127.0.0.1:1`"),
        ("url = { env = 'B' }", "", "read the variable `B`"),
        (to_a, "headers = { X = { env = 'B' } }", "read the variable `B`"),
        (to_a, "token = { file = '/w' }", "read `/w`"),
        (to_a, "cert = '/r', key_file = '/r/../k'", "read `/r/../k`"),
        (to_a, "dead_letter = '/r'", "write `/r`"),
    ] {
        check(&connectors, &format!("connector = 'webhook', {url}, {more}"), expected);
    }
    let kafka = "connector = 'kafka', topic = 't', servers = ['127.0.0.1:1'";
    check(&connectors, &format!("{kafka}]"), "");
    check(&connectors, &format!("{kafka}, '127.0.0.1:2']"), "at `127.0.0.1:2`");
    check(&within(Vec::new()), &format!("{kafka}]"), "no `[[pipeline-allow]]`");
}

#[test]
#[cfg(all(feature = "kafka", feature = "rabbitmq", feature = "webhook"))]
fn no_credential_leaves_the_machine_in_the_clear_unless_that_is_allowed() {
    let hook = "connector = 'webhook', url = 'http://HOST/'";
    let mq = "connector = 'rabbitmq', url = 'amqp://HOST', queue = 'q'";
    let kafka = "connector = 'kafka', servers = ['127.0.0.1:1', 'HOST:1'], topic = 't'";
    let login = "user = 'u', password = { env = 'P' }";
    for (base, credential) in [
        (hook, "token = { env = 'T' }"),
        (hook, "headers = { X-Key = { file = 'key' } }"),
        (mq, login),
        (kafka, login),
    ] {
        for host in ["other.example", "192.0.2.1", "[2001:db8::1]", "localhost.example"] {
            let base = base.replace("HOST", host);
            check(&all(), &base, "");
            let keys = format!("{base}, {credential}");
            check(&all(), &keys, "in the clear");
            check(&all(), &format!("{keys}, allow_cleartext = true"), "");
            let encrypted = keys.replace("://", "s://").replace("topic", "tls = true, topic");
            check(&all(), &encrypted, "");
        }
        for host in ["localhost", "127.0.0.2", "[::1]"] {
            check(&all(), &format!("{}, {credential}", base.replace("HOST", host)), "");
        }
    }
    // These prove that the sender has a secret, and do not send it.
    for (base, proof) in [
        (hook, "signing_secret = { env = 'S' }".into()),
        (kafka, format!("{login}, mechanism = 'SCRAM-SHA-256'")),
    ] {
        check(&all(), &format!("{}, {proof}", base.replace("HOST", "other.example")), "");
    }
}
