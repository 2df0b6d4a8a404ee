//! Serves the table a page at a time, each snapshot as of one place in the journal.

use std::collections::BTreeMap;
use std::time::Duration;

use bfsiena_model::{Filter, FilterError};
use bfsiena_wire::{Blob, Bookmark, GapCause, JournalId, Now, Page, PageRequest, Sight};

use super::table::{Rows, expiry_us};
use crate::node::edge::Edge;
use crate::node::log::Journal;
use crate::node::overlay::Net;

/// A page ends at this size, or when this many rows have been looked at, since other readers wait.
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
    /// `None` until its first page is read.
    filter: Option<Filter>,
    /// Of whoever began it. A bookmark is no secret.
    sight: Sight,
    used_at: Duration,
}

impl Cuts {
    pub fn expire(&mut self, now: Now) {
        self.0.retain(|_, cut| now.since(cut.used_at) < PATIENCE);
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PageError {
    #[error(transparent)]
    Request(#[from] serde_json::Error),
    #[error(transparent)]
    Filter(#[from] FilterError),
    #[error("the cut has been closed")]
    Closed,
    #[error("too many snapshots are being read")]
    TooMany,
}

/// A request for a page, with all that it takes to read that under no lock.
pub struct PageReader {
    /// It has no rows yet.
    page: Page,
    /// `None` at an edge that keeps no snapshots.
    cut: Option<(Cut, Bookmark)>,
    /// What the reader has asked for, if this is its first page.
    filter: String,
    now_us: u64,
}

/// A page, and its cut if another page follows.
pub struct ReadPage(Page, Option<Cut>);

impl Edge {
    /// Begins to answer a [`PageRequest`].
    pub fn open_page(
        &mut self,
        net: &mut Net,
        journal: &Journal,
        request: &str,
        sight: &Sight,
    ) -> Result<PageReader, PageError> {
        let request = serde_json::from_str(request)?;
        let rows = Blob(Default::default());
        let page = Page { rules: Vec::new(), cut: Vec::new(), loss: None, rows, next: None };
        let mut reader =
            PageReader { page, cut: None, filter: String::new(), now_us: net.now.unix_us };
        let Some(snapshots) = &mut self.snapshots else { return Ok(reader) };
        let (cut, bookmark) = match request {
            PageRequest::First(filter) => {
                reader.filter = filter.to_string();
                let cut = Cut {
                    rows: snapshots.table.rows.clone(),
                    position: journal.head(),
                    loss: snapshots.loss,
                    filter: None,
                    sight: sight.clone(),
                    used_at: net.now.uptime,
                };
                // At random, so that a bookmark from before a restart finds nothing.
                (cut, Bookmark { cut: net.rng.u64(..), from: 0 })
            }
            PageRequest::Next(bookmark) => {
                let cuts = &mut snapshots.cuts.0;
                let mut own =
                    cuts.extract_if(bookmark.cut..=bookmark.cut, |_, cut| cut.sight == *sight);
                (own.next().ok_or(PageError::Closed)?.1, bookmark)
            }
        };
        reader.page.rules = snapshots.rules.iter().map(|rule| rule.texts.clone()).collect();
        reader.page.cut = places(journal, cut.position);
        reader.page.loss = cut.loss;
        reader.cut = Some((cut, bookmark));
        Ok(reader)
    }

    /// Keeps the cut of a page that is not the last.
    pub fn close_page(
        &mut self,
        ReadPage(page, cut): ReadPage,
        now: Now,
    ) -> Result<Page, PageError> {
        if let (Some(snapshots), Some(cut), Some(next)) = (&mut self.snapshots, cut, &page.next) {
            let reserve = if cut.sight == Sight::Everything { OWN_CUTS } else { 0 };
            if snapshots.cuts.0.len() >= MAX_CUTS + reserve {
                return Err(PageError::TooMany);
            }
            snapshots.cuts.0.insert(next.cut, Cut { used_at: now.uptime, ..cut });
        }
        Ok(page)
    }
}

impl PageReader {
    pub fn run(self) -> Result<ReadPage, PageError> {
        let Self { mut page, cut, filter, now_us } = self;
        let Some((mut cut, bookmark)) = cut else { return Ok(ReadPage(page, None)) };
        let filter = match cut.filter.take() {
            Some(filter) => filter,
            None => cut.sight.confine(Filter::parse(&filter)?)?,
        };
        let mut rows = Vec::new();
        for (count, (from, row)) in cut.rows.starting_at(bookmark.from).enumerate() {
            if count == PAGE_ROWS || rows.len() >= PAGE_BYTES {
                page.next = Some(Bookmark { from, ..bookmark });
                break;
            }
            if filter.matches_ref(row.view()) && expiry_us(row).is_none_or(|at| at > now_us) {
                row.encode(&mut rows);
            }
        }
        page.rows = Blob(rows.into());
        cut.filter = Some(filter);
        let cut = page.next.is_some().then_some(cut);
        Ok(ReadPage(page, cut))
    }
}

/// A position under each id of the journal. A home may still have events from before a restart.
fn places(journal: &Journal, position: u64) -> Vec<(JournalId, u64)> {
    let earlier = journal.earlier().iter().map(|era| (era.id, era.end));
    earlier.chain([(journal.id, position)]).collect()
}
