//! Properties of the encoding, over seeded streams of frames.

use std::time::{Duration, Instant};

use bfsiena_model::{Event, varint};
use bytes::{Bytes, BytesMut};
use fastrand::Rng;

use super::generate::{KINDS, batch, excerpt, frame, stream, watermark, way};
use super::golden::golden_excerpt;
use super::{decode, encode, framed, read, written};
use crate::frame::{LENGTH_BYTES, PREAMBLE, kind};
use crate::*;

#[test]
fn a_stream_parses_when_split_at_any_byte() {
    for seed in 0..40 {
        let (frames, bytes) = stream(&mut Rng::with_seed(seed), 20);
        for at in 0..=bytes.len() {
            let (head, tail) = bytes.split_at(at);
            assert_eq!(read([head, tail]).as_ref(), Ok(&frames), "seed {seed}, split at {at}");
        }
        assert_eq!(read(bytes.chunks(1)), Ok(frames), "seed {seed}, byte by byte");
    }
}

#[test]
fn events_round_trip_whether_they_are_copied_or_shared() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (frames, bytes) = stream(rng, 2 * SHARE_FROM_BYTES);
        assert!(read(bytes.chunks(rng.usize(1..5_000))) == Ok(frames), "seed {seed}");
    }
}

#[test]
fn a_selection_carries_only_its_runs() {
    let listed = |events: Selection<'_>| -> Vec<_> {
        let label = |run: &Run| events.labels[run.label.clone()].to_vec();
        events.events().map(|(run, e)| (run.first, label(&run), e.record().to_vec())).collect()
    };
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let all = excerpt(rng, 20);
        let mut runs = Vec::new();
        for (run, _) in all.select().events().filter(|_| rng.bool()) {
            run.append_to(&mut runs);
        }
        let some = all.select().with(&runs, &all.labels);
        let header =
            BatchHeader { journal: JournalId(1), after: 0, through: 1 << 63, way: way(rng) };
        let bytes = written(|out| header.encode(Some(some), out));
        let Ok(Some(Frame::Batch(batch))) = decode(&bytes) else { panic!("seed {seed}") };
        let got = batch.excerpt.map_or(Vec::new(), |excerpt| listed(excerpt.select()));
        assert_eq!(got, listed(some), "seed {seed}");
    }
}

#[test]
fn a_frame_that_is_cut_short_or_overlong_is_an_error() {
    for seed in 0..700 {
        let frame = frame(&mut Rng::with_seed(seed), seed as u8 % KINDS, 20);
        let body = &encode(&frame)[LENGTH_BYTES..];
        // The records of a publisher are the rest of their frame, and the edge checks them.
        let open_end = if let Frame::Publish(publish) = &frame { publish.records.len() } else { 0 };
        for len in 0..body.len() - open_end {
            assert!(decode(&framed(&[&body[..len]])).is_err(), "seed {seed}, {len} bytes");
        }
        assert_eq!(decode(&framed(&[body, &[0]])).is_err(), open_end == 0, "seed {seed}");
    }
}

#[test]
fn a_mutated_frame_is_an_error_or_safe_to_use() {
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..30_000 {
        let rng = &mut Rng::with_seed(seed);
        let mut body = encode(&frame(rng, seed as u8 % KINDS, 20)).split_off(LENGTH_BYTES);
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..body.len());
            match rng.u8(..4) {
                0 => body[at] ^= 1 << rng.u8(..8),
                1 => body[at] = rng.u8(..),
                2 => drop(body.splice(at..at, [0xff; 9])),
                _ => body[at..].rotate_left(1),
            }
        }
        let Ok(frame) = decode(&framed(&[&body])) else {
            refused += 1;
            continue;
        };
        let frame = frame.expect("the frame is whole");
        if let Frame::Batch(Batch { excerpt: Some(excerpt), .. })
        | Frame::Delivery(Delivery { excerpt, .. }) = &frame
        {
            for (run, event) in excerpt.select().events() {
                assert!(excerpt.labels.get(run.label).is_some(), "seed {seed}");
                event.attributes().write_json(&mut Vec::new());
            }
        }
        // A broker passes on what it has accepted, and the next one must accept that too.
        let passed_on = encode(&frame);
        assert_eq!(decode(&passed_on).map(|f| encode(&f.unwrap())), Ok(passed_on), "seed {seed}");
        accepted += 1;
    }
    assert!(refused > 3_000 && accepted > 3_000, "{refused} refused, {accepted} accepted");
}

