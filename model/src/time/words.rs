//! The spellings of mail, logs, spreadsheets and prose, which are read word by word.

use jiff::Timestamp;
use jiff::civil::{Date, Time, Weekday};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{Offset, TimeZone};

use super::year_first::Cursor;

const DATES: [&str; 9] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y",
    "%d/%b/%Y",
];

/// The zones that RFC 5322 defines. Its reader would take any other letters for UTC.
const MAIL_ZONES: [&str; 11] =
    ["UT", "GMT", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];

/// Hours east of Greenwich. `CST`, `IST`, `BST` and the like each stand for several zones.
#[rustfmt::skip]
const ZONES: [(&str, i8); 26] = [
    ("Z", 0), ("UT", 0), ("UTC", 0), ("GMT", 0), ("WET", 0), ("WEST", 1), ("CET", 1), ("CEST", 2),
    ("EET", 2), ("EEST", 3), ("HKT", 8), ("AWST", 8), ("JST", 9), ("KST", 9), ("AEST", 10),
    ("AEDT", 11), ("NZST", 12), ("NZDT", 13), ("EST", -5), ("EDT", -4), ("MST", -7), ("MDT", -6),
    ("PST", -8), ("PDT", -7), ("AKST", -9), ("AKDT", -8),
];

pub(super) fn read(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    // Mail and JavaScript end with the zone's name in parentheses, and Go with a monotonic clock.
    let text = match text.split_once(" (").or_else(|| text.split_once(" m=")) {
        Some((before, _)) if before.contains(" +") || before.contains(" -") => before,
        Some((before, _)) if before.contains(" GMT") => before,
        _ => text,
    };
    from_mail(text).or_else(|| Parts::of(text)?.timestamp(zone))
}

fn from_mail(text: &str) -> Option<Timestamp> {
    let (_, zone) = text.rsplit_once(' ')?;
    let is_known = zone.starts_with(['+', '-']) || MAIL_ZONES.contains(&zone);
    is_known.then(|| rfc2822::DateTimeParser::new().parse_timestamp(text).ok())?
}

#[derive(Default)]
struct Parts {
    /// The words that are nothing else, joined by spaces.
    date: String,
    weekday: Option<Weekday>,
    clock: Option<(i32, i32, i32, i32)>,
    is_afternoon: Option<bool>,
    offset: Option<Offset>,
}

impl Parts {
    fn of(text: &str) -> Option<Self> {
        // A web server's log has a colon between the year and the hour.
        let (date, rest) = match text.split_once(':') {
            Some((date, rest)) if date.contains('/') && !date.contains(' ') => (date, rest),
            _ => ("", text),
        };
        let mut parts = Self { date: date.into(), ..Self::default() };
        rest.split_whitespace().try_for_each(|word| parts.add(word.trim_end_matches(',')))?;
        Some(parts)
    }

    fn add(&mut self, word: &str) -> Option<()> {
        let mut rest = Cursor(word.as_bytes());
        if self.clock.is_none()
            && let Some(clock) = rest.time_of_day()
        {
            self.clock = Some(clock);
            let rest = str::from_utf8(rest.0).ok()?;
            return (rest.is_empty() || self.add_to_clock(rest)).then_some(());
        }
        if self.clock.is_some() && self.add_to_clock(word) {
            return Some(());
        }
        if self.date.is_empty() && self.weekday.is_none() {
            self.weekday =
                ["%a", "%A"].iter().find_map(|it| strtime::parse(it, word).ok()?.weekday());
            if self.weekday.is_some() {
                return Some(());
            }
        }
        if !self.date.is_empty() {
            self.date.push(' ');
        }
        self.date.push_str(word);
        Some(())
    }

    /// Takes a word that says which half of the day it is, or in which zone.
    fn add_to_clock(&mut self, word: &str) -> bool {
        let is = |other: &str| word.eq_ignore_ascii_case(other);
        if is("AM") || is("PM") {
            return self.is_afternoon.replace(is("PM")).is_none();
        }
        // In `GMT+01`, unlike `GMT+0100`, POSIX would have the sign mean west.
        let digits =
            word.strip_prefix("GMT").or(word.strip_prefix("UTC")).filter(|it| it.len() > 3);
        let offset = Cursor(digits.unwrap_or(word).as_bytes()).offset();
        let named = ZONES.iter().find(|(name, _)| is(name)).map(|&(_, it)| Offset::constant(it));
        match self.offset {
            // Go writes the zone's abbreviation after the offset, which has settled it.
            Some(known) => offset == Some(known) || word.bytes().all(|it| it.is_ascii_uppercase()),
            None => {
                self.offset = offset.or(named);
                self.offset.is_some()
            }
        }
    }

    fn timestamp(self, zone: &TimeZone) -> Option<Timestamp> {
        let read = |format| strtime::parse(format, &self.date).ok()?.to_date().ok();
        // `%Y` would take the 26 of `31-Jan-26` for a year of the first century.
        let is_sound = |date: &Date| {
            date.year() >= 1000 && self.weekday.is_none_or(|weekday| weekday == date.weekday())
        };
        let date = DATES.iter().find_map(read).filter(is_sound)?;
        let (hour, minute, second, nanosecond) = self.clock.unwrap_or_default();
        let hour = match self.is_afternoon {
            Some(_) if !(1..=12).contains(&hour) => return None,
            Some(is_afternoon) => hour % 12 + 12 * i32::from(is_afternoon),
            None => hour,
        };
        let time = Time::new(hour as i8, minute as i8, second as i8, nanosecond).ok()?;
        match self.offset {
            Some(offset) => offset.to_timestamp(date.to_datetime(time)).ok(),
            None => zone.to_timestamp(date.to_datetime(time)).ok(),
        }
    }
}
