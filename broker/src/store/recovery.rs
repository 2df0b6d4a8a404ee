//! Finds out what a folder holds, and opens it. Looking changes nothing. Each change after that
//! leaves a folder that can be opened, so a crash at any point is safe.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;

use bfsiena_disk::UNFINISHED;
use bfsiena_wire::JournalId;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::appender::Appender;
use super::catalog::{EVENTS, INDEX, Segment};
use super::manifest::{self, Manifest, Run};
use super::mark::{self, Mark};
use super::remains::read_remains;
use super::{Catalog, Disk, Entry, Retention, Store, document, spool};

const FORMAT_FILE: &str = "format";
const FORMAT_PREFIX: &str = "bfsiena data ";
const VERSION: u32 = 2;
/// Cleaning moves up to one segment of the spool in a commit, which acknowledgements wait for.
const MAX_SPOOL_SEGMENT_BYTES: u64 = 8 << 20;

/// Why a folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// A later release has written it.
    #[error("it has format {0}, and this release reads only up to {VERSION}; it is left untouched")]
    Newer(u32),
    /// It cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A folder that is ready for a node.
pub struct Opened {
    pub store: Arc<Store>,
    /// See [`Recovered::documents`].
    pub(crate) documents: BTreeMap<String, Option<Vec<u8>>>,
    pub(crate) spooled: spool::Heads,
    pub(crate) is_spool_damaged: bool,
    /// What the spool's first commit must begin with.
    pub(crate) first_changes: Vec<spool::Change>,
}

fn is_own(file: &str) -> bool {
    [FORMAT_FILE, mark::NAME].contains(&file)
        || file.ends_with(document::SUFFIX)
        || Segment::of_file(file).is_some()
        || spool::is_file(file)
}

/// What a folder holds.
pub struct Recovered {
    pub(super) disk: Arc<dyn Disk>,
    format: Option<u32>,
    /// Whether any file is a broker's.
    pub(super) is_used: bool,
    manifest: Manifest,
    pub(super) segments: VecDeque<Segment>,
    /// Of the last event that is kept.
    pub(super) mark: Mark,
    /// Where the entries start in the last segment that no mark on disk vouches for.
    unmarked_from: Option<u64>,
    /// The files that a broker has made. The folder may hold others.
    own_files: Vec<String>,
    /// Files that a crash has left without a use.
    leftovers: Vec<String>,
    /// The bytes beyond the last entry, which were never confirmed.
    pub(super) unconfirmed_bytes: u64,
    /// The documents of the broker's parts, by name. `None` stands for one that is beyond repair.
    pub(super) documents: BTreeMap<String, Option<Vec<u8>>>,
    /// Those of them that have one good copy left.
    worn: Vec<String>,
    spool: spool::Found,
    /// What is wrong, in words.
    pub(super) damage: Vec<String>,
}

impl Recovered {
    /// Looks at a folder. It reads the small files, the spool, and at most the end of the journal.
    pub fn read(disk: Arc<dyn Disk>) -> Result<Self, OpenError> {
        let format = read_format(&*disk)?;
        let files: BTreeMap<String, u64> = disk.list()?.into_iter().collect();
        let (manifest, segments, mark, documents, worn) = Default::default();
        let spool = spool::Found::read(&*disk, &files)?;
        let mut this = Self {
            disk,
            format,
            is_used: format.is_some(),
            manifest,
            segments,
            mark,
            unmarked_from: None,
            own_files: files.keys().filter(|name| is_own(name)).cloned().collect(),
            leftovers: leftovers(&files),
            unconfirmed_bytes: 0,
            documents,
            worn,
            damage: spool.damage.clone(),
            spool,
        };
        this.read_documents(&files)?;
        this.list_segments(&files);
        this.find_head(files.contains_key(mark::NAME))?;
        if this.is_used && format.is_none() {
            this.damage.push(format!("{FORMAT_FILE}: it is damaged or missing"));
        }
        Ok(this)
    }

    /// The name of the broker that used it last.
    pub fn broker(&self) -> Option<&str> {
        Some(self.manifest.broker.as_str()).filter(|name| !name.is_empty())
    }

