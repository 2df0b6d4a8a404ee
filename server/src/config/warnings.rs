//! Settings that are allowed, but may not be meant.

use bfsiena_broker::Address;

use super::Config;

impl Config {
    /// What is allowed, but may not be meant.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let listeners = self.broker.listen.iter().chain(&self.http).chain(&self.mqtt);
        let others = [
            self.of_peers(),
            self.of_certificates(),
            self.of_anonymous(),
            self.of_age(),
            self.of_backlog_disk(),
        ];
        listeners
            .filter_map(|address| self.of_listener(address))
            .chain(others.into_iter().flatten())
    }

    fn of_listener(&self, address: &Address) -> Option<String> {
        let risk = if address.is_loopback() {
            return None;
        } else if self.is_open_to_all() {
            "there is no authentication: whoever reaches it can read and publish every event"
        } else if address.is_encrypted() {
            return None;
        } else {
            "is not encrypted: tokens, passwords and events can be read on the way"
        };
        Some(format!("{address} is open to other machines, and {risk}"))
    }

    fn of_peers(&self) -> Option<String> {
        let bfsiena_broker::Config { listen, peers, access, tls, .. } = &self.broker;
        let sees_certificates = tls.ca.is_some() && listen.iter().any(Address::is_encrypted);
        let may_expect_peers = access.is_restricted() || !peers.is_empty();
        let admits_peers = access.peer_token.is_some() || self.is_open_to_all();
        let warning = match &access.admitted_peers {
            Some(names) if !names.is_empty() && !sees_certificates => {
                "no broker can dial this one: `admit-peer` needs `ca`, and a tls:// or quic:// \
                 address in `listen`"
            }
            None if sees_certificates && may_expect_peers && !admits_peers => {
                "a certificate of the `ca` does not make its holder a peer; name the certificates \
                 of the brokers that dial this one in `admit-peer` (`[]` if none does), or give \
                 all brokers one `peer-token`"
            }
            _ => return None,
        };
        Some(warning.into())
    }

    fn of_certificates(&self) -> Option<String> {
        let bfsiena_broker::Config { listen, access, tls, .. } = &self.broker;
        let is_encrypted =
            listen.iter().chain(&self.http).chain(&self.mqtt).any(Address::is_encrypted);
        let has_only_token = access.token.is_some() && access.users.is_empty();
        let is_for_peers = access.admitted_peers.is_some();
        (tls.ca.is_some() && is_encrypted && has_only_token && !is_for_peers).then(|| {
            "beside a `token`, a certificate of the `ca` admits no client; list each holder as a \
             `[[user]]` with `certificate = true`"
                .into()
        })
    }

    fn of_anonymous(&self) -> Option<String> {
        let access = &self.broker.access;
        if !access.allow_anonymous || !access.is_restricted() {
            return None;
        }
        let Some(rights) = &access.anonymous else {
            let warning = "`allow-anonymous` admits nobody: beside users or a token, anonymous \
                           clients have only the rights that a table `[anonymous]` gives them";
            return Some(warning.into());
        };
        let missing = match (&rights.publish, &rights.receive) {
            (None, None) => "`publish` or `receive`",
            (None, Some(_)) => "`publish`",
            (Some(_), None) => "`receive`",
            (Some(_), Some(_)) => return None,
        };
        Some(format!(
            "`[anonymous]` has no {missing} rule, so it allows none of that; write one, such as \
             \"TRUE\" or \"FALSE\""
        ))
    }

    fn of_age(&self) -> Option<String> {
        let is_set = self.broker.journal_age != bfsiena_broker::Config::default().journal_age;
        (is_set && self.broker.data.is_none())
            .then(|| "journal-age has no effect without data: events go by size alone".into())
    }

    fn of_backlog_disk(&self) -> Option<String> {
        let usual = bfsiena_broker::Config::default().backlog_disk_bytes;
        (self.broker.backlog_disk_bytes != usual && self.broker.data.is_none())
            .then(|| "backlog-disk has no effect without data: no subscription is durable".into())
    }

    fn is_open_to_all(&self) -> bool {
        self.broker.access.allow_anonymous && self.broker.access.has_no_rules()
    }
}
