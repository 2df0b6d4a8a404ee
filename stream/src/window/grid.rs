//! The arithmetic of windows that start at regular steps, in time or in rows.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::Time;
use crate::time::micros;

/// The most windows that may overlap: each event is in that many results.
const MAX_OVERLAP: i64 = 100_000;
/// Beyond every date, and small enough that positions and sizes can be added.
const FAR: i64 = 1 << 60;
const HOUR_US: i64 = 3_600_000_000;

/// Window `n` covers the positions `n * advance .. n * advance + size`.
#[derive(Clone)]
pub struct Grid {
    size: i64,
    advance: i64,
    /// The greatest length that divides every window into whole slices.
    slice: i64,
    scale: Scale,
}

/// How times become positions. Later times never have lower positions.
#[derive(Clone)]
enum Scale {
    Shifted(i64),
    /// By a zone's clocks, so that a day may have 23 or 25 hours.
    Civil(TimeZone),
    /// All times are one position.
    Whole,
}

impl Grid {
    pub fn of_time(size: Duration, advance: Duration, zone: &TimeZone) -> Result<Self, String> {
        let scale = match zone.to_fixed_offset() {
            Err(_) if micros(advance) > HOUR_US => Scale::Civil(zone.clone()),
            // A short window must not swallow the hour that is repeated when clocks go back.
            _ => Scale::Shifted(offset_us(zone, Time::from_secs(1_577_836_800))),
        };
        Self::new(micros(size), micros(advance), scale)
    }

    pub fn of_rows(size: u64, advance: u64) -> Result<Self, String> {
        let [size, advance] = [size, advance].map(|rows| rows.try_into().unwrap_or(i64::MAX));
        Self::new(size, advance, Scale::Shifted(0))
    }

    pub fn whole() -> Self {
        Self { size: 1, advance: 1, slice: 1, scale: Scale::Whole }
    }

    /// A window for each microsecond.
    pub fn instants() -> Self {
        Self { scale: Scale::Shifted(0), ..Self::whole() }
    }

    fn new(size: i64, advance: i64, scale: Scale) -> Result<Self, String> {
        if size == 0 || advance == 0 {
            return Err("a window's size and advance must be above zero".into());
        } else if size.max(advance) > FAR {
            return Err("the window is too long".into());
        } else if size / advance > MAX_OVERLAP {
            return Err(format!("a window's size may be at most {MAX_OVERLAP} times its advance"));
        }
        let slice = if size > advance { greatest_common_divisor(size, advance) } else { advance };
        Ok(Self { size, advance, slice, scale })
    }

    pub fn size_and_advance(&self) -> [i64; 2] {
        [self.size, self.advance]
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.scale, Scale::Whole)
    }

    pub fn overlaps(&self) -> bool {
        self.size > self.advance
    }

    /// The most time from a window's start to its end.
    pub fn longest_us(&self) -> i64 {
        self.size + if matches!(self.scale, Scale::Civil(_)) { HOUR_US } else { 0 }
    }

    #[inline]
    pub fn position(&self, time: Time) -> i64 {
        let us = time.as_micros().clamp(-FAR, FAR);
        match &self.scale {
            Scale::Shifted(offset_us) => us + offset_us,
            Scale::Civil(zone) => civil_us(zone, Time::from_micros(us)),
            Scale::Whole => 0,
        }
    }

    /// Where the slice of a position starts. `None` if it lies between two jumping windows.
    #[inline]
    pub fn slice_of(&self, position: i64) -> Option<i64> {
        let into_slice = position.rem_euclid(self.slice);
        (into_slice < self.size).then_some(position - into_slice)
    }

    /// The numbers of the windows that cover a position.
    pub fn windows_at(&self, position: i64) -> Range<i64> {
        (position - self.size).div_euclid(self.advance) + 1..position.div_euclid(self.advance) + 1
    }

    pub fn positions(&self, window: i64) -> Range<i64> {
        window * self.advance..window * self.advance + self.size
    }

    pub fn times(&self, window: i64) -> Range<Time> {
        let Range { start, end } = self.positions(window);
        match &self.scale {
            // The results of a whole input are at the end of time, and wait for it.
            _ if end > FAR => Time::from_micros(start)..Time::END,
            Scale::Shifted(by) => Time::from_micros(start - by)..Time::from_micros(end - by),
            Scale::Civil(zone) => first_time_at(zone, start)..first_time_at(zone, end),
            Scale::Whole => Time::START..Time::END,
        }
    }

    /// The first window that ends after a watermark.
    pub fn first_open(&self, watermark: Time) -> i64 {
        self.windows_at(self.position(watermark)).start
    }

    /// When the last window that covers a slice ends.
    pub fn last_end(&self, slice: i64) -> Time {
        self.times(self.windows_at(slice).end - 1).end
    }
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

fn offset_us(zone: &TimeZone, time: Time) -> i64 {
    i64::from(zone.to_offset(time.timestamp()).seconds()) * 1_000_000
}

/// What the zone's clocks show, except that they stand still where they would go back.
fn civil_us(zone: &TimeZone, time: Time) -> i64 {
    let (now, before) = (offset_us(zone, time), offset_us(zone, time.shifted(-3 * HOUR_US)));
    let shown = time.as_micros() + now;
    if before <= now {
        return shown;
    }
    let change = zone.preceding(time.shifted(1).timestamp()).next();
    change.map_or(shown, |change| shown.max(Time::of(change.timestamp()).as_micros() + before - 1))
}

/// The first time at which [`civil_us`] has reached a position.
fn first_time_at(zone: &TimeZone, position: i64) -> Time {
    let civil = TimeZone::UTC.to_datetime(Time::from_micros(position).timestamp());
    let choices = zone.to_ambiguous_timestamp(civil);
    let earlier = choices.earlier().unwrap_or(Timestamp::MAX);
    if civil_us(zone, Time::of(earlier)) >= position {
        return Time::of(earlier);
    }
    // The clocks jumped over it.
    Time::of(zone.following(earlier).next().map_or(Timestamp::MAX, |change| change.timestamp()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_follow_the_clocks_of_a_zone() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let check = |minutes, time: &str, expected: &str| {
            let length = Duration::from_mins(minutes);
            let grid = Grid::of_time(length, length, &zone).unwrap();
            let time = Time::parse(time).unwrap();
            let times = grid.times(grid.windows_at(grid.position(time)).start);
            assert!(times.contains(&time));
            assert_eq!(format!("{times:?}").replace(":00Z", "").replace("2026-", ""), expected);
        };
        check(1440, "2026-01-10T23:30Z", "01-10T23:00..01-11T23:00");
        check(1440, "2026-03-29T12:00Z", "03-28T23:00..03-29T22:00");
        check(1440, "2026-10-25T12:00Z", "10-24T22:00..10-25T23:00");
        check(60, "2026-10-25T01:30Z", "10-25T01:00..10-25T02:00");
        // One bound is at 02:24 local time, which is skipped in March and repeated in October.
        check(144, "2026-03-29T00:59Z", "03-28T23:00..03-29T01:00");
        check(144, "2026-03-29T01:00Z", "03-29T01:00..03-29T02:48");
        check(144, "2026-10-25T01:10Z", "10-25T00:24..10-25T03:48");
    }
}
