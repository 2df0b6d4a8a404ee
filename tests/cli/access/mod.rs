//! Every access rule through every door, in a chain of brokers that are linked by mutual TLS.

mod doors;
mod grants;

use std::fs;

use rustix::process::Signal;
use tempfile::TempDir;

use self::doors::{Door, Reader};
use crate::network::Broker;
use crate::process::{Ended, bfsiena, run};

const ADMIN: &str = "admin-token-1234";
const TENANT: &str = "tenant-token-5678";
const PASSWORD: &str = "open sesame";

const USERS: &str = r#"
[[user]]
name = "admin"
token = "admin-token-1234"
status = true
deploy = true
"#;

const THE_TENANT: &str = r#"
[[user]]
name = "ann"
token = "tenant-token-5678"
certificate = true
publish = "tenant = 'a'"
receive = "tenant = 'a'"
"#;

/// None of these is the tenant's, and the last is.
const EVENTS: [&str; 6] = [
    r#"{"id":1,"tenant":"b","word":"secret"}"#,
    r#"{"id":2,"word":"secret"}"#,
    r#"{"id":3,"tenant":"A","word":"secret"}"#,
    r#"{"id":4,"tenant":["a"],"word":"secret"}"#,
    r#"{"id":5,"tenant":null,"word":"secret"}"#,
    r#"{"id":6,"tenant":"a","word":"last"}"#,
];

struct Site {
    folder: TempDir,
    brokers: [Broker; 3],
}

