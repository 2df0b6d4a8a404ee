//! Who a client is, and what it may do.

use std::fmt;

use bfsiena_model::{Filter, FilterError};
use serde::{Deserialize, Serialize};

use crate::{Blob, Text};

/// How the topics start that only a server's own clients publish and receive.
pub const SYSTEM_TOPICS: &str = "$sys/";

/// A token or a password. `Debug` hides it; serializing does not.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Secret(Text);

impl Secret {
    #[doc(hidden)]
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// What a client presents beside any certificate, which it then outranks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Login {
    /// A token, which names its user.
    Token(Secret),
    /// A user and its password.
    Password(Text, Secret),
}

/// For whom a client in the broker's own process acts. With neither this nor a [`Login`], it acts
/// for the server, and has every right.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mandate {
    /// Someone at a gateway, with the certificate that the gateway has verified.
    Visitor(Option<Blob>),
    /// The user who has deployed it; empty if anonymous.
    Deputy(Text),
    /// A visitor without a certificate, at a gateway that other machines can reach.
    Outsider,
}

/// What a broker lets a client do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// Its `$user`.
    pub user: Option<Text>,
    /// The filter that its events must match.
    pub publish: Option<Text>,
    /// Whether it may look at the network.
    pub status: bool,
    /// Whether it may deploy pipelines.
    pub deploy: bool,
    /// Whether its subscriptions may hold publishers back.
    pub hold: bool,
}

/// Which events a client may receive. Its own broker sets this, whatever the client has said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Sight {
    /// All.
    Everything,
    /// All but those under [`SYSTEM_TOPICS`].
    #[default]
    Public,
    /// Those of them that match this filter.
    Only(Text),
}

impl Sight {
    /// The filter that matches what `wanted` does, as far as it may be seen.
    pub fn confine(&self, wanted: Filter) -> Result<Filter, FilterError> {
        // Each side has parsed alone and is printed anew, so neither can reach into the other.
        let both =
            |a: &Filter, b: &Filter| Filter::parse(&format!("({}) AND ({})", a.expr(), b.expr()));
        let confined = match self {
            Self::Everything => return Ok(wanted),
            Self::Public => wanted,
            Self::Only(rule) => both(&wanted, &Filter::parse(rule)?)?,
        };
        if !confined.names_reserved_topic() {
            return Ok(confined);
        }
        let public = format!("$topic IS NULL OR $topic NOT LIKE '{SYSTEM_TOPICS}%'");
        both(&confined, &Filter::parse(&public)?)
    }
}

/// Who makes a call. Its own broker sets this, whatever the client has said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// Empty if anonymous.
    pub user: Text,
    /// What it may receive.
    pub sight: Sight,
    /// Whether it may look at the network.
    pub status: bool,
}

#[cfg(test)]
mod tests {
    use bfsiena_model::Event;

    use super::*;

    #[test]
    fn no_filter_sees_beyond_its_rule() {
        let sight = Sight::Only("tenant = 'a' OR tenant = 'c' -- both".into());
        let event = |tenant, topic| {
            let event = Event::from_json(&format!(r#"{{"tenant":"{tenant}"}}"#)).unwrap();
            event.with_topic(topic).unwrap()
        };
        for text in ["TRUE", "TRUE -- )", "TRUE OR TRUE", "NOT FALSE", "TRUE OR $topic LIKE '$%'"] {
            let filter = sight.confine(Filter::parse(text).unwrap()).unwrap();
            assert!(filter.matches(&event("a", "t")), "{filter}");
            assert!(!filter.matches(&event("b", "t")), "{filter}");
            assert!(!filter.matches(&event("a", "$sys/t")), "{filter}");
        }
    }
}
