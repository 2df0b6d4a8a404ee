//! RabbitMQ, over AMQP 0-9-1.

mod bookmark;
mod publishing;
mod queue;
mod repeats;
mod server;
mod session;
mod sink;
mod source;

use lapin::uri::{AMQPScheme, AMQPUri, AMQPUserInfo};

pub use self::sink::RabbitMqSink;
pub use self::source::RabbitMqSource;
use crate::builtin::{RowSink, RowSource};
use crate::keys::Keys;
use crate::{Secret, Tls, cleartext};

/// A RabbitMQ server, and how to log in to it. Each of its sources and sinks has a connection of
/// its own, which it makes anew for as long as its pipeline runs.
///
/// ```
/// use bfsiena_connectors::{RabbitMq, Secret};
/// use bfsiena_stream::Pipeline;
///
/// let server = RabbitMq::at("amqps://mq.example").login("shop", Secret::env("MQ_PASSWORD"));
/// let pipeline = Pipeline::new("large-orders");
/// let orders = pipeline.source(server.source("orders")).matching("total > 1000");
/// orders.stream().sink(server.queue_sink("review"));
/// ```
#[derive(Clone, Debug)]
pub struct RabbitMq {
    url: Secret,
    login: Option<(String, Secret)>,
    tls: Tls,
    allows_cleartext: bool,
}

impl RabbitMq {
    /// `amqp://HOST:PORT/VHOST`, or `amqps://` for TLS. Messages show only its host and port.
    pub fn at(url: impl Into<Secret>) -> Self {
        Self { url: url.into(), login: None, tls: Tls::default(), allows_cleartext: false }
    }

    /// Logs in as this user, in place of the URL's or `guest`.
    #[must_use]
    pub fn login(self, user: &str, password: impl Into<Secret>) -> Self {
        Self { login: Some((user.into(), password.into())), ..self }
    }

    /// Sets whom to trust and what to present, for `amqps://`.
    #[must_use]
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls, ..self }
    }

    /// Lets a password go to another machine over `amqp://`, which is otherwise refused.
    #[must_use]
    pub fn allow_cleartext(self) -> Self {
        Self { allows_cleartext: true, ..self }
    }

    /// Consumes a classic, quorum or stream queue whose messages are JSON objects.
    pub fn source(&self, queue: &str) -> RabbitMqSource {
        RabbitMqSource::new(self.clone(), queue)
    }

    /// Publishes to a queue.
    pub fn queue_sink(&self, queue: &str) -> RabbitMqSink {
        self.exchange_sink("", queue)
    }

    /// Publishes to an exchange.
    pub fn exchange_sink(&self, exchange: &str, routing_key: &str) -> RabbitMqSink {
        RabbitMqSink::new(self.clone(), exchange, routing_key)
    }

    fn from_keys(keys: &mut Keys<'_>) -> Result<Self, String> {
        let url = keys.need("url", Keys::url)?;
        let login = keys.login()?.map(|(user, password)| (user.into(), password));
        let allows_cleartext = keys.flag(cleartext::KEY)?;
        let server = Self { url, login, tls: keys.tls()?, allows_cleartext };
        server.url.given().map(|url| server.address(url)).transpose()?;
        Ok(server)
    }

    /// Parses the URL, and makes sure that it is fit for the password.
    fn address(&self, url: &str) -> Result<AMQPUri, String> {
        // The parser's own errors may quote a part of the URL.
        let uri: AMQPUri =
            url.parse().or(Err("`url`: expected amqp://HOST:PORT/VHOST, or amqps://"))?;
        // The password of `guest` is no secret.
        let has_password =
            self.login.is_some() || uri.authority.userinfo != AMQPUserInfo::default();
        if has_password && uri.scheme == AMQPScheme::AMQP && !self.allows_cleartext {
            cleartext::check(&uri.authority.host, "use amqps://")?;
        }
        Ok(uri)
    }
}

pub(crate) fn source(keys: &mut Keys<'_>) -> Result<RowSource, String> {
    let mut source = RabbitMq::from_keys(keys)?.source(keys.need("queue", Keys::text)?);
    source = keys.count("prefetch", 1)?.into_iter().fold(source, RabbitMqSource::prefetch);
    let limit = keys.count("delivery_limit", 1)?;
    source = limit.into_iter().fold(source, RabbitMqSource::delivery_limit);
    let aside = keys.text("dead_letter_queue")?;
    source = aside.into_iter().fold(source, RabbitMqSource::dead_letter_queue);
    source.check()?;
    Ok(Box::new(if keys.flag("declare")? { source.declare() } else { source }))
}

pub(crate) fn sink(keys: &mut Keys<'_>) -> Result<RowSink, String> {
    let server = RabbitMq::from_keys(keys)?;
    let sink = match (keys.text("queue")?, keys.text("exchange")?, keys.text("routing_key")?) {
        (Some(queue), None, None) => server.queue_sink(queue),
        (None, Some(exchange), key) => {
            let sink = server.exchange_sink(exchange, key.unwrap_or_default());
            let sink = keys.count("retries", 0)?.into_iter().fold(sink, RabbitMqSink::retries);
            keys.text("dead_letter_queue")?.into_iter().fold(sink, RabbitMqSink::dead_letter_queue)
        }
        _ => return Err("expected either `queue`, or `exchange` and any `routing_key`".into()),
    };
    let sink = if keys.flag("declare")? { sink.declare() } else { sink };
    sink.check()?;
    Ok(Box::new(sink))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_a_secret_url_does_not_travel_in_the_clear() {
        let server = RabbitMq::at(Secret::env("URL"));
        let refusal = server.address("amqp://shop:hunter2@mq.example").unwrap_err();
        assert!(refusal.contains("in the clear") && !refusal.contains("hunter2"), "{refusal}");
        server.address("amqps://shop:hunter2@mq.example").unwrap();
        server.address("amqp://shop:hunter2@[::1]").unwrap();
    }
}
