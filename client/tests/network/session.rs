//! The client's session, given frames in an order that a broker sends only in a race.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::Duration;

use bfsiena_client::Notice;
use bfsiena_client::session::Session;
use bfsiena_wire::{BrokerId, ClientHello, Greeting, Outbox, Subscribe, ToClient, Update};

#[test]
fn no_item_follows_a_failure() {
    let hello = ClientHello {
        name: "test".into(),
        secret: [0; 16],
        may_be_held: true,
        ..Default::default()
    };
    let mut session = Session::new(hello);
    session.connected();
    let (id, mut reader) = session.subscribe(Subscribe::default(), None, Duration::MAX);

    let (mut out, mut chunks) = (Outbox::with_preamble(), VecDeque::new());
    out.push(&Greeting::Welcome { id: BrokerId(1), name: "a".into(), grant: Default::default() });
    for update in [Update::Closed(Some("no".into())), Update::Unoffered, Update::Closed(None)] {
        out.push(&ToClient::Subscription(id, update));
    }
    out.drain_into(&mut chunks);
    session.receive(&mut chunks.into_iter().flatten().collect()).unwrap();

    let Poll::Ready(Some(item)) = session.poll_item(id, None) else { panic!("no item") };
    assert!(matches!(reader.begin(item), Some(Notice::Failed { .. })));
    assert!(matches!(session.poll_item(id, None), Poll::Ready(None)));
}

#[test]
fn the_agreed_version_lasts_as_long_as_its_connection() {
    let mut session = Session::new(ClientHello::default());
    for _ in 0..2 {
        session.connected();
        assert_eq!(session.version(), None);
        session.receive(&mut b"bfsiena\x01\xff"[..].into()).unwrap();
        assert_eq!(session.version(), Some(bfsiena_wire::VERSION));
        session.disconnected("cut".into());
        assert_eq!(session.version(), None);
    }
}
