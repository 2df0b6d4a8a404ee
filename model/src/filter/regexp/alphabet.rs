//! Keeps automata small where a pattern has large classes.
//!
//! An automaton reads bytes, so `\w` takes tens of kilobytes and `\w{3,32}` megabytes. But a pattern
//! tells only a few kinds of character apart. One character of each kind stands in for all the
//! others, in the pattern's classes and in each text that is not ASCII.

use std::borrow::Cow;

use foldhash::HashMap;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition};

/// The stand-ins for the characters beyond ASCII.
pub(super) struct Alphabet {
    /// Ascending: the first character of a run, and the stand-in for all of it.
    runs: Box<[(char, char)]>,
}

impl Alphabet {
    /// The alphabet of `hir`, and the same pattern for texts that are [spelt](Self::spell) in it.
    pub fn of(hir: &Hir) -> (Self, Hir) {
        let mut classes = Vec::new();
        add_classes(hir, &mut classes);
        if hir.properties().look_set().contains_word_unicode() {
            add_classes(&regex_syntax::parse(r"\w").expect("it is a constant"), &mut classes);
        }
        let ranges = classes.iter().flat_map(ClassUnicode::iter);
        let mut starts =
            Vec::from_iter(ranges.flat_map(|it| [Some(it.start()), after(it.end())]).flatten());
        starts.retain(|start| !start.is_ascii());
        starts.push('\u{80}');
        starts.sort_unstable();
        starts.dedup();

        // Each class divides each kind in two, and a kind is named by its first character.
        let mut stand_ins = vec!['\u{80}'; starts.len()];
        for class in &classes {
            let mut kinds = HashMap::default();
            for (&start, stand_in) in starts.iter().zip(&mut stand_ins) {
                let at = class.ranges().partition_point(|range| range.end() < start);
                let is_in = class.ranges().get(at).is_some_and(|range| range.start() <= start);
                *stand_in = *kinds.entry((*stand_in, is_in)).or_insert(start);
            }
        }
        let single = |&c: &char| ClassUnicodeRange::new(c, c);
        let mut kept = ClassUnicode::new(stand_ins.iter().map(single));
        kept.push(ClassUnicodeRange::new('\0', '\u{7f}'));
        (Self { runs: starts.into_iter().zip(stand_ins).collect() }, narrowed(hir, &kept))
    }

    /// The text with its stand-ins.
    pub fn spell<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let stand_in = |c: char| {
            let after = if c.is_ascii() { 0 } else { self.runs.partition_point(|run| run.0 <= c) };
            after.checked_sub(1).map_or(c, |run| self.runs[run].1)
        };
        if text.is_ascii() { text.into() } else { text.chars().map(stand_in).collect() }
    }

    pub fn size_bytes(&self) -> usize {
        size_of_val(&*self.runs)
    }
}

/// Each distinct class that tells characters beyond ASCII apart. A literal is one for each.
fn add_classes(hir: &Hir, classes: &mut Vec<ClassUnicode>) {
    let mut add = |class: ClassUnicode| {
        if !class.is_ascii() && !classes.contains(&class) {
            classes.push(class);
        }
    };
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => add(class.clone()),
        HirKind::Literal(literal) => (String::from_utf8_lossy(&literal.0).chars())
            .for_each(|c| add(ClassUnicode::new([ClassUnicodeRange::new(c, c)]))),
        other => other.subs().iter().for_each(|sub| add_classes(sub, classes)),
    }
}

fn narrowed(hir: &Hir, kept: &ClassUnicode) -> Hir {
    let all = |subs: &[Hir]| subs.iter().map(|sub| narrowed(sub, kept)).collect();
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let mut narrow = kept.clone();
            narrow.intersect(class);
            Hir::class(Class::Unicode(narrow))
        }
        &HirKind::Repetition(Repetition { min, max, greedy, ref sub }) => {
            Hir::repetition(Repetition { min, max, greedy, sub: Box::new(narrowed(sub, kept)) })
        }
        HirKind::Capture(capture) => narrowed(&capture.sub, kept),
        HirKind::Concat(subs) => Hir::concat(all(subs)),
        HirKind::Alternation(subs) => Hir::alternation(all(subs)),
        _ => hir.clone(),
    }
}

fn after(c: char) -> Option<char> {
    (c..=char::MAX).nth(1)
}
