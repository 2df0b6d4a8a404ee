//! Finds text that is compared or ranked as text, though it holds numbers or times.
//!
//! Such a use gives results, so no one event can show that it is sound. It is watched over the first
//! events, and no further.

use smol_str::SmolStr;

use super::doubt::quote;
use super::trail::Trail;
use crate::filter::{Datum, Type};
use crate::time::{self, Look, Reading};
use crate::{Object, RawValue};

pub const WATCHED_EVENTS: u64 = 10_000;
const MAX_HAZARDS: usize = 64;

/// The uses that are watched, and what has been seen of each.
#[derive(Clone, Debug, Default)]
pub(super) struct Hazards {
    pub reading: Reading,
    all: Vec<Hazard>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Use {
    AsNumber,
    /// By `min`, `max` or sorting.
    Ranked,
    /// In an ordering against this text, which is a date.
    AgainstDate(SmolStr),
    /// In an ordering against another attribute.
    Against(Trail),
}

#[derive(Clone, Debug)]
struct Hazard {
    trail: Trail,
    usage: Use,
    /// What some text has held, whose use gives or may give a wrong result.
    found: Option<Content>,
    /// The count of texts that were numbers or times, less that of all others.
    lead: i64,
    /// The whole digits of the first number that was ranked.
    width: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Number,
    Time,
    /// A date such as `01/02/2026`, which takes a format.
    UnreadTime,
}

impl Hazards {
    pub fn add(&mut self, trail: Trail, usage: Use) {
        let is_same = |known: &Use| match (known, &usage) {
            (Use::AgainstDate(a), Use::AgainstDate(b)) => shapes_agree(a, b),
            _ => *known == usage,
        };
        if self.all.len() < MAX_HAZARDS
            && !self.all.iter().any(|it| it.trail == trail && is_same(&it.usage))
        {
            self.all.push(Hazard { trail, usage, found: None, lead: 0, width: None });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Those that lie beneath the attribute `name`, as if that were the event.
    pub fn beneath(&self, name: &str) -> Self {
        let inner = |trail: &Trail| Trail::from_legs(&trail.legs).filter(|_| trail.name == name);
        let all = self.all.iter().filter_map(|it| {
            let usage = match &it.usage {
                Use::Against(other) => Use::Against(inner(other)?),
                usage => usage.clone(),
            };
            Some(Hazard { trail: inner(&it.trail)?, usage, ..*it })
        });
        Self { reading: self.reading.clone(), all: all.collect() }
    }

    /// A date that the attribute is ordered against.
    pub fn date_against(&self, trail: &Trail) -> Option<&str> {
        self.all.iter().find_map(|it| match &it.usage {
            Use::AgainstDate(date) if it.trail == *trail => Some(date.as_str()),
            _ => None,
        })
    }

    pub fn observe(&mut self, attributes: Object<'_>) {
        for hazard in &mut self.all {
            let Hazard { trail, usage, found, lead, width } = hazard;
            texts(trail, attributes, |text| {
                let content = Content::of(text, usage, &self.reading);
                *lead += if content.is_some() { 1 } else { -i64::from(!text.is_empty()) };
                let Some(content) = content.filter(|_| found.is_none()) else { return };
                let is_sound = match usage {
                    Use::AsNumber => false,
                    Use::Ranked if self.reading.ranked(text).is_some() => true,
                    Use::Ranked => {
                        whole_digits(text).is_some_and(|it| *width.get_or_insert(it) == it)
                    }
                    Use::AgainstDate(date) => sorts_with_date(text, date, &self.reading),
                    Use::Against(other) => {
                        let mut is_sound = true;
                        texts(other, attributes, |other| is_sound &= sort_together(text, other));
                        is_sound
                    }
                };
                *found = (!is_sound).then_some(content);
            });
        }
    }

    /// The warnings, each after its attribute and use.
    pub fn warnings(&self) -> impl Iterator<Item = (&Trail, &Use, String)> {
        // Among names and words, a few that look like numbers are no reason to doubt their order.
        let telling = self.all.iter().filter(|it| it.lead > 0 || it.usage == Use::AsNumber);
        telling.filter_map(|it| Some((&it.trail, &it.usage, it.warning(it.found?))))
    }
}

impl Hazard {
    fn warning(&self, content: Content) -> String {
        let (trail, name) = (&self.trail, quote(&self.trail));
        let (held, to, format) = match content {
            Content::Number => ("numbers", "float", ""),
            Content::Time => ("times", "time", ""),
            Content::UnreadTime => ("times", "time", ", and give --time-format"),
        };
        let cast = |trail| quote(format_args!("CAST({trail} AS {to})"));
        let own = cast(trail);
        match &self.usage {
            Use::AsNumber => format!(
                "some events hold the number in {name} as text, which does not count as a number; \
                 try {own}"
            ),
            Use::Ranked => format!(
                "{name} holds {held} as text, and is ranked as text; try {own} or {}{format}",
                quote(format_args!("--type {trail}={to}"))
            ),
            Use::AgainstDate(date) => format!(
                "{name} is compared with '{date}' as text, but holds times whose order may differ; \
                 {}{format}",
                date_cure(date)
            ),
            Use::Against(other) => format!(
                "{name} and {} are compared as text, but hold {held} whose order may differ; try \
                 {own} and {}{format}",
                quote(other),
                cast(other)
            ),
        }
    }
}

impl Content {
    /// What the text holds, if that matters to its use.
    fn of(text: &str, usage: &Use, reading: &Reading) -> Option<Self> {
        let number = || super::can_cast(Datum::String(text.into()), Type::Number);
        match usage {
            Use::AsNumber => return number().then_some(Self::Number),
            Use::Ranked | Use::Against(_) if number() => return Some(Self::Number),
            _ => {}
        }
        if !text.bytes().any(|byte| byte.is_ascii_digit()) {
            None
        } else if reading.text(text).or_else(|| time::from_text(text, reading.zone())).is_some() {
            Some(Self::Time)
        } else {
            (Look::of(text) == Some(Look::YearLast)).then_some(Self::UnreadTime)
        }
    }
}

/// Whether text in a filter is meant as a date or a month. The parser has read those with a time of
/// day, and has warned of those with the year first that do not exist.
pub fn is_date(text: &str) -> bool {
    text.len() <= 40 && (first_day(text).is_some() || Look::of(text) == Some(Look::YearLast))
}

/// How to compare times with this date.
pub fn date_cure(date: &str) -> String {
    match first_day(date) {
        Some(day) => format!("to compare times, write `TIMESTAMP '{day}'`"),
        None => "to compare times, write the year first, as in `TIMESTAMP '2026-01-31'`".into(),
    }
}

fn first_day(text: &str) -> Option<String> {
    let day = match text.as_bytes() {
        [_, _, _, _, separator @ (b'-' | b'/'), _, _] => format!("{text}{}01", *separator as char),
        // A count since 1970 in quotes is more likely meant to be compared with its like.
        bytes if bytes.len() != 8 && bytes.iter().all(u8::is_ascii_digit) => return None,
        [first, ..] if first.is_ascii_digit() || text.contains(' ') => text.to_owned(),
        _ => return None,
    };
    Reading::default().text(&day).map(|_| day)
}

fn texts<'a>(trail: &Trail, attributes: Object<'a>, mut each: impl FnMut(&'a str)) {
    let Some(top) = attributes.get_raw(&trail.name) else { return };
    trail.values(top, &mut |value: RawValue<'a>| {
        value.text().and_then(|text| str::from_utf8(text).ok()).into_iter().for_each(&mut each);
    });
}

/// Whether a time's text has the order to a date that the time has, by the clocks of the zone.
fn sorts_with_date(text: &str, date: &str, reading: &Reading) -> bool {
    if whole_digits(text).is_some() {
        // Both spell the day in digits, unless the text is a count since 1970.
        let is_day = text.get(..8).and_then(first_day).is_some();
        return whole_digits(date).is_some() && is_day;
    }
    let Some(time) = time::from_text(text, reading.zone()) else { return false };
    let is_local = |offset| offset == reading.zone().to_offset(time);
    let offset = time::year_first_offset(text);
    shapes_agree(text, date) && offset.is_some_and(|offset| offset.is_none_or(is_local))
}

/// Whether two numbers or times have the order of their texts.
fn sort_together(a: &str, b: &str) -> bool {
    match (whole_digits(a), time::year_first_offset(a)) {
        _ if b.is_empty() => true,
        (Some(digits), _) => whole_digits(b) == Some(digits),
        (_, Some(offset)) => shapes_agree(a, b) && time::year_first_offset(b) == Some(offset),
        _ => false,
    }
}

/// Whether they differ only in their digits, as far as both go.
fn shapes_agree(a: &str, b: &str) -> bool {
    a.bytes().zip(b.bytes()).all(|(a, b)| a == b || a.is_ascii_digit() && b.is_ascii_digit())
}

/// The digits before the point, of a number without a sign or an exponent.
fn whole_digits(text: &str) -> Option<usize> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit()).then_some(whole.len())
}
