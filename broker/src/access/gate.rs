//! [`Access`] settings, checked and ready to judge by.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bfsiena_model::Filter;
use bfsiena_wire::{Caller, ClientHello, Grant, Login, Mandate, Secret, Sight, Text, is_name};
use ring::digest::{SHA256, digest};

use super::password::Password;
use super::{Access, Certificate, Limits, PasswordCheck, PeerKey, Rights, User};

/// A rule travels in greetings and calls.
const MAX_RULE_BYTES: usize = 8 << 10;
const TOKEN_USER: &str = "token";

pub struct Gate {
    settings: Access,
    users: BTreeMap<Text, Arc<Profile>>,
    /// By the token's digest, so that the time of a look-up tells nothing of it.
    tokens: HashMap<Vec<u8>, Text>,
    anonymous: Option<Arc<Profile>>,
    own: Arc<Profile>,
    pub peer_key: Option<PeerKey>,
}

/// What is known of a connection before anything is said on it.
#[derive(Clone, Default)]
pub struct Entrance {
    pub is_in_process: bool,
    /// Its listener can be reached from other machines.
    pub is_exposed: bool,
    pub certificate: Option<Certificate>,
}

pub enum Outcome {
    Admitted(Pass),
    Pending(PasswordCheck),
    Denied(&'static str),
}

/// A client's identity and rights.
#[derive(Clone)]
pub struct Pass {
    pub user: Option<Text>,
    basis: Basis,
    profile: Arc<Profile>,
}

/// Why a client was let in. New settings are asked the same question.
#[derive(Clone)]
enum Basis {
    Own,
    Stranger { is_exposed: bool },
    Certified(Option<Text>),
    User(Text),
    Deputy(Text),
}

struct Profile {
    user: User,
    publish: Option<Filter>,
    receive: Option<Filter>,
    password: Option<Password>,
}

impl Gate {
    pub const WRONG: &str = "the token, user or password is wrong";

    /// An error goes on from "the access".
    pub fn new(settings: &Access) -> Result<Self, String> {
        let nameless = |rights| Profile::new(User { rights, ..User::default() });
        let anonymous = settings.anonymous_rights().map(nameless).transpose();
        let mut gate = Self {
            settings: settings.clone(),
            users: BTreeMap::new(),
            tokens: HashMap::new(),
            anonymous: anonymous.map_err(|problem| format!("of anonymous clients {problem}"))?,
            own: nameless(Rights::all())?,
            peer_key: settings.peer_token.as_ref().map(PeerKey::new),
        };
        if settings.peer_token.as_ref().is_some_and(|token| token.reveal().is_empty()) {
            return Err("of peers has an empty token".into());
        }
        let shared = settings.token.clone().map(|token| User {
            name: TOKEN_USER.into(),
            token: Some(token),
            rights: Rights::all(),
            ..User::default()
        });
        for user in shared.iter().chain(&settings.users) {
            gate.add(user).map_err(|problem| format!("of the user {:?} {problem}", user.name))?;
        }
        Ok(gate)
    }

    pub fn limits(&self) -> Limits {
        self.settings.limits
    }

    pub fn has_same_peer_token(&self, other: &Self) -> bool {
        self.settings.peer_token == other.settings.peer_token
    }

    pub fn admit(&self, hello: &ClientHello, entrance: &Entrance) -> Outcome {
        let by = |certificate: Option<&Certificate>| match certificate {
            Some(certificate) => Basis::Certified(certificate.name.clone()),
            None => Basis::Stranger { is_exposed: entrance.is_exposed },
        };
        let basis = match (&hello.login, &hello.mandate) {
            (_, Some(_)) if !entrance.is_in_process => {
                return Outcome::Denied("only the broker's own process can act for others");
            }
            (Some(login), _) if self.settings.is_restricted() => return self.log_in(login),
            (_, Some(Mandate::Deputy(user))) => Basis::Deputy(user.clone()),
            (_, Some(Mandate::Visitor(der))) => {
                by(der.as_ref().map(|der| Certificate::read(&der.0)).as_ref())
            }
            (_, Some(Mandate::Outsider)) => Basis::Stranger { is_exposed: true },
            (None, None) if entrance.is_in_process => Basis::Own,
            (_, None) => by(entrance.certificate.as_ref()),
        };
        let refusal = match basis {
            Basis::Deputy(_) => "the user who deployed it may no longer do so",
            Basis::Certified(_) => "no user has this certificate",
            _ if self.settings.allow_anonymous => {
                "anonymous clients have no rights here; log in, or give them some in the table \
                 `[anonymous]` of the broker's configuration"
            }
            _ => "the broker needs a token, a password or a certificate",
        };
        self.resolve(basis).map_or(Outcome::Denied(refusal), Outcome::Admitted)
    }

