//! Which broker has each durable subscription. Every data folder remembers those of the others, so
//! that a name whose home is down is not taken for a new one.

use std::collections::{BTreeMap, BTreeSet};

use bfsiena_wire::{BrokerId, Entry, GroupId, Join, Text};

use super::{Context, Durables, JoinError};
use crate::node::log::{Documents, Ticket};

const NAME: &str = "homes";

#[derive(Default)]
pub struct Homes {
    elsewhere: BTreeMap<GroupId, Text>,
    is_changed: bool,
    ticket: Ticket,
}

/// The scope, the name and the home.
type Row = (String, String, String);

/// Where a request to join goes.
pub enum Course {
    /// To whoever has the oldest claim, or else here.
    ByClaims,
    To(BrokerId),
    /// The member should ask again.
    Later,
}

impl Homes {
    pub(super) fn load(documents: &BTreeMap<String, Option<Vec<u8>>>) -> Self {
        let bytes = documents.get(NAME).and_then(Option::as_deref);
        let rows: Option<Vec<Row>> = bytes.and_then(|bytes| serde_json::from_slice(bytes).ok());
        let elsewhere = rows.into_iter().flatten().map(|(scope, name, home)| {
            (GroupId { scope: scope.into(), name: name.into(), is_durable: true }, home.into())
        });
        Self { elsewhere: elsewhere.collect(), ..Self::default() }
    }

    /// Says whether it was known.
    pub(super) fn forget(&mut self, id: &GroupId) -> bool {
        self.elsewhere.remove(id).is_some()
    }

    pub(super) fn save(&mut self, documents: &mut Documents) {
        let rows = self.elsewhere.iter().map(|(id, home)| (&*id.scope, &*id.name, &**home));
        let bytes = serde_json::to_vec(&rows.collect::<Vec<_>>()).expect("it is only text");
        self.is_changed = false;
        self.ticket = documents.save(NAME.into(), Some(bytes));
    }
}

impl Durables {
    /// `is_claimed` says whether any broker within reach has a claim to the name.
    pub(super) fn course(
        &self,
        cx: &Context<'_>,
        join: &Join,
        is_claimed: bool,
    ) -> Result<Course, JoinError> {
        let Join { group: id, home, .. } = join;
        let net = &*cx.net;
        let absent_home = self.homes.elsewhere.get(id).filter(|home| net.find(home).is_none());
        match (home, absent_home) {
            _ if !id.is_durable => Ok(Course::ByClaims),
            (Some(home), _) if *home != net.name => {
                Ok(net.find(home).map_or(Course::Later, Course::To))
            }
            (Some(_), _) if cx.home.has_group(id) => Ok(Course::To(net.me)),
            (Some(_), _) if !self.is_damaged(id) => {
                Err(JoinError::Gone(id.clone(), net.name.clone()))
            }
            _ if is_claimed => Ok(Course::ByClaims),
            (_, Some(home)) => Err(JoinError::HomeAway(id.clone(), home.clone())),
            _ if !cx.log.journal().is_stored() => {
                Err(JoinError::NoDataFolder(id.clone(), net.name.clone()))
            }
            _ => Ok(Course::ByClaims),
        }
    }

    /// Brings the list up to date with the brokers whose tables are here.
    pub(super) fn note_homes(&mut self, Context { net, tables, log, .. }: &mut Context<'_>) {
        let others = net.tree.routes().iter().map(|&(broker, _)| broker);
        let heard = others.filter(|&b| tables.get(b).is_some_and(|table| table.version() > 0));
        let heard: BTreeSet<Text> = heard.map(|broker| net.topology.name(broker)).collect();
        let homes = &mut self.homes;
        let mut elsewhere = homes.elsewhere.clone();
        elsewhere.retain(|_, home| !heard.contains(home));
        for (broker, entry, _) in tables.declarations(net).filter(|found| found.0 != net.me) {
            if let Entry::Claim { group: id @ GroupId { is_durable: true, .. }, .. } = entry {
                elsewhere.insert(id.clone(), net.topology.name(broker));
            }
        }
        homes.is_changed |= std::mem::replace(&mut homes.elsewhere, elsewhere) != homes.elsewhere;
        if homes.is_changed && log.journal().is_stored() && log.documents.is_saved(homes.ticket) {
            homes.save(&mut log.documents);
        }
    }
}
