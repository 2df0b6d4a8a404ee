//! A fleet of MQTT devices at two sites, through all that goes wrong for one. A minute is 5 s here.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::proxy::Proxy;
use crate::network::Broker;
use crate::queries::deployed::deploy;
use crate::queries::duckdb::duckdb;
use crate::running::Running;

const DEVICES: usize = 500;
/// Its clock is four minutes fast.
const FAST: usize = 7;
/// The first of those behind the gateway, which is at the first site.
const RELAYED: usize = 450;
const MINUTE_MS: i64 = 5000;
const SQL: &str = "SELECT id, window_start, count(*) AS n, sum(v) AS total FROM events \
                   WHERE $topic LIKE 'car/%' GROUP BY id, TUMBLE(t, '5s')";

/// A client of MQTT 3.1.1 that publishes at QoS 1, and keeps its readings while it cannot.
struct Device {
    id: usize,
    socket: Option<TcpStream>,
    unsent: Vec<Value>,
}

impl Device {
    fn upload(&mut self, address: &str) {
        if self.try_upload(address).is_err() {
            self.socket = None;
        }
    }

    fn try_upload(&mut self, address: &str) -> std::io::Result<()> {
        if self.socket.is_none() {
            let mut socket = TcpStream::connect(address)?;
            let hello =
                [b"\0\x04MQTT\x04\x02\0\0", &text(&format!("car-{}", self.id))[..]].concat();
            exchange(&mut socket, 0x10, &hello, 0x20)?;
            self.socket = Some(socket);
        }
        while let (Some(socket), Some(reading)) = (&mut self.socket, self.unsent.first()) {
            let topic = text(&format!("car/{}", self.id));
            exchange(
                socket,
                0x32,
                &[&topic, &[0, 1][..], reading.to_string().as_bytes()].concat(),
                0x40,
            )?;
            self.unsent.remove(0);
        }
        Ok(())
    }
}

fn text(text: &str) -> Vec<u8> {
    [&[0, text.len() as u8], text.as_bytes()].concat()
}

/// Sends a short packet, and waits for the answer of four bytes.
fn exchange(socket: &mut TcpStream, kind: u8, body: &[u8], expected: u8) -> std::io::Result<()> {
    socket.write_all(&[&[kind, body.len() as u8], body].concat())?;
    let mut answer = [0; 4];
    socket.read_exact(&mut answer)?;
    assert_eq!(answer[0], expected);
    Ok(())
}

struct Fleet {
    /// Each site's address. Uploads hold the lock, so that no restart leaves one in doubt.
    sites: Mutex<[String; 2]>,
    is_gateway_online: AtomicBool,
    is_over: AtomicBool,
}

