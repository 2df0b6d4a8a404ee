//! The keys of the configuration file. Those that have a flag are spelled like it.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use bfsiena_broker::{Address, Peer};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::{Config, Fault, parse_log_level};
use crate::units::{parse_duration, parse_size};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Keys {
    name: Key<String>,
    network: Key<String>,
    listen: Key<Vec<Spanned<String>>>,
    peer: Key<Vec<PeerEntry>>,
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key_file: Option<PathBuf>,
    routing: Key<String>,
    journal_size: Key<Quantity>,
    link_timeout: Key<Quantity>,
    give_up_after: Key<Quantity>,
    max_connections: Key<usize>,
    force_drop: Key<bool>,
    log_level: Key<String>,
}

impl Keys {
    pub(super) fn into_config(self) -> Result<Config, Fault> {
        let mut config = Config::default();
        config.set(self.name, |name| Ok(Some(name)), |c| &mut c.broker.name)?;
        config.set(self.network, Ok, |c| &mut c.broker.network)?;
        config.set(self.peer, peers, |c| &mut c.broker.peers)?;
        config.set(self.routing, |name| name.parse(), |c| &mut c.broker.routing)?;
        config.set(self.journal_size, |q| parse_size(&q.0), |c| &mut c.broker.journal_bytes)?;
        config.set(self.link_timeout, |q| parse_duration(&q.0), |c| &mut c.broker.link_timeout)?;
        config.set(
            self.give_up_after,
            |q| parse_duration(&q.0),
            |c| &mut c.broker.give_up_after,
        )?;
        config.set(self.max_connections, Ok, |c| &mut c.broker.max_connections)?;
        config.set(self.force_drop, Ok, |c| &mut c.broker.force_drop)?;
        config.set(self.log_level, |name| parse_log_level(&name), |c| &mut c.log_level)?;
        // These are checked together with the flags, which may supply what they lack.
        let tls = &mut config.broker.tls;
        (tls.ca, tls.cert, tls.key_file) = (self.ca, self.cert, self.key_file);
        if let Some(list) = self.listen {
            config.broker.listen = addresses(&list)?;
        }
        Ok(config)
    }
}

type Key<T> = Option<Spanned<T>>;

impl Config {
    /// The broker's own check runs after each key, so that its rules are stated in one place and a
    /// refusal still points at the value that caused it.
    fn set<T, V>(
        &mut self,
        key: Key<T>,
        convert: impl FnOnce(T) -> Result<V, String>,
        field: impl FnOnce(&mut Self) -> &mut V,
    ) -> Result<(), Fault> {
        let Some(key) = key else { return Ok(()) };
        let offset = key.span().start;
        *field(self) = convert(key.into_inner()).map_err(|problem| Fault { offset, problem })?;
        self.broker.check().map_err(|error| Fault { offset, problem: error.to_string() })
    }
}

fn addresses(list: &Spanned<Vec<Spanned<String>>>) -> Result<Vec<Address>, Fault> {
    if list.get_ref().is_empty() {
        let problem = "expected at least one address".into();
        return Err(Fault { offset: list.span().start, problem });
    }
    let parse = |text: &Spanned<String>| {
        let address = text.get_ref().parse::<Address>();
        address.map_err(|error| Fault { offset: text.span().start, problem: error.to_string() })
    };
    list.get_ref().iter().map(parse).collect()
}

fn peers(entries: Vec<PeerEntry>) -> Result<Vec<Peer>, String> {
    Ok(entries.into_iter().map(|PeerEntry(peer)| peer).collect())
}

/// A size or a duration, unparsed. A bare number gets this far, to be told that it lacks a unit.
struct Quantity(String);

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = r#"expected a number and a unit, such as "64MiB" or "30s""#)]
        enum Spelling {
            Text(String),
            Number(u64),
        }

        Ok(Self(match Spelling::deserialize(deserializer)? {
            Spelling::Text(text) => text,
            Spelling::Number(number) => number.to_string(),
        }))
    }
}

/// An address, or a table that also has a cost. An untagged enum would hide what is wrong in it.
struct PeerEntry(Peer);

impl<'de> Deserialize<'de> for PeerEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PeerVisitor).map(Self)
    }
}

struct PeerVisitor;

impl<'de> Visitor<'de> for PeerVisitor {
    type Value = Peer;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#""HOST:PORT" or { address = "HOST:PORT", cost = N }"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Peer, E> {
        text.parse::<Address>().map(Peer::from).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Peer, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            address: Address,
            cost: Option<NonZeroU32>,
        }

        let Table { address, cost } = Table::deserialize(MapAccessDeserializer::new(map))?;
        let mut peer = Peer::from(address);
        peer.cost = cost.map_or(peer.cost, NonZeroU32::get);
        Ok(peer)
    }
}
