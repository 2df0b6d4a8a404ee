//! The keys of the configuration file. Those that have a flag are spelled like it.

use std::fmt;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use bfsiena_broker::{Address, Peer, SnapshotRule, Strategy};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::access::{LimitsTable, UserTable};
use super::secret::SecretKey;
use super::{Config, Fault, PipelineAllow, parse_age, parse_gateway, parse_log_level};
use crate::units::{parse_duration, parse_size};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Keys {
    name: Key<String>,
    network: Key<String>,
    listen: Key<Vec<Spanned<String>>>,
    peer: Key<Vec<PeerEntry>>,
    http: Key<OneOrMore>,
    #[serde(default)]
    http_hosts: Vec<String>,
    #[serde(default)]
    http_origins: Vec<String>,
    mqtt: Key<OneOrMore>,
    token: Key<SecretKey>,
    peer_token: Key<SecretKey>,
    admit_peer: Option<Vec<String>>,
    allow_anonymous: Key<bool>,
    anonymous: Key<UserTable>,
    #[serde(default)]
    user: Vec<Spanned<UserTable>>,
    limits: Key<LimitsTable>,
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key_file: Option<PathBuf>,
    routing: Key<String>,
    data: Option<PathBuf>,
    journal_size: Key<Quantity>,
    journal_age: Key<Quantity>,
    backlog_disk: Key<Quantity>,
    backlog_memory: Key<Quantity>,
    backlog_size: Key<Quantity>,
    #[serde(default)]
    snapshot: Vec<Spanned<SnapshotEntry>>,
    snapshot_size: Key<Quantity>,
    id_age: Key<Quantity>,
    max_ids: Key<usize>,
    link_timeout: Key<Quantity>,
    give_up_after: Key<Quantity>,
    max_connections: Key<usize>,
    force_drop: Key<bool>,
    log_level: Key<String>,
    log_format: Key<String>,
    pipeline_state_limit: Key<Quantity>,
    #[serde(default)]
    pipeline_allow: Vec<Spanned<PipelineAllow>>,
}

