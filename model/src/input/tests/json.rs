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
    check("{\"a\":1,\"a\":2}\n{\"a\":1}", &["Rejected 1: twice", A]);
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