    /// Begins a new run of the journal, which its first commit records. `seed` must be random.
    pub fn open(mut self, broker: &str, seed: u64, retention: Retention) -> io::Result<Opened> {
        self.damage.iter().for_each(|damage| tracing::error!("in the data folder: {damage}"));
        if self.unconfirmed_bytes > 0 {
            tracing::info!(bytes = self.unconfirmed_bytes, "cutting off what was never confirmed");
        }
        if let Some(other) = self.broker().filter(|&other| other != broker) {
            // It may be a copy, and the broker that it was copied from may still be running.
            tracing::warn!(
                "the data folder was `{other}`'s; subscribers will meet it as a new journal"
            );
            self.manifest.runs.iter_mut().for_each(|run| run.id = None);
        }
        for name in &self.own_files {
            // Some file systems have no modes, and a broker is still of use on them.
            if let Err(error) = self.disk.make_private(name) {
                tracing::warn!(%error, "other users may be able to read {name} in the data folder");
            }
        }
        let Self { disk, mut manifest, mut segments, mark, .. } = self;
        // The id is public, and must not lead to the salt.
        let (id, salt) = (JournalId(xxh3_64(&seed.to_le_bytes())), seed);
        let is_in_use = |run: &Run| segments.iter().any(|segment| segment.salt == run.salt);
        manifest.begin(Run { id: Some(id), salt, end: None }, mark.head, is_in_use);
        manifest.broker = broker.into();
        segments.iter_mut().for_each(|segment| segment.limit = segment.limit.min(mark.head));
        // An earlier release would take a folder with a spool for one without backlogs.
        if self.format != Some(VERSION) {
            disk.replace(FORMAT_FILE, format!("{FORMAT_PREFIX}{VERSION}\n").as_bytes())?;
        }
        // They only take room, and the next start tries again.
        self.leftovers.iter().for_each(|name| _ = disk.remove(name));
        for name in &self.worn {
            let contents = self.documents.get(name).and_then(Option::as_deref);
            // The good copy stays if this fails.
            let _ = contents.map(|contents| document::save(&*disk, name, Some(contents)));
        }
        let catalog = Catalog { segments, head: mark.head, head_us: mark.time_us, retention };
        let earlier = manifest.earlier();
        let appender = Appender::new(manifest, salt, mark, self.unmarked_from);
        let (catalog, appender) = (Mutex::new(catalog), Mutex::new(appender));
        let (spool, first_changes) =
            self.spool.open(salt, retention.segment_bytes().min(MAX_SPOOL_SEGMENT_BYTES));
        let spool = Mutex::new(spool);
        let store = Store { disk, catalog, appender, reader: Mutex::default(), spool, id, earlier };
        Ok(Opened {
            store: Arc::new(store),
            documents: self.documents,
            spooled: self.spool.heads,
            is_spool_damaged: !self.spool.damage.is_empty(),
            first_changes,
        })
    }

    fn read_documents(&mut self, files: &BTreeMap<String, u64>) -> io::Result<()> {
        for name in files.keys().filter_map(|file| file.strip_suffix(document::SUFFIX)) {
            let found = document::load(&*self.disk, name)?;
            let file = format!("{name}{}", document::SUFFIX);
            if found.contents.is_none() {
                self.damage.push(format!("{file}: both copies are damaged"));
            } else if !found.is_intact {
                self.damage.push(format!("{file}: one of its two copies is damaged"));
                self.worn.push(name.into());
            }
            self.is_used |= found.contents.is_some();
            self.documents.insert(name.into(), found.contents);
        }
        let manifest = self.documents.remove(manifest::NAME).flatten();
        self.manifest = manifest.and_then(|json| Manifest::parse(&json)).unwrap_or_default();
        Ok(())
    }

