//! Serves the table a page at a time, each snapshot as of one place in the journal.

use std::collections::BTreeMap;
use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_wire::{Answer, Blob, Bookmark, GapCause, JournalId, Now, Page, PageRequest, Sight};

use super::table::{Rows, expiry_us};
use crate::node::edge::Journal;
use crate::node::state::State;

/// A page ends at this size, or when this many rows have been looked at: it is made under the lock.
const PAGE_BYTES: usize = 512 << 10;
const PAGE_ROWS: usize = 4096;
/// The most cuts that are held open. Each keeps alive the rows that have been replaced since.
const MAX_CUTS: usize = 64;
/// So many more are for the broker's own process, so that clients cannot keep it from reading.
const OWN_CUTS: usize = 16;
/// A cut is closed when nobody has asked for a page of it for this long.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Cuts(BTreeMap<u64, Cut>);

struct Cut {
    rows: Rows,
    position: u64,
    loss: Option<GapCause>,
    filter: Filter,
    /// Of whoever began it. A bookmark is no secret.
    sight: Sight,
    used_at: Duration,
}

impl Cuts {
    pub fn expire(&mut self, now: Now) {
        self.0.retain(|_, cut| now.since(cut.used_at) < PATIENCE);
    }
}

impl State {
    /// Answers a [`PageRequest`].
    pub fn snapshot_page(&mut self, request: &str, sight: &Sight) -> Answer {
        let page = self.page(request, sight).map(Box::new);
        page.map_or_else(|reason| Answer::Refused(reason.into()), Answer::Page)
    }

    fn page(&mut self, request: &str, sight: &Sight) -> Result<Page, String> {
        let Self { snapshots, net, edge, .. } = self;
        let request = serde_json::from_str(request).map_err(|error| error.to_string())?;
        let Some(snapshots) = snapshots else {
            let (rules, cut, rows) = (Vec::new(), Vec::new(), Blob(Default::default()));
            return Ok(Page { rules, cut, loss: None, rows, next: None });
        };
        let used_at = net.now.uptime;
        let (Bookmark { cut: number, from }, cut) = match request {
            PageRequest::First(filter) => {
                let filter = Filter::parse(&filter).and_then(|filter| sight.confine(filter));
                let (filter, sight) = (filter.map_err(|error| error.to_string())?, sight.clone());
                let (rows, position) = (snapshots.table.rows.clone(), edge.journal.head());
                let cut = Cut { rows, position, loss: snapshots.loss, filter, sight, used_at };
                // At random, so that a bookmark from before a restart finds nothing.
                (Bookmark { cut: net.rng.u64(..), from: 0 }, cut)
            }
            PageRequest::Next(bookmark) => {
                let cuts = &mut snapshots.cuts.0;
                let mut own =
                    cuts.extract_if(bookmark.cut..=bookmark.cut, |_, cut| cut.sight == *sight);
                (bookmark, own.next().ok_or("the cut has been closed")?.1)
            }
        };
        let (rows, next) = cut.read(from, net.now.unix_us);
        let page = Page {
            rules: snapshots.rules.iter().map(|rule| rule.texts.clone()).collect(),
            cut: places(&edge.journal, cut.position),
            loss: cut.loss,
            rows: Blob(rows.into()),
            next: next.map(|from| Bookmark { cut: number, from }),
        };
        if next.is_some() {
            let reserve = if *sight == Sight::Everything { OWN_CUTS } else { 0 };
            if snapshots.cuts.0.len() >= MAX_CUTS + reserve {
                return Err("too many snapshots are being read".into());
            }
            snapshots.cuts.0.insert(number, Cut { used_at, ..cut });
        }
        Ok(page)
    }
}

impl Cut {
    /// A page of rows, and the key at which the next begins.
    fn read(&self, from: u128, now_us: u64) -> (Vec<u8>, Option<u128>) {
        let mut page = Vec::new();
        for (count, (key, row)) in self.rows.starting_at(from).enumerate() {
            if count == PAGE_ROWS || page.len() >= PAGE_BYTES {
                return (page, Some(key));
            }
            if self.filter.matches_ref(row.view()) && expiry_us(row).is_none_or(|at| at > now_us) {
                row.encode(&mut page);
            }
        }
        (page, None)
    }
}

/// A position under each id of the journal. A home may still have events from before a restart.
fn places(journal: &Journal, position: u64) -> Vec<(JournalId, u64)> {
    let earlier = journal.earlier().iter().map(|era| (era.id, era.end));
    earlier.chain([(journal.id, position)]).collect()
}
