//! A connection that breaks the protocol is closed with a reason, and no other is affected.

use std::collections::VecDeque;
use std::time::Duration;

use bfsiena_broker::Broker;
use bfsiena_client::{Event, GapCause, Notice};
use bfsiena_transport::{Reader, Writer};
use bfsiena_wire::{
    BrokerHello, BrokerId, Change, ClientHello, Decoder, Frame, Greeting, Handover, LinkMessage,
    MAX_CHANGE_FILTERS, MAX_FRAME_BYTES, MAX_GREETING_BYTES, Message, Outbox, Publish,
    SubscriptionId, ToBroker, ToClient,
};
use bytes::{Bytes, BytesMut};

use crate::brokers::{chain, chain_with, client, link, status};
use crate::events::{expect, expect_only, next_event, next_notice, publish, subscribe};
use crate::waiting::soon;

const PREAMBLE: &[u8] = b"bfsiena\x01\x02";

#[tokio::test]
async fn a_bad_opening_closes_only_its_connection() {
    let oversized = (MAX_GREETING_BYTES as u32 + 1).to_le_bytes();
    let welcome =
        Greeting::Welcome { id: BrokerId(1), name: "x".into(), grant: Default::default() };
    expect_refusals(vec![
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "does not speak the bfsiena protocol"),
        ([b"bfsiena\x01\x09", &control(&Greeting::Knock)[..]].concat(), "and the other 9; linked"),
        (b"bfsiena\x07\x09".to_vec(), "versions 7 to 9"),
        ([PREAMBLE, &oversized].concat(), "the limit is"),
        ([PREAMBLE, &control(&ToBroker::Heartbeat)].concat(), "out of place"),
        ([PREAMBLE, &events(&record(0), Vec::new())].concat(), "out of place"),
        ([PREAMBLE, &control(&welcome)].concat(), "out of place"),
    ])
    .await;
}

#[tokio::test]
async fn a_bad_frame_from_a_client_closes_only_its_connection() {
    let after_hello = |frame: &[u8]| [&client_opening(), frame].concat();
    let good_then = |bad: &[u8]| after_hello(&events(&[&record(99), bad].concat(), Vec::new()));
    let credit = LinkMessage::Credit { batch_bytes: 0, table_weight: 0 };
    expect_refusals(vec![
        (after_hello(&(MAX_FRAME_BYTES as u32 + 1).to_le_bytes()), "the limit is"),
        (after_hello(&[0, 0, 0, 0]), "malformed frame"),
        (after_hello(&[1, 0, 0, 0, 200]), "unknown kind"),
        (after_hello(&[2, 0, 0, 0, ToBroker::KIND, 200]), "malformed control message"),
        (after_hello(&client_opening()[PREAMBLE.len()..]), "out of place"),
        (after_hello(&control(&ToClient::Heartbeat)), "out of place"),
        (after_hello(&control(&credit)), "out of place"),
        (good_then(&[5, 0]), "cut short"),
        (good_then(&[5, 0, 2, 1, b'n', 99]), "malformed event"),
    ])
    .await;
}

#[tokio::test]
async fn a_bad_frame_from_a_peer_closes_only_its_link() {
    let after_hello = |id: u64, frame: &[u8]| {
        let (name, network) = (format!("peer-{id}").into(), "default".into());
        let hello = BrokerHello {
            id: BrokerId(id),
            name,
            network,
            cost: 1,
            born: 1,
            window_bytes: 1 << 20,
            proof: None,
        };
        [PREAMBLE, &control(&Greeting::Broker(hello)), frame].concat()
    };
    expect_refusals(vec![
        (after_hello(1, &u32::MAX.to_le_bytes()), "the limit is"),
        (after_hello(2, &[2, 0, 0, 0, LinkMessage::KIND, 200]), "malformed control message"),
        (after_hello(3, &control(&ToBroker::Heartbeat)), "out of place"),
        (after_hello(4, &events(&record(99), Vec::new())), "out of place"),
    ])
    .await;
}

#[tokio::test]
async fn a_handover_that_can_never_be_met_ends_in_a_gap_and_the_events_behind_it() {
    let [a, b] = chain_with(|_, config| config.give_up_after = Duration::from_millis(500)).await;
    let mut subscription = subscribe(&client(&b).await, "TRUE").await;
    let opening = |n, handovers| {
        [client_opening(), events(&record(n), handovers), control(&ToBroker::Flush)].concat()
    };
    let reached = RawConnection::open(&a, opening(0, Vec::new())).await.confirmation().await;
    expect(&mut subscription, [0]).await;

    let beyond_the_head = Handover { through: u64::MAX, ..reached };
    RawConnection::open(&b, opening(1, vec![beyond_the_head])).await.confirmation().await;
    publish(&client(&b).await, 2..3).await;
    let Notice::Gap(gap) = next_notice(&mut subscription).await else { panic!("no gap") };
    assert_eq!(gap.cause, GapCause::BrokerLost);
    expect_only(subscription, 1..3).await;
}

