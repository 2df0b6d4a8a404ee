//! `broker --data` and `data check`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::network::{Broker, numbered_events};
use crate::process::{Ended, bfsiena, run};

#[test]
fn what_is_confirmed_survives_a_kill_and_the_broker_keeps_its_name() {
    let (folder, events) = (TempDir::new().unwrap(), numbered_events(1_000, 50));
    start(&folder, &["--name", "keeper"]).publish(&[], &events).check(0, &[], &[]);

    let broker = start(&folder, &[]);
    assert_eq!(broker.status()["name"], "keeper");
    history(&broker, "TRUE").check(0, &events.lines().collect::<Vec<_>>(), &["ready"]);
}

#[test]
fn what_a_broker_keeps_is_private_in_a_folder_that_is_not() {
    let folder = TempDir::new().unwrap();
    let entries = || fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let open_up = |path: &Path| fs::set_permissions(path, fs::Permissions::from_mode(0o755));
    let is_open = |path: &PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o077 != 0;
    let foreign = folder.path().join("notes.txt");
    fs::write(&foreign, "").unwrap();
    open_up(folder.path()).unwrap();
    // The second run finds the files of the first as open as the first release made them.
    for name in ["first", "second"] {
        entries().try_for_each(|path| open_up(&path)).unwrap();
        let broker = start(&folder, &[]);
        broker.publish(&["-e", "{}"], "").check(0, &[], &[]);
        let sql = "SELECT x FROM events WHERE x > 0";
        let deploy = ["pipeline", "deploy", "-b", &broker.url, "--pipeline", name, "--sql", sql];
        run(".", &deploy, "").check(0, &[], &["deployed"]);
        assert_eq!(broker.process.stop().status, 0);
        assert!(entries().count() > 5);
        assert_eq!(Vec::from_iter(entries().filter(is_open)), [foreign.as_path()]);
    }
}

#[test]
fn a_folder_in_use_is_refused() {
    let folder = TempDir::new().unwrap();
    let _first = start(&folder, &[]);
    let second = run(&folder, &["broker", "--listen", "127.0.0.1:0", "--data", "."], "");
    second.check(1, &[], &["cannot use the data folder", "another process is using it"]);
    run(&folder, &["data", "check", "."], "").check(1, &[], &["another process is using it"]);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    start(&folder, &[]).publish(&["-e", "{}"], "").check(0, &[], &[]);
    fs::write(folder.path().join("format"), "bfsiena data 3\n").unwrap();
    let contents =
        || files(folder.path()).into_iter().map(|f| (fs::read(&f).unwrap(), f)).collect();
    let before: Vec<_> = contents();

    let refused = run(&folder, &["broker", "--listen", "127.0.0.1:0", "--data", "."], "");
    refused.check(1, &[], &["it has format 3"]);
    run(&folder, &["data", "check", "."], "").check(1, &[], &["it has format 3"]);
    assert!(contents() == before);
}

#[test]
fn damage_is_found_by_check_and_is_a_gap_in_its_place() {
    let folder = TempDir::new().unwrap();
    let broker = start(&folder, &[]);
    for event in [r#"{"word":"first"}"#, r#"{"word":"second"}"#, r#"{"word":"third"}"#] {
        broker.publish(&["-e", event], "").check(0, &[], &[]);
    }
    drop(broker);
    let intact = run(&folder, &["data", "check", "."], "");
    assert!(intact.status == 0 && intact.stdout.ends_with("intact\n"), "{intact:?}");

    let segment =
        files(folder.path()).into_iter().find(|f| f.extension() == Some("events".as_ref()));
    let mut bytes = fs::read(segment.as_ref().unwrap()).unwrap();
    let at = bytes.windows(6).position(|window| window == b"second").unwrap();
    bytes[at] ^= 1;
    fs::write(segment.unwrap(), bytes).unwrap();

    let damaged = run(&folder, &["data", "check", "."], "");
    assert!(
        damaged.status == 1 && damaged.stdout.contains("events 2 to 2 are damaged"),
        "{damaged:?}"
    );
    let broker = start(&folder, &[]);
    let read = broker.run("sub", &["TRUE", "--since", "1d", "--until-idle", "200ms", "--notices"]);
    let lines: Vec<_> = read.stdout.lines().collect();
    assert_eq!((read.status, lines.len()), (3, 3), "{read:?}");
    assert!(
        lines[0].contains("first") && lines[1].contains("damaged") && lines[2].contains("third")
    );
    broker.process.said("events 2 to 2 are damaged or missing");
}

