//! `bfsiena match`, and through it the input, output and filter handling that commands share.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use tempfile::TempDir;

use crate::process::{bfsiena, run};

const ONE: &str = r#"{"n":1,"s":"a"}"#;
const TWO: &str = r#"{"n":2,"s":"b"}"#;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

#[test]
fn files_and_stdin_are_read_in_order() {
    let folder = folder(&[("a.csv", "n;s\r\n0;z\r\n1;a\r\n"), ("b.json", &format!("[{ONE}]"))]);
    run(&folder, &["match", "n > 0", "a.csv", "-", "b.json"], TWO).check(0, &[ONE, TWO, ONE], &[]);
    run(&folder, &["match", "n > 5"], TWO).check(0, &[], &[]);
}

#[test]
fn the_status_tells_how_it_went() {
    let folder = folder(&[("a.csv", "n,s\n1,a\n7\n2,b\n"), ("cut.json", &format!("[{ONE},"))]);
    let run = |args: &[&str]| run(&folder, &[&["match"], args].concat(), "");
    run(&["TRUE", "a.csv"]).check(3, &[ONE, TWO], &["rejected: a.csv: line 3: ", "1 row rejected"]);
    run(&["TRUE", "cut.json"]).check(1, &[ONE], &["error: cut.json: line 1: ", "cut short"]);
    run(&["TRUE", "a.csv", "absent.csv"]).check(1, &[], &["cannot read absent.csv"]);
    run(&["TRUE", "."]).check(1, &[], &["directory"]);
    run(&["s = NULL", "a.csv"]).check(2, &[], &["s = NULL", "^^^", "IS NULL"]);
    run(&["TRUE", "a.csv", "--type", "x=int"]).check(2, &[], &[r#"the columns are "n", "s""#]);
    run(&["TRUE", "--type", "n=huge"]).check(2, &[], &["string, int, float, bool or time"]);
    run(&[]).check(2, &[], &["<FILTER>"]);
}

#[test]
fn warnings_leave_the_status_alone() {
    run(".", &["match", r#"s = "a""#], ONE).check(0, &[], &["warning: "]);
    run(".", &["match", "TRUE"], "Title\nn,s\n1,a\n").check(
        0,
        &[ONE],
        &["warning: stdin: line 1: "],
    );
}

#[test]
fn a_query_warns_once_of_odd_values_in_many_blocks() {
    let rows = "{\"n\":1,\"x\":NaN}\n".repeat(70_000);
    let args = ["query", "SELECT sum(n) AS n, count(x) AS x FROM events", "-"];
    run(".", &args, &rows).check(0, &[r#"{"n":70000,"x":0}"#], &["read as null"]);
}

#[test]
fn input_options_reach_the_reader() {
    for command in [&["match", "TRUE"][..], &["query", "SELECT * FROM events", "-"]] {
        let args = [command, &["--no-header", "--skip-rows", "1"]].concat();
        run(".", &args, "kg\n5\n").check(0, &[r#"{"column_1":5}"#], &[]);
    }
    let options = "--format csv --delimiter | --header-line 2 --decimal-mark comma --type s=text";
    let args: Vec<_> = ["match", "TRUE"].into_iter().chain(options.split(' ')).collect();
    run(".", &args, "x|y\nn|s\n1.000|5\n").check(0, &[r#"{"n":1000,"s":"5"}"#], &[]);
    let args = ["match", "TRUE", "--records", "r", "--encoding", "latin1"];
    run(".", &args, r#"{"r":[{"s":"é"}]}"#).check(0, &[r#"{"s":"Ã©"}"#], &[]);
}

#[test]
fn each_filter_of_a_file_is_named_by_its_line() {
    let filters = "\u{feff}s = 'b'\r\n  -- Two spellings.\r\nn > 0\r\nn>0\r\n\r\n--";
    let folder = folder(&[("filters", filters), ("events", &format!("{ONE}\n{TWO}\n"))]);
    let expected = [(3, ONE), (4, ONE), (1, TWO), (3, TWO), (4, TWO)]
        .map(|(line, event)| format!(r#"{{"filter":{line},"event":{event}}}"#));
    let expected = expected.each_ref().map(String::as_str);
    run(&folder, &["match", "--filters", "filters", "events"], "").check(0, &expected, &[]);
}

#[test]
fn every_bad_filter_is_named_before_anything_is_read() {
    let folder = folder(&[("bad", &format!("TRUE\n{}", "n >\n".repeat(12))), ("blank", "\n")]);
    let said = ["error: bad: line 2: ", "^", "error: bad: line 13: ", "12 bad lines"];
    run(&folder, &["match", "--filters", "bad"], ONE).check(2, &[], &said);
    run(&folder, &["match", "--filters", "blank"], ONE).check(2, &[], &["no filter"]);
}

#[test]
fn explanations_go_to_stderr() {
    let said = ["stdin: line 1: no match", "n is 1", "stdin: line 2: match"];
    run(".", &["match", "--explain", "n = 2"], &format!("{ONE}\n{TWO}")).check(0, &[TWO], &said);
}

#[test]
fn explanations_say_how_each_filter_is_indexed() {
    let folder = folder(&[("filters", "s ILIKE '%b%'\nn > m * 2\n")]);
    let said = [
        "filter 1 is indexed",
        "s contains 'b' in any case",
        "filter 2 is not indexed",
        "hint: put",
    ];
    let matched = format!(r#"{{"filter":1,"event":{TWO}}}"#);
    run(&folder, &["match", "--explain", "--filters", "filters"], TWO).check(0, &[&matched], &said);
}

#[test]
fn a_match_is_printed_while_stdin_stays_open() {
    let mut child = bfsiena(&["match", "TRUE"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap()).lines();
    for (row, event) in [("n,s\n1,a\n", ONE), ("2,b\n", TWO)] {
        stdin.write_all(row.as_bytes()).unwrap();
        assert_eq!(stdout.next().unwrap().unwrap(), event);
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_matches_of_a_file_of_filters_do_not_wait_for_more_events() {
    let folder = folder(&[("filters", "n = 1")]);
    let mut child =
        bfsiena(&["match", "--filters", "filters"]).current_dir(&folder).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    writeln!(stdin, "{ONE}").unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(line, format!(r#"{{"filter":1,"event":{ONE}}}"#));
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_closed_stdout_ends_the_command_quietly() {
    let mut child = bfsiena(&["match", "TRUE"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    drop(child.stdout.take());
    while stdin.write_all(format!("{ONE}\n").as_bytes()).is_ok() {}
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn many_rejected_rows_are_counted_and_not_named() {
    let folder = folder(&[("a.csv", &format!("n,s\n{}", "x,a\n".repeat(2500)))]);
    let done = run(&folder, &["match", "TRUE", "a.csv", "--type", "n=int"], "");
    done.check(3, &[], &["a.csv: line 101: ", "1000 rows so far", "2500 rows rejected"]);
    assert_eq!(done.stderr.lines().count(), 103);
}
