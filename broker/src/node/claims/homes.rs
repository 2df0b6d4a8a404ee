//! Which broker has each durable subscription. Every data folder remembers those of the others, so
//! that a name whose home is down, or has lost its folder, is not taken for a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bfsiena_wire::{BrokerId, Entry, GroupId, Join, Text};
use serde::{Deserialize, Serialize};

use super::{Context, Durables, JoinError};
use crate::node::log::{Documents, Ticket};
use crate::node::matcher::Filters;

/// How long a broker that has just started takes to meet its peers, which dial every second.
const MEETING_TIME: Duration = Duration::from_secs(2);
const NAME: &str = "homes";
/// The document with the id of this broker's data folder.
const FOLDER: &str = "folder";

#[derive(Default)]
pub struct Homes {
    /// Each with its home, and the id of the folder in which that kept it.
    elsewhere: BTreeMap<GroupId, (Text, Option<u64>)>,
    /// Those whose home is back without that folder, each with the table's entry that says so.
    missing: BTreeMap<GroupId, u64>,
    is_changed: bool,
    ticket: Ticket,
}

/// The scope, the name, the home and its folder.
#[derive(Serialize, Deserialize)]
struct Row(String, String, String, #[serde(default)] Option<u64>);

/// Where a request to join goes.
pub enum Course {
    /// To whoever has the oldest claim, or else here.
    ByClaims,
    To(BrokerId),
    /// The member should ask again.
    Later,
}

impl Homes {
    /// Also announces the id of the folder, which is given one if it has none.
    pub(super) fn load(
        cx: &mut Context<'_>,
        own: &mut Filters,
        documents: &BTreeMap<String, Option<Vec<u8>>>,
    ) -> Self {
        let read = |name: &str| documents.get(name).and_then(Option::as_deref);
        let folder = read(FOLDER).and_then(|bytes| serde_json::from_slice(bytes).ok());
        let folder = folder.unwrap_or_else(|| {
            let id = cx.net.rng.u64(..);
            cx.log.documents.save(FOLDER.into(), Some(id.to_string().into_bytes()));
            id
        });
        own.declare(Entry::Folder(folder));

        let rows: Option<Vec<Row>> =
            read(NAME).and_then(|bytes| serde_json::from_slice(bytes).ok());
        let elsewhere = rows.into_iter().flatten().map(|Row(scope, name, home, folder)| {
            (
                GroupId { scope: scope.into(), name: name.into(), is_durable: true },
                (home.into(), folder),
            )
        });
        Self { elsewhere: elsewhere.collect(), ..Self::default() }
    }

    /// Whether any broker within reach remembers a durable subscription that nobody claims.
    pub(super) fn misses(&self, Context { net, tables, .. }: &Context<'_>, id: &GroupId) -> bool {
        let is_declared =
            |wanted: Entry| tables.declarations(net).any(|(_, entry, _)| *entry == wanted);
        let folder = self.elsewhere.get(id).and_then(|&(_, folder)| folder);
        folder.is_some_and(|folder| !is_declared(Entry::Folder(folder)))
            || is_declared(Entry::Missing(id.clone()))
    }

    /// Brings the list up to date with the brokers whose tables are here. A claim that has gone from
    /// the same folder has been deleted.
    pub(super) fn review(
        &mut self,
        Context { net, tables, log, home, .. }: &mut Context<'_>,
        own: &mut Filters,
    ) {
        let others = net.tree.routes().iter().map(|&(broker, _)| broker);
        let heard = others.filter(|&b| tables.get(b).is_some_and(|table| table.version() > 0));
        let mut heard: BTreeMap<Text, Option<u64>> =
            heard.map(|b| (net.topology.name(b), None)).collect();
        let mut claimed = BTreeMap::new();
        for (broker, entry, _) in tables.declarations(net).filter(|found| found.0 != net.me) {
            match entry {
                &Entry::Folder(id) => _ = heard.insert(net.topology.name(broker), Some(id)),
                Entry::Claim { group, .. } if group.is_durable => {
                    _ = claimed.insert(group, net.topology.name(broker))
                }
                _ => {}
            }
        }
        let mut elsewhere = self.elsewhere.clone();
        elsewhere.retain(|id, (name, folder)| {
            heard.get(name).is_none_or(|now| folder.is_some() && now != folder)
                && !home.has_group(id)
        });
        let is_missing =
            |id: &&GroupId| heard.contains_key(&elsewhere[*id].0) && !claimed.contains_key(id);
        let missing: BTreeSet<GroupId> = elsewhere.keys().filter(is_missing).cloned().collect();
        self.missing
            .extract_if(.., |id, _| !missing.contains(id))
            .for_each(|(_, entry)| own.withdraw(entry));
        for id in missing {
            self.missing.entry(id).or_insert_with_key(|id| own.declare(Entry::Missing(id.clone())));
        }
        for (id, name) in claimed {
            let folder = heard.get(&name).copied().flatten();
            elsewhere.insert(id.clone(), (name, folder));
        }
        self.is_changed |= std::mem::replace(&mut self.elsewhere, elsewhere) != self.elsewhere;
        if self.is_changed && log.journal().is_stored() && log.documents.is_saved(self.ticket) {
            self.save(&mut log.documents);
        }
    }

    /// Says whether it was known.
    pub(super) fn forget(&mut self, id: &GroupId) -> bool {
        self.elsewhere.remove(id).is_some()
    }

    pub(super) fn save(&mut self, documents: &mut Documents) {
        let rows = self.elsewhere.iter().map(|(id, (home, folder))| {
            Row(id.scope.to_string(), id.name.to_string(), home.to_string(), *folder)
        });
        let bytes =
            serde_json::to_vec(&rows.collect::<Vec<_>>()).expect("it is only text and integers");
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
        let absent_home = self
            .homes
            .elsewhere
            .get(id)
            .map(|(home, _)| home)
            .filter(|home| net.find(home).is_none());
        match (home, absent_home) {
            // Its group is probably at a broker that this one has yet to meet again.
            (Some(home), _)
                if !id.is_durable
                    && !is_claimed
                    && net.now.uptime < MEETING_TIME
                    && (*home != net.name || join.settings.resume.is_some()) =>
            {
                Ok(Course::Later)
            }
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
}
