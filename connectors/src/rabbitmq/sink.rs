//! An exchange as a sink.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use bfsiena_stream::{BoxError, Monitor, ReportKind, Sink};
use lapin::options::ExchangeDeclareOptions;
use lapin::types::FieldTable;
use lapin::{Channel, Confirmation, ExchangeKind};
use serde::Serialize;

use super::RabbitMq;
use super::publishing::{Outgoing, publish};
use super::queue::Queue;
use super::server::{Fault, Line, PRECONDITION_FAILED, Server, name};
use crate::ids::Ids;
use crate::message;
use crate::outage::{NOT_OPEN, Reminder, sleep};

/// With these a full queue has about half a minute to make room.
const DEFAULT_RETRIES: u16 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const REFUSAL: &str = "refuses messages, and may be full";

/// From [`RabbitMq::queue_sink`] or [`RabbitMq::exchange_sink`]. It publishes persistent JSON
/// messages, and sends each again, under the same id, until the server confirms that a queue has it.
pub struct RabbitMqSink {
    settings: RabbitMq,
    route: Route,
    ids: Ids,
    open: Option<Open>,
}

#[derive(Clone, Debug)]
struct Route {
    /// The one without a name leads to the queue that the routing key names.
    exchange: String,
    routing_key: String,
    /// Of use only with the exchange without a name.
    queue: Queue,
    retries: u16,
    dead_letter_queue: String,
}

struct Open {
    route: Route,
    server: Server,
    session: Option<(Line, Channel)>,
    /// Retries have been in vain, and there are none until the exchange has taken a whole bundle.
    is_overflowing: bool,
    warnings: Reminder,
}

impl RabbitMqSink {
    pub(super) fn new(settings: RabbitMq, exchange: &str, routing_key: &str) -> Self {
        let route = Route {
            exchange: exchange.into(),
            routing_key: routing_key.into(),
            queue: Queue::new(routing_key, false),
            retries: DEFAULT_RETRIES,
            // The server keeps names that begin so for itself.
            dead_letter_queue: format!("{}.dead", exchange.trim_start_matches("amq.")),
        };
        Self { settings, route, ids: Ids::new(), open: None }
    }

    /// Makes a durable queue if there is none of its name. It is not for an exchange.
    #[must_use]
    pub fn declare(mut self) -> Self {
        self.route.queue.may_declare = true;
        self
    }

    /// Sets how often a message that one of an exchange's queues refuses is sent again: 6 times by
    /// default. Each time, the other queues get a copy.
    #[must_use]
    pub fn retries(mut self, retries: u16) -> Self {
        self.route.retries = retries;
        self
    }

    /// Sets where such a message goes after its retries: by default the exchange's name, less any
    /// `amq.`, with `.dead`. That queue is made when it is first needed.
    #[must_use]
    pub fn dead_letter_queue(mut self, queue: &str) -> Self {
        self.route.dead_letter_queue = queue.into();
        self
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let Route { exchange, routing_key, queue, dead_letter_queue, .. } = &self.route;
        if exchange.is_empty() && routing_key.is_empty() || dead_letter_queue.is_empty() {
            return Err("the queue or exchange needs a name".into());
        } else if queue.may_declare && !exchange.is_empty() {
            return Err("`declare` makes a queue, and no exchange".into());
        }
        name(exchange).and(name(routing_key)).and(name(dead_letter_queue)).map(drop)
    }
}

impl<T: Serialize + 'static> Sink<T> for RabbitMqSink {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        self.check()?;
        let mut server = Server::new(&self.settings, monitor)?;
        let attempt = self.route.connect(&server);
        self.open = Some(Open {
            route: self.route.clone(),
            session: server.first(attempt)?,
            server,
            is_overflowing: false,
            warnings: Reminder::default(),
        });
        Ok(())
    }

    fn write(&mut self, values: Vec<T>) -> Result<(), BoxError> {
        let open = self.open.as_mut().ok_or(NOT_OPEN)?;
        let bodies = message::bodies(&values)?.into_iter();
        let messages = bodies.map(|body| {
            let id = self.ids.issue(&body);
            Outgoing::result(body, &id)
        });
        let mut refused = open.offer(messages.collect())?;
        if !open.is_overflowing {
            open.retry(&mut refused)?;
        }
        open.is_overflowing = !refused.is_empty();
        if open.is_overflowing { open.set_aside(refused) } else { Ok(()) }
    }

    fn save(&self) -> Result<Vec<u8>, BoxError> {
        Ok(serde_json::to_vec(&self.ids)?)
    }

    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        self.ids = saved.map_or_else(|| Ok(Ids::new()), serde_json::from_slice)?;
        Ok(())
    }
}

impl fmt::Debug for RabbitMqSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RabbitMqSink").field(&self.route).finish()
    }
}

