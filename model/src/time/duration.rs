//! Lengths of time, as SQL spells them.

use std::time::Duration;

/// Sums of a filter's worth of these fit 64 bits as microseconds.
const LONGEST: Duration = Duration::from_hours(3650 * 24);

/// Why some text is not a duration.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum DurationError {
    #[error("months and years vary in length")]
    Calendar,
    #[error("times are counted in whole microseconds")]
    TooFine,
    #[error("the longest duration is 3650d")]
    TooLong,
    #[error("expected a duration with a unit (ms, s, m, h or d), such as 30s")]
    Unreadable,
}

impl DurationError {
    /// What to write instead.
    pub const HINT: &str = "a duration looks like '90s', '1h30m', '7d' or INTERVAL 5 MINUTE";
}

/// Reads `90s`, `1h30m`, `5 MINUTE` or `5 seconds`.
pub fn duration(text: &str) -> Result<Duration, DurationError> {
    // SQL's units ignore case, but `M` is a month where `m` is a minute.
    let is_calendar = |word: &str| {
        let unit = word.to_lowercase();
        word == "M" || matches!(unit.trim_end_matches('s'), "month" | "y" | "yr" | "year")
    };
    if text.split(|c: char| !c.is_alphabetic()).any(is_calendar) {
        return Err(DurationError::Calendar);
    }
    let text = text.trim().to_lowercase().replace("seconds", "second");
    let text = text.replace("millisecond", "ms").replace("microsecond", "us");
    match humantime::parse_duration(&text) {
        Ok(length) if length > LONGEST => Err(DurationError::TooLong),
        Ok(length) if !length.subsec_nanos().is_multiple_of(1000) => Err(DurationError::TooFine),
        Ok(length) if text.ends_with(char::is_alphabetic) => Ok(length),
        _ => Err(DurationError::Unreadable),
    }
}
