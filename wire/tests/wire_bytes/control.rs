//! Samples of the control messages. Every option is set, and every list has an element.

use std::sync::Arc;

use bfsiena_wire::status::LinkState;
use bfsiena_wire::*;

use crate::data::HANDOVER;
use crate::listing::Listing;

const HOME: BrokerId = BrokerId(31);
const JOURNAL: JournalId = JournalId(32);
const PUBLISHER: PublisherId = PublisherId(33);
const SUBSCRIPTION: SubscriptionId = SubscriptionId(34);
const ROUND: Round = Round { number: 35, deadline_ms: 5_000 };
const BOOKMARK: Bookmark = Bookmark { cut: 36, from: 1 << 100 };

pub fn list(listing: &mut Listing) {
    greetings(listing);
    to_broker(listing);
    to_client(listing);
    updates(listing);
    links(listing);
    routed(listing);
    letters(listing);
    listing.json(&[PageRequest::First("x > 1".into()), PageRequest::Next(BOOKMARK)]);
    listing.json(&[LinkState::Active, LinkState::Standby, LinkState::Down]);
}

fn greetings(listing: &mut Listing) {
    let (user, publish) = (Some("user".into()), Some("x > 1".into()));
    let grant = Grant { user, publish, status: true, deploy: false, hold: true };
    let broker = BrokerHello {
        id: HOME,
        name: "name".into(),
        network: "network".into(),
        cost: 1,
        born: 1 << 50,
        window_bytes: 4 << 20,
        proof: Some(Proof { challenge: [2; 16], tag: [3; 32] }),
    };
    listing.frames(
        Frame::Greeting,
        &[
            Greeting::Client(hello()),
            Greeting::Broker(broker),
            Greeting::Welcome { id: HOME, name: "name".into(), grant },
            Greeting::Close { reason: "reason".into() },
            Greeting::Denied { reason: "reason".into() },
            Greeting::Knock,
            Greeting::Challenge([2; 16]),
        ],
    );
    let greet = |hello| Frame::Greeting(Greeting::Client(hello));
    listing.frames(
        |login| greet(ClientHello { login: Some(login), ..hello() }),
        &[Login::Token("token".into()), Login::Password("user".into(), "password".into())],
    );
    listing.frames(
        |mandate| greet(ClientHello { mandate: Some(mandate), ..hello() }),
        &[Mandate::Visitor(Some(blob())), Mandate::Deputy("user".into()), Mandate::Outsider],
    );
}

fn to_broker(listing: &mut Listing) {
    let subscription = SUBSCRIPTION;
    let (done, failed) = (vec![span(3)], vec![span(7)]);
    let acknowledge = Acknowledge { subscription, serial: 1, done, failed, epoch: Some(4) };
    let filters = vec![(1, Some("x > 1".into()))];
    let change = Change { subscription, filters, round: Some(ROUND) };
    let to = ReplyAddress { home: HOME, client: PUBLISHER, call: 1 };
    listing.frames(
        Frame::ToBroker,
        &[
            ToBroker::Heartbeat,
            ToBroker::Flush,
            ToBroker::Advertise { call: 1, filter: "x > 1".into(), from: 2 },
            ToBroker::Subscribe(subscribe()),
            ToBroker::Change(change.clone()),
            ToBroker::Read { subscription, weight: 300 },
            ToBroker::Drain(subscription),
            ToBroker::Unsubscribe(subscription),
            ToBroker::Join(join()),
            ToBroker::Call(call()),
            ToBroker::Reply { to, event: blob() },
            ToBroker::Acknowledge(Box::new(acknowledge)),
            ToBroker::Work(Box::new(work())),
            ToBroker::Amend(Box::new(Amendment { change, limit: Some(2) })),
        ],
    );
    let carry = |settings| Frame::ToBroker(ToBroker::Subscribe(settings));
    listing.frames(
        |policy| carry(Subscribe { policy, ..subscribe() }),
        &[Policy::Wait, Policy::Drop, Policy::Latest],
    );
    listing.frames(
        |sight| carry(Subscribe { sight, ..subscribe() }),
        &[Sight::Everything, Sight::Public, Sight::Only("x > 1".into())],
    );
}

