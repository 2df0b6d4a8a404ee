//! Properties of the encoding, over seeded streams of frames, and the bytes that pin it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bfsiena_model::{Event, Origin, Value, varint};
use bytes::{Bytes, BytesMut};
use fastrand::Rng;

use crate::frame::{LENGTH_BYTES, PREAMBLE, kind};
use crate::*;

const KINDS: u8 = 7;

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
    assert_eq!(written(|out| *out = Outbox::with_preamble()), b"bfsiena\x01\x01");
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

/// A change to these bytes is a change of protocol version.
#[test]
fn golden_frames() {
    #[track_caller]
    fn check(frame: Frame, parts: &[&[u8]]) {
        assert_eq!(encode(&frame), framed(parts));
        assert_eq!(decode(&framed(parts)), Ok(Some(frame)));
    }
    let id = |byte| [byte, 0, 0, 0, 0, 0, 0, 0];
    let record = b"\x06\x00\x02\x01x\x03\x07";
    let source = [&id(2)[..], &[3], b"\x01u", &id(4), &[0, 0]].concat();
    let excerpt = &[&[1][..], &source, &[6, 1, 7, 1], &[0xaa], record].concat()[..];

    assert_eq!(framed(&[&[9; 258]])[..LENGTH_BYTES], [2, 1, 0, 0]);
    let welcome = Greeting::Welcome { id: BrokerId(7), name: "a".into() };
    check(Frame::Greeting(welcome), &[b"\x00\x02\x07\x01a"]);
    let read = ToBroker::Read { subscription: SubscriptionId(9), weight: 300 };
    check(Frame::ToBroker(read), &[&[1, 5, 9, 251, 0x2c, 0x01]]);
    let rejected = ToClient::Rejected { number: 7, reason: "no".into() };
    check(Frame::ToClient(rejected), &[b"\x02\x02\x07\x02no"]);
    check(Frame::Link(LinkMessage::Credit { batch_bytes: 1, table_weight: 2 }), &[&[3, 0, 1, 2]]);

    let handovers = vec![Handover { journal: JournalId(8), through: 5, time_us: 6 }];
    let publish =
        Publish { first: 300, resent: true, handovers, records: golden_excerpt().records };
    check(Frame::Publish(publish), &[&[4, 0xac, 0x02, 1, 1], &id(8), &[5, 6], record]);

    let header = |way| BatchHeader { journal: JournalId(8), after: 5, through: 9, way };
    let (stamps, except) = (Stamps::Predicates { digest: 11 }, vec![BrokerId(12)]);
    check(
        batch(
            header(Way::Live(Live { tree: TreeId(10), report: true, stamps, except })),
            Some(golden_excerpt()),
        ),
        &[&[5], &id(8), &[5, 9, 0], &id(10), &[1, 2], &id(11), &[1], &id(12), excerpt],
    );
    let replayed = Replayed {
        home: BrokerId(12),
        replay: 3,
        hops: 2,
        first: true,
        last: false,
        evicted: true,
    };
    check(
        batch(header(Way::Replay(replayed)), None),
        &[&[5], &id(8), &[5, 9, 1], &id(12), &[3, 2, 5, 0]],
    );

    let (subscription, journal) = (SubscriptionId(1), JournalId(8));
    let delivery = Delivery { subscription, journal, through: 9, excerpt: golden_excerpt() };
    check(Frame::Delivery(delivery), &[&[6, 1], &id(8), &[9], excerpt]);
}

/// The first of SipHash-2-4's published test vectors.
#[test]
fn golden_publisher_id() {
    let secret = std::array::from_fn(|at| at as u8);
    let hello = ClientHello { name: "any".into(), secret, may_be_held: true };
    assert_eq!(hello.publisher(), PublisherId(0x726f_db47_dd0e_0e31));
}

