//! `sub --durable NAME --filters FILE`, and `durable filters`.

use std::fs;

use rustix::process::Signal;

use super::Home;
use crate::process::Ended;

/// Writes the file of filters, and returns its path.
fn write(home: &Home, filters: &str) -> String {
    let file = home.folder.path().join("rules");
    fs::write(&file, filters).unwrap();
    file.to_str().unwrap().into()
}

fn join(home: &Home, args: &[&str]) -> Ended {
    home.broker.run("sub", &[&["--durable", "alerts"], args].concat())
}

#[track_caller]
fn check_matches(ended: &Ended, matches: &[(u64, u64)], said: &str) {
    let lines = matches.iter().map(|(id, n)| format!(r#"{{"filter":{id},"event":{{"n":{n}}}}}"#));
    let lines: Vec<_> = lines.collect();
    ended.check(0, &Vec::from_iter(lines.iter().map(String::as_str)), &[said]);
}

#[test]
fn the_set_is_what_the_last_file_said_and_a_member_needs_no_file() {
    let home = Home::start("");
    let publish = || home.broker.publish(&[], "n\n1\n2\n3\n4\n").check(0, &[], &[]);
    publish();
    let file = write(&home, "n = 1\nn = 2\nn = 3\n");
    let founder = join(&home, &["--filters", &file, "--since", "1h", "--count", "1"]);
    check_matches(&founder, &[(1, 1)], "ready");
    home.listed_when(|alerts| alerts["backlog"] == 2);

    write(&home, "n = 1\n\nn = 3\nn = 4\n");
    let edited = join(&home, &["--filters", &file, "--count", "0"]);
    assert_eq!((edited.status, &*edited.stderr), (0, "ready\n"));
    let table = ["id  filter", " 1  n = 1", " 3  n = 3", " 4  n = 4"];
    home.durable(&["filters", "alerts"]).check(0, &table, &[]);
    publish();
    let rest = join(&home, &["--until-idle", "200ms"]);
    check_matches(&rest, &[(2, 2), (3, 3), (1, 1), (3, 3), (4, 4)], "ready");
}

#[test]
fn a_reload_sends_what_differs_from_the_broker_and_warns_of_lines_that_moved() {
    let home = Home::start("");
    let file = write(&home, "n = 1\nn = 2\n");
    let member = home.broker.subscribe(&["--durable", "alerts", "--filters", &file]);
    write(&home, "n = 1\nn = 2\nn = 3\n");
    join(&home, &["--filters", &file, "--count", "0"]).check(0, &[], &["ready"]);
    for (filters, said) in [
        ("n = 1\nn = 2\nn = 3\nn = 4\n", "reloaded: 1 new or changed, 0 removed; ready"),
        ("", "holds no filter"),
        ("n = 1\nn = 4\n", "reloaded: 1 new or changed, 2 removed; ready"),
    ] {
        assert_eq!(member.times_said("have moved"), 0);
        write(&home, filters);
        member.signal(Signal::HUP);
        member.said(said);
    }
    member.said("filters have moved to other lines (1)");
    let listed = super::parse_lines(&home.durable(&["filters", "alerts", "--json"]).stdout);
    let expected =
        serde_json::json!([{ "id": 1, "filter": "n = 1" }, { "id": 2, "filter": "n = 4" }]);
    assert_eq!(serde_json::json!(listed), expected);
}

#[test]
fn replacing_the_key_keeps_the_filters_of_the_file() {
    let home = Home::start("");
    let file = write(&home, "n = 1\nn = 2\n");
    let with_file =
        |more: &[&str]| join(&home, &[&["--filters", &file, "--count=0"], more].concat());
    with_file(&[]).check(0, &[], &["ready"]);
    write(&home, "n = 1\n");
    with_file(&["--key", "n"]).check(2, &[], &["has no key"]);
    assert_eq!(home.listed_when(|_| true)["filters"], 2);
    with_file(&["--key", "n", "--replace"]).check(0, &[], &["ready"]);
    home.durable(&["filters", "alerts"]).check(0, &["id  filter", " 1  n = 1"], &[]);
}

#[test]
fn joining_without_filters_makes_and_changes_nothing() {
    let home = Home::start("");
    join(&home, &[]).check(2, &[], &["no broker within reach has", "--filters"]);
    join(&home, &["--replace"]).check(2, &[], &["--replace needs"]);
    home.durable(&["list", "--json"]).check(0, &[], &[]);
    join(&home, &["TRUE", "--count", "0"]).check(0, &[], &["ready"]);
    join(&home, &[]).check(2, &[], &["has a single filter"]);
    let grouped = home.broker.run("sub", &["--group", "g", "--filters", &write(&home, "TRUE")]);
    grouped.check(2, &[], &["unless it is --durable"]);
}
