//! What the application asks through a session, and waits to have answered.

use std::task::{Poll, Waker};

use bfsiena_model::Filter;
use bfsiena_wire::{Answer, Blob, Call, ReplyAddress, Text, ToBroker};
use bytes::Bytes;

use super::{Session, Waiters, outbox};
use crate::Error;

/// Replies are refused while this much waits for the socket.
const MAX_REPLY_BYTES: usize = 64 << 20;

/// A call, an advertisement or a request, until nobody waits for it.
pub struct Pending {
    /// What to send again on a new connection.
    pub message: Option<Box<ToBroker>>,
    pub is_request: bool,
    pub outcome: Option<Result<Answer, Error>>,
    waiters: Waiters,
}

impl Session {
    /// Declares a filter that later events satisfy, and returns the number of the call.
    pub fn advertise(&mut self, filter: Filter) -> u64 {
        let call = self.next_id();
        let message = self.publisher.advertise(call, filter);
        self.begin_call(call, Some(&message), None)
    }

    /// Asks something of a broker, by default its own, and returns the number of the call.
    pub fn call(&mut self, at: Option<&str>, method: &str, argument: &str) -> u64 {
        let (number, at) = (self.next_id(), at.map(Text::from));
        let (method, argument) = (method.into(), argument.into());
        let message = ToBroker::Call(Call { number, at, method, argument, ..Call::default() });
        self.begin_call(number, Some(&message), Some(message.clone()))
    }

    /// Waits for a broker, and returns the address for the reply to a new request.
    pub fn poll_request(&mut self, waker: &Waker) -> Poll<Result<ReplyAddress, Error>> {
        self.failure()?;
        let home = self.connection.as_ref().and_then(|c| c.broker.as_ref()).map(|&(id, _)| id);
        let address = home.map(|home| {
            let call = self.next_id();
            Ok(ReplyAddress {
                home,
                client: self.hello.publisher(),
                call: self.begin_call(call, None, None),
            })
        });
        self.publishers.until(address, waker)
    }

    /// Sends a reply. It is not kept for another connection: its requester has a deadline.
    pub fn reply(&mut self, to: ReplyAddress, record: &[u8]) -> Result<(), Error> {
        self.failure()?;
        let Some(outbox) = outbox(&mut self.connection) else { return Err(self.unreachable()) };
        if outbox.len() > MAX_REPLY_BYTES {
            return Err(Error::Refused {
                reason: "the broker is not taking replies as fast as they come".into(),
            });
        }
        outbox.push(&ToBroker::Reply { to, event: Blob(Bytes::copy_from_slice(record)) });
        Ok(())
    }

    /// Waits for the answer to a call.
    pub fn poll_answer(&mut self, call: u64, waker: &Waker) -> Poll<Result<Answer, Error>> {
        let Some(call) = self.calls.get_mut(&call) else { return Poll::Ready(Err(Error::Closed)) };
        call.waiters.until(call.outcome.clone(), waker)
    }

    /// Nobody waits for a call any longer.
    pub fn forget_call(&mut self, call: u64) {
        self.calls.remove(&call);
    }

    fn begin_call(
        &mut self,
        number: u64,
        message: Option<&ToBroker>,
        again: Option<ToBroker>,
    ) -> u64 {
        if let Some((outbox, message)) = outbox(&mut self.connection).zip(message) {
            outbox.push(message);
        }
        let outcome = self.ended.clone().map(Err);
        self.calls.insert(
            number,
            Pending {
                message: again.map(Box::new),
                is_request: message.is_none(),
                outcome,
                waiters: Waiters::default(),
            },
        );
        number
    }
}

impl Pending {
    pub fn end(&mut self, outcome: Result<Answer, Error>, due: &mut Waiters) {
        self.outcome.get_or_insert(outcome);
        self.waiters.release(due);
    }
}