#[test]
fn a_reply_address_replaces_an_earlier_one_and_leaves_the_attributes_alone() {
    let address = |call| ReplyAddress { home: BrokerId(1), client: PublisherId(2), call };
    let event = Event::from_json(r#"{"reply":7}"#).unwrap();
    assert_eq!(ReplyAddress::of(event.view()), None);
    let request = address(4).attach(address(3).attach(event.view()).unwrap().view()).unwrap();
    assert_eq!(ReplyAddress::of(request.view()), Some(address(4)));
    assert_eq!(request.to_string(), event.to_string());
    let golden = [1u64, 2, 4].map(u64::to_le_bytes).concat();
    assert_eq!(request.view().envelope().get("reply"), Some(Value::Bytes(&golden)));
}

#[test]
fn control_messages_round_trip() {
    for seed in 0..20_000 {
        let kinds = [kind::GREETING, kind::TO_BROKER, kind::TO_CLIENT, kind::LINK];
        let frame = frame(&mut Rng::with_seed(seed), kinds[seed as usize % kinds.len()], 0);
        assert_eq!(decode(&encode(&frame)), Ok(Some(frame)), "seed {seed}");
    }
}

/// The sixth event of a journal, `{"x":7}`.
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

fn golden_excerpt() -> Excerpt {
    let origin = Origin { publisher: PublisherId(2), time_us: 3, user: Some("u".into()) };
    let records = Bytes::copy_from_slice(Event::from_json(r#"{"x":7}"#).unwrap().view().record());
    Excerpt {
        source: Source { origin, offset: 4, resent: false, handovers: Vec::new() },
        runs: [Run { first: 6, count: 1, bytes: 0..records.len(), label: 0..1 }].into(),
        labels: Bytes::from_static(&[0xaa]),
        records,
    }
}

// Writing and reading.

fn write(frame: &Frame, out: &mut Outbox) {
    match frame {
        Frame::Greeting(message) => out.push(message),
        Frame::ToBroker(message) => out.push(message),
        Frame::ToClient(message) => out.push(message),
        Frame::Link(message) => out.push(message),
        Frame::Publish(publish) => publish.encode(out),
        Frame::Batch(batch) => {
            batch.header.encode(batch.excerpt.as_ref().map(Excerpt::select), out)
        }
        Frame::Delivery(Delivery { subscription, journal, through, excerpt }) => {
            Delivery::encode(*subscription, (*journal, *through), excerpt.select(), out);
        }
    }
}

fn written(fill: impl FnOnce(&mut Outbox)) -> Vec<u8> {
    let (mut out, mut chunks) = (Outbox::default(), VecDeque::new());
    fill(&mut out);
    let len = out.len();
    out.drain_into(&mut chunks);
    let bytes = chunks.make_contiguous().concat();
    assert_eq!((bytes.len(), out.len()), (len, 0));
    bytes
}

fn encode(frame: &Frame) -> Vec<u8> {
    written(|out| write(frame, out))
}

fn framed(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

fn decode(bytes: &[u8]) -> Result<Option<Frame>, WireError> {
    Decoder::greeted().next(&mut bytes.into())
}

/// The frames of a connection whose bytes come in these pieces.
fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<Frame>, WireError> {
    let (mut decoder, mut input, mut frames) = (Decoder::default(), BytesMut::new(), Vec::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        while let Some(frame) = decoder.next(&mut input)? {
            frames.push(frame);
        }
    }
    assert!(input.is_empty());
    Ok(frames)
}

// Random frames. `event_bytes` bounds the size of their events.

/// A greeting, and then every kind of frame.
fn stream(rng: &mut Rng, event_bytes: usize) -> (Vec<Frame>, Vec<u8>) {
    let mut kinds: Vec<_> = (0..KINDS).chain(0..KINDS).collect();
    rng.shuffle(&mut kinds[1..]);
    let frames: Vec<_> = kinds.into_iter().map(|kind| frame(rng, kind, event_bytes)).collect();
    let bytes = written(|out| {
        *out = Outbox::with_preamble();
        for frame in &frames {
            // A frame that has waited in a link's queue comes in an outbox of its own.
            let mut queued = Outbox::default();
            write(frame, if rng.bool() { &mut *out } else { &mut queued });
            out.append(queued);
        }
    });
    (frames, bytes)
}

fn frame(rng: &mut Rng, kind: u8, event_bytes: usize) -> Frame {
    let journal = JournalId(number(rng));
    match kind {
        kind::GREETING => Frame::Greeting(greeting(rng)),
        kind::TO_BROKER => Frame::ToBroker(to_broker(rng)),
        kind::TO_CLIENT => Frame::ToClient(to_client(rng)),
        kind::LINK => Frame::Link(link_message(rng)),
        kind::PUBLISH => {
            let Excerpt { source: Source { resent, handovers, .. }, runs, records, .. } =
                excerpt(rng, event_bytes);
            Frame::Publish(Publish { first: runs[0].first, resent, handovers, records })
        }
        kind::BATCH => {
            let events = excerpt(rng, event_bytes);
            let after = rng.u64(..events.runs[0].first);
            let through = rng.u64(events.runs[events.runs.len() - 1].last()..);
            let header = BatchHeader { journal, after, through, way: way(rng) };
            batch(header, (rng.u8(..4) > 0).then_some(events))
        }
        _ => {
            let (subscription, through) = (SubscriptionId(number(rng)), number(rng));
            let excerpt = excerpt(rng, event_bytes);
            Frame::Delivery(Delivery { subscription, journal, through, excerpt })
        }
    }
}

fn batch(header: BatchHeader, excerpt: Option<Excerpt>) -> Frame {
    let frame_bytes =
        written(|out| header.encode(excerpt.as_ref().map(Excerpt::select), out)).len();
    Frame::Batch(Batch { header, excerpt, frame_bytes })
}

fn way(rng: &mut Rng) -> Way {
    if rng.bool() {
        let [first, last, evicted] = [(); 3].map(|()| rng.bool());
        let (home, replay, hops) = (BrokerId(number(rng)), number(rng), rng.u32(..));
        return Way::Replay(Replayed { home, replay, hops, first, last, evicted });
    }
    let stamps = [Stamps::None, Stamps::Homes, Stamps::Predicates { digest: number(rng) }];
    let (stamps, except) = (stamps[rng.usize(..3)], list(rng, |rng| BrokerId(number(rng))));
    Way::Live(Live { tree: TreeId(number(rng)), report: rng.bool(), stamps, except })
}

fn excerpt(rng: &mut Rng, event_bytes: usize) -> Excerpt {
    let (mut runs, mut labels, mut records) = (Vec::new(), Vec::new(), Vec::new());
    let mut first = 1 + (number(rng) >> 2);
    for _ in 0..rng.u8(1..5) {
        let (count, bytes_at, label_at) = (rng.u32(1..4), records.len(), labels.len());
        for _ in 0..count {
            let json = format!(r#"{{"text":"{}"}}"#, "é".repeat(rng.usize(..event_bytes / 2)));
            records.extend_from_slice(Event::from_json(&json).unwrap().view().record());
        }
        labels.extend(list(rng, |rng| rng.u8(..)));
        runs.push(Run {
            first,
            count,
            bytes: bytes_at..records.len(),
            label: label_at..labels.len(),
        });
        first += u64::from(count) + rng.u64(..2) * rng.u64(..1_000);
    }
    let user = rng.bool().then(|| format!("user {}", text(rng)));
    let origin = Origin { publisher: PublisherId(number(rng)), time_us: number(rng), user };
    let (offset, resent, handovers) = (number(rng), rng.bool(), list(rng, handover));
    let source = Source { origin, offset, resent, handovers };
    Excerpt { source, runs: runs.into(), labels: labels.into(), records: records.into() }
}

fn greeting(rng: &mut Rng) -> Greeting {
    let (id, name, network) = (BrokerId(number(rng)), text(rng), text(rng));
    let (cost, born, window_bytes) = (rng.u32(..), number(rng), number(rng));
    match rng.u8(..4) {
        0 => Greeting::Client(client_hello(rng)),
        1 => Greeting::Broker(BrokerHello { id, name, network, cost, born, window_bytes }),
        2 => Greeting::Welcome { id, name },
        _ => Greeting::Close { reason: name },
    }
}

fn client_hello(rng: &mut Rng) -> ClientHello {
    ClientHello { name: text(rng), secret: rng.u128(..).to_le_bytes(), may_be_held: rng.bool() }
}

fn to_broker(rng: &mut Rng) -> ToBroker {
    let subscription = SubscriptionId(number(rng));
    match rng.u8(..11) {
        0 => ToBroker::Heartbeat,
        1 => ToBroker::Flush,
        2 => ToBroker::Advertise { call: number(rng), filter: text(rng), from: number(rng) },
        3 => ToBroker::Subscribe(subscribe(rng)),
        4 => {
            let filters = list(rng, |rng| (number(rng), rng.bool().then(|| text(rng))));
            ToBroker::Change(Change {
                subscription,
                filters,
                round: rng.bool().then(|| round(rng)),
            })
        }
        5 => ToBroker::Read { subscription, weight: number(rng) },
        6 => ToBroker::Drain(subscription),
        7 => ToBroker::Unsubscribe(subscription),
        8 => ToBroker::Join(join(rng)),
        9 => ToBroker::Call(call(rng)),
        _ => {
            let (home, client) = (BrokerId(number(rng)), PublisherId(number(rng)));
            ToBroker::Reply {
                to: ReplyAddress { home, client, call: number(rng) },
                event: blob(rng),
            }
        }
    }
}

fn subscribe(rng: &mut Rng) -> Subscribe {
    Subscribe {
        subscription: SubscriptionId(number(rng)),
        labelled: rng.bool(),
        policy: [Policy::Wait, Policy::Drop, Policy::Latest][rng.usize(..3)],
        key: rng.bool().then(|| text(rng)),
        buffer_bytes: number(rng),
        received: number(rng),
        read: number(rng),
        resume: rng.bool().then(|| position(rng)),
        datagrams: rng.bool(),
    }
}

fn join(rng: &mut Rng) -> Box<Join> {
    let (settings, group, filter) = (subscribe(rng), text(rng), text(rng));
    Box::new(Join { settings, group, filter, replace: rng.bool(), round: round(rng) })
}

fn round(rng: &mut Rng) -> Round {
    Round { number: number(rng), deadline_ms: rng.u32(..) }
}

fn call(rng: &mut Rng) -> Call {
    let at = rng.bool().then(|| text(rng));
    Call { number: number(rng), at, method: text(rng), argument: text(rng) }
}

fn to_client(rng: &mut Rng) -> ToClient {
    let id = SubscriptionId(number(rng));
    match rng.u8(..8) {
        0 => ToClient::Heartbeat,
        1 => ToClient::Confirm { number: number(rng), reached: handover(rng) },
        2 => ToClient::Rejected { number: number(rng), reason: text(rng) },
        3 => ToClient::Answer { call: number(rng), answer: answer(rng) },
        4 => {
            let cursors = list(rng, |rng| (JournalId(number(rng)), number(rng)));
            ToClient::Progress { cursors, except: vec![id] }
        }
        _ => ToClient::Subscription(id, update(rng)),
    }
}

fn answer(rng: &mut Rng) -> Answer {
    match rng.u8(..4) {
        0 => Answer::Json(text(rng)),
        1 => Answer::Event(blob(rng)),
        2 => Answer::NoResponders,
        _ => Answer::Refused(text(rng)),
    }
}

fn update(rng: &mut Rng) -> Update {
    use GapCause::*;
    let perhaps = rng.bool().then(|| text(rng));
    match rng.u8(..13) {
        0 => Update::Ready { round: number(rng), unanswered: list(rng, text) },
        1 => Update::Refused { filter: number(rng), reason: text(rng) },
        2 => Update::Moved(position(rng)),
        3 => {
            let cause = [Evicted, BrokerLost, Slow, MemberLost, GroupInterrupted][rng.usize(..5)];
            Update::Gap(Gap { cause, edge: perhaps, missed: rng.bool().then(|| number(rng)) })
        }
        4 => Update::Unreachable(text(rng)),
        5 => Update::Reachable(text(rng)),
        6 => Update::Unoffered,
        7 => Update::Joined { epoch: number(rng) },
        8 => Update::Epoch(number(rng)),
        9 => Update::Assigned(list(rng, |rng| rng.u16(..GROUP_SLOTS))),
        10 => Update::Redefined { filter: text(rng), key: perhaps },
        11 => Update::Rejoin,
        _ => Update::Closed(perhaps),
    }
}

fn link_message(rng: &mut Rng) -> LinkMessage {
    let (home, version, journal) = (BrokerId(number(rng)), number(rng), JournalId(number(rng)));
    let entries = list(rng, |rng| (number(rng), entry(rng)));
    let table = |part| LinkMessage::Table { home, request: version, part };
    match rng.u8(..6) {
        0 => LinkMessage::Credit { batch_bytes: number(rng), table_weight: number(rng) },
        1 => {
            let link = LinkRecord { peer: home, cost: 1, born: version, on_probation: rng.bool() };
            let (name, links) = (text(rng), vec![link]);
            let journal = Some(JournalRecord { id: journal, opened_us: number(rng), end: None });
            let record = Record { id: home, name, revision: version, links, journal };
            LinkMessage::Records(vec![(Arc::new(record), rng.bool().then_some(version))])
        }
        2 => LinkMessage::Want(vec![(home, Some(Want { request: 1, version, exact: rng.bool() }))]),
        3 => {
            let (removed, acknowledge) = (list(rng, number), rng.bool());
            table(TablePart::Delta(Delta { version, added: entries, removed, acknowledge }.into()))
        }
        4 => table(TablePart::Snapshot { version, first: rng.bool(), last: rng.bool(), entries }),
        _ => {
            let (to, hops) = (BrokerId(number(rng)), rng.u32(..));
            LinkMessage::Routed { from: home, to, hops, message: routed(rng) }
        }
    }
}

fn entry(rng: &mut Rng) -> Entry {
    match rng.u8(..4) {
        0 => Entry::Filter(text(rng)),
        1 => Entry::Advertisement(text(rng)),
        2 => Entry::Holds,
        _ => Entry::Claim { group: text(rng), born: number(rng) },
    }
}

fn routed(rng: &mut Rng) -> Routed {
    let (journal, tree) = (JournalId(number(rng)), TreeId(number(rng)));
    let [a, b, c] = [(); 3].map(|()| number(rng));
    let perhaps = rng.bool().then(|| text(rng));
    match rng.u8(..9) {
        0 => Routed::Ack { version: a, head: rng.bool().then_some((journal, b)), own_version: c },
        1 => Routed::RemindAck,
        2 => {
            let from =
                [ReplayFrom::After(a), ReplayFrom::Time { unix_us: a, age_us: b }][rng.usize(..2)];
            let purpose =
                if rng.bool() { Purpose::Repair } else { Purpose::CatchUp { filter: perhaps } };
            Routed::Replay(ReplayRequest {
                journal,
                replay: a,
                tree,
                version: b,
                from,
                purpose,
                budget_bytes: c,
            })
        }
        3 => {
            let (lease, repair) = (rng.bool().then_some(b), rng.bool().then_some((b, c)));
            Routed::Report(Report { journal, through: a, lease, holder: perhaps, repair })
        }
        4 => Routed::Post(Post::Query { series: a, first: b, next: c }),
        5 => Routed::Post(Post::Receipt { series: a, due: b, resend: rng.bool() }),
        _ => Routed::Post(Post::Letter { series: a, first: b, number: c, letter: letter(rng) }),
    }
}

fn letter(rng: &mut Rng) -> Letter {
    let (client, serial) = (PublisherId(number(rng)), number(rng));
    match rng.u8(..7) {
        0 => Letter::Call(client, call(rng)),
        1 => Letter::Answer(client, serial, answer(rng)),
        2 => Letter::Tunnel(serial, Tunnelled::Open(client_hello(rng), join(rng))),
        3 => Letter::Tunnel(serial, Tunnelled::Request(to_broker(rng))),
        4 => Letter::Tunnel(serial, Tunnelled::Close),
        5 => Letter::Tunnel(serial, Tunnelled::Frames(blob(rng))),
        _ => Letter::Tunnel(serial, Tunnelled::Closed),
    }
}

fn position(rng: &mut Rng) -> Position {
    let cursors = list(rng, |rng| {
        let through = rng.bool().then(|| number(rng));
        (JournalId(number(rng)), Cursor { edge: text(rng), through, settled: rng.bool() })
    });
    Position {
        since_us: number(rng),
        forgotten_us: number(rng),
        cursors: cursors.into_iter().collect(),
    }
}

fn handover(rng: &mut Rng) -> Handover {
    Handover { journal: JournalId(number(rng)), through: number(rng), time_us: number(rng) }
}

fn list<T>(rng: &mut Rng, mut item: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.u8(..4)).map(|_| item(rng)).collect()
}

fn blob(rng: &mut Rng) -> Blob {
    Blob(list(rng, |rng| rng.u8(..)).into())
}

fn text(rng: &mut Rng) -> Text {
    String::from_iter(list(rng, |rng| rng.char(..))).into()
}

/// Of any width, since the encodings of numbers differ by it.
fn number(rng: &mut Rng) -> u64 {
    rng.u64(..) >> rng.u32(..64)
}