#[test]
fn a_claimed_frame_length_is_judged_at_once_and_reserves_nothing() {
    for (opening, limit) in [(&PREAMBLE[..], MAX_GREETING_BYTES), (&[], MAX_FRAME_BYTES)] {
        for claimed in [limit, limit + 1, u32::MAX as usize] {
            let mut decoder =
                if opening.is_empty() { Decoder::greeted() } else { Decoder::default() };
            let mut input =
                BytesMut::from(&[opening, &(claimed as u32).to_le_bytes()].concat()[..]);
            let expected = if claimed == limit {
                Ok(None)
            } else {
                Err(WireError::Oversized { claimed, limit })
            };
            assert_eq!(decoder.next(&mut input), expected);
            assert!(input.capacity() < 64);
        }
    }
}

#[test]
fn huge_claimed_lengths_inside_a_frame_are_refused_quickly() {
    let start = Instant::now();
    for claimed in [1 << 24, 1 << 31, 1 << 40, u64::MAX] {
        let control = &[&[253][..], &claimed.to_le_bytes()].concat()[..];
        let mut leb = Vec::new();
        varint::put(&mut leb, claimed);
        let delivery = &[&[kind::DELIVERY, 1][..], &[0; 8], &[1]].concat()[..];
        let (one_run, source) = (&[1][..], &[0; 20][..]);
        let cases: [(&str, &[&[u8]]); 10] = [
            ("a string", &[&[kind::GREETING, 2], control]),
            ("a list", &[&[kind::TO_BROKER, 4, 1], control]),
            ("a list of records", &[&[kind::LINK, 1], control]),
            ("a map", &[&[kind::TO_CLIENT, 4, 1, 2, 0], control]),
            ("homes under repair", &[&[kind::BATCH], &[0; 21], &leb]),
            ("runs", &[delivery, &leb, source]),
            ("a user's name", &[delivery, one_run, &[0; 9], &leb]),
            ("a run's events", &[delivery, one_run, source, &[1], &leb, &[1, 0, 0]]),
            ("a run's bytes", &[delivery, one_run, source, &[1, 1], &leb, &[0, 0]]),
            ("a run's label", &[delivery, one_run, source, &[1, 1, 1], &leb, &[0]]),
        ];
        for (what, parts) in cases {
            assert!(decode(&framed(parts)).is_err(), "{what} of {claimed}");
        }
    }
    assert!(start.elapsed() < Duration::from_secs(2));
}

#[test]
fn numbers_that_break_the_rules_are_refused() {
    let is_refused = |frame| matches!(decode(&encode(&frame)), Err(WireError::Malformed(_)));
    let publish = |first, count| {
        let handovers = vec![Handover { journal: JournalId(1), through: 1, time_us: 1 }; count];
        Frame::Publish(Publish { first, resent: false, handovers, records: Bytes::new() })
    };
    assert!(!is_refused(publish(1, MAX_HANDOVERS)));
    assert!([publish(0, 0), publish(1 << 63, 0), publish(1, 9)].into_iter().all(is_refused));

    let batch = |after, through, excerpt| {
        let way = way(&mut Rng::with_seed(0));
        batch(BatchHeader { journal: JournalId(1), after, through, way }, excerpt)
    };
    let sixth = || Some(golden_excerpt());
    assert!(!is_refused(batch(5, 6, sixth())));
    assert!(
        [batch(6, 7, sixth()), batch(4, 5, sixth()), batch(2, 1, None)].into_iter().all(is_refused)
    );
}

#[test]
fn the_preamble_is_checked_from_its_first_byte() {
    assert_eq!(written(|out| *out = Outbox::with_preamble()), b"bfsiena\x01\x02");
    for len in 1..=7 {
        let mut bytes = PREAMBLE[..len].to_vec();
        bytes[len - 1] ^= 0x20;
        assert_eq!(read([&bytes[..]]), Err(WireError::Foreign));
    }
    let versions = |oldest, newest| read([&b"bfsiena"[..], &[oldest, newest]]);
    assert_eq!(versions(VERSION, VERSION + 5), Ok(Vec::new()));
    for (oldest, newest) in [(0, 0), (VERSION + 1, u8::MAX), (VERSION, 0)] {
        assert_eq!(versions(oldest, newest), Err(WireError::Version { oldest, newest }));
    }
}