impl Keys {
    /// Relative paths start from `folder`.
    pub(super) fn into_config(self, folder: &Path) -> Result<Config, Fault> {
        let mut config = Config::default();
        let placed = |path: Option<PathBuf>| path.map(|path| folder.join(path));
        let secret = |key: SecretKey| key.read(folder).map(Some);
        config.set(self.name, |name| Ok(Some(name)), |c| &mut c.broker.name)?;
        config.set(self.network, Ok, |c| &mut c.broker.network)?;
        config.set(self.peer, peers, |c| &mut c.broker.peers)?;
        config.set(self.routing, |name| Strategy::from_name(&name), |c| &mut c.broker.routing)?;
        config.set(
            self.journal_size,
            |q| parse_size(&q.0).map(Some),
            |c| &mut c.broker.journal_bytes,
        )?;
        config.set(self.journal_age, |q| parse_age(&q.0), |c| &mut c.broker.journal_age)?;
        let size = |Quantity(text)| parse_size(&text);
        config.set(self.backlog_disk, size, |c| &mut c.broker.backlog_disk_bytes)?;
        config.set(self.backlog_memory, size, |c| &mut c.broker.backlog_memory_bytes)?;
        config.set(self.backlog_size, |q| size(q).map(Some), |c| &mut c.broker.backlog_bytes)?;
        config.broker.data = placed(self.data);
        config.set(self.link_timeout, |q| parse_duration(&q.0), |c| &mut c.broker.link_timeout)?;
        config.set(
            self.give_up_after,
            |q| parse_duration(&q.0),
            |c| &mut c.broker.give_up_after,
        )?;
        for entry in self.snapshot {
            let earlier = config.broker.snapshots.clone();
            let append = |SnapshotEntry { filter, key }| {
                Ok([earlier, vec![SnapshotRule::new(filter.unwrap_or("TRUE".into()), key)]]
                    .concat())
            };
            config.set(Some(entry), append, |c| &mut c.broker.snapshots)?;
        }
        config.set(self.snapshot_size, size, |c| &mut c.broker.snapshot_bytes)?;
        config.set(self.id_age, |q| parse_duration(&q.0), |c| &mut c.broker.id_age)?;
        config.set(self.max_ids, Ok, |c| &mut c.broker.max_ids)?;
        config.set(self.max_connections, Ok, |c| &mut c.broker.max_connections)?;
        config.set(self.force_drop, Ok, |c| &mut c.broker.force_drop)?;
        config.set(self.log_level, |name| parse_log_level(&name), |c| &mut c.log_level)?;
        config.set(self.pipeline_state_limit, state_limit, |c| &mut c.pipeline_state_limit)?;
        for entry in self.pipeline_allow {
            let offset = entry.span().start;
            let allow =
                entry.into_inner().checked().map_err(|problem| Fault { offset, problem })?;
            config.pipeline_allow.push(allow);
        }
        config.set(self.log_format, |name| name.parse(), |c| &mut c.log_format)?;
        config.set(self.http, OneOrMore::gateways, |c| &mut c.http)?;
        config.set(self.mqtt, OneOrMore::gateways, |c| &mut c.mqtt)?;
        (config.http_hosts, config.http_origins) = (self.http_hosts, self.http_origins);
        config.set(self.token, secret, |c| &mut c.broker.access.token)?;
        config.set(self.peer_token, secret, |c| &mut c.broker.access.peer_token)?;
        config.broker.access.admitted_peers = self.admit_peer;
        config.set(self.allow_anonymous, Ok, |c| &mut c.broker.access.allow_anonymous)?;
        config.set(
            self.anonymous,
            |table| table.into_anonymous(folder),
            |c| &mut c.broker.access.anonymous,
        )?;
        config.set(self.limits, LimitsTable::into_connection_limits, |c| {
            &mut c.broker.access.limits
        })?;
        config.set_users(self.user, folder)?;
        // These are checked together with the flags, which may supply what they lack.
        let tls = &mut config.broker.tls;
        tls.ca = placed(self.ca);
        tls.cert = placed(self.cert);
        tls.key_file = placed(self.key_file);
        if let Some(list) = self.listen {
            config.broker.listen = addresses(&list)?;
        }
        Ok(config)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SnapshotEntry {
    #[serde(rename = "where")]
    filter: Option<String>,
    key: String,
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

    /// There may be thousands, so the whole is checked once, and then by halves to place a fault.
    fn set_users(&mut self, tables: Vec<Spanned<UserTable>>, folder: &Path) -> Result<(), Fault> {
        let (mut users, mut offsets) = (Vec::new(), Vec::new());
        for table in tables {
            let offset = *offsets.push_mut(table.span().start);
            let user = table.into_inner().into_user(folder);
            users.push(user.map_err(|problem| Fault { offset, problem })?);
        }
        let mut check = |count: usize| {
            self.broker.access.users = users[..count].to_vec();
            self.broker.check()
        };
        let Err(error) = check(users.len()) else { return Ok(()) };
        let good = Vec::from_iter(1..users.len()).partition_point(|&count| check(count).is_ok());
        Err(Fault { offset: offsets[good], problem: error.to_string() })
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an address, or a list of them")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl OneOrMore {
    fn gateways(self) -> Result<Vec<Address>, String> {
        match self {
            Self::One(text) => Ok(vec![parse_gateway(&text)?]),
            Self::More(texts) => texts.iter().map(|text| parse_gateway(text)).collect(),
        }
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

fn state_limit(Quantity(text): Quantity) -> Result<u64, String> {
    match parse_size(&text)? {
        0 => Err("must be above zero".into()),
        bytes => Ok(bytes),
    }
}

fn peers(entries: Vec<PeerEntry>) -> Result<Vec<Peer>, String> {
    Ok(entries.into_iter().map(|PeerEntry(peer)| peer).collect())
}

/// A size or a duration, unparsed. A bare number gets this far, to be told that it lacks a unit.
pub(super) struct Quantity(pub String);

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