    /// Whether these settings give a client just what it has.
    pub fn upholds(&self, pass: &Pass) -> bool {
        let now = self.resolve(pass.basis.clone());
        now.is_some_and(|now| now.user == pass.user && now.profile.user == pass.profile.user)
    }

    /// Judges a broker that has dialled this one, apart from its proof of any peer token. What a
    /// certificate says of its uses counts for nothing: many CAs let each one serve and dial.
    pub fn admit_peer(&self, entrance: &Entrance) -> Result<(), String> {
        let Access { admitted_peers, allow_anonymous, .. } = &self.settings;
        let is_local = !entrance.is_exposed && entrance.certificate.is_none();
        let is_open = self.settings.has_no_rules() && (*allow_anonymous || is_local);
        let needs_no_name = admitted_peers.is_none() && (self.peer_key.is_some() || is_open);
        if entrance.is_in_process || needs_no_name {
            return Ok(());
        }
        match entrance.certificate.as_ref().and_then(|certificate| certificate.name.as_ref()) {
            Some(name) if self.admits_as_peer(name) => Ok(()),
            Some(name) => Err(format!(
                "the certificate of `{name}` is not admitted as a peer; if it is a broker's, name \
                 it in `admit-peer` at the broker that it dials, or link by `peer-token` alone"
            )),
            None if admitted_peers.is_some() => {
                Err("a peer needs a certificate whose common name is in `admit-peer`".into())
            }
            None => {
                Err("a peer needs the peer token or a broker's certificate; give both brokers \
                         one `peer-token`, or name the certificate in `admit-peer`"
                    .into())
            }
        }
    }

    fn admits_as_peer(&self, name: &str) -> bool {
        self.settings.admitted_peers.iter().flatten().any(|admitted| admitted == name)
    }

    fn log_in(&self, login: &Login) -> Outcome {
        let pass_of = |name: &Text| self.resolve(Basis::User(name.clone()));
        let outcome = match login {
            Login::Token(token) => {
                self.tokens.get(&fingerprint(token)).and_then(pass_of).map(Outcome::Admitted)
            }
            Login::Password(name, given) => {
                match pass_of(name).filter(|p| p.password().is_some()) {
                    Some(pass)
                        if pass.password().is_some_and(|password| password.is_known(given)) =>
                    {
                        Some(Outcome::Admitted(pass))
                    }
                    named => {
                        let any = self.users.iter().find(|(_, profile)| profile.password.is_some());
                        let (given, is_named) = (given.clone(), named.is_some());
                        let pass = named.or_else(|| pass_of(any?.0));
                        pass.map(|pass| Outcome::Pending(PasswordCheck { given, pass, is_named }))
                    }
                }
            }
        };
        outcome.unwrap_or(Outcome::Denied(Self::WRONG))
    }

    fn resolve(&self, basis: Basis) -> Option<Pass> {
        let is_restricted = self.settings.is_restricted();
        let listed = |name: &Text| Some((Some(name.clone()), self.users.get(name)?));
        let stranger = |is_exposed: bool| {
            let is_open = self.settings.allow_anonymous || !is_exposed && !is_restricted;
            Some((None, self.anonymous.as_ref().filter(|_| is_open)?))
        };
        // Where the settings name nobody, the CA decides who is a user.
        let unlisted = |name: Option<&Text>| {
            Some((name.cloned(), self.anonymous.as_ref().filter(|_| !is_restricted)?))
        };
        let (user, profile) = match &basis {
            Basis::Own => Some((None, &self.own)),
            &Basis::Stranger { is_exposed } => stranger(is_exposed),
            Basis::User(name) => listed(name),
            Basis::Certified(name) => (name.as_ref().and_then(listed))
                .filter(|(_, profile)| profile.user.certificate)
                .or_else(|| unlisted(name.as_ref()))
                .or_else(|| stranger(true)),
            Basis::Deputy(name) if name.is_empty() => stranger(false),
            Basis::Deputy(name) => listed(name).or_else(|| unlisted(Some(name))),
        }?;
        let is_fit = profile.user.rights.deploy || !matches!(basis, Basis::Deputy(_));
        is_fit.then(|| Pass { user, basis, profile: profile.clone() })
    }

