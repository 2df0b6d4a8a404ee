//! From what a pattern needs to predicates.

use bfsiena_model::ast::{Need, Needle, NeedleKind, Needs, Place};

use super::Test;
use super::attribute::Attribute;
use super::combine::{Expansion, all, any};
use super::constant::Constant;

/// Of a longer needle only so much is sought, since each place in a text may be compared with it.
pub(crate) const MAX_NEEDLE_BYTES: usize = 256;

/// Where the pattern is confirmed anyway, more needles than this would only slow the search.
const MAX_NEEDLES_KEPT: usize = 3;

/// A shorter needle is in most texts, and is kept only if there is no better one.
const TELLING_BYTES: usize = 4;

/// `None` if nothing can be said of the texts that do not match.
pub(super) fn expand(attribute: &Attribute, needs: Needs, negated: bool) -> Option<Expansion> {
    match (needs.is_enough, negated) {
        (true, _) => Some(predicates(attribute, needs.need, negated)),
        (false, false) => Some(predicates(attribute, pruned(needs.need), false).inexact()),
        (false, true) => None,
    }
}

fn predicates(attribute: &Attribute, need: Need, negated: bool) -> Expansion {
    let conjoined = matches!(need, Need::All(_)) != negated;
    match need {
        Need::Needle(needle) => predicate(attribute.clone(), &needle, negated),
        Need::All(needs) | Need::Any(needs) => {
            let each = needs.into_iter().map(|need| predicates(attribute, need, negated));
            if conjoined { all(each) } else { any(each) }
        }
    }
}

fn predicate(attribute: Attribute, Needle { kind, text }: &Needle, negated: bool) -> Expansion {
    let test = match (kind.place, kind.is_folded) {
        (Place::Whole, false) => Test::In,
        (Place::Start, false) => Test::Prefix,
        _ if text.len() <= MAX_NEEDLE_BYTES => Test::Needle(*kind),
        _ if negated => return Expansion::widened(),
        _ => {
            let tail = &text[text.ceil_char_boundary(text.len() - MAX_NEEDLE_BYTES)..];
            let test = Test::Needle(NeedleKind { place: Place::Anywhere, ..*kind });
            return Expansion::of(attribute, test, [Constant::text(tail)], false).inexact();
        }
    };
    Expansion::of(attribute, test, [Constant::text(text)], negated)
}

/// Leaves out the needles that tell least.
fn pruned(need: Need) -> Need {
    match need {
        Need::Needle(_) => need,
        Need::Any(needs) => Need::Any(needs.into_iter().map(pruned).collect()),
        Need::All(mut needs) => {
            needs.sort_by_cached_key(|need| std::cmp::Reverse(worth(need)));
            let telling = needs.iter().filter(|need| worth(need) >= TELLING_BYTES).count();
            needs.truncate(if telling == 0 {
                MAX_NEEDLES_KEPT
            } else {
                telling.min(MAX_NEEDLES_KEPT)
            });
            Need::All(needs.into_iter().map(pruned).collect())
        }
    }
}

/// The length of a needle that would tell about as much.
fn worth(need: &Need) -> usize {
    match need {
        Need::Needle(Needle { kind, text }) => match kind.place {
            Place::Anywhere => text.len(),
            Place::Start | Place::End | Place::Whole => text.len() + 2,
        },
        Need::All(needs) => needs.iter().map(worth).max().unwrap_or(0),
        Need::Any(needs) => needs.iter().map(worth).min().unwrap_or(0),
    }
}
