use super::*;

const OSLO: &str = r#"{"city":"Oslo","temp":-3.5,"ok":true}"#;
const ROME: &str = r#"{"city":"Rome","temp":12,"ok":false}"#;

/// Checks the values of the column `x`, which the reports come before.
#[track_caller]
fn check_column(options: &Options, delimiter: char, cells: &[&str], expected: &[&str]) {
    let rows = cells.iter().map(|cell| format!("k{delimiter}{cell}\n"));
    let expected = expected.iter().map(|value| match value.contains(": ") {
        true => value.to_string(),
        false => format!(r#"{{"key":"k","x":{value}}}"#),
    });
    let expected: Vec<_> = expected.collect();
    let input = format!("key{delimiter}x\n{}", rows.collect::<String>());
    check_with(options, input, &expected.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn tables_read_alike_however_they_were_saved() {
    for input in [
        "city,temp,ok\nOslo,-3.5,true\nRome,12,false\n",
        "\u{feff}city,temp,ok\r\nOslo,-3.5,TRUE\r\n\r\n,,\r\n  \r\nRome,12,False",
        "city,temp,ok\rOslo,\u{2212}3.5,true\rRome,+12,false\r",
        "city;temp;ok\nOslo;-3,5;true\nRome;12;false\n",
        "\n\ncity\ttemp\tok\nOslo\t-35e-1\ttrue\nRome\t12\tfalse\n",
        "```csv\ncity,temp,ok\nOslo,-3.5,true\nRome,12,false\n```\n",
        "sep=|\r\ncity|temp|ok\r\nOslo|-3.5|true\r\nRome|12|false\r\n",
        "\"city\", \"temp\", \"ok\"\n\"Oslo\", \"-3.5\", \"true\"\n Rome , 12, false\n",
        "city ,temp ,ok,\nOslo,-3.5,true,\nRome,12,false,\n",
        "city,temp,ok\nOslo,-3.5,true,\nRome,12,false,\n",
    ] {
        check(input, &[OSLO, ROME]);
    }
}

#[test]
fn what_lies_above_the_header_is_skipped_with_a_warning() {
    let table = "city,temp,ok\nOslo,-3.5,true\nRome,12,false\n";
    for title in
        ["Weather\n\n", "Weather,,\n,,\n", "Exported,2024-01-02\nBy,me\n", "# a; b\nPlace,,\n"]
    {
        check(format!("{title}{table}"), &["Warning 1: header on line 3", OSLO, ROME]);
        check_with(&options(|o| o.header_line = Some(3)), format!("{title}{table}"), &[OSLO, ROME]);
    }
}

#[test]
fn headers_are_not_mistaken() {
    check("#id,name\nx,y\n", &[r##"{"#id":"x","name":"y"}"##]);
    check("[id],2024\nx,1\n", &[r#"{"[id]":"x","2024":1}"#]);
    check(",a\nx,1\n", &[r#"{"column_1":"x","a":1}"#]);
    check("a,a\n1,2\n", &["Warning 1: two columns", r#"{"a":1,"a_2":2}"#]);
    check("a,b\n", &[]);
    check("Title\n\na,b\n", &["Warning 1: title"]);
    check("2024-01-01 12:00,up\n", &["Warning 1: looks like data"]);
    check("1,2\n3,4\n", &["Failed 1: --no-header"]);
    check("x,2.5\ny,3\n", &["Warning 1: looks like data", r#"{"x":"y","2.5":3}"#]);
    check("a,b\nx,1,2\n", &["Rejected 2: 3 cells"]);
    check(b"caf\xe9,b\n1,2\n", &["Failed 1: --encoding"]);
    check("a\0,\0b\0\n\x001\0,\x002\0", &["Failed 1: --encoding"]);
}

#[test]
fn a_last_row_of_totals_is_pointed_out() {
    let rows = [r#"{"a":"x","n":1}"#, r#"{"a":"Total","n":1}"#];
    check("a,n\nx,1\nTotal,1\n\n", &[rows[0], rows[1], "Warning 3: totals"]);
    check("a,n\nTotal,1\nx,1\n", &[rows[1], rows[0]]);
}

#[test]
fn one_column_is_not_split() {
    check("temp\n12,5\n13,5\n", &[r#"{"temp":12.5}"#, r#"{"temp":13.5}"#]);
    check("name\nLee, Ann\nBo Li\n", &[r#"{"name":"Lee, Ann"}"#, r#"{"name":"Bo Li"}"#]);
    check("a|b\n1|2\n", &["Warning 1: --delimiter", r#"{"a|b":"1|2"}"#]);
}

#[test]
fn quotes_keep_their_contents() {
    let default = Options::default();
    check_column(
        &default,
        ',',
        &[r#""a,b""#, r#""""#, r#""say """"hi"" x""#, "\" a\r\n\r\nb\"", "5\" nail"],
        &[r#""a,b""#, "null", r#""say \"\"hi\" x""#, r#"" a\r\n\r\nb""#, r#""5\" nail""#],
    );
    check_column(&default, '\t', &[r#""Al" Smith"#], &[r#""\"Al\" Smith""#]);
}

#[test]
fn a_bad_row_costs_only_itself() {
    let default = Options::default();
    let around = |bad, report| {
        check_column(&default, ',', &["a", bad, "\"b\"", "c"], &["\"a\"", report, "\"b\"", "\"c\""])
    };
    around("\"open", "Rejected 3: quote");
    around("\"x\"y", "Rejected 3: quote");
    around("x,y", "Rejected 3: 3 cells, the header 2");
    around("x,", "Rejected 3: 3 cells");
    check_column(
        &default,
        ',',
        &["\"a\nb\"", "\"open", "c"],
        &[r#""a\nb""#, "Rejected 4: quote", "\"c\""],
    );
    check(
        b"a,b\n1,\xe9\n2\na,b\n3,4\n",
        &[
            "Rejected 2: --encoding",
            "Rejected 3: 1 cell",
            "Rejected 4: repeats",
            r#"{"a":3,"b":4}"#,
        ],
    );
}

#[test]
fn a_column_has_one_type() {
    let check = |cells, expected| check_column(&Options::default(), ',', cells, expected);
    check(&["1", "2.5", "1e3", "", "NA", ".5"], &["1", "2.5", "1000.0", "null", "null", "0.5"]);
    check(
        &["9007199254740993", "18446744073709551615"],
        &["9007199254740993", "18446744073709551615"],
    );
    check(&["12", "007"], &[r#""12""#, r#""007""#]);
    check(&["+4930123456"], &[r#""+4930123456""#]);
    check(&["NA", "US", ""], &[r#""NA""#, r#""US""#, "null"]);
    check(&["inf", "10.0.0.1", "2024-01-02"], &[r#""inf""#, r#""10.0.0.1""#, r#""2024-01-02""#]);
    check(&["1", "n/a", "NaN"], &["1", "null", "null"]);
    check(&["1", "(3.25)"], &["Warning 3: not a number", r#""1""#, r#""(3.25)""#]);
    check(&["true", "maybe"], &["Warning 3: --type x=bool", r#""true""#, r#""maybe""#]);
    check(&["#DIV/0!", "1", "-inf"], &["Warning 2: read as null", "null", "1", "null"]);
    check(
        &["1", "18446744073709551616"],
        &["Warning 3: as text", r#""1""#, r#""18446744073709551616""#],
    );
}

#[test]
fn a_later_cell_that_does_not_fit_is_kept_as_text() {
    let later = |leading: &str, rest: &str, expected: &[&str]| {
        let input = format!("a;b\n{}{rest}", format!("k;{leading}\n").repeat(1000));
        let read = read_all(io::Cursor::new(input), &Options::default());
        assert_matches(&read[1000..], expected);
    };
    let row = |value| format!(r#"{{"a":"k","b":{value}}}"#);
    later(
        "1",
        "k;x\nk;007\nk;2.5\n",
        &["Warning 1002: --type b=float", &row("\"x\""), &row("\"007\""), &row("2.5")],
    );
    later("1", "k;1.234\n", &["Warning 1002: --decimal-mark", &row("\"1.234\"")]);
    later("1", "k;4,779,736\nk;710,231\n", &[&row("4779736"), &row("710231")]);
    later("1", "k;12E3\nk;1E1\n", &["Warning 1002: exponent", &row("12000.0"), &row("10.0")]);
    later("true", "k;1\n", &["Warning 1002: not a boolean", &row("\"1\"")]);
    later("NA", "k;5\nk;x\n", &[&row("5"), "Warning 1003: numbers", &row("\"x\"")]);
    later("", "k;x\nk;5\n", &[r#"{"a":"k","b":"x"}"#, r#"{"a":"k","b":"5"}"#]);
    later("NA", "k;US\n", &["Warning 1002: from line 2", r#"{"a":"k","b":"US"}"#]);
}

#[test]
fn a_doubtful_mark_is_not_guessed() {
    let default = Options::default();
    let mark = |mark| options(|o| o.decimal_mark = Some(mark));
    check_column(&default, ';', &["1,234"], &["1.234"]);
    check_column(&default, ';', &["1.234", "0.5"], &["1.234", "0.5"]);
    check_column(&default, ';', &["1.234"], &["Warning 2: --decimal-mark", r#""1.234""#]);
    check_column(&default, '\t', &["1,234"], &["Warning 2: --decimal-mark", r#""1,234""#]);
    check_column(&default, ',', &[r#""1,5""#], &["Warning 2: --decimal-mark", r#""1,5""#]);
    check_column(
        &mark(DecimalMark::Point),
        ',',
        &[r#""1,234.5""#, r#""35,000""#],
        &["1234.5", "35000"],
    );
    check_column(&mark(DecimalMark::Comma), ';', &["1.234", "-1\u{a0}234,5"], &["1234", "-1234.5"]);
}

#[test]
fn codes_are_not_changed_in_silence() {
    let check = |cells, expected| check_column(&Options::default(), ',', cells, expected);
    check(&["12E3", "45E10", "7"], &["Warning 2: x=float", r#""12E3""#, r#""45E10""#, r#""7""#]);
    check(&["12E3", "0.5", "1e-05"], &["12000.0", "0.5", "0.00001"]);
    check(&["1E3", "2E3"], &["Warning 2: x=string", "1000.0", "2000.0"]);
    check(&["1.1", "1.9", "1.10"], &["Warning 4: become one number", "1.1", "1.9", "1.1"]);
    check(&["1.10", "1.25", "1.10"], &["1.1", "1.25", "1.1"]);
    check(&["NA", "", "NA"], &["null", "null", "null", "Warning 2: x=string"]);
    check_column(&types(&[("x", "float")]), ',', &["12E3"], &["12000.0"]);
}

#[test]
fn separators_of_thousands_settle_their_column() {
    let check =
        |delimiter, cells, expected| check_column(&Options::default(), delimiter, cells, expected);
    check(',', &[r#""710,231""#, r#""4,779,736""#, "12"], &["710231", "4779736", "12"]);
    check(',', &[r#""1,234.5""#, r#""2,000""#], &["1234.5", "2000"]);
    check(';', &["710,231", "4,779,736"], &["710231", "4779736"]);
    check(';', &["710.231", "4.779.736", "0,5"], &["710231", "4779736", "0.5"]);
    check(';', &["1\u{a0}200", "0,5"], &["1200", "0.5"]);
    check(';', &["192.168.100.200"], &["Warning 2: as text", r#""192.168.100.200""#]);
    check(',', &["555.123.456"], &["Warning 2: as text", r#""555.123.456""#]);
    super::check(
        "a;b\n4,779,736;710,231\n",
        &["Warning 2: --decimal-mark", r#"{"a":4779736,"b":"710,231"}"#],
    );
}

#[test]
fn a_quote_joins_no_rows_in_silence() {
    check(
        "n\tx\n1\t\"Open quote\n2\tplain\n3\tvinyl 12\"\n4\t\"last\n",
        &[
            r#"{"n":1,"x":"\"Open quote"}"#,
            r#"{"n":2,"x":"plain"}"#,
            r#"{"n":3,"x":"vinyl 12\""}"#,
            r#"{"n":4,"x":"\"last"}"#,
        ],
    );
    check("n\tx\n1\t\"a\nb\"\n", &[r#"{"n":1,"x":"a\nb"}"#]);
    check("n\tx\n1\t\"a\nb\n3\tc\"\n", &["Warning 2: as rows", r#"{"n":1,"x":"a\nb\n3\tc"}"#]);
    check("n,x\n1,\"a\n2,b\"\n", &["Warning 2: as rows", r#"{"n":1,"x":"a\n2,b"}"#]);
    check("x,y\n\"a,b\nc,d\"\n", &["Rejected 2: quote", r#"{"x":"c","y":"d\""}"#]);
}

#[test]
fn a_table_may_lack_a_header_or_have_units_below_it() {
    let no_header = options(|o| o.no_header = true);
    let rows = [r#"{"column_1":"x","column_2":2.5}"#, r#"{"column_1":"y","column_2":3}"#];
    check("x,2.5\n", &["Warning 1: --no-header"]);
    check_with(&no_header, "x,2.5\ny,3\n", &rows);
    check_with(&no_header, "\nx;2,5\ny;3\n", &rows);
    check_with(&Options { skip_rows: 1, ..no_header }, "Title\nx,2.5\ny,3\n", &rows);

    let table = "city,temp,ok\n,°C,\nOslo,-3.5,true\nRome,12,false\n";
    let read = read_all(io::Cursor::new(table), &Options::default());
    assert_matches(&read[..1], &["Warning 2: --skip-rows 1"]);
    check_with(&options(|o| o.skip_rows = 1), table, &[OSLO, ROME]);
    check_with(&options(|o| o.skip_rows = 2), table, &[ROME]);
    check_with(&options(|o| o.skip_rows = u64::MAX), table, &[]);
}

#[test]
fn types_can_be_told() {
    let check = |to, cells, expected| check_column(&types(&[("x", to)]), ';', cells, expected);
    check("VARCHAR", &["12", "NA", ""], &[r#""12""#, r#""NA""#, "null"]);
    check("int", &["007", "12,0", "NA", "1,5"], &["7", "12", "null", "Rejected 5: not an integer"]);
    check("double", &["1", "x"], &["1.0", "Rejected 3: not a number"]);
    check("bool", &["1", "False"], &["true", "false"]);
    check(
        "time",
        &["2001/01/01 00:47", "2024-01-02T10:30:00+01:00", "01/02/2024"],
        &[r#""2001-01-01T00:47:00Z""#, r#""2024-01-02T09:30:00Z""#, "Rejected 4: never guessed"],
    );
    check_with(&types(&[("c", "int")]), "a,b\n1,2\n", &[r#"BadOption 1: columns are "a", "b""#]);
}
