//! A session's subscriptions. The plain ones are one set of filters, so an event that several match
//! comes once. Each shared one is a member of a group.

mod absence;
mod reading;

use std::collections::VecDeque;

use bfsiena_client::{Client, Error, Filter, Notice, Position, Subscription};
use bytestring::ByteString;
use foldhash::{HashMap, HashSet};
use rmqtt_codec::v5::{RetainHandling, SubscribeAckReason as Reason};

use super::notice::Report;
use super::outbound::Outgoing;
use super::payload;
use super::retained::Retained;
use super::state::Options;
use super::topic::Target;
use crate::doorway::{Door, Doorway};

const MAX_SUBSCRIPTIONS: usize = 1024;
const MAX_FILTER_BYTES: usize = 256 << 10;
/// Beyond this, events wait in the broker's backlog, where sessions share one copy and one bound.
const BUFFER_BYTES: u64 = 256 << 10;

/// Why one topic filter was not taken.
pub type Refusal = (Reason, String);

pub struct Subscriptions {
    client: Client,
    doorway: Doorway,
    client_id: String,
    /// What marks the session's own messages, and whether any subscription looks for it.
    sender: u64,
    has_no_local: bool,
    entries: HashMap<u64, Entry>,
    ids: HashMap<String, u64>,
    last_id: u64,
    filter_bytes: usize,
    set: Option<Subscription>,
    /// The client that the set was opened on, if that was an earlier connection's.
    earlier_client: Option<Client>,
    /// The set has failed, or a change of it has begun and not ended, so it must not be kept open.
    is_unsound: bool,
    members: Vec<(u64, Subscription)>,
    /// The source being read, where 0 is the set, and how many items it has given in a row.
    turn: (usize, usize),
    retained: Retained,
    notices: VecDeque<Outgoing>,
}

struct Entry {
    options: Options,
    target: Target,
}

impl Subscriptions {
    pub fn new(client: Client, doorway: Doorway, client_id: String, sender: u64) -> Self {
        Self {
            client,
            doorway,
            client_id,
            sender,
            has_no_local: false,
            entries: HashMap::default(),
            ids: HashMap::default(),
            last_id: 0,
            filter_bytes: 0,
            set: None,
            earlier_client: None,
            is_unsound: false,
            members: Vec::new(),
            turn: (0, 0),
            retained: Retained::default(),
            notices: VecDeque::new(),
        }
    }

    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    /// The mark for the session's messages, if they need one.
    pub fn sender(&self) -> Option<u64> {
        self.has_no_local.then_some(self.sender)
    }

    /// Subscribes, waits until the network has the filters, and queues their retained messages. A
    /// new set starts at `resume`.
    pub async fn add(
        &mut self,
        requests: Vec<(Options, RetainHandling)>,
        resume: Option<Position>,
    ) -> Result<Vec<Result<(), Refusal>>, Error> {
        self.is_unsound = true;
        let first_new = self.last_id + 1;
        let is_resumed = resume.is_some();
        let ids: Vec<_> =
            requests.into_iter().map(|(options, when)| self.enter(options, when)).collect();
        let new = first_new..=self.last_id;
        let mut refused = self.join_groups(new.clone().collect()).await?;
        let plain = new.filter_map(|id| Some((id, self.entries[&id].plain_filter()?.clone())));
        let plain = plain.collect();
        for (id, error) in self.extend_set(plain, resume).await? {
            refused.insert(id, refusal(error)?);
        }
        refused.keys().for_each(|&id| self.forget(id));
        self.tidy();
        self.is_unsound = false;
        self.fetch_retained(|id| id >= first_new && !is_resumed).await?;
        Ok(ids.into_iter().map(|id| refused.get(&id?).cloned().map_or(Ok(()), Err)).collect())
    }

    /// Unsubscribes, and says which of the filters existed.
    pub async fn remove(&mut self, filters: &[ByteString]) -> Result<Vec<bool>, Error> {
        self.is_unsound = true;
        let remove =
            |filter: &ByteString| self.ids.get(&**filter).copied().inspect(|&id| self.forget(id));
        let ids: Vec<Option<u64>> = filters.iter().map(remove).collect();
        self.tidy();
        if let Some(filters) = self.set.as_ref().map(Subscription::filters) {
            filters.remove(ids.iter().flatten().copied().collect::<Vec<_>>()).await?;
        }
        self.is_unsound = false;
        Ok(ids.iter().map(Option::is_some).collect())
    }

    pub fn clear(&mut self) {
        let (client, doorway) = (self.client.clone(), self.doorway.clone());
        *self = Self::new(client, doorway, std::mem::take(&mut self.client_id), self.sender);
    }

    pub fn store(&self) -> (Vec<Options>, Option<Position>) {
        let waiting: HashSet<u64> = self.retained.waiting().collect();
        let store = |(id, Entry { options, .. }): (&u64, &Entry)| Options {
            is_owed_retained: options.is_owed_retained || waiting.contains(id),
            ..options.clone()
        };
        (
            self.entries.iter().map(store).collect(),
            self.set.as_ref().and_then(Subscription::position),
        )
    }

    /// Logs and counts a gap, and tells the client if it has asked to be told.
    pub fn report(&mut self, report: &Report) {
        if report.is_gap() {
            self.doorway.counters().gap(Door::Mqtt);
            tracing::warn!(client_id = self.client_id, "an MQTT subscriber has a {}", report.text);
        }
        let listeners =
            self.entries.values().filter(|entry| matches!(entry.target, Target::Notices));
        if let Some((terms, event)) = reading::combine(listeners).zip(report.to_event()) {
            self.notices.push_back(Outgoing { event, terms });
        }
    }

