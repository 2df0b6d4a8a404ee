use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

pub(super) fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzip_may_have_several_members() {
    check([gzip("a,b\n1,"), gzip("2\n")].concat(), &[r#"{"a":1,"b":2}"#]);
    let whole = gzip("{\"a\":1}\n");
    check(&whole[..whole.len() - 4], &[r#"{"a":1}"#, "Failed 2: cannot read on"]);
}

#[test]
fn zstd_may_have_several_frames() {
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let whole = [zstd("a,b\n1,"), zstd("2\n")].concat();
    check(&whole, &[r#"{"a":1,"b":2}"#]);
    check(&whole[..whole.len() - 1], &["Failed 1: cannot read on"]);
}

#[test]
fn other_formats_are_named() {
    let cases: [(&[u8], _); 4] = [
        (b"BZh91AY&SY\xbf\x87", "bzip2"),
        (b"\xfd7zXZ\0\0", "xz"),
        (b"PK\x03\x04\x14\0", "zip"),
        (b"PAR1\x15\x04", "Parquet"),
    ];
    for (start, name) in cases {
        check(start, &[&format!("Failed 1: {name}")]);
        check(gzip(start), &[&format!("Failed 1: {name}")]);
    }
    let tar = [&b"a.csv"[..], &[0; 252], b"ustar\0"].concat();
    assert_matches(&read_all(io::Cursor::new(tar), &Options::default()), &["Failed 1: tar"]);
    check("PAR1,BZh\n1,2\n", &[r#"{"PAR1":1,"BZh":2}"#]);
    check(b"\"caf\xe9\",\"b\"\n1,2\n", &["Failed 1: --encoding windows-1252"]);
    let utf16: Vec<_> = "\"a\",\"b\"\n1,2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    check(utf16, &["Failed 1: --encoding utf-16le"]);
}

#[test]
fn a_byte_order_mark_or_an_option_names_the_encoding() {
    let expected = [r#"{"a":"é"}"#];
    let encoding = |label: &str| options(|o| o.encoding = Some(label.parse().unwrap()));
    let utf16: Vec<_> = "\u{feff}a\r\né\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    check(&utf16, &expected);
    check_with(&encoding("latin1"), &utf16, &expected);
    check_with(&encoding("utf-16le"), &utf16[2..], &expected);
    check_with(&encoding("latin1"), b"a\n\xe9\n", &expected);
    check_with(&encoding("utf-8"), b"a\n\xe9\n", &["Rejected 2: not UTF-8"]);
}

#[test]
fn a_time_without_a_zone_is_in_the_zone_of_the_options() {
    let options = Options {
        times: crate::time::Reading { zone: crate::time::zone("+01:00").ok(), format: None },
        ..types(&[("t", "time")])
    };
    let expected = [r#"{"t":"2001-01-01T00:47:00Z"}"#];
    check_with(&options, "t\n2001/01/01 01:47\n", &expected);
    check_with(&options, r#"{"t":"2001/01/01 01:47"}"#, &expected);
    check_with(&options, "t\n2001-01-01T00:47Z\n", &expected);
}

#[test]
fn a_live_pipe_is_not_held_up() {
    for (first, second, lines) in [
        ("{\"a\":1,\"b\":2}\n", "{\"a\":3,\"b\":4}\n", [1, 2]),
        ("[{\"a\":1,\"b\":2}", ",\n{\"a\":3,\"b\":4}", [1, 2]),
        ("{\n\"a\":1,\"b\":2}", "\n{\n\"a\":3,\"b\":4}", [1, 3]),
        ("a,b\r\n1,2\r", "\n3,4\r\n", [2, 3]),
    ] {
        let (bytes, mut pipe) = io::pipe().unwrap();
        let mut reader = Reader::live(bytes, &Options::default()).unwrap();
        let expected = [r#"{"a":1,"b":2}"#, r#"{"a":3,"b":4}"#];
        for ((text, expected), line) in [first, second].into_iter().zip(expected).zip(lines) {
            assert!(!reader.is_ready());
            pipe.write_all(text.as_bytes()).unwrap();
            let row = reader.next().unwrap().unwrap();
            assert_eq!((row.event.to_event().to_string().as_str(), row.line), (expected, line));
        }
    }
}

#[test]
fn a_row_beyond_the_limit_is_passed_without_being_held() {
    let around = |before: &'static str, after: &'static str| {
        let filler = io::repeat(b'x').take(MAX_ROW_BYTES as u64 + (1 << 20));
        before.as_bytes().chain(filler).chain(after.as_bytes())
    };
    let check = |before, after, expected| {
        assert_matches(&read_all(around(before, after), &Options::default()), expected);
    };
    check("{}\n{\"a\":\"", "\"}\n{}", &["{}", "Rejected 2: longer than", "{}"]);
    check("{\"a\":\"", "\"}\n{}", &["Rejected 1: --records", "{}"]);
    check("[{\"a\":\"", "\"},{}]", &["Rejected 1: longer than", "{}"]);
    check("a,b\n1,", "\n1,2", &["Rejected 2: longer than", r#"{"a":1,"b":2}"#]);
    check("", "", &["Failed 1: longer than"]);

    let records = options(|o| o.records = Some("b".into()));
    assert_matches(&read_all(around("{\"a\":\"", "\",\"b\":[{}]}"), &records), &["{}"]);
}

#[test]
fn an_endless_array_streams_and_stops_with_its_reader() {
    let (bytes, mut pipe) = io::pipe().unwrap();
    let feeder = thread::spawn(move || {
        pipe.write_all(b"[").unwrap();
        while pipe.write_all("{\"a\":1},".repeat(1000).as_bytes()).is_ok() {}
    });
    let mut reader = Reader::new(bytes, &Options::default()).unwrap();
    assert!((0..100_000).all(|_| reader.next().is_some_and(|event| event.is_ok())));
    drop(reader);
    feeder.join().unwrap();
}

#[test]
fn arbitrary_text_never_panics() {
    const PIECES: [&str; 27] = [
        "\0",
        "\x1e",
        "NaN",
        "{",
        "}",
        "[",
        "]",
        "\"",
        ",",
        ";",
        "\t",
        ":",
        "\n",
        "\n",
        "\r",
        " ",
        "\\",
        "a",
        "1",
        "234",
        ".",
        "é",
        "\"a\":",
        "\"features\":",
        "{\"a\":1}",
        "NA",
        "//",
    ];
    for seed in 0..3000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let input: String =
            (0..rng.usize(..30)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect();
        let options = match rng.u8(..8) {
            0 => options(|o| o.records = Some("a".into())),
            1 => options(|o| o.decimal_mark = Some(DecimalMark::Comma)),
            2 => options(|o| o.header_line = Some(2)),
            4 => options(|o| (o.no_header, o.skip_rows) = (true, 1)),
            3 => types(&[("a", "time")]),
            _ => Options::default(),
        };
        let whole = read_all(io::Cursor::new(input.clone()), &options);
        assert!(!whole.concat().contains("unexpectedly"), "seed {seed}: {input:?}");
        let split = read_bytewise(input.as_bytes(), &options);
        assert_eq!(whole, split, "seed {seed}: {input:?}");
    }
}

#[test]
#[ignore = "needs the data sets in $BFSIENA_SHARED/data"]
fn real_data_sets_need_no_options() {
    let shared = std::env::var_os("BFSIENA_SHARED").expect("set BFSIENA_SHARED");
    for (name, rows, in_first) in [
        ("usgs-earthquakes.geojson", 1_707, r#""properties":{"mag":2,"#),
        ("bts-flights-20k.json", 20_000, r#""delay":66,"#),
        ("nyc-airport-weather.csv", 26_115, r#""wind_gust":null,"#),
        ("nab-machine-temperature.csv", 22_695, r#""value":73.96732207}"#),
    ] {
        let file = std::fs::File::open(std::path::Path::new(&shared).join("data").join(name));
        let read = read_all(file.unwrap(), &Options::default());
        assert_eq!(read.iter().find(|item| !item.starts_with('{')), None, "{name}");
        assert_eq!(read.len(), rows, "{name}");
        assert!(read[0].contains(in_first), "{name}: {}", read[0]);
    }
}
