//! Users, and the changes of their rules.

use std::collections::BTreeMap;

use bfsiena_broker::{Access, User};
use bfsiena_client::Filter;

use super::Chaos;
use crate::app::Rules;
use crate::tally::Count;

pub const PEER_TOKEN: &str = "among brokers";
/// The user whose rules never change, and hide nothing.
pub const AUDITOR: &str = "auditor";

const PUBLISH: [&str; 3] = ["x < 90", "y <> 7", "x >= 10 AND y < 9"];
const RECEIVE: [&str; 3] = ["y < 5", "x >= 30", "y <> 1 OR x < 50"];

impl Chaos {
    pub(super) fn give_first_rules(&mut self) {
        for user in self.users() {
            let rules = self.random_rules();
            let apps = self.world.apps.iter_mut().filter(|app| app.user.as_ref() == Some(&user));
            apps.for_each(|app| app.rules = vec![rules.clone()]);
        }
        self.reload();
    }

    /// Gives one user other rules, or takes it off the list.
    pub(super) fn change_rules(&mut self) {
        let users = self.users();
        let user = self.feature_rng.choice(&users).unwrap();
        let rules = self.random_rules();
        if self.feature_rng.u8(..4) == 0 {
            self.set_rules(user, |old| Rules { is_revoked: true, ..old });
        } else {
            self.set_rules(user, |_| rules.clone());
        }
        self.reload();
    }

    pub(super) fn admit_everyone(&mut self) {
        for user in self.users() {
            self.set_rules(&user, |old| Rules { is_revoked: false, ..old });
        }
        self.reload();
    }

    fn users(&self) -> Vec<String> {
        let users = self.world.apps.iter().filter_map(|app| app.user.clone());
        let mut users: Vec<_> = users.filter(|user| user != AUDITOR).collect();
        users.dedup();
        users
    }

    fn random_rules(&mut self) -> Rules {
        let mut choose = |rules: [&str; 3]| {
            rules.get(self.feature_rng.usize(..5)).map(|text| Filter::parse(text).unwrap())
        };
        Rules { publish: choose(PUBLISH), receive: choose(RECEIVE), ..Rules::default() }
    }

    fn set_rules(&mut self, user: &str, change: impl Fn(Rules) -> Rules) {
        for app in self.world.apps.iter_mut().filter(|app| app.user.as_deref() == Some(user)) {
            let rules = change(app.rules.last().unwrap().clone());
            app.rules.push(Rules { since: self.world.now, ..rules });
        }
    }

    /// Every broker gets the present rules at the same moment.
    fn reload(&mut self) {
        let apps = self.world.apps.iter();
        let latest = apps.filter_map(|app| Some((app.user.as_ref()?, app.rules.last()?)));
        let mut access = Access::default();
        access.peer_token = Some(PEER_TOKEN.into());
        for (name, rules) in BTreeMap::from_iter(latest.filter(|(_, rules)| !rules.is_revoked)) {
            let text = |rule: &Option<Filter>| rule.as_ref().map(|rule| rule.text().to_owned());
            access.users.push(user(name, text(&rules.publish), text(&rules.receive)));
        }
        // Without any user, a broker would let everyone in.
        access.token = Some("unused".into());
        for host in 0..self.world.hosts.len() {
            self.world.reload(host, access.clone());
        }
        self.tally.add(Count::Reloads, 1);
    }
}

fn user(name: &str, publish: Option<String>, receive: Option<String>) -> User {
    let mut user = User::default();
    user.name = name.into();
    user.token = Some(name.into());
    user.rights.publish = publish;
    user.rights.receive = receive;
    user.rights.hold = true;
    user
}
