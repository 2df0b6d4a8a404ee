//! What can be told of a translated pattern without compiling it.

use std::collections::BTreeSet;

use regex_syntax::hir::{Class, Hir, HirKind, Look};
use regex_syntax::utf8::Utf8Sequences;

use crate::filter::text::{Need, Place, fold, fold_char};

/// A class of so few characters is spelt out, as long as that gives no more than so many texts.
const MAX_CLASS_CHARS: usize = 3;
const MAX_SPELLINGS: usize = 9;

/// What every text has in which `hir` finds a match.
pub(super) fn need(hir: &Hir) -> Need {
    match hir.kind() {
        HirKind::Concat(items) => need_of_all(items),
        HirKind::Literal(_) | HirKind::Class(_) => need_of_all(std::slice::from_ref(hir)),
        HirKind::Alternation(items) => Need::any(items.iter().map(need).collect()),
        HirKind::Capture(capture) => need(&capture.sub),
        HirKind::Repetition(repetition) if repetition.min > 0 => need(&repetition.sub),
        HirKind::Repetition(_) | HirKind::Empty | HirKind::Look(_) => Need::NOTHING,
    }
}

/// About the size of its automata, and rather less than more.
pub(super) fn compiled_bytes(hir: &Hir) -> usize {
    const BYTES_PER_STEP: usize = 12;
    let own = match hir.kind() {
        HirKind::Literal(literal) => BYTES_PER_STEP * literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => {
            let sequences = class.iter().flat_map(|it| Utf8Sequences::new(it.start(), it.end()));
            BYTES_PER_STEP * sequences.map(|sequence| sequence.len()).sum::<usize>()
        }
        HirKind::Class(Class::Bytes(class)) => BYTES_PER_STEP * class.ranges().len(),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            compiled_bytes(&repetition.sub).saturating_mul(copies as usize)
        }
        other => other.subs().iter().map(compiled_bytes).fold(0, usize::saturating_add),
    };
    own.saturating_add(BYTES_PER_STEP)
}

/// Whether `hir` has a small class such as `[0o]`, which the texts around it can be spelt out with.
pub(super) fn has_choices(hir: &Hir) -> bool {
    choices(hir).is_some_and(|(choices, _)| choices.len() > 1)
        || hir.kind().subs().iter().any(has_choices)
}

fn need_of_all(items: &[Hir]) -> Need {
    let is_look = |at: Option<usize>, look: Look| {
        at.and_then(|at| items.get(at)).is_some_and(|item| *item.kind() == HirKind::Look(look))
    };
    let (mut needs, mut at) = (Vec::new(), 0);
    while at < items.len() {
        let (start, mut texts, mut is_folded) = (at, vec![String::new()], false);
        while let Some((choices, folds)) = items.get(at).and_then(choices)
            && texts.len() * choices.len() <= MAX_SPELLINGS
        {
            texts = texts
                .into_iter()
                .flat_map(|text| {
                    let copies = std::iter::repeat_n(text, choices.len());
                    copies.zip(&choices).map(|(text, choice)| text + choice)
                })
                .collect();
            is_folded |= folds;
            at += 1;
        }
        if at > start {
            let at_start = is_look(start.checked_sub(1), Look::Start);
            let place = Place::anchored(at_start, is_look(Some(at), Look::End));
            let needle = |text: &String| {
                Need::needle(if is_folded { fold(text) } else { text.into() }, place, is_folded)
            };
            needs.push(Need::any(texts.iter().map(needle).collect()));
        } else {
            if !matches!(items[at].kind(), HirKind::Class(_)) {
                needs.push(need(&items[at]));
            }
            at += 1;
        }
    }
    Need::all(needs)
}

/// The few texts that a literal or a small class stands for, and whether they are folded. All of
/// `[Aa]` and of `(?i)a` fold to one.
fn choices(item: &Hir) -> Option<(Vec<String>, bool)> {
    match item.kind() {
        HirKind::Literal(literal) => Some((vec![str::from_utf8(&literal.0).ok()?.into()], false)),
        HirKind::Class(Class::Unicode(class)) => {
            let all = class.iter().flat_map(|range| range.start()..=range.end());
            let chars: Vec<char> = all.take(3 * MAX_CLASS_CHARS + 1).collect();
            let folded = BTreeSet::from_iter(chars.iter().copied().map(fold_char));
            let is_small =
                chars.len() <= 3 * MAX_CLASS_CHARS && (1..=MAX_CLASS_CHARS).contains(&folded.len());
            let texts =
                |chars: &mut dyn Iterator<Item = &char>| chars.map(char::to_string).collect();
            is_small.then(|| match folded.len() < chars.len() {
                true => (texts(&mut folded.iter()), true),
                false => (texts(&mut chars.iter()), false),
            })
        }
        _ => None,
    }
}
