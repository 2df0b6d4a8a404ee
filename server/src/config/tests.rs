use std::time::Duration;

use bfsiena_broker::Strategy;

use super::*;

const EVERY_KEY: &str = r#"
name = "malmö"
network = "test"
listen = ["127.0.0.1:1", "unix:///run/a.sock"]
peer = ["b:2", { address = "c:3", cost = 7 }, { address = "d:4" }]
routing = "content"
journal-size = "1MiB"
link-timeout = "2s"
give-up-after = "1m"
max-connections = 9
force-drop = true
log-level = "debug"
pipeline-state-limit = "2MiB"
snapshot-size = "3MiB"
id-age = "1h"
max-ids = 500

[[snapshot]]
where = "kind = 'quote'"
key = "id"

[[snapshot]]
key = "$topic"
"#;

fn parse(bytes: &[u8]) -> Result<Config, FileError> {
    Config::parse(bytes, Path::new(""))
}

#[test]
fn every_key_is_read_however_the_file_was_saved() {
    let windows = format!("\u{feff}{}", EVERY_KEY.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [EVERY_KEY.as_bytes(), windows.as_bytes(), &utf16] {
        let Config { broker, log_level, pipeline_state_limit, .. } = parse(bytes).unwrap();
        assert_eq!((broker.name.as_deref(), &*broker.network), (Some("malmö"), "test"));
        assert_eq!(broker.listen.len(), 2);
        let peers: Vec<_> = broker.peers.iter().map(|p| (p.address.port(), p.cost)).collect();
        assert_eq!(peers, [(Some(2), 1), (Some(3), 7), (Some(4), 1)]);
        assert_eq!((broker.routing, broker.journal_bytes), (Strategy::Content, Some(1 << 20)));
        assert_eq!(broker.link_timeout, Duration::from_secs(2));
        assert_eq!(broker.give_up_after, Duration::from_secs(60));
        assert_eq!((broker.max_connections, broker.force_drop), (9, true));
        let rules: Vec<_> = broker.snapshots.iter().map(|r| (&*r.filter, &*r.key)).collect();
        assert_eq!(rules, [("kind = 'quote'", "id"), ("TRUE", "$topic")]);
        assert_eq!(broker.snapshot_bytes, 3 << 20);
        assert_eq!((broker.id_age, broker.max_ids), (Duration::from_hours(1), 500));
        assert_eq!((log_level, pipeline_state_limit), (LevelFilter::DEBUG, 2 << 20));
    }
}

#[test]
fn an_empty_file_listens_on_loopback() {
    let mut config = parse(b"").unwrap();
    config.listen_by_default();
    assert_eq!(config.http, ["127.0.0.1:4051".parse().unwrap()]);
    assert_eq!(config.broker.listen, ["127.0.0.1:4050".parse().unwrap()]);
    assert_eq!(config.warnings().count(), 0);
}

#[test]
fn an_age_that_nothing_would_keep_to_is_warned_of() {
    let warnings = |text: &str| Vec::from_iter(parse(text.as_bytes()).unwrap().warnings());
    assert!(warnings("journal-age = '1h'")[0].contains("no effect without data"));
    assert!(warnings("journal-age = '1h'\ndata = 'here'").is_empty());
}

#[test]
fn a_fault_is_placed_and_explained() {
    for (line, column, explanation) in [
        (&b"nmae = 'a'"[..], 1, "unknown field `nmae`"),
        (b"name = a", 8, "quoted"),
        (b"name = ''", 8, "1 to 255 bytes"),
        (b"name = 'malm\xf6'", 13, "UTF-8"),
        (b"listen = []", 10, "at least one"),
        (b"listen = ['a:1', 'b']", 18, "the port is missing"),
        (b"peer = ['a:1', 5]", 16, "HOST:PORT"),
        (b"peer = [{ address = 'a:1', cots = 2 }]", 28, "unknown field `cots`"),
        (b"peer = [{ address = 'a:1', cost = 0 }]", 35, "nonzero"),
        (b"routing = 'flood'", 11, "edge-predicates"),
        (b"journal-size = 64", 16, "at least 64 KiB"),
        (b"journal-size = true", 16, "64MiB"),
        (b"link-timeout = 5", 16, "with a unit"),
        (b"link-timeout = '5ms'", 16, "at least 1 s"),
        (b"max-connections = 0", 19, "at least 1"),
        (b"force-drop = 'yes'", 14, "boolean"),
        (b"pipeline-state-limit = 0", 24, "above zero"),
        (b"pipeline-allow = [{ read = ['a'] }]", 19, "not an absolute path"),
        (b"snapshot = [{ key = 'a b' }]", 13, "bad key"),
        (b"snapshot = [{ key = 'a', where = '$user = 1 OR' }]", 13, "bad filter"),
        (b"http = 'quic://a:1'", 8, "cannot listen on quic://"),
        (b"token = ''", 9, "an empty token"),
        (b"token = 12345", 9, "expected text in quotes"),
        (b"token = { fiel = 'a' }", 9, "`{ file = \"PATH\" }`"),
        (b"token = { file = 'a', env = 'B' }", 9, "expected text in quotes"),
        (b"peer-token = { file = 'absent' }", 14, "cannot read absent"),
        (b"user = [{ name = 'a', token = { env = 'NOT_SET' } }]", 9, "`NOT_SET` is not set"),
        (b"limits = { connections = 1 }", 10, "max-connections"),
        (b"limits = { rate = 0 }", 19, "nonzero"),
        (b"anonymous = { token = 'a' }", 13, "have no name"),
        (b"user = [{ name = 'a' }]", 9, "needs a token, a password or"),
        (b"user = [{ name = 'a', password = 'plain' }]", 9, "`bfsiena password` makes one"),
        (b"user = [{ name = 'a', token = 't', recieve = 'x' }]", 36, "unknown field `recieve`"),
        (b"user = [{ name = 'a', token = 't', receive = 'x =' }]", 9, "bad `receive` rule"),
        (b"user = [{ name = 'a', token = 't' }, { name = 'b', token = 't' }]", 38, "same token as"),
        (b"log-level = ''", 13, "debug"),
    ] {
        let message = parse(&[b"# A broker\r\n", line].concat()).unwrap_err().to_string();
        let place = format!("line 2, column {column}: ");
        assert!(message.starts_with(&place) && message.contains(explanation), "{message}");
    }
}
