//! `cert`, `tls://` and `quic://`.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use bfsiena_transport::authority::{Holder, issue};
use tempfile::TempDir;

use crate::network::{Broker, numbered_events};
use crate::process::{Ended, bfsiena, run};
use crate::running::Running;

const HOST: &str = "--ca certs/ca.pem --cert certs/localhost.pem --key-file certs/localhost.key";
const CLIENT: &str = "--ca certs/ca.pem --cert certs/client.pem --key-file certs/client.key";

/// A folder in which `bfsiena cert` has run. Command lines are split at spaces.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.run("cert").check(0, &[], &["new CA", "--key-file certs/client.key"]);
        folder
    }

    fn run(&self, line: &str) -> Ended {
        run(&self.0, &words(line), "")
    }

    fn start(&self, line: &str) -> Running {
        Running::start(bfsiena(&words(line)).current_dir(&self.0))
    }

    fn broker(&self, options: &str) -> Broker {
        Broker::spawn(bfsiena(&["broker"]).args(words(options)).current_dir(&self.0))
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[test]
fn events_cross_a_tls_link_and_a_quic_link() {
    let folder = Folder::new();
    let start = |options: &str| folder.broker(&format!("{options} --admit-peer localhost {HOST}"));
    let a = start("--name a --listen tls://localhost:0");
    let b = start(&format!("--name b --listen quic://localhost:0 --peer {}", a.url));
    let c = start(&format!("--name c --listen quic://127.0.0.1:0 --peer {}", b.url));
    let is_joined = || {
        let status = folder.run(&format!("status --json -b {} {CLIENT}", c.url)).stdout;
        serde_json::from_str::<serde_json::Value>(&status).unwrap()["brokers"][2].is_string()
    };
    assert!((0..1000).any(|_| is_joined()));

    let by_stream = folder.start(&format!("sub TRUE --count 5000 -b {} {CLIENT}", c.url));
    let by_datagram = folder.start(&format!("sub n=0 --datagrams --count 1 -b {} {CLIENT}", c.url));
    by_stream.said("ready");
    by_datagram.said("ready");
    let events = numbered_events(5000, 700);
    run(&folder.0, &words(&format!("pub -b {} {CLIENT}", a.url)), &events).check(0, &[], &[]);
    let lines: Vec<_> = events.lines().collect();
    by_stream.ended().check(0, &lines, &["ready"]);
    by_datagram.ended().check(0, &lines[..1], &["ready"]);

    folder.run(&format!("sub TRUE --datagrams -b {} {CLIENT}", a.url)).check(2, &[], &["quic://"]);
    assert_eq!(c.process.stop().status, 0);
}

#[test]
fn a_refused_handshake_names_its_cause() {
    let folder = Folder::new();
    folder.run("cert --dir other").check(0, &[], &["new CA"]);
    folder.run("cert --host elsewhere.test").check(0, &[], &["existing CA"]);
    let (old, past) = (Holder::Host(vec!["127.0.0.1".into()]), Duration::from_secs(60));
    issue(&folder.0.path().join("certs"), &[old], SystemTime::now() - past).unwrap();
    let files = |name| format!("--ca certs/ca.pem --cert {name}.pem --key-file {name}.key");

    for scheme in ["tls", "quic"] {
        let start =
            |name| folder.broker(&format!("--listen {scheme}://127.0.0.1:0 {}", files(name)));
        let check = |broker: &Broker, options: &str, said: &str, logged: &str| {
            folder.run(&format!("status -b {} {options}", broker.url)).check(1, &[], &[said]);
            broker.process.said(logged);
        };
        let good = start("certs/localhost");
        check(&good, "", "signed by an unknown CA", "a CA unknown to it");
        check(&good, "--ca certs/ca.pem", "requires a client certificate", "no client certificate");
        check(&good, &files("other/client"), "a CA unknown to it", "signed by an unknown CA");
        check(&good, &files("certs/127.0.0.1"), "which has expired", "its certificate has expired");
        check(&start("certs/127.0.0.1"), CLIENT, "its certificate has expired", "has expired");
        check(&start("certs/elsewhere.test"), CLIENT, "wrong host name", "wrong host name");
        check(&start("certs/client"), CLIENT, "not for this use", "not for this use");
    }
}

#[test]
#[ignore = "needs openssl 3.0 or 3.1, which can still make certificates of version 1"]
fn certificates_of_other_makers_are_refused_with_the_cause_and_the_cure() {
    let folder = Folder::new();
    let openssl = |line: &str| {
        let mut command = Command::new("openssl");
        command.args(words(line)).current_dir(&folder.0).stdin(Stdio::null()).output().unwrap()
    };
    let uses = "subjectAltName = IP:127.0.0.1\nextendedKeyUsage = serverAuth";
    fs::write(folder.0.path().join("uses"), uses).unwrap();
    let sign = "x509 -req -in request -CA certs/ca.pem -CAkey certs/ca.key -set_serial 1";
    for line in [
        "req -new -key certs/client.key -subj /CN=other -out request",
        &format!("{sign} -out old.pem"),
        &format!("{sign} -out serving.pem -extfile uses"),
    ] {
        assert!(openssl(line).status.success(), "{line}");
    }
    let files = |name| format!("--ca certs/ca.pem --cert {name}.pem --key-file certs/client.key");

    let said = ["old.pem", "X.509 version 1", "signed again"];
    folder.run(&format!("broker --check {}", files("old"))).check(2, &[], &said);
    let broker = folder.broker(&format!("--listen tls://127.0.0.1:0 {HOST}"));
    let port = broker.url.trim_start_matches("tls://");
    openssl(&format!("s_client -connect {port} -cert old.pem -key certs/client.key"));
    broker.process.said("its certificate is of X.509 version 1, and version 3 is needed");

    for scheme in ["tls", "quic"] {
        let broker = folder.broker(&format!("--listen {scheme}://127.0.0.1:0 {HOST}"));
        let options = format!("--listen 127.0.0.1:0 --peer {} {}", broker.url, files("serving"));
        let dialler = folder.broker(&options);
        for side in [broker, dialler] {
            let said = side.process.said("to dial it needs clientAuth");
            assert!(said.contains("extendedKeyUsage = serverAuth, clientAuth"), "{said}");
        }
    }
}

#[test]
fn a_mistaken_scheme_is_named_and_a_silent_stranger_delays_nobody() {
    let folder = Folder::new();
    let plain = folder.broker("--listen 127.0.0.1:0");
    let url = plain.url.replace("tcp", "tls");
    folder.run(&format!("status -b {url}")).check(1, &[], &["does not speak TLS"]);

    let secure = folder.broker(&format!("--listen tls://127.0.0.1:0 {HOST}"));
    let port = secure.url.trim_start_matches("tls://");
    let _silent = TcpStream::connect(port).unwrap();
    folder.run(&format!("status -b {port}")).check(1, &[], &["speaks TLS"]);
    assert_eq!(folder.run(&format!("status -b {} {CLIENT}", secure.url)).status, 0);
    secure.process.said("it took over 5s");
}

#[test]
fn bad_settings_are_refused_before_anything_starts() {
    let folder = Folder::new();
    for (options, said) in [
        ("--ca absent.pem", "absent.pem: No such file"),
        ("--ca certs/ca.key", "expected a certificate in PEM form"),
        ("--cert certs/client.pem", "its key file is not given"),
        ("--key-file certs/client.key", "its certificate is not given"),
        ("--cert certs/client.pem --key-file certs/client.pem", "expected a private key"),
        ("--cert certs/client.pem --key-file certs/ca.key", "the key does not match"),
    ] {
        for command in ["broker --check", "status -b tls://127.0.0.1:0"] {
            folder.run(&format!("{command} {options}")).check(2, &[], &[said]);
        }
    }
    folder.run("broker --listen quic://127.0.0.1:0").check(2, &[], &["needs a certificate"]);

    let keys = "listen = ['tls://0.0.0.0:0']\nca = 'ca.pem'\ncert = 'localhost.pem'";
    fs::write(folder.0.path().join("certs/a.toml"), keys).unwrap();
    let ended = folder.run("broker --check --config certs/a.toml --key-file certs/localhost.key");
    assert_eq!(ended.stderr, "the configuration is valid\n");
}

#[test]
fn cert_keeps_keys_private_and_overwrites_nothing() {
    let folder = Folder::new();
    let path = |name| folder.0.path().join("certs").join(name);
    for key in ["ca.key", "localhost.key", "client.key"] {
        assert_eq!(fs::metadata(path(key)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    for (options, said) in [
        ("--client client", "exists already"),
        ("--client ca", "exists already"),
        ("--client new", "two certificates"),
        ("--client ../up", "is not a client's name"),
        ("--host tls://a:1", "is not a host name"),
    ] {
        folder.run(&format!("cert --client new {options}")).check(2, &[], &[said]);
        assert!(!path("new.key").exists());
    }
    fs::rename(path("client.key"), path("ca.key")).unwrap();
    folder.run("cert --client new").check(2, &[], &["does not match ca.key"]);
}