#[test]
fn check_refuses_what_is_no_data_folder() {
    let folder = TempDir::new().unwrap();
    run(&folder, &["data", "check", "."], "").check(1, &[], &["it is not a data folder"]);
    run(&folder, &["data", "check", "absent"], "").check(1, &[], &["cannot check absent"]);
    assert!(files(folder.path()).is_empty());
}

#[test]
fn a_disk_that_takes_no_more_refuses_publishers_and_serves_readers() {
    let folder = TempDir::new().unwrap();
    let broker = start_on_small_disk(&folder, 200);
    broker.publish(&["-e", r#"{"n":-1}"#], "").check(0, &[], &[]);

    let refused = broker.publish(&[], &numbered_events(1, 500_000));
    refused.check(1, &[], &["were not published", "cannot write to its data folder"]);
    history(&broker, "TRUE").check(0, &[r#"{"n":-1}"#], &["ready"]);

    broker.status_when(|status| status["journal"]["failure"].is_null());
    broker.publish(&["-e", r#"{"n":1}"#], "").check(0, &[], &[]);
    drop(broker);
    history(&start(&folder, &[]), "TRUE").check(0, &[r#"{"n":-1}"#, r#"{"n":1}"#], &["ready"]);
}

#[test]
fn a_disk_that_does_not_take_a_backlog_shows_and_loses_nothing() {
    let (folder, events) = (TempDir::new().unwrap(), numbered_events(10_000, 1_000));
    let home = start_on_small_disk(&folder, 8_000);
    let edge = Broker::start("edge", &["--peer", &home.url]);
    home.wait_for_brokers(2);
    let sub = |home: &Broker, count| home.run("sub", &["n >= 0", "--durable=a", "--count", count]);
    sub(&home, "0").check(0, &[], &["ready"]);
    edge.publish(&[], &events).check(0, &[], &[]);

    home.status_when(|status| status["backlog"]["failure"].is_string());
    assert!(home.run("status", &[]).stdout.contains(" failing: "));
    let explained = edge.run("explain", &["--subscriber", "a", "-e", r#"{"n":1}"#]).stdout;
    assert!(explained.contains("cannot store backlogs"), "{explained}");

    drop(home);
    let ended = sub(&start(&folder, &["--peer", &edge.url]), "10000");
    assert!(ended.status == 0 && ended.stdout == events, "{}", ended.stderr);
}

/// Two runs have written it, and the last was killed. The fixture must never be made anew.
#[test]
fn a_folder_of_format_2_opens_whole() {
    let folder = TempDir::new().unwrap();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures/data-2"), folder.path());
    let checked = run(&folder, &["data", "check", "."], "");
    assert!(checked.status == 0 && checked.stdout.ends_with("intact\n"), "{checked:?}");

    let broker = start(&folder, &["--journal-age", "never"]);
    let sub = |args: &[&str]| broker.run("sub", &[args, &["--until-idle", "200ms"]].concat());
    let durable =
        |args: &[&str]| run(".", &[&["durable"], args, &["-b", &broker.url]].concat(), "");
    sub(&["n > 0", "--durable", "audit"]).check(0, &[r#"{"n":2}"#, r#"{"n":3}"#], &["ready"]);

    durable(&["filters", "alerts"]).check(0, &["id  filter", " 1  n = 1", " 3  n > 2"], &[]);
    let alerts = [r#"{"filter":1,"event":{"n":1}}"#, r#"{"filter":3,"event":{"n":3}}"#];
    sub(&["--durable", "alerts", "--key", "n"]).check(0, &alerts, &["ready"]);

    let letter = r#"{"reason":"stdout was closed","attempts":1,"topic":null,"filters":[],"event":{"job":1}}"#;
    durable(&["dead", "work"]).check(0, &[letter], &[]);
    let tried = broker.run("sub", &["job > 0", "--durable", "work", "--envelope", "--count", "1"]);
    let job: serde_json::Value = tried.stdout.parse().unwrap();
    assert_eq!([&job["job"], &job["$attempt"]], [2, 2]);
}

/// Three runs have written it, and the last two were killed. The fixture must never be made anew.
#[test]
fn a_folder_of_format_1_opens_whole() {
    let folder = TempDir::new().unwrap();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures/data-1"), folder.path());
    let checked = run(&folder, &["data", "check", "."], "");
    assert!(checked.status == 0 && checked.stdout.ends_with("intact\n"), "{checked:?}");

    let broker = start(&folder, &["--journal-age", "never", "--snapshot-key", "city"]);
    let events = [
        r#"{"city":"Lund","temp":1,"t":1}"#,
        r#"{"city":"Oslo","temp":2,"t":2}"#,
        r#"{"city":"Lund","temp":4,"t":3}"#,
    ];
    let sub = |args: &[&str]| broker.run("sub", &[args, &["--until-idle", "200ms"]].concat());
    assert_eq!(broker.status()["name"], "keeper");
    history(&broker, "temp > 0").check(0, &events, &["ready"]);
    // Its block has a summary, which would rule it out if any hash had changed.
    let summarised = "tag = 'kept' AND id = 12 AND \"on\" = TRUE AND $topic = 'farm/7'";
    sub(&[summarised, "--since", "2020-01-01", "--select", "id"]).check(
        0,
        &[r#"{"id":12}"#],
        &["ready"],
    );
    sub(&["temp > 0", "--snapshot"]).check(0, &events[1..], &["snapshot: 2 events"]);
    sub(&["temp > 0", "--durable", "audit"]).check(0, &events[1..], &["ready"]);
    sub(&["x = 1", "--durable", "elsewhere"]).check(2, &[], &["is at `other`"]);

    let totals = broker.subscribe(&["total > 0"]);
    broker.publish(&["-e", r#"{"temp":1,"t":10}"#], "").check(0, &[], &[]);
    assert_eq!(totals.printed(1), [r#"{"total":7}"#]);
}

#[test]
fn a_durable_subscription_goes_on_where_it_left_off_until_it_is_deleted() {
    let (folder, events) = (TempDir::new().unwrap(), numbered_events(5, 0));
    let (broker, lines) = (start(&folder, &[]), events.lines().collect::<Vec<_>>());
    let sub = |count| broker.run("sub", &["n >= 0", "--durable", "audit", "--count", count]);
    let durable =
        |args: &[&str]| run(".", &[&["durable"], args, &["-b", &broker.url]].concat(), "");
    sub("0").check(0, &[], &["ready"]);
    broker.publish(&[], &events).check(0, &[], &[]);
    let listed: serde_json::Value = durable(&["list", "--json"]).stdout.parse().unwrap();
    assert_eq!((&listed["group"], &listed["backlog"]), (&"audit".into(), &5.into()));
    sub("2").check(0, &lines[..2], &["ready"]);
    sub("3").check(0, &lines[2..], &["ready"]);
    broker.run("sub", &["TRUE", "--durable", "audit"]).check(2, &[], &["has the filter `n >= 0`"]);
    durable(&["delete", "audit"]).check(0, &[], &[]);
    durable(&["delete", "audit"]).check(1, &[], &["no broker within reach has"]);
}

#[test]
fn a_durable_subscriber_does_not_take_a_broker_that_is_down_for_silence() {
    let folders = [(); 2].map(|()| TempDir::new().unwrap());
    let home = start(&folders[0], &["--name", "home"]);
    let edge = start(&folders[1], &["--name", "edge", "--peer", &home.url]);
    home.wait_for_brokers(2);
    let args = ["TRUE", "--durable", "audit", "--until-idle", "500ms"];
    home.run("sub", &args).check(0, &[], &["ready"]);
    edge.publish(&["-e", "{}"], "").check(0, &[], &[]);
    home.status_when(|status| status["backlog"]["events"] == 1);
    drop(edge);
    home.wait_for_brokers(1);
    home.run("sub", &args).check(1, &["{}"], &["edge is out of reach"]);
}

fn start(folder: impl AsRef<Path>, options: &[&str]) -> Broker {
    let mut command = bfsiena(&["broker", "--listen", "127.0.0.1:0", "--data"]);
    Broker::spawn(command.arg(folder.as_ref()).args(options))
}

/// A limit on the size of files, in blocks of 512 bytes, stands in for a full disk.
fn start_on_small_disk(folder: &TempDir, blocks: u32) -> Broker {
    let script = r#"trap '' XFSZ; ulimit -f $1; exec "$0" broker --listen 127.0.0.1:0 --data ."#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_bfsiena"), &blocks.to_string()]);
    Broker::spawn(shell.current_dir(folder).stdout(Stdio::piped()).stderr(Stdio::piped()))
}

fn history(broker: &Broker, filter: &str) -> Ended {
    broker.run("sub", &[filter, "--since", "2020-01-01", "--until-idle", "200ms"])
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

pub fn copy(from: &Path, to: &Path) {
    for file in files(from) {
        let target = to.join(file.file_name().unwrap());
        if file.is_dir() {
            fs::create_dir(&target).unwrap();
            copy(&file, &target);
        } else {
            fs::copy(&file, &target).unwrap();
        }
    }
}
