//! The tables of the configuration file that say who may do what.

use std::num::NonZeroU64;
use std::path::Path;

use bfsiena_broker::{Limits, Rights, User};
use serde::Deserialize;

use super::keys::Quantity;
use super::secret::SecretKey;
use crate::units::parse_size;

/// `[[user]]`, and `[anonymous]`, which has no name or credentials.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserTable {
    name: Option<String>,
    token: Option<SecretKey>,
    password: Option<SecretKey>,
    #[serde(default)]
    certificate: bool,
    publish: Option<String>,
    receive: Option<String>,
    #[serde(default)]
    status: bool,
    #[serde(default)]
    deploy: bool,
    #[serde(default)]
    hold: bool,
    #[serde(default)]
    limits: LimitsTable,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct LimitsTable {
    rate: Option<NonZeroU64>,
    byte_rate: Option<Quantity>,
    subscriptions: Option<u64>,
    connections: Option<u64>,
    buffer: Option<Quantity>,
}

impl UserTable {
    pub fn into_user(self, folder: &Path) -> Result<User, String> {
        let mut user = User::default();
        user.name = self.name.unwrap_or_default();
        user.token = self.token.map(|key| key.read(folder)).transpose()?;
        user.password_hash = self.password.map(|key| key.read(folder)).transpose()?;
        user.certificate = self.certificate;
        let rights = &mut user.rights;
        (rights.publish, rights.receive) = (self.publish, self.receive);
        (rights.status, rights.deploy, rights.hold) = (self.status, self.deploy, self.hold);
        rights.limits = self.limits.into_limits()?;
        Ok(user)
    }

    pub fn into_anonymous(self, folder: &Path) -> Result<Option<Rights>, String> {
        if self.name.is_some()
            || self.token.is_some()
            || self.password.is_some()
            || self.certificate
        {
            return Err("anonymous clients have no name, token, password or certificate".into());
        }
        Ok(Some(self.into_user(folder)?.rights))
    }
}

impl LimitsTable {
    pub fn into_connection_limits(self) -> Result<Limits, String> {
        match self.connections {
            Some(_) => {
                Err("`connections` is a limit of users; the broker's is `max-connections`".into())
            }
            None => self.into_limits(),
        }
    }

    fn into_limits(self) -> Result<Limits, String> {
        let size = |name: &str, quantity: Option<Quantity>| {
            let parse = |Quantity(text)| {
                NonZeroU64::new(parse_size(&text)?).ok_or("must be above zero".to_owned())
            };
            quantity.map(parse).transpose().map_err(|problem| format!("`{name}`: {problem}"))
        };
        let mut limits = Limits::default();
        (limits.rate, limits.byte_rate) = (self.rate, size("byte-rate", self.byte_rate)?);
        (limits.subscriptions, limits.connections) = (self.subscriptions, self.connections);
        limits.buffer_bytes = size("buffer", self.buffer)?;
        Ok(limits)
    }
}
