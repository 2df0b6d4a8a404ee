//! The needles that filters seek in one attribute, all of which are found in one pass over a text.

use std::ops::Range;

use bfsiena_model::ast::{NeedleKind, Place, SmolStr, fold};

use super::arena::Arena;
use super::directory::Directory;
use super::grams::{Grams, fingerprint, window_len};

pub(super) type NeedleId = u32;

/// So few needles are sought one by one, which takes vector instructions and no table.
const FEW: usize = 8;

/// The windows of a needle that are considered, in search of one that no other needle has.
const MAX_WINDOWS_TRIED: usize = 16;

/// Each change moves so many needles to the next table.
const MOVED_PER_CHANGE: usize = 8;

pub(super) struct Needles {
    entries: Arena<Entry>,
    by_text: Directory,
    by_window: Directory,
    grams: Grams,
    /// The table that will replace one that is too full, and the first needle that it still lacks.
    next_grams: Option<(Grams, NeedleId)>,
    /// The windows in `grams`, with those of needles that have gone.
    windows: usize,
    /// How many needles are folded, and how many may be anywhere.
    folded: usize,
    floating: usize,
    /// No needle that is tied to an end of the text has been longer.
    anchored_bytes: usize,
}

struct Entry {
    text: SmolStr,
    kind: NeedleKind,
    /// Where its window starts.
    offset: u16,
    uses: u32,
}

impl Default for Entry {
    fn default() -> Self {
        let kind = NeedleKind { place: Place::Anywhere, is_folded: false };
        Self { text: SmolStr::default(), kind, offset: 0, uses: 0 }
    }
}

impl Default for Needles {
    fn default() -> Self {
        Self {
            entries: Arena::default(),
            by_text: Directory::default(),
            by_window: Directory::default(),
            grams: Grams::with_room_for(0),
            next_grams: None,
            windows: 0,
            folded: 0,
            floating: 0,
            anchored_bytes: 0,
        }
    }
}

impl Needles {
    /// Numbers a needle, until it has been released as often.
    pub fn acquire(&mut self, kind: NeedleKind, text: &SmolStr) -> NeedleId {
        let hash = self.by_text.hash((kind, text));
        let is_same = |&id: &u32| self.entries[id].kind == kind && self.entries[id].text == *text;
        if let Some(id) = self.by_text.candidates(hash).find(is_same) {
            self.entries[id].uses += 1;
            return id;
        }
        let entry = Entry { text: text.clone(), kind, offset: self.best_offset(text), uses: 1 };
        self.grams.add(entry.window());
        self.next_grams.iter_mut().for_each(|(grams, _)| grams.add(entry.window()));
        self.windows += 1;
        self.folded += usize::from(kind.is_folded);
        match entry.is_floating() {
            true => self.floating += 1,
            false => self.anchored_bytes = self.anchored_bytes.max(text.len()),
        }
        let window_hash = self.by_window.hash(fingerprint(entry.window()));
        let id = self.entries.insert(entry);
        self.by_text.insert(hash, id);
        self.by_window.insert(window_hash, id);
        self.renew_grams();
        id
    }

    pub fn release(&mut self, id: NeedleId) {
        self.entries[id].uses -= 1;
        if self.entries[id].uses == 0 {
            let entry = self.entries.remove(id);
            self.by_text.remove(id);
            self.by_window.remove(id);
            self.folded -= usize::from(entry.kind.is_folded);
            self.floating -= usize::from(entry.is_floating());
            self.renew_grams();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.len() == 0
    }

    /// A guess at how often texts have a needle: the shorter it is, and the more filters ask for it,
    /// the oftener.
    pub fn frequency(&self, id: NeedleId) -> f64 {
        let Entry { text, uses, .. } = &self.entries[id];
        f64::from(*uses) / f64::from(1 << text.len().min(10))
    }

    /// Calls `found` at least once with each needle that `text` has.
    #[inline]
    pub fn find(&self, text: &[u8], found: &mut impl FnMut(NeedleId)) {
        let is_few = self.entries.end() <= FEW;
        // The scan ignores the case of ASCII by itself.
        let needs_folding = self.folded > 0 && (is_few || !text.is_ascii());
        let folded = needs_folding.then(|| str::from_utf8(text).ok().map(fold)).flatten();
        let folded = folded.as_deref().map_or(text, str::as_bytes);
        if is_few {
            for (id, entry) in (0..).zip(self.entries.iter()).filter(|(_, entry)| entry.uses > 0) {
                let text = if entry.kind.is_folded { folded } else { text };
                if entry.kind.place.finds(entry.text.as_bytes(), text) {
                    found(id);
                }
            }
        } else if !needs_folding || folded.eq_ignore_ascii_case(text) {
            self.scan(text, None, found);
        } else {
            self.scan(folded, Some(true), found);
            if self.folded < self.entries.len() {
                self.scan(text, Some(false), found);
            }
        }
    }

    /// The sizes of its main blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        let directories = self.by_text.blocks().chain(self.by_window.blocks());
        self.entries.blocks().chain(directories).chain([self.grams.size_bytes()])
    }

