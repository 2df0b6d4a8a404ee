use super::*;

const A: &str = r#"{"a":1}"#;
const B: &str = r#"{"b":"}\"]"}"#;

#[test]
fn objects_are_found_however_they_are_laid_out() {
    for input in [
        format!("{A}\n{B}\n"),
        format!("\u{feff}\r\n{A}\r\n  \r\n{B}"),
        format!("{A}\r{B}\r"),
        format!("{A}{B}"),
        format!("```json\n[{A},{B}]\n```\n"),
        format!("```\n{A}\n{B}\n```"),
        format!("{A},\n{B},\n"),
        format!("[{A},{B}]"),
        format!("[\n{A},\n{B},\n]\n"),
        format!("[{A}]\n[]\n[{B}]"),
        format!("{{\n  \"a\": 1\n}}\n{B}"),
    ] {
        check(input, &[A, B]);
    }
    check("", &[]);
    check(" \n", &[]);
}

#[test]
fn a_bad_row_costs_only_itself() {
    for bad in
        ["{\"a\":", "{\"a\":[1,", "{\"a\":\"x", "{\"a\":1", "{'a':1}", "// note", "\":1}", "7"]
    {
        check(format!("{bad}\n{A}\n{B}\n"), &["Rejected 1: ", A, B]);
        check(format!("{A} \r\n\r\n{bad}\r\n{B}"), &[A, "Rejected 3: ", B]);
    }
    check(
        format!("[\n{A},\n{{\n\"a\": x\n}},\n7,\n{B}]"),
        &[A, "Rejected 4: at \"x\"", "Rejected 6: not a number", B],
    );
    check(b"{\"a\":\"\xe9\"}\n{\"a\":1}", &["Rejected 1: --encoding", A]);
    check(format!("{A}\n{{\"a\":\0\0}}\n"), &[A, "Rejected 2: NUL"]);
}

#[test]
fn an_odd_value_costs_no_row_and_one_warning() {
    for (odd, kept, warning) in [
        (r#"{"a":NaN,"b":[-Infinity,inf,1e999]}"#, r#"{"a":null,"b":[null,null,null]}"#, "null"),
        (r#"{"a":1,"b":2,"a":[3]}"#, r#"{"a":[3],"b":2}"#, "last value"),
        (r#"{"n":0,"o":{"a":{"x":1},"\u0061":2}}"#, r#"{"n":0,"o":{"a":2}}"#, "last value"),
        (
            r#"{"a":"\ud83d\n\ude00\ud83d\ud83d\ude00"}"#,
            "{\"a\":\"\u{fffd}\\n\u{fffd}\u{fffd}😀\"}",
            "U+FFFD",
        ),
        (r#"{"a":-9223372036854775809}"#, r#"{"a":"-9223372036854775809"}"#, "as text"),
    ] {
        let at = |line| format!("Warning {line}: {warning}");
        check(format!("{odd}\n{odd}\n{odd}\n{A}\n"), &[&at(1), kept, kept, kept, A]);
        check(format!("{A}\n{odd}\n{odd}\n{A}\n"), &[A, &at(2), kept, kept, A]);
        check(format!("[{A},\n{odd},{odd}]"), &[A, &at(2), kept, kept]);
    }
    let typed = types(&[("n", "int")]);
    let expected = [A, "Warning 2: last value", r#"{"n":2}"#];
    check_with(&typed, format!("{A}\n{}", r#"{"n":"1","n":"2"}"#), &expected);
}

#[test]
fn rows_may_share_a_line_or_follow_filler() {
    for input in [
        format!("\x1e{A}\n\x1e{B}\n\x1e{A}\n"),
        format!("\x1e{{\n  \"a\": 1\n}}\n\x1e{B}\n\x1e[{A}]\n"),
        format!("{A}\n{B}{A}\n"),
        format!("{A}\n{B}, {A} \n"),
        format!("\0\0\0{A}\n\0\0{B}\n\0\n{A}\0\0"),
        format!("{A}\n\u{feff}{B}\n{A}"),
    ] {
        check(input, &[A, B, A]);
    }
    check(format!("{A}\n{A}{B}\n{A}{B}\n{A}\n"), &[A, A, B, A, B, A]);
    check(format!("{A}\n{B}{{\"a\":\n"), &[A, B, "Rejected 2: ends too soon"]);
    check(format!("{A}\n{{\"a\":\"cu\0\0{B}\n"), &[A, "Rejected 2: ends too soon", B]);
    check(format!("\x1e{{\"a\":[\n\x1e{B}\n"), &["Rejected 2: ends too soon", B]);
    check(format!("{A}\n{B} x\n"), &[A, "Rejected 2: more follows"]);
}

#[test]
fn an_array_whose_brackets_do_not_balance_is_fatal() {
    check(format!("[{A},\n"), &[A, "Failed 2: cut short"]);
    check(format!("[{A}}},\"x\":{B}]"), &[A, "Failed 1: expected `,` or `]`"]);
}

#[test]
fn a_feature_collection_stands_for_its_features() {
    let feature = r#"{"type":"Feature","id":1}"#;
    let collection = format!(r#"{{"type":"FeatureCollection","features":[{feature}],"bbox":[1]}}"#);
    check(&collection, &[feature]);
    check(format!("{collection}\n{collection}"), &[feature, feature]);
    check(format!(r#"{{ "features": [ {feature} ], "type": "FeatureCollection" }}"#), &[feature]);
    check(r#"{"type":"FeatureCollection","features":[]}"#, &[]);
    check(r#"{"features":[1,2]}"#, &[r#"{"features":[1,2]}"#]);
    check_with(&options(|o| o.format = Some(Format::Json)), &collection, &[&collection]);
}

#[test]
fn records_says_where_the_array_lies() {
    let page = format!(r#"{{"n":[0],"x":{{"rows":[{A},{B}],"y":"z"}}}}"#);
    let records = |path: &str| options(|o| o.records = Some(path.into()));
    check(format!("{page}\n"), &[&page, r#"Warning 1: --records "x.rows""#]);
    check_with(
        &records("x.rows"),
        format!("{page}\n{{}}\n{page}"),
        &[A, B, "Rejected 2: no array", A, B],
    );
    check_with(&records("x.y"), &page, &["BadOption 1: no array at --records x.y"]);
    check_with(&records("a.b"), format!(r#"{{"a.b":[{A}]}}"#), &[A]);
}

#[test]
fn types_convert_attributes() {
    check_with(
        &types(&[("n", "int"), ("p.t", "time"), ("id", "string"), ("typo", "int")]),
        "{\"n\":\"12\",\"p\":{\"t\":1517966773840},\"id\":7}\n{\"n\":1.5}\n{\"n\":null}",
        &[
            r#"{"n":12,"p":{"t":"2018-02-07T01:26:13.84Z"},"id":"7"}"#,
            "Rejected 2: not an integer",
            r#"{"n":null}"#,
            "Warning 1: \"typo\"",
        ],
    );
}

#[test]
fn plain_lines_are_kept_as_they_are() {
    check_with(
        &options(|o| o.format = Some(Format::Lines)),
        b" a,b\r\n\r\n\xff\n{}",
        &[r#"{"line":" a,b"}"#, r#"{"line":""}"#, "Rejected 3: --encoding", r#"{"line":"{}"}"#],
    );
}
