//! What can be told of a translated pattern without compiling it.

use regex_syntax::hir::{Class, Hir, HirKind, Look};
use regex_syntax::utf8::Utf8Sequences;

use crate::filter::text::{Need, Place, fold, fold_char};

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

fn need_of_all(items: &[Hir]) -> Need {
    let is_look = |at: Option<usize>, look: Look| {
        at.and_then(|at| items.get(at)).is_some_and(|item| *item.kind() == HirKind::Look(look))
    };
    let (mut needs, mut at) = (Vec::new(), 0);
    while at < items.len() {
        let (start, mut text, mut is_folded) = (at, String::new(), false);
        while let Some(item) = items.get(at) {
            match (item.kind(), letter(item)) {
                (HirKind::Literal(literal), _) => text += &String::from_utf8_lossy(&literal.0),
                (_, Some(letter)) => {
                    text.push(letter);
                    is_folded = true;
                }
                _ => break,
            }
            at += 1;
        }
        if at > start {
            let at_start = is_look(start.checked_sub(1), Look::Start);
            let place = Place::anchored(at_start, is_look(Some(at), Look::End));
            let text = if is_folded { fold(&text) } else { text.as_str().into() };
            needs.push(Need::needle(text, place, is_folded));
        } else {
            if !matches!(items[at].kind(), HirKind::Class(_)) {
                needs.push(need(&items[at]));
            }
            at += 1;
        }
    }
    Need::all(needs)
}

/// The one character to which all of a class fold, as those of `[Aa]` and `(?i)a` do.
fn letter(item: &Hir) -> Option<char> {
    let HirKind::Class(Class::Unicode(class)) = item.kind() else { return None };
    let mut folded = class.iter().flat_map(|range| range.start()..=range.end()).map(fold_char);
    folded.next().filter(|&first| folded.all(|other| other == first))
}
