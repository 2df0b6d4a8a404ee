//! RFC 3339 and its looser kin. Nearly every time is spelt so, and is read in one pass.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};

/// The fields of a time that starts with its year. Their ranges are not yet checked.
pub(super) struct YearFirst {
    date: (i32, i32, i32),
    time: (i32, i32, i32, i32),
    pub offset: Option<Offset>,
}

impl YearFirst {
    /// `2001-01-31` or `2001/1/31`, then perhaps `00:47[:09[.25]]`, then perhaps a zone.
    #[inline(always)]
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = Cursor(text.as_bytes());
        let year = rest.number(4, 4)?;
        let separator = rest.one_of(b"-/.")?;
        let month = rest.number(1, 2)?;
        rest.one_of(&[separator])?;
        let day = rest.number(1, 2)?;
        let time = match rest.one_of(b"Tt ") {
            Some(_) => rest.time_of_day()?,
            None if rest.0.is_empty() => (0, 0, 0, 0),
            None => return None,
        };
        let offset = match rest.0.trim_ascii_start() {
            b"" => None,
            b"Z" | b"z" | b"UTC" | b"GMT" => Some(Offset::UTC),
            offset => Some(Cursor(offset).offset()?),
        };
        Some(Self { date: (year, month, day), time, offset })
    }

    pub fn has_offset(&self) -> bool {
        self.offset.is_some()
    }

    pub fn timestamp(self, zone: &TimeZone) -> Option<Timestamp> {
        let ((year, month, day), (hour, minute, second, nanosecond)) = (self.date, self.time);
        let date = Date::new(year as i16, month as i8, day as i8).ok()?;
        let time = Time::new(hour as i8, minute as i8, second as i8, nanosecond).ok()?;
        match self.offset {
            Some(offset) => offset.to_timestamp(date.to_datetime(time)).ok(),
            None => zone.to_timestamp(date.to_datetime(time)).ok(),
        }
    }

    /// The time by plain arithmetic, unless it takes a zone's rules or a leap year's to tell.
    #[inline(always)]
    pub fn plain_micros(self, zone: &TimeZone) -> Option<i64> {
        const MONTH_DAYS: [i32; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        let ((year, month, day), (hour, minute, second, nanosecond)) = (self.date, self.time);
        let offset = self.offset.or_else(|| (*zone == TimeZone::UTC).then_some(Offset::UTC))?;
        let is_plain = (1..9999).contains(&year)
            && (1..=*MONTH_DAYS.get(month as usize)?).contains(&day)
            && (hour < 24 && minute < 60 && second < 60);
        if !is_plain {
            return None;
        }
        // Years that start in March have their leap day last.
        let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
        let (year, month) = (year as u32, month as u32);
        let days = year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5;
        let days = i64::from(days) + i64::from(day) - 719_469;
        let seconds =
            days * 86_400 + i64::from(hour * 3600 + minute * 60 + second - offset.seconds());
        Some(seconds * 1_000_000 + i64::from(nanosecond / 1_000))
    }
}

/// The text not yet read.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl Cursor<'_> {
    #[inline(always)]
    pub fn time_of_day(&mut self) -> Option<(i32, i32, i32, i32)> {
        const LAST_DIGIT_NS: [i32; 9] =
            [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
        let hour = self.number(1, 2)?;
        self.one_of(b":")?;
        let minute = self.number(2, 2)?;
        if self.one_of(b":").is_none() {
            return Some((hour, minute, 0, 0));
        }
        let second = self.number(2, 2)?;
        if self.one_of(b".,").is_none() {
            return Some((hour, minute, second, 0));
        }
        let before = self.0.len();
        let fraction = self.number(1, 9)?;
        let unit_ns = LAST_DIGIT_NS[before - self.0.len() - 1];
        while self.digit().is_some() {}
        Some((hour, minute, second, fraction * unit_ns))
    }

    /// `+01`, `+0100` or `+01:00`, and nothing after it.
    pub fn offset(mut self) -> Option<Offset> {
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        let has_minutes = self.one_of(b":").is_some() || !self.0.is_empty();
        let minutes = if has_minutes { self.number(2, 2)? } else { 0 };
        let offset = Offset::from_seconds(sign * (hours * 60 + minutes) * 60).ok();
        offset.filter(|_| minutes < 60 && self.0.is_empty())
    }

    #[inline(always)]
    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<i32> {
        let mut number = 0;
        for count in 0..max_digits {
            match self.digit() {
                Some(digit) => number = number * 10 + digit,
                None => return (count >= min_digits).then_some(number),
            }
        }
        Some(number)
    }

    #[inline(always)]
    fn digit(&mut self) -> Option<i32> {
        self.take(|byte| byte.is_ascii_digit()).map(|digit| i32::from(digit - b'0'))
    }

    #[inline(always)]
    fn one_of<const N: usize>(&mut self, choices: &[u8; N]) -> Option<u8> {
        self.take(|byte| choices.iter().fold(false, |found, &choice| found | (choice == byte)))
    }

    #[inline(always)]
    fn take(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let (&byte, rest) = self.0.split_first().filter(|&(&byte, _)| is_wanted(byte))?;
        self.0 = rest;
        Some(byte)
    }
}
