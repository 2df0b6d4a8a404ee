//! Random frames. `event_bytes` bounds the size of their events.

use std::sync::Arc;

use bfsiena_model::{Event, Origin};
use fastrand::Rng;

use super::{write, written};
use crate::frame::kind;
use crate::*;

pub const KINDS: u8 = 7;

/// A greeting, and then every kind of frame.
pub fn stream(rng: &mut Rng, event_bytes: usize) -> (Vec<Frame>, Vec<u8>) {
    let mut kinds: Vec<_> = (0..KINDS).chain(0..KINDS).collect();
    rng.shuffle(&mut kinds[1..]);
    let mut frames: Vec<_> = kinds.into_iter().map(|kind| frame(rng, kind, event_bytes)).collect();
    // After these, only another greeting may come.
    while matches!(frames[0], Frame::Greeting(Greeting::Knock | Greeting::Challenge(_))) {
        frames[0] = frame(rng, kind::GREETING, event_bytes);
    }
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

pub fn frame(rng: &mut Rng, kind: u8, event_bytes: usize) -> Frame {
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

pub fn batch(header: BatchHeader, excerpt: Option<Excerpt>) -> Frame {
    let frame_bytes =
        written(|out| header.encode(excerpt.as_ref().map(Excerpt::select), out)).len();
    Frame::Batch(Batch { header, excerpt, frame_bytes })
}

pub fn way(rng: &mut Rng) -> Way {
    if rng.bool() {
        let [first, last] = [(); 2].map(|()| rng.bool());
        let lost = [None, Some(GapCause::Evicted), Some(GapCause::Damaged)][rng.usize(..3)];
        let (home, replay, hops) = (BrokerId(number(rng)), number(rng), rng.u32(..));
        return Way::Replay(Replayed { home, replay, hops, first, last, lost });
    }
    let stamps = [Stamps::None, Stamps::Homes, Stamps::Predicates { digest: number(rng) }];
    let (stamps, except) = (stamps[rng.usize(..3)], list(rng, |rng| BrokerId(number(rng))));
    Way::Live(Live { tree: TreeId(number(rng)), report: rng.bool(), stamps, except })
}

pub fn excerpt(rng: &mut Rng, event_bytes: usize) -> Excerpt {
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
    let source = Source { origin, offset, resent, is_companion: rng.bool(), handovers };
    Excerpt { source, runs: runs.into(), labels: labels.into(), records: records.into() }
}

fn greeting(rng: &mut Rng) -> Greeting {
    let (id, name, network) = (BrokerId(number(rng)), text(rng), text(rng));
    let (cost, born, window_bytes) = (rng.u32(..), number(rng), number(rng));
    let challenge = rng.u128(..).to_le_bytes();
    let proof = rng.bool().then(|| Proof { challenge, tag: [rng.u8(..); 32] });
    let (user, status) = (rng.bool().then(|| text(rng)), rng.bool());
    let grant = Grant { publish: user.clone(), user, status, deploy: rng.bool(), hold: rng.bool() };
    match rng.u8(..7) {
        4 => Greeting::Denied { reason: name },
        5 => Greeting::Knock,
        6 => Greeting::Challenge(challenge),
        0 => Greeting::Client(client_hello(rng)),
        1 => Greeting::Broker(BrokerHello { id, name, network, cost, born, window_bytes, proof }),
        2 => Greeting::Welcome { id, name, grant },
        _ => Greeting::Close { reason: name },
    }
}

fn client_hello(rng: &mut Rng) -> ClientHello {
    let (name, secret) = (text(rng), rng.u128(..).to_le_bytes());
    let login = rng.bool().then(|| Login::Password(text(rng), Secret::from(&*text(rng))));
    let mandate = rng.bool().then(|| Mandate::Visitor(rng.bool().then(|| blob(rng))));
    ClientHello { name, secret, may_be_held: rng.bool(), login, mandate }
}

fn to_broker(rng: &mut Rng) -> ToBroker {
    let subscription = SubscriptionId(number(rng));
    match rng.u8(..14) {
        0 => ToBroker::Heartbeat,
        12 => ToBroker::Work(Box::new(work(rng))),
        13 => {
            let limit = rng.bool().then(|| number(rng));
            ToBroker::Amend(Box::new(Amendment { change: change(rng), limit }))
        }
        11 => {
            let (serial, done, failed) = (number(rng), list(rng, span), list(rng, span));
            let epoch = rng.bool().then(|| number(rng));
            ToBroker::Acknowledge(Box::new(Acknowledge {
                subscription,
                serial,
                done,
                failed,
                epoch,
            }))
        }
        1 => ToBroker::Flush,
        2 => ToBroker::Advertise { call: number(rng), filter: text(rng), from: number(rng) },
        3 => ToBroker::Subscribe(subscribe(rng)),
        4 => ToBroker::Change(change(rng)),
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

fn change(rng: &mut Rng) -> Change {
    Change {
        subscription: SubscriptionId(number(rng)),
        filters: list(rng, |rng| (number(rng), rng.bool().then(|| text(rng)))),
        round: rng.bool().then(|| round(rng)),
    }
}

fn work(rng: &mut Rng) -> Work {
    Work {
        subscription: SubscriptionId(number(rng)),
        serial: rng.bool().then(|| number(rng)),
        done: list(rng, span),
        begun: list(rng, span),
        failed: list(rng, |rng| Rejection {
            event: span(rng).first,
            pause_ms: rng.bool().then(|| number(rng)),
            reason: rng.bool().then(|| text(rng)),
        }),
        extended: list(rng, span),
        epoch: rng.bool().then(|| number(rng)),
        stand: rng.bool().then(|| Stand {
            number: number(rng),
            holding: list(rng, span),
            deadline_ms: number(rng),
            retry_after_ms: number(rng),
        }),
        wanted: rng.u32(..),
    }
}

fn span(rng: &mut Rng) -> Span {
    Span { first: (PublisherId(number(rng)), number(rng)), count: rng.u32(..) }
}

fn subscribe(rng: &mut Rng) -> Subscribe {
    Subscribe {
        subscription: SubscriptionId(number(rng)),
        labelled: rng.bool(),
        snapshot: rng.bool(),
        policy: [Policy::Wait, Policy::Drop, Policy::Latest][rng.usize(..3)],
        key: rng.bool().then(|| text(rng)),
        buffer_bytes: number(rng),
        received: number(rng),
        read: number(rng),
        resume: rng.bool().then(|| position(rng)),
        datagrams: rng.bool(),
        watermarks: rng.bool(),
        holds: rng.bool(),
        sight: sight(rng),
    }
}

fn join(rng: &mut Rng) -> Box<Join> {
    let (settings, group, filter) = (subscribe(rng), group(rng), text(rng));
    let (max_failures, home) = (rng.bool().then(|| rng.u32(..)), rng.bool().then(|| text(rng)));
    Box::new(Join {
        settings,
        group,
        filter,
        replace: rng.bool(),
        round: round(rng),
        max_failures,
        home,
    })
}

fn group(rng: &mut Rng) -> GroupId {
    GroupId { scope: text(rng), name: text(rng), is_durable: rng.bool() }
}

fn round(rng: &mut Rng) -> Round {
    Round { number: number(rng), deadline_ms: rng.u32(..) }
}

fn call(rng: &mut Rng) -> Call {
    let at = rng.bool().then(|| text(rng));
    let caller = Caller { user: text(rng), sight: sight(rng), status: rng.bool() };
    Call { number: number(rng), at, method: text(rng), argument: text(rng), caller }
}

fn sight(rng: &mut Rng) -> Sight {
    [Sight::Everything, Sight::Public, Sight::Only(text(rng))][rng.usize(..3)].clone()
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
    match rng.u8(..5) {
        4 => Answer::Page(Box::new(Page {
            rules: list(rng, |rng| (text(rng), text(rng))),
            cut: list(rng, |rng| (JournalId(number(rng)), number(rng))),
            loss: rng.bool().then_some(GapCause::NotKept),
            rows: blob(rng),
            next: rng.bool().then(|| Bookmark { cut: number(rng), from: rng.u128(..) }),
        })),
        0 => Answer::Json(text(rng)),
        1 => Answer::Event(blob(rng)),
        2 => Answer::NoResponders,
        _ => Answer::Refused(text(rng)),
    }
}

fn update(rng: &mut Rng) -> Update {
    use GapCause::*;
    let perhaps = rng.bool().then(|| text(rng));
    match rng.u8(..22) {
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
        7 => Update::Joined { epoch: number(rng), home: text(rng) },
        14 => Update::Saved { serial: number(rng), failure: perhaps },
        8 => Update::Epoch(number(rng)),
        9 => Update::Assigned {
            slots: list(rng, |rng| rng.u16(..GROUP_SLOTS)),
            is_handover: rng.bool(),
        },
        10 => Update::Redefined { filter: text(rng), key: perhaps },
        11 => Update::Rejoin,
        12 => Update::Watermarks(list(rng, |rng| (PublisherId(number(rng)), watermark(rng)))),
        13 => Update::Delayed(list(rng, |rng| JournalId(number(rng)))),
        15 => Update::Stood(number(rng)),
        16 => Update::Attempt(rng.u32(..)),
        17 => Update::Revoked(list(rng, span)),
        18 => Update::Recalled,
        19 => Update::Amended,
        20 => Update::HandedOver(position(rng)),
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
            let earlier = vec![Era { id: JournalId(number(rng)), end: number(rng) }];
            let (id, opened_us, is_stored) = (journal, number(rng), rng.bool());
            let journal = Some(JournalRecord { id, opened_us, end: None, is_stored, earlier });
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
    match rng.u8(..6) {
        0 => Entry::Filter(text(rng)),
        1 => Entry::Advertisement(text(rng)),
        2 => Entry::Holds,
        3 => Entry::Folder(number(rng)),
        4 => Entry::Missing(group(rng)),
        _ => Entry::Claim { group: group(rng), born: number(rng) },
    }
}

fn routed(rng: &mut Rng) -> Routed {
    let (journal, tree) = (JournalId(number(rng)), TreeId(number(rng)));
    let [a, b, c] = [(); 3].map(|()| number(rng));
    let perhaps = rng.bool().then(|| text(rng));
    match rng.u8(..9) {
        0 => {
            let (head, watermarks) = (rng.bool().then_some((journal, b)), list(rng, declared));
            Routed::Ack { version: a, head, own_version: c, watermarks }
        }
        1 => Routed::RemindAck,
        2 => {
            let from =
                [ReplayFrom::After(a), ReplayFrom::Time { unix_us: a, age_us: b }][rng.usize(..2)];
            let purpose = if rng.bool() {
                Purpose::Repair
            } else {
                Purpose::CatchUp { filter: perhaps, watermarks: rng.bool() }
            };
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
            let paces = list(rng, |rng| Pace {
                publisher: PublisherId(number(rng)),
                held_by: rng.bool().then(|| text(rng)),
            });
            let repair = rng.bool().then_some((b, c));
            Routed::Report(Report { journal, through: a, paces, repair })
        }
        4 => Routed::Post(Post::Query { series: a, first: b, next: c }),
        5 => Routed::Post(Post::Receipt { series: a, due: b, resend: rng.bool() }),
        _ => Routed::Post(Post::Letter { series: a, first: b, number: c, letter: letter(rng) }),
    }
}

fn letter(rng: &mut Rng) -> Letter {
    let (client, serial) = (PublisherId(number(rng)), number(rng));
    match rng.u8(..8) {
        7 => Letter::Rows(JournalId(serial), blob(rng)),
        0 => Letter::Call(client, call(rng)),
        1 => Letter::Answer(client, serial, answer(rng)),
        2 => Letter::Tunnel(serial, Tunnelled::Open(client_hello(rng), rng.u8(..), join(rng))),
        3 => Letter::Tunnel(serial, Tunnelled::Request(to_broker(rng))),
        4 => Letter::Tunnel(serial, Tunnelled::Close),
        5 => Letter::Tunnel(serial, Tunnelled::Frames(blob(rng))),
        _ => Letter::Tunnel(serial, Tunnelled::Closed),
    }
}

fn position(rng: &mut Rng) -> Position {
    let cursors = list(rng, |rng| {
        let through = rng.bool().then(|| number(rng));
        (
            JournalId(number(rng)),
            Cursor { edge: text(rng), through, settled: rng.bool(), is_stored: rng.bool() },
        )
    });
    Position {
        since_us: number(rng),
        forgotten_us: number(rng),
        cursors: cursors.into_iter().collect(),
    }
}

pub fn watermark(rng: &mut Rng) -> Watermark {
    Watermark { time_us: rng.bool().then(|| rng.i64(..) >> rng.u32(..64)), via: list(rng, text) }
}

fn declared(rng: &mut Rng) -> Declared {
    let (publisher, watermark) = (PublisherId(number(rng)), watermark(rng));
    Declared { publisher, watermark, handovers: list(rng, handover) }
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