fn to_client(listing: &mut Listing) {
    listing.frames(
        Frame::ToClient,
        &[
            ToClient::Heartbeat,
            ToClient::Confirm { number: 1, reached: HANDOVER },
            ToClient::Rejected { number: 1, reason: "reason".into() },
            ToClient::Answer { call: 1, answer: Answer::NoResponders },
            ToClient::Subscription(SUBSCRIPTION, Update::Unoffered),
            ToClient::Progress { cursors: vec![(JOURNAL, 1)], except: vec![SUBSCRIPTION] },
            ToClient::NotStored { number: 1, reason: "reason".into() },
        ],
    );
    let page = Page {
        rules: vec![("x > 1".into(), "key".into())],
        cut: vec![(JOURNAL, 2)],
        loss: Some(GapCause::NotKept),
        rows: blob(),
        next: Some(BOOKMARK),
    };
    listing.frames(
        |answer| Frame::ToClient(ToClient::Answer { call: 1, answer }),
        &[
            Answer::Json("null".into()),
            Answer::Event(blob()),
            Answer::NoResponders,
            Answer::Refused("reason".into()),
            Answer::Page(Box::new(page)),
            Answer::Forbidden("reason".into()),
        ],
    );
}

fn updates(listing: &mut Listing) {
    use GapCause::*;
    let carry = |update| Frame::ToClient(ToClient::Subscription(SUBSCRIPTION, update));
    let gap = |cause| Update::Gap(Gap { cause, edge: Some("edge".into()), missed: Some(2) });
    listing.frames(
        carry,
        &[
            Update::Ready { round: 1, unanswered: vec!["edge".into()] },
            Update::Refused { filter: 1, reason: "reason".into() },
            Update::Moved(position()),
            gap(Evicted),
            Update::Unreachable("edge".into()),
            Update::Reachable("edge".into()),
            Update::Unoffered,
            Update::Joined { epoch: 1, home: "home".into() },
            Update::Epoch(1),
            Update::Assigned { slots: vec![255], is_handover: true },
            Update::Redefined { filter: "x > 1".into(), key: Some("key".into()) },
            Update::Rejoin,
            Update::Closed(Some("reason".into())),
            Update::Mark(Tally { datagrams: 1, events: 2, weight: 3, fences: 4 }),
            Update::Watermarks(vec![(PUBLISHER, watermark())]),
            Update::Delayed(vec![JOURNAL]),
            Update::Saved { serial: 1, failure: Some("reason".into()) },
            Update::Stood(1),
            Update::Attempt(2),
            Update::Revoked(vec![span(3)]),
            Update::Recalled,
            Update::Amended,
            Update::HandedOver(position()),
        ],
    );
    listing.frames(
        |cause| carry(gap(cause)),
        &[
            Evicted,
            BrokerLost,
            Slow,
            MemberLost,
            GroupInterrupted,
            DatagramLost,
            Damaged,
            NotKept,
            Unanswered,
        ],
    );
}

fn links(listing: &mut Listing) {
    let earlier = vec![Era { id: JournalId(6), end: 7 }];
    let journal =
        JournalRecord { id: JOURNAL, opened_us: 4, end: Some(5), is_stored: true, earlier };
    let links = vec![LinkRecord { peer: BrokerId(9), cost: 2, born: 3, on_probation: true }];
    let record =
        Record { id: HOME, name: "name".into(), revision: 1, links, journal: Some(journal) };
    let table = |part| LinkMessage::Table { home: HOME, request: 1, part };
    let snapshot = |entry| TablePart::Snapshot {
        version: 2,
        first: true,
        last: false,
        entries: vec![(3, entry)],
    };
    listing.frames(
        Frame::Link,
        &[
            LinkMessage::Credit { batch_bytes: 1, table_weight: 2 },
            LinkMessage::Records(vec![(Arc::new(record), Some(8))]),
            LinkMessage::Want(vec![(HOME, Some(Want { request: 1, version: 2, exact: true }))]),
            table(snapshot(Entry::Holds)),
            route(Routed::RemindAck),
        ],
    );
    let added = vec![(3, Entry::Holds)];
    let delta = Delta { version: 2, added, removed: vec![4], acknowledge: true };
    listing.frames(
        |part| Frame::Link(table(part)),
        &[TablePart::Delta(Arc::new(delta)), snapshot(Entry::Holds)],
    );
    listing.frames(
        |entry| Frame::Link(table(snapshot(entry))),
        &[
            Entry::Filter("x > 1".into()),
            Entry::Advertisement("x > 1".into()),
            Entry::Holds,
            Entry::Claim { group: group(), born: 4 },
            Entry::Folder(4),
            Entry::Missing(group()),
        ],
    );
}