impl Fleet {
    /// Takes a reading of each device every two seconds, and returns them all.
    fn drive(&self) -> Vec<Value> {
        let new = |id| Device { id, socket: None, unsent: Vec::new() };
        let (mut devices, mut readings) = (Vec::from_iter((0..DEVICES).map(new)), Vec::new());
        for round in 0..150 {
            let (due, is_over) =
                (Instant::now() + Duration::from_secs(2), self.is_over.load(SeqCst));
            let sites = self.sites.lock().unwrap();
            thread::scope(|scope| {
                for share in devices.chunks_mut(25) {
                    for Device { id, unsent, .. } in &mut *share {
                        let t = now_ms() + if *id == FAST { 4 * MINUTE_MS } else { 0 };
                        unsent
                            .push(json!({ "id": id, "t": t, "v": (*id * 31 + round * 17) % 100 }));
                        readings.extend(unsent.last().cloned());
                    }
                    scope.spawn(|| {
                        for device in share {
                            if device.id < RELAYED || self.is_gateway_online.load(SeqCst) {
                                device.upload(
                                    &sites[usize::from((250..RELAYED).contains(&device.id))],
                                );
                            }
                        }
                    });
                }
            });
            drop(sites);
            if is_over && devices.iter().all(|device| device.unsent.is_empty()) {
                break;
            }
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        readings
    }
}

fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

fn start_ms(row: &Value) -> i64 {
    row["window_start"].as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond()
}

/// Waits until the rows so far satisfy `holds`, and returns them.
#[track_caller]
fn rows_when(results: &Running, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let (deadline, mut rows) = (Instant::now() + Duration::from_secs(100), Vec::new());
    while !holds(&rows) {
        assert!(Instant::now() < deadline, "the last of {} is {:?}", rows.len(), rows.last());
        thread::sleep(Duration::from_millis(100));
        let lines = results.printed(results.lines_printed());
        rows.extend(lines[rows.len()..].iter().map(|line| line.parse::<Value>().unwrap()));
    }
    rows
}

#[test]
fn a_query_that_begins_while_a_site_is_cut_off_marks_its_rows() {
    let folder = TempDir::new().unwrap();
    let config = folder.path().join("broker.toml");
    fs::write(&config, "give-up-after = '1s'").unwrap();
    let office = Broker::start("office", &["--config", config.to_str().unwrap()]);
    let link = Proxy::to(&office.url);
    let site = Broker::start("site", &["--peer", &link.url]);
    office.wait_for_brokers(2);
    let publish =
        |broker: &Broker, t: u8| broker.publish(&["-e", &json!({ "t": t }).to_string()], "");
    let witness = office.subscribe(&["t = 0"]);
    publish(&site, 0).check(0, &[], &[]);
    witness.printed(1);
    link.silence();
    witness.said("gap");

    let sql = "SELECT count(*) AS n FROM events GROUP BY TUMBLE(t, '10s')";
    let query = Running::start(&mut office.client("query", &[sql, "--idle", "never"]));
    query.said("gap");
    for (broker, t) in [(&site, 1), (&office, 2), (&office, 15)] {
        publish(broker, t).check(0, &[], &[]);
    }
    assert_eq!(query.printed(1), [r#"{"n":1,"$partial":true}"#]);
    link.restore();
    query.printed_last(r#"{"n":2,"$correction":true}"#);
}

#[test]
#[ignore = "needs DuckDB"]
fn the_last_rows_of_a_fleet_are_right_and_the_others_are_marked() {
    let folder = TempDir::new().unwrap();
    let start = |url: &str, name: &str, peer: &str| {
        let data = folder.path().join(name);
        let options = ["--data", data.to_str().unwrap(), "--mqtt", "127.0.0.1:0", "--peer", peer];
        Broker::start_at(url, name, &options)
    };
    let mqtt = |site: &Broker| site.gateway("mqtt").trim_start_matches("mqtt://").to_owned();
    let office = Broker::start("office", &[]);
    let link = Proxy::to(&office.url);
    let peers = [("north", &office.url), ("south", &link.url)];
    let mut sites = peers.map(|(name, peer)| Some(start("127.0.0.1:0", name, peer)));
    sites.iter().flatten().for_each(|site| site.wait_for_brokers(3));
    let results = office.subscribe(&["total >= 0"]);
    deploy(sites[0].as_ref().unwrap(), "minutes", SQL, &[]).check(0, &[], &["ready"]);
    let fleet = Fleet {
        sites: Mutex::new(sites.each_ref().map(|site| mqtt(site.as_ref().unwrap()))),
        is_gateway_online: true.into(),
        is_over: false.into(),
    };
    let until_now = || {
        let now = now_ms();
        rows_when(&results, |rows| rows.iter().any(|row| start_ms(row) + MINUTE_MS > now))
    };

    let (readings, cut, during_cut) = thread::scope(|scope| {
        let driving = scope.spawn(|| fleet.drive());
        until_now();
        link.silence();
        fleet.is_gateway_online.store(false, SeqCst);
        let cut_ms = now_ms();
        // The pipeline waits for the site, and then gives rows without it.
        rows_when(&results, |rows| rows.iter().any(|row| start_ms(row) > cut_ms));
        let replace = ["--replace", "--topic", "fleet/minutes"];
        let replaced = deploy(sites[0].as_ref().unwrap(), "minutes", SQL, &replace);
        assert!(replaced.status == 0 && !replaced.stderr.contains("dropped"), "{replaced:?}");
        let during_cut = until_now();
        let cut = cut_ms..now_ms();
        link.restore();
        fleet.is_gateway_online.store(true, SeqCst);
        until_now();

        for (at, (name, peer)) in peers.into_iter().enumerate() {
            let (mut addresses, old) = (fleet.sites.lock().unwrap(), sites[at].take().unwrap());
            // One is killed, and the other is stopped.
            if at == 0 {
                drop(old);
            } else {
                assert_eq!(old.process.stop().status, 0);
            }
            addresses[at] = mqtt(sites[at].insert(start("127.0.0.1:0", name, peer)));
        }
        until_now();
        fleet.is_over.store(true, SeqCst);
        (driving.join().unwrap(), cut, during_cut)
    });

    let file = folder.path().join("readings.jsonl");
    fs::write(&file, String::from_iter(readings.iter().map(|it| format!("{it}\n")))).unwrap();
    let expected = duckdb(&format!(
        "SELECT id, t // {MINUTE_MS} * {MINUTE_MS} AS start, count(*) AS n, sum(v) AS total \
         FROM read_json('{}') GROUP BY ALL",
        file.display()
    ));
    let entry = |row: &Value, start: i64| {
        ((start, row["id"].as_u64().unwrap()), [row["n"].as_u64(), row["total"].as_u64()])
    };
    let expected: BTreeMap<_, _> =
        expected.iter().map(|row| entry(row, row["start"].as_i64().unwrap())).collect();
    assert!(expected.len() > 10 * DEVICES);
    let rows = rows_when(&results, |rows| {
        BTreeMap::from_iter(rows.iter().map(|row| entry(row, start_ms(row)))) == expected
    });

    let without_the_site = during_cut.iter().filter(|row| start_ms(row) + MINUTE_MS > cut.start);
    assert!(without_the_site.clone().count() > DEVICES);
    without_the_site.for_each(|row| assert_eq!(row["$partial"], true, "{row}"));
    let (mut newest, mut last) = (0, BTreeMap::new());
    for row in &rows {
        let is_again = last.insert((start_ms(row), row["id"].as_u64()), row).is_some();
        let is_later = is_again || start_ms(row) < newest;
        assert!(!is_later || row["$correction"] == true, "{row}");
        newest = newest.max(start_ms(row));
    }
    for row in last.values().filter(|row| cut.contains(&start_ms(row))) {
        assert!(row["$partial"].is_null(), "the site came back with all its readings: {row}");
    }
}
