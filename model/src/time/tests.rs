use jiff::tz::Offset;

use super::count::{MICROS_FROM, MILLIS_FROM, NANOS_FROM};
use super::*;

#[test]
fn reads_text() {
    let check = |text, expected: &str| {
        let time = from_text(text, &TimeZone::fixed(Offset::constant(1)));
        assert_eq!(time.map(|time| time.to_string()).unwrap_or_default(), expected, "{text}");
    };
    check("2001-01-31T00:47:09.25Z", "2001-01-31T00:47:09.25Z");
    check("2001-01-31 00:47:09,1234567891 UTC", "2001-01-31T00:47:09.123456789Z");
    check("2001-01-31T00:47:09-05:30", "2001-01-31T06:17:09Z");
    check("2001-01-31 00:47:09 +0200", "2001-01-30T22:47:09Z");
    check("2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z");
    check("20010131T004709Z", "2001-01-31T00:47:09Z");
    check("2001/1/31 1:47", "2001-01-31T00:47:00Z");
    check(" 2001-01-31 ", "2001-01-30T23:00:00Z");
    check("Wed, 31 Jan 2001 00:47:09 GMT", "2001-01-31T00:47:09Z");
    check("31/Jan/2001:00:47:09 -0100", "2001-01-31T01:47:09Z");
    check("January 31, 2001", "2001-01-30T23:00:00Z");
    check("1700000000123", "2023-11-14T22:13:20.123Z");
    check("20260301", "2026-02-28T23:00:00Z");
    check("20260301120005", "2026-03-01T11:00:05Z");
    check("Sat, 31 Jan 2026 09:05:00 CET", "2026-01-31T08:05:00Z");
    check("Sat, 31 Jan 2026 09:05:00 CST", "2026-01-31T15:05:00Z");
    check("Sat, 31 Jan 2026 09:05:00 +0200 (EET)", "2026-01-31T07:05:00Z");
    check("Mon Mar 02 04:47:44 2026", "2026-03-02T03:47:44Z");
    check("Mon Mar  2 04:47:44.25 JST 2026", "2026-03-01T19:47:44.25Z");
    check("Mon Mar 02 2026 04:47:44 GMT-0500 (Eastern Time)", "2026-03-02T09:47:44Z");
    check("2026-03-02 02:15:00 PM", "2026-03-02T13:15:00Z");
    check("Monday, March 2, 2026 12:15am UTC", "2026-03-02T00:15:00Z");
    check("2026-03-02 09:15:01.5 +0000 UTC", "2026-03-02T09:15:01.5Z");
    check("2026-03-02 09:15:01 +0800 CST m=+0.25", "2026-03-02T01:15:01Z");
    for refused in [
        "",
        "01/02/2001",
        "31-Jan-26",
        "2001-02-30",
        "2001-01/31",
        "2001-01-31 13:47 PM",
        "25.03.2026 14:15",
        "Sat, 31 Jan 2026 09:05:00 IST",
        "Sat, 31 Jan 2026 09:05:00 A",
        "Mon Mar 02 04:47:44 CST 2026",
        "Tue Mar 02 04:47:44 2026",
        "Mar 02 04:47:44",
        "2026-03-02 09:15 (Berlin)",
        "2026-03-02 09:15 GMT+01",
        "2026-03-02 09:15 +0100 +0200",
        "2026",
        "20260231",
        "20260131250000",
        "100000000e999",
    ] {
        check(refused, "");
    }
}

#[test]
fn short_cuts_agree_with_the_calendar() {
    let zones = [TimeZone::UTC, TimeZone::fixed(Offset::constant(1))];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..50_000 {
        let year = [0, 1, 1900, 1969, 2000, 9999, rng.u32(..10_000)][rng.usize(..7)];
        let [month, day, hour, minute, second] = [14, 33, 25, 61, 62].map(|end| rng.u32(..end));
        let end = ["", "Z", ".5", ".1234567Z", "-05:30", " +2500", " "][rng.usize(..7)];
        let text = format!("{year:04}-{month:02}-{day}T{hour}:{minute:02}:{second:02}{end}");
        let zone = &zones[rng.usize(..2)];
        assert_eq!(micros_from_text(&text, zone), from_text(&text, zone).map(micros), "{text}");

        let edge = [0, MILLIS_FROM, MICROS_FROM, NANOS_FROM][rng.usize(..4)];
        for count in [rng.i64(..) >> rng.u32(..64), edge - rng.i64(0..2)].map(Number::Int) {
            assert_eq!(
                micros_from_number(count, zone),
                from_number(count, zone).map(micros),
                "{count:?}"
            );
        }
    }
}

