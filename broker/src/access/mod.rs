//! Who is let in, and with which rights. `docs/security.md` has the rules.

mod certificate;
mod gate;
mod password;
pub(crate) mod payload;
mod peer;

use std::num::NonZeroU64;

use bfsiena_wire::Secret;

pub use self::certificate::Certificate;
pub use self::gate::{Entrance, Gate, Outcome, Pass};
pub use self::password::{PasswordCheck, hash_password};
pub use self::peer::{Nonce, PeerKey};

/// The start of each token that the manual or an example has ever shown.
const PUBLISHED_TOKENS: [&str; 4] =
    ["replace-me", "a long random text", "another long random text", "a-long-random-token"];

/// Who may connect, and what each may do. By default there are no credentials, and anyone who
/// reaches a loopback address may do anything.
///
/// ```
/// use bfsiena_broker::{Config, User};
///
/// let mut ann = User::default();
/// ann.name = "ann".into();
/// ann.token = Some("a-long-random-token".into());
/// ann.rights.receive = Some("tenant = 'a'".into());
///
/// let mut config = Config::default();
/// config.access.users.push(ann);
/// config.check()?;
/// # Ok::<(), bfsiena_broker::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Access {
    /// With any of these, or a `token`, clients must say who they are.
    pub users: Vec<User>,
    /// Admits clients as the user `token`, which has every right.
    pub token: Option<Secret>,
    /// What brokers prove to each other that they know. A broker that has any credentials or rules
    /// takes no peer unless this or `admitted_peers` is set.
    pub peer_token: Option<Secret>,
    /// The common names of the certificates with which other brokers may dial this one. If there
    /// is a `peer_token` too, they need both.
    pub admitted_peers: Option<Vec<String>>,
    /// Admits clients without credentials, on any address.
    pub allow_anonymous: bool,
    /// The rights of those. Beside `users` or a `token` they have only what this gives, so a rule
    /// that is `None` allows nothing. Otherwise they have all rights by default.
    pub anonymous: Option<Rights>,
    /// The limits of each connection.
    pub limits: Limits,
}

/// Someone who may connect.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct User {
    /// The `$user` of its events.
    pub name: String,
    /// A token that identifies it.
    pub token: Option<Secret>,
    /// The argon2 hash of its password, as a PHC string. `bfsiena password` prints one.
    pub password_hash: Option<Secret>,
    /// Whether a trusted certificate with its name as the common name identifies it.
    pub certificate: bool,
    /// What it may do.
    pub rights: Rights,
}

/// What a user may do. By default that is to publish and receive any event, and no more.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Rights {
    /// A filter that its events and replies must match.
    pub publish: Option<String>,
    /// A filter that all it receives matches, by whatever way.
    pub receive: Option<String>,
    /// To see the network's links and counts, and everyone's subscriptions.
    pub status: bool,
    /// To deploy pipelines, which run with its rights.
    pub deploy: bool,
    /// To hold publishers back while it is slow.
    pub hold: bool,
    /// The limits of all its connections to this broker together.
    pub limits: Limits,
}

/// Limits on a user or a connection. By default there are none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// Events and requests a second. Beyond that it is slowed.
    pub rate: Option<NonZeroU64>,
    /// Bytes of events a second, likewise.
    pub byte_rate: Option<NonZeroU64>,
    /// Subscriptions, with each filter of a set as one. More are refused.
    pub subscriptions: Option<u64>,
    /// A user's connections. More are refused.
    pub connections: Option<u64>,
    /// The largest buffer of a subscription. A larger one is cut to this.
    pub buffer_bytes: Option<NonZeroU64>,
}

impl Access {
    /// Whether clients have any way to say who they are, other than by certificate.
    #[doc(hidden)]
    pub fn has_logins(&self) -> bool {
        self.token.is_some()
            || self.users.iter().any(|u| u.token.is_some() || u.password_hash.is_some())
    }

    /// Whether some clients are known by name, so that the others cannot be trusted with all.
    #[doc(hidden)]
    pub fn is_restricted(&self) -> bool {
        self.token.is_some() || !self.users.is_empty()
    }

    /// Whether a client without credentials has every right, wherever it is admitted.
    #[doc(hidden)]
    pub fn has_no_rules(&self) -> bool {
        !self.is_restricted() && self.anonymous.is_none()
    }

    /// Names a token that anyone can have read in the manual, if there is one.
    pub(crate) fn published_token(&self) -> Option<String> {
        let is_published = |token: &Option<Secret>| {
            let text = token.as_ref().map_or("", Secret::reveal);
            PUBLISHED_TOKENS.iter().any(|start| text.starts_with(start))
        };
        if is_published(&self.peer_token) {
            return Some("`peer-token`".into());
        } else if is_published(&self.token) {
            return Some("`token`".into());
        }
        let user = self.users.iter().find(|user| is_published(&user.token))?;
        Some(format!("the token of the user {:?}", user.name))
    }

    /// Whether any rule tells events apart.
    #[doc(hidden)]
    pub fn judges_events(&self) -> bool {
        let all = self.users.iter().map(|user| &user.rights).chain(&self.anonymous);
        let mut rules = all.flat_map(|rights| [&rights.publish, &rights.receive]).flatten();
        rules.any(|rule| {
            !["TRUE", "FALSE"].iter().any(|constant| rule.eq_ignore_ascii_case(constant))
        })
    }

    /// `None` means that clients without credentials have no rights at all.
    fn anonymous_rights(&self) -> Option<Rights> {
        if !self.is_restricted() {
            return Some(self.anonymous.clone().unwrap_or_else(Rights::all));
        }
        let mut rights = self.anonymous.clone()?;
        for rule in [&mut rights.publish, &mut rights.receive] {
            rule.get_or_insert_with(|| "FALSE".into());
        }
        Some(rights)
    }
}

impl Rights {
    fn all() -> Self {
        Self { status: true, deploy: true, hold: true, ..Self::default() }
    }
}
