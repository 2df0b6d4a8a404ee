//! Kafka, through librdkafka.

mod dead_letters;
mod health;
mod member;
mod position;
mod producer;
mod rebalance;
mod sink;
mod source;

use bfsiena_model::ast::abridge;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

pub use self::sink::KafkaSink;
pub use self::source::KafkaSource;
use crate::builtin::{RowSink, RowSource};
use crate::keys::Keys;
use crate::{Secret, Tls, cleartext};

/// A Kafka cluster, and how to log in to it. Its sources and sinks wait out outages for as long as
/// their pipeline runs.
///
/// ```
/// use bfsiena_connectors::{Kafka, Mechanism, Secret, Tls};
/// use bfsiena_stream::Pipeline;
///
/// let cluster = Kafka::at(["kafka.example:9093"])
///     .tls(Tls::default())
///     .login(Mechanism::ScramSha512, "shop", Secret::env("KAFKA_PASSWORD"));
/// let pipeline = Pipeline::new("large-orders");
/// let orders = pipeline.source(cluster.source("orders", "review")).matching("total > 1000");
/// orders.stream().sink(cluster.sink("review").key("customer"));
/// ```
#[derive(Clone, Debug)]
pub struct Kafka {
    servers: Vec<String>,
    login: Option<(Mechanism, String, Secret)>,
    tls: Option<Tls>,
    allows_cleartext: bool,
}

/// A SASL mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mechanism {
    /// The password is sent as it is.
    Plain,
    /// SCRAM-SHA-256.
    ScramSha256,
    /// SCRAM-SHA-512.
    ScramSha512,
}

impl Mechanism {
    const ALL: [Self; 3] = [Self::Plain, Self::ScramSha256, Self::ScramSha512];

    fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}

impl Kafka {
    /// The `HOST:PORT` of some of its brokers, which name the others.
    pub fn at(servers: impl IntoIterator<Item: Into<String>>) -> Self {
        let servers = servers.into_iter().map(Into::into).collect();
        Self { servers, login: None, tls: None, allows_cleartext: false }
    }

    /// Logs in by SASL.
    #[must_use]
    pub fn login(self, mechanism: Mechanism, user: &str, password: impl Into<Secret>) -> Self {
        Self { login: Some((mechanism, user.into(), password.into())), ..self }
    }

    /// Uses TLS. The default settings trust the system's roots.
    #[must_use]
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Lets [`Mechanism::Plain`] go to another machine without TLS, which is otherwise refused.
    #[must_use]
    pub fn allow_cleartext(self) -> Self {
        Self { allows_cleartext: true, ..self }
    }

    /// Consumes a topic whose values are JSON objects, as a member of a consumer group. A new group
    /// starts at the earliest offset.
    pub fn source(&self, topic: &str, group: &str) -> KafkaSource {
        KafkaSource::new(self.clone(), topic, group)
    }

    /// Produces to a topic.
    pub fn sink(&self, topic: &str) -> KafkaSink {
        KafkaSink::new(self.clone(), topic)
    }

    fn from_keys(keys: &mut Keys<'_>) -> Result<Self, String> {
        let mut cluster = Self::at(keys.need("servers", Keys::addresses)?);
        let (is_encrypted, tls) = (keys.flag("tls")?, keys.tls()?);
        cluster.tls = Some(tls).filter(|tls| is_encrypted || *tls != Tls::default());
        cluster.login = match (keys.login()?, keys.text("mechanism")?) {
            (None, None) => None,
            (None, Some(_)) => return Err("`mechanism` needs a `user` and a `password`".into()),
            (Some((user, password)), name) => {
                let is_named =
                    |it: &Mechanism| it.name().eq_ignore_ascii_case(name.unwrap_or("PLAIN"));
                let mechanism = Mechanism::ALL.into_iter().find(is_named);
                let expected = "`mechanism`: expected PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512";
                Some((mechanism.ok_or(expected)?, user.into(), password))
            }
        };
        cluster.allows_cleartext = keys.flag(cleartext::KEY)?;
        Ok(cluster)
    }

    fn check(&self, topic: &str) -> Result<(), String> {
        let is_address = |text: &String| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:[]".contains(c);
            let has_port =
                |(host, port): (&str, &str)| !host.is_empty() && port.parse::<u16>().is_ok();
            text.chars().all(is_plain) && text.rsplit_once(':').is_some_and(has_port)
        };
        if self.servers.is_empty() || !self.servers.iter().all(is_address) {
            return Err(r#"`servers`: expected "HOST:PORT", or a list of them"#.into());
        }
        let sends_password = matches!(self.login, Some((Mechanism::Plain, ..)));
        if sends_password && self.tls.is_none() && !self.allows_cleartext {
            for (host, _port) in self.servers.iter().filter_map(|it| it.rsplit_once(':')) {
                cleartext::check(host, "set `tls = true`")?;
            }
        }
        // To librdkafka, a name that begins with `^` would be a pattern.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !(1..=249).contains(&topic.len()) || !topic.chars().all(is_plain) {
            let rule = "1 to 249 letters, digits, `.`, `_` and `-`";
            return Err(format!("`{}` is not a topic, which has {rule}", abridge(topic)));
        }
        Ok(())
    }

    fn config(&self) -> Result<ClientConfig, String> {
        let protocol = match (&self.login, &self.tls) {
            (None, None) => "plaintext",
            (None, Some(_)) => "ssl",
            (Some(_), None) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        };
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.servers.join(",")).set("client.id", "bfsiena");
        config.set("security.protocol", protocol).set("reconnect.backoff.max.ms", "3000");
        if let Some((mechanism, user, password)) = &self.login {
            config.set("sasl.mechanism", mechanism.name()).set("sasl.username", user);
            config.set("sasl.password", password.reveal()?);
        }
        if let Some(Tls { ca, cert, key_file, .. }) = &self.tls {
            for (key, path) in [("ca", ca), ("certificate", cert), ("key", key_file)] {
                if let Some(path) = path {
                    config.set(format!("ssl.{key}.location"), path.to_string_lossy());
                }
            }
        }
        Ok(config)
    }

    fn name(&self) -> String {
        format!("Kafka at {}", self.servers.join(", "))
    }

    fn unusable(&self, error: KafkaError) -> String {
        match error {
            // Its own text has the value, which may be a password.
            KafkaError::ClientConfig(_, _, key, _) => format!("librdkafka refuses its `{key}`"),
            error => format!("{}: {error}", self.name()),
        }
    }
}

pub(crate) fn source(keys: &mut Keys<'_>) -> Result<RowSource, String> {
    let cluster = Kafka::from_keys(keys)?;
    let mut source =
        cluster.source(keys.need("topic", Keys::text)?, keys.need("group", Keys::text)?);
    let timeout = keys.duration("session_timeout")?;
    source = timeout.into_iter().fold(source, KafkaSource::session_timeout);
    source = match (keys.dead_letter()?, keys.text("dead_letter_topic")?) {
        (None, None) => source,
        (Some(file), None) => source.dead_letter(file),
        (None, Some(topic)) => source.dead_letter_topic(topic),
        _ => return Err("expected either `dead_letter` or `dead_letter_topic`".into()),
    };
    source.check()?;
    Ok(Box::new(source))
}

pub(crate) fn sink(keys: &mut Keys<'_>) -> Result<RowSink, String> {
    let sink = Kafka::from_keys(keys)?.sink(keys.need("topic", Keys::text)?);
    let sink = keys.text("key")?.into_iter().fold(sink, KafkaSink::key);
    sink.check()?;
    Ok(Box::new(sink))
}
