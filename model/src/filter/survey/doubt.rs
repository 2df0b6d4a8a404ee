//! Puts the expectations that no event has met into words.

use std::fmt;

use super::expect::{Expectation, Types, Want};
use super::hazard::{Use, date_cure};
use super::trail::{Leg, Trail};
use super::{Names, Seen, Survey};
use crate::filter::error::abridge_to;
use crate::filter::{Type, print};

/// A file of filters may have any number of mistakes, and the first ones show their kind.
const MAX_DOUBTS: usize = 20;
const MAX_LISTED_NAMES: usize = 12;

/// An attribute that no event had, or never with the type that was needed, or whose text is
/// taken for less than it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    /// The attribute's path.
    pub path: String,
    message: String,
}

/// What only the caller knows about the events of a survey.
#[derive(Clone, Copy, Default)]
pub struct Wording<'a> {
    /// Completes "no ... has `x`", and must say exactly which events were looked at.
    pub events: &'a str,
    /// The names of events from which these were selected or computed. Such a name is no mistake,
    /// and neither is a value that is always null.
    pub upstream: Option<&'a Names>,
    /// Names that mean something else than an attribute, each with a hint.
    pub aliases: &'a [(String, String)],
}

impl Survey {
    /// One doubt for each attribute that has not been as expected. Without events there are none.
    pub fn doubts(&self, wording: Wording<'_>) -> Vec<Doubt> {
        let mut names = self.findings.names.clone();
        names.merge(wording.upstream.cloned().unwrap_or_default());
        let (mut doubts, mut told) = (Vec::new(), None::<&Trail>);
        for (Expectation { trail, want }, seen) in self.expectations.iter().zip(&self.findings.seen)
        {
            if self.events() == 0 || doubts.len() == MAX_DOUBTS {
                break;
            }
            // A doubt about an attribute explains all that lies beneath it.
            let is_told = told
                .is_some_and(|told| told.name == trail.name && trail.legs.starts_with(&told.legs));
            let lack = match seen.types.is_empty() {
                _ if seen.is_met || is_told => None,
                true => absence(trail, want, &names, wording),
                false => mismatch(trail, want, seen, self.hazards.date_against(trail), wording),
            };
            if let Some(lack) = lack {
                let message = format!("no {} has {lack}", wording.events);
                doubts.push(Doubt { path: trail.to_string(), message });
                told = Some(trail);
            }
        }
        for (trail, usage, message) in self.hazards.warnings() {
            let path = trail.to_string();
            let is_provided_for = *usage == Use::AsNumber && self.wants_text(trail);
            let is_new = doubts.iter().all(|doubt| doubt.path != path);
            if is_new && !is_provided_for && doubts.len() < MAX_DOUBTS {
                doubts.push(Doubt { path, message });
            }
        }
        doubts
    }

    /// As in `n = 5 OR n = '5'`.
    fn wants_text(&self, trail: &Trail) -> bool {
        self.expectations.iter().any(|it| it.trail == *trail && it.want == Want::of(Type::String))
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

fn absence(trail: &Trail, want: &Want, names: &Names, wording: Wording<'_>) -> Option<String> {
    // Arrays that have all been empty are no mistake of the filter's.
    if trail.legs.last() == Some(&Leg::Each) || wording.upstream.is_some_and(|it| it.has(trail)) {
        return None;
    }
    let suggest = |other: Trail| format!("; did you mean {}?", quote(other));
    let alias = wording.aliases.iter().find(|(name, _)| *name == trail.name);
    let hint = (names.respelt(trail).map(suggest))
        .or_else(|| alias.map(|(_, hint)| format!("; {hint}")))
        .or_else(|| names.near(trail).map(suggest));
    let hint = match (hint, &names.beside(trail)[..]) {
        (Some(hint), _) => hint,
        _ if *want == Want::Nothing => return None,
        (None, []) => String::new(),
        (None, beside) => {
            let listed = beside.iter().take(MAX_LISTED_NAMES).map(|name| quote(print::name(name)));
            format!("; the names there include {}", listed.collect::<Vec<_>>().join(", "))
        }
    };
    Some(format!("{}{hint}", quote(trail)))
}

/// `date` is one that the attribute is ordered against.
fn mismatch(
    trail: &Trail,
    want: &Want,
    seen: &Seen,
    date: Option<&str>,
    wording: Wording<'_>,
) -> Option<String> {
    let (name, found) = (quote(trail), list(seen.types));
    if seen.types.first() == Type::Null {
        return wording.upstream.is_none().then(|| format!("anything but null in {name}"));
    }
    Some(match want {
        Want::OneOf(wanted) => {
            let hint = match wanted.first().cast() {
                _ if seen.types.first() == Type::Bool => "; compare it with TRUE or FALSE".into(),
                _ if seen.types.first() == Type::Array => "; look into it with IN or ANY".into(),
                _ if let Some(date) = date.filter(|_| wanted.has(Type::String)) => {
                    format!("; {}", date_cure(date))
                }
                _ if trail.legs.contains(&Leg::Each) => String::new(),
                _ if seen.is_time && wanted.has(Type::Number) => {
                    format!("; try {}", quote(format_args!("CAST({trail} AS time)")))
                }
                Some(to) if seen.can_cast => {
                    format!("; try {}", quote(format_args!("CAST({trail} AS {})", to.name())))
                }
                _ => String::new(),
            };
            format!("{} in {name}, only {found}{hint}", list(*wanted))
        }
        Want::Castable(to) => format!("a value in {name} that can be read as {to}"),
        Want::TimeIn(format) => format!("a time in {name} that is spelt {}", quote(format)),
        // If the other attribute has had no value, that is a doubt of its own.
        Want::TypeOf(other) if seen.other_types.first() != Type::Null => {
            let (other, others) = (quote(other), list(seen.other_types));
            format!("the same type in {name} and {other}, only {found} against {others}; try CAST")
        }
        Want::TypeOf(_) | Want::Presence | Want::Nothing => return None,
    })
}

fn list(types: Types) -> String {
    types.iter().map(|member| member.to_string()).collect::<Vec<_>>().join(" or ")
}

pub(super) fn quote(text: impl fmt::Display) -> String {
    format!("`{}`", abridge_to(100, &text.to_string()))
}