    /// Notes a subscription, or changes the options of the one that has its filter.
    fn enter(&mut self, mut options: Options, when: RetainHandling) -> Result<u64, Refusal> {
        let known = self.ids.get(&options.filter).copied();
        options.is_owed_retained |= match when {
            RetainHandling::AtSubscribe => true,
            RetainHandling::AtSubscribeNew => known.is_none(),
            RetainHandling::NoAtSubscribe => false,
        };
        if options.no_local && options.filter.starts_with("$share/") {
            return Err((
                Reason::TopicFilterInvalid,
                "a shared subscription cannot be No Local".into(),
            ));
        } else if let Some(id) = known {
            self.entries.entry(id).and_modify(|entry| entry.options = options);
            return Ok(id);
        }
        let filter_bytes = self.filter_bytes + options.filter.len();
        if self.entries.len() == MAX_SUBSCRIPTIONS || filter_bytes > MAX_FILTER_BYTES {
            let kib = MAX_FILTER_BYTES >> 10;
            let reason = format!(
                "the limit is {MAX_SUBSCRIPTIONS} subscriptions, with {kib} KiB of filters"
            );
            return Err((Reason::QuotaExceeded, reason));
        }
        let target =
            Target::parse(&options.filter).map_err(|why| (Reason::TopicFilterInvalid, why))?;
        (self.last_id, self.filter_bytes) = (self.last_id + 1, filter_bytes);
        self.ids.insert(options.filter.clone(), self.last_id);
        self.entries.insert(self.last_id, Entry { options, target });
        Ok(self.last_id)
    }

    /// Joins the groups of those of these subscriptions that are shared, and returns the refusals.
    async fn join_groups(&mut self, ids: Vec<u64>) -> Result<HashMap<u64, Refusal>, Error> {
        let mut refused = HashMap::default();
        for id in ids {
            if let Target::Events { filter, group: Some(group), .. } = &self.entries[&id].target {
                let joining = self.client.subscribe(filter.clone()).group(group);
                match joining.buffer_bytes(BUFFER_BYTES).await {
                    Ok(member) => self.members.push((id, member)),
                    Err(error) => drop(refused.insert(id, refusal(error)?)),
                }
            }
        }
        Ok(refused)
    }

    /// Returns the filters that the broker did not take.
    async fn extend_set(
        &mut self,
        filters: Vec<(u64, Filter)>,
        resume: Option<Position>,
    ) -> Result<Vec<(u64, Error)>, Error> {
        if filters.is_empty() {
            return Ok(Vec::new());
        } else if let Some(set) = self.set.as_ref().map(Subscription::filters) {
            return Ok(set.add(filters).await?.rejected);
        }
        let ids: Vec<u64> = filters.iter().map(|&(id, _)| id).collect();
        let subscribe =
            self.client.subscribe_set(filters).with_position().buffer_bytes(BUFFER_BYTES);
        match resume.into_iter().fold(subscribe, |subscribe, at| subscribe.resume(at)).await {
            Ok(set) => Ok(self.set.insert(set).ready().rejected.clone()),
            Err(error) => Ok(ids.into_iter().map(|id| (id, error.clone())).collect()),
        }
    }

    async fn fetch_retained(&mut self, is_new: impl Fn(u64) -> bool) -> Result<(), Error> {
        let mut owed: Vec<(u64, Option<Filter>)> = Vec::new();
        for (&id, entry) in self.entries.iter().filter(|(_, entry)| entry.options.is_owed_retained)
        {
            owed.push((id, entry.plain_filter().cloned()));
        }
        owed.sort_by_key(|&(id, _)| id);
        for (id, filter) in owed {
            if let Some(filter) = filter {
                let (rows, gaps) = self.client.latest(filter).await?;
                let rows = rows.into_iter().filter(|row| payload::is_retained(row));
                let left_out: u64 =
                    rows.map(|row| u64::from(!self.retained.push(id, row, is_new(id)))).sum();
                let cause = "too many retained messages are waiting";
                let reports = gaps.into_iter().filter_map(|gap| Report::of(Notice::Gap(gap)));
                for report in
                    reports.chain((left_out > 0).then(|| Report::skipped(left_out, cause)))
                {
                    self.report(&report);
                }
            }
            self.entries.entry(id).and_modify(|entry| entry.options.is_owed_retained = false);
        }
        Ok(())
    }

    fn forget(&mut self, id: u64) {
        if let Some(Entry { options, .. }) = self.entries.remove(&id) {
            self.ids.remove(&options.filter);
            self.filter_bytes -= options.filter.len();
        }
    }

    /// Follows a change of entries.
    fn tidy(&mut self) {
        self.members.retain(|(id, _)| self.entries.contains_key(id));
        self.set.take_if(|_| self.entries.values().all(|entry| entry.plain_filter().is_none()));
        self.earlier_client.take_if(|_| self.set.is_none());
        self.has_no_local = self.entries.values().any(|entry| entry.options.no_local);
        self.turn = (0, 0);
    }
}

impl Entry {
    /// Its filter, if that is in the set.
    fn plain_filter(&self) -> Option<&Filter> {
        if let Target::Events { filter, group: None, .. } = &self.target {
            Some(filter)
        } else {
            None
        }
    }
}

/// An error that is not about one filter stays an error.
fn refusal(error: Error) -> Result<Refusal, Error> {
    let code = match &error {
        Error::Filter(_) => Reason::TopicFilterInvalid,
        Error::Forbidden { .. } => Reason::NotAuthorized,
        Error::Refused { reason, .. } if reason.contains("limit") => Reason::QuotaExceeded,
        Error::Refused { .. } => Reason::UnspecifiedError,
        _ => return Err(error),
    };
    Ok((code, error.to_string()))
}