#[tokio::test]
async fn a_client_cannot_assume_the_publisher_id_of_another() {
    let [a] = chain().await;
    let (publisher, mut subscription) =
        (client(&a).await, subscribe(&client(&a).await, "TRUE").await);
    publish(&publisher, 0..1).await;
    let id = next_event(&mut subscription).await.publisher().unwrap();

    // Under that id, the second of these would take the number of the publisher's next event.
    let secret = (u128::from(id.0) << 64 | u128::from(id.0)).to_le_bytes();
    let records = [record(1), record(2)].concat();
    let _other =
        RawConnection::open(&a, [opening_with(secret), events(&records, Vec::new())].concat())
            .await;
    assert_ne!(next_event(&mut subscription).await.publisher(), Some(id));
    publish(&publisher, 3..4).await;
    expect_only(subscription, 2..4).await;
}

#[tokio::test]
async fn an_oversized_change_closes_only_its_connection() {
    let change = |filters| {
        let change = Change { subscription: SubscriptionId(1), filters, round: None };
        [client_opening(), control(&ToBroker::Change(change))].concat()
    };
    let long = (0, Some(" ".repeat(1 << 20).into()));
    expect_refusals(vec![
        (change(vec![(0, None); MAX_CHANGE_FILTERS + 1]), "too large"),
        (change(vec![long; 3]), "too large"),
    ])
    .await;
}

/// Each input goes on a connection of its own, to a broker that carries events meanwhile.
async fn expect_refusals(cases: Vec<(Vec<u8>, &str)>) {
    let [a, b] = chain().await;
    let (publisher, subscriber) = (client(&a).await, client(&b).await);
    let (mut changes, mut subscription) =
        (subscriber.state_changes(), subscribe(&subscriber, "TRUE").await);
    for (n, (input, expected)) in (0..).zip(cases) {
        let reason = RawConnection::open(&b, input).await.reason_for_closing().await;
        assert!(reason.contains(expected), "case {n}: {reason}");
        publish(&publisher, n..n + 1).await;
        expect(&mut subscription, [n]).await;
    }
    expect_only(subscription, []).await;
    assert_eq!(link(&status(&b).await, "a").reason, None);
    tokio::select! {
        biased;
        change = changes.next() => panic!("a bystander's connection changed to {change:?}"),
        () = async {} => {}
    }
}

struct RawConnection {
    reader: Reader,
    _writer: Writer,
    decoder: Decoder,
    input: BytesMut,
}

impl RawConnection {
    async fn open(broker: &Broker, bytes: Vec<u8>) -> Self {
        let stream = bfsiena_transport::connect(&broker.in_process()).await.unwrap();
        let (reader, mut writer) = stream.split();
        writer.write(&mut VecDeque::from([bytes.into()])).await.unwrap();
        Self { reader, _writer: writer, decoder: Decoder::default(), input: BytesMut::new() }
    }

    async fn next(&mut self) -> Option<Frame> {
        loop {
            if let Some(frame) = self.decoder.next(&mut self.input).unwrap() {
                return Some(frame);
            } else if soon(self.reader.read(&mut self.input)).await.unwrap() == 0 {
                return None;
            }
        }
    }

    async fn reason_for_closing(mut self) -> String {
        loop {
            if let Frame::Greeting(Greeting::Close { reason }) = self.next().await.unwrap() {
                assert_eq!(self.next().await, None);
                return reason.to_string();
            }
        }
    }

    async fn confirmation(mut self) -> Handover {
        loop {
            if let Frame::ToClient(ToClient::Confirm { number: 1, reached }) =
                self.next().await.unwrap()
            {
                return reached;
            }
        }
    }
}

fn client_opening() -> Vec<u8> {
    opening_with(fastrand::u128(..).to_le_bytes())
}

fn opening_with(secret: [u8; 16]) -> Vec<u8> {
    let hello = ClientHello { name: "raw".into(), secret, may_be_held: true, ..Default::default() };
    [PREAMBLE, &control(&Greeting::Client(hello))].concat()
}

fn record(n: u64) -> Vec<u8> {
    Event::from_json(&format!(r#"{{"n":{n}}}"#)).unwrap().view().record().to_vec()
}

fn events(records: &[u8], handovers: Vec<Handover>) -> Vec<u8> {
    let records = Bytes::copy_from_slice(records);
    encoded(|out| Publish { first: 1, resent: false, handovers, records }.encode(out))
}

fn control(message: &impl Message) -> Vec<u8> {
    encoded(|out| out.push(message))
}

fn encoded(write: impl FnOnce(&mut Outbox)) -> Vec<u8> {
    let (mut out, mut chunks) = (Outbox::default(), VecDeque::new());
    write(&mut out);
    out.drain_into(&mut chunks);
    chunks.into_iter().flatten().collect()
}
