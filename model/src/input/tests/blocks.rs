use fastrand::Rng;

use super::streams::gzip;
use super::*;
use crate::{MAX_EVENT_BYTES, Writer};

const KEPT: [&str; 2] = ["a", "é"];

/// An event's line, record and kept attributes, or a report.
type Item = Result<(u64, Vec<u8>, String), InputError>;

fn item(line: u64, event: EventRef<'_>) -> Item {
    let kept = KEPT.map(|name| event.attributes().get(name));
    Ok((line, event.record().to_vec(), format!("{kept:?}")))
}

fn by_next(mut reader: Reader) -> Vec<Item> {
    std::iter::from_fn(|| Some(reader.next()?.and_then(|row| item(row.line, row.event)))).collect()
}

fn by_blocks(mut reader: Reader, keep: Option<&Projection>) -> Vec<Vec<Item>> {
    let warned = Warned::default();
    let items = |Parsed { records, mut items }: Parsed| {
        items.retain(|item| !item.as_ref().is_err_and(|report| warned.is_repeat(report)));
        let mut at = 0;
        let items = items.into_iter().map(|parsed| {
            let (line, end) = parsed.map_err(|error| *error)?;
            item(line, EventRef::new(&records[std::mem::replace(&mut at, end)..end], None))
        });
        items.collect()
    };
    std::iter::from_fn(|| reader.next_block()).map(|block| items(block.parse(keep))).collect()
}

fn projection() -> Projection {
    Projection::new(KEPT.map(String::from))
}

/// Reads in every way, and compares with a reader whose types send each line to the full parser.
#[track_caller]
fn check_ways(input: &[u8], chunk_bytes: usize, format: Option<Format>, seed: u64) -> Vec<Item> {
    let mut expected =
        by_next(in_chunks(4096, input, &Options { format, ..types(&[("-", "int")]) }));
    expected.retain(|item| !item.as_ref().is_err_and(|error| error.to_string().contains("--type")));
    let reader = || in_chunks(chunk_bytes, input, &options(|o| o.format = format));
    let kept = |items: &[Item]| -> Vec<_> {
        items.iter().cloned().map(|item| item.map(|(line, _, kept)| (line, kept))).collect()
    };
    assert_eq!(by_next(reader()), expected, "seed {seed}");
    assert_eq!(by_blocks(reader(), None).concat(), expected, "seed {seed}");
    let projected = by_blocks(reader(), Some(&projection())).concat();
    assert_eq!(kept(&projected), kept(&expected), "seed {seed}");
    expected
}

fn random_line(rng: &mut Rng, names: &[&str], space: &str) -> Vec<u8> {
    const GOOD: &str = r#"0 -0 7 -129 123456789012345678 18446744073709551615 0.5 -0.0 12.25 1e3
        0.1234567890123456789 true false null "" "text" "é" "a\n\"" "longer-than-a-word" [] [1,[2]]
        {} {"a":1,"b":{"a":2}}"#;
    const BAD: &str = r#"01 1. - 1e 1e999 18446744073709551616 NaN tru nullx "open "\x" "\ud800"
        [1 {"x":1,"x":2}"#;
    let deep = |levels| "[".repeat(levels) + &"]".repeat(levels);
    let mut members = Vec::new();
    for name in names {
        let values = if rng.u8(..40) == 0 { BAD } else { GOOD };
        let value = match rng.u8(..100) {
            0 => deep(rng.usize(63..=64)),
            1..5 => continue,
            _ => rng.choice(values.split_whitespace().collect::<Vec<_>>()).unwrap().to_owned(),
        };
        let name = if rng.u8(..60) == 0 { "a" } else { name };
        members.push(format!("\"{name}\":{space}{value}"));
    }
    let mut line = format!("{{{}}}", members.join(&format!(",{space}"))).into_bytes();
    let at = rng.usize(..=line.len());
    match rng.u8(..30) {
        0 => line.clear(),
        1 => line.truncate(at),
        2 => line.push(b','),
        3..7 => line.insert(at, *rng.choice(b"\xff\0\n\r \",}0").unwrap()),
        _ => {}
    }
    line
}

#[test]
fn blocks_and_projections_read_like_the_full_parser() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut names = ["a", "b", r"\u00e9", "a name of over 16 bytes", "a name of over 16 bits"];
        rng.shuffle(&mut names);
        let (names, space) = (&names[..rng.usize(..=5)], if rng.bool() { "" } else { " " });
        let line_end = rng.choice(["\n", "\r\n", "\r"]).unwrap();
        let mut input = if rng.bool() { "\u{feff}{}" } else { "{}" }.as_bytes().to_vec();
        for _ in 0..100 {
            input.extend(line_end.bytes().chain(random_line(&mut rng, names, space)));
        }
        input.extend(line_end.bytes().filter(|_| seed % 2 == 0));
        let input = if rng.u8(..4) == 0 { gzip(&input) } else { input };
        let format = rng.bool().then_some(Format::JsonLines);
        let chunk_bytes = rng.choice([50, 1000, 1 << 16]).unwrap();
        assert!(check_ways(&input, chunk_bytes, format, seed).len() > 50, "seed {seed}");
    }
}

