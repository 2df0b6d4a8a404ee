//! The bytes that pin the encoding.

use bfsiena_model::{Event, Origin, Value};
use bytes::Bytes;

use super::generate::batch;
use super::{decode, encode, framed};
use crate::frame::LENGTH_BYTES;
use crate::*;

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
    let grant = Grant { user: Some("u".into()), status: true, ..Grant::default() };
    let welcome = Greeting::Welcome { id: BrokerId(7), name: "a".into(), grant };
    check(Frame::Greeting(welcome), &[b"\x00\x02\x07\x01a", b"\x01\x01u\x00\x01\x00\x00"]);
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
        lost: Some(GapCause::Evicted),
    };
    check(
        batch(header(Way::Replay(replayed)), None),
        &[&[5], &id(8), &[5, 9, 1], &id(12), &[3, 2, 5, 0]],
    );

    let (subscription, journal) = (SubscriptionId(1), JournalId(8));
    let delivery = Delivery { subscription, journal, through: 9, excerpt: golden_excerpt() };
    check(Frame::Delivery(delivery), &[&[6, 1], &id(8), &[9], excerpt]);
}

#[test]
fn golden_work() {
    let span = |number| Span { first: (PublisherId(7), number), count: 2 };
    let event = (PublisherId(7), 30);
    let work = Work {
        subscription: SubscriptionId(9),
        serial: Some(3),
        done: vec![span(10)],
        begun: vec![span(20)],
        failed: vec![Rejection { event, pause_ms: Some(4), reason: Some("no".into()) }],
        extended: vec![span(40)],
        epoch: None,
        stand: Some(Stand {
            number: 5,
            holding: vec![span(50)],
            deadline_ms: 6,
            retry_after_ms: 8,
        }),
        wanted: 100,
    };
    let golden: [&[u8]; 8] = [
        &[1, 12, 9, 1, 3],
        &[1, 7, 10, 2],
        &[1, 7, 20, 2],
        &[1, 7, 30, 1, 4, 1, 2, b'n', b'o'],
        &[1, 7, 40, 2],
        &[0],
        &[1, 5, 1, 7, 50, 2, 6, 8],
        &[100],
    ];
    assert_eq!(encode(&Frame::ToBroker(ToBroker::Work(Box::new(work)))), framed(&golden));
}

/// The first of SipHash-2-4's published test vectors.
#[test]
fn golden_publisher_id() {
    let secret = std::array::from_fn(|at| at as u8);
    let hello = ClientHello { name: "any".into(), secret, may_be_held: true, ..Default::default() };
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
fn golden_watermarks() {
    let record = |watermark: &Watermark| watermark.to_event().unwrap().view().record().to_vec();
    let head = &b"\x12\x06\x05topic\x8a$watermark\x0c\x07time_us\x03via"[..];
    let withdrawn = Watermark::default();
    assert_eq!(record(&withdrawn), [&[38], head, b"\x00\x0b\0\0\0\0"].concat());
    let declared = Watermark { time_us: Some(-2), via: vec!["p".into()] };
    assert_eq!(record(&declared), [&[41], head, b"\x03\xfe\x0b\x02\0\0\0\x81p"].concat());

    let told = |update| encode(&Frame::ToClient(ToClient::Subscription(SubscriptionId(9), update)));
    let latest = Update::Watermarks(vec![(PublisherId(7), declared)]);
    assert_eq!(told(latest), framed(&[&[2, 4, 9, 14, 1, 7, 1, 3, 1, 1, b'p']]));
    assert_eq!(told(Update::Delayed(vec![JournalId(8)])), framed(&[&[2, 4, 9, 15, 1, 8]]));
}

/// The sixth event of a journal, `{"x":7}`.
pub fn golden_excerpt() -> Excerpt {
    let origin = Origin { publisher: PublisherId(2), time_us: 3, user: Some("u".into()) };
    let records = Bytes::copy_from_slice(Event::from_json(r#"{"x":7}"#).unwrap().view().record());
    Excerpt {
        source: Source {
            origin,
            offset: 4,
            resent: false,
            is_companion: false,
            handovers: Vec::new(),
        },
        runs: [Run { first: 6, count: 1, bytes: 0..records.len(), label: 0..1 }].into(),
        labels: Bytes::from_static(&[0xaa]),
        records,
    }
}
