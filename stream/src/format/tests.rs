use bfsiena_model::Event;

use super::table::MAX_HELD_ROWS;
use super::*;

/// Each step is a row in JSON, which `~` marks as partial, or `flush`.
fn format(output: &str, steps: &[&str]) -> Result<String, String> {
    let (mut formatter, mut out) = (Formatter::new(Format::from_name(output)?), Vec::new());
    for &step in steps.iter().chain(&["flush"]) {
        if step == "flush" {
            formatter.flush(&mut out);
        } else {
            let event = Event::from_json(step.trim_start_matches('~')).unwrap();
            let marks = Marks { is_partial: step.starts_with('~'), is_correction: false };
            formatter.row(event.attributes(), marks, &mut out)?;
        }
    }
    Ok(String::from_utf8(out).unwrap())
}

#[track_caller]
fn check(output: &str, steps: &[&str], expected: &[&str]) {
    let expected: String = expected.iter().map(|line| format!("{line}\n")).collect();
    assert_eq!(format(output, steps), Ok(expected));
}

#[test]
fn no_rows_give_no_bytes() {
    for output in ["jsonl", "CSV", "table"] {
        check(output, &[], &[]);
    }
    assert_eq!(format("xml", &[]), Err("expected jsonl, csv or table".into()));
}

#[test]
fn json_lines_mark_partial_rows_last() {
    check(
        "jsonl",
        &[r#"{"a":1}"#, r#"~{"a":{}}"#, "~{}"],
        &[r#"{"a":1}"#, r#"{"a":{},"$partial":true}"#, r#"{"$partial":true}"#],
    );
}

#[test]
fn csv_matches_attributes_by_name() {
    check(
        "csv",
        &[r#"{"a":1,"b":"x,\"y\"\n"}"#, r#"{"b":[1,{"c":2}],"a":null}"#, r#"{"b":true}"#],
        &["a,b", "1,\"x,\"\"y\"\"\n\"", r#","[1,{""c"":2}]""#, ",true"],
    );
    // Readers skip a blank line.
    check("csv", &[r#"{"a":null}"#], &["a", r#""""#]);
    let error = format("csv", &[r#"{"a":1}"#, r#"{"a":1,"b":2}"#]).unwrap_err();
    assert!(error.contains(r#"attribute "b""#) && error.contains("jsonl"), "{error}");
}

#[test]
fn csv_keeps_formulas_as_text() {
    check(
        "csv",
        &[r#"{"=a":"=1+1","b":"\t@x","c":"-1+2","d":"+A1","e":-1.5,"f":"-2","g":"a=b"}"#],
        &["'=a,b,c,d,e,f,g", "'=1+1,'\t@x,'-1+2,'+A1,-1.5,-2,a=b"],
    );
}

#[test]
fn tables_align_by_display_width() {
    check(
        "table",
        &[r#"{"city":"東京","n":5}"#, r#"~{"n":12345,"city":"Umeå"}"#, r#"{"n":null}"#],
        &["city      n", "----  -----", "東京      5", "Umeå  12345  (partial)", "       null"],
    );
    check("table", &[r#"{"a\n":"\u001b[\u202e"}"#], &[r"a\n", &"-".repeat(15), r"\u{1b}[\u{202e}"]);
}

#[test]
fn tables_keep_their_widths_until_the_columns_change() {
    check(
        "table",
        &[r#"{"a":"x","b":1}"#, "flush", r#"{"a":"long","b":2}"#, r#"{"c":"new"}"#],
        &["a  b", "-  -", "x  1", "long  2", "", "c", "---", "new"],
    );
}

#[test]
fn tables_hold_back_a_bounded_number_of_rows() {
    let (mut formatter, mut out) = (Formatter::new(Format::Table), Vec::new());
    let event = Event::from_json(r#"{"a":1}"#).unwrap();
    for _ in 0..MAX_HELD_ROWS {
        assert!(out.is_empty());
        formatter.row(event.attributes(), Marks::default(), &mut out).unwrap();
    }
    assert_eq!(out.len(), 2 * (2 + MAX_HELD_ROWS));
}