#[test]
fn a_projection_hides_no_row_that_is_too_large() {
    let row = |len| format!("{{\"a\":1,\"b\":\"{}\"}}\n", "x".repeat(len));
    let input = [1, MAX_EVENT_BYTES, 1, MAX_ROW_BYTES, 1].map(row).concat();
    let options = options(|o| o.format = Some(Format::JsonLines));
    // In one chunk, the long rows meet the template of the first.
    for chunk_bytes in [1 << 18, input.len()] {
        let reader = in_chunks(chunk_bytes, input.as_bytes(), &options);
        let read = by_blocks(reader, Some(&projection())).concat().into_iter();
        let read: Vec<_> =
            read.map(|item| item.map_or_else(|e| e.to_string(), |row| row.0.to_string())).collect();
        assert_matches(&read, &["1", "line 2: larger than", "3", "line 4: longer than", "5"]);
    }
}

#[test]
fn a_projection_leaves_attributes_out() {
    let reader =
        in_chunks(1 << 16, "{\"b\":1,\"a\":2}\n".repeat(5).as_bytes(), &Options::default());
    let (_, last, _) = by_blocks(reader, Some(&projection())).concat().pop().unwrap().unwrap();
    let mut writer = Writer::default();
    writer.json(br#"{"a":2}"#).unwrap();
    assert_eq!(last, writer.finish().unwrap().view().record());
}

#[test]
fn blocks_of_a_file_are_bounded_and_do_not_depend_on_its_reads() {
    struct Uneven(io::Cursor<String>, Rng);

    impl Read for Uneven {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(self.1.u64(1..5000)).read(buffer)
        }
    }

    for (head, row) in [("", "{\"a\":1}\r\n"), ("[", "{\"a\":1},"), ("a,b\n", "100,200\n")] {
        let sizes = |seed| -> Vec<_> {
            let bytes = Uneven(
                io::Cursor::new(head.to_owned() + &row.repeat(40_000)),
                Rng::with_seed(seed),
            );
            let mut reader = Reader::new(bytes, &Options::default()).unwrap();
            std::iter::from_fn(|| Some(reader.next_block()?.parse(None).items.len())).collect()
        };
        let first = sizes(1);
        assert_eq!(first, sizes(2), "{row}");
        assert!(first.iter().all(|size| (1..=whole_lines::Lines::MAX).contains(size)), "{first:?}");
        assert!(first.iter().sum::<usize>() >= 40_000, "{row}");
    }
}

#[test]
fn a_block_takes_up_where_next_left_off() {
    let reader = || in_chunks(1 << 16, b"a\n1\n2\n3\n", &Options::default());
    let mut begun = reader();
    begun.next();
    assert_eq!(by_blocks(begun, None).concat(), by_next(reader())[1..]);
}

#[test]
fn a_live_pipe_yields_each_line_as_a_block() {
    let (bytes, mut pipe) = io::pipe().unwrap();
    let mut reader = Reader::live(bytes, &Options::default()).unwrap();
    for (line, text) in (1..).zip(["{\"a\":1}\n", "{}\r", "\n{}\n{\"a\"", ":1}\n"]) {
        io::Write::write_all(&mut pipe, text.as_bytes()).unwrap();
        let items = reader.next_block().unwrap().parse(None).items;
        assert!(matches!(items[..], [Ok((read, _))] if read == line), "{items:?}");
    }
}
