//! What a session does with the frames and datagrams from its broker.

use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_wire::{Answer, BrokerId, Datagram, Frame, Greeting, SubscriptionId, Text, ToClient};
use bytes::{Bytes, BytesMut};

use super::merge::{Merge, Step};
use super::{Connection, Session, outbox};

impl Session {
    /// Takes the whole frames off the front of `input`. An error ends the connection.
    pub fn receive(&mut self, input: &mut BytesMut) -> Result<(), String> {
        while let Some(connection) = &mut self.connection {
            connection.unheard = Duration::ZERO;
            let is_admitted = connection.broker.is_some();
            match connection.decoder.next(input).map_err(|error| error.to_string())? {
                None => break,
                Some(Frame::Greeting(Greeting::Close { reason })) => return Err(reason.to_string()),
                Some(Frame::Greeting(Greeting::Denied { reason })) => {
                    return Err(self.denial.insert(reason).to_string());
                }
                Some(Frame::Greeting(Greeting::Welcome { id, name, grant })) if !is_admitted => {
                    let rule = grant.publish.as_ref().and_then(|rule| Filter::parse(rule).ok());
                    self.grant = (grant, rule);
                    self.admitted(id, name)
                }
                Some(Frame::ToClient(message)) => self.take(message),
                Some(Frame::Delivery(delivery)) => {
                    if let Some(subscriber) =
                        self.subscribers.get_mut(&delivery.subscription).filter(|s| !s.is_closed)
                    {
                        if let Some(merge) = &mut subscriber.merge {
                            // The mark that follows it will hand it on.
                            merge.push_stream(Step::Delivery(delivery));
                        } else {
                            let id = delivery.subscription;
                            subscriber.deliver(delivery);
                            self.with_work.extend(subscriber.has_work().then_some(id));
                            subscriber.reader.release(&mut self.due);
                        }
                    }
                }
                Some(_) => return Err("the broker sent a frame that is out of place".into()),
            }
        }
        Ok(())
    }

    /// Takes one datagram. An error ends the connection.
    pub fn receive_datagram(&mut self, bytes: &Bytes) -> Result<(), String> {
        let datagram = Datagram::decode(bytes).map_err(|error| error.to_string())?;
        let id = datagram.delivery.subscription;
        self.connection.iter_mut().for_each(|connection| connection.unheard = Duration::ZERO);
        let open = self.subscribers.get_mut(&id).filter(|s| !s.is_closed);
        if let Some(merge) = open.and_then(|subscriber| subscriber.merge.as_mut()) {
            merge.push_datagram(datagram);
            self.advance(id, None);
        }
        Ok(())
    }

    fn admitted(&mut self, id: BrokerId, name: Text) {
        let Some(Connection { outbox, broker, decoder, .. }) = &mut self.connection else { return };
        (*broker, self.offline.0) = (Some((id, name)), Duration::ZERO);
        self.publishers.release(&mut self.due);
        for subscriber in self.subscribers.values_mut() {
            subscriber.require(decoder.version());
            if subscriber.is_closed {
                subscriber.reader.release(&mut self.due);
                subscriber.waiters.release(&mut self.due);
            } else {
                subscriber.open(outbox);
            }
        }
        self.publisher.restart(outbox);
        let open = self.calls.values().filter(|call| call.outcome.is_none());
        open.filter_map(|call| call.message.as_deref()).for_each(|message| outbox.push(message));
    }

    fn take(&mut self, message: ToClient) {
        match message {
            ToClient::Heartbeat => {}
            ToClient::Confirm { number, reached } => {
                self.publisher.confirm(number, reached);
                self.publishers.release(&mut self.due);
            }
            ToClient::NotStored { number, reason } => {
                self.publisher.write_off(number, reason);
                self.publishers.release(&mut self.due);
            }
            ToClient::Rejected { number, reason } => self.publisher.reject(number, reason),
            ToClient::Answer { call, answer } => {
                if let Answer::Refused(_) = answer {
                    self.publisher.withdraw(call);
                }
                // Any subscriber can send a reply, but only to what is a request.
                let is_reply = matches!(answer, Answer::Event(_));
                if let Some(call) = self.calls.get_mut(&call).filter(|c| c.is_request || !is_reply)
                {
                    call.end(Ok(answer), &mut self.due);
                }
            }
            ToClient::Subscription(id, update) => {
                let Some(subscriber) = self.subscribers.get_mut(&id).filter(|s| !s.is_closed)
                else {
                    return;
                };
                match &mut subscriber.merge {
                    Some(merge) => merge.push_stream(Step::Update(update)),
                    None => return self.advance(id, Some(Step::Update(update))),
                }
                self.advance(id, None);
            }
            ToClient::Progress { cursors, except } => {
                let shared =
                    self.subscribers.iter_mut().filter(|(id, _)| except.binary_search(id).is_err());
                shared.for_each(|(_, subscriber)| subscriber.progress(&cursors));
                for subscriber in self.subscribers.values_mut().filter(|s| s.misses_brokers()) {
                    for &(journal, _) in &cursors {
                        if subscriber.note_reach(journal) {
                            subscriber.reader.release(&mut self.due);
                        }
                    }
                }
            }
        }
    }

    /// Gives a subscription `first`, and then whatever its merge has in order.
    fn advance(&mut self, id: SubscriptionId, mut first: Option<Step>) {
        let Some(subscriber) = self.subscribers.get_mut(&id) else { return };
        while !subscriber.is_closed
            && let Some(step) = first.take().or_else(|| subscriber.merge.as_mut()?.pop())
        {
            let is_news = subscriber.step(step);
            match outbox(&mut self.connection) {
                // What has arrived is the application's now, whether it reads it or not.
                Some(outbox) if subscriber.is_closed => {
                    let received = subscriber.inbox.received;
                    subscriber.leave(outbox, received)
                }
                Some(outbox) => {
                    subscriber.send_work(outbox, false);
                    subscriber.ask_to_drain(outbox)
                }
                None => {}
            }
            if is_news {
                subscriber.reader.release(&mut self.due);
                subscriber.waiters.release(&mut self.due);
            }
        }
    }

    pub(super) fn each_merge(&mut self, act: fn(&mut Merge)) {
        let mut merging = Vec::new();
        for (&id, subscriber) in &mut self.subscribers {
            if let Some(merge) = &mut subscriber.merge {
                act(merge);
                merging.push(id);
            }
        }
        merging.into_iter().for_each(|id| self.advance(id, None));
    }
}