    /// Finds the needles that are folded, those that are not, or with `None` both.
    fn scan(&self, text: &[u8], only_folded: Option<bool>, found: &mut impl FnMut(NeedleId)) {
        let mut scan = |part: Range<usize>| {
            self.grams.scan(&text[part.clone()], |start, len| {
                let start = part.start + start;
                let hash = self.by_window.hash(fingerprint(&text[start..start + len]));
                for id in self.by_window.candidates(hash) {
                    let entry = &self.entries[id];
                    if only_folded.is_none_or(|only| only == entry.kind.is_folded)
                        && entry.has_window_at(text, start)
                    {
                        found(id);
                    }
                }
            });
        };
        if self.floating == 0 && text.len() > 2 * self.anchored_bytes {
            scan(0..self.anchored_bytes);
            scan(text.len() - self.anchored_bytes..text.len());
        } else {
            scan(0..text.len());
        }
    }

    /// Needles often share a start or an end, and a text that had the shared window would be
    /// compared with them all.
    fn best_offset(&self, text: &str) -> u16 {
        let len = window_len(text.len());
        let last = text.len() - len;
        let mut best = (usize::MAX, last);
        for offset in (0..=last).rev().step_by(last / MAX_WINDOWS_TRIED + 1) {
            let hash = self.by_window.hash(fingerprint(&text.as_bytes()[offset..offset + len]));
            best = best.min((self.by_window.candidates(hash).take(best.0.min(64)).count(), offset));
            if best.0 == 0 {
                break;
            }
        }
        best.1 as u16
    }

    /// Replaces a table that is too full, or mostly of needles that have gone, a little at a time.
    fn renew_grams(&mut self) {
        let len = self.entries.len();
        if self.next_grams.is_none() && (self.windows > self.grams.room() || self.windows > 2 * len)
        {
            self.next_grams = Some((Grams::with_room_for(len + len / 2), 0));
        }
        let Some((grams, next)) = &mut self.next_grams else { return };
        // A vacant place is far quicker to pass than a needle is to move.
        let places = (*next..self.entries.end() as u32).take(64 * MOVED_PER_CHANGE);
        let passed = places.inspect(|id| *next = id + 1).map(|id| &self.entries[id]);
        let moved = passed.filter(|entry| entry.uses > 0).take(MOVED_PER_CHANGE);
        moved.for_each(|entry| grams.add(entry.window()));
        let end = self.entries.end();
        if let Some((grams, _)) = self.next_grams.take_if(|(_, next)| *next as usize == end) {
            self.grams = grams;
            self.windows = len;
        }
    }
}

impl Entry {
    fn window(&self) -> &[u8] {
        &self.text.as_bytes()[self.offset.into()..][..window_len(self.text.len())]
    }

    fn is_floating(&self) -> bool {
        matches!(self.kind.place, Place::Anywhere | Place::Word)
    }

    /// Whether it is in `text`, with its window at `at`.
    #[inline]
    fn has_window_at(&self, text: &[u8], at: usize) -> bool {
        let (needle, Some(start)) = (self.text.as_bytes(), at.checked_sub(self.offset.into()))
        else {
            return false;
        };
        let span = start..start + needle.len();
        text.get(span.clone()).is_some_and(|there| {
            there == needle || self.kind.is_folded && there.eq_ignore_ascii_case(needle)
        }) && self.kind.place.admits(text, span)
    }
}
