//! The pieces of all patterns in this process, and the budget that their automata share.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::{Hir, Look};

use super::alphabet::Alphabet;
use super::{RegexpError, needs};
use crate::filter::limits::REGEXP_BUDGET_BYTES;
use crate::filter::text::Need;

/// What an automaton holds beyond the memory that it reports.
const ENGINE_OVERHEAD_BYTES: usize = 6 << 10;

/// A pattern that would be larger is compiled for its own alphabet.
const LARGE_BYTES: usize = 8 << 10;

/// So many pieces that no pattern uses may stay, in case one comes again.
const SPARE_PIECES: usize = 256;

static SHELF: LazyLock<Shelf> = LazyLock::new(|| Shelf::new(REGEXP_BUDGET_BYTES));

/// A valid regular expression, shared by all that have the same text.
#[derive(Clone)]
pub(super) struct Piece(Arc<Shared>);

struct Shared {
    shelf: &'static Shelf,
    source: Arc<str>,
    need: Need,
    has_choices: bool,
    compiled_bytes: usize,
    /// The length of the longest match, if it has one and ends where the text does.
    tail_bytes: Option<usize>,
    /// A thread takes one for each search, and compiles one if there is none.
    #[expect(clippy::vec_box, reason = "an engine is large, and moves in and out at each search")]
    idle: Mutex<Vec<Box<Engine>>>,
    /// Whether it has been used since the last eviction passed it.
    is_in_use: AtomicBool,
}

/// All pieces, and the memory of their engines.
pub(super) struct Shelf {
    pieces: Mutex<Pieces>,
    held_bytes: AtomicUsize,
    budget_bytes: usize,
}

#[derive(Default)]
struct Pieces {
    by_source: HashMap<Arc<str>, Piece>,
    /// The number at which those that no pattern uses are dropped.
    sweep_at: usize,
}

struct Engine {
    /// If the pattern has large classes.
    alphabet: Option<Alphabet>,
    regex: Regex,
    cache: Cache,
    shelf: &'static Shelf,
    /// Its share of the shelf's `held_bytes`. The cache grows as it meets new text.
    counted_bytes: usize,
    fixed_bytes: usize,
}

impl Piece {
    pub fn new(source: &str) -> Result<Self, RegexpError> {
        SHELF.piece(source)
    }

    pub fn need(&self) -> &Need {
        &self.0.need
    }

    /// Whether it has a small class, which makes longer needles of the literals beside it.
    pub fn has_choices(&self) -> bool {
        self.0.has_choices
    }

    pub fn compiled_bytes(&self) -> usize {
        self.0.compiled_bytes
    }

    /// Whether some part of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        let Shared { shelf, source, compiled_bytes, tail_bytes, idle, is_in_use, .. } = &*self.0;
        // One more character is kept, for `\b` and the like to look back at.
        let start = tail_bytes.map_or(0, |tail| text.len().saturating_sub(tail + 1));
        let text = &text[text.floor_char_boundary(start)..];

        let taken = idle.lock().pop();
        let mut engine =
            taken.unwrap_or_else(|| Box::new(Engine::compile(source, *compiled_bytes, shelf)));
        let is_found = engine.matches(text);
        let has_grown = engine.recount();
        is_in_use.store(true, Relaxed);
        idle.lock().push(engine);
        if has_grown {
            shelf.keep_to_budget();
        }
        is_found
    }
}

impl fmt::Debug for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.source.fmt(f)
    }
}

impl Shelf {
    pub fn new(budget_bytes: usize) -> Self {
        Self { pieces: Mutex::default(), held_bytes: AtomicUsize::new(0), budget_bytes }
    }

    pub fn piece(&'static self, source: &str) -> Result<Piece, RegexpError> {
        if let Some(known) = self.pieces.lock().by_source.get(source) {
            return Ok(known.clone());
        }
        let (hir, source) = (translate(source)?, Arc::<str>::from(source));
        let ends_with_text = hir.properties().look_set_suffix().contains(Look::End);
        let piece = Piece(Arc::new(Shared {
            shelf: self,
            source: source.clone(),
            need: needs::need(&hir),
            has_choices: needs::has_choices(&hir),
            compiled_bytes: needs::compiled_bytes(&hir),
            tail_bytes: hir.properties().maximum_len().filter(|_| ends_with_text),
            idle: Mutex::default(),
            is_in_use: AtomicBool::new(false),
        }));
        let Pieces { by_source, sweep_at } = &mut *self.pieces.lock();
        if by_source.len() >= *sweep_at {
            by_source.retain(|_, piece| Arc::strong_count(&piece.0) > 1);
            *sweep_at = by_source.len() + by_source.len() / 2 + SPARE_PIECES;
        }
        Ok(by_source.entry(source).or_insert(piece).clone())
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes.load(Relaxed)
    }

    /// Frees an eighth of the budget at a time, since it walks all pieces. Those that are in use
    /// get a second chance.
    fn keep_to_budget(&self) {
        if self.held_bytes() <= self.budget_bytes {
            return;
        }
        let pieces = self.pieces.lock();
        for Piece(piece) in pieces.by_source.values().chain(pieces.by_source.values()) {
            if self.held_bytes() <= self.budget_bytes / 8 * 7 {
                return;
            }
            if !piece.is_in_use.swap(false, Relaxed) {
                piece.idle.lock().clear();
            }
        }
    }
}

impl Engine {
    fn compile(source: &str, compiled_bytes: usize, shelf: &'static Shelf) -> Self {
        // The size was bounded when the pattern was read, where it could still be refused.
        let config = Regex::config().nfa_size_limit(None).which_captures(WhichCaptures::Implicit);
        let hir = translate(source).expect("it was translated before");
        let (alphabet, hir) = match (compiled_bytes > LARGE_BYTES).then(|| Alphabet::of(&hir)) {
            Some((alphabet, narrowed)) => (Some(alphabet), narrowed),
            None => (None, hir),
        };
        let regex = Regex::builder().configure(config).build_from_hir(&hir);
        let regex = regex.expect("only a limit on its size keeps a valid pattern from compiling");
        let fixed_bytes = regex.memory_usage()
            + alphabet.as_ref().map_or(0, Alphabet::size_bytes)
            + ENGINE_OVERHEAD_BYTES;
        Self { cache: regex.create_cache(), alphabet, regex, shelf, counted_bytes: 0, fixed_bytes }
    }

    fn matches(&mut self, text: &str) -> bool {
        let text = self.alphabet.as_ref().map_or(text.into(), |alphabet| alphabet.spell(text));
        self.regex.search_half_with(&mut self.cache, &Input::new(&*text).earliest(true)).is_some()
    }

    /// Returns whether it holds more than before.
    fn recount(&mut self) -> bool {
        // A cache that has been emptied reports less, but keeps its memory.
        let more =
            (self.fixed_bytes + self.cache.memory_usage()).saturating_sub(self.counted_bytes);
        if more > 0 {
            self.counted_bytes += more;
            self.shelf.held_bytes.fetch_add(more, Relaxed);
        }
        more > 0
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.shelf.held_bytes.fetch_sub(self.counted_bytes, Relaxed);
    }
}

pub(super) fn translate(source: &str) -> Result<Hir, RegexpError> {
    regex_syntax::parse(source).map_err(|error| {
        RegexpError::Syntax(match error {
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        })
    })
}