    fn list_segments(&mut self, files: &BTreeMap<String, u64>) {
        let is_known = !self.manifest.runs.is_empty();
        for (name, &size) in files {
            let Some((segment, EVENTS)) = Segment::of_file(name) else { continue };
            let Some(limit) = self.manifest.limit_of(&segment).or((!is_known).then_some(u64::MAX))
            else {
                self.damage.push(format!("{name}: it is from another folder, and is not used"));
                continue;
            };
            let index_size = files.get(&segment.name(INDEX)).copied().unwrap_or(0);
            self.segments.push_back(Segment { size, index_size, limit, ..segment });
        }
        // Of those that start at one number, all but the last run's hold nothing.
        let run_of =
            |segment: &Segment| self.manifest.runs.iter().rposition(|r| r.salt == segment.salt);
        self.segments.make_contiguous().sort_by_key(|s| (s.first, run_of(s), s.size));
        self.is_used |= !self.segments.is_empty();
        if !is_known && !self.segments.is_empty() {
            self.damage
                .push("the manifest is lost, so the journal will be met as a new one".into());
            let mut salts: Vec<_> = self.segments.iter().map(|segment| segment.salt).collect();
            salts.dedup();
            self.manifest.runs.extend(salts.into_iter().map(|salt| Run {
                id: None,
                salt,
                end: None,
            }));
        }
    }

    /// The journal goes at least as far as the mark. Beyond it, entries are kept up to the first
    /// that is torn: a later one may have overtaken it, and a publisher's events must have no hole.
    fn find_head(&mut self, has_mark_file: bool) -> io::Result<()> {
        let marks = Mark::load(&*self.disk)?;
        let has_events = self.segments.iter().any(|segment| segment.size > 0);
        if marks.is_empty() && (has_mark_file || has_events) {
            self.damage.push(format!("{}: it is lost, so a lost tail would go unseen", mark::NAME));
        } else if marks.len() == 1 {
            self.damage.push(format!("{}: one of its two slots is damaged or torn", mark::NAME));
        }
        let mut mark = marks.last().copied().unwrap_or_default();
        let first = self.segments.front().map_or(mark.head + 1, |oldest| oldest.first);
        if (1..first).contains(&mark.oldest.first) {
            self.damage.push(format!("{}: it is missing", mark.oldest.name(EVENTS)));
            self.segments.push_front(mark.oldest);
        }
        mark.head = self.manifest.runs.iter().filter_map(|run| run.end).fold(mark.head, u64::max);
        if let Some(last) = self.segments.back_mut() {
            (mark.head, mark.time_us) =
                (mark.head.max(last.first - 1), mark.time_us.max(last.after_us));
            let is_marked = mark.segment == (last.first, last.salt);
            if is_marked && last.size < mark.size {
                self.damage.push(format!("{}: its end is missing", last.name(EVENTS)));
            }
            let from = if is_marked { mark.size.min(last.size) } else { 0 };
            let tail = read_remains(&*self.disk, &last.name(EVENTS), from..last.size)?.into();
            let mut size = from;
            for (place, entry) in Entry::all(&tail, last.salt) {
                if entry.run.first > mark.head + 1 && !marks.is_empty()
                    || entry.run.last() > last.limit
                {
                    break;
                }
                (mark.head, size) = (mark.head.max(entry.run.last()), from + place.end);
                mark.time_us = mark.time_us.max(entry.time_us);
            }
            self.unmarked_from = (size > from).then_some(from);
            self.unconfirmed_bytes = std::mem::replace(&mut last.size, size) - size;
        }
        self.mark = mark;
        Ok(())
    }
}

/// Unfinished documents, and indexes whose segments are gone.
fn leftovers(files: &BTreeMap<String, u64>) -> Vec<String> {
    let is_leftover = |name: &&String| match Segment::of_file(name) {
        Some((segment, INDEX)) => !files.contains_key(&segment.name(EVENTS)),
        _ => name.strip_suffix(UNFINISHED).is_some_and(|n| n.ends_with(document::SUFFIX)),
    };
    files.keys().filter(is_leftover).cloned().collect()
}

/// The format that the folder says it has.
fn read_format(disk: &dyn Disk) -> Result<Option<u32>, OpenError> {
    let bytes = read_remains(disk, FORMAT_FILE, 0..64)?;
    let text = String::from_utf8_lossy(&bytes);
    match text.trim().strip_prefix(FORMAT_PREFIX).and_then(|version| version.parse().ok()) {
        Some(version) if version > VERSION => Err(OpenError::Newer(version)),
        version => Ok(version.filter(|&version| version > 0)),
    }
}