impl Open {
    /// Sends messages for as long as that makes no copies. Returns those that one of an exchange's
    /// queues has refused, and which its other queues have taken.
    fn offer(&mut self, messages: Vec<Outgoing>) -> Result<Vec<Outgoing>, BoxError> {
        let mut refused = Vec::new();
        self.insist(messages, async |route, (_, channel), unsent| {
            let answers = publish(channel, &route.exchange, &route.routing_key, unsent).await?;
            // A returned message may come with the answer to another, so it is known by its id.
            let returned = HashSet::<_>::from_iter(answers.iter().filter_map(|it| match it {
                Confirmation::Ack(Some(message)) | Confirmation::Nack(Some(message)) => {
                    Some(message.delivery.properties.message_id())
                }
                _ => None,
            }));
            for (message, answer) in std::mem::take(unsent).into_iter().zip(&answers) {
                if returned.contains(message.properties.message_id()) {
                    unsent.push(message);
                } else if !answer.is_ack() {
                    if route.exchange.is_empty() { &mut *unsent } else { &mut refused }
                        .push(message);
                }
            }
            match (returned.is_empty(), route.exchange.is_empty()) {
                (true, _) => Ok(format!("the queue {REFUSAL}")),
                (false, false) => Ok("no queue is bound for the messages".into()),
                // A fault ends the connection, and the next one looks for the queue.
                (false, true) => Err(Fault::new("the queue is gone")),
            }
        })?;
        Ok(refused)
    }

    /// Sends refused messages again, one at a time, so that a queue that stays full costs the
    /// others copies of only one. That one and those after it are left.
    fn retry(&mut self, refused: &mut Vec<Outgoing>) -> Result<(), BoxError> {
        let Route { exchange, retries, .. } = &self.route;
        if !refused.is_empty() && *retries > 0 && self.warnings.is_due() {
            let message = format!(
                "{}: a queue of `{exchange}` {REFUSAL}; each is sent up to {retries} times more, \
                 and the other queues get those copies",
                self.server.outage.system
            );
            self.server.outage.monitor.report(ReportKind::Warning, message);
        }
        let mut taken = 0;
        let mut attempts = 0;
        let mut pause = FIRST_PAUSE;
        while taken < refused.len() && attempts < self.route.retries {
            if !sleep(&self.server.outage.monitor, pause) {
                return Err(self.server.outage.abandoned(refused.len() - taken).into());
            }
            if self.offer(vec![refused[taken].clone()])?.is_empty() {
                taken += 1;
                attempts = 0;
                pause = Duration::ZERO;
            } else {
                attempts += 1;
                pause = (2 * pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            }
        }
        refused.drain(..taken);
        Ok(())
    }

    fn set_aside(&mut self, refused: Vec<Outgoing>) -> Result<(), BoxError> {
        let Route { exchange, routing_key, dead_letter_queue, .. } = &self.route;
        let reason = format!("a queue of `{exchange}` for the key `{routing_key}` {REFUSAL}");
        let report = format!("{reason}; a message is kept for it in `{dead_letter_queue}`");
        let count = refused.len();
        let letters = refused.into_iter().map(|message| message.because(&reason)).collect();
        self.insist(letters, async |route, (line, _), letters| {
            line.set_aside(&route.dead_letter_queue, letters).await.map(|()| String::new())
        })?;
        (0..count).for_each(|_| self.server.outage.monitor.report(ReportKind::Rejected, &report));
        Ok(())
    }

    /// Repeats `send`, through outages, until it leaves no message. It returns why it left some.
    fn insist(
        &mut self,
        mut messages: Vec<Outgoing>,
        mut send: impl AsyncFnMut(&Route, &(Line, Channel), &mut Vec<Outgoing>) -> Result<String, Fault>,
    ) -> Result<(), BoxError> {
        let Self { route, server, session, .. } = self;
        loop {
            let sent = session.take().map_or_else(|| route.connect(server), Ok).and_then(|open| {
                let reason = server.run(send(route, &open, &mut messages))?;
                *session = Some(open);
                if messages.is_empty() { Ok(()) } else { Err(Fault::new(reason)) }
            });
            match sent {
                Ok(()) => break,
                // A message is too large, and always will be.
                Err(fault) if fault.code == Some(PRECONDITION_FAILED) => {
                    return Err(server.fail(&fault));
                }
                Err(fault) => server.bear(&fault)?,
            }
            if !server.outage.pause() {
                return Err(server.outage.abandoned(messages.len()).into());
            }
        }
        server.outage.end();
        Ok(())
    }
}

impl Route {
    fn connect(&mut self, server: &Server) -> Result<(Line, Channel), Fault> {
        server.connect(async |line| {
            let channel = if self.exchange.is_empty() {
                let monitor = &server.outage.monitor;
                self.queue.channel(&line, |loss| monitor.report(ReportKind::Gap, loss)).await?
            } else {
                let channel = line.connection.create_channel().await?;
                let options = ExchangeDeclareOptions { passive: true, ..Default::default() };
                let (exchange, any_kind) = (name(&self.exchange)?, ExchangeKind::Direct);
                channel
                    .exchange_declare(exchange, any_kind, options, FieldTable::default())
                    .await?;
                channel
            };
            channel.confirm_select(Default::default()).await?;
            Ok((line, channel))
        })
    }
}