fn routed(listing: &mut Listing) {
    let carry = |message| Frame::Link(route(message));
    let replay = |from, purpose| {
        let (journal, tree) = (JOURNAL, TreeId(2));
        let request =
            ReplayRequest { journal, replay: 1, tree, version: 3, from, purpose, budget_bytes: 4 };
        Routed::Replay(request)
    };
    let watermarks =
        vec![Declared { publisher: PUBLISHER, watermark: watermark(), handovers: vec![HANDOVER] }];
    let paces = vec![Pace { publisher: PUBLISHER, held_by: Some("holder".into()) }];
    listing.frames(
        carry,
        &[
            Routed::Ack { version: 1, head: Some((JOURNAL, 2)), own_version: 3, watermarks },
            Routed::RemindAck,
            replay(ReplayFrom::After(5), Purpose::Repair),
            Routed::Report(Report { journal: JOURNAL, through: 1, paces, repair: Some((3, 4)) }),
            Routed::Post(Post::Query { series: 1, first: 2, next: 3 }),
        ],
    );
    listing.frames(
        |from| carry(replay(from, Purpose::Repair)),
        &[ReplayFrom::After(5), ReplayFrom::Time { unix_us: 5, age_us: 6 }],
    );
    listing.frames(
        |purpose| carry(replay(ReplayFrom::After(5), purpose)),
        &[Purpose::Repair, Purpose::CatchUp { filter: Some("x > 1".into()), watermarks: true }],
    );
}

fn letters(listing: &mut Listing) {
    let carry = |post| Frame::Link(route(Routed::Post(post)));
    let post = |letter| Post::Letter { series: 1, first: 2, number: 3, letter };
    listing.frames(
        carry,
        &[
            post(Letter::Tunnel(4, Tunnelled::Close)),
            Post::Query { series: 1, first: 2, next: 3 },
            Post::Receipt { series: 1, due: 2, resend: true },
        ],
    );
    listing.frames(
        |letter| carry(post(letter)),
        &[
            Letter::Tunnel(4, Tunnelled::Close),
            Letter::Call(PUBLISHER, call()),
            Letter::Answer(PUBLISHER, 4, Answer::NoResponders),
            Letter::Rows(JOURNAL, blob()),
        ],
    );
    listing.frames(
        |tunnelled| carry(post(Letter::Tunnel(4, tunnelled))),
        &[
            Tunnelled::Open(hello(), 2, join()),
            Tunnelled::Request(ToBroker::Flush),
            Tunnelled::Close,
            Tunnelled::Frames(blob()),
            Tunnelled::Closed,
        ],
    );
}

fn route(message: Routed) -> LinkMessage {
    LinkMessage::Routed { from: HOME, to: BrokerId(41), hops: 42, message }
}

fn hello() -> ClientHello {
    let (login, mandate) =
        (Some(Login::Token("token".into())), Some(Mandate::Deputy("user".into())));
    ClientHello { name: "name".into(), secret: [1; 16], may_be_held: true, login, mandate }
}

fn subscribe() -> Subscribe {
    Subscribe {
        subscription: SUBSCRIPTION,
        labelled: true,
        policy: Policy::Wait,
        key: Some("key".into()),
        buffer_bytes: 8 << 20,
        received: 2,
        read: 1,
        resume: Some(position()),
        datagrams: true,
        watermarks: false,
        snapshot: true,
        holds: false,
        sight: Sight::Public,
    }
}

fn position() -> Position {
    let cursor = Cursor { edge: "edge".into(), through: Some(5), settled: true, is_stored: false };
    Position { since_us: 3, forgotten_us: 4, cursors: [(JOURNAL, cursor)].into() }
}

fn join() -> Box<Join> {
    Box::new(Join {
        settings: subscribe(),
        group: group(),
        filter: "x > 1".into(),
        replace: true,
        round: ROUND,
        max_failures: Some(6),
        home: Some("home".into()),
    })
}

fn work() -> Work {
    let reason = Some("reason".into());
    let holding = vec![span(19)];
    Work {
        subscription: SUBSCRIPTION,
        serial: Some(1),
        done: vec![span(3)],
        begun: vec![span(7)],
        failed: vec![Rejection { event: (PUBLISHER, 11), pause_ms: Some(500), reason }],
        extended: vec![span(15)],
        epoch: Some(4),
        stand: Some(Stand { number: 5, holding, deadline_ms: 300_000, retry_after_ms: 1_000 }),
        wanted: 6,
    }
}

fn span(number: u64) -> Span {
    Span { first: (PUBLISHER, number), count: 2 }
}

fn group() -> GroupId {
    GroupId { scope: "scope".into(), name: "group".into(), is_durable: true }
}

fn call() -> Call {
    let caller = Caller { user: "user".into(), sight: Sight::Public, status: true };
    Call {
        number: 1,
        at: Some("at".into()),
        method: "status".into(),
        argument: "null".into(),
        caller,
    }
}

fn watermark() -> Watermark {
    Watermark { time_us: Some(-2), via: vec!["pipeline".into()] }
}

fn blob() -> Blob {
    Blob(vec![0xb1, 0x0b].into())
}