impl Site {
    fn start(users: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let certificates = ["cert", "--host", "localhost", "--client", "ann", "--client", "bob"];
        assert_eq!(run(&folder, &certificates, "").status, 0);
        fs::write(folder.path().join("users.toml"), users).unwrap();
        let mut peer = String::new();
        let brokers = ["a", "b", "c"].map(|name| {
            let broker = start(
                &folder,
                &format!("--name {name} --data {name} --admit-peer localhost {peer}"),
            );
            peer = format!("--peer {}", tls_url(&broker));
            broker
        });
        for broker in &brokers {
            let status = || broker.run("status", &["--json", "--token", ADMIN]).stdout;
            let is_joined = (0..2_000).any(|_| status().contains(r#""brokers":["a","b","c"]"#));
            assert!(is_joined, "{}", status());
        }
        Self { folder, brokers }
    }

    fn with_tenant(rights: &str) -> Self {
        Self::start(&format!("{USERS}{THE_TENANT}{rights}"))
    }

    fn run(&self, line: &str) -> Ended {
        run(&self.folder, &Vec::from_iter(line.split_whitespace()), "")
    }

    fn reload(&self, broker: &Broker, users: &str, outcome: &str) {
        fs::write(self.folder.path().join("users.toml"), users).unwrap();
        broker.process.signal(Signal::HUP);
        broker.process.said(outcome);
    }
}

fn start(folder: &TempDir, options: &str) -> Broker {
    let line = format!(
        "broker --listen tls://localhost:0 --listen 127.0.0.1:0 --http 127.0.0.1:0 \
         --mqtt 127.0.0.1:0 --ca certs/ca.pem --cert certs/localhost.pem \
         --key-file certs/localhost.key --config users.toml --snapshot-key id --log-level debug {options}"
    );
    Broker::spawn(bfsiena(&Vec::from_iter(line.split_whitespace())).current_dir(folder))
}

fn tls_url(broker: &Broker) -> String {
    broker.process.said("ready: ").split(' ').find(|word| word.starts_with("tls:")).unwrap().into()
}

#[test]
#[ignore = "needs curl and mosquitto-clients"]
fn mosquitto_at_a_and_curl_at_b_reach_a_content_subscriber_at_c() {
    let site = Site::with_tenant("");
    let [a, b, c] = &site.brokers;
    let subscriber =
        c.subscribe(&["temp > 21", "--token", TENANT, "--select", "temp", "--count", "2"]);
    for (door, broker, temp) in [(Door::Mqtt, a, 30), (Door::Http, b, 31)] {
        for event in
            [r#"{"tenant":"a","temp":1}"#.into(), format!(r#"{{"tenant":"a","temp":{temp}}}"#)]
        {
            door.publish(broker, TENANT, &event).unwrap();
        }
        subscriber.printed(temp - 29);
    }
    subscriber.ended().check(0, &[r#"{"temp":30}"#, r#"{"temp":31}"#], &["ready"]);
}

#[test]
#[ignore = "needs curl and mosquitto-clients"]
fn a_name_given_twice_slips_nothing_past_a_rule() {
    let site = Site::with_tenant("");
    let [a, _, c] = &site.brokers;
    let readers = [TENANT, ADMIN].map(|token| Door::Mqtt.subscribe(c, token, "#").unwrap());
    for door in [Door::Http, Door::Socket, Door::Mqtt] {
        assert!(
            door.publish(a, TENANT, r#"{"tenant":"a","tenant":"secret"}"#).is_err(),
            "{door:?}"
        );
        door.publish(a, TENANT, r#"{"tenant":"secret","tenant":"a","n":NaN}"#).unwrap();
    }
    let nearly_json = r#"{tenant: "a", n: nan, word: "last"}"#;
    Door::Mqtt.publish(a, TENANT, nearly_json).unwrap();
    for mut reader in readers {
        let seen = reader.until("last");
        assert_eq!(seen.matches(r#"{"tenant":"a","n":null}"#).count(), 3, "{seen}");
        assert!(seen.contains(nearly_json) && !seen.contains("secret"), "{seen}");
    }
}

#[test]
#[ignore = "needs curl and mosquitto-clients"]
fn a_tenant_receives_nothing_else_by_any_route() {
    let site = Site::with_tenant("deploy = true");
    let [a, _, c] = &site.brokers;
    // A pipeline that would pass everything off as the tenant's own.
    let sql = "SELECT 'a' AS tenant, word AS copy FROM events WHERE word IS NOT NULL";
    let deploy =
        ["pipeline", "deploy", "-b", &c.url, "--token", TENANT, "--pipeline", "p", "--sql", sql];
    run(".", &deploy, "").check(0, &[], &["deployed"]);
    let copies = c.subscribe(&["copy IS NOT NULL", "--token", ADMIN, "--count", "1"]);
    let open = |routes: &[(Door, &str)]| -> Vec<Reader> {
        routes.iter().map(|&(door, how)| door.subscribe(c, TENANT, how).unwrap()).collect()
    };
    let live = open(&[
        (Door::Native, ""),
        (Door::Native, "--group g1"),
        (Door::Native, "--durable d1"),
        (Door::Native, "--snapshot --notices"),
        (Door::Http, ""),
        (Door::Http, "&group=g2"),
        (Door::Events, ""),
        (Door::Socket, ""),
        (Door::Socket, r#","durable":"d2""#),
        (Door::Mqtt, "#"),
        (Door::Mqtt, "$filter/TRUE OR tenant = 'b'"),
        (Door::Mqtt, "$share/g3/#"),
    ]);
    // One publisher keeps the order, and another leaves a retained message.
    Door::Mqtt.publish(a, ADMIN, EVENTS[0]).unwrap();
    a.publish(&["--token", ADMIN], &EVENTS.join("\n")).check(0, &[], &[]);
    Door::Mqtt.publish(a, ADMIN, EVENTS[5]).unwrap();
    let past = open(&[
        (Door::Native, "--since 1h"),
        (Door::Native, "--snapshot"),
        (Door::Native, "--since 1h --group g4"),
        (Door::Http, "&since=1h"),
        (Door::Events, "&snapshot=true"),
        (Door::Socket, r#","since":"1h""#),
        (Door::Mqtt, "#"),
    ]);
    for (index, mut reader) in live.into_iter().chain(past).enumerate() {
        let seen = reader.until("last");
        assert!(!seen.contains("secret"), "route {index}: {seen}");
    }
    copies.ended().check(0, &[r#"{"tenant":"a","copy":"last"}"#], &["ready"]);
}

#[test]
#[ignore = "needs curl and mosquitto-clients"]
fn every_door_asks_who_it_is_and_holds_a_publisher_to_its_rule() {
    let site = Site::with_tenant("");
    let [a, _, c] = &site.brokers;
    let watcher = c.subscribe(&["TRUE", "--token", ADMIN, "--select", "word"]);
    let as_ann = c.subscribe(&["$user = 'ann'", "--token", ADMIN]);
    for door in Door::ALL {
        for token in ["", "wrong-token"] {
            assert!(door.subscribe(a, token, door.everything()).is_err(), "{door:?} {token}");
            assert!(door.publish(a, token, EVENTS[5]).is_err(), "{door:?} {token}");
        }
        for event in &EVENTS[..5] {
            assert!(door.publish(a, TENANT, event).is_err(), "{door:?} {event}");
        }
        door.publish(a, TENANT, EVENTS[5]).unwrap();
    }
    as_ann.printed(Door::ALL.len());
    watcher.stop().check(0, &[r#"{"word":"last"}"#; Door::ALL.len()], &["ready"]);
}

#[test]
#[ignore = "needs curl"]
fn status_and_deployment_are_rights_of_their_own() {
    let site = Site::with_tenant("");
    let (a, sql) = (&site.brokers[0], "SELECT x FROM events");
    for (token, status, code) in [(TENANT, 1, "403"), (ADMIN, 0, "200")] {
        let deploy = ["pipeline", "deploy", "--pipeline", "p", "--sql", sql];
        for args in [&["status"][..], &["pipeline", "list"], &deploy] {
            let ended = run(".", &[args, &["-b", &a.url, "--token", token]].concat(), "");
            assert!(
                ended.status == status && ended.stderr.contains("right") == (status == 1),
                "{ended:?}"
            );
        }
        for path in ["/v1/status", "/v1/pipelines", "/metrics"] {
            assert_eq!(doors::http_status(a, token, path), code, "{path}");
        }
    }
}

#[test]
#[ignore = "needs curl and mosquitto-clients"]
fn a_bad_file_changes_nothing_and_a_revoked_user_is_cut_off_at_every_door() {
    let site = Site::with_tenant("deploy = true");
    let a = &site.brokers[0];
    let deploy = ["pipeline", "deploy", "-b", &a.url, "--token", TENANT, "--pipeline", "p"];
    run(".", &[&deploy[..], &["--sql", "SELECT x FROM events WHERE x > 0"]].concat(), "").check(
        0,
        &[],
        &["deployed"],
    );
    let mut readers = Door::ALL.map(|door| door.subscribe(a, TENANT, door.everything()).unwrap());
    site.reload(a, &format!("{USERS}token = {TENANT}"), "not reloaded");
    Door::Native.publish(a, TENANT, EVENTS[5]).unwrap();
    readers.iter_mut().for_each(|reader| drop(reader.until("last")));

    site.reload(a, USERS, "reloaded the users");
    readers.into_iter().for_each(Reader::ends);
    a.process.said("failed: ");
    for secret in [ADMIN, TENANT] {
        assert_eq!(a.process.times_said(secret), 0);
    }
}

#[test]
fn passwords_and_certificates_name_users_and_a_client_cannot_be_a_broker() {
    let hash = run(".", &["password"], &format!("{PASSWORD}\r\n")).stdout;
    let site = Site::with_tenant(&format!("password = '{}'", hash.trim()));
    let a = &site.brokers[0];
    let watcher = a.subscribe(&["$user = 'ann'", "--token", ADMIN, "--count", "2"]);
    let with_certificate = |name| {
        let files =
            format!("--ca certs/ca.pem --cert certs/{name}.pem --key-file certs/{name}.key");
        site.run(&format!("pub -b {} {files} -e {}", tls_url(a), EVENTS[5]))
    };
    with_certificate("bob").check(1, &[], &["no user has this certificate"]);
    with_certificate("ann").check(0, &[], &[]);
    for (password, is_right) in [("open", false), (PASSWORD, true)] {
        let mut command = a.client("pub", &["--user", "ann", "-e", EVENTS[5]]);
        assert_eq!(
            command.env("BFSIENA_PASSWORD", password).output().unwrap().status.success(),
            is_right
        );
    }
    watcher.ended().check(0, &[EVENTS[5]; 2], &["ready"]);

    for (peer, refusal) in
        [(tls_url(a), "is not admitted as a peer"), (a.url.clone(), "needs a certificate")]
    {
        let files =
            ["--ca", "certs/ca.pem", "--cert", "certs/ann.pem", "--key-file", "certs/ann.key"];
        let mut command = bfsiena(&["broker", "--listen", "127.0.0.1:0", "--peer", &peer]);
        Broker::spawn(command.args(files).current_dir(&site.folder)).process.said(refusal);
    }
}

#[test]
#[ignore = "needs curl"]
fn https_takes_a_client_certificate() {
    let folder = TempDir::new().unwrap();
    let certificates = ["cert", "--host", "localhost", "--client", "ann", "--client", "bob"];
    assert_eq!(run(&folder, &certificates, "").status, 0);
    fs::write(folder.path().join("users.toml"), THE_TENANT).unwrap();
    let broker = start(&folder, "--http https://localhost:0");
    let url = broker.process.said("http: https").replace("http: ", "") + "/v1/whoami";
    for (name, answer) in [("ann", r#""user":"ann""#), ("bob", "no user has this certificate")] {
        let line =
            format!("-q -sS --noproxy * --cacert ca.pem --cert {name}.pem --key {name}.key {url}");
        let mut curl = std::process::Command::new("curl");
        let output =
            curl.args(line.split(' ')).current_dir(folder.path().join("certs")).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(answer), "{output:?}");
    }
}

#[test]
fn a_reload_takes_new_certificates_and_json_logs_say_so() {
    let folder = TempDir::new().unwrap();
    let issue = |dir| assert_eq!(run(&folder, &["cert", "--dir", dir], "").status, 0);
    issue("certs");
    fs::write(folder.path().join("users.toml"), USERS).unwrap();
    let broker = start(&folder, "--log-format json");
    let url = tls_url(&broker);
    let status =
        || run(&folder, &["status", "-b", &url, "--ca", "certs/ca.pem", "--token", ADMIN], "");
    fs::remove_dir_all(folder.path().join("certs")).unwrap();
    issue("certs");
    status().check(1, &[], &["unknown CA"]);

    broker.process.signal(Signal::HUP);
    let line: serde_json::Value = broker.process.said("reloaded the users").parse().unwrap();
    assert_eq!(line["level"], "INFO");
    assert_eq!(status().status, 0);
}
