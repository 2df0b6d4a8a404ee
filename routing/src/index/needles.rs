//! The needles that filters seek in one attribute, all of which are found in one pass over a text.

use bfsiena_model::ast::{NeedleKind, Place, SmolStr, fold};

use super::arena::Arena;
use super::directory::Directory;
use super::grams::window_len;
use super::kernel;
use super::screen::{Screen, Window};

pub(super) type NeedleId = u32;

/// So few needles are sought one by one, which takes vector instructions and no table.
const FEW: usize = 4;

/// The windows of a needle that are considered, in search of one that no other needle has.
const MAX_WINDOWS_TRIED: usize = 16;

/// Each change moves so many needles to the next screen.
const MOVED_PER_CHANGE: usize = 8;

/// So many places in a text wait to be looked up. With more, their memory would leave the cache again.
const MAX_WAITING: usize = 256;

pub(super) struct Needles {
    entries: Arena<Entry>,
    by_text: Directory,
    by_window: Directory,
    screen: Screen,
    /// The screen that will replace one that is too full, and the first needle that it still lacks.
    next_screen: Option<(Screen, NeedleId)>,
    /// How many needles are folded.
    folded: usize,
}

/// A search of one text. It is made in three steps, each of which asks for the memory of the next,
/// so that the searches of several texts overlap their cache misses.
#[derive(Default)]
pub(super) struct Search {
    /// The hash of a window that a needle may have, and its start.
    places: Vec<(u32, u32)>,
    /// A needle with such a window, and the window's start.
    listed: Vec<(NeedleId, u32)>,
    /// Whether it is for the needles that are folded, for the others, or with `None` for both.
    only_folded: Option<bool>,
}

#[repr(align(32))]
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
            screen: Screen::with_room_for(0),
            next_screen: None,
            folded: 0,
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
        let offset = if kind.place == Place::Anywhere { self.best_offset(text) } else { 0 };
        let id = self.entries.insert(Entry { text: text.clone(), kind, offset, uses: 1 });
        let window = self.entries[id].window();
        let window_hash = window.hash(&self.by_window);
        self.screen.add(window, window_hash);
        if let Some((screen, _)) = self.next_screen.as_mut().filter(|(_, next)| id < *next) {
            screen.add(window, window_hash);
        }
        self.by_text.insert(hash, id);
        self.by_window.insert(window_hash, id);
        self.folded += usize::from(kind.is_folded);
        self.renew_screen();
        id
    }

    pub fn release(&mut self, id: NeedleId) {
        self.entries[id].uses -= 1;
        if self.entries[id].uses == 0 {
            self.folded -= usize::from(self.entries.remove(id).kind.is_folded);
            self.by_text.remove(id);
            self.by_window.remove(id);
            self.renew_screen();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.len() == 0
    }

    /// A guess at how often texts have a needle: the shorter it is, and the more filters ask for it,
    /// the oftener.
    pub fn frequency(&self, id: NeedleId) -> f64 {
        let Entry { text, uses, .. } = &self.entries[id];
        f64::from(*uses) / f64::from(1 << text.len().min(12))
    }

    /// Calls `found` at least once with each needle that `text` has.
    pub fn find(&self, text: &[u8], search: &mut Search, found: &mut impl FnMut(NeedleId)) {
        self.start(text, search, found);
        self.finish(text, search, found);
    }

    /// The first step of [`find`](Self::find), which may find some already.
    #[inline]
    pub fn start(&self, text: &[u8], search: &mut Search, found: &mut impl FnMut(NeedleId)) {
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
            self.scan(text, None, search, found);
        } else {
            self.scan(folded, Some(true), search, found);
            self.finish(folded, search, found);
            if self.folded < self.entries.len() {
                self.scan(text, Some(false), search, found);
            }
        }
    }

    /// The second step, which may be left to the third.
    pub fn look_up(&self, search: &mut Search) {
        let first = search.listed.len();
        for (hash, start) in search.places.drain(..) {
            search.listed.extend(self.by_window.candidates(hash).map(|id| (id, start)));
        }
        search.listed[first..].iter().for_each(|&(id, _)| kernel::prefetch_item(&self.entries[id]));
    }

    /// The third step.
    pub fn finish(&self, text: &[u8], search: &mut Search, found: &mut impl FnMut(NeedleId)) {
        self.look_up(search);
        for (id, start) in search.listed.drain(..) {
            let entry = &self.entries[id];
            if search.only_folded.is_none_or(|only| only == entry.kind.is_folded)
                && entry.has_window_at(text, start as usize)
            {
                found(id);
            }
        }
    }

    /// The sizes of its main blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        let directories = self.by_text.blocks().chain(self.by_window.blocks());
        self.entries.blocks().chain(directories).chain(self.screen.blocks())
    }

    fn scan(
        &self,
        text: &[u8],
        only_folded: Option<bool>,
        search: &mut Search,
        found: &mut impl FnMut(NeedleId),
    ) {
        search.only_folded = only_folded;
        self.screen.scan(text, &self.by_window, |hash, start| {
            if search.places.len() == MAX_WAITING {
                self.finish(text, search, found);
            }
            search.places.push((hash, start as u32));
        });
        search.places.iter().for_each(|&(hash, _)| self.by_window.prefetch(hash));
    }

    /// Needles often share a start or an end, and a text that had the shared window would be
    /// compared with them all.
    fn best_offset(&self, text: &str) -> u16 {
        let len = window_len(text.len());
        let last = text.len() - len;
        let mut best = (usize::MAX, last);
        for offset in (0..=last).rev().step_by(last / MAX_WINDOWS_TRIED + 1).filter(|_| last > 0) {
            let window =
                Window { bytes: &text.as_bytes()[offset..][..len], place: Place::Anywhere };
            let sharing = self.by_window.candidates(window.hash(&self.by_window));
            best = best.min((sharing.take(best.0.saturating_add(1).min(64)).count(), offset));
            if best.0 == 0 {
                break;
            }
        }
        best.1 as u16
    }

    /// Replaces a screen that is too full, or mostly of needles that have gone, a little at a time.
    fn renew_screen(&mut self) {
        let (len, end) = (self.entries.len(), self.entries.end() as NeedleId);
        if self.next_screen.is_none() && (self.screen.is_overfull() || self.screen.len() > 2 * len)
        {
            self.next_screen = Some((Screen::with_room_for(len + len / 2), 0));
        }
        let Some((screen, next)) = &mut self.next_screen else { return };
        // A vacant place is far quicker to pass than a needle is to move.
        let places = (*next..end).take(64 * MOVED_PER_CHANGE);
        let passed = places.inspect(|id| *next = id + 1).map(|id| &self.entries[id]);
        for entry in passed.filter(|entry| entry.uses > 0).take(MOVED_PER_CHANGE) {
            screen.add(entry.window(), entry.window().hash(&self.by_window));
        }
        if let Some((screen, _)) = self.next_screen.take_if(|(_, next)| *next == end) {
            self.screen = screen;
        }
    }
}

impl Search {
    pub fn abandon(&mut self) {
        self.places.clear();
        self.listed.clear();
    }
}

impl Entry {
    fn window(&self) -> Window<'_> {
        let (text, place) = (self.text.as_bytes(), self.kind.place);
        let len = if place == Place::Anywhere { window_len(text.len()) } else { text.len() };
        Window { bytes: &text[self.offset.into()..][..len], place }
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