#[test]
fn finds_zones() {
    let offset = |name| zone(name).map(|zone| zone.to_offset(Timestamp::UNIX_EPOCH).seconds());
    assert_eq!(offset("utc"), Ok(0));
    assert_eq!(offset("-05:30"), Ok(-19_800));
    assert_eq!(offset("europe/berlin"), Ok(3600));
    for name in ["UTC", "-05:30", "Europe/Berlin"] {
        assert_eq!(zone_name(&zone(name).unwrap()), name);
    }
    for refused in ["", "+1:00", "Mars/Olympus"] {
        assert!(offset(refused).unwrap_err().starts_with("unknown time zone"), "{refused}");
    }
}

#[test]
fn reads_epoch_counts() {
    let check = |count, expected: &str| {
        let time = from_number(count, &TimeZone::UTC).map(|time| time.to_string());
        assert_eq!(time.unwrap_or_default(), expected, "{count:?}");
    };
    check(Number::Int(12), "1970-01-01T00:00:12Z");
    check(Number::Int(20_260_301), "2026-03-01T00:00:00Z");
    check(Number::Int(202_603_011_205), "2026-03-01T12:05:00Z");
    check(Number::Int(20_260_301_120_506_007), "2026-03-01T12:05:06.007Z");
    check(Number::Int(20_260_231), "");
    check(Number::Float(-0.5), "1969-12-31T23:59:59.5Z");
    check(Number::Float(1_700_000_000.1), "2023-11-14T22:13:20.1Z");
    check(Number::Int(1_700_000_000_001), "2023-11-14T22:13:20.001Z");
    check(Number::Int(1_700_000_000_000_001), "2023-11-14T22:13:20.000001Z");
    check(Number::Int(1_700_000_000_000_000_001), "2023-11-14T22:13:20.000000001Z");
    check(Number::Int(-1_700_000_000_001), "1916-02-18T01:46:39.999Z");
    check(Number::Float(1_700_000_000_001.0), "2023-11-14T22:13:20.001Z");
    check(Number::UInt(u64::MAX), "2554-07-21T23:34:33.709551615Z");
    check(Number::Float(1e25), "");
    check(Number::Float(1e300), "");
}

#[test]
fn a_format_says_what_cannot_be_told() {
    let check = |format: &str, text: &str, expected: &str| {
        let reading = Reading { zone: zone("Europe/Berlin").ok(), format: format.parse().ok() };
        let spelt = |time: Option<Timestamp>| time.map(|it| it.to_string()).unwrap_or_default();
        assert_eq!(spelt(reading.text(text)), expected, "{text} as {format}");
        if let Some(number) = count::parse(text) {
            assert_eq!(spelt(reading.number(number)), expected, "{text} as {format}");
        }
    };
    check("%d.%m.%Y %H:%M", "25.03.2026 14:15", "2026-03-25T13:15:00Z");
    check("%d.%m.%Y %H:%M", "25.03.26 14:15", "");
    check("%m/%d/%Y %I:%M %p %z", "01/02/2026 2:15 PM -0500", "2026-01-02T19:15:00Z");
    check("%Y-%d-%m", "2026-01-13", "");
    check("%Y-%d-%m", "2026-01-13T00:00:00Z", "2026-01-13T00:00:00Z");
    check("%y%m%d", "260701", "2026-06-30T22:00:00Z");
    check("%s", "1700000000", "2023-11-14T22:13:20Z");
    check("excel", "46083", "2026-03-01T23:00:00Z");
    check("excel", "46083.4166666667", "2026-03-02T09:00:00Z");
    check("excel", "0.5", "");
    check("days", "20514", "2026-03-01T23:00:00Z");
    check("s", "20260301", "1970-08-23T11:51:41Z");
    check("ms", "1500", "1970-01-01T00:00:01.5Z");
    check("us", "1e30", "");

    let short_year = Reading { zone: None, format: "%y%m%d".parse().ok() };
    assert_eq!(short_year.number(Number::Int(90_111)), None);
    for refused in ["", "seconds", "dd.MM.yyyy", "%b %d %H:%M", "%F %I:%M", "%F %T %Z", "%F %"] {
        assert!(refused.parse::<Format>().is_err(), "{refused}");
    }
}

#[test]
fn counts_before_1980_are_doubted() {
    assert!(doubt(Number::Int(46_083)).unwrap().starts_with("46083 is read as 1970-01-01T12:48"));
    assert_eq!(doubt(Number::Int(19_750_101)), None);
    assert_eq!(doubt(Number::Int(1_700_000_000)), None);
}