#[test]
fn a_connection_keeps_the_newest_version_that_both_sides_speak() {
    for (newest, agreed) in [(1, 1), (VERSION, VERSION), (VERSION + 1, VERSION), (255, VERSION)] {
        let mut decoder = Decoder::default();
        let mut input = BytesMut::from(&b"bfsiena\x01"[..]);
        assert_eq!((decoder.next(&mut input), decoder.version()), (Ok(None), None));
        input.extend([newest]);
        input.extend(written(|out| out.push(&Greeting::Client(ClientHello::default()))));
        input.extend(written(|out| out.push(&ToBroker::Flush)));
        for _ in 0..2 {
            assert!(decoder.next(&mut input).unwrap().is_some());
            assert_eq!(decoder.version(), Some(agreed));
        }
    }
}

#[test]
fn only_brokers_must_have_the_same_newest_version() {
    let newest = VERSION + 1;
    let from_later = |frame: &[u8]| read([&b"bfsiena"[..], &[1, newest], frame]).map(drop);
    let refusal = Err(WireError::PeerVersion { newest });
    let hello = BrokerHello {
        id: BrokerId(1),
        name: "a".into(),
        network: "default".into(),
        cost: 1,
        born: 1,
        window_bytes: 1,
        proof: None,
    };
    for greeting in [Greeting::Broker(hello), Greeting::Knock, Greeting::Challenge([0; 16])] {
        let frame = written(|out| out.push(&greeting));
        assert_eq!(from_later(&frame), refusal);
        assert_eq!(read([&PREAMBLE[..], &frame]), Ok(vec![Frame::Greeting(greeting)]));
    }
    // This is a broker's hello with fields that this version cannot decode.
    assert_eq!(from_later(&[3, 0, 0, 0, kind::GREETING, 1, 0xff]), refusal);
    for greeting in [
        Greeting::Client(ClientHello::default()),
        Greeting::Welcome { id: BrokerId(1), name: "a".into(), grant: Grant::default() },
        Greeting::Close { reason: "why".into() },
        Greeting::Denied { reason: "why".into() },
    ] {
        assert_eq!(from_later(&written(|out| out.push(&greeting))), Ok(()));
    }
}

#[test]
fn control_messages_round_trip() {
    for seed in 0..20_000 {
        let kinds = [kind::GREETING, kind::TO_BROKER, kind::TO_CLIENT, kind::LINK];
        let frame = frame(&mut Rng::with_seed(seed), kinds[seed as usize % kinds.len()], 0);
        assert_eq!(decode(&encode(&frame)), Ok(Some(frame)), "seed {seed}");
    }
}

#[test]
fn a_full_datagram_fits_and_a_cut_one_is_an_error() {
    let mut excerpt = golden_excerpt();
    let handover = Handover { journal: JournalId(8), through: u64::MAX, time_us: u64::MAX };
    (excerpt.source.handovers, excerpt.source.origin.time_us) = (vec![handover; 3], u64::MAX);
    let len = Datagram::room(excerpt.select()) - Datagram::RUN_BYTES - excerpt.labels.len();
    (excerpt.runs[0].first, excerpt.runs[0].bytes) = (1 << 62, 0..len);
    excerpt.records = vec![0; len].into();
    let most = u64::MAX;
    let before = Tally { datagrams: most, events: most, weight: most, fences: most };
    let (subscription, journal) = (SubscriptionId(most), JournalId(8));
    let bytes = Datagram::encode(before, subscription, (journal, most), excerpt.select());
    assert!(bytes.len() <= MAX_DATAGRAM_BYTES);
    let delivery = Delivery { subscription, journal, through: most, excerpt };
    assert_eq!(Datagram::decode(&bytes), Ok(Datagram { before, delivery }));
    assert!((0..bytes.len()).all(|len| Datagram::decode(&bytes.slice(..len)).is_err()));
}

#[test]
fn a_watermark_round_trips_and_a_lookalike_is_none() {
    for seed in 0..500 {
        let watermark = watermark(&mut Rng::with_seed(seed));
        let event = watermark.to_event().unwrap();
        assert_eq!(Watermark::of(event.view()), Some(watermark), "seed {seed}");
    }
    let check = |topic, json: &str, expected| {
        let event = Event::from_json(json).unwrap().with_topic(topic).unwrap();
        assert_eq!(Watermark::of(event.view()).is_some(), expected, "{topic} {json}");
    };
    check("$watermark", r#"{"time_us":1,"via":[],"later":0}"#, true);
    check("watermark", r#"{"time_us":1,"via":[]}"#, false);
    check("$watermark", r#"{"time_us":"1","via":[]}"#, false);
    check("$watermark", r#"{"time_us":1,"via":[1]}"#, false);
    check("$watermark", r#"{"via":[]}"#, false);
    let long = "x".repeat(MAX_WATERMARK_BYTES);
    check("$watermark", &format!(r#"{{"time_us":1,"via":["{long}"]}}"#), false);
}