    fn add(&mut self, user: &User) -> Result<(), String> {
        let name = Text::from(user.name.as_str());
        if !is_name(&name) {
            return Err("needs a name of 1 to 255 bytes, without control characters".into());
        } else if user.token.is_none() && user.password_hash.is_none() && !user.certificate {
            return Err("needs a token, a password or `certificate = true`".into());
        } else if user.certificate && self.admits_as_peer(&name) {
            return Err("is also in `admit-peer`, so its certificate could act as a broker".into());
        } else if self.users.insert(name.clone(), Profile::new(user.clone())?).is_some() {
            return Err("is given twice".into());
        }
        let Some(token) = &user.token else { return Ok(()) };
        match self.tokens.insert(fingerprint(token), name) {
            _ if token.reveal().is_empty() => Err("has an empty token".into()),
            _ if self.settings.peer_token.as_ref() == Some(token) => {
                Err("has the peer token, with which it could act as a broker".into())
            }
            Some(other) => Err(format!("has the same token as {other:?}")),
            None => Ok(()),
        }
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self::new(&Access::default()).expect("the default settings have nothing to get wrong")
    }
}

impl Pass {
    pub fn rights(&self) -> &Rights {
        &self.profile.user.rights
    }

    /// Whose limits it shares: empty for anonymous clients, and `None` for the server's own.
    pub fn account(&self) -> Option<&str> {
        (!self.is_own()).then_some(&self.profile.user.name)
    }

    pub fn is_own(&self) -> bool {
        matches!(self.basis, Basis::Own)
    }

    pub fn publish_rule(&self) -> Option<&Filter> {
        self.profile.publish.as_ref()
    }

    pub fn receive_rule(&self) -> Option<&Filter> {
        self.profile.receive.as_ref()
    }

    pub fn sight(&self) -> Sight {
        match self.receive_rule() {
            Some(rule) => Sight::Only(rule.text().into()),
            None if self.is_own() => Sight::Everything,
            None => Sight::Public,
        }
    }

    pub fn caller(&self) -> Caller {
        let user = self.user.clone().unwrap_or_default();
        Caller { user, sight: self.sight(), status: self.rights().status }
    }

    pub fn grant(&self) -> Grant {
        let &Rights { status, deploy, hold, .. } = self.rights();
        let publish = self.publish_rule().map(|rule| rule.text().into());
        Grant { user: self.user.clone(), publish, status, deploy, hold }
    }

    pub(super) fn password(&self) -> Option<&Password> {
        self.profile.password.as_ref()
    }
}

impl Profile {
    fn new(user: User) -> Result<Arc<Self>, String> {
        let rule = |text: &Option<String>, what: &str| match text.as_deref().map(Filter::parse) {
            Some(Err(error)) => Err(format!("has a bad `{what}` rule: {error}")),
            Some(Ok(rule)) if rule.text().len() > MAX_RULE_BYTES => {
                Err(format!("has a `{what}` rule of over {} KiB", MAX_RULE_BYTES >> 10))
            }
            rule => Ok(rule.and_then(Result::ok).filter(|rule| rule.expr().to_string() != "TRUE")),
        };
        let Rights { publish, receive, .. } = &user.rights;
        let (publish, receive) = (rule(publish, "publish")?, rule(receive, "receive")?);
        let not_a_hash = "needs an argon2 hash as its password, of at most 256 MiB and 16 passes; \
                          `bfsiena password` makes one";
        let password =
            user.password_hash.as_ref().map(|hash| Password::parse(hash).ok_or(not_a_hash));
        Ok(Arc::new(Self { publish, receive, password: password.transpose()?, user }))
    }
}

fn fingerprint(token: &Secret) -> Vec<u8> {
    digest(&SHA256, token.reveal().as_bytes()).as_ref().to_vec()
}
