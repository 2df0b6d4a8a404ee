//! Replies reach their requester and nobody else, and `NoResponders` is true.

use std::time::Duration;

use bfsiena_client::Event;
use bfsiena_wire::{Answer, Blob};

use super::{access, is_at_peace, is_owed, witnesses};
use crate::app::{App, Asked, Question, REQUEST_DEADLINE};
use crate::tally::{Count, Tally};
use crate::world::World;

/// No way through a network at peace takes longer.
const LONGEST_WAY: Duration = Duration::from_secs(3);

pub fn check(world: &World, tally: &mut Tally) {
    for app in &world.apps {
        for asked in &app.asked {
            let Question::Request(number) = asked.question else { continue };
            match &asked.answer {
                Some((Answer::Event(Blob(record)), at)) => {
                    let reply = Event::from_record(record.clone(), None);
                    check_reply(world, (app, number), &reply, *at);
                    tally.add(Count::Replies, 1);
                }
                Some((Answer::NoResponders, at)) => {
                    check_unwanted(world, (app, number), *at);
                    tally.add(Count::NoResponders, 1);
                }
                Some((other, _)) => panic!("wrong reply: app {} got {other:?}", app.index),
                None => check_unanswered(world, (app, number), asked),
            }
        }
    }
}

fn check_reply(world: &World, (app, number): (&App, usize), reply: &Event, at: Duration) {
    let read = |name| reply.get(name).and_then(|value| value.as_u64()).unwrap() as usize;
    let replier = &world.apps[read("replier")];
    let sent = &replier.replies[read("reply")];
    assert!(
        sent.to == (app.index, number),
        "wrong reply: app {} got {reply} for its request {number}",
        app.index
    );
    assert!(
        access::may_publish(replier, sent.at..at, reply)
            && access::may_receive(app, sent.at..at, reply),
        "beyond the rules: app {} got the reply {reply}",
        app.index
    );
}

/// During a fault, the edge may not know of a subscription.
fn check_unwanted(world: &World, (app, number): (&App, usize), told_at: Duration) {
    let request = &app.published[number];
    for who in witnesses(world).filter(|_| is_at_peace(world, request.at)) {
        assert!(
            who.subscription.life.end <= told_at || !is_owed(world, who, app, request),
            "wrong reply: request {number} of app {} had no responders, yet {who} matches it",
            app.index
        );
    }
}

/// A reply is lost only by a fault.
fn check_unanswered(world: &World, (app, number): (&App, usize), asked: &Asked) {
    for replier in world.apps.iter().filter(|_| is_at_peace(world, asked.at)) {
        for reply in replier.replies.iter().filter(|reply| reply.to == (app.index, number)) {
            let way = reply.at..reply.at + LONGEST_WAY;
            assert!(
                way.end > world.now.min(asked.at + REQUEST_DEADLINE)
                    || !access::may_publish(replier, way.clone(), &reply.event)
                    || !access::may_receive(app, way, &reply.event),
                "lost reply: app {} never got {}, sent at {:?}",
                app.index,
                reply.event,
                reply.at
            );
        }
    }
}
